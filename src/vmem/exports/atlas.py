"""The surface as a textured mesh: each sheet is cut into charts, which are packed into a few JPEG images."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from vmem.camera import Camera
from vmem.exports.surface import Surface
from vmem.exports.surface.sheets import Sheet, dome
from vmem.exports.triangles import triangulate
from vmem.rendering.threads import each

_SIDE = 4096  # the largest texture that every device takes
_CHART = 128  # pixels along a side of the squares by which a sheet is cut up
_GUTTER, _BLOCK = 4, 8  # charts have a border, and start at JPEG's blocks, so that they do not bleed
_GRID = 288  # the most steps of the mesh across the shorter side of a view
_FLATNESS = {"Surface": 0.004, "Backing": 0.03, "Sky": 0.01}


@dataclass
class Chart:
    kind: str
    camera: Camera
    """Its picture is `image`."""
    image: np.ndarray
    vertices: np.ndarray
    """x and y in `image`, and nearness."""
    triangles: np.ndarray
    corner: tuple[int, int] = (0, 0)
    """Where `image` lies in its texture."""


@dataclass
class Texture:
    charts: list[Chart]
    jpeg: bytes
    size: tuple[int, int]

    @property
    def triangle_count(self) -> int:
        return sum(len(chart.triangles) for chart in self.charts)


def textured(
    surface: Surface, most_pixels: int, quality: int, closed: bool = False, detail: float = 1.0
) -> list[Texture]:
    """If `closed`, even a scene without sky gets a backdrop. A `detail` below 1 makes it all coarser."""

    def charts_of(sheet: Sheet) -> list[Chart]:
        flatness = _FLATNESS[sheet.kind] / detail
        step = max(1.0, min(sheet.camera.shape) / _GRID / detail**0.5)
        vertices, triangles = sheet.mesh or triangulate(sheet, step, flatness)
        sky = surface.survey.is_sky(vertices[:, 2])[triangles].all(axis=1)
        kinds = (sheet.kind, triangles[~sky]), ("Sky", triangles[sky])
        return [chart for kind, some in kinds if len(some) for chart in _cut(kind, sheet, vertices, some)]

    groups = [
        *surface.map(charts_of, min(most_pixels, surface.pixels) * detail),
        *map(charts_of, dome(surface.survey, closed)),
    ]
    charts = [chart for group in groups for chart in group]
    return list(each(lambda some: _texture(some, quality), _packed(charts)))


def joined(charts: list[Chart]) -> tuple[np.ndarray, np.ndarray]:
    """The texels of all the charts' vertices, and their triangles."""
    starts = np.cumsum([0, *(len(chart.vertices) for chart in charts[:-1])])
    triangles = np.concatenate([chart.triangles + start for chart, start in zip(charts, starts, strict=True)])
    return np.concatenate([chart.vertices[:, :2] + chart.corner for chart in charts]), triangles


def _cut(kind: str, sheet: Sheet, vertices: np.ndarray, triangles: np.ndarray) -> list[Chart]:
    squares = (vertices[triangles, :2].sum(axis=1) / (3 * _CHART)).astype(int) @ [1, 1 << 16]
    order = np.lexsort((triangles.min(axis=1), squares))
    charts = []
    for some in np.split(triangles[order], np.flatnonzero(np.diff(squares[order])) + 1):
        used, renumbered = np.unique(some, return_inverse=True)
        points = vertices[used]
        left, top = start = np.floor(points[:, :2].min(axis=0)).astype(int) - _GUTTER
        width, height = np.ceil((points[:, :2].max(axis=0) + _GUTTER - start) / _BLOCK).astype(int) * _BLOCK
        pixels = cv2.warpAffine(
            sheet.image,
            np.array([[1.0, 0, -left], [0, 1, -top]]),
            (width, height),
            flags=cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        )
        camera = sheet.camera.cropped(left, top, width, height)
        charts.append(
            Chart(
                kind,
                camera,
                pixels,
                (points - [left, top, 0]).astype(np.float32),
                renumbered.reshape(-1, 3).astype(np.uint32),
            )
        )
    return charts


def _packed(charts: list[Chart]) -> list[list[Chart]]:
    """Places the charts in rows, the tallest first, and gives those of each texture."""
    area = sum(chart.image[..., 0].size for chart in charts)
    side = min(_SIDE, max(*(chart.image.shape[1] for chart in charts), 1 << (area.bit_length() + 1) // 2))
    textures: list[list[Chart]] = [[]]
    x = y = row = 0
    for chart in sorted(charts, key=lambda chart: -len(chart.image)):
        height, width = chart.image.shape[:2]
        if x + width > side:
            x, y, row = 0, y + row, 0
        if y + height > _SIDE:
            textures, x, y, row = [*textures, []], 0, 0, 0
        textures[-1].append(chart)
        chart.corner, x, row = (x, y), x + width, max(row, height)
    return textures


def _texture(charts: list[Chart], quality: int) -> Texture:
    width, height = np.max(
        [np.add(chart.corner, chart.image.shape[1::-1]) for chart in charts], axis=0
    ).tolist()
    pixels = np.full((height, width, 3), 128, np.uint8)
    for chart in charts:
        (x, y), (rows, columns) = chart.corner, chart.image.shape[:2]
        pixels[y : y + rows, x : x + columns] = chart.image
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0, optimize=True)
    return Texture(charts, file.getvalue(), (width, height))
