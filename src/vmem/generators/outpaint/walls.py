"""The walls in a view, which are taken to go on where no view has looked."""

import numpy as np

from vmem.camera import Camera
from vmem.geometry.join import inverse_of, planes
from vmem.view import View

_CELLS = 32  # along the shorter side
_UPRIGHT = 0.2  # the sine of the lean, below which a plane may be a wall
_SHAPE = 0.5  # a wall's least width over its height. A narrower plane is a cupboard or a pillar
_REACH = 1.0  # how far a wall goes on past what was seen of it, in multiples of that width or height


def walls_of(view: View) -> np.ndarray:
    """(N, 3, 3): the middle of each wall, and the vectors from there to its side and its foot."""
    step = max(1, min(view.camera.shape) // _CELLS)
    cells = np.s_[step // 2 :: step, step // 2 :: step]
    depth, rays = view.depth[cells].astype(float), view.camera.rays()[cells]
    walls = [np.empty((0, 3, 3))]
    if min(depth.shape) < 3:
        return walls[0]
    labels, vectors = planes(inverse_of(depth), rays)
    for label, vector in enumerate(vectors, 1):
        normal = vector / np.linalg.norm(vector)
        if abs(normal @ view.down) > _UPRIGHT:
            continue
        along = np.cross(view.down, normal)
        axes = np.array([along, np.cross(normal, along)]) / np.linalg.norm(along)
        on = rays.reshape(-1, 3)[labels == label]
        low, high = np.quantile(on / (on @ vector)[:, None] @ axes.T, (0.02, 0.98), axis=0)
        (width, height), is_above_the_eye = high - low, low[1] < 0
        if is_above_the_eye and width > _SHAPE * height > 0:
            middle = view.camera.position + vector / (vector @ vector) + (low + high) / 2 @ axes
            walls.append(np.array([[middle, *((0.5 + _REACH) * (high - low)[:, None] * axes)]]))
    return np.concatenate(walls)


def crossings(walls: np.ndarray, camera: Camera, rays: np.ndarray) -> np.ndarray:
    """(walls, rays): the nearness at which each ray from `camera` meets each wall, or 0."""
    offsets, sides = walls[:, 0] - camera.position, walls[:, 1:]
    normals = np.cross(sides[:, 0], sides[:, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        depth = (offsets * normals).sum(axis=1)[:, None] / (normals @ rays.T)
        sides = sides / np.square(sides).sum(axis=2, keepdims=True)
        within = np.abs(depth[:, None] * (sides @ rays.T) - sides @ offsets[..., None]).max(axis=1) < 1
    return np.divide(1, depth, out=np.zeros_like(depth), where=within & (depth > 0))
