"""What the target cameras will see, and which stored views saw it."""

import math
from collections.abc import Sequence

import numpy as np

from vmem.camera import Camera
from vmem.memory.index import Index
from vmem.memory.layout import NONE, SLOTS, disc, kernel, pixel, ray, rotate_out, to_eye, to_world, unpack

SURE, UNSURE = 0.02, 0.15  # errors, as shares of the depth, between which a view ceases to have seen a point
AGREE = 0.17  # a view within this share of a point's depth counts as measuring it
QUALITY = 0.05  # the share of a point's worth that depends on how well a view saw it
OUTVOTED = 3.0  # a point is not there if the views that see past it have this many times the weight
MIN_OUTVOTED = 0.15  # fewer such points than this share hide no view, and are not worth a second look
FOCUS = 4  # the power of a frame's weight by which it counts towards a point's depth
PROBES = 4  # a frame is tested for being hidden at this many points squared

# The rows of the table of points: the position, the normal, the unit ray from the target camera, the width
# of that camera's frame at the point, and the point's distance along the ray.
X, Y, Z, NX, NY, NZ, RX, RY, RZ, SPAN, RANGE, ROWS = range(12)


class TargetPoints:
    """The surface points behind a grid of pixels in each target camera."""

    def __init__(self, index: Index, cameras: Sequence[Camera]) -> None:
        self.index = index
        self.splats = [index.splat(camera) for camera in cameras]
        self.pixels = sum(drawn.size for _, _, drawn in self.splats)
        self.centre, self.starts = cameras[0].position - index.origin, np.zeros(len(cameras) + 1, np.int64)
        """Where each camera's points start, and then their number."""
        points, frames = np.empty((ROWS, self.pixels), np.float32), np.empty((self.pixels, SLOTS), np.int32)
        for n, (eye, _, drawn) in enumerate(self.splats):
            count = _lift(index.surfels, eye, drawn, self.centre, points, frames, self.starts[n])
            self.starts[n + 1] = count
        self.table = np.ascontiguousarray(points[:, :count])
        self.frames = frames[:count]  # those that each point's surfel lists

    def listed_views(self) -> tuple[np.ndarray, np.ndarray]:
        """The views that the points' surfels list, oldest first, and each slot's place among them.

        The place of an empty slot is one past the last.
        """
        frames = np.sort(self.frames, None)
        frames = frames[np.diff(frames, prepend=np.int32(NONE)) > 0]
        views, inverse = np.unique(self.index.views_of(frames), return_inverse=True)
        places = np.empty(self.index.frame_count + 1, np.int64)  # left blank but for the listed frames
        places[frames], places[NONE] = inverse, len(views)
        return views, places[self.frames.ravel()]

    def compare(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two (frames, points) arrays: the frame's depth over the point's, and how well it faces the point.

        The first is 0 at a hole, and -1 where the point is out of view or turned away. The second is 1 for a
        frame as sharp as the target and from the same direction, and falls to 0.
        """
        count = len(self.frames)
        ratio, quality = np.empty((2, len(frames), count), np.float32)
        eyes = self.index.eyes.take(frames)
        axes = eyes["rotation"].transpose(0, 2, 1)
        matrices = np.empty((len(frames), 4, 3), np.float32)  # three rows that project, and the position
        matrices[:, 0] = eyes["fx"][:, None] * axes[:, 0] + eyes["cx"][:, None] * axes[:, 2]
        matrices[:, 1] = eyes["fy"][:, None] * axes[:, 1] + eyes["cy"][:, None] * axes[:, 2]
        matrices[:, 2], matrices[:, 3] = axes[:, 2], eyes["position"] - self.centre
        cells = np.empty(count, np.int32)
        _compare(eyes, matrices, self.index.depths, frames, self.table, cells, ratio, quality)
        return ratio, quality

    def see_past(self, ratio: np.ndarray, distances: np.ndarray) -> bool:
        """Moves points back to what the views near the targets saw behind them, and says whether any moved.

        A generator may draw, from far off, a surface in space that was seen to be empty. It must not hide the
        place from a camera that comes back.
        """
        weights, past = _pose_weights(distances) ** 2, ratio >= 1 + AGREE
        wrong = np.flatnonzero(weights @ past > OUTVOTED * (weights @ (np.abs(ratio - 1) < AGREE)))
        if len(wrong) < MIN_OUTVOTED * ratio.shape[1]:
            return False
        beyond = ratio[(weights[:, None] * past[:, wrong]).argmax(0), wrong]
        rays = self.table[RX : RZ + 1, wrong]
        self.table[X : Z + 1, wrong] += rays * self.table[RANGE, wrong] * (beyond - 1)
        self.table[NX : NZ + 1, wrong] = -rays
        self.table[SPAN:, wrong] *= beyond
        return True

    def hides(self, view: int) -> bool:
        """Whether some of what a view saw lies where a target looks, at or behind a surface."""
        frames = range(*self.index.starts[view : view + 2])
        return any(
            _hides(self.index.eyes[frame], self.index.depths[frame], target, drawn)
            for frame in frames
            for target, _, drawn in self.splats
        )


@kernel
def _lift(
    surfels: np.ndarray,
    eye: np.record,
    drawn: np.ndarray,
    centre: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    count: int,
) -> int:
    """Append a point for each pixel that shows a surfel, and return the new count."""
    for row in range(eye.height):
        for column in range(eye.width):
            if drawn[row, column] == NONE:
                continue
            surfel = surfels[drawn[row, column]]
            x, y, z, nx, ny, nz = disc(eye, surfel)
            offset = nx * x + ny * y + nz * z
            front = offset < 0  # the views that saw a surfel did not see its back
            u, v = ray(eye, row, column)
            hit, unit = offset / (nx * u + ny * v + nz), 1 / math.sqrt(u * u + v * v + 1)
            along = rotate_out(eye, u, v, 1.0)
            for axis in range(3):
                points[X + axis, count] = eye.position[axis] - centre[axis] + hit * along[axis]
                points[NX + axis, count] = surfel.normal[axis] if front else -surfel.normal[axis]
                points[RX + axis, count] = along[axis] * unit
            points[SPAN, count], points[RANGE, count] = hit / eye.fx * eye.width, hit / unit
            for slot in range(SLOTS):
                frames[count, slot] = surfel.frames[slot] if front else NONE
            count += 1
    return count


@kernel
def _compare(
    eyes: np.ndarray,
    matrices: np.ndarray,
    depths: np.ndarray,
    frames: np.ndarray,
    points: np.ndarray,
    cells: np.ndarray,
    ratio: np.ndarray,
    quality: np.ndarray,
) -> None:
    # Single precision and no branches, so that the compiler turns the first two loops into vector code.
    count, zero, one = points.shape[1], np.float32(0), np.float32(1)
    for slot in range(len(frames)):
        eye, m = eyes[slot], matrices[slot]
        ux, uy, uz, vx, vy, vz = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2]
        wx, wy, wz, ex, ey, ez = m[2, 0], m[2, 1], m[2, 2], m[3, 0], m[3, 1], m[3, 2]
        width, height, zoom = np.float32(eye.width), np.float32(eye.height), np.float32(eye.fx / eye.width)
        for i in range(count):
            x, y, z = points[X, i] - ex, points[Y, i] - ey, points[Z, i] - ez
            inverse = one / (wx * x + wy * y + wz * z)
            column = (ux * x + uy * y + uz * z) * inverse
            row = (vx * x + vy * y + vz * z) * inverse
            inside = (inverse > zero) & (column >= zero) & (column < width) & (row >= zero) & (row < height)
            inside &= points[NX, i] * x + points[NY, i] * y + points[NZ, i] * z < zero
            cells[i] = np.int32(np.floor(row) * width + np.floor(column) if inside else -one)
            ratio[slot, i] = inverse
        for i in range(count):
            x, y, z = points[X, i] - ex, points[Y, i] - ey, points[Z, i] - ez
            alike = points[RX, i] * x + points[RY, i] * y + points[RZ, i] * z
            alike /= np.sqrt(x * x + y * y + z * z)
            good = min(points[SPAN, i] * ratio[slot, i] * zoom, one) * alike
            quality[slot, i] = good if good > zero else zero
        codes = depths[frames[slot]]
        for i in range(count):
            measured = unpack(eye, codes[np.uint32(max(cells[i], 0))]) * ratio[slot, i]
            ratio[slot, i] = measured if cells[i] >= 0 else -one


def _pose_weights(distances: np.ndarray) -> np.ndarray:
    """How much each frame counts, by its pose's distance from the targets."""
    return (1 / (distances + 0.05)).astype(np.float32)


class Evidence:
    """What frames measured at the target points, gathered a batch at a time.

    The frames, and most of all those near the targets, first settle each point's depth and how likely it is
    to be there, so that no one frame's errors decide what the others saw.
    """

    def __init__(self, starts: np.ndarray) -> None:
        self._starts = starts
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []
        self._sums = np.zeros((5, starts[-1]), np.float32)

    @property
    def sightings(self) -> np.ndarray:
        """How many frames have seen each point."""
        return self._sums[4]

    def add(
        self, ratio: np.ndarray, quality: np.ndarray, distances: np.ndarray, unlikeness: np.ndarray
    ) -> None:
        """Count frames in, from `TargetPoints.compare` and `Query.unlikeness`."""
        self._batches.append((ratio, quality))
        _tally(ratio, _pose_weights(distances), _pose_weights(unlikeness) ** FOCUS, self._starts, self._sums)

    def weigh(self) -> tuple[np.ndarray, np.ndarray]:
        """Two (frames, points) arrays: whether the frame saw the point, and what that is worth, up to 255."""
        weight, total, support, doubt, _ = self._sums
        scale = np.divide(weight, total, out=np.ones_like(support), where=support > 0)
        likely = np.divide(255 * support, support + doubt, out=np.zeros_like(support), where=support > 0)
        shape, row = (sum(len(ratio) for ratio, _ in self._batches), len(scale)), 0
        saw, worth = np.empty(shape, np.bool_), np.empty(shape, np.uint8)
        for ratio, quality in self._batches:
            _weigh(ratio, quality, scale, likely, saw[row:], worth[row:])
            row += len(ratio)
        return saw, worth


@kernel
def _tally(
    ratio: np.ndarray, broad: np.ndarray, focused: np.ndarray, starts: np.ndarray, sums: np.ndarray
) -> None:
    zero, one, agree = np.float32(0), np.float32(1), np.float32(AGREE)
    weights, totals, support, doubt, sightings = sums[0], sums[1], sums[2], sums[3], sums[4]
    for frame in range(len(ratio)):
        for target in range(len(starts) - 1):
            near, weight = broad[frame], focused[frame, target]
            for i in range(np.uint64(starts[target]), np.uint64(starts[target + 1])):
                value = ratio[frame, i]
                agrees = np.float32(abs(value - one) < agree)
                weights[i] += weight * agrees
                totals[i] += weight * value if agrees else zero
                support[i] += near * agrees
                doubt[i] += near * np.float32((value == zero) | (value >= one + agree))
                sightings[i] += agrees


@kernel
def _weigh(
    ratio: np.ndarray,
    quality: np.ndarray,
    scale: np.ndarray,
    likely: np.ndarray,
    saw: np.ndarray,
    worth: np.ndarray,
) -> None:
    zero, one, share = np.float32(0), np.float32(1), np.float32(QUALITY)
    for frame in range(len(ratio)):
        for i in range(len(scale)):
            error = abs(ratio[frame, i] * scale[i] - one)
            seen = min(max((np.float32(UNSURE) - error) * np.float32(1 / (UNSURE - SURE)), zero), one)
            saw[frame, i] = seen > np.float32(0.5)
            worth[frame, i] = np.int32(seen * likely[i] * (one - share + share * quality[frame, i]))


@kernel
def _hides(eye: np.record, codes: np.ndarray, target: np.record, drawn: np.ndarray) -> bool:
    for probe in range(PROBES**2):
        row = (2 * (probe // PROBES) + 1) * eye.height // (2 * PROBES)
        column = (2 * (probe % PROBES) + 1) * eye.width // (2 * PROBES)
        far = np.float64(unpack(eye, codes[row * eye.width + column]))
        u, v = ray(eye, row, column)
        x, y, z = to_world(eye, u * far, v * far, far)
        x, y, z = to_eye(target, x, y, z)
        inside, v, u = pixel(target, x, y, z)
        if far > 0 and inside and drawn[int(v), int(u)] != NONE:
            return True
    return False
