"""The default strategy: the views that together saw most of what the targets will see."""

from itertools import islice

import numpy as np

from vmem.memory.index import Index
from vmem.memory.layout import NONE, SLOTS, kernel
from vmem.memory.poses import smallest
from vmem.memory.query import Query
from vmem.memory.visibility import Evidence, TargetPoints

ROUNDS, BATCH = 3, 12  # besides a batch of the nearest poses, so many batches of views are shortlisted
MAX_GREEDY = 32  # picks past this many are not worth optimising
FIRST_BONUS = 0.005  # the bonus, per point, of the first view to have seen it
MIN_GAIN = 0.001  # a gain below this share of the points is no reason to pick a view
OVERLAP = 0.02  # a view that saw this share of the points overlaps the targets

# Each copy of a copy drifts, so among generated views those of the first visit are the truest.
VISIT = 30  # frames after a point's first sighting, past which a generated view of it is a copy
COPY_LOSS = 3  # which loses one part in so many of its worth
ORIGINAL_BONUS, NEAR_POSE = 0.3, 0.3  # per point of a first visit; at that distance, a quarter is left


def coverage(query: Query, k: int) -> list[int]:
    """Cover the targets. Spare picks go to the oldest views that overlap them, then to the nearest poses."""
    points, batch = TargetPoints(query.index, query.cameras), min(max(BATCH, k), MAX_GREEDY)
    views, saw, worth = shortlist(query, points, query.nearest(batch), batch)
    least = MIN_GAIN * int(worth.max(0).sum())
    bonus = FIRST_BONUS * first_seen(saw, worth)
    if (copies := copied(query.index, views, saw)) is not None:
        originals = (worth * ~copies).sum(1, np.int32)
        bonus += ORIGINAL_BONUS * originals / (1 + query.distances(views) / NEAR_POSE) ** 2
        worth = worth - worth // COPY_LOSS * copies
    rows = choose(worth, bonus, min(k, MAX_GREEDY), least)
    overlapping = np.count_nonzero(saw, 1) > OVERLAP * saw.shape[1]
    picks = dict.fromkeys(views[rows[rows != NONE]].tolist() + views[overlapping].tolist())
    if len(picks) < k:
        spare = [view for view in query.nearest(2 * k + 64) if view not in picks]
        # What is in the targets' frames and yet does not overlap is behind a wall, and comes last.
        clear = islice((view for view in spare if not points.hides(view)), k - len(picks))
        picks |= dict.fromkeys([*clear, *spare])
    return list(picks)[:k]


def shortlist(
    query: Query, points: TargetPoints, first: list[int], batch: int = BATCH
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`first` and the likeliest views that surfels list, oldest first, with their best `Evidence.weigh`."""
    index, views = query.index, np.array(first, np.int64)
    frames, evidence = index.frames_of(views)[0], Evidence(points.starts)
    compared, (apart, unlike) = points.compare(frames), query.unlikeness(frames)
    evidence.add(
        *(points.compare(frames) if points.see_past(compared[0], apart) else compared), apart, unlike
    )
    listed, ballots = points.listed_views()
    waiting = query.allowed[listed] & (listed != views[:, None]).all(0)
    for _ in range(ROUNDS):
        if not len(rest := np.flatnonzero(waiting)):
            break
        weights = np.repeat(1 / (1.0 + evidence.sightings) ** 2, SLOTS)  # rarely seen points weigh most
        best = rest[smallest(-np.bincount(ballots, weights)[rest], batch)]
        waiting[best], views = False, np.concatenate([views, listed[best]])
        frames = index.frames_of(listed[best])[0]
        evidence.add(*points.compare(frames), *query.unlikeness(frames))
    saw, worth = evidence.weigh()
    if len(saw) > len(views):
        starts = index.frames_of(views)[1][1:]
        saw, worth = (np.array([rows.max(0) for rows in np.split(part, starts)]) for part in (saw, worth))
    order = np.argsort(views)
    return views[order], saw[order], worth[order]


def copied(index: Index, views: np.ndarray, saw: np.ndarray) -> np.ndarray | None:
    """For each of `views` and each point, whether it can only hold a copy. None if all the views are real."""
    frames = index.starts[views].astype(np.int32)
    if not (generated := index.eyes["generated"][frames]).any():
        return None
    return (frames * generated)[:, None] > frames[saw.argmax(0)] + VISIT


def first_seen(saw: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """For each row, the worth of the columns that no earlier row saw."""
    rows, columns = saw.argmax(0), np.arange(saw.shape[1])
    return np.bincount(rows, worth[rows, columns] * saw[rows, columns], len(saw)).astype(float)


def choose(worth: np.ndarray, bonus: np.ndarray, k: int, min_gain: float) -> np.ndarray:
    """Rows with a high sum of their bonuses and of each column's best; NONE where no row gains enough.

    Picks greedily, then reconsiders each pick given the others. Of equal rows the first wins.
    """
    picks, gains = np.full(k, NONE), np.empty(len(worth))
    for turn in range(2 * k):
        picks[turn % k] = NONE
        taken = picks[picks != NONE]
        _gains(worth, worth[taken].max(0, initial=0), gains)
        gains += bonus
        gains[taken] = 0
        if gains.max(initial=0) > min_gain:
            picks[turn % k] = gains.argmax()
    return picks


@kernel
def _gains(worth: np.ndarray, best: np.ndarray, gains: np.ndarray) -> None:
    """For each row, by how much it exceeds `best`, summed over the columns."""
    for row in range(len(worth)):
        total = np.int32(0)
        for i in range(len(best)):
            total = np.int32(total + max(worth[row, i], best[i]) - best[i])
        gains[row] = total
