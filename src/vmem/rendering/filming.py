"""Films a scene: draws the frames of a tour on several threads, and encodes them as they come."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vmem.camera import Camera
from vmem.formats import video
from vmem.formats.output import replacing
from vmem.rendering.threads import each
from vmem.trajectory.shot import Shot
from vmem.trajectory.tour import Tour
from vmem.view import Cache, View

Progress = Callable[[float, int], object]
_KEPT_BYTES = 200 << 20  # of frames that will be shown again
_PALETTE_VIEWS = 16  # that a GIF takes its colours from


class Filmable(Protocol):
    """What filming needs of a scene."""

    views: list[View]

    @property
    def distance(self) -> float: ...
    def preview(self, camera: Camera, after: int | None = None) -> np.ndarray: ...


class Footage(NamedTuple):
    """The frames of a video, each drawn when it is asked for."""

    draw: Callable[[int], np.ndarray]
    length: int
    fps: float
    views: Sequence[View]
    """Those that it shows."""


def film(
    scene: Filmable,
    path: str | os.PathLike[str],
    progress: Progress | None = None,
    along: Sequence[Camera] | None = None,
    shot: Shot | None = None,
) -> int:
    """Writes a video through the scene's views, or `along` given cameras. Returns its number of frames."""
    if along:
        frames = Footage(lambda i: scene.preview(along[i]), len(along), video.FPS, scene.views)
    else:
        frames = footage(scene, tour_of(scene, 0, shot))
    record(frames, path, progress=progress)
    return frames.length


def tour_of(scene: Filmable, start: int, shot: Shot | None = None) -> Tour:
    """The tour through the views from `start` on, with the waits and timing that they were made with."""
    views = scene.views[start:]
    seconds = {step: view.seconds for step, view in enumerate(views[1:]) if view.seconds is not None}
    return Tour([view.camera for view in views], scene.distance, seconds, shot)


def footage(scene: Filmable, tour: Tour, start: int = 0, stops: np.ndarray | None = None) -> Footage:
    """What `tour` sees of the views from `start` on. They lie at its cameras, or at the indices `stops`."""
    views = scene.views[start:]
    indices = np.arange(len(views)) if stops is None else stops
    positions = tour.positions
    after = start + np.searchsorted(indices, positions, "right") - 1
    firsts = _first_showings(views, positions) if stops is None else np.arange(len(tour))
    is_repeated, kept = np.bincount(firsts) > 1, Cache(_KEPT_BYTES)

    def draw(frame: int) -> np.ndarray:
        first = int(firsts[frame])
        make = partial(scene.preview, tour[first], None if np.isnan(positions[first]) else int(after[first]))
        return kept.get(first, make).copy() if is_repeated[first] else make()

    return Footage(draw, len(tour), tour.shot.fps, views)


def _first_showings(views: Sequence[View], positions: np.ndarray) -> np.ndarray:
    """For each frame, the first at the same place between the same two views, as on a way back."""
    originals = np.array([view.index if view.repeats is None else view.repeats for view in views])
    between = np.nan_to_num(positions)
    a, b = originals[np.floor(between).astype(int)], originals[np.ceil(between).astype(int)]
    share = np.select([a < b, a > b], [between % 1, 1 - between % 1]).round(6)
    share = np.where(np.isnan(positions), 1 + np.arange(len(share)), share)  # each unlike any other
    places = np.column_stack([np.minimum(a, b), np.maximum(a, b), share])
    _, firsts, kinds = np.unique(places, return_index=True, return_inverse=True, axis=0)
    return firsts[kinds.ravel()]


def side_by_side(panels: Mapping[str, Footage]) -> Footage:
    """Footage of equal length and size from left to right, each under its label."""
    first = next(iter(panels.values()))

    def draw(frame: int) -> np.ndarray:
        images = [panel.draw(frame) for panel in panels.values()]
        for label, image in zip(panels, images, strict=True):
            tag = _tag(label, *image.shape[:2])
            image[: tag.shape[0], : tag.shape[1]] = tag
        for image in images[:-1]:
            image[:, -max(1, image.shape[1] // 256) :] = 0
        return np.hstack(images)

    return first._replace(draw=draw, views=[view for panel in panels.values() for view in panel.views])


@lru_cache(8)
def _tag(label: str, height: int, width: int) -> np.ndarray:
    """White text on black, for the corner of a frame of that size."""
    size = max(8, min(height, width) // 16)
    font = ImageFont.load_default(size)
    tag = Image.new("RGB", (round(font.getlength(label)) + size, size * 7 // 4))
    ImageDraw.Draw(tag).text((tag.width / 2, tag.height / 2), label, "white", font, "mm")
    return np.asarray(tag)[:height, :width]


def record(
    frames: Footage,
    path: str | os.PathLike[str],
    stills: Path | None = None,
    progress: Progress | None = None,
) -> None:
    """Writes the video, and each frame as a PNG into the folder `stills`."""
    is_gif = video.is_gif(path)

    def draw(index: int) -> np.ndarray:
        image = frames.draw(index) if is_gif else video.even(frames.draw(index))
        if stills:
            video.write_frame(stills, index, frames.length, image)
        return image

    views = frames.views[:: math.ceil(len(frames.views) / _PALETTE_VIEWS)] if is_gif else []
    with closing(each(draw, range(frames.length), progress)) as images, replacing(path) as draft:
        video.write_video(draft, images, [view.image for view in views], frames.fps)
