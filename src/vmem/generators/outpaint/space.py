"""What the references say of the space before a camera: where it is empty, and where it is shut off."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.generators.outpaint.framing import wide
from vmem.generators.outpaint.walls import crossings, walls_of
from vmem.geometry import SKY
from vmem.rendering import tiles
from vmem.rendering.canvas import Canvas
from vmem.rendering.source import source_of
from vmem.view import View

_OUTLINE = 5  # pixels across, within which an outline may have shifted from copy to copy
_BEHIND = 1.15  # how much further than a wall or a surface's back something must be, to be hidden by it
_CELLS = 48  # along the shorter side, of the rays that are tried against walls
_NEARBY = 0.25, 0.6  # shares of a point's depth: for a generated view, and for a real photo
_MOST_PUSHES = 60  # each by the factor `tiles.EDGE`


class Space:
    """Views from the camera's own spot say nothing here, because it sees all that they saw."""

    def __init__(self, views: Sequence[View], camera: Camera) -> None:
        self.camera, self.views = camera, views
        self.elsewhere = [view for view in views if not np.allclose(view.camera.position, camera.position)]
        self.backs = self._backs()
        """The nearness of surfaces that were seen only from their other side, and 0 where there is none."""

    def hide(self, canvas: Canvas, painting: View | None = None) -> None:
        """Makes holes where the canvas shows things through the back of a surface, or through a wall."""
        canvas.nearness[wide(self.backs > _BEHIND * canvas.nearness)] = 0
        views = [*self.views, painting] if painting else self.views
        canvas.nearness[self.behind_walls(canvas, views, views)] = 0

    def behind_walls(self, canvas: Canvas, walled: Sequence[View], witnesses: Sequence[View]) -> np.ndarray:
        """The drawn pixels behind the walls of `walled`, wherever no witness has seen through those.

        What a view has seen from nearby stays, so a guess never takes it away on a short move.
        """
        if not self.elsewhere:
            return np.zeros(self.camera.shape, bool)
        width, height = (max(1, side * _CELLS // min(self.camera.shape)) for side in self.camera.shape[::-1])
        grid = self.camera.resized(width, height)
        nearness = cv2.resize(canvas.nearness, (width, height), interpolation=cv2.INTER_NEAREST_EXACT).ravel()
        rays = grid.rays().reshape(-1, 3)
        walls = crossings(np.concatenate([view.derived(walls_of) for view in walled]), grid, rays)
        wall, ray = np.nonzero((walls > _BEHIND * nearness) & (nearness > 0))
        stands = ~_seen_through(witnesses, grid.position + rays[ray] / walls[wall, ray, None])
        stands &= ~_seen_nearby(self.views, grid.position + rays[ray] / nearness[ray, None], grid.position)
        front = np.zeros(grid.shape, np.float32)
        np.maximum.at(front.reshape(-1), ray[stands], walls[wall, ray][stands])
        front = cv2.dilate(front * wide(front > 0), None)
        front = cv2.resize(front, self.camera.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return (front > _BEHIND * canvas.nearness) & ~canvas.holes

    def allowed(self, depth: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """`depth`, with `holes` before any back, and pushed away until they hide nothing that was seen."""
        depth = np.divide(1, self.backs, out=depth.copy(), where=holes & (self.backs * depth > 1))
        if not self.elsewhere:
            return depth
        rays, z = self.camera.rays()[holes], depth[holes]
        moving = np.flatnonzero(z != SKY)
        for _ in range(_MOST_PUSHES):
            points = self.camera.position + rays[moving] * z[moving, None]
            if not len(moving := moving[_seen_through(self.elsewhere, points)]):
                break
            z[moving] *= tiles.EDGE
        depth[holes] = z
        return depth

    def _backs(self) -> np.ndarray:
        camera = self.camera
        layer = np.zeros((camera.height + 2, camera.width + 2), np.float32)
        mirror = np.array([[-1.0, 0, camera.width], [0, 1, 0], [0, 0, 1]])  # in which only backs are drawn
        for view in self.elsewhere:
            focal = view.camera.intrinsics[0, 0]
            parallax = focal * np.linalg.norm(camera.position - view.camera.position)
            transfer, zoom = mirror @ view.camera.transfer(camera), camera.intrinsics[0, 0] / focal
            tiles.draw(source_of(view).tiles, transfer, zoom, parallax, -1, -1, layer)
        backs = tiles.close_cracks(layer)[:, ::-1]
        if (drawn := backs > 0).any():
            points = camera.position + camera.rays()[drawn] / backs[drawn, None]
            backs[drawn] *= ~_seen_through(self.views, points)
        return backs


def _seen_through(views: Sequence[View], points: np.ndarray) -> np.ndarray:
    through = np.zeros(len(points), bool)
    for view, inside, cells, z in _in_frames(views, points):
        through[inside] |= z * tiles.EDGE < view.derived(_nearest_around)[cells]
    return through


def _seen_nearby(views: Sequence[View], points: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Which points a view has seen from a spot that is near `eye`, for their distance."""
    seen = np.zeros(len(points), bool)
    for view, inside, cells, z in _in_frames(views, points):
        is_near = np.linalg.norm(view.camera.position - eye) < _NEARBY[view.is_photo] * z
        seen[inside] |= is_near & (z < _BEHIND * view.depth[cells])
    return seen


def _in_frames(
    views: Sequence[View], points: np.ndarray
) -> Iterator[tuple[View, np.ndarray, tuple[np.ndarray, ...], np.ndarray]]:
    """Each view that has any of the points in its frame: which those are, their pixels, and their depths."""
    for view in views:
        pixels, z = view.camera.project(points)
        inside = (z > 0) & ((pixels >= 0) & (pixels < view.camera.shape[::-1])).all(axis=1)
        if inside.any():
            yield view, inside, tuple(pixels[inside].astype(int).T[::-1]), z[inside]


def _nearest_around(view: View) -> np.ndarray:
    return cv2.erode(view.depth, np.ones((_OUTLINE, _OUTLINE), np.uint8))
