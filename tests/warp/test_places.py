"""What the fill makes of a room and of open ground."""

import numpy as np
import pytest
from warp.places import HIGH, LOW, detail, field, held, is_red, room, start
from worlds import psnr

from vmem import Camera, Frame, Scene
from vmem.generators.warp.place import Place
from vmem.geometry.gravity import find_down


def looking(scene, moves, **options):
    """The view at the end of some moves, without those on the way."""
    return scene.generate(scene.plan(moves)[-1:], **options)[0]


@pytest.mark.parametrize("place", [room, field])
@pytest.mark.parametrize("seed", range(3))
def test_down_is_found_however_the_camera_is_held(place, seed):
    truth = held(*np.random.default_rng(seed).uniform((-40, -22, -4), (40, 10, 4)))
    down = find_down(*place(truth), truth.at(np.eye(4)))
    assert np.degrees(np.arccos(down @ truth.rotation[1])) < 2


def test_the_photo_stays_the_identity_and_turns_keep_the_horizon():
    truth = held(pitch=-15, roll=3)
    scene = Scene.from_image(*room(truth), size=144, fov=68, generator="warp")
    assert (scene.views[0].camera.pose == np.eye(4)).all()
    turned = truth.rotation @ scene.plan("left 90")[-1].rotation
    np.testing.assert_allclose(turned[1], truth.rotation[1], atol=0.02)


def test_a_room_is_measured_and_a_field_is_not_one():
    layout = start(room).views[0].derived(Place).layout
    assert layout.is_roofed
    np.testing.assert_allclose([*layout.high, layout.low[1]], [*HIGH, LOW[1]], rtol=0.02)
    layout = start(field).views[0].derived(Place).layout
    assert layout.is_round and layout.has_sky and layout.high[0] == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(("moves", "decibels"), [("look down 35", 24), ("look up 35", 28), ("right 15", 25)])
def test_floor_ceiling_and_walls_go_on_as_they_are(moves, decibels):
    scene = start(room)
    view = looking(scene, moves)
    image, depth = room(view.camera)
    pixels, _ = scene.views[0].camera.project(view.camera.unproject(depth))
    is_new = ((pixels < 0) | (pixels > (192, 144))).any(axis=-1) & ~is_red(image)
    assert is_new.mean() > 0.15
    assert (np.abs(view.depth / depth - 1)[is_new] < 0.05).mean() > 0.97
    assert psnr(view.image[is_new], image[is_new]) > decibels


def test_the_subject_is_not_copied_and_the_room_is_closed():
    scene = start(room)
    for _ in range(3):
        view = looking(scene, "left 90")
        assert not is_red(view.image).any()
        assert np.median(view.depth) < 8


def test_a_furnished_wall_shows_parallax():
    scene = start(room)
    layout, reliefs = scene.views[0].derived(Place).layout, []
    for seed in range(12):
        view = looking(scene, "left 180", seed=seed)
        reliefs.append(layout.outwards(layout.local(view.camera).unproject(view.depth))[60:100].min())
        scene.undo()
    assert min(reliefs) < 0.96


@pytest.mark.parametrize("place", [room, field])
def test_a_seed_decides_the_fill(place):
    first, again, *others = (looking(start(place), "left 180", seed=seed).image for seed in (0, 0, 1, 2))
    assert (first == again).all()
    for other in others:
        assert (np.abs(first - other.astype(int)).max(axis=-1) > 20).mean() > 0.05


@pytest.mark.parametrize("place", [room, field])
def test_a_long_walk_keeps_its_detail(place):
    scene = start(place, held(pitch=0, size=(96, 72)))
    views = scene.generate(scene.plan("forward 50")[7::8])
    assert np.mean([detail(view.image) for view in views[-5:]]) > 0.5 * detail(scene.views[0].image)


def test_what_lies_beyond_a_wall_does_not_show_in_the_first_room():
    scene = start(room, held(size=(96, 72)))
    first = looking(scene, "right 25")
    scene.generate([*scene.plan("left 25, forward 7, left 180, forward 2")[3::4]])
    [again] = scene.generate([first.camera], reuse=False)
    assert psnr(again.image, first.image) > 35
    assert (np.abs(again.depth / first.depth - 1) < 0.03).mean() > 0.99


def test_walking_into_a_thing_does_not_paint_the_world_its_colour():
    scene = start(room, held(yaw=10, pitch=-20, size=(96, 72)))
    assert is_red(scene.move("forward 2.5")[-1].image).mean() > 0.2
    for _ in range(3):
        assert is_red(looking(scene, "left 90").image).mean() < 0.02


def test_a_fill_meets_what_is_known_without_a_step():
    """A second photo, darker than the first, is all that lies beside the hole."""
    camera, depth = Camera.from_fov(96, 96), np.full((96, 96), 4.0)
    scene = Scene.from_image(np.full((96, 96, 3), 150, np.uint8), depth, camera, "warp")
    beside = scene.plan("right 40")[-1]
    distances = np.hypot(*beside.rays()[..., ::2].T).T
    scene.add(beside, Frame(np.full((96, 96, 3), 142, np.uint8), 4.3 / distances))
    view = looking(scene, "right 25")
    row = view.image[48, :, 1].astype(int)
    assert row[0] == 142 and row[-1] > 146
    assert np.abs(np.diff(row)).max() <= 2
    assert np.abs(np.diff(np.log(view.depth[48]))).max() < 0.02


@pytest.mark.parametrize("retrieval", ["coverage", "temporal"])
def test_only_the_memory_brings_the_photo_back(retrieval):
    scene = start(field, retrieval=retrieval)
    scene.generate(scene.plan("left 150")[2::3])
    back = scene.generate(scene.plan("right 150")[2::3], reuse=False)[-1]
    assert (psnr(back.image, scene.views[0].image) > 25) == (retrieval == "coverage")


def test_no_sky_is_copied_below_the_horizon():
    scene = start(field)
    for seed in range(3):
        view = looking(scene, "left 120", seed=seed)
        assert view.image[view.camera.rays()[..., 1] > 0.02][:, 2].max() < 150
        scene.undo()


def test_a_patch_of_sunlight_does_not_become_the_floor():
    def sunlit(camera):
        image, depth = room(camera)
        _, y, z = np.moveaxis(camera.unproject(depth), -1, 0)
        is_floor = y > HIGH[1] - 1e-6
        grain = np.random.default_rng(0).integers(0, 30, (is_floor.sum(), 1))
        image[is_floor] = np.where((z < 2.8)[is_floor, None], (220, 210, 180), (70, 40, 25)) + grain
        return image, depth

    scene = start(sunlit, held(yaw=0, pitch=-20))
    assert np.median(scene.move("left 180, look down 40")[-1].image[..., 2]) < 80
