"""Says what each part of a photo is: floor, ceiling, sky, backdrop, or something that stands free."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from vmem.camera import Camera
from vmem.geometry import SKY
from vmem.geometry.cues import unit
from vmem.geometry.layout import Layout, find_layout
from vmem.rendering.source import source_of
from vmem.view import View

SUBJECT, FLOOR, CEILING, HEAVENS, BACKDROP = range(5)
"""A subject is never copied. Nor is what lies outside the photo, which has the same label."""

_LARGEST = 640  # pixels along the shorter side of the photo that textures are cut from
_LABELS = 160  # and of its labels
_LEVEL = 0.75  # the cosine within which a surface is level
_BUILT_IN = 0.6  # eye heights by which cabinets and shelves may stand out from a wall
_NEAREST_BACKDROP = 0.42  # of the way to a round backdrop
_LOW = 0.4  # the share of the way from eye level to open ground, below which things are part of it
_SMOOTH_SKY = 7  # the most that its colour changes over a few pixels
_APART = 0.85  # a narrow thing that is this much nearer than both its sides stands free


class Survey(NamedTuple):
    layout: Layout
    image: np.ndarray
    """The photo, with an empty fourth channel."""
    is_sky: np.ndarray
    camera: Camera
    """In the layout's frame."""
    labels: np.ndarray
    points: np.ndarray
    """In the layout's frame. These two are coarser than the image."""

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where the photo shows `points`, as a map for `cv2.remap`."""
        pixels, depth = self.camera.project(points)
        return np.where(depth[..., None] > 0, pixels - 0.5, -1e4).clip(-1e4, 1e4).astype(np.float32)

    def look_up(self, coarse: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """An array of the labels' size at `pixels`, and 0 outside the photo."""
        scale = np.divide(self.labels.shape, self.camera.shape)[::-1]
        return cv2.remap(coarse, ((pixels + 0.5) * scale - 0.5).astype(np.float32), None, cv2.INTER_NEAREST)

    def flattened(self, pixels: np.ndarray, cell: int, mask: np.ndarray | None = None) -> np.ndarray:
        """The photo redrawn with cells whose middles lie at `pixels`. A `mask` gives its fourth channel."""
        rim = np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "reflect", reflect_type="odd")
        full = cv2.resize(rim, None, fx=cell, fy=cell)[cell:-cell, cell:-cell]
        image = cv2.remap(self.image, full, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        if mask is not None:
            image[..., 3] = cv2.remap(mask, full, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return image


def survey(photo: View) -> Survey:
    image, camera = photo.image, photo.camera
    depth = np.where(photo.depth > 0, photo.depth, 1 / source_of(photo).nearness)
    depth[depth > 0.999 * SKY] = SKY
    depth[_missed_sky(image, depth >= SKY, camera, photo.down)] = SKY
    layout = find_layout(image, depth, camera, photo.down)

    def size(side: int) -> tuple[int, int]:
        scale = min(1, side / min(camera.shape), 4 * side / max(camera.shape))
        return max(2, round(camera.width * scale)), max(2, round(camera.height * scale))

    image = cv2.resize(image, size(_LARGEST), interpolation=cv2.INTER_AREA)
    is_sky = cv2.resize(depth, size(_LARGEST), interpolation=cv2.INTER_NEAREST_EXACT) >= SKY
    depth = cv2.resize(depth, size(_LABELS), interpolation=cv2.INTER_NEAREST_EXACT)
    local = layout.local(camera)
    points = local.resized(*size(_LABELS)).unproject(depth).astype(np.float32)
    image = np.dstack([image, np.zeros(image.shape[:2], np.uint8)])
    return Survey(
        layout, image, is_sky, local.resized(*size(_LARGEST)), _labels(points, depth >= SKY, layout), points
    )


def _missed_sky(image: np.ndarray, is_sky: np.ndarray, camera: Camera, down: np.ndarray) -> np.ndarray:
    """Pale sky is often taken for a wall. It is smooth, above the horizon, and runs on from the rest."""
    if not is_sky.any():
        return is_sky
    size = tuple(max(2, round(side * min(1, 2 * _LABELS / max(camera.shape)))) for side in camera.shape[::-1])
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    sure = cv2.resize(is_sky.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
    is_smooth = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=-1) < _SMOOTH_SKY
    is_pale = small.max(axis=-1) > 0.85 * np.median(image[is_sky][::16].max(axis=-1))
    may_be = is_smooth & is_pale & (camera.resized(*size).rays() @ down < 0)
    found = cv2.dilate(ndimage.binary_propagation(sure & may_be, mask=may_be).view(np.uint8), None)
    return cv2.resize(found, camera.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _labels(points: np.ndarray, is_sky: np.ndarray, layout: Layout) -> np.ndarray:
    normals = unit(np.cross(*np.gradient(cv2.blur(points, (3, 3)), axis=(0, 1))))
    heights, out = points[..., 1], layout.outwards(points)
    below, above = heights / layout.high[1], heights / layout.low[1]
    labels = np.full(is_sky.shape, BACKDROP, np.uint8)
    if layout.is_round:
        # Low things, such as flowers, are ground. The foot of a tall thing is not.
        is_tall = ~is_sky & ((below < _LOW) | (not layout.has_floor))
        is_foot = (below < 0.92) & (
            out > 0.85 * np.minimum.accumulate(np.where(is_tall, out, np.inf), axis=0)
        )
        is_floor = ~is_tall & ~(is_foot & (normals[..., 1] > -_LEVEL))
        stands_free = out < (_NEAREST_BACKDROP if layout.has_floor else 0.6)
    else:
        is_floor = _on_plane(below, -normals[..., 1])
        is_ceiling = (
            layout.is_roofed & layout.has_ceiling & (above > 0.7) & (above > out) & (normals[..., 1] > 0.3)
        )
        labels[is_ceiling] = CEILING
        # Something stands free if the wall that shows above it, or on both its sides, is well behind it.
        away = np.hypot(points[..., 0], points[..., 2])
        upright = np.where(is_ceiling | is_sky, 0, away / np.maximum(out, 1)).astype(np.float32)
        over = np.maximum.accumulate(upright, axis=0)
        beside = cv2.morphologyEx(upright, cv2.MORPH_CLOSE, np.ones((1, points.shape[1] // 12 * 2 + 1)))
        is_across = np.maximum(points / layout.low, points / layout.high)[..., ::2].argmax(axis=-1) == 0
        squareness = np.abs(np.where(is_across, points[..., 0], points[..., 2])) / away.clip(1e-9)
        stands_free = ((over - away) * squareness > _BUILT_IN * layout.high[1]) & (away < 0.8 * over)
        stands_free = (stands_free | (away < _APART * beside)) & ~is_ceiling
    labels[is_floor] = FLOOR
    margin = np.ones((2 * (min(is_sky.shape) // 64) + 1,) * 2, np.uint8)
    subjects = cv2.morphologyEx((stands_free & ~is_floor).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    labels[cv2.dilate(subjects, margin) > 0] = SUBJECT
    labels[is_sky] = HEAVENS
    return labels


def _on_plane(shares: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Where `shares` of the way to a level plane are 1, as nearly as the depth's quality allows."""
    errors = np.abs(shares - 1)
    near = errors[(errors < 0.2) & (facing > _LEVEL)]
    tolerance = np.clip(5 * np.median(near), 0.02, 0.25) if near.size else 0.0
    return (errors < tolerance) & (facing > 0.5)
