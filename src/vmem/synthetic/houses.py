"""Furnished houses of several rooms, each with a walk that goes out one way and returns by another."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator, default_rng
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from vmem.synthetic import materials, props
from vmem.synthetic.indoors import bare_wall
from vmem.synthetic.world import Light, World

ROOMS = 3  # along each side
ROOM, HEIGHT, DOOR, LINTEL, WALL = 4.0, 2.6, 0.55, 2.05, 0.06  # metres; DOOR and WALL are halves
STEP, TURN = 0.025, 0.02  # metres and radians a frame: a slow walk, filmed at 30 frames a second
FOV = 64.0


def house(seed: int) -> World:
    """A grid of rooms with a door in every inner wall. It looks the same from every direction."""
    rng = default_rng([seed, 0])
    world = World(Light(colour=(0.45, 0.43, 0.4), ambient=(0.85, 0.85, 0.85)))
    for cell in np.ndindex(ROOMS, ROOMS):
        x, z = _centre(np.array(cell))
        with world.at((x, 0, z)):
            _room(world, rng, np.array(cell))
    return world


def _centre(cell: np.ndarray) -> np.ndarray:
    return (cell + 0.5) * ROOM


def _room(world: World, rng: Generator, cell: np.ndarray) -> None:
    half = ROOM / 2
    world.box((-half, 0, -half), (half, 0.1, half), materials.floor(rng))
    world.box((-half, -HEIGHT, -half), (half, -HEIGHT - 0.1, half), materials.tiles(rng, 2))
    a, b = rng.uniform(0.5, 1.1, 2)
    world.box((-a, 0, -b), (a, -0.01, b), materials.art(rng))
    for side, beyond in enumerate(cell + np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])):
        with world.at((0, 0, 0), side * np.pi / 2):
            with world.at((0, 0, half - WALL)):
                _wall(world, rng, door=beyond.min() >= 0 and beyond.max() < ROOMS)
            x, z = rng.uniform(1.3, 1.5, 2)
            with world.at((x, 0, z)):
                _corner(world, rng)


def _wall(world: World, rng: Generator, door: bool) -> None:
    """A wall that faces −z, with pictures on it."""
    half, trim = ROOM / 2, materials.paint(rng, 0.5)
    paper = materials.art(rng) if rng.random() < 0.25 else materials.wall(rng)
    bare_wall(world, (half, HEIGHT, WALL), paper, trim, (-DOOR, DOOR) if door else None, LINTEL)
    for x in (-1.2, 1.2) if door else (-1.2, 0, 1.2):
        a, b, y = rng.uniform(0.25, 0.5), rng.uniform(0.2, 0.5), -rng.uniform(1.35, 1.7)
        world.box((x - a - 0.04, y - b - 0.04, -0.025), (x + a + 0.04, y + b + 0.04, 0), trim)
        world.box((x - a, y - b, -0.03), (x + a, y + b, 0), materials.art(rng))


def _corner(world: World, rng: Generator) -> None:
    """Something narrow enough to leave the doors free."""
    if rng.random() < 0.35:
        (props.chair, props.lamp, props.person)[rng.integers(3)](world, rng)
        return
    (x, z), height = rng.uniform(0.2, 0.45, 2), rng.uniform(0.5, 2.1)
    drawers = materials.thing(rng)._replace(cell=(x, rng.uniform(0.2, 0.6)), joint=0.015, variety=0.3)
    world.box((-x, 0, -z), (x, -height, z), drawers)
    with world.at((0, -height, 0)):
        props.clutter(world, rng, 0.3)


def walk(seed: int) -> np.ndarray:
    """(N, 4, 4) poses round four rooms and on into the second again, each time along another line.

    It looks round the first two rooms on both visits, and comes back into the first by another door.
    """
    rng = default_rng([seed, 1])
    ring = rng.integers(ROOMS - 1, size=2) + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    ring = np.roll(ring[:: rng.choice((1, -1))], rng.integers(4), axis=0)
    route = ring[[0, 1, 2, 3, 0, 1]]
    stops: list[np.ndarray] = []  # x, z and yaw

    def go(place: np.ndarray, yaw: float, long_way: bool = False) -> None:
        last = stops[-1][2] if stops else yaw
        turn = (yaw - last + np.pi) % (2 * np.pi) - np.pi
        stops.append(np.array([*place, last + turn - long_way * np.copysign(2 * np.pi, turn)]))

    def inside(cell: np.ndarray) -> np.ndarray:
        return _centre(cell) + rng.uniform(-0.6, 0.6, 2)

    yaw = np.arctan2(*(route[1] - route[0])) + rng.choice((1, -1)) * rng.uniform(0.9, 1.5)
    course = yaw + rng.choice((1, -1)) * rng.uniform(0.5, 1)
    for along in (-0.75, 0.6):  # it opens as a filmed tour does, by gliding across the room
        go(_centre(route[0]) + along * np.array([np.sin(course), np.cos(course)]), yaw + rng.normal(0, 0.1))
    for leg, (here, there) in enumerate(pairwise(route)):
        heading = np.arctan2(*(there - here))
        go(inside(here), heading, long_way=leg in (0, 1, 4))
        go(_centre((here + there) / 2), heading + rng.uniform(-0.3, 0.3))
        go(inside(there), heading + rng.uniform(-0.6, 0.6))
    go(inside(route[-1]), stops[-1][2] + rng.choice((1, -1)) * rng.uniform(2, 3))
    return _poses(np.array(stops))


def _poses(stops: np.ndarray) -> np.ndarray:
    """Frames through `stops` at an even pace, with rounded corners and a slow nod."""
    legs = np.diff(stops, axis=0)
    lengths = np.maximum(np.hypot(legs[:, 0], legs[:, 1]) / STEP, np.abs(legs[:, 2]) / TURN)
    times = np.concatenate([[0], np.cumsum(lengths)])
    frames = np.arange(int(times[-1]) + 1)
    x, z, yaw = gaussian_filter1d([np.interp(frames, times, values) for values in stops.T], 6, mode="nearest")
    pitch = -0.12 + 0.1 * np.sin(frames * 0.013)
    poses = np.tile(np.eye(4), (len(frames), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("YX", np.column_stack([yaw, pitch])).as_matrix()
    poses[:, :3, 3] = np.column_stack([x, np.full(len(frames), -1.5), z])
    return poses
