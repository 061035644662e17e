"""What passes between a scene, its generator and its depth estimator."""

import io
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from vmem.camera import Camera, direction
from vmem.errors import VMemError
from vmem.tensors import as_array, as_depth_map, as_image

_Y_DOWN = direction((0, 1, 0))


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture from a generator: H×W×3 uint8, its depth if known, and named arrays to keep with it.

    Tensors become arrays, and so does a Pillow image.
    """

    image: np.ndarray
    depth: np.ndarray | None = None
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        depth = None if self.depth is None else as_depth_map(self.depth)
        extras = {name: as_array(array) for name, array in self.extras.items()}
        vars(self).update(image=as_image(self.image), depth=depth, extras=extras)

    def checked(self, camera: Camera) -> Frame:
        """This frame, if it is what `camera` would take."""
        image, size = self.image, f"{camera.height}×{camera.width}"
        if image.shape != (*camera.shape, 3) or image.dtype != np.uint8:
            raise VMemError(f"a frame's image must be {size}×3 uint8, not {image.shape} {image.dtype}")
        if self.depth is not None and np.shape(self.depth) != camera.shape:
            raise VMemError(f"a frame's depth must be {size}, not {np.shape(self.depth)}")
        if self.depth is not None and self.depth.dtype.kind not in "fiu":
            raise VMemError(f"a frame's depth must hold numbers, not {self.depth.dtype}")
        return self


class Content(NamedTuple):
    """The heavy part of a view."""

    image: np.ndarray
    depth: np.ndarray
    extras: Mapping[str, np.ndarray]

    @classmethod
    def frozen(cls, image: np.ndarray, depth: np.ndarray, extras: Mapping[str, np.ndarray]) -> Content:
        """Makes the arrays read-only, without copying them."""
        for array in (image, depth, *extras.values()):
            array.flags.writeable = False
        return cls(image, depth, extras)

    def itself(self) -> Content:
        """The `content` of a view that is not saved. Unlike a closure, it can be pickled."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.frozen, tuple(self)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.image, self.depth, *self.extras.values()))


class Cache:
    """What has been worked out from one scene's views. The latest results are kept, up to `limit` bytes."""

    def __init__(self, limit: int = 256 << 20) -> None:
        self._lock = Lock()
        self.restart(limit)

    def restart(self, limit: int) -> None:
        """Empties it, and keeps up to `limit` bytes from now on."""
        # Eight are kept however large they are, or each frame of a large video would prepare its views again.
        limit = max(limit, 8)  # or each would count as nothing, and all would be kept
        with self._lock:
            self._results = LRUCache[Hashable, Any](limit, lambda made: min(made.nbytes, limit // 8))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._results.maxsize,)

    def get[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """The result kept under `key`, or else `make()`, which must have an `nbytes`."""
        with self._lock:
            result = self._results.get(key)
        if result is None:
            result = make()
            with self._lock:
                self._results[key] = result
        return result

    def clear(self) -> None:
        with self._lock:
            self._results.clear()


@dataclass(eq=False, repr=False)
class View:
    """One stored picture of a scene. Its arrays are read-only."""

    index: int
    camera: Camera
    """The camera that matches the image."""
    requested: Camera
    """The camera that was asked for, which differs if the generator drew a move of another length."""
    references: tuple[int, ...]
    """The indices of the views that it was drawn from."""
    content: Callable[[], Content]
    """Gives the arrays. A saved scene points this at its folder, so that they need not stay in memory."""
    repeats: int | None = None
    """The index of the earlier view whose camera this one repeats, and whose content it shares."""
    prompt: str = ""
    """The prompt that it was drawn with."""
    seconds: float | None = None
    """How long a video takes to reach it from the view before, if not at the usual pace."""

    # The scene sets the rest.
    down: np.ndarray = field(default_factory=lambda: _Y_DOWN)
    """The direction of gravity in the world."""
    origin: View | None = None
    """The oldest of the photos behind its references. A real photo has none."""
    replaced_by: View | None = None
    """The newer real photo at the same camera, which is retrieved and drawn in its place."""
    cache: Cache | None = None

    @classmethod
    def of(
        cls,
        index: int,
        camera: Camera,
        frame: Frame,
        references: Sequence[int] = (),
        requested: Camera | None = None,
        prompt: str = "",
    ) -> View:
        """A view with a copy of `frame` in its stored form, so that saving it loses nothing."""
        depth = stored_depth(np.zeros(camera.shape) if frame.depth is None else frame.depth)
        extras = {name: np.array(array) for name, array in frame.extras.items()}
        content = Content.frozen(np.array(frame.image, order="C"), depth, extras)
        return cls(index, camera, requested or camera, tuple(references), content.itself, prompt=prompt)

    def repeated(self, index: int, seconds: float | None = None) -> View:
        """A view at `index` that shows this one again."""
        return replace(self, index=index, references=(self.index,), repeats=self.index, seconds=seconds)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": None, "replaced_by": None}

    def __repr__(self) -> str:
        kind = "a photo" if self.is_photo else f"drawn from {', '.join(map(str, self.references))}"
        kind = kind if self.repeats is None else f"repeats {self.repeats}"
        return f"<View {self.index}, {self.camera.width}×{self.camera.height}, {kind}>"

    def _repr_png_(self) -> bytes:
        return png(self.image)

    @property
    def is_photo(self) -> bool:
        return not self.references

    @property
    def newest(self) -> View:
        """Itself, or the photo that has replaced it."""
        view = self
        while view.replaced_by:
            view = view.replaced_by
        return view

    @property
    def photo(self) -> View:
        """The real photo that it descends from: itself, if it is one."""
        return (self.origin or self).newest

    def derived[T](self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(self, *arguments)`, kept in the scene's cache."""
        if self.cache is None:
            return make(self, *arguments)
        return self.cache.get((make, self, *arguments), lambda: make(self, *arguments))

    @property
    def image(self) -> np.ndarray:
        return self.content().image

    @property
    def depth(self) -> np.ndarray:
        return self.content().depth

    @property
    def extras(self) -> Mapping[str, np.ndarray]:
        return self.content().extras


@dataclass(eq=False)
class Action:
    """One thing that `Scene.undo` takes back."""

    views: range = range(0)
    """The indices of the views that it added."""
    path: list[Camera] = field(default_factory=list)
    """Where the camera went, for a caller that moves it between views. The scene only saves this."""
    is_jump: bool = False
    """Whether the camera cut to the start of `path`."""
    replaced: list[View] = field(default_factory=list)
    """The views that it put new ones in place of, by a redraw or a retouched photo."""

    def copy(self) -> Action:
        return replace(self, path=self.path.copy(), replaced=self.replaced.copy())


def png(image: np.ndarray) -> bytes:
    from PIL import Image

    Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def is_known(depth: np.ndarray) -> np.ndarray:
    return (depth > 0) & (depth < np.float32(1e30))


def stored_depth(depth: np.ndarray) -> np.ndarray:
    """Float32 depth, 0 where not a positive number, rounded to 13 binary digits (0.012%) so that it packs."""
    depth = np.where(is_known(depth), depth, 0).astype(np.float32, order="C")
    return ((depth.view(np.uint32) + np.uint32(0x400)) & np.uint32(0xFFFFF800)).view(np.float32)


def typical_depth(depth: np.ndarray) -> float:
    """How far away things are: the median of the known depths, without sky. 1 if none is known."""
    step = max(1, min(depth.shape) // 64)
    known = depth[::step, ::step][depth[::step, ::step] > 0]
    return float(np.median(known[known <= 30 * np.quantile(known, 0.1)])) if known.size else 1.0


Generator = Callable[[Sequence[View], Sequence[Camera], int], Sequence[Frame]]
"""`generator(references, cameras, seed)` gives a frame per camera. It may have the attributes of `Needs`."""

Geometry = Callable[[Sequence[View], Sequence[np.ndarray], Sequence[Camera]], Sequence[np.ndarray]]
"""`geometry(references, images, cameras)` gives a depth map per image. The first photo has no references."""


class Needs(NamedTuple):
    """What a generator asks of the scene, through attributes of these names."""

    references: int = 4
    targets: int = 4
    first_targets: int = 0
    """Targets while there is only one view; 0 for the same as `targets`."""
    multiple: int = 2
    """Both sides of a frame are multiples of this."""
    size: int = 576
    """The shorter side of a frame, unless the user gives another."""
    takes_prompt: bool = False
    """Whether it is called with `prompt=`, which is "" where there is none."""
    steady_seed: bool = False
    """Whether every batch of a move gets the move's seed itself, and not one of its own."""
    surroundings: Callable[[Sequence[Camera]], Sequence[Camera]] | None = None
    """More cameras to retrieve for, given the targets, if it draws past their edges."""

    @classmethod
    def of(cls, generator: Generator) -> Needs:
        return cls._make(getattr(generator, name, usual) for name, usual in cls._field_defaults.items())
