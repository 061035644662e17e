"""One read's question: the target cameras, and which views may answer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vmem.camera import Camera
from vmem.memory.index import Index
from vmem.memory.poses import distances, smallest

TURN_WEIGHT = 10.0  # a radian a frame between two rates of turn counts as so many between poses


class Query:
    def __init__(self, index: Index, cameras: Sequence[Camera], exclude: Sequence[int] = ()) -> None:
        self.index, self.cameras = index, cameras
        self.allowed = index.retrievable(exclude)
        """For each view, whether it may be picked."""
        self.depth = index.typical_depth()
        self._poses = np.array([camera.pose for camera in cameras])
        self._poses[:, :3, 3] -= index.origin

    def frame_distances(self, frames: np.ndarray) -> np.ndarray:
        """`pose_distance` from each of `frames` to the nearest camera."""
        return distances(self.index.eyes, frames, self._poses, self.depth)

    def unlikeness(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`frame_distances`, and for each frame and camera their distance plus how differently they turned.

        Blur, a rolling shutter and depth that lags its pose all displace a frame by the rate of its turn.
        """
        eyes = self.index.eyes[: self.index.frame_count]
        ours, weights = self._motions
        differences = _motions(eyes["rotation"], eyes["position"], frames)[:, None] - ours
        turned, moved, turning = np.sqrt(np.square(differences) @ weights).transpose(2, 0, 1)
        return (turned + moved).min(axis=1), turned + moved + turning

    @cached_property
    def _motions(self) -> tuple[np.ndarray, np.ndarray]:
        """The cameras', and what sums their squares into three distances. A lone camera has no turn."""
        poses, count = self._poses, len(self._poses)
        weights = np.diag([1 / 2, self.depth**-2, TURN_WEIGHT**2 / 2 * (count > 1)]).repeat((9, 3, 9), axis=0)
        return _motions(poses[:, :3, :3], poses[:, :3, 3], np.arange(count)), weights

    def distances(self, views: np.ndarray) -> np.ndarray:
        """The same for the nearest frame of each of `views`."""
        frames, starts = self.index.frames_of(views)
        return np.minimum.reduceat(self.frame_distances(frames), starts)

    def nearest(self, count: int) -> list[int]:
        """The `count` allowed views with the nearest poses, in order, and among equals the oldest first."""
        index, groups = self.index, self.index.pose_groups
        groups.extend(index.eyes[: index.frame_count], self.depth)
        frames, limit = np.arange(groups.members.size, index.frame_count), np.inf
        if len(groups.members):  # the likeliest groups set a limit, which few others can be within
            bounds = groups.bounds(self._poses, self.depth)
            found, furthest = self._nearest_of(groups.members[smallest(bounds, 2 * count)].ravel(), count)
            limit = furthest if len(found) == count else np.inf
            frames = np.concatenate([groups.members[bounds <= limit].ravel(), frames])
        return self._nearest_of(frames, count, limit)[0]

    def _nearest_of(self, frames: np.ndarray, count: int, limit: float = np.inf) -> tuple[list[int], float]:
        """The nearest views among those of `frames` within `limit`, and a distance that none is beyond."""
        apart = self.frame_distances(frames)
        within = np.flatnonzero(apart <= limit)
        within = within[np.argsort(frames[within])]
        within = within[self.allowed[self.index.eyes["view"][frames[within]]]]
        best = within[smallest(apart[within], count * self.index.longest_view)]
        views = dict.fromkeys(self.index.eyes["view"][frames[best]].tolist())
        return list(views)[:count], apart[best].max(initial=0)


def _motions(rotations: np.ndarray, positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(chosen, 21): a rotation, a position, and the turn from the pose before or else to the next."""
    later = np.minimum(np.maximum(chosen, 1), len(rotations) - 1)
    turns = rotations[later] @ rotations[later - 1].mT
    return np.concatenate([rotations[chosen].reshape(-1, 9), positions[chosen], turns.reshape(-1, 9)], axis=1)
