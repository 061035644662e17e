"""Casts a camera's rays into an invented place: a grid of rooms or clearings that share one shape.

Coordinates are those of the layout, moved to the room that the camera is in.
"""

import math

import numpy as np

from vmem.generators.warp.texture import LEVELS, OPEN, SOLID
from vmem.generators.warp.tiles import TINTS
from vmem.geometry import SKY
from vmem.rendering.kernel import kernel, part
from vmem.rendering.sampling import place, sample

REACH = 2
"""How many rooms away a view through doorways goes."""
UNDECIDED = -1
"""The slot of a section that has no texture yet."""
FLOOR_SLOT, TOP_SLOT, FLOOR_GRAIN, TOP_GRAIN, WALL_GRAIN, FIRST_SECTION = np.arange(6)
"""Rows of the table of textures."""

SHAPE = np.dtype(
    [
        *((name, np.float64, 3) for name in ("low", "high", "eye")),
        *((name, np.float64, (2, 3)) for name in ("floor_frame", "top_frame")),
        *(
            (name, np.float64)
            for name in ("top", "bottom", "relief", "thickness", "lintel", "focal", "corner_shade")
        ),
        *((name, np.int64) for name in ("across", "along", "is_round", "is_roofed", "has_sky", "weights")),
        ("rays", np.float64, (3, 3)),
    ]
)
"""What the tracer knows of a place and a camera. `across` and `along` count a wall's sections."""

# Levels of a texture. As plain integers these and the slots would each have a function compiled anew.
_WHOLE, _HALF, _EIGHTH = np.array([0, 1, 3])
_SEARCH = 4  # halvings that find a ray's way through the relief
_CORNER_REACH = 0.3  # eye heights over which a room darkens into its corners
_DOME = 0.25  # 0 would be a flat sky, whose clouds shrink to nothing at the horizon
_BROAD = 60.0  # how much larger the grain of distant ground is
_ASIDE = 200.0  # how soon such outlines are left out, as the camera leaves the middle
_TRIM = 0.05  # eye heights round a doorway


@part
def _texel(
    textures: np.ndarray, weights: int, slot: int, level: int, u: float, v: float
) -> tuple[float, float, float, float]:
    """`u` and `v` run from 0 to 1."""
    columns, rows = textures[slot, level, 1], textures[slot, level, 2]
    x, y = place(u * (columns - 4), columns), place(v * (rows - 4), rows)
    return sample(textures[slot, level, 0], columns, weights, x, y)


@part
def _level(footprint: float) -> int:
    """The halving whose texels suit a pixel that covers so many."""
    level = 0
    while level < LEVELS - 1 and footprint > 1.25:
        level, footprint = level + 1, footprint / 2
    return level


@part
def _grain(textures: np.ndarray, weights: int, slot: int, x: float, y: float, footprint: float) -> float:
    """The detail that an enlarged texture lacks, at (x, y) in its texels."""
    total, scale = 0.0, 2.0 / (textures[slot, 0, 1] - 4)
    for _ in range(3):
        footprint *= 2.2
        if footprint > 1.6:
            break
        u, v = x * scale, y * scale
        value = _texel(textures, weights, slot, _WHOLE, u - math.floor(u), v - math.floor(v))[0]
        total += (value - 128) * min((1.6 - footprint) / 0.6, 0.65)
        x, y, scale = y + 0.37 / scale, x, scale * 2.2
    return total


@part
def _on_strip(s: np.record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point as the room's origin sees it: sections along the strip, shares down it and out to it."""
    if s.is_round:
        out = max(math.sqrt(x * x + z * z) / s.high[0], 1e-9)
        along = (math.atan2(np.float32(x), np.float32(z)) / (2 * math.pi) + 0.5) * 2 * (s.across + s.along)
    else:
        sideways, ahead = max(x / s.low[0], x / s.high[0]), max(z / s.low[2], z / s.high[2])
        out = max(sideways, ahead, 1e-9)
        if sideways > ahead:
            along = (z / out - s.low[2]) / (s.high[2] - s.low[2]) * s.along
            along = along if x < 0 else 2 * s.along + s.across - along
        else:
            along = (x / out - s.low[0]) / (s.high[0] - s.low[0]) * s.across
            along = s.along + along if z > 0 else 2 * (s.along + s.across) - along
    return min(max(along, 0.0), 2 * (s.across + s.along) - 1e-6), (y / out - s.top) / (s.bottom - s.top), out


@part
def _exit(s: np.record, x: float, z: float, dx: float, dz: float, scale: float) -> float:
    """How far along a ray it leaves the walls, drawn in to `scale`."""
    if s.is_round:
        a, b = dx * dx + dz * dz + 1e-12, x * dx + z * dz
        return (math.sqrt(max(b * b - a * (x * x + z * z - (scale * s.high[0]) ** 2), 0.0)) - b) / a
    sideways = (scale * (s.high[0] if dx > 0 else s.low[0]) - x) / dx
    return min(sideways, (scale * (s.high[2] if dz > 0 else s.low[2]) - z) / dz)


@kernel
def trace(
    shape: np.ndarray,
    textures: np.ndarray,
    tints: np.ndarray,
    slots: np.ndarray,
    doors: np.ndarray,
    wanted: np.ndarray,
    image: np.ndarray,
    nearness: np.ndarray,
    met: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Draws the `wanted` pixels of some rows, and marks the sections that they meet.

    `slots`, `doors` and `met` are by room across, room along and section. A door is its two ends in the
    section.
    """
    s = shape[0]
    weights, eye = s.weights, s.high[1]
    for row in range(first, last):
        for column in range(wanted.shape[1]):
            if not wanted[row, column]:
                continue
            dx = s.rays[0, 0] * (column + 0.5) + s.rays[0, 1] * (row + 0.5) + s.rays[0, 2]
            dy = s.rays[1, 0] * (column + 0.5) + s.rays[1, 1] * (row + 0.5) + s.rays[1, 2]
            dz = s.rays[2, 0] * (column + 0.5) + s.rays[2, 1] * (row + 0.5) + s.rays[2, 2]
            dx, dy, dz = dx if dx else 1e-12, dy if dy else 1e-12, dz if dz else 1e-12
            x, y, z, i, j = s.eye[0], s.eye[1], s.eye[2], REACH, REACH
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            level = (s.high[1] - y) / dy if dy > 0 else (s.low[1] - y) / dy if s.is_roofed else 1e30
            shade, start, is_jamb = 1.0, 0.0, False

            # Through doorways, to the room where the ray ends.
            while True:
                wall = _exit(s, x, z, dx, dz, 1.0)
                if not s.is_roofed or level < _exit(s, x, z, dx, dz, 1 - s.relief):
                    break
                along, _, _ = _on_strip(s, x + wall * dx, 0.0, z + wall * dz)
                section = int(along)
                met[i, j, section] = True
                inside = min(
                    along - section - doors[i, j, section, 0], doors[i, j, section, 1] - along + section
                )
                is_sideways = section < s.along or 0 <= section - s.along - s.across < s.along
                width = (s.high[2] - s.low[2]) / s.along if is_sideways else (s.high[0] - s.low[0]) / s.across
                inside, under = inside * width, y + wall * dy - s.lintel
                if level < wall:  # The floor of a doorway is not hidden by the relief beside it.
                    is_jamb = min(inside, under) > 0
                    break
                if min(inside, under) < 0:
                    if min(inside, under) > -_TRIM * eye:
                        shade, is_jamb = (
                            shade * (0.8 if min(inside, under) < -0.85 * _TRIM * eye else 1.12),
                            True,
                        )
                    break
                through = s.thickness / abs(dx if is_sideways else dz)
                drift = through * (dz if is_sideways else dx) / width
                drift = drift if section < s.along + s.across else -drift
                ends = along - section + drift
                if not doors[i, j, section, 0] < ends < doors[i, j, section, 1] or under + through * dy < 0:
                    shade, is_jamb = shade * (0.62 if under + through * dy < 0 else 0.78), True
                    break
                step = 1 if (dx if is_sideways else dz) > 0 else -1
                if abs((i if is_sideways else j) + step - REACH) > REACH:
                    shade, is_jamb = 0.6 * shade, True
                    break
                if is_sideways:
                    i, x = i + step, x - step * (s.high[0] - s.low[0] + s.thickness)
                else:
                    j, z = j + step, z - step * (s.high[2] - s.low[2] + s.thickness)
                start = wall

            # The wall, where its relief brings it forward.
            red = green = blue = cover = 0.0
            t = near = max(_exit(s, x, z, dx, dz, 1 - s.relief), start, 0.0)
            if wall > 0 and near < level:
                t = far = wall
                if not is_jamb and near < wall:
                    behind, before = 0.0, -s.relief
                    for search in range(_SEARCH + 1):
                        along, down, out = _on_strip(s, x + t * dx, y + t * dy, z + t * dz)
                        section = int(along)
                        met[i, j, section] = True
                        fourth = _texel(
                            textures, weights, max(slots[i, j, section], 0), _HALF, along - section, down
                        )[3]
                        deep = out - 1 + s.relief * max(fourth - SOLID, 0.0) / (255 - SOLID)
                        if search == 0 and deep < 0.004:
                            near = far
                            break
                        if deep >= 0:
                            far, behind = t, deep
                        else:
                            near, before = t, deep
                        share = before / (before - behind)
                        t = near + (far - near) * (share if search == _SEARCH else min(max(share, 0.2), 0.8))
                if t < level:
                    along, down, out = _on_strip(s, x + t * dx, y + t * dy, z + t * dz)
                    section = int(along)
                    met[i, j, section] = True
                    slot = max(slots[i, j, section], 0)
                    rows = textures[slot, 0, 2] - 4
                    footprint = t / s.focal * rows / (s.bottom - s.top) / out
                    red, green, blue, fourth = _texel(
                        textures, weights, slot, _level(footprint), along - section, down
                    )
                    detail = _grain(
                        textures,
                        weights,
                        WALL_GRAIN,
                        along * (textures[slot, 0, 1] - 4),
                        down * rows,
                        footprint,
                    )
                    red, green, blue = red + detail, green + detail, blue + detail
                    cover = 1.0 if s.is_roofed else min(max(fourth / OPEN - 1, 0.0), 1.0) * (down > 0)
                    cover *= min(max((1 - down) * 10, 0.0), 1.0) if s.is_round else 1.0
            depth = t

            # The floor, the ceiling or the dome, wherever the wall does not cover them.
            if cover < 1:
                if level < 1e30:
                    slot, frame = (FLOOR_SLOT, s.floor_frame) if dy > 0 else (TOP_SLOT, s.top_frame)
                    t = min(level, max(SKY / 3, 20 * wall) if s.has_sky else 4 * s.high[2] + abs(wall))
                    u, v = x + t * dx, z + t * dz
                    footprint = t / s.focal * min(math.sqrt(length / abs(dy)), 4.0)
                else:
                    slot, frame = TOP_SLOT, s.top_frame
                    t = SKY if s.has_sky else min(max(wall, 0.3 * s.high[0]), s.low[1] / dy)
                    u, v, footprint = (
                        dx / (_DOME * length - dy),
                        dz / (_DOME * length - dy),
                        1.1 / (_DOME - dy / length) / s.focal,
                    )
                columns = textures[slot, 0, 1] - 4
                footprint *= columns * math.hypot(frame[0, 0], frame[0, 1])
                u, v = (
                    frame[0, 0] * u + frame[0, 1] * v + frame[0, 2],
                    frame[1, 0] * u + frame[1, 1] * v + frame[1, 2],
                )
                r, g, b, _ = _texel(
                    textures, weights, slot, _level(footprint), u - math.floor(u), v - math.floor(v)
                )
                detail = _grain(
                    textures,
                    weights,
                    slot + FLOOR_GRAIN,
                    u * columns,
                    v * (textures[slot, 0, 2] - 4),
                    footprint,
                )
                if s.is_round and dy > 0 and footprint > 2:  # Far off, a tile alone would blur to one colour.
                    detail = _grain(
                        textures,
                        weights,
                        FLOOR_GRAIN,
                        u * columns / _BROAD,
                        v * columns / _BROAD,
                        min(max(footprint / _BROAD, 0.1), 0.3),
                    )
                    detail *= min(footprint / 4 - 0.5, 1.0)
                r, g, b = r + detail, g + detail, b + detail
                if level >= 1e30:
                    height = min(-dy / length, 0.999) * (TINTS - 1)
                    k, share = int(height), height - int(height)
                    r += tints[k, 0] + (tints[k + 1, 0] - tints[k, 0]) * share
                    g += tints[k, 1] + (tints[k + 1, 1] - tints[k, 1]) * share
                    b += tints[k, 2] + (tints[k + 1, 2] - tints[k, 2]) * share
                if s.is_round:
                    # Open ground and sky look as the strip shows them, until the camera is too close.
                    if dy > 0:
                        along, down, out = _on_strip(s, x + t * dx, s.high[1], z + t * dz)
                        closer = out * s.high[0] / (t * length)
                    else:
                        (along, down, _), out, closer = _on_strip(s, dx, dy, dz), 1.0, 1.0
                    share = min((1 - down) * 10, (2.2 - closer) / 0.8, 1.0)
                    if share > 0 and down > 0:
                        section = int(along)
                        met[i, j, section] = True
                        slot = max(slots[i, j, section], 0)
                        footprint = (
                            s.high[0] / s.focal * (textures[slot, 0, 2] - 4) / (s.bottom - s.top) / closer
                        )
                        r2, g2, b2, fourth = _texel(
                            textures, weights, slot, _level(footprint), along - section, down
                        )
                        if out > 1 - s.relief:
                            # From elsewhere, the outline of a tree would show where the tree is not.
                            around = (
                                _texel(textures, weights, slot, _EIGHTH, along - section, down)[3] / OPEN - 1
                            )
                            aside = min(math.hypot(x, z) / s.high[0] * _ASIDE, _ASIDE / 20) * max(around, 0.0)
                            share *= max(1 - abs(fourth / OPEN - 1) - aside, 0.0)
                        r, g, b = r + (r2 - r) * share, g + (g2 - g) * share, b + (b2 - b) * share
                red, green, blue = r + (red - r) * cover, g + (green - g) * cover, b + (blue - b) * cover
                depth = t if cover < 0.5 else depth

            if s.is_roofed:
                px, py, pz = x + depth * dx, y + depth * dy, z + depth * dz
                a = max(min(px - s.low[0], s.high[0] - px), 0.0)
                b = max(min(py - s.low[1], s.high[1] - py), 0.0)
                c = max(min(pz - s.low[2], s.high[2] - pz), 0.0)
                corner = (a + b + c - min(a, b, c) - max(a, b, c)) / (_CORNER_REACH * eye)
                shade *= 1 - s.corner_shade / (1 + corner) ** 2
            image[row, column, 0] = min(max(red * shade + 0.5, 0.0), 255.0)
            image[row, column, 1] = min(max(green * shade + 0.5, 0.0), 255.0)
            image[row, column, 2] = min(max(blue * shade + 0.5, 0.0), 255.0)
            nearness[row, column] = 1 / max(depth, 1e-3 * eye)
