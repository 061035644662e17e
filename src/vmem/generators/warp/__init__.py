"""The generator for any CPU. It reprojects the retrieved views, and fills the rest from an invented place.

`survey` finds the photo's floor, ceiling or sky, and walls. `tiles` and `backdrop` grow a texture for each,
by `quilt`. `place` repeats the result without end, `tracing` draws it, and `mending` joins it to what is
known.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from vmem.camera import Camera
from vmem.generators.pipeline import draw_views
from vmem.generators.provenance import STEPS, Provenance
from vmem.generators.warp.mending import RIM, Holes, sharpen
from vmem.generators.warp.place import HOME, Place
from vmem.geometry import SKY
from vmem.rendering.canvas import Canvas
from vmem.view import Frame, View

CHOICES = "warp.choices"
"""The extra that hands on what a view shows of the place: rows of photo, room, section and choice."""

# Enlargements, as `Provenance` counts them.
_REDRAWN = 0.3 * STEPS  # at which an invented pixel is drawn again
_SHARPENED = 0.8 * STEPS  # at which a photo's pixel is given the invented place's detail
_FEW = 0.02  # a share of them that does not yet call for it
_BEHIND = 1.15  # how much further than a wall something must be, to be hidden by it


class Warp:
    multiple = 1

    def __call__(self, references: Sequence[View], cameras: Sequence[Camera], seed: int) -> list[Frame]:
        return draw_views(references, cameras, seed, fill)


def fill(canvas: Canvas, views: Sequence[View], seed: int) -> dict[str, np.ndarray]:
    """Fills the holes of a canvas that was drawn from `views`, and returns the new view's extras."""
    photo = min((view.photo for view in views), key=lambda view: view.index)
    made = {
        tuple(key): choice
        for view in sorted(views, key=lambda view: -view.index)
        for index, *key, choice in view.extras.get(CHOICES, np.empty((0, 6))).tolist()
        if index == photo.index
    }
    if not made and (holes := Holes(canvas)).are_slivers:
        holes.fill()
        return {}
    place, camera, provenance = photo.derived(Place), canvas.camera, Provenance(canvas, views)
    room, is_invented = place.room(camera), provenance.is_invented
    is_stale = _stale(canvas, provenance, photo, [place.room(view.camera) != room for view in views])
    # From the next room, the photo's is behind a wall. Other photos are believed wherever they lie.
    is_outside = room != HOME and all(view.photo is photo for view in views)
    if is_outside:
        is_stale |= canvas.nearness <= 2 / SKY
    canvas.nearness[is_stale] = 0
    is_blurred = np.array([view.is_photo for view in views])[canvas.owner] & ~canvas.holes
    is_blurred &= provenance.enlargement > _SHARPENED

    wanted = cv2.dilate(canvas.holes.view(np.uint8), np.ones((2 * RIM + 1,) * 2)) > 0
    image, nearness, choices = place.draw(
        camera, wanted | is_blurred | is_outside, made, seed, photo in views
    )
    if is_outside:
        canvas.nearness[~is_invented & (nearness > _BEHIND * canvas.nearness)] = 0
    if is_blurred.any():
        sharpen(canvas, is_blurred, image, nearness)
    holes = Holes(canvas)
    holes.fill((image, nearness), is_invented, place.layout.is_round)
    rows = [(photo.index, *key, choice) for key, choice in choices.items()]
    return {CHOICES: np.array(rows, np.int64).reshape(-1, 6), **provenance.extras(holes.mask)}


def _stale(canvas: Canvas, provenance: Provenance, photo: View, is_elsewhere: list[bool]) -> np.ndarray:
    """The pixels to draw again. `is_elsewhere` says which of the canvas's views stood in another room."""
    is_invented = provenance.is_invented
    is_stale = ~is_invented & provenance.walked_into(photo)
    is_stale |= is_invented & np.array(is_elsewhere)[canvas.owner]
    # A copy's outlines hold some of both sides' colours, which would be left behind as a ghost.
    is_stale |= is_invented & (cv2.dilate(canvas.holes.view(np.uint8), np.ones((5, 5))) > 0)
    # What was invented is drawn again as a whole, so that no old scrap is joined to.
    enlarged = is_invented & ~is_stale & (provenance.enlargement > _REDRAWN)
    if np.count_nonzero(enlarged) > _FEW * np.count_nonzero(is_invented):
        is_stale |= cv2.morphologyEx((is_invented | canvas.holes).view(np.uint8), cv2.MORPH_CLOSE, None) > 0
    return is_stale
