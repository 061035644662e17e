"""What every kind of capture comes to: real photos with cameras and depth, ready to be a scene's views."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.captures import exposure, matching, stereo
from vmem.captures.stations import Report, Station, shrunk, working_size
from vmem.framing import Size, crop, fitted
from vmem.geometry import SKY
from vmem.geometry.refine import enlarge
from vmem.parts import CUSTOM, Parts
from vmem.view import Frame, View

NUMBER = "capture.number"
"""The extra that says which of the input's photos or frames a view is, counted from 0."""
Loader = Callable[[int], tuple[Frame, Camera]]
"""Gives a frame with depth, and its camera, in the capture's world but in metres. It is safe in threads."""


@dataclass
class Survey:
    count: int
    load: Loader
    down: np.ndarray
    notes: list[str] = field(default_factory=list)
    unit: float = 1.0
    """The metres in one of the capture's units."""
    is_depth_given: bool = False


@dataclass(frozen=True)
class Job:
    """What a survey is made with."""

    parts: Parts
    size: Size
    folder: Path
    """For working files."""
    report: Report
    _turn: Lock = field(default_factory=Lock)

    def estimate(self, image: np.ndarray, camera: Camera, references: Sequence[View] = ()) -> np.ndarray:
        """It may be called from several threads. A user's own estimator gets one call at a time."""
        with self._turn:
            is_custom = self.parts.geometry[1] == CUSTOM
        with self._turn if is_custom else nullcontext():
            [frame] = self.parts.estimate(references, [Frame(image)], [camera])
        return np.nan_to_num(np.asarray(frame.depth, np.float32), posinf=0)

    def station(self, number: int, image: np.ndarray, whole: Camera, count: int = 1) -> Station:
        """The working copy of one of `count` photos, with estimated depth."""
        camera = whole.resized(*working_size(image.shape[1], image.shape[0], count))
        image = shrunk(image, camera.shape[::-1])
        return Station(self.folder / str(number), camera, image, self.estimate(image, camera))

    def frame_size(self, first: Camera) -> tuple[int, int]:
        """The width and height of all views, which have the shape of the first photo."""
        return crop(first, self.size, self.parts.needs.multiple)[0].shape[::-1]


def is_matchable(stations: Sequence[Station]) -> bool:
    return len(stations) > 1 and min(min(station.camera.shape) for station in stations) >= matching.MIN_SIDE


def finish(
    stations: list[Station],
    numbers: Sequence[int],
    photo: Callable[[int], np.ndarray],
    size: tuple[int, int],
    report: Report,
) -> Loader:
    """Makes the stations' depth and exposure agree, and gives a survey's `load`. `photo` takes a number."""
    for station in stations:
        station.keep("image", station.unrolled(station.image))
        station.set_estimate(station.unrolled(station.depth()))
    gains = exposure.gains(stations)
    for station, gain in zip(stations, gains, strict=True):
        station.keep("image", exposure.exposed(station.image, gain))
    if is_matchable(stations):
        stereo.refine(stations, report)

    def load(index: int) -> tuple[Frame, Camera]:
        station = stations[index]
        image = exposure.exposed(station.unrolled(photo(numbers[index])), gains[index])
        whole = station.camera.resized(image.shape[1], image.shape[0])
        zoom = max(size[0] / whole.width, size[1] / whole.height)
        frame, camera = fitted(
            image, sharpened(station.depth(), image, min(zoom, 1) * whole.width), whole, size
        )
        return Frame(frame.image, frame.depth, {NUMBER: np.array([numbers[index]])}), camera

    return load


def sharpened(depth: np.ndarray, image: np.ndarray, width: float) -> np.ndarray:
    """`depth` doubled in size until it is over half of `width`, with its outlines on the image's."""
    nearness, colours = 1 / depth, shrunk(image, depth.shape[::-1]).astype(np.float32)
    for _ in range(math.floor(math.log2(width / depth.shape[1]) + 0.01)):
        finer = cv2.resize(image, (2 * colours.shape[1], 2 * colours.shape[0]), interpolation=cv2.INTER_AREA)
        nearness, colours = enlarge(nearness, colours, finer.astype(np.float32)), finer.astype(np.float32)
    return np.where(nearness > 1.5 / SKY, 1 / nearness, np.float32(SKY))
