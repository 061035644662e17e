"""Chooses sharp, well-spaced frames of a video, and tracks points from each to the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vmem.captures.matching import Seeds, contrast, follow, landmarks, optical_flow

_FEW = 12  # points, below which a frame is blank or tracking is lost
_SHIFT, _PARALLAX = 0.25, 0.03  # shares of the longer side that make a step: in all, and off the main plane
_LOST = 0.65  # the share of points whose loss makes a step
_RIPE = 0.7  # the share of a step from which only sharpness counts
_LAST = 0.25  # the share of a step that earns a last keyframe


class Keyframe[T](NamedTuple):
    frame: T
    seeds: Seeds | None
    """Points in the keyframe before and in this one, as shares of their sides. None after a cut."""
    motions: list[np.ndarray]
    """The affine flow into it and, once the next frame is read, out of it. See `Station.motion`."""


@dataclass
class _Tracks:
    """The landmarks of one frame, and where those that are left have got to."""

    start: np.ndarray
    now: np.ndarray
    count: int

    @classmethod
    def of(cls, image: np.ndarray) -> _Tracks:
        points, _ = landmarks(image)
        return cls(points, points, len(points))

    def moved(self, before: np.ndarray, after: np.ndarray, flow: np.ndarray) -> _Tracks:
        now, alike = follow(before, after, self.now, flow)
        return _Tracks(self.start[alike], now[alike], self.count)

    def steps(self, side: int) -> float:
        """How far the view has changed, where 1 is the spacing of keyframes."""
        if len(self.now) < _FEW:
            return np.inf
        shift = np.median(np.linalg.norm(self.now - self.start, axis=1)) / side
        plane, _ = cv2.estimateAffinePartial2D(self.start, self.now, method=cv2.LMEDS)
        fitted = self.start if plane is None else cv2.transform(self.start[None], plane)[0]
        parallax = np.median(np.linalg.norm(self.now - fitted, axis=1)) / side
        lost = (1 - len(self.now) / self.count) * min(1, shift / _PARALLAX)  # a still camera loses points too
        return float(max(shift / _SHIFT, parallax / _PARALLAX, lost / _LOST))

    def seeds(self, shape: tuple[int, ...]) -> Seeds | None:
        return (
            None
            if len(self.now) < _FEW / 2
            else ((self.start + 0.5) / shape[::-1], (self.now + 0.5) / shape[::-1])
        )


class _Candidate[T](NamedTuple):
    keyframe: Keyframe[T]
    steps: float
    merit: float


def keyframes[T](frames: Iterable[tuple[T, np.ndarray]]) -> Iterator[Keyframe[T]]:
    """Takes each frame with a small grey copy, and holds no more than two. Blank frames are skipped."""
    tracks: _Tracks | None = None  # from the last keyframe
    best: _Candidate[T] | None = None
    onward = before = None  # the tracks from `best`, and the last frame
    motions: list[np.ndarray] = []
    for frame, image in frames:
        after, earlier, motions = contrast(image), motions, []
        if tracks and before is not None:
            flow = _flow(before, after)
            motions += _motion(before, after, flow)
            earlier += motions
            tracks, onward = tracks.moved(before, after, flow), onward and onward.moved(before, after, flow)
        before = after
        if tracks and best and onward and tracks.steps(max(image.shape)) > 1:
            if best.steps > _LAST or (len(tracks.now) < _FEW and best.steps > _LAST / 4):
                yield best.keyframe
                tracks = onward
            best = onward = None
        steps = tracks.steps(max(image.shape)) if tracks else np.inf
        keyframe = Keyframe(frame, tracks.seeds(image.shape) if tracks else None, motions)
        if steps > 1:
            fresh = _Tracks.of(image)
            if fresh.count >= _FEW:
                yield keyframe
            tracks = fresh if fresh.count >= _FEW else None
        elif (merit := _sharpness(image) * min(steps / _RIPE, 1) ** 3) > (best.merit if best else 0):
            best, onward = _Candidate(keyframe, steps, merit), _Tracks.of(image)
    if best and best.steps > _LAST:
        yield best.keyframe


def _flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Optical flow that starts from the shift of the whole picture, and so survives a fast pan."""
    small = [cv2.pyrDown(cv2.pyrDown(image)).astype(np.float32) for image in (before, after)]
    shift, _ = cv2.phaseCorrelate(*small, cv2.createHanningWindow(small[0].shape[::-1], cv2.CV_32F))
    x, y = np.round(4 * np.nan_to_num(shift)).astype(int)
    return optical_flow(before, np.roll(after, (-y, -x), (0, 1))) + np.array([x, y], np.float32)


def _motion(before: np.ndarray, after: np.ndarray, flow: np.ndarray) -> list[np.ndarray]:
    """The affine flow between two frames, or none across a cut."""
    sides = np.array(before.shape[::-1])
    points = ((np.indices((10, 10)).reshape(2, -1).T + 0.5) / 10 * sides).astype(np.float32)
    moved, alike = follow(before, after, points, flow)
    if alike.sum() < _FEW:
        return []
    here = np.column_stack([points[alike] / sides, np.ones(alike.sum())])
    return [np.linalg.lstsq(here, (moved - points)[alike] / sides)[0].T]


def _sharpness(image: np.ndarray) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(image, cv2.CV_16S))[1][0, 0])
