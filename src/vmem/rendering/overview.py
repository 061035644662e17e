"""A scene at a glance, for notebooks: a contact sheet of its views beside a map from above."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from vmem.rendering.threads import each
from vmem.view import View

_SHOWN, _COLUMNS = 12, 4  # views on the sheet
_MAPPED = 48  # views whose points are on the map
_CELL, _GAP = 160, 4  # pixels
_MAP = 360
_REACH = 3.0  # of the scene's distance: the map leaves out what is further from its view, such as sky
_OVERHEAD = 0.1  # and what is this much higher than it, since a ceiling would hide the room
_PAPER, _INK, _ROUTE = (24, 26, 30), "white", (255, 170, 40)


def overview(views: Sequence[View], down: np.ndarray, distance: float) -> np.ndarray:
    distinct = [view for view in views if view.repeats is None and not view.replaced_by]
    shown, first = _spread(distinct, _SHOWN), views[0].camera
    width, height = (max(1, side * _CELL // max(first.shape)) for side in first.shape[::-1])
    columns = min(len(shown), _COLUMNS)
    left, rows = columns * (width + _GAP), math.ceil(len(shown) / columns)
    page = Image.new("RGB", (left + _MAP, max(rows * (height + _GAP) - _GAP, _MAP)), _PAPER)
    pen = ImageDraw.Draw(page)
    for place, view in enumerate(shown):
        x, y = place % columns * (width + _GAP), place // columns * (height + _GAP)
        page.paste(ImageOps.pad(Image.fromarray(view.image), (width, height), color=_PAPER), (x, y))
        pen.text((x + 3, y + 2), str(view.index), _INK, stroke_width=1, stroke_fill="black")
    page.paste(_map(views, _spread(distinct, _MAPPED), shown, down, distance), (left, 0))
    return np.asarray(page)


def _spread(views: Sequence[View], most: int) -> list[View]:
    return [views[i] for i in np.unique(np.linspace(0, len(views) - 1, most).round().astype(int))]


def _map(
    views: Sequence[View], mapped: list[View], labelled: list[View], down: np.ndarray, distance: float
) -> Image.Image:
    """The first view looks up the page."""
    right = views[0].camera.rotation[:, 0] + 1e-6 * views[0].camera.rotation[:, 2]
    back = np.cross(down, right) / np.linalg.norm(np.cross(down, right))
    axes = np.column_stack([np.cross(back, down), back])
    parts = each(lambda view: _points(view, down, distance), mapped)
    points, colours = map(np.concatenate, zip(*parts, strict=True))
    route = np.array([view.camera.position for view in views])
    flat = np.concatenate([points, route]) @ axes
    middle, span = (flat.max(0) + flat.min(0)) / 2, max(np.ptp(flat, axis=0).max(), distance / 10)

    def pixels(world: np.ndarray) -> np.ndarray:
        return ((world @ axes - middle) / span * 0.9 + 0.5) * _MAP

    image, order = np.full((_MAP, _MAP, 3), _PAPER, np.uint8), np.argsort(-points @ down)
    columns, rows = pixels(points[order]).astype(int).T
    for dy, dx in (1, 1), (1, 0), (0, 1), (0, 0):
        image[rows + dy, columns + dx] = colours[order]
    pen = ImageDraw.Draw(picture := Image.fromarray(image))
    pen.line(pixels(route).ravel().tolist(), _ROUTE, 2)
    taken: list[np.ndarray] = []
    for view in labelled:
        here, heading = pixels(view.camera.position), view.camera.rotation[:, 2] @ axes
        pen.line([*here, *(here + 14 * heading)], _ROUTE)
        spot = here + 26 * heading
        if all(np.abs(spot - other).max() > 16 for other in taken):
            pen.text(tuple(spot), str(view.index), _INK, anchor="mm", stroke_width=1, stroke_fill="black")
            taken.append(spot)
    return picture


def _points(view: View, down: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
    step = max(view.camera.shape) // 192 + 1
    camera = view.camera.resized(*(-(-side // step) for side in view.camera.shape[::-1]))
    image, depth = (
        cv2.resize(array, camera.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for array in view.content()[:2]
    )
    points = camera.unproject(depth)
    keep = (
        (depth > 0) & (depth < _REACH * distance) & ((camera.position - points) @ down < _OVERHEAD * distance)
    )
    return points[keep], image[keep]
