import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from vmem import Camera, VMemError
from vmem.camera import pose_distance
from vmem.rendering.filming import footage
from vmem.rendering.threads import each
from vmem.trajectory import moves
from vmem.trajectory.shot import Shot
from vmem.trajectory.tour import Tour

START = Camera.from_fov(64, 48)


def route(text):
    return [START, *moves.follow(moves.parse(text), [START], lambda camera: 3.0)]


def shifted(x, y=0.0):
    pose = np.eye(4)
    pose[:2, 3] = x, y
    return START.at(pose)


def speeds(tour):
    return np.array([pose_distance(a.pose, b.pose, 3.0) for a, b in pairwise(tour)])


def stops(tour):
    """How many times the camera comes to rest on the way."""
    speed = speeds(tour)
    return np.count_nonzero(np.diff((speed < 0.05 * speed.max()).astype(int)) == 1) - 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("left 90", 0),
        ("left 25, left 3, left 40", 0),
        ("orbit 90", 0),
        ("left 40, right 80", 1),
        ("forward 1, left 60, right 120, return", 5),
    ],
)
def test_the_camera_passes_every_view_and_rests_only_at_corners(text, expected):
    cameras = route(text)
    tour = Tour(cameras, 3.0)
    speed, poses = speeds(tour), np.array([camera.pose for camera in tour])
    assert tour[0] is cameras[0] and tour[-1] is cameras[-1]
    assert stops(tour) == expected
    assert max(speed[0], speed[-1]) < 0.02 * speed.max()
    assert np.abs(np.diff(speed)).max() < 0.1 * speed.max()
    assert all(pose_distance(poses, camera.pose, 3.0).min() <= speed.max() / 2 for camera in cameras)


def test_turns_are_comfortable_and_level():
    tour = Tour(route("look up 20, left 360"), 3.0)
    assert 30 < np.degrees(speeds(tour).max()) * 30 < 45
    assert max(abs(camera.rotation[1, 0]) for camera in tour) < 1e-9


def test_timing_depends_on_neither_spacing_nor_units():
    sparse = Tour([shifted(0), shifted(2)], 3.0)
    dense = Tour([shifted(x) for x in [0, 0, 0.01, 0.5, 0.5, 1.9, 2, 2]], 3.0)
    millimetres = Tour([shifted(0), shifted(2000)], 3000.0)
    assert np.allclose([c.position for c in sparse], [c.position for c in dense])
    assert len(millimetres) == len(sparse)


def test_a_shaky_path_does_not_stutter():
    shake = np.random.default_rng(0).normal(0, 0.002, 400)
    tour = Tour([shifted(0.005 * i, y) for i, y in enumerate(shake)], 3.0)
    assert stops(tour) == 0


@pytest.mark.parametrize("xs", [[0], [0, 0], [0, 1e-9], [0, 1e-4], [0, 1e6], [0, 1e-4, 0]])
def test_any_distance_gives_a_tour_of_under_a_minute(xs):
    cameras = [shifted(x) for x in xs]
    tour = list(Tour(cameras, 3.0))
    assert tour[0] is cameras[0] and tour[-1] is cameras[-1] and len(tour) < 60 * 30


def test_a_zoom_is_gradual_and_frames_keep_one_size():
    tour = Tour([START, Camera.from_fov(200, 100, 30)], 3.0)
    assert len(tour) > 30 and {camera.shape for camera in tour} == {START.shape}
    assert (np.diff([camera.intrinsics[0, 0] for camera in tour]) > 0).all()


@pytest.mark.parametrize(
    ("text", "loop"), [("left 30, wait 1, return", False), ("up 1", True), ("left 345", True)]
)
def test_frames_that_are_shown_again_are_drawn_once_and_are_the_right_ones(text, loop):
    cameras, drawn = route(text), []
    firsts = [next(i for i, other in enumerate(cameras) if other is camera) for camera in cameras]
    views = [
        SimpleNamespace(index=i, repeats=None if first == i else first) for i, first in enumerate(firsts)
    ]
    scene = SimpleNamespace(views=views, preview=lambda camera, after: drawn.append(after) or camera.pose)
    tour = tour_of(text, loop=loop)
    poses = list(map(footage(scene, tour).draw, range(len(tour))))
    np.testing.assert_allclose(poses, [camera.pose for camera in tour], atol=1e-6)
    assert (len(drawn) == len(tour) and None in drawn) if "345" in text else len(drawn) <= len(tour) / 2 + 1


def test_work_on_threads_keeps_order_and_stays_just_ahead():
    begun = []

    def draw(index):
        begun.append(index)
        time.sleep(0.002 * (index % 2 == 0))
        return index

    for expected, index in zip(range(60), each(draw, range(60)), strict=True):
        assert index == expected and len(begun) <= index + 17


def tour_of(text, **shot):
    plan = moves.follow(moves.parse(text), [START], lambda camera: 3.0)
    return Tour([START, *plan], 3.0, plan.seconds, Shot(**shot))


@pytest.mark.parametrize(
    "text", ["wait 1", "up 0", "left 1", "spiral", "forward 1, wait 0.5, left 90, return"]
)
@pytest.mark.parametrize("loop", [False, True])
def test_a_shot_has_exactly_its_duration_and_size(text, loop):
    for duration, fps, count in (8, 24, 192), (10.01, 29.97, 300), (0.1, 30, 3), (1, 1, 1):
        tour = tour_of(text, size=(18, 32), duration=duration, fps=fps, loop=loop)
        assert len(tour) == count and np.array_equal(tour[0].pose, START.pose)
        assert {camera.shape for camera in tour} == {(32, 18)}
    focal = START.intrinsics[0, 0] * 32 / 48  # cropped at the sides, and not stretched
    np.testing.assert_allclose(tour[0].intrinsics, [[focal, 0, 9], [0, focal, 16], [0, 0, 1]])


@pytest.mark.parametrize("duration", [None, 8])
@pytest.mark.parametrize(
    "text",
    [
        "left 360",
        "left 345",
        "orbit 360",
        "figure of eight",
        "spiral",
        "forward 1",
        "left 40, return",
        "zoom 2",
    ],
)
def test_a_loop_neither_stalls_nor_jumps_at_its_seam(text, duration):
    tour = list(tour_of(text, loop=True, duration=duration))
    frames = tour[-2:] + tour
    zooms = np.abs(np.diff(np.log([camera.intrinsics[0, 0] for camera in frames])))
    before, seam, after, *others = speeds(frames) + zooms
    assert seam > 0.5 * np.median(others) and 0.8 < seam / before < 1.25 and 0.7 < seam / after < 1.4


def test_a_loop_crosses_a_small_gap_and_otherwise_comes_back():
    assert stops(tour_of("left 345", loop=True)) == -1
    there_and_back = tour_of("forward 1, wait 1", loop=True)
    assert np.count_nonzero(speeds(there_and_back) == 0) == 30
    positions = there_and_back.positions
    assert max(positions) == 5 and 0 < positions[-1] < 0.2


@pytest.mark.parametrize("duration", [None, 2.5, 20])
def test_a_wait_keeps_its_seconds_whatever_the_duration(duration):
    tour = tour_of("left 30, wait 2, left 10", duration=duration, fps=24)
    assert np.count_nonzero(speeds(tour) == 0) == 48
    assert tour[-1].matches(route("left 40")[-1], 3.0)


@pytest.mark.parametrize(
    ("shot", "cause"),
    [
        ({"fps": 0}, "frame rate"),
        ({"fps": np.nan}, "frame rate"),
        ({"duration": 0}, "one frame"),
        ({"duration": np.nan}, "one frame"),
        ({"duration": np.inf}, "limit"),
        ({"size": (0, 9)}, "size"),
    ],
)
def test_an_impossible_shot_is_refused(shot, cause):
    with pytest.raises(VMemError, match=cause):
        Shot(**shot)
