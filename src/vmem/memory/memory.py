"""The memory's public class: checks on what comes in, and one lock around the index."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from operator import index as as_integer
from threading import RLock
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vmem.camera import Camera
from vmem.errors import VMemError, unknown
from vmem.memory import archive
from vmem.memory.index import Index
from vmem.memory.inspection import Explanation, Surfels, explanation, trusted_surfels
from vmem.memory.layout import FURTHEST, NEAREST, grid_shape
from vmem.memory.query import Query
from vmem.memory.strategies import CHOOSERS, STRATEGIES
from vmem.tensors import as_depth_map


class SurfelMemory:
    """Remembers which views saw which surfaces, and finds the views that matter to new cameras.

    It keeps no images: a view is known by its index. Several threads may share one memory.
    """

    def __init__(self, retrieval: str = "coverage") -> None:
        self.retrieval = retrieval
        self._index, self._lock = Index(), RLock()

    def __len__(self) -> int:
        return self._index.view_count

    def __repr__(self) -> str:
        return f"<SurfelMemory of {len(self)} views, retrieval={self.retrieval!r}>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # a copy, since another thread may write while it is being pickled
            return deepcopy({name: value for name, value in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """The memory that `save` wrote."""
        index, retrieval = archive.load(path)
        memory = cls(retrieval)
        memory._index = index
        return memory

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file of plain arrays, whole or not at all."""
        with self._lock:
            archive.save(self._index, self.retrieval, path)

    @property
    def retrieval(self) -> str:
        """One of `STRATEGIES`. It affects only reads, so it may be changed at any time."""
        return self._retrieval

    @retrieval.setter
    def retrieval(self, name: str) -> None:
        if name not in STRATEGIES:
            raise unknown("retrieval strategy", name, STRATEGIES)
        self._retrieval = name

    @property
    def nbytes(self) -> int:
        """The size of the index's arrays, with their spare room and the record that undoes recent writes."""
        with self._lock:
            return self._index.nbytes

    def write(
        self,
        camera: Camera | Iterable[Camera],
        depth: Any,
        replaces: Iterable[int] = (),
        generated: bool = False,
    ) -> int:
        """Add a view with its (H, W) z-depth, and return its index. 0, NaN and infinity mean unknown.

        Several cameras, with a depth map for each, make one view. It is retrieved in the place of the views
        that it `replaces`. Where a `generated` view shows a place again, the first visit is preferred.
        """
        if isinstance(camera, Camera):
            camera, depth = [camera], [depth]
        cameras, depths = _cameras(camera), list(depth) if np.iterable(depth) else []
        if not cameras or len(cameras) != len(depths):
            raise VMemError(f"a view needs a depth map for each camera, not {len(depths)} for {len(cameras)}")
        return self._add(cameras, list(map(self.sample, cameras, depths, strict=True)), replaces, generated)

    @staticmethod
    def sample(camera: Camera, depth: ArrayLike) -> np.ndarray:
        """All that a write needs of a depth map: a float32 grid of at most 7 kB."""
        depth = _depths(depth, _camera(camera).shape, "depth map")
        rows, columns = (
            (2 * np.arange(few) + 1) * many // (2 * few)
            for few, many in zip(grid_shape(camera), camera.shape, strict=True)
        )
        return _known(depth[rows[:, None], columns])

    def write_sample(
        self, camera: Camera, sample: ArrayLike, replaces: Iterable[int] = (), generated: bool = False
    ) -> int:
        """`write`, from what `sample` returned."""
        sample = _known(_depths(sample, grid_shape(_camera(camera)), "depth sample"))
        return self._add([camera], [sample], replaces, generated)

    def repeat(self, view: int) -> int:
        """Add a view that shows the same image as `view`, and return its index. Reads return the original."""
        with self._lock:
            return self._index.repeat(*self._views([view], "repeat"))

    def read(self, cameras: Camera | Iterable[Camera], k: int = 4, exclude: Iterable[int] = ()) -> list[int]:
        """The indices of the `k` views that best serve `cameras` (all, if fewer), nearest pose first."""
        with self._lock:
            return self._read(cameras, k, exclude)[1]

    def explain(
        self, cameras: Camera | Iterable[Camera], k: int = 4, exclude: Iterable[int] = ()
    ) -> Explanation:
        """What `read` returns, with the share of the pixels that each view covers, and that none does."""
        with self._lock:
            query, picks = self._read(cameras, k, exclude)
            return explanation(query, picks) if query else Explanation([], [], [], 1.0, 1.0)

    def surfels(self) -> Surfels:
        """A copy of the surfels as plain arrays, oldest first, without those that were seen through."""
        with self._lock:
            return trusted_surfels(self._index)

    def truncate(self, count: int) -> None:
        """Be exactly as if only the first `count` views had been written."""
        count = _count(count, "the number of views to keep")
        with self._lock:
            self._index.truncate(min(count, len(self)))

    def _add(
        self,
        cameras: Sequence[Camera],
        samples: Sequence[np.ndarray],
        replaces: Iterable[int],
        generated: bool,
    ) -> int:
        with self._lock:
            return self._index.add(cameras, samples, self._views(replaces, "replace"), bool(generated))

    def _read(
        self, cameras: Camera | Iterable[Camera], k: int, exclude: Iterable[int]
    ) -> tuple[Query | None, list[int]]:
        targets, k, exclude = _cameras(cameras), _count(k, "k"), self._views(exclude, "exclude")
        if not (targets and len(self)):
            return None, []
        query = Query(self._index, targets, exclude)
        if k >= np.count_nonzero(query.allowed):
            views = np.flatnonzero(query.allowed)
        else:
            views = np.sort(CHOOSERS[self.retrieval](query, k)) if k else np.zeros(0, np.int64)
        return query, views[np.argsort(query.distances(views), kind="stable")].tolist()

    def _views(self, values: Iterable[int], action: str) -> list[int]:
        if not np.iterable(values):
            raise VMemError(f"the views to {action} must be a list of indices, not {values!r}")
        views = [_count(value, f"a view to {action}") for value in values]
        if views and max(views) >= len(self):
            raise VMemError(f"cannot {action} view {max(views)}: the memory has {len(self)} views")
        return views


def _camera(camera: Camera) -> Camera:
    if not isinstance(camera, Camera):
        raise VMemError(f"expected a vmem.Camera, not {type(camera).__name__}")
    return camera


def _cameras(cameras: Camera | Iterable[Camera]) -> list[Camera]:
    return [_camera(camera) for camera in (cameras if isinstance(cameras, Iterable) else [cameras])]


def _count(value: int, name: str) -> int:
    with suppress(TypeError):
        if (count := as_integer(value)) >= 0:
            return count
    raise VMemError(f"{name} must be a whole number, 0 or more, not {value!r}")


def _depths(values: ArrayLike, shape: tuple[int, int], name: str) -> np.ndarray:
    array = as_depth_map(values)
    if array.shape != shape:
        raise VMemError(f"the {name} has shape {array.shape}, but its camera needs {shape} (rows, columns)")
    if array.dtype.kind not in "fiu":
        raise VMemError(f"the {name} must hold numbers, not {array.dtype}")
    return array


def _known(depth: np.ndarray) -> np.ndarray:
    depth = depth.astype(np.float64)
    return np.where((depth > NEAREST) & (depth < FURTHEST), depth, 0).astype(np.float32)
