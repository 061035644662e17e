"""Lenses as files describe them, and pictures without their distortion."""

import math
from dataclasses import dataclass

import numpy as np

from vmem.camera import Camera
from vmem.errors import VMemError

_TO_OPENCV = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])  # whose pixel centres are whole numbers


@dataclass(frozen=True)
class Distortion:
    """OpenCV's model: `radial` is k1 to k6 (the last three divide), or k1 to k4 of a fisheye."""

    radial: tuple[float, ...] = ()
    tangential: tuple[float, float] = (0.0, 0.0)
    fisheye: bool = False

    def __bool__(self) -> bool:
        return self.fisheye or any(self.radial) or any(self.tangential)

    def map(self, real: np.ndarray, pinhole: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
        """The x and y, by the `real` intrinsics, of each whole pixel position by the `pinhole` ones."""
        import cv2

        k = (*self.radial, *[0.0] * 6)
        model, terms = (cv2.fisheye, k[:4]) if self.fisheye else (cv2, (*k[:2], *self.tangential, *k[2:6]))
        return model.initUndistortRectifyMap(real, np.array(terms), np.eye(3), pinhole, size, cv2.CV_32FC1)


@dataclass(frozen=True)
class Lens:
    """Focal lengths and principal point, as fractions of the picture's width and height."""

    fx: float | None
    fy: float | None
    """One of the two may be None, for square pixels."""
    cx: float = 0.5
    cy: float = 0.5
    size: tuple[float, float] | None = None
    """The width and height that it was calibrated at, if the file tells."""
    distortion: Distortion = Distortion()

    def __post_init__(self) -> None:
        focals = [focal for focal in (self.fx, self.fy) if focal is not None]
        if not (focals and all(0 < f < math.inf for f in focals) and math.isfinite(self.cx + self.cy)):
            raise VMemError("the focal length must be above 0, and the principal point finite")

    @classmethod
    def in_pixels(
        cls, fx: float, fy: float, cx: float, cy: float, size: tuple[float, float], distortion: Distortion
    ) -> Lens:
        width, height = size
        if not (0 < width < math.inf and 0 < height < math.inf):
            raise VMemError(f"a picture cannot be {width:g}×{height:g} pixels")
        return cls(fx / width, fy / height, cx / width, cy / height, size, distortion)

    def fits(self, width: int, height: int) -> bool:
        """Whether a picture of this size can be the calibrated one, resized."""
        w, h = self.size or (width, height)
        return abs(w * height - h * width) <= 1.5 * max(w, h, width, height)

    def pinhole(self, width: int, height: int) -> Camera:
        """The camera of the undistorted picture, narrowed if need be so that it has no empty border."""
        plain = self._intrinsics(width, height)
        narrowed = plain
        for zoom in np.geomspace(1, 4, 280) if self.distortion else ():
            narrowed = plain @ np.diag([zoom, zoom, 1])
            x, y = self.distortion.map(plain, np.diag([32 / width, 32 / height, 1]) @ narrowed, (33, 33))
            if min(x.min(), y.min(), width - x.max(), height - y.max()) > -0.5:
                break
        return Camera(np.eye(4), narrowed, width, height)

    def undistorted(self, picture: np.ndarray, camera: Camera) -> np.ndarray:
        """An image or a depth map, of any size, as the pinhole `camera` would take it."""
        if not self.distortion:
            return picture
        import cv2

        size = picture.shape[1], picture.shape[0]
        real = np.diag([size[0] / camera.width, size[1] / camera.height, 1]) @ self._intrinsics(
            *camera.shape[::-1]
        )
        x, y = self.distortion.map(_TO_OPENCV @ real, _TO_OPENCV @ camera.resized(*size).intrinsics, size)
        method = cv2.INTER_NEAREST if picture.ndim == 2 else cv2.INTER_CUBIC
        return cv2.remap(picture, x, y, method, borderMode=cv2.BORDER_REPLICATE)

    def _intrinsics(self, width: int, height: int) -> np.ndarray:
        fx, fy = (self.fx or 0) * width, (self.fy or 0) * height
        return np.array([[fx or fy, 0, self.cx * width], [0, fy or fx, self.cy * height], [0, 0, 1]])
