import gc
import weakref

import numpy as np
import pytest
from worlds import motorcycle, pose, small_scene

from vmem import Camera, Frame, View
from vmem.rendering import sampling, tiles
from vmem.rendering.canvas import Canvas
from vmem.rendering.source import REPROJECTED, source_of
from vmem.rendering.spread import spread

CAMERA = Camera.from_fov(97, 70)


def drawn(depth, camera, image=None):
    image = motorcycle()[0][:70, :97] if image is None else image
    canvas = Canvas(camera)
    canvas.add(source_of(View.of(0, CAMERA, Frame(image, depth, {REPROJECTED: np.zeros(3)}))))
    return canvas


def test_sampling_matches_a_plain_catmull_rom_filter():
    def weight(d):
        return 1.5 * d**3 - 2.5 * d**2 + 1 if d < 1 else -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2

    rng = np.random.default_rng(0)
    image = rng.choice([0, 90, 255], (9, 11, 3)).astype(np.uint8)
    words = sampling.pack(image)
    for x, y in rng.integers(0, (640, 512), (200, 2)) / 64:
        expected = sum(
            image[np.clip(j, 0, 8), np.clip(i, 0, 10)] * weight(abs(x - i)) * weight(abs(y - j))
            for j in range(int(y) - 1, int(y) + 3)
            for i in range(int(x) - 1, int(x) + 3)
        )
        at = sampling.place(x + 0.5, 15), sampling.place(y + 0.5, 13)
        got = sampling.sample(words.ctypes.data, 15, sampling.CATMULL_ROM.ctypes.data, *at)[:3]
        np.testing.assert_allclose(got, expected, atol=1e-3)


def test_tiles_cover_each_pixel_once_at_its_nearness():
    nearness = (1 / np.maximum(motorcycle()[2][100:233, 200:391], 1)).astype(np.float32)
    count = np.zeros(nearness.shape, int)
    for x, y, w, h, middle, across, down in tiles.split(nearness):
        area = np.s_[int(y) : int(y + h), int(x) : int(x + w)]
        count[area] += 1
        plane = middle + across * (np.arange(w) - (w - 1) / 2) + down * (np.arange(h) - (h - 1) / 2)[:, None]
        np.testing.assert_allclose(plane, nearness[area], rtol=0.004)
    assert (count == 1).all()


def test_a_view_drawn_from_its_own_camera_is_unchanged():
    depth = np.random.default_rng(0).uniform(1, 5, CAMERA.shape)
    assert np.array_equal(drawn(depth, CAMERA).image, motorcycle()[0][:70, :97])


@pytest.mark.parametrize("seed", range(8))
def test_a_plane_lands_where_rays_meet_it_without_cracks(seed):
    rng = np.random.default_rng(seed)
    normal = np.array([*rng.uniform(-0.6, 0.6, 2), 1])
    camera = CAMERA.resized(120, 90).at(pose(rng.normal(0, 8, 3), rng.normal(0, 0.3, 3)))
    canvas = drawn(3 / (CAMERA.rays() @ normal), camera)
    depth = (3 - camera.position @ normal) / (camera.rays() @ normal)
    pixels, _ = CAMERA.project(camera.unproject(depth))
    margin = np.minimum(pixels, (97, 70) - pixels).min(axis=-1)
    np.testing.assert_allclose(
        canvas.nearness[margin > 0], 1 / depth[margin > 0], rtol=2 * tiles._FLAT
    )  # at a tile's rim
    assert canvas.holes[margin < -1].all()


def test_nothing_is_stretched_across_a_depth_edge_and_the_near_hides_the_far():
    depth = np.full(CAMERA.shape, 4.0)
    depth[:, 41:61] = 1
    row = drawn(depth, CAMERA.at(pose(shift=(0.2, 0, 0)))).nearness[35]
    assert set(row.round(3)) == {0, 0.25, 1}
    assert (row[23:41] == 1).all() and (row[43:55] == 0).all()


def test_a_second_view_fills_every_hole_that_it_sees_and_nothing_else(monkeypatch):
    monkeypatch.setattr("vmem.rendering.canvas._BLOCK", (16, 20))
    depth = np.kron(np.random.default_rng(0).uniform(2, 4, (7, 10)), np.ones((10, 10)))[:, :97]
    canvas = drawn(depth, camera := CAMERA.at(pose((3, 8, 0), (0.3, 0, -0.2))))
    image, holes = canvas.image.copy(), canvas.holes
    wall = drawn(np.full(CAMERA.shape, 9.0), camera, motorcycle()[0][200:270, 200:297])
    canvas.add(wall.sources[0])
    assert np.count_nonzero(holes & ~wall.holes) > 100 and np.array_equal(canvas.holes, holes & wall.holes)
    assert np.abs(canvas.image - np.where(holes[..., None], wall.image, image).astype(int)).max() <= 1


def test_a_surface_is_not_seen_from_behind():
    assert drawn(np.ones(CAMERA.shape), CAMERA.at(pose((0, 180, 0), (0, 0, 2)))).holes.all()


def test_spreading_keeps_what_is_known_and_stays_in_its_range():
    rng = np.random.default_rng(0)
    values, known = rng.uniform(2, 3, (37, 50, 2)).astype(np.float32), rng.random((37, 50)) < 0.02
    filled = spread(np.where(known[..., None], values, 99), known)
    assert np.array_equal(filled[known], values[known]) and filled.min() >= 2 and filled.max() <= 3


def test_prepared_views_end_with_their_scene():
    scene = small_scene(32)
    scene.move("left 20")
    prepared = weakref.ref(source_of(scene.views[0]))
    assert source_of(scene.views[0]) is prepared()
    del scene
    gc.collect()
    assert prepared() is None


@pytest.mark.parametrize("seed", range(8))
def test_a_rough_canvas_turns_as_an_exact_one_does(seed):
    rng = np.random.default_rng(seed)
    depth = 3 / (CAMERA.rays() @ [*rng.uniform(-0.6, 0.6, 2), 1])
    camera = Camera.from_fov(120, 90, rng.uniform(30, 110)).at(pose(rng.normal(0, 15, 3)))
    exact, rough = drawn(depth, camera), Canvas(camera, is_rough=True)
    rough.add(*exact.sources)
    seen = ~rough.holes
    pixels, z = CAMERA.project(camera.rays().reshape(-1, 3))
    assert np.array_equal(seen.ravel(), (z > 0) & ((pixels >= 0) & (pixels < (97, 70))).all(axis=1))
    np.testing.assert_allclose(rough.nearness[seen], exact.nearness[seen], rtol=0.02)
    assert np.abs(rough.image[seen] - exact.image[seen].astype(int)).max() <= 2


def test_a_rough_canvas_does_not_see_what_is_behind_it():
    rough = Canvas(CAMERA.at(pose((0, 180, 0))), is_rough=True)
    rough.add(*drawn(np.ones(CAMERA.shape), CAMERA).sources)
    assert rough.holes.all()


@pytest.mark.parametrize("limit", [0, 1000])
def test_a_scene_with_small_caches_keeps_less_and_draws_the_same(limit):
    scene = small_scene(32)
    scene.move("left 120")
    cameras = [view.camera.resized(20, 20) for view in scene.views]
    expected = [scene.preview(camera) for camera in cameras]
    scene.limit_caches(limit)
    prepared = [weakref.ref(source_of(view)) for view in scene.views]
    assert sum(source() is not None for source in prepared) == 8 < len(prepared)
    assert np.array_equal([scene.preview(camera) for camera in cameras], expected)
