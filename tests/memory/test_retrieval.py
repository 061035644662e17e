import numpy as np
import pytest
from memory.worlds import camera_at, depth_of, filled, flat, score, scorer, tour, wall

from vmem import SurfelMemory
from vmem.memory import STRATEGIES


def facing(boxes, cameras):
    return [(camera, depth_of(boxes, camera)) for camera in cameras]


@pytest.mark.parametrize("seed", [3, 4])
def test_coverage_is_near_the_oracle_and_ahead_of_every_baseline(seed):
    missed = {name: score(tour(seed), name) for name in STRATEGIES}
    ours, oracle = missed.pop("coverage")
    assert ours <= oracle + 2
    assert all(ours < other / 2 for other, _ in missed.values())
    assert score(tour(seed), noise=0.04)[0] <= ours + 1


def test_vote_is_no_weaker_than_the_research_code():
    assert scorer.score(*scorer.load("house:0"), retrieval="vote")["missed %"] <= 5.82


@pytest.mark.parametrize(("scale", "shift"), [(0.01, 0), (100, 0), (1, 10_000), (0.01, 10_000)])
def test_units_and_origin_do_not_matter(scale, shift):
    assert score(tour(3), scale=scale, shift=shift)[0] == pytest.approx(score(tour(3))[0], abs=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_the_next_room_is_not_retrieved_through_the_wall(seed):
    rng, rooms = np.random.default_rng(seed), [wall(-4), wall(2), wall(4)]

    def cameras(z, yaws):
        return [camera_at(*rng.uniform(-0.2, 0.2, 2), z, yaw + rng.uniform(-8, 8)) for yaw in yaws]

    beyond = cameras(2.2, [0] * 6) + cameras(3.5, [180] * 3)
    here = cameras(-1.5, [0, 0]) + cameras(-3, [180, 180])
    memory = filled(facing(rooms, beyond + here))
    for z in 0, 0.7, 1.5:
        assert sorted(memory.read(cameras(z, [0, 0]))) == [9, 10, 11, 12]
    memory.retrieval = "fov"
    assert min(memory.read(cameras(1.5, [0]))) < 9


@pytest.mark.parametrize("retrieval", ["coverage", "vote"])
@pytest.mark.parametrize("repeats", [1, 30])
def test_a_surface_that_later_views_see_through_stops_hiding(retrieval, repeats):
    target = camera_at(0.05)
    true = facing([wall(4)], [camera_at(0, 0, 1.5)])
    memory = filled(true + [(camera_at(), flat(camera_at(), 1))] * repeats, retrieval)
    assert 0 not in memory.read([target], 1)
    for view in facing([wall(4)], [camera_at(0, 0, -0.3), camera_at(0, 0, -0.4)]):
        memory.write(*view)
    assert memory.surfels().positions[:, 2] == pytest.approx(4, abs=0.01)
    assert not 1 <= memory.read([target], 1)[0] <= repeats
    memory.truncate(1 + repeats)
    assert memory.surfels().positions[:, 2].min() == pytest.approx(1)


def test_one_wrong_view_does_not_erase_a_wall_that_two_saw():
    memory = filled([(camera_at(), flat(camera_at(), depth)) for depth in (2, 2, 9)])
    assert memory.read([camera_at(0.1)], 1) == [0]


def test_coverage_spreads_where_voting_piles_up():
    cameras = [camera_at(x) for x in (-0.9, -0.5, -0.1, 2.6)]
    memory, targets = filled(facing([wall(2)], cameras)), [camera_at(-0.5), camera_at(-0.4), camera_at(2.6)]
    assert sorted(memory.read(targets, 2)) == [1, 3]
    memory.retrieval = "vote"
    assert 3 not in memory.read([camera_at(-0.5)] * 9 + targets, 2)
    memory.retrieval = "coverage"
    assert sorted(memory.read([camera_at(-0.5)] * 9 + targets, 2)) == [1, 3]


def test_vote_passes_over_a_pose_that_it_already_has(monkeypatch):
    monkeypatch.setattr("vmem.memory.strategies.VOTE_FOCAL", 1)  # so that the first view has most votes
    cameras = [camera_at(x) for x in (0, 0.1, 0.2, 0.9)]
    memory = filled(facing([wall(2)], cameras), "vote")
    assert memory.read([camera_at(-0.5), camera_at(0.3)], 2) == [0, 3]


def test_among_equals_the_oldest_wins_and_spare_picks_go_to_old_views():
    same = facing([wall(3)], [camera_at()] * 40)
    assert filled(same).read([camera_at(0.1)], 3) == [0, 1, 2]
    memory = filled(facing([wall(3)], [camera_at(yaw=yaw) for yaw in (30, 20, 10, 5, 2, 1, 0)]))
    assert {0, 1} <= set(memory.read([camera_at()], 4))


@pytest.mark.parametrize("generated", [False, True])
def test_a_first_visit_is_preferred_to_a_generated_copy_but_not_to_a_later_photo(generated, tmp_path):
    first, target = camera_at(0.3), camera_at()
    memory = filled(facing([wall(2), wall(-2)], [first] + [camera_at(0.01 * n, yaw=180) for n in range(40)]))
    again = memory.write(target, flat(target, 2), generated=generated)
    memory.save(tmp_path / "memory.npz")
    for each in memory, SurfelMemory.open(tmp_path / "memory.npz"):
        assert each.read([target], 1) == [0 if generated else again]


@pytest.mark.parametrize("rate", [4, -4])
def test_of_frames_whose_depth_lags_a_turn_those_that_turned_like_the_cameras_win(rate):
    def turn(rate):
        return [camera_at(yaw=rate * step) for step in range(-6, 7)]

    memory = SurfelMemory()
    for way in 4, -4:
        for camera in turn(way):
            [(_, depth)] = facing([wall(2)], [camera.at(camera.pose @ camera_at(yaw=-2 * way).pose)])
            memory.write(camera, depth)
    [view] = memory.read(turn(rate)[5:9], 1)
    assert view // 13 == (rate < 0)


def test_of_two_views_that_cover_all_the_sharper_wins():
    memory = filled(facing([wall(3)], [camera_at(z=-9), camera_at(z=-0.5), camera_at(z=-7)]))
    assert memory.read([camera_at()], 1) == [1]


def test_sky_and_near_things_are_both_remembered():
    def view(yaw):
        camera = camera_at(yaw=yaw, size=(1024, 576))
        return camera, np.where(np.arange(576)[:, None] < 288, 1000, flat(camera, 1))

    memory = filled(view(yaw) for yaw in range(0, 360, 45))
    assert memory.explain([camera_at(yaw=110, size=(1024, 576))], 2).uncovered < 0.05
    far_off = memory.explain([camera_at(z=5, yaw=0, size=(1024, 576))], 1)
    assert far_off.views == [0]
    assert far_off.covers == pytest.approx([0.5], abs=0.06)


def test_a_close_up_is_found_from_far_away():
    cameras = [camera_at(x, y, 3.7) for x in np.arange(-1, 1, 0.25) for y in np.arange(-1, 1, 0.25)]
    memory = filled([*facing([wall(4)], cameras), (camera_at(z=-4, yaw=90), flat(camera_at(), 3))])
    why = memory.explain([camera_at(z=-4)], 4)
    assert min(why.covers) > 0
    assert 1 - why.unseen > 0.03


@pytest.mark.parametrize("retrieval", STRATEGIES)
def test_explanations_match_the_read_and_add_up(retrieval):
    memory, targets = filled(tour(0)[:90], retrieval), [camera for camera, _ in tour(0)[90:94]]
    for k in 0, 4, 200:
        why = memory.explain(targets, k)
        assert why.views == memory.read(targets, k)
        assert sum(why.adds) + why.uncovered == pytest.approx(1)
        assert all(0 <= adds <= covers <= 1 for adds, covers in zip(why.adds, why.covers, strict=True))
        assert 0 <= why.unseen <= why.uncovered


def test_explained_shares_are_the_true_ones():
    width = 2 * 2 * np.tan(np.radians(30))
    memory = filled(facing([wall(2)], [camera_at(width / 2), camera_at(-0.75 * width)]))
    both, one = memory.explain([camera_at()]), memory.explain([camera_at()], 1)
    assert both.covers == pytest.approx([0.5, 0.25], abs=0.02)
    assert (one.uncovered, one.unseen, both.uncovered) == pytest.approx((0.5, 0.25, 0.25), abs=0.02)
    assert memory.explain([camera_at(yaw=180)]).unseen == SurfelMemory().explain([camera_at()]).unseen == 1


@pytest.mark.parametrize("side", [1, -1])
def test_a_wall_drawn_later_in_empty_space_does_not_hide_a_place_from_its_own_viewpoint(side):
    memory = filled([(camera_at(), flat(camera_at(), 5))])
    for step in range(8):  # all of them see a wall at z = 2, from its front or its back
        far_off = camera_at(x=0.1 * step, z=2 - 4 * side, yaw=90 - 90 * side)
        memory.write(far_off, flat(far_off, 4))
    assert memory.read([camera_at(x=0.1)], k=1) == [0]
