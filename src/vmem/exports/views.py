"""What the formats share: image files, and which way is up."""

from pathlib import Path

import cv2
import numpy as np

from vmem.formats import axes
from vmem.scene import Scene
from vmem.view import View

Y_UP = np.diag([1.0, -1.0, -1.0, 1.0])
"""From x right, y down and z forward to the axes of glTF."""


def file_name(view: View) -> str:
    return f"{view.index:05}.png"


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    path.write_bytes(cv2.imencode(".png", pixels)[1].data)  # in half of Pillow's time


def upright(scene: Scene) -> np.ndarray:
    """From the scene's world to a level one with y down, whose first camera is at 0 and heads along z."""
    first, down = scene.views[0].camera, scene.down
    forward = np.cross(first.rotation[:, 0], down)
    if np.linalg.norm(forward) < 0.5:  # The camera lies on its side.
        forward = first.rotation[:, 2] - down * (first.rotation[:, 2] @ down)
    forward /= np.linalg.norm(forward)
    return axes.inverse(
        axes.completed(np.column_stack([np.cross(down, forward), down, forward, first.position]))
    )
