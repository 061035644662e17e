"""The fused surface that every 3D export is made from.

`survey` reads each view at a coarse resolution, and `agreement` measures how well the views agree. If they
agree, `cover` gives each part of the scene to one view, and `sheets` cuts those parts out at full
resolution. If not, `volume` averages them into one mesh, and `texturing` cuts the sheets from that. Only
what is far is then left to `cover`.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from vmem.exports.surface import sheets
from vmem.exports.surface.agreement import Agreement
from vmem.exports.surface.cover import Cover
from vmem.exports.surface.sheets import Sheet
from vmem.exports.surface.survey import SMOOTH, Survey
from vmem.exports.surface.texturing import Texturing
from vmem.exports.surface.volume import fuse
from vmem.exports.views import upright
from vmem.rendering.threads import each
from vmem.scene import Progress, Scene
from vmem.view import View

_SLACK = 1.005  # the ratio by which a point may miss the depth of an exact view that sees it


class Surface:
    def __init__(
        self, scene: Scene, progress: Progress, visit: Callable[[View], object] = lambda view: None
    ) -> None:
        """`visit` is called for every view, on other threads, while the view is in memory anyway."""
        self.views, self._progress = scene.views.copy(), progress
        distinct = [view for view in self.views if view.repeats is None and not view.replaced_by]
        self.survey = Survey(distinct)
        self._places = {view.index: place for place, view in enumerate(distinct)}

        def read(view: View) -> None:
            visit(view)
            if view.index in self._places:
                self.survey.read(self._places[view.index])

        for done, _ in enumerate(each(read, self.views), 1):
            progress(done / 2, len(self.views))
        self.agreement = Agreement(self.survey)
        self.cover = Cover(self.agreement)
        self.fused = None
        self.pixels = sum(
            sheets.grown(self.cover.owned[index], 1).mean() * math.prod(distinct[index].camera.shape)
            for index in self.cover.views
        )
        """About how many pixels the sheets show at full resolution."""
        if not self.agreement.is_exact:
            world = upright(scene)
            self.fused = Texturing(self.survey, fuse(self.survey, world, self.agreement.noise), world)
            self.pixels += sum(map(self.fused.pixels, self.fused.views))

    def sees(self, view: View, points: np.ndarray) -> np.ndarray:
        """Which of the (N, 3) points a view sees. Those beside a depth edge are left out, as in doubt."""
        shown = (view if view.repeats is None else self.views[view.repeats]).newest
        survey, place = self.survey, self._places[shown.index]
        pixels, depth = survey.cameras[place].project(points)
        (x, y), (rows, columns) = pixels.T, survey.shape
        seen = (depth > 0) & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        cells = place, y[seen].astype(int), x[seen].astype(int)
        near, far, slack = survey.near[cells], survey.far[cells], _SLACK + 2 * self.agreement.noise
        seen[seen] = (near * depth[seen] * slack > 1) & (far * depth[seen] < slack) & (near < far * SMOOTH)
        return seen

    def map[T](self, make: Callable[[Sheet], T], most_pixels: float, filled: bool = True) -> Iterator[T]:
        """`make` of each sheet. All are reduced alike if together they would show over `most_pixels`.

        If `filled`, outlines are widened and gaps are backed, as a picture needs but a point cloud does not.
        """
        scale = min(1.0, math.sqrt(most_pixels / max(self.pixels, 1)))

        def work(index: int) -> list[T]:
            return [
                make(sheet) for sheet in self._sheets(index, scale, filled) if sheet.mesh or sheet.shown.any()
            ]

        views = sorted({*self.cover.views, *(self.fused.candidates if self.fused else ())})
        for done, made in enumerate(each(work, views), 1):
            yield from made
            self._progress(len(self.views) * (1 + done / len(views)) / 2, len(self.views))

    def _sheets(self, index: int, scale: float, filled: bool) -> Iterator[Sheet]:
        if self.fused and index in self.fused.views:
            yield self.fused.sheet(index, scale)
        if self.fused and filled and self.fused.gaps[index].any():
            yield self.fused.backing(index)
        if index in self.cover.views:
            patch = sheets.patch(self.cover, index, scale)
            yield sheets.widened(patch) if filled and not self.survey.is_reprojected[index] else patch
            if filled:
                yield sheets.backing(self.cover, index)
