"""Finds the poses and lenses of photos from their matches and their estimated depth."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csgraph, csr_array

from vmem.camera import pose_distance
from vmem.captures import matching
from vmem.captures.bundle import Bundle, Lenses, Link, Links
from vmem.captures.matching import Seeds
from vmem.captures.stations import TERMS, Report, Station, each, overlaps, part_of

_ALL_PAIRS = 12  # photos up to which every pair is tried
_LOOKALIKES = 3  # photos that each is otherwise tried with, besides its neighbours in order
_MIN_SEEDS = 6
_SEED_TOLERANCE = 0.025  # as a share of the longer side; wide, since depth and lens are still rough
_INLIER = 2.0  # standard deviations
_PROOF, _PROOF_SHARE = 20, 0.3  # the inliers that prove an overlap, and their share of the points looked for
_CORNERS = 8  # among them, since straight edges alone also fit a box from another side
_NEIGHBOURS = 5  # that each photo is matched with, once the cameras are roughly known
_MIN_OVERLAP, _WIDEST, _WIDE = 0.25, 45.0, 24.0  # a share; degrees between lines of sight
_SAME = 0.15  # `pose_distance` within which two ties agree
_TRACKED = 0.1  # the cost of a tie that was tracked, which no look-alike can have faked
_BROKEN = 3.0  # the median error of a link that the others contradict

Pair = tuple[int, int]


class _Tie(NamedTuple):
    """Two photos that were shown to overlap."""

    link: Link
    relative: np.ndarray
    """The second's pose in the first's axes."""
    inliers: int


def place(stations: list[Station], lenses: Lenses, tracks: Mapping[Pair, Seeds], report: Report) -> list[int]:
    """Poses the largest group of stations that overlap, and gives their indices.

    `tracks` are the points that were followed from one keyframe of a video to the next.
    """
    list(each(matching.describe, stations, "Points", report))

    def tie(pair: Pair) -> _Tie | None:
        both = stations[pair[0]], stations[pair[1]]
        tracked = _tie(both, tracks[pair], is_tracked=True) if pair in tracks else None
        found = tracked or _tie(both, matching.by_descriptor(*both))
        return found if found or len(stations) > _ALL_PAIRS else _tie_by_flow(*both)

    pairs = _candidates(stations)
    ties = {
        pair: found for pair, found in zip(pairs, each(tie, pairs, "Pairs", report), strict=True) if found
    }
    placed, poses = _chained(len(stations), ties, tracks)
    numbers = {old: new for new, old in enumerate(placed)}
    links = {(numbers[a], numbers[b]): found.link for (a, b), found in ties.items() if a in numbers}
    chosen = [stations[index] for index in placed]
    for station, pose in zip(chosen, poses, strict=True):
        station.camera = station.camera.at(pose)
    kinds, groups = np.unique(lenses.groups[placed], return_inverse=True)
    own = Lenses(groups, [lenses.guesses[index] for index in placed], lenses.doubts[kinds])
    sound = tighten(chosen, links, own, report)
    return [placed[index] for index in _largest(_graph(len(placed), dict.fromkeys(sound, 1.0)))]


def tighten(stations: list[Station], links: Links, lenses: Lenses | None, report: Report) -> Links:
    """Matches each station with those that overlap it and adjusts them all, twice. Gives the links that hold.

    Without `lenses` the cameras are known, and only depth is corrected.
    """
    bundle = Bundle(
        [s.camera for s in stations], np.array([s.correction for s in stations]), lenses, not lenses
    )
    schedule = (8, 4, 4) if lenses else (0, 4, 3)

    def match(pair: Pair) -> Link | None:
        first, second = (stations[index] for index in pair)
        found = matching.guided((first, second), [first.camera, second.camera], first.correction)
        return found.link if found and _is_proof(found.found, found.tried) else None

    for stage, steps in enumerate(schedule):
        if stage:
            pairs = sorted({*links, *_neighbours(stations)})
            found = zip(pairs, each(match, pairs, "Adjust", part_of(report, 2 * stage - 1, 5)), strict=True)
            links = links | {pair: link for pair, link in found if link}
        bundle.adjust(links, steps, partial(part_of(report, 2 * stage, 5), "Adjust"))
        errors = np.nanmedian(bundle.errors(links), axis=1)
        links = {
            pair: link for (pair, link), error in zip(links.items(), errors, strict=True) if error < _BROKEN
        }
        for station, camera, correction in zip(stations, bundle.cameras, bundle.corrections, strict=True):
            station.camera, station.correction, station.readout = camera, correction, bundle.readout
    report("Adjust", 100, 100)
    return links


def _candidates(stations: list[Station]) -> list[Pair]:
    count = len(stations)
    if count <= _ALL_PAIRS:
        return list(combinations(range(count), 2))
    alike = matching.resemblance(stations)
    alike[np.abs(np.subtract.outer(range(count), range(count))) <= 1] = -np.inf
    best = np.argsort(-alike, axis=1)[:, :_LOOKALIKES].tolist()
    return sorted({*pairwise(range(count)), *((min(a, b), max(a, b)) for a in range(count) for b in best[a])})


def _tie(pair: tuple[Station, Station], seeds: Seeds, is_tracked: bool = False) -> _Tie | None:
    """Poses the second photo from the seeds, then checks the pose on all that the two should share."""
    first, second = pair
    if len(seeds[0]) < _MIN_SEEDS:
        return None
    rays = np.column_stack([seeds[0], np.ones(len(seeds[0]))]) @ np.linalg.inv(first.camera.intrinsics).T
    points = rays * matching.front_at(first, seeds[0])[:, None]
    is_found, turn, shift, inliers = cv2.solvePnPRansac(
        points,
        seeds[1].astype(float),
        second.camera.intrinsics,
        None,
        iterationsCount=300,
        reprojectionError=_SEED_TOLERANCE * max(second.camera.shape),
        confidence=0.999,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not is_found or len(inliers) < _MIN_SEEDS or not np.isfinite([turn, shift]).all():
        return None
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], shift[:, 0]
    bundle = Bundle([first.camera, second.camera.at(np.linalg.inv(pose))], np.zeros((2, TERMS)))
    bundle.adjust({(0, 1): matching.link_of(pair, (seeds[0][inliers[:, 0]], seeds[1][inliers[:, 0]]))}, 2)
    for _ in range(2):
        found = matching.guided(pair, bundle.cameras, bundle.corrections[0])
        if not found or found.found < _PROOF / 2:
            return None
        bundle.adjust({(0, 1): found.link}, 2)
        errors = bundle.errors({(0, 1): found.link})
        good = round(found.found * (errors < _INLIER).sum() / np.isfinite(errors).sum())
        is_sound = _is_proof(2 * good if is_tracked else good, found.tried)
        is_sound &= is_tracked or matching.corners(found.link) >= _CORNERS
        tie = _Tie(found.link, bundle.cameras[1].pose, good) if is_sound else None
        if good > 2 * _PROOF and good > 1.5 * _PROOF_SHARE * found.tried:
            break  # beyond doubt, so it is not matched again
    return tie


def _tie_by_flow(first: Station, second: Station) -> _Tie | None:
    """Flow always finds something, so the pose must come out the same from either photo."""
    there = _tie((first, second), matching.by_flow(first, second))
    back = there and _tie((second, first), matching.by_flow(second, first))
    if there and back and pose_distance(there.relative @ back.relative, np.eye(4), first.typical) < _SAME:
        return there
    return None


def _is_proof(good: int, tried: int) -> bool:
    return good >= max(_PROOF, _PROOF_SHARE * tried)


def _chained(
    count: int, ties: Mapping[Pair, _Tie], tracks: Mapping[Pair, Seeds]
) -> tuple[list[int], list[np.ndarray]]:
    """The largest connected group, and its poses along the strongest ties."""
    graph = _graph(
        count, {pair: (_TRACKED if pair in tracks else 1) / tie.inliers for pair, tie in ties.items()}
    )
    root = _largest(graph)[0]
    order, parents = csgraph.breadth_first_order(csgraph.minimum_spanning_tree(graph), root, directed=False)
    poses = {root: np.eye(4)}
    for index in order[1:].tolist():
        parent = int(parents[index])
        step = ties[parent, index].relative if parent < index else np.linalg.inv(ties[index, parent].relative)
        poses[index] = poses[parent] @ step
    return sorted(poses), [poses[index] for index in sorted(poses)]


def _graph(count: int, costs: Mapping[Pair, float]) -> csr_array:
    return csr_array((list(costs.values()), np.array(list(costs), np.int32).reshape(-1, 2).T), (count, count))


def _largest(graph: csr_array) -> list[int]:
    """The members of the largest connected group; among equals, the earliest."""
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.flatnonzero(labels == labels[np.argmax(np.bincount(labels)[labels])]).tolist()


def _neighbours(stations: list[Station]) -> set[Pair]:
    """For each station, a few that see much of the same from not too far round."""
    pairs = set()
    for index, (shares, angles) in enumerate(overlaps(stations)):
        merit = shares * (shares > _MIN_OVERLAP) * (angles < _WIDEST) / (1 + (angles / _WIDE) ** 2)
        for other in np.argsort(-merit)[:_NEIGHBOURS].tolist():
            if merit[other] > 0:
                pairs.add((min(index, other), max(index, other)))
    return pairs
