import numpy as np
import pytest

from vmem import synthetic
from vmem.camera import Camera
from vmem.geometry import SKY
from vmem.synthetic import Material, World, materials
from vmem.synthetic.world import placed

GREY = Material((0.5, 0.5, 0.5))
CAMERA = Camera.from_fov(64, 48)


def test_depth_lies_on_each_kind_of_shape():
    camera = CAMERA.at(placed((0.3, -0.2, -4), 0.1, -0.1, 0.2))
    box, ball, rod = World(), World(), World()
    with box.at((0.5, 0, 0), yaw=np.pi / 2):
        box.box((-1, -0.5, -0.25), (1, 0.5, 0.25), GREY)
    ball.ball((0, 0, 1), (1, 0.5, 2), GREY)
    rod.rod((-1, 0, 0), (1, 0, 0), 0.5, GREY)
    for world, gauge in (
        (box, lambda p: np.abs((p - (0.5, 0, 0)) / (0.25, 0.5, 1)).max(1)),
        (ball, lambda p: np.linalg.norm((p - (0, 0, 1)) / (1, 0.5, 2), axis=1)),
        (rod, lambda p: np.maximum(np.abs(p[:, 0]), np.hypot(p[:, 1], p[:, 2]) / 0.5)),
    ):
        depth = world.render(camera)[1]
        assert 100 < (depth < SKY).sum() < depth.size
        np.testing.assert_allclose(gauge(camera.unproject(depth)[depth < SKY]), 1, atol=1e-4)


def test_many_shapes_give_the_nearest_of_each_alone():
    rng, together, nearest = np.random.default_rng(0), World(), np.full(CAMERA.shape, SKY, np.float32)
    for i in range(40):
        centre, half, angles = rng.normal((0, 0, 6), 1.5), rng.uniform(0.1, 0.6, 3), rng.uniform(0, 6, 3)
        for world in (together, alone := World()):
            with world.at(centre, *angles):
                (world.box if i % 2 else world.ball)(-half, half, GREY)
        nearest = np.minimum(nearest, alone.render(CAMERA)[1])
    np.testing.assert_allclose(together.render(CAMERA)[1], nearest, rtol=1e-6)


def test_a_point_looks_the_same_from_another_place():
    world = World()
    world.box((-9, -9, 4), (9, 9, 5), materials.art(np.random.default_rng(1)))
    shift = 8 * 4 / CAMERA.intrinsics[0, 0]  # eight pixels on the wall
    here, there = (world.render(CAMERA.at(placed((x, 0, 0))))[0].astype(int) for x in (0, shift))
    assert np.abs(here[:, 8:] - there[:, :-8]).mean() < 1 < np.abs(here - there).mean()


def test_an_empty_world_is_sky():
    assert (World().render(CAMERA)[1] == SKY).all()


@pytest.mark.parametrize("make", [synthetic.indoor, synthetic.outdoor, synthetic.flat])
def test_scenes_depend_on_the_seed_alone(make):
    first, again, other = (World.render(*make(np.random.default_rng(seed), 64, 48)) for seed in (1, 1, 2))
    assert np.array_equal(first[0], again[0]) and np.array_equal(first[1], again[1])
    assert not np.array_equal(first[0], other[0])
    assert first[0].dtype == np.uint8 and first[0].std() > 10 and first[1].min() > 0
