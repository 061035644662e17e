"""The records that the memory's flat arrays hold, and the projections that every kernel shares.

Positions are relative to the first camera, so that single precision serves a world far from the origin.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from vmem.camera import Camera
from vmem.kernels import compiled

# Kernels allocate nothing and use no array expressions, because those are slow to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True}
kernel = compiled(nogil=True, **_OPTIONS)
helper: Callable[[Callable[..., Any]], Any] = njit(**_OPTIONS, **_INTERNAL)  # only kernels may call these

CELLS = 48 * 36  # depths kept of each frame
STRIDE = 3  # surfels are made on a grid this many times coarser, about as the paper's
SPLAT_STRIDE = 2  # and drawn on one this many times coarser
SLOTS = 6  # frames kept per surfel
OUTLINE = 0.06  # a disc ends where the measured depth leaves its plane by this share
SEE_THROUGH = 1.15  # a frame sees through a point if it measures this many times its depth
NEAREST, FURTHEST = 1e-9, 1e9  # depths outside these count as unknown
NONE = -1

# A camera, with its lens in the pixels of a small grid.
EYE = np.dtype(
    [("rotation", "f8", (3, 3)), ("position", "f8", 3)]
    + [(name, "f8") for name in ("fx", "fy", "cx", "cy")]
    + [("width", "i4"), ("height", "i4"), ("view", "i4")]  # the view that a stored frame belongs to
    + [("depth", "f4"), ("base", "u4"), ("shift", "u4")]  # its typical depth or 0, and see `pack`
    + [("generated", "?")],  # whether what older frames saw too is a copy of theirs
    align=True,
)
SURFEL = np.dtype(
    [
        ("position", "f4", 3),
        ("radius", "f4"),
        ("normal", "i1", 3),  # a unit vector times 127
        ("trust", "i1"),  # drawn while above 0
        ("refined", "?"),  # whether finer surfels have since been made all over it
        ("bar", "f4"),  # a frame that is less sharp than this cannot get into its list
        ("next", "i4"),  # the next surfel of the same node
        ("frames", "i4", SLOTS),  # those that saw it, oldest first, then NONE
    ],
    align=True,
)
NODE = np.dtype(
    [
        ("centre", "f8", 3),
        ("half", "f8"),  # half the side of its cube
        ("low", "f4", 3),  # the box around the discs of its own surfels
        ("high", "f4", 3),
        ("children", "i4", 8),
        ("head", "i4"),  # the newest of its own surfels
        ("oldest", "i4"),  # the oldest surfel in or below it
    ],
    align=True,
)


def grid_shape(camera: Camera) -> tuple[int, int]:
    """(rows, columns) of the depths kept of a view: at most `CELLS`, in about the picture's proportions."""
    rows = min(max(round(math.sqrt(CELLS * camera.height / camera.width)), 6), CELLS // 6)
    return rows, CELLS // rows


def eye_of(camera: Camera, origin: np.ndarray, stride: int = 1) -> np.record:
    """The `EYE` of a camera, on its grid made `stride` times coarser."""
    height, width = (side // stride for side in grid_shape(camera))
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
    x, y = width / camera.width, height / camera.height
    lens = fx * x, fy * y, cx * x, cy * y
    fields = camera.rotation, camera.position - origin, *lens, width, height, 0, 0, 0, 0, 0
    return np.array([fields], EYE)[0]


def pack(depth: np.ndarray) -> tuple[np.ndarray, int, int]:
    """16-bit codes for float32 depths, with their base and shift. Code 0 is unknown depth.

    The others span the bit patterns from the least depth to the greatest, which rise about as logarithms do.
    The error is 0.01% in a room and 0.05% with sky.
    """
    bits = depth.view(np.uint32)
    base = int(bits.min(initial=bits.max(), where=bits > 0))
    shift = max((int(bits.max()) - base).bit_length() - 16, 0)
    return np.where(bits > 0, np.minimum((bits - base) >> shift, 0xFFFE) + 1, 0), base, shift


@helper
def unpack(eye: np.record, code: Any) -> Any:
    """The depth of one of a frame's codes. Its `py_func` takes an array of them."""
    bits = (((np.uint32(code) - np.uint32(1)) << eye["shift"]) + eye["base"]) * (code > 0)
    return np.uint32(bits).view(np.float32)


@helper
def rotate_in(eye: np.record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A direction in the eye's axes."""
    r = eye.rotation
    return (
        r[0, 0] * x + r[1, 0] * y + r[2, 0] * z,
        r[0, 1] * x + r[1, 1] * y + r[2, 1] * z,
        r[0, 2] * x + r[1, 2] * y + r[2, 2] * z,
    )


@helper
def rotate_out(eye: np.record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A direction in the world's axes."""
    r = eye.rotation
    return (
        r[0, 0] * x + r[0, 1] * y + r[0, 2] * z,
        r[1, 0] * x + r[1, 1] * y + r[1, 2] * z,
        r[2, 0] * x + r[2, 1] * y + r[2, 2] * z,
    )


@helper
def to_eye(eye: np.record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point in the eye's axes."""
    return rotate_in(eye, x - eye.position[0], y - eye.position[1], z - eye.position[2])


@helper
def to_world(eye: np.record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point in the world's axes."""
    x, y, z = rotate_out(eye, x, y, z)
    return x + eye.position[0], y + eye.position[1], z + eye.position[2]


@helper
def pixel(eye: np.record, x: float, y: float, z: float) -> tuple[bool, float, float]:
    """Whether a point in the eye's axes is in frame, and its row and column."""
    row, column = eye.fy * y / z + eye.cy, eye.fx * x / z + eye.cx
    return z > 0 and 0 <= row < eye.height and 0 <= column < eye.width, row, column


@helper
def ray(eye: np.record, row: int, column: int) -> tuple[float, float]:
    """x and y, at unit depth, of the ray through a pixel's centre."""
    return (column + 0.5 - eye.cx) / eye.fx, (row + 0.5 - eye.cy) / eye.fy


@helper
def disc(eye: np.record, surfel: np.record) -> tuple[float, float, float, float, float, float]:
    """A surfel's centre and normal in the eye's axes."""
    p, n = surfel.position, surfel.normal
    x, y, z = to_eye(eye, np.float64(p[0]), np.float64(p[1]), np.float64(p[2]))
    nx, ny, nz = rotate_in(eye, n[0] * (1 / 127), n[1] * (1 / 127), n[2] * (1 / 127))
    return x, y, z, nx, ny, nz


@helper
def behind_disc(
    surfel: np.record, eyes: np.ndarray, depths: np.ndarray, x: float, y: float, z: float
) -> float:
    """Towards a point on a surfel's plane, the depth that its first frame measured over that of the plane.

    1 where the surface really reaches that far, more past its edge, 0 at a hole or out of frame.
    """
    eye = eyes[surfel.frames[0]]
    x, y, z = to_eye(eye, x, y, z)
    inside, row, column = pixel(eye, x, y, z)
    if not inside:
        return 0.0
    _, _, _, nx, ny, nz = disc(eye, surfel)
    u, v = ray(eye, int(row), int(column))
    measured = unpack(eye, depths[surfel.frames[0], int(row) * eye.width + int(column)])
    return measured * (nx * u + ny * v + nz) / (nx * x + ny * y + nz * z)


@helper
def _span(
    low: float, high: float, near: float, far: float, focal: float, centre: float, size: int
) -> tuple[int, int]:
    first = centre + focal * low / (far if low > 0 else near)
    last = centre + focal * high / (near if high > 0 else far)
    if not (first < size and last > 0):  # NaN too
        return 0, 0
    return int(max(first + 0.5, 0.0)), int(min(last + 0.5, size))


@helper
def window(
    eye: np.record, x: float, y: float, z: float, dx: float, dy: float, dz: float
) -> tuple[int, int, int, int]:
    """(top, bottom, left, right) of the pixels that show a box (x ± dx, y ± dy, z ± dz) in the eye's axes."""
    if z + dz <= 0:
        return 0, 0, 0, 0
    near = max(z - dz, 1e-30)
    top, bottom = _span(y - dy, y + dy, near, z + dz, eye.fy, eye.cy, eye.height)
    left, right = _span(x - dx, x + dx, near, z + dz, eye.fx, eye.cx, eye.width)
    return top, bottom, left, right


@helper
def _clear_of(x: float, z: float, nx: float, nz: float, a: float, b: float, radius: float) -> bool:
    """Whether a disc lies wholly where a·x + b·z < 0."""
    centre, tilt = a * x + b * z, a * nx + b * nz
    return centre < 0 and centre * centre > radius * radius * (1.02 * (a * a + b * b) - tilt * tilt)


@helper
def out_of_view(
    eye: np.record, x: float, y: float, z: float, nx: float, ny: float, nz: float, radius: float
) -> bool:
    """Whether a disc is wholly beyond a side of the frustum. Its `window` may yet be the whole picture."""
    return (
        _clear_of(x, z, nx, nz, eye.fx, eye.cx, radius)
        or _clear_of(x, z, nx, nz, -eye.fx, eye.width - eye.cx, radius)
        or _clear_of(y, z, ny, nz, eye.fy, eye.cy, radius)
        or _clear_of(y, z, ny, nz, -eye.fy, eye.height - eye.cy, radius)
    )


@helper
def extent(radius: float, nx: float, ny: float, nz: float) -> tuple[float, float, float]:
    """Half the sides of the box around a disc."""
    a, b, c = nx * nx, ny * ny, nz * nz
    radius *= 1.01  # for the rounding of normals
    return radius * math.sqrt(b + c), radius * math.sqrt(a + c), radius * math.sqrt(a + b)
