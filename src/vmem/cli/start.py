"""What a command starts from: new pictures or a saved scene. All is checked before a model loads."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vmem.camera import DEFAULT_FOV, Camera
from vmem.cli.options import given
from vmem.cli.progress import progress_bar
from vmem.errors import VMemError
from vmem.formats.datasets import Capture
from vmem.formats.images import ARCHIVE, Photo, kind_of, read_photo
from vmem.formats.inputs import Input, read_input
from vmem.formats.panoramas import Panorama
from vmem.framing import check_size, first_frame, fitted
from vmem.view import Needs

if TYPE_CHECKING:
    from vmem.captures.stations import Report
    from vmem.scene import Scene

SIZE = Needs().size
_LARGEST_FOR_PANORAMA = 1024


@dataclass
class SceneInput:
    inputs: Path | Sequence[Path]
    folder: Path | None
    """Where the scene is kept. A saved scene that is given as the source, and `grows`, stays where it is."""
    grows: bool = True
    depth: Path | None = None
    fov: float | None = None
    size: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """Those given, of the other arguments of `scene_from_capture`."""
    panorama: bool | None = None
    depth_unit: str | None = None
    covers: tuple[int, int] | None = None
    """A video's width and height. Without `size`, a new scene's frames are large enough to hold it."""

    def __post_init__(self) -> None:
        self.sources = [
            path.expanduser() for path in ([self.inputs] if isinstance(self.inputs, Path) else self.inputs)
        ]
        self.source = self.sources[0]
        if self.source.name == "scene.json" and _is_scene(self.source.parent):
            self.source = self.source.parent
        self._input: Input | None = None
        self.camera: Camera | None = None
        """Much like the first camera of a new scene."""
        if self.size is not None:
            check_size(self.size)
        if len(self.sources) > 1 or not _is_scene(self.source):
            self._input = found = self._read(self.size or max(SIZE, *self.covers or (0,)))
            if isinstance(found.content, Photo):
                depth = None if found.is_disparity else found.depth
                self.camera = first_frame(found.content, depth, size=self.size or SIZE, fov=self.fov)[1]
            elif isinstance(found.content, Panorama):
                self.camera = Camera.from_fov(4, 3)
            else:
                self.camera = Camera.from_fov(*found.size, DEFAULT_FOV if self.fov is None else self.fov)
        elif given(depth=self.depth, fov=self.fov, panorama=self.panorama, unit=self.depth_unit):
            raise VMemError(
                f"--depth, --fov and --panorama describe photos, but {self.source} has its own cameras"
            )
        elif not self.folder:
            if self.grows and not self.source.is_dir():
                raise VMemError(
                    f"a ZIP cannot grow; add --scene with a new folder to continue {self.source} in"
                )
            self.folder = self.source if self.grows else None
        elif _is_scene(self.folder) and not self.folder.expanduser().samefile(self.source):
            raise VMemError(
                f"{self.folder} already holds a scene; name a new folder to copy {self.source} to"
            )

    @property
    def is_new(self) -> bool:
        """Whether a scene will be made, not opened."""
        return bool(self._input) and not (self.folder and _is_scene(self.folder))

    @property
    def is_photo(self) -> bool:
        """Whether it has only one viewpoint, and so no route of its own to film."""
        return bool(self._input and isinstance(self._input.content, Photo | Panorama))

    def scene(
        self, keep: Callable[[Scene], None], spill: Callable[[Scene], None], report: Report | None = None
    ) -> Scene:
        """The scene, given to `keep` once it is whole. `spill` gets a capture's while it is being read.

        Progress goes to `report`, or else to bars on standard error.
        """
        if self.folder and _is_scene(self.folder):
            scene = self._opened(self.folder)
        elif self._input is None:
            scene = self._opened(self.source)
        else:
            from vmem.captures import scene_from_capture

            # Weights may ask for a larger size than the photo was read at.
            found = self._read(2 * SIZE) if "weights" in self.settings and not self.size else self._input
            with _bars() as bars:
                scene = scene_from_capture(
                    found,
                    size=self.size or self._covering(found),
                    progress=lambda scene, total: spill(scene),
                    report=report or bars,
                    **self.settings,
                )
        keep(scene)
        return scene

    def _read(self, size: int) -> Input:
        source = self.sources if len(self.sources) > 1 else self.source
        return read_input(source, size, self.fov, self.panorama, self.depth, self.depth_unit)

    def _covering(self, found: Input) -> int | None:
        if self.covers and isinstance(found.content, Panorama):
            return min(max(self.covers), _LARGEST_FOR_PANORAMA)
        if not self.covers:
            return None
        needed = min(found.size) * max(np.divide(self.covers, found.size))
        return min(2 * math.ceil(needed / 2 - 1e-9), max(min(found.size), SIZE))

    def _opened(self, folder: Path) -> Scene:
        """A saved scene, if it is the one that was asked for."""
        from vmem.scene import Scene

        settings = {
            name: value
            for name, value in self.settings.items()
            if name not in ("retrieval", "k", "seed", "prompt")
        }
        scene = Scene.open(folder, **settings)
        if self._input:
            self._check_origin(scene, self._input, folder)
        shorter = min(scene.views[0].camera.shape)
        fixed = {"retrieval": scene.memory.retrieval, "k": scene.k, "size": shorter}
        asked = self.settings | given(size=self.size)
        if self.size and self.size != shorter:
            asked["size"] = self.size - self.size % scene.parts.needs.multiple
        for name, value in fixed.items():
            if asked.get(name, value) != value:
                raise VMemError(f"the scene in {folder} was made with --{name} {value}, which cannot change")
        scene.choices += f" Going on from the {len(scene.views):,} views in {folder}."
        return scene

    def _check_origin(self, scene: Scene, found: Input, folder: Path) -> None:
        from vmem.captures.building import FINGERPRINT

        first, shape = scene.views[0], scene.views[0].camera.shape
        advice = "name a new folder, or give the scene in place of the photo"
        other = VMemError(f"{folder} holds a scene that did not start from {self.source}; {advice}")
        if FINGERPRINT in first.extras or not isinstance(found.content, Photo | Capture):
            if isinstance(found.content, Photo) or first.extras.get(FINGERPRINT) != found.fingerprint():
                raise other
            return
        if isinstance(found.content, Capture):
            frame, camera = fitted(*found.content.frames[0].upright_pictures(max(shape)), shape[::-1])
        else:
            photo, depth = read_photo(found.first, min(shape)), None if found.is_disparity else found.depth
            frame, camera = first_frame(photo, depth, None, min(shape), self.fov, math.gcd(*shape))
        if camera.shape != shape or np.abs(frame.image.astype(int) - first.image).mean() > 1:
            raise other
        if self.fov and not np.allclose(camera.intrinsics, first.camera.intrinsics, 1e-3):
            raise VMemError(f"the scene in {folder} was made with another --fov; {advice}")
        if (
            self.depth
            and not found.is_disparity
            and not np.allclose(np.asarray(frame.depth), first.depth, 1e-2)
        ):
            raise VMemError(f"the scene in {folder} was made with another --depth; {advice}")


@contextmanager
def _bars() -> Iterator[Report]:
    """A progress bar for each stage in turn."""
    bars: dict[str, Callable[[float, int], None]] = {}
    with ExitStack() as stack:

        def report(stage: str, done: float, total: int) -> None:
            if stage not in bars:
                stack.close()
                bars[stage] = stack.enter_context(progress_bar(stage))
            bars[stage](done, total)

        yield report


def _is_scene(path: Path) -> bool:
    if not path.expanduser().is_dir() and kind_of(path.expanduser()) != ARCHIVE:
        return False
    from vmem import store  # only now, since it takes longer to import than bad input may take to refuse

    return store.is_scene(path)
