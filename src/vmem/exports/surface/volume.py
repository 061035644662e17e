"""Averages views that disagree into one coloured mesh, by way of a truncated signed distance field.

Its voxels are cubes around the cameras, and grow with the distance from them along each axis.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vmem.camera import Camera
from vmem.exports.surface.survey import Survey, lift
from vmem.rendering.kernel import inline, kernel
from vmem.rendering.threads import each

REACH = 10.0
"""How far from a camera the volume goes, in units of the scene's distance."""
RIM = 0.05
"""The share of its size by which a view is continued past its borders, so that the mesh fills it."""

_VOXELS = 8_000_000
_FINEST = 0.7  # the smallest voxel, in cells of the survey at the scene's distance
_AROUND = 0.7  # of the scene's distance from the cameras: where voxels begin to grow
_BAND = 2.0  # voxels behind a surface that count as inside it
_NOISY_BAND = 3.0  # and this many times the noise in its depth
_GRAZING = 0.25  # the cosine below which a surface counts as no more slanted
_RIM_TRUST = 0.02
_BLOCK = 8  # voxels along a side of the cubes that are skipped when out of sight
_SPECK = 200  # vertices below which a loose piece is noise


class Mesh(NamedTuple):
    vertices: np.ndarray
    colours: np.ndarray
    triangles: np.ndarray


def fuse(survey: Survey, upright: np.ndarray, noise: float) -> Mesh:
    """The mesh is in the axes that `upright` leads to, as a room is smallest in those."""
    cameras = [camera.at(upright @ camera.pose) for camera in survey.cameras]
    places = _grid(survey, cameras)
    sizes = tuple(np.gradient(along) for along in places)
    field = np.zeros([len(along) for along in places], np.float32)
    colours = np.zeros((*field.shape, 4), np.float32)  # premultiplied by the last
    drops = np.linalg.inv([lift(camera) for camera in cameras]).astype(np.float32)
    eyes = np.array([camera.position for camera in cameras], np.float32)
    cells = np.array(list(each(lambda index: _planes(survey, index), range(len(cameras)))))

    def fill(x: int) -> None:
        slab = np.s_[x : x + _BLOCK]
        grid = (places[0][slab], *places[1:]), (sizes[0][slab], *sizes[1:])
        _integrate(*grid, drops, eyes, cells, survey.colour, _NOISY_BAND * noise, field[slab], colours[slab])

    list(each(fill, range(0, len(field), _BLOCK)))
    return _surface_net(field, colours, places)


def _grid(survey: Survey, cameras: list[Camera]) -> tuple[np.ndarray, ...]:
    """Where the voxels are along each axis."""
    unit, eyes = survey.distance, np.array([camera.position for camera in cameras])
    ends = [eyes]
    for camera, nearness in zip(cameras, survey.middle, strict=True):
        points = camera.unproject(1 / nearness)[nearness * REACH * unit > 1]
        ends += [np.array([[axis.min(), axis.max()] for axis in points.T]).T] if len(points) else []
    sides = np.array([[-unit], [unit]])
    outer = np.quantile(np.concatenate(ends), [0, 1], axis=0) + 0.3 * sides
    inner = np.quantile(eyes, [0, 1], axis=0) + _AROUND * sides
    beyond = outer - outer.clip(*inner)
    low, high = outer - beyond + np.sign(beyond) * unit * np.log1p(np.abs(beyond) / unit)
    voxel = max(np.cbrt(np.prod(high - low) / _VOXELS), _FINEST * unit / cameras[0].intrinsics[0, 0])
    places = []
    for start, end, limits in zip(low, high, inner.T, strict=True):
        even = start + voxel * np.arange(math.ceil((end - start) / voxel / _BLOCK) * _BLOCK)
        beyond = even - even.clip(*limits)
        places.append(
            (even - beyond + np.sign(beyond) * unit * np.expm1(np.abs(beyond) / unit)).astype(np.float32)
        )
    return tuple(places)


def _planes(survey: Survey, index: int) -> np.ndarray:
    """For each cell: its nearness, the slopes of that, the cosine of its slant, and its trust."""
    camera, nearness = survey.cameras[index], survey.middle[index]
    (fx, _, _), (_, fy, _), _ = camera.intrinsics.tolist()
    across, down = survey.slopes[index]
    facing = np.maximum(nearness / np.sqrt(nearness**2 + (across * fx) ** 2 + (down * fy) ** 2), _GRAZING)
    return np.stack([nearness, across, down, facing, survey.trust[index]], axis=-1)


@inline
def project(m: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@inline
def sides_within(u: float, v: float, w: float, columns: int, rows: int) -> int:
    """A bit for each side of a picture with its rim that a projected point is within. All four make 15."""
    low, high = -RIM * w, (1 + RIM) * w
    return (u > low * columns) + 2 * (u < high * columns) + 4 * (v > low * rows) + 8 * (v < high * rows)


@kernel
def _integrate(
    places: tuple,
    sizes: tuple,
    drops: np.ndarray,
    eyes: np.ndarray,
    cells: np.ndarray,
    pictures: np.ndarray,
    noise: float,
    field: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Fills a slab of the field, a block thick. It is positive in front of a surface, and 0 where unseen."""
    (xs, ys, zs), (widths, heights, lengths), (rows, columns) = places, sizes, cells.shape[1:3]
    weights = np.zeros(field.shape, np.float32)
    for top in range(0, len(ys), _BLOCK):
        for front in range(0, len(zs), _BLOCK):
            for view in range(len(cells)):
                m, sides, last = drops[view], 0, _BLOCK - 1
                for corner in range(8):
                    i, j, k = (
                        (corner & 1) * last,
                        top + (corner >> 1 & 1) * last,
                        front + (corner >> 2) * last,
                    )
                    u, v, w = project(m, xs[i], ys[j], zs[k])
                    sides |= sides_within(u, v, w, columns, rows)
                for voxel in range(_BLOCK**3 if sides == 15 else 0):
                    i, j, k = voxel // _BLOCK**2, top + voxel // _BLOCK % _BLOCK, front + voxel % _BLOCK
                    u, v, w = project(m, xs[i], ys[j], zs[k])
                    if sides_within(u, v, w, columns, rows) != 15:
                        continue
                    u, v = u / w, v / w
                    row, column = min(max(int(v), 0), rows - 1), min(max(int(u), 0), columns - 1)
                    cell = cells[view, row, column]
                    if w * cell[0] > 2:
                        continue
                    nearness = max(
                        cell[0] + cell[1] * (u - column - 0.5) + cell[2] * (v - row - 0.5), cell[0] / 2
                    )
                    x, y, z = xs[i] - eyes[view, 0], ys[j] - eyes[view, 1], zs[k] - eyes[view, 2]
                    step = math.sqrt((x * widths[i]) ** 2 + (y * heights[j]) ** 2 + (z * lengths[k]) ** 2)
                    ahead = (
                        (1 / (nearness * w) - 1) * cell[3] / (_BAND * step / (x * x + y * y + z * z) + noise)
                    )
                    if ahead <= -1:
                        continue
                    trust = cell[4] * (1.0 if 0 < u < columns and 0 < v < rows else _RIM_TRUST)
                    weight = trust * cell[3] * min(1.0, 2 + 2 * ahead)
                    weights[i, j, k] += weight
                    field[i, j, k] += (min(ahead, 1.0) - field[i, j, k]) * weight / weights[i, j, k]
                    # A voxel that this view saw only in front of something else has no colour but that one's.
                    weight = math.sqrt(trust) * cell[3] * max(1 - abs(ahead), 1e-4) / w
                    for channel in range(3):
                        colours[i, j, k, channel] += weight * pictures[view, row, column, channel]
                    colours[i, j, k, 3] += weight


def _surface_net(field: np.ndarray, colours: np.ndarray, places: tuple[np.ndarray, ...]) -> Mesh:
    """A quad across each edge along which the field changes sign, with a corner in each cube there."""
    strides, inner = np.array(field.strides) // field.itemsize, np.s_[1:-1, 1:-1, 1:-1]
    cubes, crossings = [], []
    for axis in range(3):
        changes = np.zeros(field.shape, bool)
        changes[inner] = field[inner] * np.roll(field, -1, axis)[inner] < 0
        start = np.flatnonzero(changes)
        end, a, b = start + strides[axis], strides[axis - 2], strides[axis - 1]
        share = field.take(start) / (field.take(start) - field.take(end))
        points = np.column_stack(
            [
                np.interp(index + share * (along == axis), np.arange(len(places[along])), places[along])
                for along, index in enumerate(np.unravel_index(start, field.shape))
            ]
        )
        sums = (
            colours.reshape(-1, 4)[start] * (1 - share[:, None])
            + colours.reshape(-1, 4)[end] * share[:, None]
        )
        crossings.append(np.column_stack([points, sums[:, :3] / sums[:, 3:]]))
        cubes.append(
            start[:, None] - np.where(field.take(start)[:, None] < 0, [0, a, a + b, b], [0, b, a + b, a])
        )
    _, quads, counts = np.unique(np.concatenate(cubes), return_inverse=True, return_counts=True)
    quads = quads.reshape(-1, 4)
    touching = coo_array(
        (np.ones(quads.size), (quads.ravel(), np.arange(quads.size) // 4)), (len(counts), len(quads))
    )
    means = (touching @ np.concatenate(crossings) / counts[:, None]).astype(np.float32)
    _, pieces = connected_components(touching @ touching.T)
    quads = quads[np.bincount(pieces)[pieces[quads[:, 0]]] >= min(_SPECK, len(counts) // 100)]
    return Mesh(
        means[:, :3].copy(), means[:, 3:], quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.int32)
    )
