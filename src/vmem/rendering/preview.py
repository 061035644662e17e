"""The frames between views. They use no randomness, and change smoothly into each stored view."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from vmem.camera import Camera
from vmem.rendering.canvas import Canvas
from vmem.rendering.kernel import kernel
from vmem.rendering.source import REPROJECTED, source_of
from vmem.rendering.spread import bilinear, spread
from vmem.view import View

_FEW_HOLES = 0.001  # a share of the pixels that is not worth another view
_NEAREST = 4  # views that are looked at. Past the second only photos are drawn, and only into holes
_BRIEF = 4  # times shorter is the cross-fade to a view that was reprojected from the others
_PROBES, _MARGIN = 256, 0.1  # holes that are looked for in a view, and how far outside its frame
_NEARNESS = np.array([0, *np.geomspace(1 / 16, 4, 13)])  # tried for them, times the nearest that is drawn
_COARSE = 4  # holes are filled at this fraction of the resolution


class Picture(NamedTuple):
    """A preview, and where its pixels came from."""

    image: np.ndarray
    nearness: np.ndarray
    """Inverse depth, and 0 where no view that was drawn saw anything."""
    views: list[View]
    owner: np.ndarray
    """For each pixel, which of `views` gave most of its colour, or -1 for none."""

    @classmethod
    def of_view(cls, view: View) -> Self:
        return cls(view.image, source_of(view).nearness, [view], np.zeros(view.camera.shape, np.int16))

    @classmethod
    def of_canvas(cls, canvas: Canvas, views: list[View]) -> Self:
        np.putmask(canvas.owner, canvas.holes, -1)
        return cls(finished(canvas), canvas.nearness, views, canvas.owner)

    def shares(self) -> dict[View, float]:
        """The share of the pixels that each view gave. The rest is unseen."""
        return {
            view: int(np.count_nonzero(self.owner == i)) / self.owner.size
            for i, view in enumerate(self.views)
        }


def draw(
    camera: Camera,
    nearest: Iterable[tuple[View, float]],
    retrieve: Callable[[Sequence[Camera]], Sequence[View]],
) -> tuple[Canvas, list[View]]:
    """Cross-fades the two nearest views, and takes what neither saw from the memory. Gives those drawn."""
    views, distances = zip(*islice(nearest, _NEAREST), strict=True)
    # A view's weight falls to 0 as the third nearest overtakes it, so that none pops in or out.
    first, second, third = 1 / np.maximum([*distances, np.inf, np.inf][:3], 1e-9)
    canvas, drawn = Canvas(camera, is_rough=True), list(views[:2])
    canvas.add(source_of(views[0]))
    if len(views) > 1:
        fade = (second - third) / max(first + second - 2 * third, 1e-9)
        if REPROJECTED in max(drawn, key=lambda view: view.index).extras:  # Most frames then need one view.
            fade = max(0.0, 0.5 - _BRIEF * (0.5 - fade))
        canvas.add(source_of(views[1]), fade=fade)
    if _has_holes(canvas):
        for view in [*(view for view in views[2:] if view.is_photo), *retrieve([camera])]:
            if view not in drawn and _has_holes(canvas) and _may_fill(canvas, view.camera):
                canvas.add(source_of(view))
                drawn.append(view)
    return canvas, drawn


def _has_holes(canvas: Canvas) -> bool:
    return bool(np.count_nonzero(canvas.holes) > _FEW_HOLES * canvas.nearness.size)


def _may_fill(canvas: Canvas, camera: Camera) -> bool:
    """Whether a hole may lie in `camera`'s frame, at any depth from the far distance to very near."""
    holes = np.flatnonzero(canvas.holes)
    rows, columns = np.divmod(holes[:: len(holes) // _PROBES + 1], canvas.camera.width)
    if not (nearest := canvas.nearness.max()):
        return True
    transfer, nearness = canvas.camera.transfer(camera), nearest * _NEARNESS
    far = transfer[:, :3] @ np.array([columns, rows, np.ones_like(rows)])
    x, y, z = far[:, None] + transfer[:, 3, None, None] * nearness[:, None]
    off = np.maximum(np.abs(x / camera.width - z / 2), np.abs(y / camera.height - z / 2))
    return bool((off < (0.5 + _MARGIN) * z).any())


def finished(canvas: Canvas) -> np.ndarray:
    """The canvas's image, with soft colour from nearby where nothing is known."""
    if not canvas.holes.any():
        return canvas.image
    grid = np.s_[::_COARSE, ::_COARSE]
    image, known = canvas.image[grid], canvas.nearness[grid] > 0
    if not known.any():
        image = np.full_like(image, 96)
    _paint_holes(canvas.image, canvas.nearness, spread(image, known | ~known.any()))
    return canvas.image


@kernel
def _paint_holes(image: np.ndarray, nearness: np.ndarray, coarse: np.ndarray) -> None:
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if nearness[y, x] == 0:
                for c in range(3):
                    image[y, x, c] = bilinear(coarse, x / _COARSE + 0.5, y / _COARSE + 0.5, c) + 0.5


def focus(canvas: Canvas, usual: float) -> float:
    """The depth of the middle of the picture. Sky and the unknown count as `usual`."""
    height, width = canvas.nearness.shape
    middle = canvas.nearness[height * 9 // 20 : height * 11 // 20 + 1, width * 9 // 20 : width * 11 // 20 + 1]
    solid = middle[middle > 0.03 / usual]
    return 1 / float(np.median(solid)) if solid.size else usual
