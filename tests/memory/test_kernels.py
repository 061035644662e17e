"""The kernels against slow, obvious versions, on seeded random input."""

import itertools
from functools import cache

import numpy as np
import pytest
from memory.worlds import assert_same_state, camera_at, depth_of, filled, flat, tour, wall
from scipy.spatial.transform import Rotation

from vmem import Camera, SurfelMemory
from vmem.camera import pose_distance
from vmem.memory import STRATEGIES, fusion, octree, poses
from vmem.memory.coverage import choose, first_seen
from vmem.memory.layout import OUTLINE, SEE_THROUGH, STRIDE, grid_shape, pack, unpack
from vmem.memory.poses import average_pose, count_in_frame, smallest
from vmem.memory.query import Query
from vmem.memory.visibility import TargetPoints

seeds = pytest.mark.parametrize("seed", range(5))


def random_camera(rng, around=(0, 0, 0), spread=1.0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(random_state=rng).as_matrix(), rng.normal(around, spread)
    size = rng.integers(30, 90, 2)
    return Camera.from_fov(*size, rng.uniform(30, 110)).cropped(*rng.uniform(-9, 9, 2), *size).at(pose)


@cache
def on_grid(camera):
    return camera.resized(*grid_shape(camera)[::-1])


def look_up(camera, sample, points):
    """Each point's cell, depth and being in frame, and the sample there."""
    pixels, z = on_grid(camera).project(points)
    inside = (z > 0) & (pixels >= 0).all(-1) & (pixels < sample.shape[::-1]).all(-1)
    columns, rows = np.where(inside[..., None], pixels, 0).astype(int).T
    return (rows, columns), z, inside, sample[rows, columns] * inside


def world(seed, count=40):
    views = tour(seed % 2)[seed * 10 :][:count]
    return views, filled(views)._index


def plain_surfels(index):
    surfels = index.surfels[: index.surfel_count]
    return surfels, surfels["position"] + index.origin, surfels["normal"] / 127


@seeds
def test_the_splat_equals_casting_every_ray_at_every_disc(seed):
    views, index = world(seed)
    camera = random_camera(np.random.default_rng(seed), views[20][0].position, 0.2)
    _, depth, _ = index.splat(camera)
    rays = camera.resized(*depth.shape[::-1]).rays().reshape(-1, 3)
    surfels, centres, normals = plain_surfels(index)
    offsets = ((centres - camera.position) * normals).sum(1)
    hits = offsets / (rays @ normals.T)
    expected, spreads = (
        np.full(len(rays), np.inf),
        np.where(surfels["refined"], octree.REFINED_SPREAD, octree.SPREAD),
    )
    for pixel, ray in enumerate(rays):
        points = camera.position + hits[pixel, :, None] * ray
        on = np.linalg.norm(points - centres, axis=1) <= spreads * surfels["radius"]
        keys = hits[pixel] * np.where(offsets > 0, octree.BACK_PENALTY, 1) + surfels["radius"]
        for i in sorted(
            np.flatnonzero(on & (hits[pixel] > 0) & (surfels["trust"] > 0)), key=keys.__getitem__
        ):
            if (key := keys[i]) > expected[pixel]:
                break
            z = (centres[i] - camera.position) @ camera.rotation[:, 2]
            if spreads[i] * surfels["radius"][i] * camera.resized(*depth.shape[::-1]).intrinsics[0, 0] < z:
                expected[pixel] = key
                continue
            source, *later = (frame for frame in surfels["frames"][i] if frame >= 0)
            looks = [look_up(views[frame][0], index.depth_of(frame), points[i]) for frame in later[::2]]
            if any(inside and measured > SEE_THROUGH * z for _, z, inside, measured in looks):
                continue
            cell, _, _, measured = look_up(views[source][0], index.depth_of(source), points[i])
            source = views[source][0]
            plane = (centres[i] - source.position) @ normals[i] / (on_grid(source).rays()[cell] @ normals[i])
            if measured / plane < 1 + OUTLINE:
                key *= octree.UNSEEN_PENALTY if measured / plane < 1 - OUTLINE else 1
                expected[pixel] = min(expected[pixel], key)
    assert np.isfinite(expected).any()
    assert (depth.ravel() >= expected * (1 - octree.TIE - 1e-5)).all()
    assert (depth.ravel() <= expected * (1 + 1e-5)).all()


@seeds
def test_the_index_finds_every_surfel_that_a_view_could_see(seed):
    views, index = world(seed)
    surfels, centres, _ = plain_surfels(index)
    for view in 0, 15, 39:
        camera, depth = views[view]
        sample = SurfelMemory.sample(camera, depth) * np.float64(1.1)
        _, z, inside, measured = look_up(camera, sample, centres)
        large = surfels["radius"] * on_grid(camera).intrinsics[0, 0] > z
        found = index._near(index.eyes[view], sample).tolist()
        assert len(set(found)) == len(found) < len(surfels)
        assert set(found) >= set(np.flatnonzero(inside & large & (z < measured))) != set()


def test_what_is_hidden_or_out_of_view_costs_a_write_nothing():
    camera, counts = camera_at(), []
    for rooms in 1, 200:
        places = [camera_at(9 * (room % 10), 0, 9 * (room // 10)) for room in range(rooms)]
        index = filled((place, flat(place, 2)) for place in places)._index
        counts.append(len(index._near(index.eyes[0], np.full(grid_shape(camera), 2.2))))
    assert counts[0] == counts[1]


@seeds
def test_surfels_follow_the_papers_formulas(seed):
    rng = np.random.default_rng(seed)
    camera = on_grid(random_camera(rng))
    normal = camera.rotation @ (*rng.uniform(-0.3, 0.3, 2), -1)
    normal /= np.linalg.norm(normal)
    surfels = filled([(camera, -2 / (camera.rays() @ normal))]).surfels()
    toward = surfels.positions - camera.position
    facing = np.abs(toward @ normal) / np.linalg.norm(toward, axis=1)
    focal = min(camera.intrinsics[0, 0], camera.intrinsics[1, 1]) / STRIDE
    assert toward @ normal == pytest.approx(-2, rel=2**-14)  # the step of 16-bit depth over two octaves
    assert (surfels.normals @ normal).min() > 0.9999
    assert surfels.radii == pytest.approx(
        camera.project(surfels.positions)[1] / (2 * focal) / (0.2 + 0.8 * facing), rel=1e-3
    )


@seeds
def test_a_write_adds_the_surfels_that_no_old_one_stands_for(seed):
    views, index = world(seed, 12)
    camera, depth = tour(seed % 2)[seed * 10 + 12]
    old, centres, normals = (part.copy() for part in plain_surfels(index))
    alone = filled([(camera, depth)]).surfels()
    offsets, expected = ((centres - camera.position) * normals).sum(1), []
    for position, normal, radius, _ in zip(*alone, strict=True):
        slide = offsets / (normals @ (position - camera.position))
        slid = camera.position + slide[:, None] * (position - camera.position)
        close = np.linalg.norm(slid - centres, axis=1) < fusion.MERGE * old["radius"]
        close &= (abs(slide - 1) < fusion.SAME_DEPTH) & (normals @ normal > 0.6) & (offsets < 0)
        merged = False
        for i in np.flatnonzero(close & (old["radius"] <= fusion.FINER * radius)):
            source, source_depth = views[old["frames"][i, 0]]
            cell, _, _, measured = look_up(source, SurfelMemory.sample(source, source_depth), slid[i])
            plane = (centres[i] - source.position) @ normals[i] / (on_grid(source).rays()[cell] @ normals[i])
            merged |= abs(measured / plane - 1) < OUTLINE
        if not merged:
            expected.append(position)
    index.add([camera], [SurfelMemory.sample(camera, depth)], ())
    assert len(expected) < len(alone.radii)
    assert plain_surfels(index)[1][len(old) :] == pytest.approx(np.reshape(expected, (-1, 3)), abs=1e-4)


def test_walking_the_same_way_again_adds_next_to_nothing():
    once, thrice = filled(tour(0)), filled(tour(0) * 3)
    assert thrice._index.surfel_count < 1.02 * once._index.surfel_count


def test_a_surfel_keeps_its_oldest_views_and_then_the_sharpest():
    backs = [2.0, 2.2, 2.4, 1.0, 2.6, 1.4, 2.8, 1.2, 1.8, 1.6, 3.0, 1.6]
    cameras = [camera_at(z=-back) for back in backs]
    surfels = filled((camera, depth_of([wall(1)], camera)) for camera in cameras).surfels()
    off_centre = np.linalg.norm(surfels.positions[:, :2], axis=1) + surfels.views[:, 0]
    assert surfels.views[off_centre.argmin()].tolist() == [0, 1, 3, 5, 7, 9]


@seeds
def test_comparing_points_with_views_equals_projecting_them(seed):
    views, index = world(seed)
    seen = TargetPoints(index, [views[10][0], views[30][0]])
    points, normals = seen.table[:3].T + views[10][0].position, seen.table[3:6].T
    for (camera, depth), ratio in zip(views, seen.compare(np.arange(40))[0], strict=True):
        _, z, inside, measured = look_up(camera, SurfelMemory.sample(camera, depth), points)
        expected = np.where(inside & (((points - camera.position) * normals).sum(1) < 0), measured / z, -1)
        clear = abs(on_grid(camera).project(points)[0] % 1 - 0.5).max(1) < 0.499  # of the cells' borders
        assert ratio[clear] == pytest.approx(expected[clear], rel=1e-3)


@seeds
def test_choosing_is_at_least_greedy_and_near_the_best(seed):
    rng = np.random.default_rng(seed)
    worth = (rng.integers(256, size=(10, 200)) * (rng.random((10, 200)) < 0.3)).astype(np.uint8)
    saw = worth > 100
    firsts = [
        sum(int(worth[row, i]) for i in range(200) if saw[row, i] and not saw[:row, i].any())
        for row in range(10)
    ]
    assert first_seen(saw, worth).tolist() == firsts
    bonus = 0.1 * np.array(firsts)

    def value(rows):
        return worth[list(rows)].max(0).sum() + bonus[list(rows)].sum()

    greedy = []
    for _ in range(3):
        greedy.append(max(set(range(10)) - set(greedy), key=lambda row: value([*greedy, row])))
    chosen = choose(worth, bonus, 3, 0.0)
    assert len(set(chosen)) == 3
    assert value(chosen) >= max(value(greedy), 0.95 * max(map(value, itertools.combinations(range(10), 3))))


@seeds
def test_pose_kernels_equal_the_cameras_own_arithmetic(seed):
    rng = np.random.default_rng(seed)
    cameras = [random_camera(rng, (50, 0, 0)) for _ in range(23)]
    stored, targets, points = cameras[:20], cameras[20:], rng.normal((50, 0, 0), 3, (200, 3))
    index = filled((camera, flat(camera, 2.5)) for camera in stored)._index
    assert Query(index, targets).distances(np.arange(20)) == pytest.approx(
        np.min([pose_distance(np.array([c.pose for c in stored]), t.pose, 2.5) for t in targets], 0)
    )
    inside = [look_up(camera, np.ones(grid_shape(camera)), points)[2].sum() for camera in stored]
    count_in_frame(index.eyes[:20], points - index.origin, counts := np.zeros(20, np.int64))
    assert counts.tolist() == inside
    values = rng.integers(5, size=30)
    assert smallest(values, 9).tolist() == sorted(range(30), key=values.__getitem__)[:9]


@seeds
def test_skipping_groups_of_poses_finds_what_a_full_scan_does(seed, monkeypatch):
    monkeypatch.setattr(poses, "BLOCK", 64)
    monkeypatch.setattr(poses, "MERGED", 2)
    rng, memory, chunks = np.random.default_rng(seed), SurfelMemory("distance"), []
    cameras = [camera for camera, _ in tour(seed % 2)]  # drawn more than once each, so there are ties
    for kept in 150, 100, 40, 200:
        memory.truncate(kept)
        del chunks[kept:]
        while len(chunks) < kept:
            chunks.append(cameras[rng.integers(100) :][: rng.integers(1, 2 + seed)])
            memory.write(chunks[-1], np.zeros((len(chunks[-1]), 48, 64)))
        for k in 1, 4, 30:
            targets, exclude = rng.choice(cameras, 2), set(rng.integers(kept, size=kept // 2).tolist())
            apart = [
                min(pose_distance(c.pose, target.pose, 1) for c in chunk for target in targets)
                for chunk in chunks
            ]
            expected = sorted(set(range(kept)) - exclude, key=lambda view: (round(apart[view], 9), view))
            assert memory.read(targets, k, exclude) == expected[:k]


@pytest.mark.parametrize(("near", "far", "error"), [(2, 2, 0), (0.5, 8, 1.3e-4), (0.3, 1000, 5e-4)])
def test_packed_depth_keeps_its_holes_and_its_stated_precision(near, far, error):
    depth = np.geomspace(near, far, 1000, dtype=np.float32) * (np.arange(1000) % 7 > 0)
    codes, base, shift = pack(depth)
    kept = unpack.py_func({"base": np.uint32(base), "shift": np.uint32(shift)}, codes.astype(np.uint16))
    assert kept == pytest.approx(depth, rel=error, abs=0)


@pytest.mark.parametrize("angles", [(10, 30), (170, -170), (180, 180), (-100, -80, -90)])
def test_the_average_pose_lies_between_its_poses(angles):
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.random(random_state=len(angles)).as_matrix()
    poses = np.array([tilt @ camera_at(x, yaw=yaw).pose for x, yaw in enumerate(angles)])
    mean = average_pose(poses)
    assert mean[:3, :3] == pytest.approx(Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix(), abs=1e-9)
    assert mean[:3, 3] == pytest.approx(poses[:, :3, 3].mean(0))


@seeds
def test_wild_input_is_survived_and_undone(seed):
    rng, views = np.random.default_rng(seed), []
    for _ in range(30):
        camera = random_camera(rng, spread=10.0 ** rng.choice([-9, 0, 0, 0, 6, 15]))
        lens = camera.intrinsics * np.array([[10.0 ** rng.choice([-6, 0, 0, 6])], [1], [1]])
        camera = Camera(camera.pose, lens, camera.width, camera.height)
        views.append(
            (camera, 10 ** rng.normal(rng.choice([-8, 0, 0, 8]), rng.choice([0, 0.1, 4]), camera.shape))
        )
    memory = filled(views)
    for memory.retrieval in STRATEGIES:
        for camera, _ in views[::3]:
            assert len(set(memory.explain([camera, views[0][0]]).views)) == 4
    memory.truncate(10)
    assert_same_state(memory, filled(views[:10]))


def test_an_interrupted_write_leaves_no_trace(monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    memory = filled(tour(0)[:9])
    monkeypatch.setattr(fusion, "append", interrupt)
    with pytest.raises(KeyboardInterrupt):
        memory.write(*tour(0)[9])
    assert_same_state(memory, filled(tour(0)[:9]))
