"""An equirectangular panorama, 360° by 180°, put together from tiles that each look one way."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin
from scipy.spatial.transform import Rotation

from vmem.camera import Camera
from vmem.exports import target
from vmem.exports.views import upright
from vmem.formats import axes
from vmem.rendering.canvas import Canvas
from vmem.rendering.source import source_of
from vmem.rendering.spread import spread
from vmem.rendering.threads import each
from vmem.scene import Progress, Scene
from vmem.view import View

MAX_WIDTH = 8160
_ROWS, _COLUMNS = 6, 12
_TILE_FOV = 34.0  # holds a tile of 30° by 30°
_FINER = 1.5  # a tile is drawn this much finer than the panorama, which keeps resampling sharp
_SAME_SPOT = 0.01  # of the scene's distance
_COARSE = 8  # what was never seen is filled at this fraction of the resolution
_GREY = 40


def write(scene: Scene, path: Path, progress: Progress) -> str:
    views = scene.views.copy()
    centre = axes.inverse(upright(scene))
    centre[:3, 3] = _best_spot(views, scene.distance)
    around = min(2 * math.pi * views[0].camera.intrinsics[0, 0], MAX_WIDTH)
    side = _COARSE * max(1, round(around / _COLUMNS / _COARSE))
    image = np.zeros((_ROWS * side, _COLUMNS * side, 3), np.uint8)
    known = np.zeros(image.shape[:2], bool)
    places = [(row, column) for column in range(_COLUMNS) for row in range(_ROWS)]
    drawn = each(lambda place: _tile(scene, centre, *place, side), places, progress)
    for (row, column), pixels in zip(places, drawn, strict=True):
        tile = np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]
        image[tile], known[tile] = pixels
    picture = Image.fromarray(image)
    picture.paste(_backdrop(image, known), mask=Image.fromarray(~known))
    xmp, text = _xmp(*picture.size), PngImagePlugin.PngInfo()
    text.add_text("Software", target.STAMP)
    text.add_itxt("XML:com.adobe.xmp", xmp)
    with target.file(path) as file:
        if path.suffix.lower() == ".png":
            picture.save(file, "PNG", pnginfo=text)
        else:
            picture.save(file, "JPEG", quality=95, subsampling=0, xmp=xmp.encode(), comment=target.STAMP)
    areas = np.sin((np.arange(len(known)) + 0.5) * math.pi / len(known))
    return "{}×{}, {:.0%} of the sphere seen".format(
        *picture.size, np.average(known.mean(axis=1), weights=areas)
    )


def _best_spot(views: Sequence[View], distance: float) -> np.ndarray:
    """Where the camera looked in the most directions. Among equals, the earliest."""
    spots: dict[tuple[float, ...], list[Camera]] = defaultdict(list)
    for view in views:
        offset = view.camera.position - views[0].camera.position
        spots[tuple(np.rint(offset / (_SAME_SPOT * distance)))].append(view.camera)
    return max(
        spots.values(), key=lambda cameras: len({tuple(np.rint(c.rotation[:, 2] * 4)) for c in cameras})
    )[0].position


def _tile(
    scene: Scene, centre: np.ndarray, row: int, column: int, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """One square of the panorama, and which of its pixels were seen."""
    pose, span = centre.copy(), 180 / _ROWS
    turn, tilt = (column + 0.5) * span - 180, 90 - (row + 0.5) * span
    turned, tilted = Rotation.from_rotvec([[0, turn, 0], [tilt, 0, 0]], degrees=True).as_matrix()
    pose[:3, :3] = centre[:3, :3] @ turned @ tilted
    size = round(side * _FINER * _TILE_FOV / span)
    lens = Camera.from_fov(size, size, _TILE_FOV)
    canvas = _draw(scene, lens.at(pose))
    if canvas.holes.all():
        return np.zeros((side, side, 3), np.uint8), np.zeros((side, side), bool)
    angles = np.radians(((np.arange(side) + 0.5) / side - 0.5) * span)
    across, up = np.meshgrid(angles, math.radians(tilt) - angles)
    rays = np.stack([np.cos(up) * np.sin(across), -np.sin(up), np.cos(up) * np.cos(across)], axis=-1)
    at = lens.project(rays @ tilted)[0].astype(np.float32) - 0.5
    drawn = np.dstack([canvas.image, ~canvas.holes]).astype(np.float32)
    sampled = cv2.remap(drawn, at[..., 0], at[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    weight = sampled[..., 3]
    colours = sampled[..., :3] / np.maximum(weight, 0.5)[..., None]
    return np.rint(colours).clip(0, 255).astype(np.uint8), weight > 0.5


def _draw(scene: Scene, camera: Camera) -> Canvas:
    """The views taken nearest to the spot come first, and then the oldest, so neighbouring tiles agree."""
    with scene.lock:
        views = {scene.views[index] for index in scene.memory.read([camera], 6)}
    views |= {view for view, _ in islice(scene.nearest(camera), 6)}

    def rank(view: View) -> tuple[int, int]:
        away = np.linalg.norm(view.camera.position - camera.position)
        return round(away / (_SAME_SPOT * scene.distance)), view.index

    canvas = Canvas(camera, is_rough=True)
    for view in sorted(views, key=rank):
        if not canvas.nearness.all():
            canvas.add(source_of(view))
    return canvas


def _backdrop(image: np.ndarray, known: np.ndarray) -> Image.Image:
    """Soft colour from nearby that fades to grey. It is made three times over, so that its ends meet."""
    grid = np.s_[_COARSE // 2 :: _COARSE, _COARSE // 2 :: _COARSE]
    colours, weights = np.tile(image[grid], (1, 3, 1)).astype(np.float32) - _GREY, np.tile(known[grid], 3)
    rows, columns = known[grid].shape
    soft = Image.fromarray(np.rint(spread(colours, weights, rows / 16) + _GREY).astype(np.uint8))
    return soft.resize(known.shape[::-1], Image.Resampling.BICUBIC, (columns, 0, 2 * columns, rows))


def _xmp(width: int, height: int) -> str:
    """Photo Sphere metadata, by which viewers know to wrap the picture round."""
    fields = {
        "StitchingSoftware": target.SIGNATURE,
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": True,
        "FullPanoWidthPixels": width,
        "FullPanoHeightPixels": height,
        "CroppedAreaImageWidthPixels": width,
        "CroppedAreaImageHeightPixels": height,
        "CroppedAreaLeftPixels": 0,
        "CroppedAreaTopPixels": 0,
    }
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" '
        + " ".join(f'GPano:{name}="{value}"' for name, value in fields.items())
        + "/></rdf:RDF></x:xmpmeta>"
    )
