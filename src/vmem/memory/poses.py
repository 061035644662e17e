"""What can be told from the stored cameras alone."""

import math

import numpy as np

from vmem.memory.layout import EYE, kernel, pixel, to_eye

BLOCK, GROUP = 1024, 32  # frames that are sorted into groups together, and frames in a group
MERGED = 32  # sorting so many blocks together gives tighter groups, and takes about 20 ms


class PoseGroups:
    """Groups of frames with similar poses, each with a bound that lets a search skip it."""

    def __init__(self) -> None:
        self.members = np.zeros((0, GROUP), np.int64)
        self._centres = np.zeros(0, EYE)
        self._radii = np.zeros((0, 2))  # in rotation and in position

    def extend(self, eyes: np.ndarray, depth: float) -> None:
        """Group each whole block of `eyes` that is new, and each run of `MERGED` blocks again as one."""
        while (stop := self.members.size + BLOCK) <= len(eyes):
            start = stop - BLOCK * (1 if stop % (BLOCK * MERGED) else MERGED)
            members, centres, radii = _grouped(eyes[start:stop], depth)
            kept = start // GROUP
            self._centres, self._radii, self.members = (
                np.concatenate([self._centres[:kept], centres]),
                np.concatenate([self._radii[:kept], radii]),
                np.concatenate([self.members[:kept], start + members]),
            )

    def truncate(self, frame_count: int) -> None:
        run = BLOCK * MERGED
        step = run if frame_count < self.members.size // run * run else BLOCK
        kept = frame_count // step * step // GROUP
        self.members, self._centres, self._radii = (
            self.members[:kept],
            self._centres[:kept],
            self._radii[:kept],
        )

    def bounds(self, poses: np.ndarray, depth: float) -> np.ndarray:
        """For each group, a value below the `distances` of all its members."""
        centres = distances(self._centres, np.arange(len(self._centres)), poses, depth)
        return centres - self._radii @ (1.001, 1.001 / depth) - 1e-9  # the margins are for rounding


def _grouped(eyes: np.ndarray, depth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The members, centres and radii of groups made by halving `eyes` along their widest axis, repeatedly."""
    poses = np.hstack([eyes["rotation"].reshape(-1, 9) / math.sqrt(2), eyes["position"] / depth])
    members = np.arange(len(eyes))[None]
    while members.shape[1] > GROUP:
        widest = np.ptp(poses[members[:, :: members.shape[1] // 16]], axis=1).argmax(1)
        order = poses[members, widest[:, None]].argsort(1)
        members = np.take_along_axis(members, order, 1).reshape(2 * len(members), -1)
    means, centres = poses[members].mean(1), np.zeros(len(members), EYE)
    centres["rotation"] = means[:, :9].reshape(-1, 3, 3) * math.sqrt(2)
    centres["position"] = means[:, 9:] * depth
    squares = (poses[members] - means[:, None]) ** 2
    return members, centres, np.sqrt(np.add.reduceat(squares, [0, 9], axis=2).max(1)) * (1, depth)


def distances(eyes: np.ndarray, frames: np.ndarray, poses: np.ndarray, depth: float) -> np.ndarray:
    """`pose_distance` from each of `frames` to the nearest of `poses`."""
    out = np.empty(len(frames))
    _distances(eyes, frames, poses, depth, out)
    return out


def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` smallest values, in rising order, and among equals the oldest first."""
    if count >= len(values):
        return np.argsort(values, kind="stable")
    within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within[np.argsort(values[within], kind="stable")[:count]]


def average_pose(poses: np.ndarray) -> np.ndarray:
    """The mean translation, and the normalised mean of the quaternions flipped into one hemisphere."""
    quaternions = np.array([_quaternion(pose[:3, :3]) for pose in poses])
    quaternions[quaternions @ quaternions[0] < 0] *= -1
    w, x, y, z = quaternions.sum(0) / np.linalg.norm(quaternions.sum(0))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    mean = np.eye(4)
    mean[:3, :3] += 2 * w * cross + 2 * cross @ cross
    mean[:3, 3] = poses[:, :3, 3].mean(0)
    return mean


def _quaternion(r: np.ndarray) -> np.ndarray:
    """(w, x, y, z), from the largest row of its outer product, which is linear in the rotation."""
    outer = np.empty((4, 4))
    outer[0, 0] = 1 + r.trace()
    outer[0, 1:] = outer[1:, 0] = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    outer[1:, 1:] = r + r.T + (1 - r.trace()) * np.eye(3)
    row = outer[outer.diagonal().argmax()]
    return row / np.linalg.norm(row)


@kernel
def count_in_frame(eyes: np.ndarray, points: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts` how many of the (N, 3) points lie in each eye's frustum."""
    for frame in range(len(eyes)):
        for i in range(len(points)):
            x, y, z = to_eye(eyes[frame], points[i, 0], points[i, 1], points[i, 2])
            counts[frame] += pixel(eyes[frame], x, y, z)[0]


@kernel
def _distances(
    eyes: np.ndarray, frames: np.ndarray, poses: np.ndarray, depth: float, out: np.ndarray
) -> None:
    for n in range(len(frames)):
        eye, least = eyes[frames[n]], np.inf
        for target in range(len(poses)):
            moved, turned = 0.0, 0.0
            for i in range(3):
                moved += (eye.position[i] - poses[target, i, 3]) ** 2
                for j in range(3):
                    turned += (eye.rotation[i, j] - poses[target, i, j]) ** 2
            least = min(least, math.sqrt(turned / 2) + math.sqrt(moved) / depth)
        out[n] = least
