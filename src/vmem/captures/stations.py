"""The small working copies on which a capture's photos are matched and their depth is refined."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.geometry import SKY, fit
from vmem.rendering import threads
from vmem.view import typical_depth

Report = Callable[[str, float, int], object]
"""Told the name of a stage, and how much of how much of it is done. It cancels the work by raising."""

PIXELS = 120_000  # of a working copy; about what the depth networks see
_MANY, _FEWEST_PIXELS = 50, 64_000  # photos past which a copy gets fewer pixels, and the fewest
READ_SIZE = 200  # for `read_photo`, which then gives enough pixels for one
KNOTS = 4  # along each side of a correction's grid
TERMS = KNOTS**2
"""A correction of log depth has a term for each knot."""
_MOST_THREADS = 4
_DRIFT_GRID = 32
_PROBES = 8  # points along each side by which overlap is measured


def working_size(width: int, height: int, count: int = 1) -> tuple[int, int]:
    """For one of `count` photos. Many lie close together, and so can do with fewer pixels each."""
    pixels = min(max(PIXELS * _MANY / count, _FEWEST_PIXELS), PIXELS)
    scale = min(1.0, math.sqrt(pixels / (width * height)))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def shrunk(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_AREA)


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


class Station:
    """One photo, with its camera and depth as they now stand.

    Its arrays lie in files that start with `stem`, so that a long capture takes no more memory than a short.
    """

    def __init__(self, stem: Path, camera: Camera, image: np.ndarray, estimate: np.ndarray) -> None:
        self._stem, self.camera = stem, camera
        self.motion = np.zeros((2, 3))
        """The affine flow of a video at this frame, in shares of the picture's sides per frame."""
        self.readout = np.zeros(2)
        """See `Bundle.readout`."""
        self.keep("image", image)
        self.set_estimate(estimate)

    def keep(self, name: str, array: np.ndarray) -> None:
        np.save(f"{self._stem}-{name}.npy", array)

    def kept(self, name: str) -> np.ndarray:
        return np.load(f"{self._stem}-{name}.npy")

    @property
    def image(self) -> np.ndarray:
        return self.kept("image")

    def set_estimate(self, depth: np.ndarray) -> None:
        """Replaces the depth that `correction` applies to. Where it is unknown, it counts as typical."""
        self.typical = typical_depth(depth)
        self.correction = np.zeros(TERMS)
        self.keep("estimate", np.where(depth > 0, depth, self.typical).astype(np.float32))

    def depth(self, correction: np.ndarray | None = None) -> np.ndarray:
        """The estimate, with this or its own correction."""
        terms = (self.correction if correction is None else correction).astype(np.float32)
        estimate = self.kept("estimate")
        down, across = (_tents((np.arange(side) + 0.5) / side) for side in estimate.shape)
        field = down @ terms.reshape(KNOTS, KNOTS) @ across.T
        return fit.scaled(estimate, np.exp(field))

    def basis(self, pixels: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """(N, TERMS): what each term of a correction adds to the log depth at these pixels."""
        across, down = _tents(pixels[:, 0] / self.camera.width), _tents(pixels[:, 1] / self.camera.height)
        knots = (down[:, :, None] * across[:, None, :]).reshape(len(pixels), TERMS)
        return knots * (estimates != SKY)[:, None]

    def drift(self, shares: np.ndarray) -> np.ndarray:
        """(N, 2, 2): how far a frame of readout along either axis moves points, in shares of sides."""
        return (shares @ self.motion[:, :2].T + self.motion[:, 2])[:, :, None] * (shares - 0.5)[:, None]

    def unrolled(self, picture: np.ndarray) -> np.ndarray:
        """An image or a depth map of any size, as it would be without a rolling shutter."""
        size = picture.shape[1::-1]
        grid = (np.indices((_DRIFT_GRID,) * 2)[::-1].reshape(2, -1).T + 0.5) / _DRIFT_GRID
        shifts = (
            (self.drift(grid) @ self.readout * size).reshape(_DRIFT_GRID, _DRIFT_GRID, 2).astype(np.float32)
        )
        if np.abs(shifts).max() < 1:
            return picture
        how = cv2.INTER_CUBIC if picture.ndim == 3 else cv2.INTER_NEAREST
        x, y = np.indices(picture.shape[:2], np.float32)[::-1] + cv2.split(cv2.resize(shifts, size))
        return sampled(picture, x, y, how)


def _tents(shares: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.abs(shares[:, None] * (KNOTS - 1) - np.arange(KNOTS)), 0).astype(np.float32)


class Warp:
    """Where the pixels of one camera lie in another, at any depth."""

    def __init__(self, camera: Camera, other: Camera) -> None:
        self._other, self._transfer = other, camera.transfer(other).astype(np.float32)
        x, y = (np.arange(side, dtype=np.float32) + 0.5 for side in (camera.width, camera.height))
        self._far = [a * x + (b * y + c)[:, None] for a, b, c, _ in self._transfer]

    def __call__(self, nearness: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For inverse depth: x and y as OpenCV counts them, inverse depth there, and what is in view."""
        x, y, z = (far + shift * nearness for far, shift in zip(self._far, self._transfer[:, 3], strict=True))
        scale = 1 / np.maximum(z, np.float32(1e-6))
        x, y = x * scale - 0.5, y * scale - 0.5
        inside = (
            (z > 1e-6)
            & (x > -0.5)
            & (y > -0.5)
            & (x < self._other.width - 0.5)
            & (y < self._other.height - 0.5)
        )
        return x, y, nearness * scale, inside


def sampled(image: np.ndarray, x: np.ndarray, y: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(image, x, y, how, borderMode=cv2.BORDER_REPLICATE)


def overlaps(stations: list[Station]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each station: the share of what it sees that each other has in view, and the angle between their
    lines of sight to it, in degrees."""
    cameras = [station.camera for station in stations]
    positions = np.array([camera.position for camera in cameras])
    lenses = np.array([camera.rotation @ camera.resized(1, 1).intrinsics.T for camera in cameras])
    for index, station in enumerate(stations):
        depth = cv2.resize(station.depth(), (_PROBES, _PROBES), interpolation=cv2.INTER_NEAREST_EXACT)
        rays = station.camera.resized(_PROBES, _PROBES).unproject(depth).reshape(-1, 3) - positions[:, None]
        local = rays @ lenses
        shares = ((local[..., :2] > 0) & (local[..., :2] < local[..., 2:])).all(axis=2).mean(axis=1)
        rays /= np.linalg.norm(rays, axis=2, keepdims=True) + 1e-12
        shares[index] = 0
        yield shares, np.degrees(np.arccos(np.median((rays * rays[index]).sum(axis=2), axis=1).clip(-1, 1)))


def each[T, R](work: Callable[[T], R], items: Iterable[T], stage: str, report: Report) -> Iterator[R]:
    """`threads.each`, reported as a stage."""
    items = list(items)
    report(stage, 0, len(items))
    yield from threads.each(work, items, partial(report, stage), _MOST_THREADS)


def part_of(report: Report, index: int, count: int) -> Report:
    """Reports one of `count` equal parts of a stage, in percent of the whole."""
    return lambda stage, done, total: report(stage, 100 * (index + done / max(total, 1)) / count, 100)
