"""One web page that holds the mesh, a viewer for it and the recorded walk, and loads nothing else."""

import hashlib
import html
import json
import re
import warnings
import zlib
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from scipy.spatial.transform import Rotation

from vmem.exports import atlas, target
from vmem.exports.surface import Surface
from vmem.exports.surface.survey import lift
from vmem.exports.views import upright
from vmem.rendering.filming import tour_of
from vmem.rendering.threads import each
from vmem.scene import Progress, Scene
from vmem.trajectory.shot import Shot

MOST_BYTES = 14_500_000
"""Detail is given up to keep a page below this, so that it can be sent by mail."""

_PIXELS, _QUALITY, _TRIES = 14_000_000, 85, 3
_PIXEL_STEPS, _DEPTH_STEPS = 8, 4096  # to which a vertex is rounded: in a pixel, and in a depth's logarithm
_TOUR_RATE, _TOUR_VIEWS = 15, 500  # poses a second, and the number of views past which that is lowered
_SCRIPTS = "controls.js", "drawing.js", "walking.js"


def write(scene: Scene, path: Path, progress: Progress, name: str) -> str:
    surface, world = Surface(scene, progress), upright(scene)
    first, detail = scene.views[0].camera, 1.0
    data = {"distance": surface.survey.distance, "aspect": first.width / first.height, **_tour(scene, world)}
    for _ in range(_TRIES):
        textures = atlas.textured(surface, _PIXELS, _QUALITY, closed=True, detail=detail)
        parts = list(each(lambda texture: _part(texture, world), textures))
        page = _page(name, data | {"parts": parts, "pixelSteps": _PIXEL_STEPS, "depthSteps": _DEPTH_STEPS})
        if len(page) <= MOST_BYTES:
            break
        detail *= (0.8 * MOST_BYTES / len(page)) ** 1.5
    with target.file(path) as file:
        file.write(page)
    return f"{sum(texture.triangle_count for texture in textures):,} triangles, {len(page) / 1e6:.1f} MB"


def _page(name: str, data: dict[str, object]) -> bytes:
    folder = files(__package__) / "page"
    modules = "".join((folder / script).read_text("utf-8") for script in _SCRIPTS)
    script = re.sub(r"^import .*\n|^export ", "", modules, flags=re.MULTILINE)  # joins them into one
    page = Template((folder / "page.html").read_text("utf-8")).substitute(
        stamp=target.STAMP,
        name=html.escape(name),
        world=json.dumps(data, separators=(",", ":")),
        script=script,
        script_hash="sha256-" + b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _part(texture: atlas.Texture, world: np.ndarray) -> dict[str, object]:
    """A vertex is a texel and a depth, which its chart's camera turns into a point. That packs far better."""
    charts = texture.charts
    texels, triangles = atlas.joined(charts)
    depths = -np.log(np.concatenate([chart.vertices[:, 2] for chart in charts]))
    cameras = (chart.camera.cropped(-chart.corner[0], -chart.corner[1], *texture.size) for chart in charts)
    return {
        "jpeg": b64encode(texture.jpeg).decode(),
        "charts": [
            [len(chart.vertices), *(float(f"{value:.8g}") for value in (world @ lift(camera))[:3].flat)]
            for chart, camera in zip(charts, cameras, strict=True)
        ],
        "columns": [
            _packed(column) for column in (*texels.T * _PIXEL_STEPS, depths * _DEPTH_STEPS, *triangles.T)
        ],
    }


def _packed(numbers: np.ndarray) -> str:
    steps = np.diff(np.rint(numbers), prepend=0).astype("<i4")
    planes = ((steps << 1) ^ (steps >> 31)).view(np.uint8).reshape(-1, 4).T
    return b64encode(zlib.compress(planes.tobytes(), 4)).decode()


def _tour(scene: Scene, world: np.ndarray) -> dict[str, object]:
    """Each pose is a position, turn, look and roll in degrees, and a focal length in picture heights."""
    rate = float(np.clip(_TOUR_RATE * _TOUR_VIEWS / len(scene.views), 1, _TOUR_RATE))
    cameras = list(tour_of(scene, 0, Shot(fps=rate))) if len(scene.views) > 1 else [scene.views[0].camera]
    poses = world @ np.array([camera.pose for camera in cameras])
    with warnings.catch_warnings(action="ignore"):  # Looking straight up, any split of turn and roll will do.
        angles = np.unwrap(Rotation.from_matrix(poses[:, :3, :3]).as_euler("YXZ", True), period=360, axis=0)
    focals = [camera.intrinsics[1, 1] / camera.height for camera in cameras]
    return {"tour": np.column_stack([poses[:, :3, 3], angles, focals]).round(5).tolist(), "tourRate": rate}
