"""Completes a depth map from an estimate, so that the new depth meets the known depth without a step.

The unknown is a gain on the estimate's inverse depth, solved on a coarse grid. It varies smoothly along a
surface and freely across an edge. Each large plane of the estimate stays a plane, so a wall or floor that is
partly known goes on exactly as it began.
"""

import sys
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from vmem.camera import Camera
from vmem.geometry import SKY, refine
from vmem.geometry.cues import unit
from vmem.geometry.fit import fit_scale, scaled, solid
from vmem.view import stored_depth

_CELLS = 64  # along the shorter side of the grid
_EDGE = 0.02  # the relative break in the estimate at which neighbours are half independent
_FLAT = 0.01  # the relative bend below which a cell may lie on a plane
_GRAZING, _RAMP = 0.15, 0.06  # a surface under this cosine, and narrower than this share, is a blurred edge
_LEVEL = 0.85  # the cosine between a normal and gravity above which a surface may be floor or ceiling
_LEVEL_RANGE = 0.7, 3  # and the shares of their distance at which it must lie, which leaves tables alone
_FITTED_LEVEL = 0.9  # the lower share when only the fit gives scale, so that a low seat cannot shift it
_FALSE_SKY = 0.2  # the share of a patch of sky that must be known to be solid
_SNAP = np.radians(15)  # a plane within this angle of level, upright or a wall's direction is made so
_OUTLIERS = 0.2, 0.08, 0.03, 0.03  # the relative errors past which known cells are let go, round by round
_MISMATCH = 0.1  # a relative step at the border that is taken for an edge which the estimate missed
_MOST_PULL, _MOST_GAIN = 2, 4  # the factors by which a given scale, and everything, may overrule the fit
# Weights for each cell, against 1 for a link on a smooth surface and for known depth.
_LEAST_LINK = 1e-4  # holds an object to what surrounds it
_ANCHOR, _FITTED_ANCHOR = 1e-3, 1e-4  # towards a given scale, or a fitted one
_SNAP_WEIGHT, _LEVEL_WEIGHT = 0.3, 1.0
_BLEND = 0.02  # ends the last correction some seven cells from the known depth


class Priors(NamedTuple):
    """What is known of the whole place. It keeps a chain of joins from drifting."""

    wall: np.ndarray | None = None
    """The normal of a wall, to which others are parallel or square."""
    floor: float | None = None
    ceiling: float | None = None
    """Their coordinates along `down`. Nothing lies beyond them."""
    scale: float | None = None
    """The world's units in one of the estimate's, if that is about the same in every picture."""

    @property
    def nbytes(self) -> int:
        """For a scene's cache."""
        return sys.getsizeof(self)


class _Grid(NamedTuple):
    inverse: np.ndarray
    """The estimate's inverse depth, (rows, columns). It is 0 for sky."""
    wanted: np.ndarray
    """The gain of each known cell, and 0 for the others."""
    difference: sparse.csr_array
    """Gives the difference between each pair of neighbours."""
    links: np.ndarray
    """How surely each pair is on one surface."""


def join(
    known: np.ndarray,
    estimate: np.ndarray,
    camera: Camera,
    down: np.ndarray | None = None,
    priors: Priors | None = None,
) -> np.ndarray:
    """`known`, with its zeros taken from `estimate`, which may have any scale.

    Given `down`, in world axes, planes that are nearly level or upright are made so, and `priors` apply.
    """
    given, estimate, priors = stored_depth(known) > 0, stored_depth(estimate), priors or Priors()
    step = max(1, round(min(camera.shape) / _CELLS))
    cells = np.s_[step // 2 :: step, step // 2 :: step]
    sampled = stored_depth(known[cells])
    fitted = fit_scale(solid(sampled), estimate[cells])
    estimate = _without_false_sky(scaled(estimate, fitted or priors.scale or 1.0), known, step)
    if (fitted or priors.scale) and min(sampled.shape) >= 3:
        if down is not None:
            estimate = _sharpened(estimate, camera, down)
        inverse = inverse_of(estimate)
        grid, rays = _grid(inverse[cells].astype(float), sampled), camera.rays()[cells]
        usual = np.clip(fitted / priors.scale, 1 / _MOST_PULL, _MOST_PULL) if fitted and priors.scale else 1.0
        levels = _levels(grid, rays, camera, down, priors)
        gain = _closing(grid, _along_planes(grid, rays, down, priors, usual, levels))
        estimate = scaled(estimate, 1 / _enlarged(gain.reshape(sampled.shape), grid.inverse, inverse, step))
    return np.where(given, known, estimate).astype(np.float32)


def inverse_of(depth: np.ndarray) -> np.ndarray:
    """Inverse depth, which is 0 for sky and where depth is unknown."""
    return np.divide(1, depth, out=np.zeros_like(depth), where=(depth > 0) & (depth != SKY))


def _without_false_sky(estimate: np.ndarray, known: np.ndarray, step: int) -> np.ndarray:
    """A blank ceiling may be taken for sky. Where part of it is known, the rest goes on in that plane."""
    patches, _ = ndimage.label(estimate == SKY)
    is_solid = (known > 0) & (known < SKY)
    whole = np.bincount(patches.ravel())
    sky, seen = (np.bincount(patches[part], minlength=len(whole)) for part in (known >= SKY, is_solid))
    for patch in 1 + np.flatnonzero((seen > np.maximum(sky, _FALSE_SKY * np.maximum(whole, step**2)))[1:]):
        on = patches == patch
        places, fitting = np.insert(np.argwhere(on), 2, 1, axis=1), is_solid[on]
        inverse = 1 / known[on][fitting]
        plane = np.linalg.lstsq(places[fitting], inverse)[0]
        estimate[on] = 1 / np.maximum(places @ plane, inverse.min() / _MOST_GAIN)
    return estimate


def _sharpened(depth: np.ndarray, camera: Camera, down: np.ndarray) -> np.ndarray:
    """Turns ramps into steps. From elsewhere a ramp would hang in the air, and close a doorway."""
    inverse, local = inverse_of(depth), camera.at(np.eye(4))
    x, y, _ = np.moveaxis(local.rays().astype(np.float32), -1, 0)
    below, right = np.gradient(inverse, *(1 / camera.intrinsics.diagonal()[1::-1]))
    normal = right, below, inverse - right * x - below * y
    length = np.sqrt(sum(part * part for part in normal))
    level = sum(part * float(along) for part, along in zip(normal, down @ camera.rotation, strict=True))
    ramps = (inverse < _GRAZING * length * np.sqrt(1 + x * x + y * y)) & (np.abs(level) < _LEVEL * length)
    side = np.ones((1 + 2 * round(_RAMP * min(depth.shape) / 2),) * 2, np.uint8)
    ramps = cv2.morphologyEx((ramps & (inverse > 0)).astype(np.uint8), cv2.MORPH_TOPHAT, side) > 0
    nearest = ndimage.distance_transform_edt(
        ramps | (inverse == 0), return_distances=False, return_indices=True
    )
    return np.where(ramps, depth[*nearest], depth)


def _grid(inverse: np.ndarray, known: np.ndarray) -> _Grid:
    index = np.arange(inverse.size).reshape(inverse.shape)
    i = np.concatenate([index[:, :-1].ravel(), index[:-1].T.ravel()])
    j = np.concatenate([index[:, 1:].ravel(), index[1:].T.ravel()])
    breaks = np.concatenate([_breaks(inverse).ravel(), _breaks(inverse.T).ravel()])
    is_solid = inverse.ravel() > 0
    links = (_LEAST_LINK + 1 / (1 + (breaks / _EDGE) ** 4)) * is_solid[i] * is_solid[j]
    usable = (known > 0) & (known != SKY) & (inverse > 0)
    wanted = np.divide(1, known * inverse, out=np.zeros_like(inverse), where=usable)
    identity = sparse.eye_array(inverse.size, format="csr")
    return _Grid(inverse, wanted.ravel(), identity[j] - identity[i], links)


def _breaks(inverse: np.ndarray) -> np.ndarray:
    """The relative step between neighbours in each row, less what a slope on either side explains."""
    steps = np.diff(inverse, axis=1)
    around = np.pad(steps, ((0, 0), (1, 1)))
    low, high = (pick(pick(around[:, :-2], around[:, 2:]), 0) for pick in (np.minimum, np.maximum))
    slope = np.clip(steps, low, high)
    return (np.abs(steps - slope) + np.abs(slope) / 4) / (np.maximum(inverse[:, 1:], inverse[:, :-1]) + 1e-30)


def _normals(inverse: np.ndarray, rays: np.ndarray) -> np.ndarray:
    points = rays / np.maximum(inverse, 1e-9)[..., None]
    return unit(np.cross(np.gradient(points, axis=1), np.gradient(points, axis=0))).reshape(-1, 3)


def _levels(
    grid: _Grid, rays: np.ndarray, camera: Camera, down: np.ndarray | None, priors: Priors
) -> tuple[np.ndarray, np.ndarray]:
    """The gain that would put each new cell on the floor or ceiling, and whether it seems to be on one."""
    gains = np.zeros(grid.inverse.size)
    if down is None:
        return gains, gains > 0
    drops = (rays @ down * inverse_of(grid.inverse)).ravel()
    for level, sign in (priors.floor, 1), (priors.ceiling, -1):
        if level is not None and sign * (drop := level - camera.position @ down) > 0:
            # Out of doors, or in a taller room, the ceiling is another. So it must go on from a known part.
            is_shown = (np.abs(drops / drop - grid.wanted) < _MISMATCH * grid.wanted).any()
            gains = np.maximum(gains, drops / drop) if sign > 0 or is_shown else gains
    gains *= grid.wanted == 0
    is_level = np.abs(_normals(grid.inverse, rays) @ down) > _LEVEL
    least = _LEVEL_RANGE[0] if priors.scale else _FITTED_LEVEL
    return gains, is_level & (gains > least) & (gains < _LEVEL_RANGE[1])


def _along_planes(
    grid: _Grid,
    rays: np.ndarray,
    down: np.ndarray | None,
    priors: Priors,
    usual: float,
    levels: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """The gains that best fit the known cells, the `levels` and the `usual` gain, and keep planes flat."""
    labels, vectors = planes(grid.inverse, rays)
    rays, free = rays.reshape(-1, 3), labels == 0
    # The unknowns are the gains of the free cells and a new vector for each plane.
    columns = [sparse.eye_array(len(free), format="csc")[:, free]]
    blocks = [sparse.csr_array((free.sum(), free.sum()))]
    for label, plane in enumerate(vectors, 1):
        on, size = labels == label, np.linalg.norm(plane)
        share = np.divide(size, rays @ plane, out=np.zeros(len(on)), where=on)
        columns.append(sparse.csc_array(rays * share[:, None]))
        across = _square_to(plane / size, down, priors.wall)
        blocks.append(sparse.csr_array(_SNAP_WEIGHT * on.sum() * across.T @ across + 1e-9 * np.eye(3)))
    basis, squareness = sparse.hstack(columns, format="csr"), sparse.block_diag(blocks)
    smooth = grid.difference.T @ sparse.diags_array(grid.links) @ grid.difference
    anchor = _ANCHOR if priors.scale else _FITTED_ANCHOR
    gain, (on_level, is_level) = np.full(len(free), usual), levels
    for outlier in _OUTLIERS:
        pull = (grid.wanted > 0) / (1 + ((grid.wanted / gain - 1) / outlier) ** 2) ** 2
        hold = _LEVEL_WEIGHT * (is_level | (on_level > gain))
        matrix = basis.T @ (smooth + sparse.diags_array(pull + hold + anchor)) @ basis + squareness
        aims = basis.T @ (pull * grid.wanted + hold * on_level + anchor * usual)
        gain = np.clip(basis @ spsolve(matrix.tocsc(), aims), 1 / _MOST_GAIN, _MOST_GAIN)
    return gain


def planes(inverse: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """A label from 1 for the cells of each large plane, and its vector: inverse depth is vector · ray."""
    normals = _normals(inverse, rays)
    bends = sum(np.abs(np.gradient(np.gradient(inverse, axis=axis), axis=axis)) for axis in (0, 1))
    flat, rays = bends < _FLAT * inverse, rays.reshape(-1, 3)
    labels, fitted = refine.planes(-np.log(np.maximum(inverse.ravel(), 1e-9)), normals, rays, flat)
    found, labels = np.unique(np.append(labels, 0), return_inverse=True)
    labels = labels[:-1]
    return labels, [
        np.linalg.lstsq(rays[labels == label], np.exp(-fitted[labels == label]))[0]
        for label in range(1, len(found))
    ]


def _square_to(normal: np.ndarray, down: np.ndarray | None, wall: np.ndarray | None) -> np.ndarray:
    """(N, 3) directions in which a plane with nearly this `normal` should have no slope."""
    if down is None:
        return np.empty((0, 3))
    for axis in (down,) if wall is None else (down, wall, np.cross(down, wall)):
        if abs(normal @ axis) > np.cos(_SNAP):
            return np.eye(3) - np.outer(axis, axis)
    return down[None] if abs(normal @ down) < np.sin(_SNAP) else np.empty((0, 3))


def _closing(grid: _Grid, gain: np.ndarray) -> np.ndarray:
    """`gain`, bent near the border so that it ends at the known depth."""
    is_known = grid.wanted > 0
    rest = np.log(np.where(is_known, grid.wanted / gain, 1))
    links = grid.links / (1 + (grid.difference @ rest / _MISMATCH) ** 8)
    smooth = (grid.difference.T @ sparse.diags_array(links) @ grid.difference).tocsr()[~is_known]
    if not is_known.all():
        matrix = smooth[:, ~is_known] + _BLEND * sparse.eye_array(smooth.shape[0])
        rest[~is_known] = spsolve(matrix.tocsc(), -smooth @ rest)
    return gain * np.exp(np.where(np.abs(rest) < 2 * _MISMATCH, rest, 0))


def _enlarged(gain: np.ndarray, coarse: np.ndarray, inverse: np.ndarray, step: int) -> np.ndarray:
    """The gain of each pixel, from those of the four cells around it that are on its surface."""
    total, weights = np.zeros_like(inverse), np.zeros_like(inverse)
    gain, coarse = gain.astype(np.float32), coarse.astype(np.float32)
    around = []
    for pixels, cells in zip(inverse.shape, gain.shape, strict=True):
        at = np.clip((np.arange(pixels, dtype=np.float32) - step // 2) / step, 0, cells - 1)
        first = np.minimum(at.astype(int), cells - 2)
        share = (at - first).astype(np.float32)
        around.append(((first, 1.001 - share), (first + 1, share + 0.001)))
    for rows, by_row in around[0]:
        for columns, by_column in around[1]:
            there = coarse[rows][:, columns]
            unlike = np.square((there - inverse) / (2 * _EDGE * np.maximum(there, inverse) + 1e-30))
            weight = by_row[:, None] * by_column / (1 + unlike * unlike)
            total, weights = total + weight * gain[rows][:, columns], weights + weight
    return total / weights
