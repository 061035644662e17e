"""The parallax search: how long a move must be for patches, placed by their depth, to match other images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from vmem.camera import Camera
from vmem.geometry.fit import solid
from vmem.kernels import compiled
from vmem.view import View

PHOTO_SIDE, _PHOTO_PATCHES = 72, 18  # pixels, and patches, along the shorter side in `stretch_costs`
_BLUR = 0.9  # pixels
_FAINT = 27 * 1.5**2  # the energy, over a patch's 3×3 colours, below which it is mostly noise
_DOUBT = 8  # patches counted as unlike beforehand, so that a few lucky ones prove nothing


class Patches:
    """For images shrunk to a shorter `side`, with up to `across` patches along that side of each view."""

    def __init__(
        self,
        views: Sequence[View],
        images: Sequence[np.ndarray],
        cameras: Sequence[Camera],
        side: int,
        across: int,
    ) -> None:
        points, colours = zip(*(_strongest(view, side, across) for view in views), strict=True)
        self.origin = views[0].camera.position  # Float32 is precise only near it.
        self.points, self.colours = np.concatenate(points) - self.origin, np.concatenate(colours)
        self.targets = [_shrunk(image, camera, side) for image, camera in zip(images, cameras, strict=True)]

    def unlikeness(self, tracks: np.ndarray) -> np.ndarray:
        """For (tracks, images, 3) camera positions, a (tracks, images × patches) table.

        It is √(1 − correlation), which exposure does not change: 0 is alike, 1 unrelated, NaN out of view.
        """
        tables = []
        for (image, camera), positions in zip(self.targets, tracks.swapaxes(0, 1) - self.origin, strict=True):
            lens = camera.rotation @ camera.intrinsics.T
            points, eyes = ((x @ lens).astype(np.float32) for x in (self.points, positions))
            tables.append(_compare(image, points, self.colours, eyes))
        return np.hstack(tables)

    def sweep(self, start: np.ndarray, move: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The `unlikeness` of the tracks `start + factor · move`."""
        return self.unlikeness(start + factors[:, None, None] * move)


def stretch_costs(
    view: View, images: Sequence[np.ndarray], cameras: Sequence[Camera], stretches: np.ndarray
) -> np.ndarray:
    """The `cost` of explaining `images` by `view`, if their cameras' distances from it are so stretched."""
    if not images:
        return np.ones(len(stretches))
    here = view.camera.position
    patches = Patches([view], images, cameras, PHOTO_SIDE, _PHOTO_PATCHES)
    return cost(patches.sweep(here, np.array([camera.position for camera in cameras]) - here, stretches))


def cost(table: np.ndarray) -> np.ndarray:
    """The mean of each row of unlikeness, drawn towards 1 where few patches are in view."""
    return (np.nansum(table, axis=-1) + _DOUBT) / (np.isfinite(table).sum(axis=-1) + _DOUBT)


def lead(row: np.ndarray, other: np.ndarray) -> float:
    """By how many standard errors one row of unlikeness costs less than another."""
    a, b = (np.nan_to_num(r - cost(r)) / (np.isfinite(r).sum() + _DOUBT) for r in (row, other))
    return float((cost(other) - cost(row)) / (np.linalg.norm(a - b) + 1e-3))


def _shrunk(image: np.ndarray, camera: Camera, side: int) -> tuple[np.ndarray, Camera]:
    scale = min(1, side / min(camera.shape))
    size = round(camera.width * scale), round(camera.height * scale)
    small = np.array(Image.fromarray(image).resize(size, Image.Resampling.BOX), np.float32)
    return gaussian_filter(small, (_BLUR, _BLUR, 0)), camera.resized(*size)


def _strongest(view: View, side: int, across: int) -> tuple[np.ndarray, np.ndarray]:
    """The patch of most contrast in each cell of a grid: (patches, 9, 3) points, and colours of mean 0."""
    image, camera = _shrunk(view.image, view.camera, side)
    depth = solid(np.array(Image.fromarray(view.depth).resize(camera.shape[::-1], Image.Resampling.NEAREST)))
    centres = np.indices(camera.shape)[:, 2:-2:2, 2:-2:2].reshape(2, -1)
    at = centres[..., None] + np.mgrid[-2:3:2, -2:3:2].reshape(2, 1, -1)
    colours = image[*at]
    colours -= colours.mean(axis=1, keepdims=True)
    energy = np.square(colours).sum(axis=(1, 2)) * (depth[*at] > 0).all(axis=1)
    order = np.argsort(-energy, kind="stable")[: np.count_nonzero(energy > _FAINT)]
    rows, columns = centres[:, order] * across // min(camera.shape)
    chosen = order[np.unique(rows * camera.width * across + columns, return_index=True)[1]]
    return camera.unproject(depth)[*at[:, chosen]], colours[chosen]


@compiled(nogil=True, fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")
def _compare(image: np.ndarray, points: np.ndarray, colours: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """`points` and `eyes` have been through the camera's rotation and lens."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    right, bottom = np.float32(image.shape[1] - 1), np.float32(len(image) - 1)
    levels, three, stride = image.ravel(), np.uint32(3), np.uint32(image[0].size)
    table = np.full((len(eyes), len(points)), np.nan, np.float32)
    seen = np.empty((3, 9), np.float32)
    for e in range(len(eyes)):
        for p in range(len(points)):
            for k in range(9):
                scale = one / (points[p, k, 2] - eyes[e, 2])
                x = (points[p, k, 0] - eyes[e, 0]) * scale - half
                y = (points[p, k, 1] - eyes[e, 1]) * scale - half
                if not (scale > zero and zero <= x < right and zero <= y < bottom):
                    break
                i, j = np.uint32(y), np.uint32(x)
                across, down = x - np.float32(j), y - np.float32(i)
                for c in range(3):
                    at = i * stride + j * three + np.uint32(c)  # unsigned, which spares a test for wrapping
                    upper = levels[at] + across * (levels[at + three] - levels[at])
                    at += stride
                    lower = levels[at] + across * (levels[at + three] - levels[at])
                    seen[c, k] = upper + down * (lower - upper)
            else:
                product = old = new = zero
                for c in range(3):
                    mean = zero
                    for k in range(9):
                        mean += seen[c, k] * np.float32(1 / 9)
                    for k in range(9):
                        colour, level = colours[p, k, c], seen[c, k] - mean
                        product += level * colour
                        old += colour * colour
                        new += level * level
                table[e, p] = np.sqrt(max(zero, one - max(zero, product) / np.sqrt(old * (new + one))))
    return table
