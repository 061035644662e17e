"""A picture put together from several views."""

from collections.abc import Iterator

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.rendering import tiles
from vmem.rendering.kernel import in_bands, inline, kernel
from vmem.rendering.sampling import CATMULL_ROM, place, sample
from vmem.rendering.source import Source, sees_past

_FRONT_BIAS = 2.0  # in a cross-fade, a surface counts by its nearness cubed, up to this ratio of nearness
_WORTH_THREADS = 150_000  # pixels
_BLOCK = 192, 256  # rows and columns of the blocks in which holes are boxed


class Canvas:
    def __init__(self, camera: Camera, is_rough: bool = False) -> None:
        """If it `is_rough`, its nearness may be that of half a pixel away, which makes turning faster."""
        self.camera, self._is_rough = camera, is_rough
        self.image = np.zeros((*camera.shape, 3), np.uint8)
        self.nearness = np.zeros(camera.shape, np.float32)
        self.owner = np.zeros(camera.shape, np.int16)
        """Which of `sources` each drawn pixel came from."""
        self.sources: list[Source] = []

    @property
    def holes(self) -> np.ndarray:
        return self.nearness == 0

    def add(self, source: Source, fade: float = 0.0, occlude: bool = False) -> None:
        """Draws `source` into the holes, and over the rest with the opacity `fade`.

        With `occlude` it also replaces what it stands in front of, unless that was seen through it.
        """
        camera, index = self.camera, len(self.sources)
        there, back = source.camera.transfer(camera), camera.transfer(source.camera)
        focal = source.camera.intrinsics[0, 0]
        zoom, parallax = (
            camera.intrinsics[0, 0] / focal,
            focal * np.linalg.norm(camera.position - source.camera.position),
        )
        rivals = [
            (number, other.nearness, camera.transfer(other.camera))
            for number, other in enumerate(self.sources)
            if occlude and not np.array_equal(other.camera.position, source.camera.position)
        ]  # One that stood at the same spot saw through anything in front of its pixels.
        only_holes = bool(self.sources) and not (fade or rivals)

        def band(start: int, end: int) -> None:
            boxes = self._boxed_holes(start, end) if only_holes else [(0, start, camera.width, end - start)]
            for left, top, width, height in boxes:
                image, nearness, owner = (
                    a[top : top + height] for a in (self.image, self.nearness, self.owner)
                )
                if self._is_rough and not parallax:
                    _turned(source.nearness, back, left, top, layer := np.empty((height, width), np.float32))
                else:
                    layer = np.zeros((height + 2, width + 2), np.float32)
                    tiles.draw(source.tiles, there, zoom, parallax, left - 1, top - 1, layer)
                    layer = tiles.close_cracks(layer)
                for rival, seen, transfer in rivals:
                    _clear_behind(layer, top, nearness, owner, rival, seen, transfer)
                _paint(layer, left, top, source.words, CATMULL_ROM, back, fade, index, image, nearness, owner)

        if only_holes or self.nearness.size < _WORTH_THREADS:
            band(0, camera.height)
        else:
            in_bands(band, camera.height)
        self.sources.append(source)

    def _boxed_holes(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """The left, top, width and height of boxes that hold all the holes in these rows."""
        holes = (self.nearness[start:end] == 0).view(np.uint8)
        for top in range(0, end - start, _BLOCK[0]):
            for left in range(0, self.camera.width, _BLOCK[1]):
                x, y, width, height = cv2.boundingRect(holes[top : top + _BLOCK[0], left : left + _BLOCK[1]])
                if width:
                    yield left + x, start + top + y, width, height


@kernel
def _clear_behind(
    layer: np.ndarray,
    top: int,
    nearness: np.ndarray,
    owner: np.ndarray,
    rival: int,
    seen: np.ndarray,
    transfer: np.ndarray,
) -> None:
    for y in range(layer.shape[0]):
        for x in range(layer.shape[1]):
            q = layer[y, x]
            if owner[y, x] == rival and q > nearness[y, x] * tiles.EDGE:
                # Outlines shift by a pixel from copy to copy, so a near miss counts as seen through.
                through = False
                for dx, dy in ((0.5, 0.5), (-1.0, -1.0), (2.0, -1.0), (-1.0, 2.0), (2.0, 2.0)):
                    through = through or sees_past(seen, transfer, x + dx, top + y + dy, q)
                if not through:
                    nearness[y, x] = 0


@inline
def _centre(pixel: int) -> np.float32:
    """In single precision, of which a vector instruction takes twice as many."""
    return np.float32(np.int32(pixel)) + np.float32(0.5)


@kernel
def _turned(theirs: np.ndarray, back: np.ndarray, left: int, top: int, layer: np.ndarray) -> None:
    """Draws the nearness of a source that stood at the same spot. Nothing shifts, so it needs no tiles."""
    transfer, (rows, columns) = back.astype(np.float32), theirs.shape
    cells, zero = np.empty(layer.shape[1], np.int32), np.float32(0)
    for y in range(layer.shape[0]):
        new = layer[y]
        for x in range(len(new)):
            u, v, scale = tiles.carry(transfer, _centre(left + x), _centre(top + y), np.float32(1))
            inside = (scale > 0) & (u >= 0) & (u < np.float32(columns)) & (v >= 0) & (v < np.float32(rows))
            cells[x] = np.int32(v) * np.int32(columns) + np.int32(u) if inside else 0
            new[x] = np.float32(1) / scale if inside else zero
        for x in range(len(new)):
            new[x] *= theirs.flat[np.uint32(cells[x])]


@kernel
def _paint(
    layer: np.ndarray,
    left: int,
    top: int,
    words: np.ndarray,
    weights: np.ndarray,
    back: np.ndarray,
    fade: float,
    index: int,
    image: np.ndarray,
    nearness: np.ndarray,
    owner: np.ndarray,
) -> None:
    share, most = np.float32(fade), np.float32(_FRONT_BIAS)
    columns, transfer = layer.shape[1], back.astype(np.float32)
    address, table = np.int64(words.ctypes.data), np.int64(weights.ctypes.data)
    us, vs = np.empty(columns, np.int32), np.empty(columns, np.int32)
    opacities, row = np.empty(columns, np.float32), np.zeros((3, columns), np.float32)
    for y in range(layer.shape[0]):  # in three loops, of which the first and last are vectorised
        new, colours = layer[y], image[y].reshape(-1)[3 * left :]
        shown, owners = nearness[y, left : left + columns], owner[y, left : left + columns]
        holes = 0
        for x in range(columns):
            holes += shown[x] == 0
        if fade == 0 and holes == 0:
            continue
        for x in range(columns):
            q, old = new[x], shown[x]
            u, v, _ = tiles.carry(transfer, _centre(left + x), _centre(top + y), q)
            us[x], vs[x] = place(u, words.shape[1]), place(v, words.shape[0])
            ratio = min(max(q / max(old, np.float32(1e-30)), np.float32(1) / most), most)
            weight = share * ratio * ratio * ratio
            mixed = weight / (weight + np.float32(1) - share)
            opacities[x] = 0.0 if q == 0 else 1.0 if old == 0 else mixed
        for x in range(columns):
            if opacities[x] > 0:
                row[0, x], row[1, x], row[2, x], _ = sample(address, words.shape[1], table, us[x], vs[x])
                if opacities[x] > 0.5:
                    shown[x], owners[x] = new[x], index
        for x in range(columns):
            for c in range(3):
                at = np.uint64(3 * x + c)
                blend = colours[at] + (row[c, x] - colours[at]) * opacities[x] + np.float32(0.5)
                colours[at] = np.int32(min(max(blend, np.float32(0)), np.float32(255)))
