"""A scene's list of views, kept in step with the memory and the index of poses."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from vmem import store
from vmem.camera import Camera, down_axis
from vmem.memory import SurfelMemory
from vmem.scene.poses import PoseIndex
from vmem.view import Cache, View, typical_depth


class Views:
    """Of several views at one camera, the newest real photo counts, or else the newest view."""

    def __init__(self, retrieval: str) -> None:
        self.all: list[View] = []
        self.memory, self.cache, self.lock = SurfelMemory(retrieval), Cache(), threading.RLock()
        self.distance = 1.0
        self.down: np.ndarray | None = None
        self._poses = PoseIndex(self.distance)
        self._indexed: list[tuple[View, list[View]]] = []  # each with the views that its coming hid

    def append(self, view: View) -> None:
        with self.lock:
            self._index(view)
            self.all.append(view)

    def truncate(self, count: int) -> None:
        with self.lock:
            self._unindex(count)
            del self.all[count:]

    def exchange(self, views: Sequence[View]) -> list[View]:
        """Puts `views` in place of those that have their indices, and returns those. Repeats follow."""
        if not views:
            return []
        with self.lock:
            new, old = {view.index: view for view in views}, [self.all[view.index] for view in views]
            later = self.all[min(new) :]
            for view in later:
                if view.repeats in new:
                    new[view.index] = new[view.repeats].repeated(view.index, view.seconds)
            try:
                self._put([new.get(view.index, view) for view in later])
            except BaseException:  # This may take seconds, and Ctrl-C must not leave it half done.
                self._put(later)
                raise
        return old

    def _put(self, last: list[View]) -> None:
        """Changes the last views in place, so that a reader without the lock never finds the list short."""
        self._unindex(last[0].index)
        for view in last:
            self.all[view.index] = view
            self._index(view)

    def shown(self, view: View) -> View:
        """The view that is drawn for `view`: the one that it repeats, or the photo that has replaced that."""
        return (view if view.repeats is None else self.all[view.repeats]).newest

    def at(self, camera: Camera, requested: bool, among: Iterable[View] | None = None) -> Iterator[View]:
        """The views taken by `camera` or, with `requested`, asked of it. The one that counts comes first."""
        with self.lock:
            close = {v for v in (self._poses.around(camera) if among is None else among) if not v.replaced_by}
        for view in sorted(close, key=_rank):
            if any(camera.matches(c, self.distance) for c in (view.camera, view.requested)[: 1 + requested]):
                yield view

    def nearest(self, camera: Camera, among: Iterable[View] | None = None) -> Iterator[tuple[View, float]]:
        """The views that count, or those given, by how far their pose and lens are from `camera`'s."""
        with self.lock:
            if among is None:
                views = self.all.copy()
                return ((views[i], distance) for i, distance in self._poses.nearest(camera, len(views)))
            views = sorted(set(among), key=_rank)
            distances = self._poses.distances(camera, [view.index for view in views]).tolist()
        return iter(sorted(zip(views, distances, strict=True), key=lambda pair: pair[1]))

    def _index(self, view: View) -> None:
        if view.index == 0:
            self.distance = typical_depth(view.depth)
            self.down = down_axis(view.camera) if self.down is None else self.down
            self._poses = PoseIndex(self.distance)
        assert self.down is not None
        view.cache, view.down, view.replaced_by = self.cache, self.down, None
        if not view.is_photo:
            photos = [
                self.all[index].origin or self.all[index] for index in view.references if index < view.index
            ]
            view.origin = min(photos, key=lambda photo: photo.index, default=self.all[0])
        hidden = []
        if view.repeats is not None:
            self.memory.repeat(self.shown(view).index)
        elif view.is_photo:
            hidden = list(self.at(view.camera, requested=False))
            self.memory.write_sample(view.camera, store.sample_of(view), replaces=[v.index for v in hidden])
        else:
            if rival := next(self.at(view.camera, requested=False), None):
                hidden = [view if rival.is_photo else rival]
            self.memory.write_sample(view.camera, store.sample_of(view), generated=True)
        self._poses.add(view)
        self._indexed.append((view, hidden))
        for other in hidden:
            self._poses.hide(other)
            other.replaced_by = view if view.is_photo else None

    def _unindex(self, count: int) -> None:
        self.memory.truncate(count)
        while len(self._indexed) > count:
            view, hidden = self._indexed.pop()
            self._poses.remove(view)
            for other in hidden:
                self._poses.hide(other, -1)
                other.replaced_by = None


def _rank(view: View) -> tuple[bool, int]:
    return not view.is_photo, -view.index


class Cameras(Sequence[Camera]):
    """The cameras of `views`, without a copy that would grow with the scene."""

    def __init__(self, views: list[View]) -> None:
        self._views = views

    def __len__(self) -> int:
        return len(self._views)

    @overload
    def __getitem__(self, index: int) -> Camera: ...
    @overload
    def __getitem__(self, index: slice) -> list[Camera]: ...
    def __getitem__(self, index: int | slice) -> Camera | list[Camera]:
        return (
            [v.camera for v in self._views[index]] if isinstance(index, slice) else self._views[index].camera
        )
