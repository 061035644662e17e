"""Random flats: rooms that open into one another, seen from anywhere in them."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from vmem.camera import Camera
from vmem.synthetic import materials, props
from vmem.synthetic.indoors import bare_wall, furnish_wall
from vmem.synthetic.materials import between
from vmem.synthetic.world import Light, World, placed

_ROOMS = 3  # along each side
_CLEAR = 0.3  # metres between the camera and a wall


def flat(rng: Generator, width: int, height: int) -> tuple[World, Camera]:
    """A grid of unlike rooms, and a camera in the middle one. Half of the cameras face a doorway."""
    lines = np.cumsum(rng.uniform(2.4, 5.6, (2, _ROOMS + 1)), axis=1)  # of the walls, along x and along z
    lines -= lines[:, 1:3].mean(axis=1, keepdims=True)
    top, thickness, lintel = rng.uniform(2.35, 3.1), between(rng, 0.04, 0.14), rng.uniform(1.98, 2.2)
    doors = {
        (axis, line, room): _doorway(rng, *ends)
        for axis in range(2)
        for line in range(1, _ROOMS)
        for room, ends in enumerate(pairwise(lines[1 - axis]))
        if rng.random() < 0.75
    }
    reach = lines[:, 2] - thickness - _CLEAR
    eye = rng.uniform(-reach, reach)
    yaw = np.arctan2(*-eye) + rng.normal(0, 0.9)
    if (own := [key for key in doors if key[2] == 1]) and rng.random() < 0.5:
        axis, line, _ = key = own[rng.integers(len(own))]
        door = np.roll((lines[axis, line], np.mean(doors[key])), axis)
        eye = np.clip(door + (eye - door) * rng.uniform(0.2, 1), -reach, reach)
        yaw = np.arctan2(*(door - eye)) + rng.normal(0, 0.35)

    world, floor = World(_light(rng, top, reach)), materials.floor(rng)
    for cell in np.ndindex(_ROOMS, _ROOMS):
        low, high = (lines[(0, 1), np.add(cell, end)] for end in (0, 1))
        middle, half = (low + high) / 2, (high - low) / 2
        floor = floor if rng.random() < 0.4 else materials.floor(rng)
        with world.at((middle[0], 0, middle[1])):
            _floor_and_ceiling(world, rng, half, top, floor)
            paper, trim = materials.wall(rng), materials.paint(rng, 0.5)
            for side, (axis, end, sign) in enumerate(((1, 1, 1), (0, 1, -1), (1, 0, -1), (0, 0, 1))):
                gap = doors.get((axis, cell[axis] + end, cell[1 - axis]))
                gap = gap and tuple(np.sort(sign * (np.array(gap) - middle[1 - axis])))
                material = paper
                if rng.random() >= 0.5:
                    material = (materials.art if rng.integers(4) == 3 else materials.wall)(rng)
                with world.at((0, 0, 0), side * np.pi / 2), world.at((0, 0, half[axis] - thickness)):
                    bare_wall(world, (half[1 - axis], top, thickness), material, trim, gap, lintel)
                    furnish_wall(world, rng, half[1 - axis], trim, gap, 0.2)
            for spot in rng.choice((-1, 1), (rng.integers(4), 2)) * (half - rng.uniform(0.5, 1.1)):
                if np.linalg.norm(middle + spot - eye) > 1.1:
                    with world.at((spot[0], 0, spot[1]), rng.integers(4) * np.pi / 2):
                        props.furniture(world, rng)
    position = eye[0], -rng.uniform(1.1, 1.75), eye[1]
    pose = placed(position, yaw, rng.normal(-0.1, 0.17), rng.normal(0, 0.02))
    return world, Camera.from_fov(width, height, rng.uniform(52, 92)).at(pose)


def _doorway(rng: Generator, start: float, end: float) -> tuple[float, float]:
    width = between(rng, 0.75, 1.5)
    left = rng.uniform(start + 0.25, end - 0.25 - width)
    return left, left + width


def _light(rng: Generator, top: float, reach: np.ndarray) -> Light:
    """A lamp in the camera's room, or daylight that leaves no shadows."""
    ambient = (rng.uniform(0.5, 1.1),) * 3
    if rng.random() < 0.5:
        return Light(
            tuple(rng.normal(0, 5e3, 3) - (0, 6e3, 0)), (rng.uniform(0.2, 0.7),) * 3, ambient=ambient
        )
    x, z = rng.uniform(-reach, reach)
    return Light((x, -0.75 * top, z), (rng.uniform(0.4, 1.6),) * 3, 4, 0.2, ambient, shadows=0.25 * top)


def _floor_and_ceiling(
    world: World, rng: Generator, half: np.ndarray, top: float, floor: materials.Material
) -> None:
    x, z = half
    world.box((-x, 0, -z), (x, 0.1, z), floor)
    ceiling = materials.tiles(rng, 2.5) if rng.random() < 0.4 else materials.paint(rng, 0.8)
    world.box((-x, -top, -z), (x, -top - 0.1, z), ceiling)
    if rng.random() < 0.5:
        x, z = half * rng.uniform(0.2, 0.7, 2)
        world.box((-x, 0, -z), (x, -0.01, z), materials.art(rng))
