"""Random rooms, corridors and halls."""

import numpy as np
from numpy.random import Generator

from vmem.camera import Camera
from vmem.synthetic import materials, props
from vmem.synthetic.materials import between
from vmem.synthetic.textures import Material, Vector
from vmem.synthetic.world import Light, World, placed

Doorway = tuple[float, float] | None
"""Where it starts and ends along its wall."""


def indoor(rng: Generator, width: int, height: int) -> tuple[World, Camera]:
    """A furnished room, and a camera of this size held as someone in it might."""
    hall = rng.random() < 0.27
    x = between(rng, 1.2, 9) if hall else rng.uniform(1.5, 3.3)  # half the width
    z = between(rng, 6, 45) if hall else rng.uniform(1.8, 4.2)
    top = max(2.6, x * rng.uniform(0.8, 2.2)) if hall else rng.uniform(2.4, 3.3)
    warmth = np.array([1, 0, -1]) * rng.normal(0.04, 0.08) + 1
    lamp = rng.uniform(-0.7, 0.7) * x, -top * rng.uniform(0.5, 0.8), rng.uniform(-0.8, 0.7) * z
    direct, ambient = tuple(warmth * rng.uniform(0.4, 2)), tuple(warmth * rng.uniform(0.4, 1.1))
    world = World(Light(lamp, direct, z * 1.2, between(rng, 0.05, 0.4), ambient, shadows=0.25 * top))

    walls = materials.wall(rng)
    floor = materials.floor(rng)._replace(gloss=rng.choice((0, between(rng, 0.02, 0.15))))
    ceiling = (
        materials.tiles(rng, 3)._replace(glow=float(rng.choice((0, 1))))
        if hall
        else materials.paint(rng, 0.8)
    )
    with world.at((0, 0, 0), rng.choice((0, np.pi / 2))):
        world.box((-99, 0, -99), (99, 0.1, 99), floor)
    world.box((-99, -top, -99), (99, -top - 0.1, 99), ceiling)
    for side in range(4):
        along, away = (z, x) if side % 2 else (x, z)
        with world.at((0, 0, 0), side * np.pi / 2), world.at((0, 0, away)):
            _wall(world, rng, along, top, walls if rng.random() < 0.8 else materials.wall(rng))
    if hall:
        _structure(world, rng, x, top, z)
    elif rng.random() < 0.5:
        a, b = rng.uniform(0.5, 1.4, 2)
        with world.at((rng.normal(0, x / 3), 0, rng.normal(0, z / 3))):
            world.box((-a, 0, -b), (a, -0.01, b), materials.art(rng))
    if rng.random() < 0.4:
        with world.at((rng.normal(0, x / 3), -top, rng.uniform(0, z)), roll=np.pi):
            props.clutter(world, rng, 0.4)

    eye = np.array([rng.uniform(-0.7, 0.7) * x, -rng.uniform(0.9, 1.75), -z * rng.uniform(0.4, 0.95)])
    yaw = -eye[0] / z / 2 + rng.normal(0, 0.2 if hall else 0.45)
    close = not hall and rng.random() < 0.35  # looking down at something nearby
    for i in range(rng.integers(2, 9) if close or hall else rng.integers(5)):
        spot = np.array([rng.uniform(-x, x) * 0.8, 0, rng.uniform(-z, min(z, 15 - z)) * 0.8])
        if close and i < 2:
            spot = eye * (1, 0, 1) + rng.uniform(1.4, 2.8) * np.array([np.sin(yaw), 0, np.cos(yaw)])
        if np.hypot(*(spot - eye)[::2]) > 1.3:
            with world.at(spot, rng.choice((0, np.pi / 2, rng.uniform(0, 6.3)))):
                props.furniture(world, rng)
    pitch = rng.uniform(-0.7, -0.15) if close else rng.normal(0.05 if hall else -0.07, 0.12)
    camera = Camera.from_fov(width, height, rng.uniform(40, 70) if close else rng.uniform(50, 92))
    return world, camera.at(placed(eye, yaw, pitch, rng.normal(0, 0.025)))


def _wall(world: World, rng: Generator, x: float, top: float, material: Material) -> None:
    """A wall of a lone room. Its doorway, if it has one, shows another wall."""
    door = rng.uniform(-x, x - 1)
    doorway = (door, door + rng.uniform(0.8, 1.6)) if rng.random() < 0.35 else None
    trim = materials.paint(rng, 0.5)
    bare_wall(world, (x, top, 0.12), material, trim, doorway, 2.05)
    if doorway:
        world.box((-x, 0.05, 0.06 + rng.uniform(1.5, 4)), (x, -top, 4.2), materials.wall(rng))
    furnish_wall(world, rng, x, trim, doorway, 0.6 if x < 5 else 0.2)


def bare_wall(
    world: World, size: Vector, material: Material, trim: Material, doorway: Doorway, lintel: float
) -> None:
    """A wall that faces −z, with a skirting board. `size` is half its length, its height and thickness."""
    x, top, thickness = size
    for left, right in ((-x, doorway[0]), (doorway[1], x)) if doorway else ((-x, x),):
        world.box((left, 0, 0), (right, -top, thickness), material)
        world.box((left, 0, -0.015), (right, -0.09, 0), trim)
    if doorway:
        world.box((doorway[0], -lintel, 0), (doorway[1], -top, thickness), material)


def furnish_wall(
    world: World, rng: Generator, x: float, trim: Material, doorway: Doorway, standing: float
) -> None:
    """Hangs things along a wall from −x to x. Furniture stands under a share of them."""
    places = np.arange(-x + 0.8, x - 0.5, max(1.5, x / 4))
    for middle in places + rng.normal(0, 0.2, len(places)):
        if doorway and doorway[0] - 0.6 < middle < doorway[1] + 0.6:
            continue
        with world.at((middle, 0, 0)):
            _hanging(world, rng, trim)
            if rng.random() < standing:
                with world.at((0, 0, -0.47)):
                    props.furniture(world, rng)


def _hanging(world: World, rng: Generator, trim: Material) -> None:
    x, low, high = rng.uniform(0.25, 0.75), -rng.uniform(0.8, 1.4), -rng.uniform(1.8, 2.3)
    match rng.integers(8):
        case 0 | 1:
            face = materials.art(rng)
        case 2 | 3:  # a window, with panes or a blind
            cell = (x, rng.choice((0.06, 0.6, 2)))
            face = Material((0.8, 0.9, 1), 0.5, 0.6, 1, cell, joint=0.03, glow=between(rng, 0.4, 3))
            face = face._replace(patches=rng.uniform(0, 0.6), patch_colour=materials.green(rng))
        case 4:  # a door
            x, low, high, face = 0.42, 0, -2.02, materials.thing(rng)
        case 5:  # a curtain
            cloth = materials.paint(rng)
            for fold in np.arange(-x, x, 0.13):
                world.rod((fold, -0.05, -0.05), (fold + rng.normal(0, 0.02), -2.4, -0.05), 0.075, cloth)
            return
        case _:
            return
    world.box((-x - 0.04, low + 0.04, -0.025), (x + 0.04, high - 0.04, 0), trim)
    world.box((-x, low, -0.03), (x, high, 0), face)


def _structure(world: World, rng: Generator, x: float, top: float, z: float) -> None:
    """What holds up a hall: a vault, columns or beams."""
    kind, material, step = rng.integers(4), materials.wall(rng), max(z / 7, rng.uniform(2.5, 6))
    if kind == 0 and x > 2:
        world.rod((0, x - top, -z - 1), (0, x - top, z + 1), x + 0.01, materials.tiles(rng, 2.5))
        world.light = world.light._replace(position=(0, -1.9, world.light.position[2]))
    for along in np.arange(-z + step, z, step) if kind in (1, 2) else ():
        world.box((-x, -top, along - 0.2), (x, 0.4 - top, along + 0.2), material)
        for side in (-x, x) if kind == 1 else ():
            world.rod((side * 0.8, 0, along), (side * 0.8, -top, along), 0.1 + x / 25, material)
