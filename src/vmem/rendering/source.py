"""A view made ready for drawing."""

from dataclasses import dataclass

import numpy as np

from vmem.camera import Camera
from vmem.rendering import sampling, tiles
from vmem.rendering.kernel import kernel, part
from vmem.rendering.spread import spread
from vmem.view import View, typical_depth

REPROJECTED = "warp.layout"
"""The extra that marks a view as drawn by reprojection."""


@dataclass(frozen=True, eq=False)
class Source:
    camera: Camera
    words: np.ndarray
    nearness: np.ndarray
    tiles: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.nearness.nbytes + self.tiles.nbytes


def source_of(view: View) -> Source:
    return view.derived(_prepared)


def _prepared(view: View) -> Source:
    image, depth, extras = view.content()
    nearness = _completed(depth)
    if REPROJECTED not in extras:
        nearness = _widen_foreground(nearness)
    return Source(view.camera, sampling.pack(image), nearness, tiles.split(nearness))


def _completed(depth: np.ndarray) -> np.ndarray:
    """Nearness everywhere. Sensors lose depth beside an edge on its far side, so gaps take after the far."""
    known = depth > 0
    if known.all():
        return 1 / depth
    if not known.any():
        return np.ones_like(depth)
    nearness = np.divide(1, depth, out=np.zeros_like(depth), where=known)
    return spread(nearness[..., None], np.minimum(depth / typical_depth(depth), 4) ** 8)[..., 0]


@kernel
def _widen_foreground(nearness: np.ndarray) -> np.ndarray:
    """Gives the pixel beyond a depth edge to the near side, whose colour it would leave as a ghost."""
    rows, columns = nearness.shape
    out = nearness.copy()
    for y in range(rows):
        for x in range(columns):
            nearest = nearness[y, x]
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    nearest = max(nearest, nearness[j, i])
            if nearest > nearness[y, x] * tiles.EDGE:
                out[y, x] = nearest
    return out


@part
def sees_past(nearness: np.ndarray, transfer: np.ndarray, x: float, y: float, q: float) -> bool:
    """Whether a source looks through the point at (x, y) with nearness `q` in another camera."""
    u, v, there = tiles.carry(transfer, x, y, q)
    inside = there > 0 and 0 <= u < nearness.shape[1] and 0 <= v < nearness.shape[0]
    return inside and there > nearness[int(v), int(u)] * tiles.EDGE
