"""Takes a scene along a path: generates its views, and gives the footage that the options ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from vmem.camera import Camera
from vmem.cli.progress import progress_bar
from vmem.errors import VMemError
from vmem.framing import crop
from vmem.trajectory.files import Trajectory
from vmem.trajectory.moves import Move, follow
from vmem.trajectory.shot import Shot, check_frames

if TYPE_CHECKING:
    from vmem.rendering.filming import Footage
    from vmem.scene import Scene

Route = list[Move] | Trajectory
FORGETFUL = "temporal"
"""The retrieval that stands for having no memory: it knows only the latest views."""


def usual_path(loop: bool, compare: bool) -> str:
    """The path for a user who gives none. A comparison must look away for long enough to forget."""
    if compare:
        return "left 110, right 110, wait 1.5"
    return "figure of eight 0.5" if loop else "forward 0.4, left 20, right 40, return"


def shot_for(route: Route, shorter: int | None, loop: bool, **given: Any) -> Shot:
    """What the route's file asks for, unless the user has `given` otherwise. `shorter` keeps its shape."""
    shot = route.shot if isinstance(route, Trajectory) else Shot()
    if shot.size and shorter:
        shot = replace(shot, size=crop(Camera.from_fov(*shot.size), shorter, 2)[0].shape[::-1])
    if loop:  # which may add a way back
        shot = replace(shot, loop=True, duration=None)
    return replace(shot, **given)


def has_prompts(route: Route) -> bool:
    return isinstance(route, list) and any(move.prompt for move in route)


def check_route(route: Route, shot: Shot, camera: Camera | None) -> None:
    """Refuses what would otherwise fail only once the views are made. `camera` is much like the first."""
    if isinstance(route, Trajectory):
        seconds = sum(route.seconds.values())
    else:
        seconds = sum(move.amount for move in route if move.name == "wait")
        if shot.duration and seconds >= shot.duration and any(move.name != "wait" for move in route):
            raise VMemError(f"the path waits for {seconds:g} s, so --duration must be longer than that")
        if camera:
            follow(route, [camera], lambda camera: 1.0)
    check_frames((shot.duration or seconds) * shot.fps)


@dataclass
class Shoot:
    route: Route | None
    """None films the views so far."""
    shot: Shot
    seed: int | None
    prompt: str | None

    def footage(self, scene: Scene, keep: Callable[[Scene], None]) -> Footage:
        """Generates the route's views, and calls `keep` as the scene grows."""
        return self._take({"Views": (scene, keep)})[0]

    def comparison(
        self, scene: Scene, keep: Callable[[Scene], None], spill: Callable[[Scene], None]
    ) -> Footage:
        """The same beside a copy of the scene that has no memory, which is given to `spill`."""
        from vmem.rendering.filming import side_by_side

        if scene.memory.retrieval == FORGETFUL:
            raise VMemError(f"--compare needs a scene with a memory, not one with --retrieval {FORGETFUL}")
        scenes = {"With memory": (scene, keep), "Without memory": (scene.copy(retrieval=FORGETFUL), spill)}
        return side_by_side(dict(zip(scenes, self._take(scenes), strict=True)))

    def _take(self, scenes: dict[str, tuple[Scene, Callable[[Scene], None]]]) -> list[Footage]:
        """The footage of each labelled scene along one tour, which is that of the first."""
        from vmem.rendering.filming import footage, tour_of
        from vmem.trajectory.tour import Tour

        (first, _), *_ = scenes.values()
        start, here = 0 if self.route is None else len(first.views) - 1, first.views[-1].camera
        tour, stops = None, None
        if isinstance(route := self.route, Trajectory):
            reach = f"The path reaches {route.reach:.3g} m"
            print(f"{reach}, and things are {first.distance:.3g} m away.", flush=True)
            plan, stops = route.views(here, first.distance), route.view_indices(first.distance)
            tour = Tour(route.cameras(here), first.distance, route.seconds, self.shot)
        else:
            plan = first.plan(route or [])
        for label, (scene, keep) in scenes.items() if plan else ():
            self._generate(label, scene, plan, keep)
        tour = tour or tour_of(first, start, self.shot)
        return [footage(scene, tour, start, stops) for scene, _ in scenes.values()]

    def _generate(self, label: str, scene: Scene, plan: list[Camera], keep: Callable[[Scene], None]) -> None:
        with progress_bar(label) as report:

            def progress(done: float, total: int) -> None:
                keep(scene)
                report(done, total)

            scene.generate(plan, self.seed, progress=progress, prompt=self.prompt)
