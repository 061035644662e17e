"""The spatial index: a loose octree in which each surfel sits in a cube a few times its own size.

Nodes and surfels are only ever appended, and removed in the opposite order, so undo is exact. A walk goes
front to back and skips cubes that are out of view or hidden, so its cost follows what is in view.
"""

import numpy as np

from vmem.memory.layout import (
    NODE,
    NONE,
    OUTLINE,
    SEE_THROUGH,
    SLOTS,
    behind_disc,
    disc,
    extent,
    helper,
    kernel,
    out_of_view,
    pixel,
    to_eye,
    to_world,
    unpack,
    window,
)

LEVELS = 72
ROOT = 2.0**40  # half the side of the root's cube; a surfel outside it stays in the root
CUBE_RADII = 2.5  # a cube's half side is at least this many radii of its surfels
SPREAD = 1.75  # discs are drawn this many radii wide, so that neighbours leave no crack
REFINED_SPREAD = 1.0  # or this many, where finer ones fill the cracks
LOOSE = 1 + 1.02 * SPREAD / CUBE_RADII  # a cube enlarged this many times holds all that it draws
BACK_PENALTY = 1.15  # the back of a surface counts as this much further, so that its front wins
UNSEEN_PENALTY = 3.0  # and a part of a disc that its first view did not see, this much
TIE = 0.03  # a disc must be this share nearer than a pixel's present one to replace it
STACK = 9 * LEVELS  # the room that a walk needs for the nodes still to visit
HIDDEN, TINY, OPEN = range(3)  # how a cube looks: not at all, smaller than a pixel, or larger


def empty() -> np.ndarray:
    """A lone root, placed so that the origin is on no cube's boundary."""
    return np.array(
        [(np.full(3, ROOT / 3), ROOT, np.zeros(3), np.zeros(3), np.full(8, NONE), NONE, NONE)], NODE
    )


@helper
def _octant(node: np.record, x: float, y: float, z: float) -> int:
    return (x > node.centre[0]) + 2 * (y > node.centre[1]) + 4 * (z > node.centre[2])


@helper
def _enclose(node: np.record, surfel: np.record, first: bool) -> None:
    n = surfel.normal
    reach = extent(SPREAD * surfel.radius, n[0] / 127, n[1] / 127, n[2] / 127)
    for axis in range(3):
        low, high = surfel.position[axis] - reach[axis], surfel.position[axis] + reach[axis]
        node.low[axis] = low if first else min(low, node.low[axis])
        node.high[axis] = high if first else max(high, node.high[axis])


@kernel
def insert(nodes: np.ndarray, count: int, surfels: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Link surfels into a tree of `count` nodes while it has room. Returns that count and the next surfel."""
    for index in range(start, stop):
        if count + LEVELS > len(nodes):
            return count, index
        surfel, at = surfels[index], 0
        p = surfel.position
        x, y, z = np.float64(p[0]), np.float64(p[1]), np.float64(p[2])
        for _ in range(LEVELS if max(abs(x), abs(y), abs(z)) < ROOT / 2 else 0):
            node = nodes[at]
            if node.half < 2 * CUBE_RADII * surfel.radius:
                break
            octant = _octant(node, x, y, z)
            if node.children[octant] == NONE:
                child = nodes[count]
                child.half, child.head, child.oldest = node.half / 2, NONE, index
                for axis in range(3):
                    child.low[axis] = child.high[axis] = 0
                    child.centre[axis] = node.centre[axis] + child.half * (2 * (octant >> axis & 1) - 1)
                for slot in range(8):
                    child.children[slot] = NONE
                node.children[octant] = count
                count += 1
            at = node.children[octant]
        _enclose(nodes[at], surfel, nodes[at].head == NONE)
        surfel.next, nodes[at].head = nodes[at].head, index
    return count, stop


@kernel
def remove(nodes: np.ndarray, surfels: np.ndarray, start: int, stop: int) -> None:
    """Unlink the newest surfels, and the nodes that they made."""
    for index in range(stop - 1, start - 1, -1):
        p, node = surfels[index].position, nodes[0]
        while node.head != index:
            octant = _octant(node, np.float64(p[0]), np.float64(p[1]), np.float64(p[2]))
            child = nodes[node.children[octant]]
            if child.oldest == index:
                node.children[octant] = NONE
            node = child
        node.head = other = surfels[index].next
        if other < start:  # the last to leave this node
            for axis in range(3):
                node.low[axis] = node.high[axis] = 0
            while other != NONE:
                _enclose(node, surfels[other], other == node.head)
                other = surfels[other].next


@helper
def _nearest(
    eye: np.record, depth: np.ndarray, x: float, y: float, z: float, a: float, b: float, c: float
) -> float:
    """The least depth of the box (x ± a, y ± b, z ± c); infinite if it is out of view or behind `depth`."""
    r = eye.rotation
    dx = abs(r[0, 0]) * a + abs(r[1, 0]) * b + abs(r[2, 0]) * c
    dy = abs(r[0, 1]) * a + abs(r[1, 1]) * b + abs(r[2, 1]) * c
    dz = abs(r[0, 2]) * a + abs(r[1, 2]) * b + abs(r[2, 2]) * c
    x, y, z = to_eye(eye, x, y, z)
    top, bottom, left, right = window(eye, x, y, z, dx, dy, dz)
    for row in range(top, bottom):
        for column in range(left, right):
            if depth[row, column] > max(z - dz, 0.0):
                return z - dz
    return np.inf


@helper
def _look(node: np.record, eye: np.record, depth: np.ndarray) -> int:
    """How a node's cube looks."""
    half, centre = LOOSE * node.half, node.centre
    nearest = _nearest(eye, depth, centre[0], centre[1], centre[2], half, half, half)
    return HIDDEN if nearest == np.inf else TINY if 2 * node.half * eye.fx < nearest else OPEN


@helper
def _first_surfel(node: np.record, eye: np.record, depth: np.ndarray) -> int:
    """The first of a node's own surfels, or NONE if none of them can show."""
    if node.head == NONE:
        return NONE
    low, high = node.low, node.high
    a, b, c = (high[0] - low[0]) / 2, (high[1] - low[1]) / 2, (high[2] - low[2]) / 2
    return node.head if _nearest(eye, depth, low[0] + a, low[1] + b, low[2] + c, a, b, c) < np.inf else NONE


@helper
def _push_children(node: np.record, eye: np.record, stack: np.ndarray, size: int) -> int:
    """Push so that the nearest child comes off first."""
    nearest = _octant(node, eye.position[0], eye.position[1], eye.position[2])
    for flip in range(7, -1, -1):
        if node.children[nearest ^ flip] != NONE:
            stack[size] = node.children[nearest ^ flip]
            size += 1
    return size


@kernel
def gather(
    nodes: np.ndarray,
    surfels: np.ndarray,
    eye: np.record,
    depth: np.ndarray,
    stack: np.ndarray,
    out: np.ndarray,
) -> int:
    """Count the surfels that may lie in view before `depth`, and list in `out` as many as fit.

    Cubes that look smaller than a pixel are left out: the view can tell nothing about their surfels.
    """
    stack[0], size, count = 0, np.int64(1), 0
    while size:
        size -= 1
        node = nodes[stack[size]]
        if _look(node, eye, depth) != OPEN:
            continue
        index = _first_surfel(node, eye, depth)
        while index != NONE:
            if count < len(out):
                out[count] = index
            count += 1
            index = surfels[index].next
        size = _push_children(node, eye, stack, size)
    return count


@helper
def _seen_through(
    surfel: np.record, eyes: np.ndarray, depths: np.ndarray, x: float, y: float, z: float
) -> bool:
    """Whether later frames saw past a point of a disc, as across a doorway. Asking every other is enough."""
    for slot in range(1, SLOTS, 2):
        frame = surfel.frames[slot]
        if frame == NONE:
            break
        eye = eyes[frame]
        u, v, w = to_eye(eye, x, y, z)
        inside, row, column = pixel(eye, u, v, w)
        if inside and unpack(eye, depths[frame, int(row) * eye.width + int(column)]) > SEE_THROUGH * w:
            return True
    return False


@kernel
def splat(
    nodes: np.ndarray,
    surfels: np.ndarray,
    eyes: np.ndarray,
    depths: np.ndarray,
    eye: np.record,
    stack: np.ndarray,
    depth: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Draw the trusted surfels with a depth test, into `depth` (infinite at first) and `drawn` (indices).

    A disc counts as one radius further than it is, so that of two on one surface the finer wins, and unless
    that is under a pixel it is trimmed to the outline that its frames saw. A cube that looks smaller than a
    pixel is drawn as its oldest surfel, enlarged.
    """
    stack[0], size = 0, np.int64(1)
    per_column, per_row = 1 / eye.fx, 1 / eye.fy
    while size:
        size -= 1
        at, tiny = stack[size], False
        node = nodes[at if at >= 0 else ~at]
        if at >= 0:
            look = _look(node, eye, depth)
            if look == HIDDEN:
                continue
            tiny = look == TINY and node.oldest != NONE and surfels[node.oldest].trust > 0
            if not tiny:  # its own discs wait for the finer ones below it, which will hide most of them
                stack[size] = ~at
                size = _push_children(node, eye, stack, size + 1)
                continue
        following = node.oldest if tiny else _first_surfel(node, eye, depth)
        while following != NONE:
            index, surfel = following, surfels[following]
            following = NONE if tiny else surfel.next
            if surfel.trust <= 0:
                continue
            x, y, z, nx, ny, nz = disc(eye, surfel)
            radius = 2 * node.half if tiny else (REFINED_SPREAD if surfel.refined else SPREAD) * surfel.radius
            if out_of_view(eye, x, y, z, nx, ny, nz, radius):
                continue
            dx, dy, dz = extent(radius, nx, ny, nz)
            top, bottom, left, right = window(eye, x, y, z, dx, dy, dz)
            offset = nx * x + ny * y + nz * z
            push = BACK_PENALTY if offset > 0 else 1.0
            least = max(z - dz, 0.0) * push + surfel.radius
            for row in range(top, bottom):
                v = (row + 0.5 - eye.cy) * per_row
                for column in range(left, right):
                    if depth[row, column] <= least:
                        continue
                    u = (column + 0.5 - eye.cx) * per_column
                    hit = offset / (nx * u + ny * v + nz)
                    key = hit * push + surfel.radius
                    inside = (hit * u - x) ** 2 + (hit * v - y) ** 2 + (hit - z) ** 2 <= radius**2
                    if not (inside & (hit > 0) & (key < depth[row, column])):
                        continue
                    if not tiny and radius * eye.fx < z:
                        depth[row, column], drawn[row, column] = key * (1 - TIE), index
                        continue
                    px, py, pz = to_world(eye, hit * u, hit * v, hit)
                    measured = behind_disc(surfel, eyes, depths, px, py, pz)
                    if measured < 1 - OUTLINE:
                        key *= UNSEEN_PENALTY
                    shows = measured < 1 + OUTLINE and key < depth[row, column]
                    if shows and not _seen_through(surfel, eyes, depths, px, py, pz):
                        depth[row, column], drawn[row, column] = key * (1 - TIE), index
