"""Chunks, repeats, replacements and exclusions, and the file that keeps them."""

import numpy as np
import pytest
from memory.worlds import assert_same_state, camera_at, filled, flat, tour

from vmem import SurfelMemory, VMemError
from vmem.memory import STRATEGIES

strategies = pytest.mark.parametrize("retrieval", STRATEGIES)


def turned(*yaws):
    return [(camera, flat(camera, 2)) for camera in (camera_at(yaw=yaw) for yaw in yaws)]


def mixed(count=24):
    """A memory with every kind of view."""
    memory = SurfelMemory()
    for view in range(count):
        if view % 5 == 4:
            memory.repeat(view // 2)
        else:
            chunk = tour(0)[4 * view :][: 1 + view % 4]
            memory.write(*zip(*chunk, strict=True), replaces=[view // 3] if view % 7 == 6 else [])
    return memory


@pytest.mark.parametrize("retrieval", ["coverage", "vote", "fov", "distance"])
def test_a_chunk_is_found_by_any_of_its_frames(retrieval):
    memory = SurfelMemory(retrieval)
    for chunk, yaws in enumerate([(0, 40, 80), (120,), (160, 200, 240, 280)]):
        assert memory.write(*zip(*turned(*yaws), strict=True)) == chunk == len(memory) - 1
    found = [memory.read(camera_at(yaw=yaw), 1) for yaw in (0, 40, 70, 120, 170, 280)]
    assert found == [[0], [0], [0], [1], [2], [2]]
    assert set(memory.surfels().views.ravel()) == {-1, 0, 1, 2}


def test_tensors_go_where_arrays_do(device):
    torch = pytest.importorskip("torch")
    cameras = [camera for camera, _ in tour(0)[:3]]
    depths = torch.tensor(np.array([depth for _, depth in tour(0)[:3]])).to(device, torch.bfloat16)
    given, plain = SurfelMemory(), SurfelMemory()
    for memory, maps in (given, depths[:, None].requires_grad_()), (plain, depths.float().cpu().numpy()):
        memory.write(cameras[0], maps[0])
        memory.write(cameras, maps)
    assert_same_state(given, plain)
    assert given.read(cameras, exclude=torch.tensor([1], device=device)) == [0]


def test_a_chunk_covers_what_its_frames_saw_together():
    memory = filled(turned(15))
    memory.write(*zip(*turned(-25, 25), strict=True))
    why = memory.explain(camera_at(), 1)
    assert why.views == [1] and why.covers[0] > 0.9


@strategies
def test_excluded_views_leave_their_places_to_others(retrieval):
    memory, targets, excluded = filled(tour(0)[:30], retrieval), [tour(0)[30][0]], set()
    while len(excluded) < 30:
        picks = memory.read(targets, 4, excluded)
        assert len(set(picks) - excluded) == len(picks) == min(4, 30 - len(excluded))
        assert memory.explain(targets, 4, excluded).views == picks
        excluded |= set(picks)
    assert memory.read(targets, 4, excluded) == memory.explain(targets, 4, excluded).views == []


def test_the_next_best_view_stands_in_for_an_excluded_one():
    assert filled(turned(180, 40, 2, 15, 90)).read(camera_at(), 1, exclude=np.array([2])) == [3]


@strategies
def test_a_repeated_image_takes_one_place(retrieval):
    memory = filled(turned(0, 10, 20, 30, 180), retrieval)
    for _ in range(100):
        memory.repeat(len(memory) - 1 if len(memory) > 5 else 0)
    picks = memory.read(camera_at(), 4)
    assert picks[0] == 0 and len(set(picks)) == 4 and max(picks) < 5
    assert sorted(memory.read(camera_at(), 9, exclude=[104])) == [1, 2, 3, 4]


@strategies
def test_a_replacement_is_retrieved_instead_until_it_is_taken_back(retrieval):
    memory = filled(turned(90, 180, 0), retrieval)
    memory.repeat(2)
    for view in 4, 5:
        assert memory.write(*turned(0)[0], replaces=[2]) == view
        assert memory.read(camera_at(), 1) == [view]
        assert sorted(memory.read(camera_at(), 9)) == [0, 1, view]
    memory.truncate(4)
    assert memory.read(camera_at(), 1) == [2]


@pytest.mark.parametrize("kept", [0, 3, 13, 20, 23])
def test_every_kind_of_view_is_taken_back_exactly(kept):
    memory = mixed()
    memory.truncate(kept)
    assert_same_state(memory, mixed(kept))


@pytest.mark.parametrize("count", [0, 24])
def test_a_saved_memory_opens_as_it_was_and_goes_on(tmp_path, count):
    memory = mixed(count)
    memory.retrieval = "vote"
    memory.save(path := tmp_path / "mémoire")
    assert all(array.dtype != object for array in np.load(path, allow_pickle=False).values())
    opened = SurfelMemory.open(path)
    for view in tour(1)[:3]:
        assert_same_state(opened, memory)
        assert opened.read(view[0]) == memory.read(view[0]) and opened.retrieval == "vote"
        assert opened.write(*view) == memory.write(*view)


def test_a_damaged_file_is_refused(tmp_path):
    mixed(8).save(path := tmp_path / "memory.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    changes = [
        {"successors": arrays["successors"][::-1]},
        {"starts": arrays["starts"] + 1},
        {"codes": arrays["codes"][:, :5]},
        {"width": arrays["width"] * 2},
        {"position": arrays["position"] * np.nan},
        {"origin": np.array([print, 0, 0])},
    ]
    for change in changes:
        np.savez(path, **arrays | change)
        with pytest.raises(VMemError, match="damaged"):
            SurfelMemory.open(path)
    for data in b"", b"text", whole[:-30], whole[:9000] + bytes(50) + whole[9050:]:
        path.write_bytes(data)
        with pytest.raises(VMemError, match="damaged"):
            SurfelMemory.open(path)
    np.savez(path, **arrays | {"vmem_memory": 99})
    with pytest.raises(VMemError, match="newer"):
        SurfelMemory.open(path)
    with pytest.raises(VMemError, match="No such file"):
        SurfelMemory.open(tmp_path / "absent.npz")
