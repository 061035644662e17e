"""Ready-made camera moves, sized to the depth of what the camera sees."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vmem.camera import Camera, rotation_about
from vmem.errors import VMemError
from vmem.trajectory.spacing import shares, steps

_LOOP = 16  # the fewest views round a loop


class Outset(NamedTuple):
    """Where a preset starts."""

    camera: Camera
    down: np.ndarray
    depth: float
    """How far away things are."""
    subject: float
    """How far away the middle of the view is, if that is nearer."""

    def turned(self, right: float, up: float = 0.0) -> np.ndarray:
        """The pose after a turn on the spot, in degrees, that keeps the horizon level."""
        pose = self.camera.pose.copy()
        turn = rotation_about(self.down, right) @ rotation_about(pose[:3, 0], up)
        pose[:3, :3] = turn @ pose[:3, :3]
        return pose

    def shifted(self, x: float, y: float, z: float) -> Camera:
        """The camera moved along its own axes, in units of `depth`, and turned back to what it faced."""
        yaw, pitch = math.atan2(-x, 1 - z), math.atan2(y, math.hypot(x, 1 - z))
        pose = self.turned(math.degrees(yaw), math.degrees(pitch))
        pose[:3, 3] += self.camera.rotation @ (x, y, z) * self.depth
        return self.camera.at(pose)


def outset(camera: Camera, down: np.ndarray, focus: Callable[[Camera], float]) -> Outset:
    """Sounds the depth in nine parts of the view, so that one far window or near lamp does not set it."""
    small = camera.resized(96, 96)
    depths = [focus(small.cropped(left, top, 32, 32)) for top in (0, 32, 64) for left in (0, 32, 64)]
    depth = float(np.median(depths))
    return Outset(camera, down, depth, min(depths[4], depth))


def zoomed(camera: Camera, factor: float) -> Camera:
    """`camera` with `factor` times the focal length."""
    lens = camera.intrinsics @ np.diag([factor, factor, 1])
    fov = math.degrees(2 * math.atan2(max(camera.shape) / 2, lens[0, 0]))
    if factor != 1 and not 1 <= fov <= 150:
        raise VMemError(f"zooming would give a field of view of {fov:.3g}°, but it must be from 1° to 150°")
    return Camera(camera.pose, lens, camera.width, camera.height)


def _reach(along: np.ndarray) -> np.ndarray:
    """From 0 to 1 over the first fifth of a loop, and back over the last."""
    return np.sin(np.minimum(np.minimum(along, 1 - along) * 5, 1) * math.pi / 2)


def _swing(degrees: float, views_per_step: int = 1) -> np.ndarray:
    """Out to `degrees`, across to the other side and back."""
    out = np.concatenate([[0], shares(views_per_step * steps(degrees)) * degrees])
    half = np.concatenate([out[1:], out[-2::-1]])
    return np.concatenate([half, -half])


def _orbit(at: Outset, degrees: float) -> list[Camera]:
    poses = [at.turned(-angle) for angle in _swing(degrees, 2)]
    for pose in poses:
        pose[:3, 3] += at.subject * (at.camera.rotation[:, 2] - pose[:3, 2])
    return [at.camera.at(pose) for pose in poses]


def _spiral(at: Outset, size: float) -> list[Camera]:
    """Two turns, the first moving in and the second drawing back."""
    along = shares(2 * _LOOP)
    reach, angles = size * _reach(along), 4 * math.pi * along
    xs, ys = 0.14 * reach * np.cos(angles), -0.09 * reach * np.sin(angles)
    return list(map(at.shifted, xs, ys, 0.15 * size * np.sin(math.pi * along) ** 2, strict=True))


def _eight(at: Outset, size: float) -> list[Camera]:
    angles = 2 * math.pi * shares(1.5 * _LOOP)
    return [at.shifted(0.18 * size * math.sin(a), -0.07 * size * math.sin(2 * a), 0) for a in angles]


def _zoom(at: Outset, factor: float) -> list[Camera]:
    return [zoomed(at.camera, factor**share) for share in shares(steps(zoom=factor) or 1)]


def _dolly_zoom(at: Outset, factor: float) -> list[Camera]:
    """Draws back while zooming in, so that the subject keeps its size."""
    factors = factor ** shares(2 * steps(zoom=factor) or 1)
    return [zoomed(at.shifted(0, 0, (1 - f) * at.subject / at.depth), f) for f in factors]


def _pan(at: Outset, degrees: float) -> list[Camera]:
    return [at.camera.at(at.turned(-angle)) for angle in _swing(degrees)]


def _look_around(at: Outset, degrees: float) -> list[Camera]:
    """The gaze swings out to the left, up and over to the right, down, and back to the middle."""
    along = shares(max(1.5 * _LOOP, steps(9 * degrees)))  # the sweep is about that long
    reach, angles = _reach(along), 3 * math.pi * along
    right, up = -degrees * reach * np.sin(angles), -min(0.4 * degrees, 45) * reach * np.cos(angles)
    return [at.camera.at(at.turned(*turn)) for turn in zip(right, up, strict=True)]


class Preset(NamedTuple):
    cameras: Callable[[Outset, float], list[Camera]]
    usual: float
    least: float
    most: float
    measure: str


PRESETS = {
    "swing": Preset(_orbit, 15, 1, 180, "degrees"),
    "spiral": Preset(_spiral, 1, 0.01, 4, "times"),
    "figure of eight": Preset(_eight, 1, 0.01, 4, "times"),
    "dolly zoom": Preset(_dolly_zoom, 2, 0.1, 10, "times"),
    "zoom": Preset(_zoom, 2, 0.01, 100, "times"),
    "pan": Preset(_pan, 30, 1, 180, "degrees"),
    "look around": Preset(_look_around, 30, 1, 180, "degrees"),
}
"""A bare `orbit` is `swing`."""
