"""A scene's generator and depth estimator: a name or a user's callable, loaded on first use and checked."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from vmem import generators, geometry
from vmem.camera import Camera
from vmem.errors import VMemError, unknown
from vmem.tensors import as_depth_map
from vmem.view import Frame, Generator, Geometry, Needs, View, is_known, stored_depth

CUSTOM = "custom"
"""The name of a user's own callable."""
LONGEST_PROMPT = 2000
_OPTIONS = ("weights", "quality", "steps", "painter")  # of `generators.load`
_ARGUMENTS = ("depth", "camera", "generator", "geometry", "retrieval", "size", "seed", "fov", "prompt")
_FEW_UNKNOWN = 0.002  # a share of a generated frame that is not worth estimating depth for


class Parts:
    def __init__(
        self, generator: str | Generator, estimator: str | Geometry, prompt: str | None = None, **options: Any
    ) -> None:
        for kind, part, names in (
            ("generator", generator, generators.NAMES),
            ("geometry", estimator, geometry.NAMES),
        ):
            if not callable(part) and not (isinstance(part, str) and part in names):
                raise unknown(kind, part, names)
        for name, value in options.items():
            if name not in _OPTIONS:
                close = get_close_matches(name, {*_OPTIONS, *_ARGUMENTS} - {name}, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(_OPTIONS)}"
                raise VMemError(f"unknown option {name!r}; {hint}")
            if value is not None and callable(generator) and not isinstance(generator, _Absent):
                raise VMemError(f"the option {name} has no effect on a generator of your own")
        self._asked = generator, estimator
        self.options = options
        """What the generator is loaded with, such as its weights."""
        self._absent: dict[str, Any] = {}  # the saved settings of parts that cannot be had here
        self.prompt = self.checked_prompt(prompt)

    @classmethod
    def restored(
        cls,
        saved: dict[str, Any],
        generator: str | Generator | None,
        estimator: str | Geometry | None,
        options: dict[str, Any],
    ) -> Parts:
        """Parts as `settings` gave them. One that cannot be had says so when it is first used."""
        absent: dict[str, Any] = {}

        def part(kind: str, names: Collection[str]) -> Any:
            if saved[kind] in names:
                return saved[kind]
            absent[kind] = saved[kind]
            if saved[kind] == CUSTOM:
                return _Absent(f"was made with a {kind} of your own; to go on, open it with {kind}=...")
            return _Absent(f"was made with the {kind} {saved[kind]!r}, which this VMem lacks; name another")

        options = {name: value for name, value in options.items() if value is not None}
        if _may_take_prompt(generator or saved["generator"]) or generator is None:
            options.setdefault("prompt", saved.get("prompt"))
        if generator is None or generator == saved["generator"]:
            options = {
                n: v for n, v in saved["options"].items() if n in _OPTIONS and _is_plain(n, v)
            } | options
        if generator is None:
            generator = part("generator", generators.NAMES)
            if wanted := [name for name in saved["options"] if name not in options]:
                generator = _Absent(f"was made with your own {wanted[0]}; give that again to go on")
                absent["generator"] = saved["generator"]
            if callable(generator):
                absent["options"] = saved["options"]
        estimator = part("geometry", geometry.NAMES) if estimator is None else estimator
        parts = cls(generator, estimator, **options)
        parts._absent = absent
        return parts

    def settings(self) -> dict[str, Any]:
        """What a saved scene records of its parts. None stands for an option that must be given again."""
        options = {n: v if _is_plain(n, v) else None for n, v in self.options.items() if v is not None}
        names = dict(zip(("generator", "geometry"), self.names, strict=True))
        return names | {"options": options, "prompt": self.prompt} | self._absent

    def copy(self) -> Parts:
        """It shares what has been loaded."""
        twin = Parts.__new__(Parts)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Without the loaded networks, which are loaded again by name."""
        asked = [part if callable(part) else name for part, name in zip(self._asked, self.names, strict=True)]
        return {n: v for n, v in vars(self).items() if n not in ("generator", "geometry")} | {"_asked": asked}

    @property
    def takes_prompt(self) -> bool:
        """Loads nothing, so it is true of an `auto` that has yet to choose."""
        return _may_take_prompt(self.generator[0] if "generator" in vars(self) else self._asked[0])

    def checked_prompt(self, prompt: str | None) -> str:
        """`prompt` without spaces round it, or "" for none. Refused if the generator would ignore it."""
        if not isinstance(prompt, str | None) or len(prompt or "") > LONGEST_PROMPT:
            raise VMemError(f"a prompt must be text of at most {LONGEST_PROMPT:,} characters")
        prompt = (prompt or "").strip()
        if prompt and not self.takes_prompt:
            if self.names[0] == CUSTOM:
                raise VMemError(
                    "your generator takes no prompt; give it takes_prompt = True and a prompt argument"
                )
            raise VMemError(
                f"the generator {self.names[0]} cannot use a prompt; choose the generator outpaint"
            )
        return prompt

    @cached_property
    def generator(self) -> tuple[Generator, str, str]:
        """The callable, its name, and why it was chosen."""
        context = {"prompted": bool(self.prompt), "geometry": lambda: self.geometry[0]}
        return _load(self._asked[0], generators.load, **context, **self.options)

    @cached_property
    def geometry(self) -> tuple[Geometry, str, str]:
        """The same for depth. A scene with given depth and a generator that knows its own never loads it."""
        return _load(self._asked[1], geometry.load)

    @property
    def names(self) -> tuple[str, str]:
        """The generator's and the geometry's name, loading neither: as resolved if loaded, else as asked."""
        return self._name("generator", self._asked[0]), self._name("geometry", self._asked[1])

    def _name(self, kind: str, asked: str | Generator | Geometry) -> str:
        if kind in vars(self):  # Where `cached_property` keeps what it has loaded.
            return str(getattr(self, kind)[1])
        return asked if isinstance(asked, str) else CUSTOM

    def describe(self, depth_given: bool) -> str:
        """One line on what was chosen, and why."""
        depth = "given" if depth_given else "{} ({})".format(*self.geometry[1:])
        return "Generator: {} ({}). Depth: {}.".format(*self.generator[1:], depth)

    @property
    def needs(self) -> Needs:
        return Needs.of(self.generator[0])

    def draw(
        self, references: Sequence[View], cameras: Sequence[Camera], seed: int, prompt: str = ""
    ) -> list[Frame]:
        generator: Any = self.generator[0]
        given = {"prompt": self.checked_prompt(prompt)} if prompt or self.needs.takes_prompt else {}
        frames = generator(references, cameras, seed, **given)
        frames = list(frames) if isinstance(frames, Iterable) else []
        if len(frames) != len(cameras) or not all(isinstance(frame, Frame) for frame in frames):
            raise VMemError(f"the generator must return one vmem.Frame for each of {len(cameras)} cameras")
        return [frame.checked(camera) for frame, camera in zip(frames, cameras, strict=True)]

    def place(
        self, references: Sequence[View], frames: Sequence[Frame], cameras: Sequence[Camera], last: View
    ) -> tuple[list[Frame], list[Camera]]:
        """Generated `frames` with depth, and the cameras that match them. They carry on from view `last`."""
        if any(frame.depth is not None for frame in frames):  # A generator that knows depth is trusted.
            return self._completed(references, frames, cameras), list(cameras)
        from vmem.geometry.motion import measure

        matching, measured = measure(references, last, [frame.image for frame in frames], cameras)
        return self.estimate(references, frames, measured, last), matching

    def estimate(
        self, references: Sequence[View], frames: Sequence[Frame], cameras: Sequence[Camera], *more: View
    ) -> list[Frame]:
        """`frames` with depth: their own, or else an estimate fitted to the references and `more` views."""
        if all(frame.depth is not None for frame in frames):
            return list(frames)
        from vmem.geometry.align import align

        depths = self._depths(references, frames, cameras)
        if stored := list(dict.fromkeys([*references, *more])):
            depths = align(stored, cameras, depths)
        return [
            frame if frame.depth is not None else replace(frame, depth=depth)
            for frame, depth in zip(frames, depths, strict=True)
        ]

    def _completed(
        self, references: Sequence[View], frames: Sequence[Frame], cameras: Sequence[Camera]
    ) -> list[Frame]:
        """Generated `frames` with depth everywhere. Where a part is known, an estimate is joined on to it."""
        known = [0.0 if frame.depth is None else np.mean(is_known(frame.depth)) for frame in frames]
        frames = [
            frame if share else replace(frame, depth=None) for frame, share in zip(frames, known, strict=True)
        ]
        if partial := [i for i, share in enumerate(known) if 0 < share < 1 - _FEW_UNKNOWN]:
            from vmem.geometry.join import join

            estimates = self._depths(references, [frames[i] for i in partial], [cameras[i] for i in partial])
            for i, estimate in zip(partial, estimates, strict=True):
                given = stored_depth(np.asarray(frames[i].depth))
                frames[i] = replace(
                    frames[i], depth=join(given, stored_depth(estimate), cameras[i], references[0].down)
                )
        return self.estimate(references, frames, cameras)

    def _depths(
        self, references: Sequence[View], frames: Sequence[Frame], cameras: Sequence[Camera]
    ) -> list[np.ndarray]:
        given = self.geometry[0](references, [frame.image for frame in frames], cameras)
        depths = list(map(as_depth_map, given)) if isinstance(given, Iterable) else []
        if [depth.shape for depth in depths] != [camera.shape for camera in cameras]:
            raise VMemError("the geometry must return one depth map per image, of that image's shape")
        return depths


def _is_plain(name: str, value: Any) -> bool:
    """Whether an option is a number or a word. A path is private, and unsafe to take from a file."""
    return name != "weights" and (
        isinstance(value, int | float) or (isinstance(value, str) and value.isalnum())
    )


def _may_take_prompt(generator: str | Generator) -> bool:
    return Needs.of(generator).takes_prompt if callable(generator) else generator in ("auto", "outpaint")


class _Absent:
    """Stands for a saved part that cannot be had, and says why when it is called."""

    takes_prompt = True

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        raise VMemError(f"this scene {self._reason}")


def _load(part: Any, load: Callable[..., tuple[Any, str, str]], **options: Any) -> tuple[Any, str, str]:
    return (part, CUSTOM, "your own") if callable(part) else load(part, **options)
