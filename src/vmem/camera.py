"""Pinhole cameras.

Poses are 4×4 camera-to-world with OpenCV axes: x right, y down, z forward. Intrinsics are in pixels, with
pixel centres at +0.5. Depth is z-depth, 0 where unknown.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vmem.errors import VMemError, unknown
from vmem.tensors import as_array

DEFAULT_FOV = 54.0
SAME_POSE = 1e-5
"""The `pose_distance` below which two cameras take the same picture."""
_RIGID_TOLERANCE = 2e-3  # passes rotations that were written with three or four decimals
_HALF_TOLERANCE = 2e-2  # and those that were rounded to 16-bit floats, which are made rigid again
_AXES = {"opencv": (1, 1, 1, 1), "opengl": (1, -1, -1, 1)}


def _numbers(value: ArrayLike, name: str, *shapes: tuple[int, ...]) -> np.ndarray:
    """A read-only float64 copy, if `value` has one of the `shapes`."""
    array = as_array(value)
    if array.dtype.kind not in "fiu" or array.shape not in shapes or not np.isfinite(array).all():
        sizes = " or ".join("×".join(map(str, shape)) for shape in shapes)
        raise VMemError(
            f"{name} must be a {sizes} {'matrix' if len(shapes[0]) > 1 else 'vector'} of finite numbers"
        )
    array = np.array(array, np.float64, order="C")
    array.flags.writeable = False
    return array


def _pose(value: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    given, pose = _numbers(value, "a camera's pose", *shapes), np.eye(4)
    pose[: len(given)] = given
    rotation, is_half = pose[:3, :3], getattr(getattr(value, "dtype", None), "itemsize", 0) == 2
    (a, b, c, _), (d, e, f, _), (g, h, i, _), last = pose.tolist()  # Floats are quicker than small arrays.
    errors = [a * a + d * d + g * g - 1, b * b + e * e + h * h - 1, c * c + f * f + i * i - 1, last[3] - 1]
    errors += [a * b + d * e + g * h, a * c + d * f + g * i, b * c + e * f + h * i, *last[:3]]
    is_mirror = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g) < 0
    if max(map(abs, errors)) > (_HALF_TOLERANCE if is_half else _RIGID_TOLERANCE) or is_mirror:
        raise VMemError("a camera's pose must be rigid: no scale, shear or mirror, and last row 0 0 0 1")
    if is_half:
        left, _, right = np.linalg.svd(rotation)
        rotation[:] = left @ right
    pose.flags.writeable = False
    return pose


def _lens(value: ArrayLike) -> np.ndarray:
    lens = _numbers(value, "a camera's intrinsics", (3, 3))
    (fx, skew, _), (shear, fy, _), (x, y, one) = lens.tolist()
    if min(fx, fy) <= 0 or max(map(abs, (skew, shear, x, y, one - 1))) > 1e-6:
        raise VMemError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0")
    return lens


@dataclass(frozen=True, eq=False, repr=False)
class Camera:
    """Where a picture is taken from, and through what lens. Immutable, and checked on construction."""

    pose: np.ndarray
    intrinsics: np.ndarray
    width: int
    height: int

    def __post_init__(self) -> None:
        vars(self).update(vars(self.in_pixels(self.pose, self.intrinsics, self.width, self.height)))
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        if max(abs(cx), abs(cy)) <= 1 and min(self.shape) > 2 and max(fx, fy) < max(self.shape) / 2:
            raise VMemError(
                f"intrinsics must be in pixels, but these look normalised (fx {fx:.3g}, cx {cx:.3g}, width "
                f"{self.width}); use Camera.from_convention(..., normalised=True)"
            )

    @classmethod
    def _of(cls, pose: np.ndarray, intrinsics: np.ndarray, width: int, height: int) -> Camera:
        """From parts that have been checked, so that a camera made from another checks only what is new."""
        camera = cls.__new__(cls)
        vars(camera).update(pose=pose, intrinsics=intrinsics, width=width, height=height)
        return camera

    @classmethod
    def in_pixels(cls, pose: ArrayLike, intrinsics: ArrayLike, width: int, height: int) -> Camera:
        """A camera whose intrinsics are known to be in pixels, whatever they look like, as after a crop."""
        return cls._of(_pose(pose, (4, 4)), _lens(intrinsics), *_size(width, height))

    @classmethod
    def from_convention(
        cls,
        pose: ArrayLike,
        intrinsics: ArrayLike,
        width: int,
        height: int,
        axes: str = "opencv",
        world_to_camera: bool = False,
        normalised: bool = False,
    ) -> Camera:
        """A camera from a 3×4 or 4×4 pose, and intrinsics as a 3×3 matrix or as fx, fy, cx, cy.

        With `axes="opengl"` the camera has y up and looks along -z; the world stays as it is. `normalised`
        intrinsics are in widths and heights of the image, so its centre is at 0.5.
        """
        if axes not in _AXES:
            raise unknown("axes", axes, _AXES)
        matrix, lens = _pose(pose, (3, 4), (4, 4)), _numbers(intrinsics, "intrinsics", (3, 3), (4,))
        if lens.ndim == 1:
            lens = np.array([[lens[0], 0, lens[2]], [0, lens[1], lens[3]], [0, 0, 1]])
        if normalised:
            if np.abs(lens[:2, 2]).min() > 2:
                raise VMemError(
                    f"these intrinsics are in pixels (cx {lens[0, 2]:g}), so omit normalised=True"
                )
            lens = np.diag([*_size(width, height), 1]) @ lens
        matrix = (np.linalg.inv(matrix) if world_to_camera else matrix) * _AXES[axes]
        return (cls.in_pixels if normalised else cls)(matrix, lens, width, height)

    @classmethod
    def from_fov(cls, width: int, height: int, fov: float = DEFAULT_FOV) -> Camera:
        """A camera at the origin that sees `fov` degrees across its longer side."""
        if not 1 <= fov <= 150:
            raise VMemError(f"the field of view must be from 1 to 150 degrees, not {fov:g}")
        focal = max(width, height) / 2 / math.tan(math.radians(fov) / 2)
        intrinsics = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        return cls(np.eye(4), intrinsics, width, height)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.in_pixels, (self.pose, self.intrinsics, self.width, self.height)

    def __repr__(self) -> str:
        at, towards = (
            ", ".join(f"{x + 0:.3g}" for x in v.round(6)) for v in (self.position, self.pose[:3, 2])
        )
        lens = f"{self.width}×{self.height}, focal {self.intrinsics[0, 0]:.4g}"
        return f"<Camera {lens}, at ({at}), facing ({towards})>"

    @property
    def rotation(self) -> np.ndarray:
        return self.pose[:3, :3]

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def at(self, pose: ArrayLike) -> Camera:
        """The same lens at another pose."""
        return self._of(_pose(pose, (4, 4)), self.intrinsics, self.width, self.height)

    def resized(self, width: int, height: int) -> Camera:
        """The same view with another number of pixels."""
        scale = np.diag([width / self.width, height / self.height, 1])
        return self._of(self.pose, _lens(scale @ self.intrinsics), *_size(width, height))

    def cropped(self, left: float, top: float, width: int, height: int) -> Camera:
        """The part of the view whose top-left corner is at (`left`, `top`)."""
        shift = np.array([[0, 0, left], [0, 0, top], [0, 0, 0]])
        return self._of(self.pose, _lens(self.intrinsics - shift), *_size(width, height))

    def matches(self, other: Camera, depth: float) -> bool:
        """Whether both take the same picture of things `depth` away, to a hundredth of a pixel or so."""
        same_lens = self.shape == other.shape and np.allclose(self.intrinsics, other.intrinsics, 1e-6, 1e-4)
        return bool(same_lens and pose_distance(other.pose, self.pose, depth) < SAME_POSE)

    def rays(self) -> np.ndarray:
        """(H, W, 3) directions through the pixel centres, in world axes, with unit z-depth."""
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        x, y = (np.arange(self.width) + 0.5 - cx) / fx, (np.arange(self.height) + 0.5 - cy) / fy
        right, down, forward = self.rotation.T
        rays = np.tile(y[:, None] * down + forward, self.width)  # whole rows add several times faster
        rays += (x[:, None] * right).ravel()
        return rays.reshape(*self.shape, 3)

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """(H, W, 3) world points of an (H, W) depth map."""
        return self.position + self.rays() * depth[..., None]

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., 2) pixel positions and (...) depths of world points. Positions are void where depth ≤ 0."""
        local = (points - self.position) @ (self.rotation @ self.intrinsics.T)
        return local[..., :2] / np.maximum(local[..., 2:], 1e-30), local[..., 2]

    def transfer(self, other: Camera) -> np.ndarray:
        """The 3×4 matrix that takes (x, y, 1, 1/depth) here to (x', y', 1) · depth'/depth in `other`."""
        into = other._projection
        return np.column_stack([into @ self._unprojection, into @ (self.position - other.position)])

    @cached_property
    def _unprojection(self) -> np.ndarray:
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics.tolist()
        return self.rotation @ np.array([[1 / fx, 0, -cx / fx], [0, 1 / fy, -cy / fy], [0, 0, 1]])

    @cached_property
    def _projection(self) -> np.ndarray:
        return self.intrinsics @ np.linalg.inv(self.rotation)


def _size(width: int, height: int) -> tuple[int, int]:
    sides = as_array([width, height])
    if (
        sides.shape != (2,)
        or sides.dtype.kind not in "fiu"
        or not all(1 <= s < 2**31 and not s % 1 for s in sides.tolist())
    ):
        raise VMemError(f"a camera's size must be whole pixels, not {width}×{height}")
    return int(sides[0]), int(sides[1])


def direction(value: ArrayLike) -> np.ndarray:
    """`value` as a read-only unit vector. One that is a unit vector already keeps its every bit."""
    vector = _numbers(value, "a direction", (3,))
    if not 0 < (length := math.hypot(*vector)) < math.inf:
        raise VMemError("a direction must have a length above 0")
    return vector if abs(length - 1) < 1e-12 else _numbers(vector / length, "a direction", (3,))


def similarity(value: ArrayLike) -> np.ndarray:
    """`value`, if it is a 4×4 matrix that only rotates, shifts and scales evenly."""
    matrix = _numbers(value, "a similarity", (4, 4))
    rigid = matrix.copy()
    rigid[:3, :3] /= math.hypot(*matrix[:3, 0]) or 1
    try:
        _pose(rigid, (4, 4))
    except VMemError:
        raise VMemError("a similarity may only rotate, shift and scale evenly") from None
    return matrix


def pose_distance(poses: np.ndarray, pose: np.ndarray, depth: float) -> np.ndarray:
    """Roughly the angle, in radians, by which things `depth` away shift from `pose` to each of `poses`."""
    turn = np.linalg.norm(poses[..., :3, :3] - pose[:3, :3], axis=(-2, -1)) / math.sqrt(2)
    return turn + np.linalg.norm(poses[..., :3, 3] - pose[:3, 3], axis=-1) / depth


def rotation_about(axis: np.ndarray, degrees: float) -> np.ndarray:
    """The 3×3 right-handed rotation about `axis`."""
    from scipy.spatial.transform import Rotation  # here, because the memory imports this module

    return Rotation.from_rotvec(axis / np.linalg.norm(axis) * degrees, degrees=True).as_matrix()


def down_axis(camera: Camera) -> np.ndarray:
    """Which way is down in a world that starts at `camera`.

    A world axis, if the camera is level with it and tilted by less than 45°. Otherwise the camera's own y.
    A levelled capture starts at the origin, heading along z, and has y down however it is tilted.
    """
    if not camera.position.any() and camera.pose[0, 2] == 0 and camera.pose[1, 1] > -1e-9:
        return np.array([0.0, 1.0, 0.0])
    right, down, _ = camera.rotation.T
    axis = np.abs(down).argmax()
    if abs(right[axis]) < 0.02 and abs(down[axis]) > math.sqrt(0.5):
        return np.eye(3)[axis] * np.sign(down[axis])
    return down / np.linalg.norm(down)
