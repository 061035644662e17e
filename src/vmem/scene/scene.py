"""The loop: retrieve the views that matter, generate the next ones, and write them back."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from vmem import store
from vmem.camera import Camera, direction, similarity
from vmem.errors import VMemError
from vmem.framing import Size, first_frame
from vmem.parts import Parts
from vmem.progress import Cancelled, listening
from vmem.rendering import preview
from vmem.rendering.canvas import Canvas
from vmem.rendering.preview import Picture
from vmem.scene import retouching
from vmem.scene.history import History
from vmem.scene.views import Cameras, Views
from vmem.tensors import as_depth_map, as_image, is_tensor
from vmem.trajectory.moves import Move, follow, parse
from vmem.trajectory.plan import Plan
from vmem.view import Action, Frame, Generator, Geometry, View, png

Progress = Callable[[float, int], object]
"""Told how many of how many views are done. It cancels the move by raising."""

_BY_POSE = ("coverage", "distance")  # the strategies that start from the nearest poses in the whole scene


class Scene:
    """A world that grows from a photo. One thread may add to it while others preview it or undo."""

    def __init__(
        self, parts: Parts, retrieval: str = "coverage", k: int | None = None, seed: int = 0
    ) -> None:
        self.parts = parts
        self._views = Views(retrieval)
        self._history, self._saves = History(self._views), store.Saves()
        self.k = parts.needs.references if k is None else _whole(k, "k", 1)
        self.seed = _whole(seed, "the seed", 0)
        self.views, self.memory, self.cache = self._views.all, self._views.memory, self._views.cache
        self.actions = self._history.actions
        """What `undo` can take back, oldest first."""
        self.capture_to_world = np.eye(4)
        """The rotation, shift and scale from a capture's own world to the scene's."""
        self.choices = ""
        """One line on which generator and depth were chosen, and why."""
        self.lock = self._views.lock
        """Held while the views and the memory change, and by other threads that read the memory."""

    @classmethod
    def from_image(
        cls,
        photo: Any,
        depth: str | os.PathLike[str] | ArrayLike | None = None,
        camera: Camera | None = None,
        generator: str | Generator = "auto",
        geometry: str | Geometry = "auto",
        retrieval: str = "coverage",
        k: int | None = None,
        size: Size | None = None,
        seed: int = 0,
        fov: float | None = None,
        **options: Any,
    ) -> Scene:
        """A scene of one `photo`: a path, an array, a tensor or a Pillow image.

        `size` is its shorter side, by default the generator's. `options` are a `prompt`, and the generator's.
        """
        from vmem.geometry.gravity import find_down

        parts = Parts(generator, geometry, **options)
        scene = cls(parts, retrieval, k, seed)
        size = parts.needs.size if size is None else size
        photo = as_image(photo) if is_tensor(photo) else photo
        given: Any = as_depth_map(depth) if is_tensor(depth) else depth
        frame, fitted = first_frame(photo, given, camera, size, fov, parts.needs.multiple)
        view = scene.add(fitted, frame)
        if camera is None:
            scene.down = find_down(view.image, view.depth, fitted)
        scene.choices = parts.describe(depth_given=frame.depth is not None)
        return scene

    @classmethod
    def open(
        cls,
        folder: str | os.PathLike[str] | BinaryIO,
        generator: str | Generator | None = None,
        geometry: str | Geometry | None = None,
        **options: Any,
    ) -> Scene:
        """A saved scene, or a ZIP of one. It goes on with the parts that made it, unless given others."""
        saves, saved = store.load(folder)
        parts, scene = Parts.restored(saved.settings, generator, geometry, options), cls.__new__(cls)
        try:
            scene._configure(parts, saved.settings)
        except VMemError as error:
            raise store.damaged(saved.folder, f"in its settings, {error}") from error
        scene._fill(saved.views, saved.actions)
        names = (
            f"{parts.settings()[kind]} ({'as saved' if given is None else 'as asked'})"
            for kind, given in (("generator", generator), ("geometry", geometry))
        )
        scene._saves, scene.choices = saves, "Generator: {}. Depth: {}.".format(*names)
        return scene

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what `folder` lacks, all of it or none. From then on, views are read from there."""
        with self._saves.lock:
            parts, settings, views, actions, _ = self.__getstate__()
            store.save(self._saves, folder, views, actions, parts.settings() | settings)

    def copy(self, retrieval: str | None = None) -> Scene:
        """An independent, unsaved scene with the same views and history. It shares arrays and models."""
        with self._saves.lock:
            parts, settings, views, actions, choices = self.__getstate__()
            views = list(map(store.detached, views))
            for action in actions:
                action.replaced = list(map(store.detached, action.replaced))
        settings["retrieval"] = retrieval or settings["retrieval"]
        twin = type(self).__new__(type(self))
        twin.__setstate__((parts.copy(), settings, views, actions, choices))
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Scene:
        return self.copy()

    def __getstate__(self) -> tuple[Parts, dict[str, Any], list[View], list[Action], str]:
        with self.lock:
            settings = {"retrieval": self.memory.retrieval, "k": int(self.k), "seed": int(self.seed)}
            settings["down"] = self.down.tolist()
            settings["capture_to_world"] = similarity(self.capture_to_world).tolist()
            return self.parts, settings, self.views.copy(), [a.copy() for a in self.actions], self.choices

    def __setstate__(self, state: tuple[Parts, dict[str, Any], list[View], list[Action], str]) -> None:
        parts, settings, views, actions, choices = state
        self._configure(parts, settings)
        self._fill(views, actions)
        self.choices = choices

    def _configure(self, parts: Parts, settings: dict[str, Any]) -> None:
        Scene.__init__(self, parts, settings["retrieval"], settings["k"], settings["seed"])
        self.capture_to_world = similarity(settings.get("capture_to_world", np.eye(4))).copy()
        if "down" in settings:
            self.down = settings["down"]

    def _fill(self, views: list[View], actions: list[Action]) -> None:
        for view in views:
            self._views.append(view)
        self.actions += [action.copy() for action in actions]

    def close(self) -> None:
        """Frees the memory that saved views take. It saves nothing, and the scene stays usable."""
        self._saves.contents.clear()
        self.cache.clear()

    def limit_caches(self, total: int) -> None:
        """Keeps about `total` bytes of views at hand, for a program that holds many scenes."""
        self._saves.contents.restart(total // 4)
        self.cache.restart(total - total // 4)

    def __enter__(self) -> Scene:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        count = f"{len(self.views):,} view{'s' * (len(self.views) != 1)}"
        return f"<Scene of {count}, generator {self.parts.names[0]}, retrieval {self.memory.retrieval}>"

    def _repr_png_(self) -> bytes | None:
        from vmem.rendering.overview import overview

        return png(overview(self.views.copy(), self.down, self.distance)) if self.views else None

    @property
    def distance(self) -> float:
        """How far away things are in the first view: the scene's sense of scale."""
        return self._views.distance

    @property
    def down(self) -> np.ndarray:
        """The direction of gravity, as a unit vector in the world."""
        return direction((0, 1, 0)) if self._views.down is None else self._views.down

    @down.setter
    def down(self, down: ArrayLike) -> None:
        self._views.down = direction(down)
        for view in self.views:
            view.down = self._views.down

    @property
    def prompt(self) -> str:
        """What the generator is asked to draw wherever a move has no prompt of its own."""
        return self.parts.prompt

    @prompt.setter
    def prompt(self, prompt: str | None) -> None:
        self.parts.prompt = self.parts.checked_prompt(prompt)

    def locate(self, camera: Camera) -> Camera:
        """A camera in the capture's own world and units, as the same camera in the scene's."""
        transform = similarity(self.capture_to_world)
        pose = transform @ camera.pose
        pose[:3, :3] /= np.linalg.norm(transform[:3, 0])
        return camera.at(pose)

    def add(self, camera: Camera, frame: Frame, undoable: bool = True) -> View:
        """Stores a real photo as the next view. Its depth is estimated if it has none.

        At the camera of a stored view it replaces that view, and its changes are carried into the generated
        ones. A photo that is not `undoable` ends the history: nothing before it can be undone either.
        """
        if not (isinstance(camera, Camera) and isinstance(frame, Frame)):
            raise VMemError("add takes a vmem.Camera and a vmem.Frame")
        frame, old = frame.checked(camera), next(self._views.at(camera, requested=False), None)
        if frame.depth is None:
            if old and (old.is_photo or retouching.changes(old.image, frame.image).mean() < 0.5):
                frame = replace(frame, depth=old.depth)
            else:
                [frame] = self.parts.estimate(self.retrieve([camera]), [frame], [camera])
        view = View.of(len(self.views), camera, frame)
        with self._history.recording() as action:
            self._history.record(
                action, [view], retouching.retouched(self.views, old, view.image) if old else ()
            )
        if not (undoable and view.index):
            self.actions.clear()
        return view

    def plan(self, moves: str | Sequence[Move], route: Sequence[Camera] = ()) -> Plan:
        """The cameras that typed moves lead through, after `route` or else the views. Stores nothing."""
        moves = parse(moves) if isinstance(moves, str) else moves
        return follow(
            moves,
            route or Cameras(self.views),
            lambda camera: preview.focus(self.canvas(camera), self.distance),
            self.down,
        )

    def move(self, text: str, seed: int | None = None, prompt: str | None = None) -> list[View]:
        """Generates the views along typed moves, such as "forward 1, left 30"."""
        return self.generate(self.plan(text), seed, prompt=prompt)

    def generate(
        self,
        cameras: Iterable[Camera],
        seed: int | None = None,
        reuse: bool = True,
        progress: Progress | None = None,
        prompt: str | None = None,
        action: Action | None = None,
    ) -> list[View]:
        """One new view per camera, or none at all if anything goes wrong.

        With `reuse`, a camera that repeats a retrievable view gets its image. The views are one new action,
        or join an `action` from `begin`.
        """
        plan = Plan.of(cameras) if isinstance(cameras, Iterable) else None
        if plan is None or not all(isinstance(camera, Camera) for camera in plan):
            raise VMemError("generate takes a list of vmem.Camera")
        seed, start = self.seed if seed is None else _whole(seed, "the seed", 0), len(self.views)
        usual = self.prompt if prompt is None else prompt
        prompts = [self.parts.checked_prompt(plan.prompts.get(i, usual)) for i in range(len(plan))]
        batch: list[Camera] = []

        def report(share: float) -> None:
            if progress:
                progress(len(self.views) - start + share * len(batch), len(plan))

        with self._history.recording(action) as action, listening(report):
            done = 0
            while done < len(plan):
                if reuse and (old := self.find(plan[done]) or self._standing_at(plan[done])):
                    views = [old.repeated(start + done)]
                else:
                    batch = self._batch(plan, prompts, done, reuse)
                    views = self._step(batch, range(start + done, start + len(plan)), seed, prompts[done])
                for view in views:
                    view.seconds = plan.seconds.get(view.index - start)
                self._history.record(action, views)
                done += len(views)
                report(0)
        return self.views[start:]

    def _standing_at(self, camera: Camera) -> View | None:
        """The last view, if `camera` is its own. A camera that waits keeps its picture under any strategy."""
        with self.lock:
            return next(self._views.at(camera, True, map(self._views.shown, self.views[-1:])), None)

    def _step(
        self,
        cameras: Sequence[Camera],
        indices: Sequence[int],
        seed: int,
        prompt: str,
        retrieve: Callable[[Sequence[Camera]], list[View]] | None = None,
        last: View | None = None,
    ) -> list[View]:
        """The views for `cameras`, numbered by `indices`: drawn from retrieved views, and given depth."""
        needs, retrieve = self.parts.needs, retrieve or self.retrieve
        references = retrieve(cameras)
        if needs.surroundings:
            references = list(dict.fromkeys(references + retrieve(needs.surroundings(cameras))))
        if not needs.steady_seed:
            seed = int(np.random.SeedSequence([seed, indices[0]]).generate_state(1)[0] >> 1)
        frames = self.parts.draw(references, cameras, seed, prompt)
        frames, drawn = self.parts.place(
            references, frames, cameras, last or self._views.shown(self.views[-1])
        )
        return [
            View.of(index, camera, frame, [view.index for view in references], requested, prompt)
            for index, camera, frame, requested in zip(indices, drawn, frames, cameras, strict=False)
        ]

    def redraw(
        self,
        views: Iterable[View | int],
        seed: int | None = None,
        progress: Progress | None = None,
        prompt: str | None = None,
    ) -> list[View]:
        """Generates some views again, from all the others, and puts them at the same indices.

        This is one action. The old views stay until all the new ones are ready. Real photos are passed over.
        Each view keeps its prompt unless another is given.
        """
        indices = [view.index if isinstance(view, View) else view for view in views]
        with self.lock:
            if not all(isinstance(i, Integral) and 0 <= i < len(self.views) for i in indices):
                raise VMemError(f"redraw takes views, or their indices from 0 to {len(self.views) - 1}")
            shown = {self._views.shown(self.views[index]) for index in indices}
            old = sorted((view for view in shown if not view.is_photo), key=lambda view: view.index)
        if not old:
            raise VMemError("only generated views can be drawn again, not real photos")
        takes = 1 + sum(bool(action.replaced) for action in self.actions)
        seed = self.seed + takes if seed is None else _whole(seed, "the seed", 0)
        prompts = [self.parts.checked_prompt(view.prompt if prompt is None else prompt) for view in old]
        cameras, places = [view.requested for view in old], [view.index for view in old]
        new: dict[int, View] = {}
        batch: list[Camera] = []

        def report(share: float) -> None:
            if progress:
                progress(len(new) + share * len(batch), len(old))

        def retrieve(cameras: Sequence[Camera]) -> list[View]:
            return [new.get(view.index, view) for view in self.retrieve(cameras, places[len(new) :])]

        with self._history.recording() as action, listening(report):
            while (done := len(new)) < len(old):
                with self.lock:
                    if action not in self.actions:
                        raise Cancelled("the redraw was undone")
                    last = self._views.shown(self.views[places[done] - 1])
                batch, last = self._batch(cameras, prompts, done, reuse=False), new.get(last.index, last)
                for view in self._step(batch, places[done:], seed, prompts[done], retrieve, last):
                    view.seconds, new[view.index] = old[len(new)].seconds, view
                report(0)
            self._history.record(action, [], list(new.values()))
        return list(new.values())

    def batch_size(self) -> int:
        """How many cameras the generator takes in its next call."""
        needs = self.parts.needs
        return needs.first_targets if len(self.views) == 1 and needs.first_targets else needs.targets

    def _batch(self, cameras: Sequence[Camera], prompts: list[str], start: int, reuse: bool) -> list[Camera]:
        """As many cameras from `start` as the generator takes at once, up to a repeat or another prompt."""
        batch = [cameras[start]]
        for index, camera in enumerate(cameras[start + 1 : start + self.batch_size()], start + 1):
            if prompts[index] != prompts[start]:
                break
            if reuse and (self.find(camera) or any(camera.matches(other, self.distance) for other in batch)):
                break
            batch.append(camera)
        return batch

    def begin(self, is_jump: bool = False) -> Action:
        """A new action without views, for a caller that makes one move of several calls to `generate`."""
        return self._history.begin(is_jump)

    def discard(self, action: Action) -> None:
        """Drops an action from the history, if it has neither added nor replaced a view."""
        self._history.discard(action)

    def undo(self) -> Action:
        """Takes back the last action. Another thread that is still generating for it gets `Cancelled`."""
        return self._history.undo()

    def redo(self) -> Action:
        """Brings back the action that was last undone, without generating anything."""
        return self._history.redo()

    @property
    def can_redo(self) -> bool:
        return self._history.can_redo

    def retrieve(self, cameras: Sequence[Camera], exclude: Collection[int] = ()) -> list[View]:
        """The stored views that best show what `cameras` will see, by the retrieval strategy."""
        with self.lock:
            return [self.views[index] for index in self.memory.read(cameras, self.k, exclude)]

    def find(self, camera: Camera, requested: bool = True) -> View | None:
        """The view taken by `camera` or, with `requested`, asked of it, if the strategy can retrieve it."""
        with self.lock:
            view = next(self._views.at(camera, requested), None)
            return view and next(self._views.at(camera, requested, self._in_reach(camera) or [view]), None)

    def nearest(self, camera: Camera) -> Iterator[tuple[View, float]]:
        """The distinct views, by how far their pose and lens are from `camera`'s, whatever the strategy."""
        return self._views.nearest(camera)

    def sources(self, camera: Camera, after: int | None = None) -> Iterator[tuple[View, float]]:
        """The same, of those views that a preview may blend."""
        with self.lock:
            return self._views.nearest(camera, self._in_reach(camera, after))

    def _in_reach(self, camera: Camera, after: int | None = None) -> list[View] | None:
        """A frame's neighbours in the walk, or else the retrieved views. None stands for the whole scene."""
        if after is not None:
            if not 0 <= after < len(self.views):
                raise VMemError(f"there is no view {after}")
            return list(map(self._views.shown, self.views[after : after + 2]))
        return None if self.memory.retrieval in _BY_POSE else self.retrieve([camera])

    def preview(self, camera: Camera, after: int | None = None) -> np.ndarray:
        """The picture from any camera, drawn from the views that the strategy retrieves. Stores nothing.

        A frame of a video lies `after` some view, and fades from that one into the next.
        """
        view = self._taken_by(camera, after)
        return view.image.copy() if view else preview.finished(self.canvas(camera, after))

    def look(self, camera: Camera, after: int | None = None) -> Picture:
        """The preview, with its depth and the view that each pixel came from."""
        if view := self._taken_by(camera, after):
            return Picture.of_view(view)
        return Picture.of_canvas(*preview.draw(camera, self.sources(camera, after), self.retrieve))

    def canvas(self, camera: Camera, after: int | None = None) -> Canvas:
        """The preview with its depth, before its holes are filled."""
        return preview.draw(camera, self.sources(camera, after), self.retrieve)[0]

    def _taken_by(self, camera: Camera, after: int | None) -> View | None:
        if not isinstance(camera, Camera):
            raise VMemError(f"expected a vmem.Camera, not {type(camera).__name__}")
        if after is None:
            return self.find(camera, requested=False)
        with self.lock:
            return next(self._views.at(camera, False, self._in_reach(camera, after)), None)


def _whole(value: int, name: str, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise VMemError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)
