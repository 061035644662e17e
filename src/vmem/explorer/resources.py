"""What visitors share: the settings, the models, and the threads for slow work. Never a scene."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vmem import store
from vmem.errors import VMemError
from vmem.explorer import limits
from vmem.explorer.library import SceneEntry
from vmem.explorer.uploads import Form
from vmem.framing import check_size
from vmem.parts import Parts
from vmem.rendering.threads import CORES
from vmem.scene import Scene
from vmem.trajectory.moves import moved

_loading = threading.Lock()
_NICE = 5  # of background work, which then gives way to frames
_OF_A_SCENE = ("retrieval", "k", "seed")


Report = Callable[[str, float, int], None]
"""Told the stage of opening a scene, and how much of how much is done. It cancels by raising."""


class SceneSource(NamedTuple):
    """How to get a scene that is to be opened."""

    name: str
    make: Callable[[Report], Scene]
    folder: Path | None = None
    """Its own folder, if it is to stay there."""
    origin: str | None = None
    """Stands for the files and options on the command line, so that a later run can find the scene again."""
    entry: SceneEntry | None = None
    """Its place in the library, if it has one."""
    copy: Callable[[Report], Scene] | None = None
    """Gives a guest the same start, where only this machine can reach the server."""


class ThreadPool:
    """Runs work on so many threads, in the order of asking."""

    def __init__(self, count: int = 1, is_background: bool = False) -> None:
        # Only on Linux does a thread have a priority of its own.
        can_yield = is_background and sys.platform == "linux"
        self._threads = ThreadPoolExecutor(count, initializer=partial(os.nice, _NICE) if can_yield else None)
        self.jobs = 0
        """Running or waiting."""

    async def __call__[T](self, work: Callable[..., T], *arguments: Any) -> T:
        self.jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
        finally:
            self.jobs -= 1


class Resources:
    def __init__(self, size: int | None = None, **settings: Any) -> None:
        """Takes those arguments of `Scene.from_image` that were given, and refuses wrong ones at once."""
        self._size, self._settings = size, settings
        self._parts = {name: value for name, value in settings.items() if name not in _OF_A_SCENE}
        if size is not None:
            check_size(size)
        Scene(Parts("warp", "auto"), **{name: settings[name] for name in _OF_A_SCENE if name in settings})
        self._new_parts()
        # More threads than cores would spend their time handing the interpreter to each other.
        self.drawing, self.opening = ThreadPool(CORES), ThreadPool(2)
        self.generating = ThreadPool(is_background=True)
        self.mapping, self.saving, self.exporting = (ThreadPool(2, is_background=True) for _ in range(3))

    def _new_parts(self) -> Parts:
        options = self._parts.copy()
        return Parts(options.pop("generator", "auto"), options.pop("geometry", "auto"), **options)

    def load_models(self) -> None:
        parts = self._new_parts()
        _ = parts.generator, parts.geometry

    def takes_prompt(self, is_owner: bool) -> bool:
        """Whether a new scene may have a prompt. Only the owner's may start a model's download."""
        parts = self._new_parts()
        return parts.takes_prompt and bool(is_owner or parts.prompt or parts.names[0] != "auto")

    def scene_from_upload(self, paths: list[Path], form: Form, is_owner: bool, report: Report) -> Scene:
        """Its `choices` hold only what is particular to these files, such as photos that were left out."""
        from vmem.captures import scene_from_capture
        from vmem.formats.inputs import read_input
        from vmem.formats.panoramas import Panorama

        if form.prompt and not self.takes_prompt(is_owner):
            raise VMemError("this server's generator cannot use a prompt")
        if len(paths) == 1 and store.is_archive(paths[0]):
            scene = self.open_scene(paths[0]) if is_owner else self._open_guest_scene(paths[0])
            scene.choices = ""
            return scene
        found = read_input(paths, self._size or self._new_parts().needs.size, panorama=form.panorama)
        if not isinstance(found.content, Panorama) and max(found.size) > limits.ASPECT * min(found.size):
            raise VMemError(f"{found.first} is over {limits.ASPECT} times as long as it is wide; crop it")
        settings: dict[str, Any] = self._settings | ({"prompt": form.prompt} if form.prompt else {})
        scene = scene_from_capture(found, size=self._size, report=report, **settings)
        for depth_given in True, False:
            scene.choices = scene.choices.removeprefix(scene.parts.describe(depth_given)).strip()
        return scene

    def open_scene(self, path: Path, **defaults: Any) -> Scene:
        """A saved scene keeps its prompt, and its generator and geometry unless others were named."""
        return Scene.open(path, **defaults | self._parts | {"prompt": None})

    def _open_guest_scene(self, path: Path) -> Scene:
        """A guest's file does not get to choose which models this machine loads, or how hard it works."""
        parts = self._new_parts()
        scene = self.open_scene(path, generator=parts.generator[1], geometry="auto")
        if scene.parts.options != parts.options:
            raise VMemError("that scene was made with other weights or settings than this server has")
        size = max(self._size or 0, parts.needs.size)
        pixels = max(view.camera.width * view.camera.height for view in scene.views)
        if len(scene.views) > limits.VIEWS or pixels > limits.ASPECT * size**2:
            raise VMemError(f"a guest's scene may have {limits.VIEWS:,} views, of about {size} pixels a side")
        return scene


def import_torch() -> None:
    """Call this before any work on a scene: SciPy fails while another thread is importing PyTorch."""
    with suppress(ImportError):
        import_module("torch")


def load_kernels(compile_first: Callable[[], None] = lambda: None) -> None:
    """Returns once the first key press need not wait for Numba, whichever thread does the loading."""
    with _loading:
        compile_first()
        import_torch()
        _draw_a_tiny_scene()


@cache
def _draw_a_tiny_scene() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    scene = Scene.from_image(noise, 1 + noise[..., 0] / 255, generator="warp", size=48, k=1)
    aside = moved(scene.views[0].camera, "left", 15, np.array([0.0, 1, 0]))
    scene.preview(aside)
    scene.move("left 20")
    scene.preview(aside)
    scene.memory.surfels()
