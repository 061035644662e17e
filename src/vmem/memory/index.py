"""The memory's state: its views, each frame's camera and small depth map, the surfels and their octree.

A view is what a read returns. It has one frame, several if it was written as a chunk, or none if it repeats
another. Surfels and kernels know only frames.
"""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from vmem.camera import Camera
from vmem.memory import fusion, octree
from vmem.memory.layout import CELLS, EYE, NONE, SPLAT_STRIDE, STRIDE, SURFEL, eye_of, pack, unpack
from vmem.memory.poses import PoseGroups

UNDO_DEPTH = 48  # frames that can be taken back without writing the others again


class _Undo(NamedTuple):
    surfel_count: int
    node_count: int
    touched: np.ndarray
    before: np.ndarray


class Index:
    """Flat arrays with spare room at their ends. The state depends only on the views written, in order."""

    def __init__(self) -> None:
        self.origin = np.zeros(3)
        self.starts = np.zeros(1, np.int64)
        """The first frame of each view, and then the number of frames."""
        self.successors = np.zeros(0, np.int64)
        """For each view, the one to retrieve in its place: itself, the one it repeats, or its replacement."""
        self.eyes = np.zeros(0, EYE)
        self.depths = np.zeros((0, CELLS), np.uint16)
        self.surfels = np.zeros(0, SURFEL)
        self.nodes = octree.empty()
        self.pose_groups = PoseGroups()
        self.view_count, self.frame_count, self.surfel_count, self.node_count = 0, 0, 0, 1
        self.longest_view = 1
        """No view has more frames than this."""
        self._undo_log: deque[_Undo] = deque(maxlen=UNDO_DEPTH)
        self._stack = np.zeros(octree.STACK, np.int32)

    @property
    def nbytes(self) -> int:
        arrays = [*vars(self).values(), *vars(self.pose_groups).values(), *chain(*self._undo_log)]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def add(
        self,
        cameras: Sequence[Camera],
        samples: Sequence[np.ndarray],
        replaces: Sequence[int],
        generated: bool = False,
    ) -> int:
        view, start = self.view_count, self.frame_count
        if view == 0:
            self.origin = cameras[0].position
        self._reserve("eyes", start + len(cameras))
        self._reserve("depths", start + len(cameras))
        for frame, (camera, sample) in enumerate(zip(cameras, samples, strict=True), start):
            eye, known = eye_of(camera, self.origin), sample[sample > 0]
            if len(known):  # the lower quartile: a step shifts near things most, and half a frame may be sky
                eye["depth"] = np.partition(known, len(known) // 4)[len(known) // 4]
            codes, eye["base"], eye["shift"] = pack(sample.ravel())
            eye["view"], eye["generated"] = view, generated
            self.eyes[frame], self.depths[frame] = eye, 0
            self.depths[frame, : sample.size] = codes
        try:
            for _ in cameras:
                self._fuse_next()
            self._append_view(view)
            if replaces:
                self.successors[self.stand_ins(np.array(replaces))] = view
        except BaseException:  # Ctrl-C between two kernels must not leave half a view behind
            self._forget_views(view)
            self.rebuild()
            raise
        self.longest_view = max(self.longest_view, len(cameras))
        return view

    def repeat(self, view: int) -> int:
        self._append_view(self.successors[view] if self._repeats(view) else view)
        return self.view_count - 1

    def truncate(self, count: int) -> None:
        self._forget_views(count)
        if self.frame_count - self.starts[count] > len(self._undo_log):
            self.rebuild()
        while self.frame_count > self.starts[count]:
            undo = self._undo_log.pop()
            octree.remove(self.nodes, self.surfels, undo.surfel_count, self.surfel_count)
            self.surfels.put(undo.touched, undo.before)
            self.surfel_count, self.node_count = undo.surfel_count, undo.node_count
            self.frame_count -= 1

    def rebuild(self) -> None:
        """Make the surfels afresh from the frames of all the views."""
        self.nodes = octree.empty()
        self.frame_count, self.surfel_count, self.node_count = 0, 0, 1
        self._undo_log.clear()
        for _ in range(self.starts[self.view_count]):
            self._fuse_next()

    def retrievable(self, exclude: Sequence[int]) -> np.ndarray:
        """For each view, whether it is neither a repeat nor replaced, and no view of `exclude` shows it."""
        allowed = self.successors[: self.view_count] == np.arange(self.view_count)
        if exclude:
            views = np.array(exclude)
            allowed[np.where(self._repeats(views), self.successors[views], views)] = False
        return allowed

    def stand_ins(self, views: np.ndarray) -> np.ndarray:
        """The views to retrieve in the place of `views`."""
        while ((successors := self.successors[views]) != views).any():
            views = successors
        return successors

    def frames_of(self, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frames of `views`, and where in that list each view's frames start."""
        counts = self.starts[views + 1] - self.starts[views]
        starts = counts.cumsum() - counts
        return np.arange(counts.sum()) + (self.starts[views] - starts).repeat(counts), starts

    def views_of(self, frames: np.ndarray) -> np.ndarray:
        """The views to retrieve for `frames`."""
        return self.stand_ins(self.eyes["view"][frames])

    def depth_of(self, frame: int) -> np.ndarray:
        eye = self.eyes[frame]
        codes = self.depths[frame, : eye["height"] * eye["width"]]
        return unpack.py_func(eye, codes).reshape(eye["height"], -1)

    def typical_depth(self) -> float:
        """The length that turns a step into an angle: a median over frames spread through the memory."""
        depths = self.eyes["depth"][: self.frame_count]
        spread = depths[:: len(depths) // 64 + 1]
        known = np.sort(spread[spread > 0] if spread.any() else depths[depths > 0])
        return float(known[len(known) // 2]) if len(known) else 1.0

    def splat(self, camera: Camera) -> tuple[np.record, np.ndarray, np.ndarray]:
        """The camera on a small grid, and each pixel's nearest surfel: its rough depth and its index."""
        eye = eye_of(camera, self.origin, SPLAT_STRIDE)
        shape = eye["height"], eye["width"]
        depth, drawn = np.full(shape, np.inf), np.full(shape, NONE, np.int32)
        octree.splat(self.nodes, self.surfels, self.eyes, self.depths, eye, self._stack, depth, drawn)
        return eye, depth, drawn

    def _repeats(self, views: np.ndarray | int) -> np.ndarray:
        return self.starts[views] == self.starts[views + 1]

    def _append_view(self, successor: int) -> None:
        view = self.view_count
        self._reserve("successors", view + 1)
        self._reserve("starts", view + 2)
        self.successors[view], self.starts[view + 1] = successor, self.frame_count
        self.view_count += 1

    def _forget_views(self, count: int) -> None:
        replaced = np.flatnonzero(self.successors[:count] >= count)
        self.successors[replaced], self.view_count = replaced, count
        self.pose_groups.truncate(self.starts[count])

    def _reserve(self, name: str, size: int) -> None:
        """Give an array at least `size` rows, in place if it can be, so that it is never held twice."""
        if size > len(vars(self)[name]):
            shape = (size + size // 32 + 16, *vars(self)[name].shape[1:])
            try:
                vars(self)[name].resize(shape)
            except ValueError:  # something else refers to it
                vars(self)[name] = vars(self)[name].copy()
                vars(self)[name].resize(shape, refcheck=False)

    def _fuse_next(self) -> None:
        frame = self.frame_count
        eye, depth = self.eyes[frame], self.depth_of(frame)
        fresh = np.zeros((-(-depth.shape[0] // STRIDE), -(-depth.shape[1] // STRIDE), 7))
        fusion.measure(eye, depth, fresh)
        near = self._near(eye, depth * np.float64(1 + fusion.SAME_DEPTH))
        self._reserve("surfels", self.surfel_count + CELLS)
        self._undo_log.append(_Undo(self.surfel_count, self.node_count, near, self.surfels.take(near)))
        fusion.merge(self.surfels, near, self.eyes, self.depths, frame, depth, fresh)
        linked, total = self.surfel_count, fusion.append(self.surfels, self.surfel_count, eye, frame, fresh)
        while linked < total:
            self._reserve("nodes", self.node_count + octree.LEVELS)
            self.node_count, linked = octree.insert(self.nodes, self.node_count, self.surfels, linked, total)
        self.frame_count, self.surfel_count = frame + 1, total

    def _near(self, eye: np.record, limit: np.ndarray) -> np.ndarray:
        found = np.empty(1 << 14, np.int32)
        while (count := octree.gather(self.nodes, self.surfels, eye, limit, self._stack, found)) > len(found):
            found = np.empty(count, np.int32)
        return found[:count].copy()
