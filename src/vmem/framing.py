"""Fits a photo, and its depth if given, to the frame that a scene will use."""

import math
import os

import numpy as np
from PIL import Image

from vmem.camera import DEFAULT_FOV, Camera
from vmem.errors import VMemError
from vmem.formats.depths import as_depth, read_depth
from vmem.formats.images import PathOrFile, Photo, read_photo
from vmem.view import Frame

MIN_SIZE = 8
MAX_SIDE = 8192
_STRETCH = 0.04  # by which a depth map's proportions may differ from its photo's
_SAME_SURFACE = 1.03  # neighbouring depths within this ratio may be blended

Size = int | tuple[int, int]
"""The shorter side of a frame that keeps the photo's shape, or the width and height of a central crop."""
_Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the photo."""


def first_frame(
    photo: PathOrFile | np.ndarray | Image.Image | Photo,
    depth: PathOrFile | np.ndarray | None = None,
    camera: Camera | None = None,
    size: Size = 576,
    fov: float | None = None,
    multiple: int = 1,
) -> tuple[Frame, Camera]:
    """The photo as a frame whose sides are multiples of `multiple`, and the camera that matches it.

    `fov` is the degrees across the photo's longer side. A `camera`, which describes the whole photo at any
    resolution, replaces both it and `size`.
    """
    if camera is not None and fov is not None:
        raise VMemError("give a camera or a field of view, not both")
    if camera is None:
        check_size(size)
    picture = read_photo(photo, min(camera.shape) if camera else int(np.max(size)))
    height, width = picture.shape
    depth = picture.depth if depth is None else _checked_depth(depth, picture.shape)

    if camera is None:
        whole = Camera.from_fov(width, height, (picture.fov or DEFAULT_FOV) if fov is None else fov)
        return fitted(picture.image, depth, whole, size, multiple)
    if abs(camera.width * height - camera.height * width) > max(width, height, *camera.shape):
        raise VMemError(f"the camera is {camera.width}×{camera.height}, but the photo is {width}×{height}")
    return fitted(picture.image, depth, camera, None, multiple)


def fitted(
    image: np.ndarray, depth: np.ndarray | None, whole: Camera, size: Size | None, multiple: int = 1
) -> tuple[Frame, Camera]:
    """The central frame of what `whole` sees, and its camera. `image` and `depth` may have any resolution."""
    camera, box = crop(whole, size, multiple)
    image = _resample_image(image, box, camera.shape)
    return Frame(image, None if depth is None else resample_depth(depth, camera.shape, box)), camera


def check_size(size: Size) -> None:
    if np.shape(size) not in ((), (2,)) or any(
        not MIN_SIZE <= s <= MAX_SIDE or s % 1 for s in np.ravel(size)
    ):
        raise VMemError(f"the size must be a whole number from {MIN_SIZE} to {MAX_SIDE}, not {size}")


def check_proportions(depth: np.ndarray, shape: tuple[int, int]) -> None:
    """A depth map may have any resolution, but needs its photo's shape, give or take a network's rounding."""
    height, width = depth.shape
    if not math.isclose(
        height * shape[1], width * shape[0], rel_tol=_STRETCH + 1 / max(min(height, width), 16)
    ):
        raise VMemError(f"the depth map is {width}×{height}, but the photo is {shape[1]}×{shape[0]}")


def _checked_depth(source: PathOrFile | np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    is_file = isinstance(source, str | os.PathLike) or hasattr(source, "read")
    depth = read_depth(source) if is_file else as_depth(np.asarray(source))  # type: ignore[arg-type]
    check_proportions(depth, shape)
    if not depth.any():
        raise VMemError("the depth map holds no depth above 0")
    return depth


def crop(whole: Camera, size: Size | None, multiple: int = 1) -> tuple[Camera, _Box]:
    """The camera of the central frame, and where that lies in the photo. Without `size` nothing is scaled."""
    sides = np.array([whole.width, whole.height])
    if size is not None:
        check_size(size)
    frame = np.array(sides if size is None else size, int) // multiple * multiple
    if not frame.shape:
        scale = frame / sides.min()
        step = np.where(
            (sides > sides.min()) & (scale != 1), math.lcm(multiple, 2), multiple
        )  # even, for video
        frame = np.maximum(np.round(sides * scale).astype(int) // step * step, frame)
    if frame.min() < 1:
        raise VMemError(f"this generator needs a size of at least {multiple} pixels")
    if frame.max() > MAX_SIDE:
        raise VMemError(f"frames of {frame[0]}×{frame[1]} are over the limit of {MAX_SIDE} pixels a side")
    scale = 1.0 if size is None else max(frame / sides)
    corner = (sides - frame) // 2 if scale == 1 else np.maximum(sides * scale - frame, 0) / 2
    scaled = Camera(whole.pose, np.diag([scale, scale, 1]) @ whole.intrinsics, *frame)
    (left, top), (right, bottom) = np.minimum(np.array([corner, corner + frame]) / (sides * scale), 1)
    return scaled.cropped(*corner, *frame), (left, top, right, bottom)


def _resample_image(image: np.ndarray, box: _Box, shape: tuple[int, int]) -> np.ndarray:
    left, top, right, bottom = np.round(np.array(box) * (image.shape[1::-1] * 2), 6)
    resized = Image.fromarray(image).resize(shape[::-1], Image.Resampling.LANCZOS, (left, top, right, bottom))
    return np.array(resized)


def resample_depth(depth: np.ndarray, shape: tuple[int, int], box: _Box = (0, 0, 1, 1)) -> np.ndarray:
    """Bilinear in inverse depth, which keeps planes flat, but the nearest sample at an edge or a hole."""

    def taps(axis: int, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        centres = start + (np.arange(shape[axis]) + 0.5) * (end - start) / shape[axis]
        at = np.round(centres * depth.shape[axis] - 0.5, 6).clip(0, depth.shape[axis] - 1)
        return np.array([np.floor(at), np.ceil(at), np.round(at)], int), np.array([1 - at % 1, at % 1])

    (rows, down), (columns, across) = taps(0, box[1], box[3]), taps(1, box[0], box[2])
    corners = depth[rows[:2, None, :, None], columns[None, :2, None, :]]
    low, high = corners.min((0, 1)), corners.max((0, 1))
    inverse = np.einsum("ijyx,iy,jx->yx", 1 / np.where(corners > 0, corners, 1), down, across)
    smooth = (low < high) & (high < low * _SAME_SURFACE)
    return np.where(smooth, 1 / inverse, depth[np.ix_(rows[2], columns[2])]).astype(np.float32)
