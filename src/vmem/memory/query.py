"""One read's question: the target cameras, and which views may answer."""

from collections.abc import Sequence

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

    def unlikeness(self, frames: np.ndarray) -> np.ndarray:
        """(frames, cameras) distances of poses, plus the difference in how the two were turning.

        Blur, a rolling shutter and depth that lags its pose all displace a frame by the rate of its turn.
        """
        eyes, rotations = self.index.eyes["rotation"], self._poses[:, :3, :3]
        apart = np.array(
            [distances(self.index.eyes, frames, pose[None], self.depth) for pose in self._poses]
        ).T
        if len(rotations) > 1:
            later = np.clip(frames, 1, self.index.frame_count - 1)
            theirs, ours = eyes[later] @ eyes[later - 1].mT, rotations[1:] @ rotations[:-1].mT
            unlike = np.square(theirs[:, None] - np.concatenate([ours[:1], ours])).sum(axis=(2, 3))
            apart += TURN_WEIGHT * np.sqrt(unlike / 2)
        return apart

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
