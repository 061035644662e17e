"""Gives each triangle of a fused mesh to the view that shows it best, and cuts sheets to match.

A sheet has the mesh's colours, which are averages, and the fine detail of its own view. That hides the
differences in exposure between photos without blurring them.
"""

import heapq
import math

import cv2
import numpy as np
from scipy.sparse import csr_array

from vmem.camera import Camera
from vmem.exports.surface.sheets import Sheet, as_bytes, grown, reduced
from vmem.exports.surface.survey import Survey, lift
from vmem.exports.surface.volume import REACH, Mesh, project, sides_within
from vmem.rendering.kernel import kernel
from vmem.rendering.spread import spread
from vmem.rendering.threads import each

_CANDIDATES = 400  # of a longer scene, only the sharpest view of each stretch gives detail
_BETTER = 1.4  # a later view takes a triangle over if it is this much better, which keeps patches whole
_LEAST = 0.001  # share of the triangles that a view must improve to be used at all
_HIDDEN = 1.05  # a triangle this far behind what a view sees is hidden from it
_AGREES = 0.05  # the relative error at which a view's own depth halves the worth of its picture
_GENERATED = 0.5  # the worth of a generated view against that of a photo
_SPREAD = 3  # rings by which patches are smoothed, and grow into what no view saw
_RETREAT, _RETREATS = 1.25, 5  # a backing that hides something moves this much further, up to this often
_DETAIL = 2.0  # cells of the survey: what is smaller comes from the view itself


class Texturing:
    def __init__(self, survey: Survey, mesh: Mesh, upright: np.ndarray) -> None:
        self.survey, self.mesh, self._upright = survey, mesh, upright
        corners = mesh.triangles.ravel()
        self._corners = csr_array(
            (np.ones(len(corners), np.float32), corners, np.arange(0, len(corners) + 1, 3)),
            (len(mesh.triangles), len(mesh.vertices)),
        )
        self._colours = self._corners @ mesh.colours / 3
        a, b, c = mesh.vertices[mesh.triangles.T]
        normals = self._corners @ (self._corners.T @ np.cross(b - a, c - a))
        self._normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
        self._centres = (a + b + c) / 3
        stretches = np.array_split(np.arange(len(survey.views)), min(_CANDIDATES, len(survey.views)))
        candidates = [int(some[survey.sharpness[some].argmax()]) for some in stretches]
        self.candidates = candidates
        self._nearness, self.gaps = np.zeros_like(survey.middle), np.zeros(survey.middle.shape, bool)
        self.owners = _shared_out(
            dict(zip(candidates, each(self._worth, candidates), strict=True)), len(mesh.triangles)
        )
        for _ in range(_SPREAD):
            self._smooth()
        self.views = np.unique(self.owners[self.owners >= 0]).tolist()

    def pixels(self, index: int) -> float:
        """How many pixels of a view its triangles cover."""
        a, b, c = self._projected(
            self.survey.views[index].camera, self.mesh.triangles[self.owners == index].T
        )[..., :2]
        return float(np.abs((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]).sum() / 2)

    def sheet(self, index: int, scale: float) -> Sheet:
        view, survey = self.survey.views[index], self.survey
        camera, image = reduced(view, scale)
        triangles, nearness = self._drawn(camera)
        size = 2 * survey.shape[1], 2 * survey.shape[0]
        coarse = cv2.resize(triangles, size, interpolation=cv2.INTER_NEAREST_EXACT)
        clear = (
            (coarse >= 0) & ~_edges(cv2.resize(nearness, size, interpolation=cv2.INTER_NEAREST_EXACT))
        ).astype(np.float32)
        average = self._colours[coarse]
        change = average - cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        total, weight = (cv2.GaussianBlur(a, (0, 0), 2 * _DETAIL) for a in (change * clear[..., None], clear))
        tint = spread(total / np.maximum(weight, 1e-3)[..., None], weight > 1e-3)
        # Beside an outline the picture and the mesh do not line up, and only the average is safe.
        doubt = cv2.blur((coarse >= 0) - clear, (3, 3))
        tint, average, doubt = (
            cv2.resize(a, image.shape[1::-1])
            for a in (tint, np.where(coarse[..., None] >= 0, average, average - change), doubt)
        )
        image = as_bytes(cv2.blendLinear(image + tint, average, 1 - doubt, doubt))
        own = (triangles >= 0) & (self.owners[triangles] == index)
        used, faces = np.unique(self.mesh.triangles[self.owners == index], return_inverse=True)
        mesh = self._projected(camera, used), faces.reshape(-1, 3)
        nearness[triangles < 0] = 1 / survey.distance
        return Sheet(
            "Surface", camera, image, nearness, grown(own, 2) & (triangles >= 0), own, view.index, mesh
        )

    def backing(self, index: int) -> Sheet:
        """A blurred picture behind the gaps that a view sees in the mesh, too far back to hide anything."""
        survey, shown = self.survey, grown(self.gaps[index], 2)
        drawn = np.where(self._nearness[index] > 0, self._nearness[index], survey.far[index])
        nearness, others = cv2.erode(drawn, np.ones((9, 9), np.uint8)), np.array(self.candidates)
        hiding = shown.copy()
        for _ in range(_RETREATS):
            nearness[grown(hiding, 2)] /= _RETREAT
            cells = np.flatnonzero(grown(hiding, 2) & shown)
            seen = survey.sight(index, others, nearness, cells)
            there = self._nearness.take(seen.cell)
            hiding.flat[cells] = ((seen.zoom > 0) & (there > 0) & (seen.nearness > there)).any(axis=0)
        return Sheet(
            "Backing",
            survey.cameras[index],
            survey.colour[index],
            nearness,
            shown & ~hiding,
            np.zeros_like(shown),
        )

    def _drop(self, camera: Camera) -> np.ndarray:
        return np.linalg.inv(self._upright @ lift(camera))

    def _projected(self, camera: Camera, vertices: np.ndarray) -> np.ndarray:
        """x, y and nearness."""
        drop = self._drop(camera)
        points = self.mesh.vertices[vertices] @ drop[:3, :3].T + drop[:3, 3]
        return np.concatenate([points[..., :2], np.ones_like(points[..., 2:])], axis=-1) / points[..., 2:]

    def _drawn(self, camera: Camera, within: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The triangle at each pixel, or -1, and its nearness. `within` is set for those in the picture."""
        triangles, nearness = np.full(camera.shape, -1, np.int32), np.zeros(camera.shape, np.float32)
        within = np.zeros(len(self._centres), bool) if within is None else within
        _rasterise(self.mesh.vertices, self.mesh.triangles, self._drop(camera), triangles, nearness, within)
        return triangles, nearness

    def _worth(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The triangles that a view sees, and how well."""
        survey, (rows, columns) = self.survey, self.survey.shape
        camera, within = survey.cameras[index], np.zeros(len(self._centres), bool)
        _, fine = self._drawn(camera.resized(2 * columns, 2 * rows), within)
        nearness = self._nearness[index] = cv2.dilate(fine, np.ones((2, 2), np.uint8), anchor=(0, 0))[
            ::2, ::2
        ]
        is_near = survey.far[index] * REACH * survey.distance > 1
        self.gaps[index] = is_near & (fine.reshape(rows, 2, columns, 2) == 0).any(axis=(1, 3))
        error = np.abs(nearness / survey.middle[index] - 1) / _AGREES
        quality = np.where(survey.trust[index] == 1, 1 / (1 + np.minimum(error, 3) ** 2), 0.5)
        quality *= np.where(grown(_edges(nearness), 1), 0.3, 1) * np.outer(
            *(np.hanning(side + 2)[1:-1] ** 0.15 for side in survey.shape)
        )
        seen = np.flatnonzero(within)
        local = camera.at(self._upright @ camera.pose)
        pixels, depth = local.project(self._centres[seen])
        cells = tuple(pixels.clip(0, (columns - 1, rows - 1)).astype(int).T[::-1])
        rays = local.position - self._centres[seen]
        facing = np.einsum("ij,ij->i", rays, self._normals[seen]) / np.linalg.norm(rays, axis=1)
        visible = cv2.erode(nearness, np.ones((3, 3), np.uint8))[cells] * depth < _HIDDEN
        clear = np.where(nearness[cells] * depth < _HIDDEN, 1, 0.1) * np.where(
            (pixels >= 0).all(1) & (pixels < (columns, rows)).all(1), 1, 0.05
        )
        worth = clear * np.maximum(facing, 0.01) * cv2.blur(quality, (3, 3))[cells] / depth
        view = survey.views[index]
        worth *= (
            view.camera.intrinsics[0, 0]
            * math.sqrt(survey.sharpness[index] + 1e-3)
            * (1 if view.is_photo else _GENERATED)
        )
        return seen[visible].astype(np.int32), worth[visible].astype(np.float32)

    def _smooth(self) -> None:
        """Gives each triangle to the view that has most of those around it, if it is in that picture."""
        owned = np.flatnonzero(self.owners >= 0)
        votes = csr_array(
            (np.ones(len(owned), np.float32), (owned, self.owners[owned])),
            (len(self.owners), len(self.survey.views)),
        )
        votes = self._corners @ (self._corners.T @ votes)
        counts = np.diff(votes.indptr)
        voted = np.flatnonzero(counts)
        keys = votes.data.astype(np.int64) << 32 | votes.indices
        winners = np.maximum.reduceat(keys, votes.indptr[voted]) & 0xFFFFFFFF if len(voted) else voted
        moved, winners = voted[winners != self.owners[voted]], winners[winners != self.owners[voted]]
        drops = np.array([self._drop(camera) for camera in self.survey.cameras])[winners]
        u, v, w = (
            np.einsum("nij,nkj->ink", drops[:, :3, :3], self.mesh.vertices[self.mesh.triangles[moved]])
            + drops[:, :3, 3].T[..., None]
        )
        inside = (sides_within.py_func(u, v, w, *self.survey.shape[::-1]) == 15).all(axis=1)
        self.owners[moved[inside]] = winners[inside]


def _shared_out(worths: dict[int, tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    """The view of each triangle, or -1. The view that improves most is taken next, until none is worth it."""
    owners, best, possible = (
        np.full(count, -1),
        np.zeros(count, np.float32),
        np.full(count, 1e-20, np.float32),
    )
    for seen, worth in worths.values():
        possible[seen] = np.maximum(possible[seen], worth)
    queue = [(-np.inf, index) for index in sorted(worths)]
    while queue:
        index = heapq.heappop(queue)[1]
        seen, worth = worths[index]
        better = worth > _BETTER * best[seen]
        seen, worth = seen[better], worth[better]
        gain = float(((worth - best[seen]) / possible[seen] + (owners[seen] < 0)).sum())
        if queue and -gain > queue[0][0]:
            heapq.heappush(queue, (-gain, index))
        elif gain > _LEAST * count:
            owners[seen], best[seen] = index, worth
    return owners


def _edges(nearness: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(nearness, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0.2 * nearness


@kernel
def _rasterise(
    vertices: np.ndarray,
    triangles: np.ndarray,
    m: np.ndarray,
    shown: np.ndarray,
    nearness: np.ndarray,
    within: np.ndarray,
) -> None:
    rows, columns = shown.shape
    points, sides = np.empty((len(vertices), 3), np.float32), np.empty(len(vertices), np.uint8)
    for i in range(len(vertices)):
        u, v, w = project(m, vertices[i, 0], vertices[i, 1], vertices[i, 2])
        sides[i] = sides_within(u, v, w, columns, rows)
        points[i, 0], points[i, 1], points[i, 2] = u / w - 0.5, v / w - 0.5, 1 / w
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        if sides[a] | sides[b] | sides[c] != 15 or min(points[a, 2], points[b, 2], points[c, 2]) <= 0:
            continue
        within[t] = sides[a] & sides[b] & sides[c] == 15
        ax, ay, bx, by, cx, cy = (
            points[a, 0],
            points[a, 1],
            points[b, 0],
            points[b, 1],
            points[c, 0],
            points[c, 1],
        )
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area >= 0:
            continue
        for y in range(math.ceil(max(min(ay, by, cy), 0)), math.floor(min(max(ay, by, cy), rows - 1)) + 1):
            for x in range(
                math.ceil(max(min(ax, bx, cx), 0)), math.floor(min(max(ax, bx, cx), columns - 1)) + 1
            ):
                s = ((x - ax) * (cy - ay) - (y - ay) * (cx - ax)) / area
                r = ((bx - ax) * (y - ay) - (by - ay) * (x - ax)) / area
                here = points[a, 2] * (1 - s - r) + points[b, 2] * s + points[c, 2] * r
                if min(s, r, 1 - s - r) > -1e-4 and here > nearness[y, x]:
                    shown[y, x], nearness[y, x] = t, here
