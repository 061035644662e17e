"""Surveys a video, or photos whose cameras are not known."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from av import VideoFrame
from PIL import Image

from vmem.camera import Camera, pose_distance
from vmem.captures import matching
from vmem.captures.bundle import Lenses
from vmem.captures.keyframes import keyframes
from vmem.captures.levelling import find_down
from vmem.captures.matching import Seeds
from vmem.captures.placing import place
from vmem.captures.stations import READ_SIZE, Station, each, grey, shrunk, working_size
from vmem.captures.survey import Job, Survey, finish, is_matchable
from vmem.errors import VMemError
from vmem.formats.datasets import some_of
from vmem.formats.footage import Footage
from vmem.formats.images import read_photo, stored_size
from vmem.geometry import fit, gravity

MAX_KEYFRAMES = 300
_LOOSE_PHOTOS = 60  # more than this are thinned like a video's frames
_GUESSED_FOV = 62.0  # between a phone's and a camera's usual lens
_GIVEN, _TAGGED, _GUESSED = 0.002, 0.04, 0.2  # doubts of a log focal length, by where it is from
_TRACKED_SIDE = 352  # pixels along the longer side of the frames that are tracked
_GRAVITY_SAMPLE = 5
_SAME_POSE = 0.01  # radians of parallax, within which a photo adds nothing


class _Pick(NamedTuple):
    """A photo or a frame that is to be placed."""

    number: int
    name: str
    path: Path
    seeds: Seeds | None = None
    motions: Sequence[np.ndarray] = ()


def survey_video(footage: Footage, fov: float | None, job: Job) -> Survey:
    zoom = min(1, max(np.divide(job.frame_size(Camera.from_fov(*footage.size)), footage.size)))
    kept = max((round(footage.size[0] * zoom), round(footage.size[1] * zoom)), working_size(*footage.size))
    seconds = 0.0

    def frames() -> Iterator[tuple[tuple[int, float, VideoFrame], np.ndarray]]:
        nonlocal seconds
        for number, seconds, frame in footage.frames():
            job.report("Frames", int(seconds), int(max(footage.seconds, seconds + 1)))
            yield (number, seconds, frame), footage.picture(frame, _tracked_size(*footage.size), "gray")

    picks = []
    for (number, time, frame), seeds, motions in islice(keyframes(frames()), MAX_KEYFRAMES):
        path = job.folder / f"frame-{number}.jpg"
        Image.fromarray(footage.picture(frame, kept, "rgb24")).save(path, quality=98, subsampling=0)
        picks.append(_Pick(number, f"{time:.1f} s", path, seeds, motions))
    job.report("Frames", int(seconds) + 1, int(seconds) + 1)
    if not picks:
        raise VMemError(
            f"{footage.path} shows nothing to track: it is blank, dark or out of focus throughout"
        )
    result, placed = _survey(picks, fov, job)
    result.notes.insert(
        0, f"Frames: {len(placed):,} placed of {len(picks):,} chosen from {seconds:.1f} s of video."
    )
    if len(picks) == 1:
        result.notes.append("The camera hardly moves, so one frame is enough.")
    if len(picks) == MAX_KEYFRAMES:
        result.notes.append(f"The rest is left out, as the limit is {MAX_KEYFRAMES} frames.")
    if footage.is_cut_short:
        result.notes.append("The rest is damaged.")
    if lost := _stretches(picks, placed):
        result.notes.append(
            f"Left out, as a cut, blur or bare surface parts them from the rest: {some_of(lost)}."
        )
    return result


def survey_photos(paths: Sequence[Path], fov: float | None, job: Job) -> Survey:
    picks = [_Pick(number, path.name, path) for number, path in enumerate(paths) if _is_usable(path)]
    if not picks:
        raise VMemError(
            "the photos are too small to match: {} is {}×{}".format(paths[0], *stored_size(paths[0]))
        )
    unread = sorted({path.name for path in paths} - {pick.name for pick in picks})
    if is_thinned := len(picks) > _LOOSE_PHOTOS:
        picks = [
            pick._replace(seeds=seeds)
            for pick, seeds, _ in islice(keyframes(_greys(picks, job)), MAX_KEYFRAMES)
        ]
        if not picks:
            raise VMemError("the photos show nothing to match: they are blank, dark or out of focus")
    result, placed = _survey(picks, fov, job)
    chosen = f"{len(picks):,} chosen from " if is_thinned else ""
    result.notes.insert(0, f"Photos: {len(placed):,} placed of {chosen}{len(paths):,}.")
    if len(picks) == MAX_KEYFRAMES:
        result.notes.append(f"Those after {picks[-1].name} are left out, as the limit is {MAX_KEYFRAMES}.")
    if lost := [pick.name for index, pick in enumerate(picks) if index not in placed]:
        result.notes.append(f"Left out, as no overlap with the others was found: {some_of(lost)}.")
    if unread:
        result.notes.append(f"Left out as tiny or unreadable: {some_of(unread)}.")
    return result


def _is_usable(path: Path) -> bool:
    try:
        return min(working_size(*stored_size(path))) >= matching.MIN_SIDE
    except VMemError:
        return False


def _greys(picks: list[_Pick], job: Job) -> Iterable[tuple[_Pick, np.ndarray]]:
    size = _tracked_size(*stored_size(picks[0].path, upright=True))
    for done, pick in enumerate(picks, 1):
        yield pick, grey(shrunk(read_photo(pick.path, READ_SIZE).image, size))
        job.report("Frames", done, len(picks))


def _tracked_size(width: int, height: int) -> tuple[int, int]:
    zoom = min(1, _TRACKED_SIDE / max(width, height))
    return max(round(width * zoom), 2 * matching.MIN_SIDE), max(round(height * zoom), 2 * matching.MIN_SIDE)


def _survey(picks: list[_Pick], fov: float | None, job: Job) -> tuple[Survey, list[int]]:
    """The survey, and the indices of the picks that were placed."""

    def start(pick: _Pick) -> tuple[Station, tuple[float, float | None]]:
        """The working copy, and what tells its lens from others."""
        photo = read_photo(pick.path, READ_SIZE)
        whole = Camera.from_fov(*photo.shape[::-1], (photo.fov or _GUESSED_FOV) if fov is None else fov)
        station = job.station(pick.number, photo.image, whole, len(picks))
        station.motion += np.mean(pick.motions, axis=0) if pick.motions else 0
        return station, (round(max(photo.shape) / min(photo.shape), 1), photo.fov and round(photo.fov))

    started = list(each(start, picks, "Depth", job.report))
    stations, lenses = [station for station, _ in started], list(dict.fromkeys(lens for _, lens in started))
    groups = [lenses.index(lens) for _, lens in started]
    guesses, placed = [station.camera for station in stations], [0]
    if is_matchable(stations):
        doubts = np.array([_GIVEN if fov else _TAGGED if tagged else _GUESSED for _, tagged in lenses])
        tracks = {
            (index - 1, index): (
                pick.seeds[0] * guesses[index - 1].shape[::-1],
                pick.seeds[1] * guesses[index].shape[::-1],
            )
            for index, pick in enumerate(picks)
            if pick.seeds
        }
        placed = place(stations, Lenses(np.array(groups), guesses, doubts), tracks, job.report)
    # An estimator judges distance by apparent size, so its metres were out by as much as the lens was.
    zoom = np.median([stations[i].camera.intrinsics[0, 0] / guesses[i].intrinsics[0, 0] for i in placed])
    kept = _distinct(stations, placed)
    stations = [stations[index] for index in kept]
    for station in stations:
        pose = station.camera.pose.copy()
        pose[:3, 3] *= zoom
        station.camera = station.camera.at(pose)
        station.set_estimate(fit.scaled(station.depth(), zoom))
    sample = stations[:: -(-len(stations) // _GRAVITY_SAMPLE)]
    seen = np.median([gravity.find_down(s.image, s.depth(), s.camera) for s in sample], axis=0)
    down = find_down([station.camera for station in stations], seen / np.linalg.norm(seen))
    paths = {pick.number: pick.path for pick in picks}
    size = job.frame_size(Camera.from_fov(*stored_size(picks[kept[0]].path, upright=True)))
    numbers = [picks[index].number for index in kept]
    load = finish(
        stations, numbers, lambda number: read_photo(paths[number], max(size)).image, size, job.report
    )
    first = stations[0].camera
    across = np.degrees(2 * np.arctan(max(first.shape) / 2 / first.intrinsics[0, 0]))
    return Survey(len(stations), load, down, [f"Field of view: {across:.0f}°."]), placed


def _distinct(stations: list[Station], placed: list[int]) -> list[int]:
    """Without the photos that repeat the one before, as when things move before a still camera."""
    kept = placed[:1]
    for index in placed[1:]:
        last, camera = stations[kept[-1]], stations[index].camera
        is_zoomed = not np.allclose(
            camera.resized(1, 1).intrinsics, last.camera.resized(1, 1).intrinsics, atol=0.05
        )
        if is_zoomed or pose_distance(camera.pose, last.camera.pose, last.typical) > _SAME_POSE:
            kept.append(index)
    return kept


def _stretches(picks: list[_Pick], placed: list[int]) -> list[str]:
    """The times of each run of frames that were not placed."""
    runs = [
        [picks[index].name for index in run]
        for is_in, run in groupby(range(len(picks)), placed.__contains__)
        if not is_in
    ]
    return [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
