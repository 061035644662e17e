"""Turns the head's coarse, soft cells into depth whose planes are flat and whose edges are the photo's."""

import math
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.linalg import solveh_banded
from scipy.special import expit

from vmem.camera import Camera
from vmem.geometry import SKY
from vmem.rendering.kernel import in_bands, kernel

_ANCHOR = 0.04  # the pull of the head's depth, against 1 for its normals
_STEP = 0.03  # a relative difference of depth above which neighbours begin to be two surfaces
_COLOUR = 20.0  # the same for colour, out of 255
_PARALLEL, _NEAR = 0.95, 0.1  # a cell is on a plane within this cosine and this relative depth
_SURE = 2.5  # a logit
_GRAZING = 0.1  # the cosine between ray and normal at which the normal is half trusted
_COLOUR_LINK, _LEAST_LINK = (
    0.3,
    0.01,
)  # how firmly neighbours of one colour, and any neighbours, hold together
_ANNEALING = 3, 2, 1.5, 1, 1, 1  # multiples of `_STEP`, one for each round of the solve
_PLANE_LINK, _PLANE_ANCHOR = 10, 0.2  # as the links and `_ANCHOR`, for cells on a fitted plane
_MAX_PLANES, _MIN_PLANE = 10, 0.02  # the second is a share of the image
_ZERO: Any = np.float32(0)  # keeps a kernel's sum in single precision
_SEED_SPACING = 13  # cells between those that are tried as a plane's start


def refine(image: np.ndarray, cells: np.ndarray, stretch: float) -> np.ndarray:
    """Float32 depth at the image's size, from the output of `Head` and the lens's `stretch`."""
    photo = Image.fromarray(image)

    def guide(size: tuple[int, int]) -> np.ndarray:
        return np.array(photo.resize(size, Image.Resampling.BOX), np.float32)

    # A doubtful patch of sky, as on glass or pale leaves, would tear a hole: some part of it must be sure.
    sky = ndimage.binary_propagation(cells[4] > _SURE, mask=cells[4] > 0)
    colours = guide(cells.shape[:0:-1])
    depth = np.minimum(stretch * np.exp(integrate(cells, colours, ~sky.ravel())), SKY / 3)
    inverse = np.where(sky, 1 / SKY, 1 / depth).astype(np.float32)
    levels = max(1, round(math.log2(photo.width / sky.shape[1])))
    for level in reversed(range(levels)):
        finer = guide((max(1, photo.width >> level), max(1, photo.height >> level)))
        inverse, colours = enlarge(inverse, colours, finer), finer
        if level == 1:  # Specks that only happen to have a surface's colour would float beside it.
            inverse = cv2.medianBlur(inverse, 5)
    return np.where(inverse > 1.5 / SKY, 1 / inverse, np.float32(SKY))


def integrate(cells: np.ndarray, colours: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Log depth that keeps near the head's, but follows its normals, which are far steadier on a plane.

    Reweighted least squares: neighbours that cannot agree are let go, so that a ramp gathers into a step.
    """
    _, rows, columns = cells.shape
    index = np.arange(rows * columns).reshape(rows, columns)
    i = np.concatenate([index[:, :-1].ravel(), index[:-1].ravel()])
    j = np.concatenate([index[:, 1:].ravel(), index[1:].ravel()])
    values, colours = cells.reshape(len(cells), -1).astype(float), colours.reshape(-1, 3)
    rough, normals, flat = values[0], values[1:4].T, expit(values[5])
    rays = Camera.from_fov(columns, rows).rays().reshape(-1, 3)

    normal = normals[i] + normals[j]
    normal /= np.linalg.norm(normal, axis=1, keepdims=True) + 1e-9
    a, b = (np.maximum((normal * rays[end]).sum(1), 0.02) for end in (i, j))
    trust = a * b / (a * b + _GRAZING**2)
    wanted = trust * np.log(a / b) + (1 - trust) * (rough[j] - rough[i])
    plane = np.minimum(flat[i], flat[j])
    alike = np.exp(-np.linalg.norm(colours[i] - colours[j], axis=1) / _COLOUR)
    strength = (plane**2 + _COLOUR_LINK * alike + _LEAST_LINK) * solid[i] * solid[j]

    def solve(weight: np.ndarray, wanted: np.ndarray, pull: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        count, flow = len(rough), weight * wanted
        bands = np.zeros((columns + 1, count), order="F")
        bands[0] = pull + np.bincount(i, weight, count) + np.bincount(j, weight, count)
        bands[j - i, i] = -weight
        aims = pull * anchor + np.bincount(j, flow, count) - np.bincount(i, flow, count)
        return solveh_banded(bands, aims, overwrite_ab=True, lower=True, check_finite=False)

    depth, pull = rough, np.full(len(rough), _ANCHOR)
    for step in _STEP * np.array(_ANNEALING):
        weight = strength / (1 + ((depth[j] - depth[i] - wanted) / step) ** 2)
        depth = solve(weight, wanted, pull, rough)

    # Put the large planes right, and let what stands on them follow.
    labels, fitted = planes(depth, normals, rays, (solid & (flat > 0.5)).reshape(rows, columns))
    together = (labels[i] == labels[j]) & (labels[i] > 0)
    wanted = np.where(together, fitted[j] - fitted[i], depth[j] - depth[i])
    depth = solve(
        np.where(together, _PLANE_LINK, weight), wanted, np.where(labels > 0, _PLANE_ANCHOR, pull), fitted
    )
    return depth.reshape(rows, columns)


def planes(
    log_depth: np.ndarray, normals: np.ndarray, rays: np.ndarray, flat: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Large planes among the `flat` cells: a label from 1 for each, and log depth put on them."""
    inverse, fitted, free = np.exp(-log_depth), log_depth.copy(), flat.flatten()
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)
    labels, least = np.zeros(len(free), int), _MIN_PLANE * len(free)
    facings, places = (np.ascontiguousarray(a, np.float32) for a in (normals.T, rays.T / inverse))

    def fitting(normal: np.ndarray, plane: np.ndarray) -> np.ndarray:
        return (
            free
            & (normal.astype(np.float32) @ facings > _PARALLEL)
            & (np.abs(plane.astype(np.float32) @ places - 1) < _NEAR)
        )

    for label in range(1, _MAX_PLANES + 1):
        if free.sum() < least:
            break
        seeds = np.flatnonzero(free)[::_SEED_SPACING]
        facing = np.maximum((normals[seeds] * rays[seeds]).sum(1), 1e-3)
        support = fitting(normals[seeds], normals[seeds] * (inverse[seeds] / facing)[:, None])
        members = first = support[support.sum(1).argmax()]
        for _ in range(4):
            if members.sum() < least / 2:
                break
            plane = np.linalg.lstsq(rays[members] / inverse[members, None], np.ones(members.sum()))[0]
            normal = normals[members].mean(0)
            parts = ndimage.label(fitting(normal / np.linalg.norm(normal), plane).reshape(flat.shape))[
                0
            ].ravel()
            members = (parts > 0) & (np.bincount(parts)[parts] >= least)
        if members.sum() >= least:
            labels[members], fitted[members] = label, -np.log(rays[members] @ plane)
        free &= ~(members | first)
    return labels, fitted


def enlarge(inverse: np.ndarray, colours: np.ndarray, finer: np.ndarray) -> np.ndarray:
    """Inverse depth at the size of `finer`. Colour only chooses between surfaces, so it leaves no bumps."""
    p = np.pad(inverse, 1, "reflect", reflect_type="odd")
    before = np.stack([inverse - p[:-2, 1:-1], inverse - p[1:-1, :-2]], -1)
    after = np.stack([p[2:, 1:-1] - inverse, p[1:-1, 2:] - inverse], -1)
    # The gentler of the two differences, so that no slope reaches across an edge.
    slopes = np.clip(0, np.minimum(before, after), np.maximum(before, after))
    bends = np.abs(after - before)
    is_edge = (
        cv2.dilate((bends[..., 0] + bends[..., 1] > _STEP * inverse).view(np.uint8), np.ones((5, 5))) > 0
    )
    out = np.empty(finer.shape[:2], np.float32)
    in_bands(
        lambda first, last: _choose(inverse, slopes, is_edge, colours, finer, first, last, out), len(out)
    )
    return out


@kernel
def _choose(
    inverse: np.ndarray,
    slopes: np.ndarray,
    is_edge: np.ndarray,
    colours: np.ndarray,
    finer: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """Nearby coarse pixels offer their planes. The weighted median picks a surface, which is averaged."""
    (rows, columns), (height, width, _) = inverse.shape, finer.shape
    offers, near, votes = np.empty(36, np.float32), np.empty(36, np.float32), np.empty(36, np.float32)
    for row in range(first, last):
        y = (row + 0.5) * rows / height - 0.5
        for column in range(width):
            x = (column + 0.5) * columns / width - 0.5
            count, low, high = 0, 1e30, 0.0
            top, left = math.floor(y), math.floor(x)
            reach = 2 * is_edge[max(top, 0), max(left, 0)]  # within one surface, four offers are enough
            for r in range(max(0, top - reach), min(rows, top + 2 + reach)):
                for c in range(max(0, left - reach), min(columns, left + 2 + reach)):
                    offer = inverse[r, c] + slopes[r, c, 0] * (y - r) + slopes[r, c, 1] * (x - c)
                    offer = max(offer, inverse[r, c] / 2)
                    low, high = min(low, offer), max(high, offer)
                    closeness = max(0.0, 1 - ((y - r) ** 2 + (x - c) ** 2) / 10)
                    unlike = 0.0
                    for channel in range(3):
                        unlike += (colours[r, c, channel] - finer[row, column, channel]) ** 2
                    offers[count], near[count] = offer, closeness**4 + 1e-9
                    votes[count] = closeness / (1 + unlike / _COLOUR**2) ** 2
                    count += 1
            chosen = low
            if high > low * (1 + 2 * _STEP):
                least = 1e30
                for a in range(count):
                    cost = _ZERO
                    for b in range(count):
                        cost += votes[b] * abs(offers[a] - offers[b])
                    if cost < least:
                        least, chosen = cost, offers[a]
            total, weights = 0.0, 0.0
            for a in range(count):
                weight = near[a] * (abs(offers[a] - chosen) <= 2 * _STEP * chosen)
                total, weights = total + weight * offers[a], weights + weight
            out[row, column] = total / weights if weights > 0 else chosen
