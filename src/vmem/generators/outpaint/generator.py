"""Draws views from the references, and takes their wide holes from paintings that reach past the frame."""

import contextvars
import hashlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from vmem import progress
from vmem.camera import Camera
from vmem.generators.outpaint import framing
from vmem.generators.outpaint.colour import Painter, painted
from vmem.generators.outpaint.depth import painted_depth
from vmem.generators.outpaint.space import Space
from vmem.generators.pipeline import draw_views, drawn_view, reproject
from vmem.generators.provenance import Provenance
from vmem.generators.warp.mending import Holes
from vmem.rendering.canvas import Canvas
from vmem.rendering.source import source_of
from vmem.rendering.spread import spread
from vmem.view import Frame, Geometry, View

_CARRIED = tuple(f"outpaint.{name}" for name in ("key", "pose", "intrinsics", "image", "depth"))
"""The extras in which a view carries the painting that it was drawn from, for the views after it."""
_FIRST_PASS = 0.9  # of a painting's progress; a second pass is rare


class Outpaint:
    references = 8
    multiple = 1
    size = 512
    takes_prompt = True
    steady_seed = True
    surroundings = staticmethod(framing.surroundings)

    def __init__(self, painter: Painter, geometry: Callable[[], Geometry]) -> None:
        self.painter, self.geometry = painter, geometry

    def __call__(
        self, references: Sequence[View], cameras: Sequence[Camera], seed: int, prompt: str = ""
    ) -> list[Frame]:
        return draw_views(
            references, cameras, seed, _Batch(self, references, len(cameras), seed, prompt).fill
        )


def _mend(canvas: Canvas) -> None:
    """Fills slivers from the surfaces that go on behind them, or failing those from whatever is near."""
    if not (holes := canvas.holes).any():
        return
    farthest = canvas.nearness[~holes].min()
    Holes(canvas).fill()
    if (left := holes & (canvas.nearness < farthest / 2)).any():
        smooth = spread(np.dstack([canvas.image, canvas.nearness]), ~left)[left]
        canvas.image[left], canvas.nearness[left] = smooth[:, :3].round(), smooth[:, 3]


class _Batch:
    def __init__(
        self, generator: Outpaint, references: Sequence[View], count: int, seed: int, prompt: str
    ) -> None:
        self.generator, self.prompt, self.count, self.done = generator, prompt, count, 0
        digest = hashlib.sha256(repr((seed, prompt)).encode()).digest()
        self.key = np.frombuffer(digest, np.uint8)
        """Another seed or prompt asks for another picture, so a painting serves only its own."""
        self.painting: View | None = None
        carriers = [view for view in references if _CARRIED[0] in view.extras]
        newest = max(carriers, key=lambda view: view.index, default=None)
        if newest and np.array_equal(newest.extras[_CARRIED[0]], self.key):
            _, pose, intrinsics, image, depth = (newest.extras[name] for name in _CARRIED)
            camera = Camera.in_pixels(pose, intrinsics, *depth.shape[::-1])
            self.painting = drawn_view(references, camera, Frame(image, depth))

    def fill(self, canvas: Canvas, views: Sequence[View], seed: int) -> Mapping[str, np.ndarray]:
        space, provenance = self._cleared(canvas, views)
        is_new = canvas.holes
        needs_painting = framing.wide(canvas.holes).any()
        self._add_painting(canvas, space)
        if needs_painting and (wide := framing.wide(canvas.holes)).any():
            self.painting = self._paint(views, framing.towards(wide, canvas, views[0].down))
            space.hide(canvas, self.painting)
            canvas.add(source_of(self.painting))
        _mend(canvas)
        self.done += 1
        if not (needs_painting and self.painting):
            return provenance.extras(is_new)
        camera, content = self.painting.camera, self.painting.content()
        parts = self.key, camera.pose, camera.intrinsics, content.image, content.depth
        return dict(zip(_CARRIED, parts, strict=True)) | provenance.extras(is_new)

    def _cleared(self, canvas: Canvas, views: Sequence[View]) -> tuple[Space, Provenance]:
        """Takes out of the canvas what is hidden from its camera, and what that has walked into."""
        space, provenance = Space(views, canvas.camera), Provenance(canvas, views)
        canvas.nearness[provenance.walked_into(views[0].photo)] = 0
        space.hide(canvas, self.painting)
        return space, provenance

    def _add_painting(self, canvas: Canvas, space: Space) -> list[View]:
        """Draws the last painting into the holes, and gives it if there were any."""
        if not (self.painting and canvas.holes.any()):
            return []
        canvas.add(source_of(self.painting))
        space.hide(canvas, self.painting)
        return [self.painting]

    def _paint(self, views: Sequence[View], camera: Camera) -> View:
        whole, kept = framing.with_rim(camera)
        canvas, views = reproject(sorted(views, key=lambda view: view.index), whole)
        space, _ = self._cleared(canvas, views)
        views += self._add_painting(canvas, space)
        words = [*self.key, max(view.index for view in views), self.done]
        seed = int(np.random.SeedSequence(words).generate_state(1)[0] >> 1)
        image, depth = self._completed(canvas, views, space, seed, (0, _FIRST_PASS))
        # A wall that it has just painted may turn out to stand before something known.
        hidden = space.behind_walls(canvas, [drawn_view(views, whole, Frame(image, depth))], space.views)
        if hidden.any():
            canvas.image, canvas.nearness = image, np.where(hidden, 0, 1 / depth)
            image, depth = self._completed(canvas, views, space, seed, (_FIRST_PASS, 1))
        return drawn_view(views, camera, Frame(image[kept], depth[kept]))

    def _completed(
        self, canvas: Canvas, views: Sequence[View], space: Space, seed: int, span: tuple[float, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The canvas's image and depth with its holes painted, which is this `span` of a view's progress."""
        outer = contextvars.copy_context()

        def report(share: float) -> None:
            outer.run(progress.report, (self.done + float(np.interp(share, (0, 1), span))) / self.count)

        with progress.listening(report):
            image = painted(self.generator.painter, canvas, self.prompt, seed)
        depth = painted_depth(self.generator.geometry(), canvas, views, image)
        return image, space.allowed(depth, canvas.holes)
