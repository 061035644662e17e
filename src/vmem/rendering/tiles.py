"""A depth map as flat tiles, and those tiles seen from another camera.

Tiles are not joined to each other, so no surface is ever stretched across a depth edge.
"""

import numpy as np
from numpy import uint64

from vmem.rendering.kernel import inline, kernel

EDGE = 1.04
"""A surface this many times nearer than another is a different surface."""

_LARGEST = 32  # pixels along a tile
_FLAT = 0.003  # a tile's nearness is right to within this share
_MAX_STRETCH = 4.0  # a tile that was seen this much more edge-on than it is now has no detail to give
_MAX_APPROACH = 30.0  # and one that comes this many times closer is being walked through


@inline
def _gentler(before: float, here: float, after: float) -> float:
    """The slope at a pixel, from the side that does not cross an edge, and never down to nothing."""
    a, b = here - before, after - here
    return 0.0 if a * b <= 0 else np.sign(a) * min(abs(a), abs(b), here / 4)


@kernel
def split(nearness: np.ndarray) -> np.ndarray:
    """(N, 7) tiles: left, top, width, height, nearness in the middle, and its slopes across and down."""
    rows, columns = nearness.shape
    tiles, count = np.empty((rows * columns, 7), np.float32), 0
    stack = np.empty((32, 4), np.int64)
    for top in range(0, rows, _LARGEST):
        for left in range(0, columns, _LARGEST):
            stack[0, 0], stack[0, 1] = left, top
            stack[0, 2], stack[0, 3] = min(_LARGEST, columns - left), min(_LARGEST, rows - top)
            depth = 1
            while depth:
                depth -= 1
                x, y, w, h = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
                middle, across, down = _plane(nearness, x, y, w, h)
                if _fits(nearness, x, y, w, h, middle, across, down):
                    for i, value in enumerate((x + 0.0, y + 0.0, w + 0.0, h + 0.0, middle, across, down)):
                        tiles[count, i] = value
                    count += 1
                    continue
                dx, dy = (w // 2, 0) if w > h else (0, h // 2)
                for i, value in enumerate((x + dx, y + dy, w - dx, h - dy, x, y, dx or w, dy or h)):
                    stack[depth + i // 4, i % 4] = value
                depth += 2
    return tiles[:count].copy()


@inline
def _plane(q: np.ndarray, x: int, y: int, w: int, h: int) -> tuple[float, float, float]:
    a, b, c, d = (
        float(q[y, x]),
        float(q[y, x + w - 1]),
        float(q[y + h - 1, x]),
        float(q[y + h - 1, x + w - 1]),
    )
    across = _gentler(q[y, max(x - 1, 0)], a, q[y, min(x + 1, q.shape[1] - 1)])
    down = _gentler(q[max(y - 1, 0), x], a, q[min(y + 1, q.shape[0] - 1), x])
    # Two pixels always fit a slope, even across an edge, so only a wider tile gets its slope from its ends.
    across = (b - a + d - c) / (2 * w - 2) if w > 2 else across
    down = (c - a + d - b) / (2 * h - 2) if h > 2 else down
    return (a + b + c + d) * 0.25, across, down


@inline
def _fits(q: np.ndarray, x: int, y: int, w: int, h: int, middle: float, across: float, down: float) -> bool:
    for j in range(h):
        start = middle + (j - (h - 1) / 2) * down - (w - 1) / 2 * across
        for i in range(w):
            if abs(q[y + j, x + i] - start - i * across) > _FLAT * middle:
                return w * h == 1
    return True


@inline
def carry(m: np.ndarray, x: float, y: float, q: float) -> tuple[float, float, float]:
    """A pixel position and nearness taken through `Camera.transfer`. Behind the camera, nearness is < 0."""
    scale = np.float32(1) / (m[2, 0] * x + m[2, 1] * y + m[2, 2] + m[2, 3] * q)
    u = (m[0, 0] * x + m[0, 1] * y + m[0, 2] + m[0, 3] * q) * scale
    return u, (m[1, 0] * x + m[1, 1] * y + m[1, 2] + m[1, 3] * q) * scale, q * scale


@kernel
def draw(
    tiles: np.ndarray, m: np.ndarray, zoom: float, parallax: float, x0: int, y0: int, out: np.ndarray
) -> None:
    """Draws the tiles' nearness into `out`, whose top-left pixel is the picture's (`x0`, `y0`).

    `m` is the transfer, `zoom` the ratio of focal lengths, and `parallax` the source's focal length times the
    distance between the cameras.
    """
    rows, columns = out.shape
    for t in range(len(tiles)):
        w, h, q = tiles[t, 2] / 2, tiles[t, 3] / 2, float(tiles[t, 4])
        x, y = tiles[t, 0] + w, tiles[t, 1] + h
        u, v, seen = carry(m, x, y, q)
        if not 0 < seen < _MAX_APPROACH * q:
            continue
        # Tiles overlap to hide the steps between them, but the small ones along an outline hardly do.
        overlap = min(0.1 + _FLAT * parallax * q, 1.0, min(w, h) / 3)
        w, h = w + overlap, h + overlap
        longest = 2 * _MAX_STRETCH * zoom * max(seen / q, 1.0)  # for each pixel of a half side
        reach = longest * (w + h)
        if u < x0 - reach or u > x0 + columns + reach or v < y0 - reach or v > y0 + rows + reach:
            continue
        across, down = tiles[t, 5] * w, tiles[t, 6] * h
        ax, ay, aq = carry(m, x - w, y - h, q - across - down)
        bx, by, bq = carry(m, x + w, y - h, q + across - down)
        cx, cy, cq = carry(m, x + w, y + h, q + across + down)
        dx, dy, dq = carry(m, x - w, y + h, q - across + down)
        area = (cx - ax) * (dy - by) - (cy - ay) * (dx - bx)
        wide, tall = (bx - ax) ** 2 + (by - ay) ** 2, (dx - ax) ** 2 + (dy - ay) ** 2
        if area <= 1e-6 or min(aq, bq, cq, dq) <= 0 or wide > (longest * w) ** 2 or tall > (longest * h) ** 2:
            continue
        slope_x = ((cq - aq) * (dy - by) - (dq - bq) * (cy - ay)) / area
        slope_y = ((dq - bq) * (cx - ax) - (cq - aq) * (dx - bx)) / area
        left = int(min(max(np.ceil(min(ax, bx, cx, dx) - 0.5), x0), x0 + columns))
        right = int(min(max(np.ceil(max(ax, bx, cx, dx) - 0.5), x0), x0 + columns))
        top = int(min(max(np.ceil(min(ay, by, cy, dy) - 0.5), y0), y0 + rows))
        bottom = int(min(max(np.ceil(max(ay, by, cy, dy) - 0.5), y0), y0 + rows))
        for row in range(top, bottom):
            py = row + 0.5
            for column in range(left, right):
                px = column + 0.5
                inside = min(
                    min(
                        (bx - ax) * (py - ay) - (by - ay) * (px - ax),
                        (cx - bx) * (py - by) - (cy - by) * (px - bx),
                    ),
                    min(
                        (dx - cx) * (py - cy) - (dy - cy) * (px - cx),
                        (ax - dx) * (py - dy) - (ay - dy) * (px - dx),
                    ),
                )
                here = np.float32(seen + slope_x * (px - u) + slope_y * (py - v) if inside >= 0 else 0.0)
                at = uint64(row - y0), uint64(column - x0)
                out[at] = max(out[at], here)


@kernel
def close_cracks(layer: np.ndarray) -> np.ndarray:
    """`layer` without its one-pixel border, and without gaps one pixel wide in a surface."""
    out = np.empty((layer.shape[0] - 2, layer.shape[1] - 2), np.float32)
    for y in range(out.shape[0]):
        above, row, below = layer[y], layer[y + 1], layer[y + 2]
        for x in range(out.shape[1]):
            sides = max(min(row[x], row[x + 2]), min(above[x + 1], below[x + 1]))
            out[y, x] = sides if sides > row[x + 1] * np.float32(EDGE) else row[x + 1]
    return out
