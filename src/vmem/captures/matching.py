"""Finds the same points in two photos: by their descriptors, or guided by cameras that are roughly right."""

from typing import NamedTuple

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.captures.bundle import MATCHES, Link
from vmem.captures.stations import Station, Warp, grey, sampled, shrunk

MIN_SIDE = 32
"""Pixels, below which a photo is not matched."""
_CELLS = 300  # in a photo, each with at most one point to follow
_PATCH = 13  # pixels across
_FAINT = 0.6  # grey levels per pixel, below which a gradient is noise
_ALIKE = 0.75  # the correlation of patches that match
_CORNER_DOUBT, _EDGE_DOUBT = 0.5, 30.0  # pixels; the second is along a straight edge
_SEED_DOUBT = 1.5  # pixels
_FIXED = 2.0  # pixels of doubt, below which a match is a corner
_FLOW_SIDE = 128  # pixels along the longer side
_KEYPOINTS = 1200
_RATIO = 0.95  # of the nearest descriptor's distance to the second nearest's
_SUPPORT = 2  # other matches that must move as a match's scale and angle predict
_WORDS = 24  # of the vocabulary by which whole photos are compared

Seeds = tuple[np.ndarray, np.ndarray]
"""(N, 2) pixel positions in either photo, of which some are wrong."""


class Matches(NamedTuple):
    link: Link
    tried: int
    """How many points were looked for."""
    found: int


def contrast(image: np.ndarray) -> np.ndarray:
    """A grey image with even local contrast, as uint8. Exposure does not change it."""
    detail = image.astype(np.float32)
    detail -= cv2.blur(detail, (_PATCH + 2,) * 2)
    detail /= np.sqrt(cv2.blur(detail * detail, (2 * _PATCH + 1,) * 2) + 9)
    return (detail * 45 + 128).clip(0, 255).astype(np.uint8)


def landmarks(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best corner or edge in each cell of a grey image: its position as OpenCV counts, and covariance."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.8)
    dx, dy = (cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (cv2.GaussianBlur(product, (_PATCH,) * 2, 2.5) for product in (dx * dx, dx * dy, dy * dy))
    trace = xx + yy
    score = ((xx * yy - xy * xy) / (trace + 1e-6) + 0.03 * trace) * (trace > _FAINT**2)
    cell, margin = max(int(np.sqrt(image.size / _CELLS)), 6), _PATCH // 2
    rows, columns = ((side - 2 * margin) // cell for side in image.shape)
    cells = score[margin:, margin:][: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    within = np.divmod(cells.swapaxes(1, 2).reshape(rows, columns, cell * cell).argmax(axis=2), cell)
    y, x = (np.indices((rows, columns)) * cell + margin + within).reshape(2, -1)
    y, x = y[score[y, x] > 0], x[score[y, x] > 0]
    strengths, directions = np.linalg.eigh(
        np.stack([xx[y, x], xy[y, x], xy[y, x], yy[y, x]], 1).reshape(-1, 2, 2)
    )
    doubts = np.minimum(_CORNER_DOUBT * (strengths[:, 1:] / np.maximum(strengths, 1e-6)) ** 0.75, _EDGE_DOUBT)
    return np.column_stack([x, y]).astype(np.float32), directions * doubts[:, None] ** 2 @ directions.mT


def follow(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` lie in the `second` image, starting from `flow`, and which look the same there."""
    if not len(points):
        return points, np.zeros(0, bool)
    guess = points + at(flow, points)
    moved, _, _ = cv2.calcOpticalFlowPyrLK(
        first,
        second,
        points,
        guess.copy(),
        winSize=(_PATCH, _PATCH),
        maxLevel=0,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    moved = np.where(np.abs(moved - guess).max(axis=1, keepdims=True) < _PATCH / 3, moved, guess)
    a, b = _patches(first, points), _patches(second, moved)
    alike = (a * b).sum(axis=1) > _ALIKE * np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1)) + 1
    return moved, alike & ((moved >= 2) & (moved < np.array(second.shape[::-1]) - 3)).all(axis=1)


def optical_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    method = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(1)
    method.setVariationalRefinementIterations(0)
    return method.calc(first, second, None)


def at(values: np.ndarray, points: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """`values` at some points, as OpenCV counts them."""
    x, y = points.astype(np.float32).T[:, None].copy()
    return sampled(values, x, y, how)[0]


def prepare(station: Station) -> None:
    """Keeps with a station what guided matching needs."""
    image = grey(station.image)
    points, covariances = landmarks(image)
    station.keep("grey", image)
    station.keep("contrast", contrast(image))
    station.keep("landmarks", np.hstack([points, covariances.reshape(-1, 4)]))
    station.keep("front", _front(station.kept("estimate")))


def guided(pair: tuple[Station, Station], cameras: list[Camera], correction: np.ndarray) -> Matches | None:
    """Warps the second photo onto the first by depth, and follows the first's landmarks into it."""
    first, second = pair
    x, y, _, inside = Warp(*cameras)(cv2.blur(1 / _front(first.depth(correction)), (7, 7)))
    marks = first.kept("landmarks")
    marks = marks[cv2.erode(inside.astype(np.uint8), np.ones((9, 9)))[*marks[:, 1::-1].T.astype(int)] > 0]
    if not len(marks):
        return None
    here, there = first.kept("contrast"), contrast(sampled(second.kept("grey"), x, y))
    points = marks[:, :2].copy()
    moved, alike = follow(here, there, points, optical_flow(here, np.where(inside, there, here)))
    alike &= at(inside.astype(np.uint8), moved, cv2.INTER_NEAREST) > 0
    if not alike.any():
        return None
    ends = points[alike] + 0.5, np.column_stack([at(x, moved), at(y, moved)])[alike] + 0.5
    turn = cameras[1].rotation.T @ cameras[0].rotation
    angle = np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])
    roll = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    spread = marks[alike, 2:].reshape(-1, 2, 2)
    return Matches(
        link_of(pair, ends, np.array([spread, roll @ spread @ roll.T])), len(marks), int(alike.sum())
    )


def link_of(pair: tuple[Station, Station], ends: Seeds, covariances: np.ndarray | None = None) -> Link:
    count = len(ends[0])
    chosen = (
        np.linspace(0, count - 1, MATCHES).round().astype(int)
        if count > MATCHES
        else np.arange(MATCHES) % count
    )
    pixels = np.array(ends, np.float32)[:, chosen]
    covariances = (
        np.tile(np.eye(2) * _SEED_DOUBT**2, (2, count, 1, 1)) if covariances is None else covariances
    )
    estimates = np.array([front_at(station, end) for station, end in zip(pair, pixels, strict=True)])
    bases = np.array([s.basis(*end) for s, *end in zip(pair, pixels, estimates, strict=True)], np.float16)
    weights = np.tile(np.arange(MATCHES) < count, (2, 1)).astype(np.float32)
    sizes = np.array([station.camera.shape[::-1] for station in pair])
    drifts = [s.drift(end / size) * size[:, None] for s, end, size in zip(pair, pixels, sizes, strict=True)]
    return Link(
        pixels,
        covariances[:, chosen].astype(np.float32),
        estimates,
        bases,
        weights,
        np.array(drifts, np.float32),
    )


def front_at(station: Station, pixels: np.ndarray) -> np.ndarray:
    return at(station.kept("front"), pixels - 0.5, cv2.INTER_NEAREST)


def _front(depth: np.ndarray) -> np.ndarray:
    """The nearest depth round each pixel, since an outline moves with what is in front."""
    return cv2.erode(depth, np.ones((5, 5)))


def _patches(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    offsets = (np.indices((_PATCH, _PATCH)).reshape(2, 1, -1) - _PATCH // 2).astype(np.float32)
    x, y = points.T[..., None] + offsets
    patches = sampled(image, x, y).astype(np.float32)
    return patches - patches.mean(axis=1, keepdims=True)


def describe(station: Station) -> None:
    """Prepares a station, and keeps with it RootSIFT descriptors and their x, y, size and angle."""
    prepare(station)
    image = cv2.createCLAHE(2.0, (4, 4)).apply(station.kept("grey"))
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.008, edgeThreshold=15, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(image, None)
    descriptors = np.empty((0, 128)) if descriptors is None else descriptors
    station.keep("keypoints", np.array([(*p.pt, p.size, np.radians(p.angle)) for p in points]).reshape(-1, 4))
    station.keep(
        "descriptors", np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6)).astype(np.float32)
    )


def by_descriptor(first: Station, second: Station) -> Seeds:
    """Mutually nearest descriptors whose neighbours move as they do."""
    likeness = first.kept("descriptors") @ second.kept("descriptors").T
    if min(likeness.shape) < 2:
        return np.empty((0, 2)), np.empty((0, 2))
    rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
    top = likeness[rows, best]
    is_mutual = top >= likeness.max(axis=0)[best]
    likeness[rows, best] = 0
    kept = is_mutual & (1 - top < _RATIO**2 * (1 - likeness.max(axis=1)))
    a, b = first.kept("keypoints")[kept], second.kept("keypoints")[best[kept]]
    here, there = a[:, 0] + 1j * a[:, 1], b[:, 0] + 1j * b[:, 1]
    change = b[:, 2] / a[:, 2] * np.exp(1j * (b[:, 3] - a[:, 3]))
    expected, actual = change[:, None] * (here - here[:, None]), there - there[:, None]
    is_near = (np.abs(actual) > 3) & (np.abs(actual) < max(second.camera.shape) / 3)
    agrees = is_near & (np.abs(actual - expected) < 0.35 * np.abs(expected))
    kept = (agrees & agrees.T).sum(axis=1) >= _SUPPORT
    return a[kept, :2] + 0.5, b[kept, :2] + 0.5


def by_flow(first: Station, second: Station) -> Seeds:
    """Landmarks carried by coarse optical flow. It follows outlines, where descriptors find nothing."""
    sides = [np.array(station.camera.shape[::-1]) for station in (first, second)]
    if not 0.9 < np.divide(*(sides[0] / sides[1])) < 1.1:
        return np.empty((0, 2)), np.empty((0, 2))
    size = tuple(np.maximum(sides[0] * _FLOW_SIDE // sides[0].max(), MIN_SIDE).tolist())
    here, there = (shrunk(station.kept("grey"), size) for station in (first, second))
    method = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    method.setFinestScale(0)
    start = first.kept("landmarks")[:, :2] + 0.5
    points = start * size / sides[0] - 0.5
    onward = at(method.calc(here, there, None), points)
    returns = np.linalg.norm(onward + at(method.calc(there, here, None), points + onward), axis=1) < 1.5
    return start[returns], ((points + onward + 0.5) * sides[1] / size)[returns]


def corners(link: Link) -> int:
    """How many of its matches are fixed in both directions. The others can slide along an edge."""
    is_fixed = np.linalg.eigvalsh(link.covariances[0])[:, 1] < _FIXED**2
    return int(np.count_nonzero(is_fixed & (link.weights[0] > 0)))


def resemblance(stations: list[Station]) -> np.ndarray:
    """How alike each two photos are as wholes, by their aggregated descriptors (VLAD)."""
    sample = np.concatenate(
        [station.kept("descriptors")[:: len(stations) // 4 + 1].copy() for station in stations]
    )
    if len(sample) < _WORDS:
        return np.zeros((len(stations),) * 2)
    words, members = sample[:: len(sample) // _WORDS][:_WORDS], np.eye(_WORDS, dtype=np.float32)

    def residues(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = members[(descriptors @ words.T - (words**2).sum(axis=1) / 2).argmax(axis=1)]
        counts = nearest.sum(axis=0)[:, None]
        return nearest.T @ descriptors - counts * words, counts

    for _ in range(8):
        total, counts = residues(sample)
        words = words + total / np.maximum(counts, 1)
    sums = np.array([residues(station.kept("descriptors"))[0] for station in stations])
    vectors = (sums / (np.linalg.norm(sums, axis=2, keepdims=True) + 1e-6)).reshape(len(stations), -1)
    vectors -= vectors.mean(axis=0)
    return vectors @ vectors.T
