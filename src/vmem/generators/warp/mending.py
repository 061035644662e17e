"""Joins what is invented to what is known, with no step in colour or depth."""

from functools import partial

import cv2
import numpy as np

from vmem.geometry import SKY
from vmem.rendering.canvas import Canvas
from vmem.rendering.kernel import in_bands, kernel
from vmem.rendering.source import sees_past
from vmem.rendering.spread import bilinear, spread
from vmem.rendering.tiles import carry

RIM = 5
"""Pixels round a hole in which the known and the invented are compared."""

_CELL = 4  # pixels
# How far things reach into a hole, in focal lengths.
_CARRY = 0.06  # a surface that the invented place lacks
_CARRY_COPY = 0.25  # and the share of that if it was itself invented
_LEVEL = 0.2  # a difference in colour or depth
_SAME_DEPTH = 0.2  # the logarithm of a ratio of depths, below which a surface is the invented one
_SAME_COLOUR, _OTHER_COLOUR = 10.0, 28.0
_SPECK = 0.33  # the share of its surroundings that must be known
_OTHER_HUE, _DARKEST = 0.9, 1.2  # logarithms: between channels, and of the deepest shadow
_HIDDEN_DETAIL = 6.0  # behind a ragged outline, a stronger mirror image would break into specks
_BEHIND, _AT_BORDER = 1, 2  # an anchor's surface passes behind something, or out of its picture
_SHARPER = 1.15  # the ratio of fine detail at which an enlarged copy is drawn anew


class Holes:
    """A canvas's holes, and their anchors: the known pixels whose surfaces may go on into them."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas, self.mask = canvas, canvas.holes
        camera, self._kinds = canvas.camera, np.zeros(canvas.camera.shape, np.uint8)
        rim = np.flatnonzero((cv2.dilate(self.mask.view(np.uint8), None) > 0) & ~self.mask)
        for index, source in enumerate(canvas.sources):
            own, transfer = rim[canvas.owner.flat[rim] == index], camera.transfer(source.camera)
            _find_anchors(canvas.nearness, own, source.nearness, transfer, self._kinds)
        self._anchors = rim[self._kinds.flat[rim] > 0]
        self._distances, self._nearest = cv2.distanceTransformWithLabels(
            (self._kinds == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        self._focal = float(min(camera.intrinsics[0, 0], 1.5 * max(camera.shape)))

    @property
    def are_slivers(self) -> bool:
        """Whether the surfaces beside them can fill them alone."""
        is_narrow = self._distances[self.mask].max(initial=0) < _CARRY * self._focal / 2
        return bool(is_narrow and self.mask.mean() < 0.02)

    def fill(
        self,
        invented: tuple[np.ndarray, np.ndarray] | None = None,
        is_invented: np.ndarray | None = None,
        is_ragged: bool = False,
    ) -> None:
        """Fills them with an `invented` image and nearness, which must cover them and their `RIM`.

        Where that differs from the surface beside a hole, the surface goes on a little way, mirrored.
        That is not done again where the canvas `is_invented`, or it would go on for ever.
        """
        canvas = self.canvas
        image, nearness = invented or (canvas.image, np.full_like(canvas.nearness, 1e-12))
        if not len(self._anchors):
            canvas.image[self.mask], canvas.nearness[self.mask] = image[self.mask], nearness[self.mask]
            return
        rim = np.flatnonzero((self._distances < RIM - 1) & ~self.mask)
        own = canvas.nearness.flat[self._anchors[self._nearest.flat[rim] - 1]]
        rim = rim[np.abs(canvas.nearness.flat[rim] / own - 1) < 0.05]
        known = canvas.image.reshape(-1, 3)[rim].astype(np.float32)
        steps = known - image.reshape(-1, 3)[rim]
        ratios = np.log(canvas.nearness.flat[rim] / nearness.flat[rim])
        is_same = np.abs(ratios) < _SAME_DEPTH
        odd = (np.abs(steps).mean(axis=1) - _SAME_COLOUR) / (_OTHER_COLOUR - _SAME_COLOUR)
        odd = np.where(is_same, odd.clip(0, 2), 2)
        # A stray speck is no surface.
        reach = round(_CARRY * self._focal / 2) * 2 + 3
        odd *= ((cv2.blur(~self.mask * np.uint8(255), (reach, reach)).flat[rim] / 255 - _SPECK) * 8).clip(
            0, 1
        )
        if is_invented is not None:
            odd[is_invented.flat[rim]] *= _CARRY_COPY / 2

        # The anchor itself may hold some of the foreground's colour.
        local = self._spread(rim, np.column_stack([known, odd]), 0.1 + (self._distances.flat[rim] > 1.2))
        length = _CARRY * self._focal * (_wobble(local.shape[:2], self._focal) if is_ragged else 0.6)
        local[..., 3] = length * local[..., 3].clip(0, 1) if invented else 1e9
        levels = np.zeros_like(local)
        if invented:
            # A change of brightness is a shadow, which fades. A large one of hue is another material.
            gains = np.log((known + 8) / (known - steps + 8))
            gains *= is_same[:, None] / (1 + (np.ptp(gains, axis=1, keepdims=True) / _OTHER_HUE) ** 4)
            levels = self._spread(rim, np.column_stack([gains, ratios * is_same]), is_same + 0.02)
            # An exponential fades at one rate, however many views it takes to cross it.
            fading = np.exp(-self._distances[::_CELL, ::_CELL, None] / (_LEVEL * self._focal))
            levels = np.expm1(levels.clip(-_DARKEST, _DARKEST / 2) * fading)
        fields = np.dstack([levels, local]).astype(np.float32, copy=False)
        given = (
            self.mask,
            self._distances,
            self._nearest,
            self._anchors,
            self._kinds,
            fields,
            image,
            nearness,
        )
        in_bands(partial(_mend, *given, canvas.image, canvas.nearness), len(self.mask))

    def _spread(self, pixels: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A smooth field of cells through the `values` at some pixels."""
        shape = -(-np.array(self.mask.shape) // _CELL)
        at = np.ravel_multi_index(np.divmod(pixels, self.mask.shape[1]) // np.array(_CELL), shape)
        sums = np.stack([np.bincount(at, c * weights, shape.prod()) for c in (*values.T, 1)], axis=-1)
        sums = sums.reshape(*shape, -1).astype(np.float32)
        sums += 0.3 * cv2.blur(sums, (3, 3))
        return spread(sums[..., :-1] / (sums[..., -1:] + 1e-4), sums[..., -1] * (sums[..., -1] > 1e-3))


def _wobble(shape: tuple[int, ...], focal: float) -> np.ndarray:
    """From about a half to 1, changing over the distance that a surface is carried."""
    counts = (np.array(shape) * _CELL / (_CARRY * focal + 1) + 2).astype(int)
    return cv2.resize(np.random.default_rng(0).uniform(0.55, 1, counts), shape[::-1])


def sharpen(canvas: Canvas, enlarged: np.ndarray, image: np.ndarray, nearness: np.ndarray) -> None:
    """Gives `enlarged` pixels the detail of the invented `image`, where that shows the same thing better."""
    size = -(-canvas.camera.width // (2 * _CELL)), -(-canvas.camera.height // (2 * _CELL))

    def coarse(values: np.ndarray) -> np.ndarray:
        return cv2.blur(
            cv2.resize(values.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA), (3, 3)
        )

    def detail(picture: np.ndarray) -> np.ndarray:
        green = np.ascontiguousarray(picture[..., 1])
        return coarse(cv2.absdiff(green, cv2.blur(green, (3, 3))))

    is_same = (
        enlarged
        & (canvas.nearness < nearness * np.exp(_SAME_DEPTH))
        & (nearness < canvas.nearness * np.exp(_SAME_DEPTH))
    )
    change = cv2.subtract(image, canvas.image, dtype=cv2.CV_32F)
    change *= is_same[..., None]
    broad = coarse(change) / np.maximum(coarse(is_same), 1e-3)[..., None]
    weight = ((detail(image) / (detail(canvas.image) + 0.05) - _SHARPER) * 4).clip(0, 1)
    weight *= (2 - np.abs(broad).mean(axis=-1) / _OTHER_COLOUR).clip(0, 1)
    full = canvas.camera.shape[::-1]
    change -= cv2.resize(broad, full)
    change *= (cv2.resize(weight, full) * is_same)[..., None]
    cv2.add(canvas.image, change, canvas.image, dtype=cv2.CV_8U)


@kernel
def _find_anchors(
    nearness: np.ndarray, rim: np.ndarray, seen: np.ndarray, transfer: np.ndarray, anchors: np.ndarray
) -> None:
    """Marks those pixels of the `rim` whose source did not see their surface end at the hole."""
    rows, columns = nearness.shape
    for pixel in rim:
        y, x = divmod(pixel, columns)
        beside = ends = False
        for n in range(8):
            dx, dy, step = (n % 4 == 0) - (n % 4 == 1), (n % 4 == 2) - (n % 4 == 3), 1.5 + 1.5 * (n // 4)
            if 0 <= x + dx < columns and 0 <= y + dy < rows and nearness[y + dy, x + dx] == 0:
                beside = True
                ends = ends or sees_past(
                    seen, transfer, x + 0.5 + step * dx, y + 0.5 + step * dy, nearness[y, x]
                )
        u, v, _ = carry(transfer, x + 0.5, y + 0.5, nearness[y, x])
        is_inside = min(u, v, seen.shape[1] - u, seen.shape[0] - v) > 2.5
        anchors[y, x] = (_BEHIND if is_inside else _AT_BORDER) * (beside and not ends)


@kernel
def _mend(
    holes: np.ndarray,
    distances: np.ndarray,
    nearest: np.ndarray,
    anchors: np.ndarray,
    kinds: np.ndarray,
    fields: np.ndarray,
    invented: np.ndarray,
    invented_nearness: np.ndarray,
    image: np.ndarray,
    nearness: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    """Each cell of `fields` corrects the invented colour and depth, and has the anchors' colour and reach."""
    (rows, columns), here = holes.shape, np.empty(8, np.float32)
    levels, local = here[:4], here[4:]
    for y in range(top, bottom):
        for x in range(columns):
            if not holes[y, x]:
                continue
            for c in range(8):
                here[c] = bilinear(fields, (x + 0.5) / _CELL, (y + 0.5) / _CELL, c)
            q, away = invented_nearness[y, x], distances[y, x]
            q *= 1 + levels[3] * (q > 1.001 / SKY)
            share = min(max(3 - 3 * away / (local[3] + 1e-3), 0.0), 1.0)
            limit, j, i = 0.0, y, x
            if share > 0:
                ay, ax = divmod(anchors[nearest[y, x] - 1], columns)
                stretch = 1 + 1.5 / away  # past the anchor, which may hold some of the foreground's colour
                j, i = round(ay + (ay - y) * stretch), round(ax + (ax - x) * stretch)
                own = nearness[ay, ax]
                if 0 <= j < rows and 0 <= i < columns and not holes[j, i]:
                    is_mirrored = 0.8 * own < nearness[j, i] < 1.2 * own
                    limit = is_mirrored * (255.0 if kinds[ay, ax] == _AT_BORDER else _HIDDEN_DETAIL)
                if share > 0.5 and not 0.95 * own < q < 1.05 * own:
                    q = own
            for c in range(3):
                beside = local[c] + (min(max(image[j, i, c] - local[c], -limit), limit) if limit else 0)
                colour = invented[y, x, c] + (invented[y, x, c] + 8) * levels[c]
                image[y, x, c] = min(max(colour + (beside - colour) * share + 0.5, 0.0), 255.0)
            nearness[y, x] = q
