"""The memory serving a generator of your own, with NumPy and no PyTorch.

The stand-in generator copies what its references saw and invents the rest, differently every time, as a
diffusion model would. So a place stays as it was only if the memory hands it the right references.
"""

import numpy as np

from vmem import Camera, SurfelMemory
from vmem.memory import STRATEGIES

LENS, RADIUS = Camera.from_fov(96, 72, fov=60), 3.0  # the world is a round room


def turned(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return LENS.at(np.array([[cos, 0, sin, 0], [0, 1, 0, 0], [-sin, 0, cos, 0], [0, 0, 0, 1]]))


def generate(references, camera, rng):
    """Your model goes here: (image, camera) pairs in, an image and its z-depth out."""
    depth = RADIUS / np.linalg.norm(camera.rays()[..., [0, 2]], axis=-1)
    image = np.full((*camera.shape, 3), rng.integers(256, size=3), np.uint8)
    for source, seen_from in reversed(references):  # the nearest is drawn last
        pixels, ahead = seen_from.project(camera.unproject(depth))
        inside = (ahead > 0) & (pixels >= 0).all(-1) & (pixels < (seen_from.width, seen_from.height)).all(-1)
        columns, rows = pixels[inside].astype(int).T
        image[inside] = source[rows, columns]
    return image, depth


def walk(retrieval):
    """Turn away and back, and return the share of the first view that is still as it was."""
    memory, views, rng = SurfelMemory(retrieval), [], np.random.default_rng(0)
    for degrees in [*range(0, 200, 20), *range(170, 0, -20), 0]:
        camera = turned(degrees)
        references = [views[index] for index in memory.read([camera], k=4)]
        image, depth = generate(references, camera, rng)
        memory.write(camera, depth, generated=True)  # returns len(views), by which the memory knows it
        views.append((image, camera))
    return (views[-1][0] == views[0][0]).all(-1).mean()


if __name__ == "__main__":
    for retrieval in STRATEGIES:
        print(f"{retrieval:>8}: {walk(retrieval):.0%} of the first view is as it was")
