"""The textures that repeat: floors, ceilings and skies, and the fine grain of a surface seen close up."""

from typing import NamedTuple

import cv2
import numpy as np

from vmem.generators.warp.lattice import find_lattice, fold
from vmem.generators.warp.pasting import cells, distance, rarities, roughness
from vmem.generators.warp.quilt import Swatch, quilt
from vmem.generators.warp.survey import BACKDROP, CEILING, FLOOR, HEAVENS, SUBJECT, Survey
from vmem.generators.warp.texture import Texture, eroded, inradius, relit, smooth
from vmem.geometry.cues import unit

TINTS = 16
"""Steps in a sky's colour, from the horizon up."""

_WINDOW = 24  # cells along a piece
_MOST_WINDOWS, _MOST_TEXELS = 3.5, 1000  # along a tile
_GLANCE = 128  # cells along the first look at a plane
_SHARP = 2.2  # a plane is copied only from within this many times its nearest distance
_OUTLIER = 4.0  # typical deviations from the usual colour
_MATERIAL = 0.3  # the difference in hue, as a logarithm, between two materials
_PLAIN = {FLOOR: 0.5, CEILING: 1.5}  # a plane that is no rougher is painted one colour
_LANED, _LANES = 0.4, 25.0  # the most variance that lanes leave, and the price of crossing them all
_SHADOW, _LAMPS = 1.2, 1.2  # eye heights round a subject, and between a ceiling's lamps
_SUNLIT = 1.8  # times a floor's usual brightness
_NEARER = 0.55  # the size of open ground's detail underfoot, which would be a blur at its true size
_CANOPY, _CLOUDS = 1.1, 1.6  # the size of a photo's pixel on a dome, times the focal length
_ZENITH = np.array([0.8, 0.86, 0.93])  # a sky grows deeper above what the photo shows of it
_DAYLIGHT = np.array([30, 33, 36])  # and a canopy lighter
_GRAIN = 96  # texels along a grain


class Tile(NamedTuple):
    texture: Texture
    frame: np.ndarray
    """2×3, from (x, z, 1) on a plane, or on a dome's flattened cap, to shares of the texture."""
    tints: np.ndarray = np.zeros((TINTS, 3), np.float32)

    @classmethod
    def of(cls, image: np.ndarray, pitch: float, corner: np.ndarray | None = None) -> Tile:
        """An image whose texels are `pitch` wide."""
        scale = np.diag(1 / pitch / np.array(image.shape[1::-1]))
        return cls(
            Texture(image, True), np.column_stack([scale, [0, 0] if corner is None else -scale @ corner])
        )


def floor_tile(survey: Survey) -> Tile:
    layout, is_floor = survey.layout, survey.labels == FLOOR
    if not layout.is_round and (tile := _plane_tile(survey, FLOOR, layout.high[1])):
        return tile
    mask = _band(survey, is_floor if inradius(is_floor) > 4 else None, 1)
    away = (
        _NEARER * np.median(np.linalg.norm(survey.points[mask], axis=-1))
        if layout.has_floor
        else layout.high[1]
    )
    return _picture_tile(survey.image, mask, away / survey.camera.intrinsics[0, 0])


def top_tile(survey: Survey) -> Tile:
    """A ceiling if the place is roofed, and else a dome of sky or of whatever is highest in the photo."""
    layout, focal, is_sky = survey.layout, survey.camera.intrinsics[0, 0], survey.labels == HEAVENS
    colours = cv2.resize(survey.image, is_sky.shape[::-1], interpolation=cv2.INTER_AREA)[..., :3].astype("f")
    if layout.is_roofed:
        if tile := _plane_tile(survey, CEILING, layout.low[1]):
            return tile
        if (survey.labels == CEILING).any():
            colour = np.median(colours[survey.labels == CEILING], axis=0)
        else:  # An unseen ceiling is as pale as the paler parts of the walls.
            walls = colours[_band(survey, None, -1)]
            colour = walls[np.argsort(walls.sum(axis=1))[len(walls) // 2 :]].mean(axis=0)
            colour = (colour + colour.mean()) / 2
        return _plain_tile(colour, layout.high[2] / focal / 2, _LAMPS * layout.high[1])
    if not layout.has_sky:
        tints = np.linspace(-0.5, 1, TINTS).clip(0)[:, None] * _DAYLIGHT * layout.has_floor
        tile = _picture_tile(survey.image, _band(survey, None, -1), _CANOPY / focal)
        return tile._replace(tints=tints.astype(np.float32))
    clear = inner if (inner := eroded(eroded(is_sky))).any() else is_sky | ~is_sky.any()
    steps = -unit(survey.points)[..., 1] * (TINTS - 1)
    weights = np.exp(-np.abs(steps[clear] - np.arange(TINTS)[:, None]) / 0.6)
    tints = weights @ colours[clear] / weights.sum(axis=1, keepdims=True) - colours[clear].mean(axis=0)
    above = ((np.arange(TINTS) - steps[clear].max()) / TINTS * 2).clip(0, 1)[:, None]
    tints += above * (_ZENITH - 1) * colours[clear].mean(axis=0)
    shade = np.stack(
        [np.interp(steps, np.arange(TINTS), tint) for tint in [*tints.T, np.zeros(TINTS)]], axis=-1
    )
    even = cv2.subtract(
        survey.image, cv2.resize(shade.astype("f"), survey.image.shape[1::-1]), dtype=cv2.CV_8U
    )
    return _picture_tile(even, clear, _CLOUDS / focal)._replace(tints=tints.astype(np.float32))


def _band(survey: Survey, mask: np.ndarray | None, sign: int) -> np.ndarray:
    """The lower half of `mask`, or with a `sign` of -1 the upper. The backdrop stands in for no mask."""
    if mask is None:
        mask = survey.labels == BACKDROP
        mask |= inradius(mask) <= 4
    heights = sign * unit(survey.points)[..., 1]
    return mask & (heights >= np.quantile(heights[mask], 0.45))


def _picture_tile(image: np.ndarray, mask: np.ndarray, pitch: float) -> Tile:
    """A tile of the pixels under a coarse `mask` as they are, because grass and leaves do not lie flat."""
    if min(image.shape[:2]) < _WINDOW:
        return _plain_tile(image[..., :3].mean(axis=(0, 1)), pitch)
    cell = int(np.clip(round(3.5 * inradius(mask) * len(image) / len(mask) / _WINDOW), 1, 12))
    valid = cv2.resize(mask.astype(np.float32), image.shape[1::-1])
    whole = np.s_[: len(image) // cell * cell, : image.shape[1] // cell * cell]
    valid = cells(valid[whole], cell)
    valid = valid >= min(0.99, valid.max())
    valid, rarity = _usual(image[whole], eroded(valid) if eroded(valid).any() else valid, cell)
    # It is of one material, the commonest, under an even light.
    colours = cells(image[whole], cell)[..., :3] + 8
    broad = smooth(colours, valid, 1.5)
    is_alike = np.ptp(np.log(broad / broad[valid][rarity[valid].argmin()]), axis=-1) < _MATERIAL
    valid = valid & eroded(is_alike) if inradius(valid & is_alike) > 3.5 else valid
    image = _evened(image[whole], valid, cell)
    left, top, width, height = cv2.boundingRect(valid.view(np.uint8))
    inside = np.s_[top : top + height, left : left + width]
    image = image[top * cell : (top + height) * cell, left * cell : (left + width) * cell]
    swatch, side = Swatch(image, valid[inside], cell, (_WINDOW, _WINDOW), rarity[inside]), 5 * _WINDOW // 2
    blank, known = np.zeros((side * cell, side * cell, 4), np.uint8), np.zeros((side, side), bool)
    return Tile.of(quilt(blank, known, swatch, wrap=True), pitch)


class _Plane(NamedTuple):
    """The photo's view of a grid of cells on a level plane."""

    image: np.ndarray
    cell: int
    valid: np.ndarray
    away: np.ndarray
    """Each cell's distance, against 1 for the nearest that is seen."""
    is_subject: np.ndarray


def _plane_tile(survey: Survey, label: int, height: float) -> Tile | None:
    """A tile that holds the seen part of a level plane in its true place, and carries it on."""
    layout, is_on = survey.layout, eroded(survey.labels == label)
    if inradius(is_on) < 2.5:
        return None
    points = survey.points[is_on] * (height / survey.points[is_on][:, 1:2])
    distances = np.linalg.norm(points, axis=1)
    nearest = np.quantile(distances, 0.05)
    sharp = points[distances < _SHARP * nearest][:, ::2]
    low, high = sharp.min(axis=0), sharp.max(axis=0)

    def look(corner: np.ndarray, counts: np.ndarray, step: float) -> _Plane:
        z, x = (np.mgrid[: counts[1], : counts[0]] + 0.5) * step + corner[::-1, None, None]
        grid = np.stack([x, np.full_like(x, height), z], axis=-1)
        pixels, away = survey.pixels(grid), np.linalg.norm(grid, axis=-1) / nearest
        labels = survey.look_up(survey.labels + 1, pixels).astype(int) - 1
        valid = eroded(labels == label) & (layout.outwards(grid) < 0.97) & (away < _SHARP)
        texels = round(step * survey.camera.intrinsics[0, 0] / nearest)
        cell = int(np.clip(texels, 1, _MOST_TEXELS // counts.max()))
        return _Plane(survey.flattened(pixels, cell), cell, valid, away, labels == SUBJECT)

    step = (high - low).max() / _GLANCE + 1e-9
    glance = look(low, np.ceil((high - low) / step).astype(int).clip(2), step)
    if glance.valid.sum() < _WINDOW:
        return None
    if tile := _regular_tile(glance, low, step):
        return tile
    if np.median(roughness(glance.image, glance.cell)[glance.valid]) < _PLAIN[label]:
        colours = cells(glance.image, glance.cell)[..., :3]
        if np.median(np.abs(colours - smooth(colours, glance.valid, 8))[glance.valid]) < 2 * _PLAIN[label]:
            lamps = _LAMPS * layout.high[1] * (label == CEILING)
            return _plain_tile(np.median(colours[glance.valid], axis=0), step / glance.cell, lamps)
    step *= max(4.5 * inradius(glance.valid), _GLANCE / 3) / _WINDOW
    counts = np.ceil((layout.high - layout.low)[::2] / step + 2)
    counts = counts.clip(1.5 * _WINDOW, _MOST_WINDOWS * _WINDOW).astype(int)
    # It covers as much of the room as it can, from what is seen towards the camera.
    corner = (np.minimum(low, 0) + high - counts * step) / 2
    corner = np.minimum(np.maximum(corner, layout.low[::2] - step), layout.high[::2] + step - counts * step)
    corner = np.maximum(corner, np.minimum(high - counts * step, low))
    plane = look(corner, counts, step)
    if plane.valid.sum() < _WINDOW:
        return None
    return Tile.of(
        _quilted(plane, _SHADOW * max(height, 0) / step, layout.is_corridor, _brightness(survey, is_on)),
        step / plane.cell,
        corner,
    )


def _brightness(survey: Survey, mask: np.ndarray) -> float:
    """The median over a level plane's area, as `_quilted` counts it."""
    colours = cv2.resize(survey.image, mask.shape[::-1], interpolation=cv2.INTER_AREA)[mask][:, :3] + 8.0
    areas = np.linalg.norm(survey.points[mask], axis=1) ** 3
    return float(np.quantile(colours.sum(axis=1), 0.5, weights=areas, method="inverted_cdf"))


def _regular_tile(plane: _Plane, corner: np.ndarray, step: float) -> Tile | None:
    basis = find_lattice(cells(plane.image, plane.cell)[..., :3].mean(axis=-1), plane.valid)
    if basis is None:
        return None
    weights = np.kron(plane.valid / plane.away**6, np.ones((plane.cell, plane.cell)))
    if (repeat := fold(plane.image, weights, basis * plane.cell)) is None:
        return None
    scale = np.linalg.inv(basis.T * step)
    return Tile(Texture(repeat, True), np.column_stack([scale, -scale @ corner]))


def _quilted(plane: _Plane, shadow: float, is_corridor: bool, usual: float) -> np.ndarray:
    """`shadow` is how many cells round a subject may lie in its shadow. A ceiling, with 0, is taken whole.

    `usual` is the brightness of the whole plane, of which the part that is copied may be half in the sun.
    """
    image, cell, valid = plane.image, plane.cell, plane.valid
    colours, rarity = cells(image, cell)[..., :3] + 8, np.zeros(valid.shape)
    # Rails, kerbs and vaults run the length of a corridor, so a piece of those keeps to its lane.
    lanes = (colours * valid[..., None]).sum(axis=0) / valid.sum(axis=0)[:, None].clip(1)
    has_lanes = (
        is_corridor and np.square(colours - lanes)[valid].mean() < _LANED * colours[valid].var(axis=0).mean()
    )
    if not has_lanes and shadow:
        # The shadows of the subjects stay behind with them.
        away, brightness = distance(plane.is_subject), colours.sum(axis=-1)
        is_shaded = valid & eroded(smooth(brightness[..., None], valid, 1)[..., 0] < _SUNLIT * usual)
        valid = is_shaded if is_shaded.sum() > valid.sum() / 6 else valid
        is_clear = valid & (away >= min(shadow, np.quantile(away[valid], 0.7)))
        is_lit = valid & eroded((away > shadow) | (brightness > 0.85 * np.median(brightness[is_clear])))
        valid = _usual(image, is_lit if is_lit.sum() > valid.sum() / 6 else valid, cell)[0]
        valid, rarity = _usual(image, valid, cell)
        image = _evened(image, valid, cell)
    image = cv2.transpose(image)
    _, top, _, rows = cv2.boundingRect(valid.view(np.uint8))
    band = np.s_[top : top + rows]
    piece = image[:, top * cell : (top + rows) * cell]
    swatch = Swatch(piece, valid[band].T.copy(), cell, (_WINDOW, _WINDOW), rarity[band].T)
    tile = cv2.transpose(quilt(image, valid.T.copy(), swatch, True, _LANES * has_lanes))
    if has_lanes:  # Each lane keeps one colour from end to end, and only its finest detail varies.
        detail = cv2.subtract(tile, cv2.blur(tile, (1, cell + 2)), dtype=cv2.CV_32F)
        tile = (np.median(tile[::cell], axis=0) + detail.clip(-16, 16)).clip(0, 255).astype(np.uint8)
    return tile


def _evened(image: np.ndarray, valid: np.ndarray, cell: int) -> np.ndarray:
    """`image` under an even light, and without specks far outside the range of its `valid` cells."""
    colours = cells(image, cell)[..., :3] + 8
    light = smooth(colours, valid, _WINDOW / 5)
    image = relit(image, (light[valid].mean(axis=0) / light).clip(0.5, 2))
    samples = image[cell // 2 :: cell, cell // 2 :: cell][valid].astype(float)
    usual = np.median(samples, axis=0)
    limit = _OUTLIER * np.quantile(np.abs(samples - usual), 0.6, axis=0) + 2
    return image.clip(*(np.clip(usual + side * limit, 0, 255).astype(np.uint8) for side in (-1, 1)))


def _plain_tile(colour: np.ndarray, pitch: float, lamps: float = 0.0) -> Tile:
    """One colour. A ceiling has small lamps set in it, `lamps` apart."""
    side = int(np.clip(lamps / pitch, 64, 384))
    radii = np.hypot(*(np.indices((side, side), np.float32) + 0.5) / side - 0.5)[..., None]
    image = np.append(colour, 0) * np.ones_like(radii)
    if lamps:
        image *= 0.98 + 0.09 * np.exp(-np.square(radii / 0.2)) - 0.2 * np.exp(-np.square(radii / 0.005 - 7))
        image += (250 - image) * ((0.032 - radii) * side).clip(0, 1)
    return Tile.of(image.round().clip(0, 255).astype(np.uint8), lamps / side or pitch)


def _usual(image: np.ndarray, valid: np.ndarray, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The `valid` cells that are clear of rare things, such as a table's legs, and the rarity of each."""
    rarity = rarities(image, valid, cell)
    usual = valid & eroded(rarity <= max(0.6, 2.2 * np.median(rarity[valid])))
    return usual if usual.sum() > valid.sum() / 6 else valid, rarity


def grain(survey: Survey, labels: tuple[int, ...]) -> Texture:
    """The finest detail of a typical part of the surfaces with these `labels`, as changes from 128."""
    grey = cv2.cvtColor(survey.image, cv2.COLOR_RGBA2GRAY).astype(np.float32)
    detail, side = grey - cv2.GaussianBlur(grey, (0, 0), 1.6), max(1, min(_GRAIN, min(grey.shape) // 5))
    mask = cv2.resize(np.isin(survey.labels, labels).astype(np.float32), grey.shape[::-1])
    inside = np.s_[side // 2 : len(grey) - (side - 1) // 2, side // 2 : grey.shape[1] - (side - 1) // 2]
    shares, energies = (cv2.blur(values, (side, side))[inside] for values in (mask, np.sqrt(np.abs(detail))))
    places = np.argwhere(shares >= 0.98 * shares.max())[::7]
    top, left = places[np.argsort(energies[*places.T], kind="stable")[len(places) * 2 // 5]]
    detail = detail[top : top + side, left : left + side]
    limit = 2.5 * np.median(np.abs(detail)) * (shares.max() > 0.5)  # so that edges leave no ghosts
    detail = np.pad(detail.clip(-limit, limit), (0, side), "symmetric")
    return Texture(np.dstack([np.round(128 + detail).clip(0, 255).astype(np.uint8)] * 4), True)
