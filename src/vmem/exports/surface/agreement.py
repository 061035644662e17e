"""Makes the views of a survey agree, where they do not already: in depth, in colour and on what is empty."""

import cv2
import numpy as np

from vmem.camera import pose_distance
from vmem.exports.surface.survey import Sighting, Survey
from vmem.exports.surface.volume import REACH
from vmem.rendering.threads import each
from vmem.rendering.tiles import EDGE

_NEIGHBOURS = 16  # that each view is compared with
_CANDIDATES = 128  # the views nearest in pose, and as many from all over the scene
_SAMPLE = 24  # views on which the disagreement of a scene is measured
_MATCH = 0.2  # the largest relative difference in depth that counts as an error, and not as another surface
_SAMPLING = 0.1  # of the range of depth in a cell: the error that comes of comparing coarse maps
_EXACT = 0.001  # views whose depths agree to this share need no averaging
_COMPLETE = 0.97  # unless less than this share of their depth is known


class Agreement:
    def __init__(self, survey: Survey) -> None:
        self.survey, views = survey, range(len(survey.views))
        self._poses = np.array([camera.pose for camera in survey.cameras])
        self.neighbours = list(each(self._neighbours, views))
        # A view drawn by reprojection has the depth of its references, so it says nothing about their errors.
        original = np.flatnonzero(~survey.is_reprojected)
        errors = np.concatenate([[], *each(self._errors, original[:: len(original) // _SAMPLE + 1].tolist())])
        self.noise = float(np.median(errors)) if errors.size else 0.0
        """The typical relative difference between two views' depths of one point."""
        self.is_exact = not errors.size or (
            self.noise < _EXACT and (survey.trust[original] == 1).mean() > _COMPLETE
        )
        self.tolerance = max(EDGE, 1 + 5 * self.noise)
        """Two nearnesses within this ratio are of one surface."""
        if self.is_exact:
            self.limit = np.array(list(each(self._limit, views)))
        else:
            self.limit = np.full_like(survey.middle, 1.2 / (REACH * survey.distance))
        """For each cell, the nearness from which it is left out, as seen to be empty or in the volume."""

    def matches(self, seen: Sighting) -> np.ndarray:
        near, far = self.survey.near.take(seen.cell), self.survey.far.take(seen.cell)
        return (
            (seen.zoom > 0) & (seen.nearness < near * self.tolerance) & (far < seen.nearness * self.tolerance)
        )

    def sees_past(self, seen: Sighting) -> np.ndarray:
        return (seen.zoom > 0) & (seen.nearness > self.survey.near.take(seen.cell) * self.tolerance)

    def _neighbours(self, index: int) -> np.ndarray:
        """Views that overlap this one. They are drawn by lot, as the closest would share its errors."""
        count = len(self._poses)
        closest = np.argsort(pose_distance(self._poses, self._poses[index], self.survey.distance))
        others = np.setdiff1d([*closest[:_CANDIDATES], *range(0, count, count // _CANDIDATES + 1)], index)
        overlap = self.survey.overlap(index, others)
        lots = overlap / np.random.default_rng(index).exponential(size=len(others))
        return others[np.argsort(-lots)[: min(_NEIGHBOURS, np.count_nonzero(overlap))]]

    def _errors(self, index: int) -> np.ndarray:
        """The relative differences between a view's depth and its neighbours', where both are clear."""
        survey, others = self.survey, self.neighbours[index]
        others = others[~survey.is_reprojected[others]]
        seen = survey.sight(index, others, survey.middle[index])
        theirs = [
            cv2.remap(
                survey.middle[other], x - 0.5, y - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            for other, x, y in zip(others, seen.x[:, None], seen.y[:, None], strict=True)
        ]
        errors = np.abs(np.reshape(theirs, seen.cell.shape) / seen.nearness - 1)
        measured = (survey.trust.take(seen.cell) == 1) & (survey.trust[index].ravel() == 1)
        solid = ~survey.is_sky(survey.middle[index]).ravel()
        sampling = _SAMPLING * ((survey.near[index] - survey.far[index]) / survey.middle[index]).ravel()
        return np.maximum(errors - sampling, 0)[(seen.zoom > 0) & measured & solid & (errors < _MATCH)]

    def _limit(self, index: int) -> np.ndarray:
        survey, (far, near) = self.survey, self.survey.sides(index)

        def is_outvoted(nearness: np.ndarray, cells: np.ndarray | slice) -> np.ndarray:
            seen = survey.sight(index, self.neighbours[index], nearness, cells)
            votes = self.sees_past(seen).astype(np.float32) - self.matches(seen)
            return (votes * survey.trust.take(seen.cell)).sum(axis=0) > survey.trust[index].ravel()[cells]

        limit, cells = (
            np.full(survey.shape, np.inf, np.float32),
            np.flatnonzero(is_outvoted(near, slice(None))),
        )
        limit.flat[cells] = np.where(is_outvoted(far, cells), 0, far.take(cells) * self.tolerance)
        return limit
