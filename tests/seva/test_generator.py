"""The generators in a scene, with tiny networks."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from seva.vectors import TINY, tiny_network
from worlds import pose, small_scene

from vmem import Camera, Scene, View, generators
from vmem.errors import VMemError
from vmem.generators.seva import cameras, files
from vmem.generators.seva.generator import EMBEDDING, LATENT
from vmem.view import Frame

LENS = Camera.from_fov(64, 64)


def flat(references, images, cameras):
    return [np.full(camera.shape, 3.0) for camera in cameras]


def scene_of(weights, generator="vmem", steps=1):
    return small_scene(generator=generator, geometry=flat, weights=weights, steps=steps)


def at(z, turn=0, lens=LENS):
    return lens.at(pose((0, turn, 0), (0, 0, z)))


def photos(*cameras):
    rng = np.random.default_rng(len(cameras))
    return [
        View.of(i, c, Frame(rng.integers(0, 256, (*c.shape, 3), np.uint8))) for i, c in enumerate(cameras)
    ]


def watch(monkeypatch, owner, name):
    """The arguments of each call of a method from now on."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or method(*arguments))
    return calls


@pytest.mark.parametrize(("name", "counts", "frames"), [("vmem", [1, 4], 8), ("seva", [1, 5, 9], 21)])
def test_clips_have_the_published_shape(tiny, monkeypatch, name, counts, frames):
    scene = small_scene(generator=name, geometry=flat, retrieval="temporal", weights=tiny, steps=1)
    calls = watch(monkeypatch, scene.parts.generator[0].model, "predict")
    assert len(scene.move("left 90")) == 9
    masks = [mask.tolist() for _, both, *_ in calls for mask in both]
    assert masks[1::2] == [[1] * count + [0] * (frames - count) for count in counts]
    assert not np.any(masks[::2])


def test_the_network_is_given_the_rays_that_training_uses(tiny, monkeypatch):
    draw, *_ = generators.load("vmem", tiny, steps=1)
    calls = watch(monkeypatch, draw.model, "predict")
    far, near, targets = at(0), at(0.5, 5), [at(1, 10), at(2, 20)]
    draw(photos(far, near), targets, 0)
    expected = cameras.rays([near, far, *targets, *targets[-1:] * 4], draw.variant.scale_offset)
    np.testing.assert_allclose(calls[0][2][0], expected, atol=1e-6)


def test_a_reference_at_the_centre_does_not_set_the_scale(tiny, monkeypatch):
    draw, *_ = generators.load("vmem", tiny, steps=1)
    calls = watch(monkeypatch, draw.model, "predict")
    draw(photos(at(1e-4), at(-1), at(2), at(-1.1)), [at(-0.4), at(0.2), at(0.2, 5), at(0.1)], 0)
    assert calls[0][2].abs().max() < 10


@pytest.mark.parametrize(("name", "encodings"), [("vmem", 1), ("seva", 10)])
def test_each_view_is_encoded_and_embedded_once(tiny, monkeypatch, name, encodings):
    scene = scene_of(tiny, name)
    model = scene.parts.generator[0].model
    model._encoded.clear()
    encoded, embedded = watch(monkeypatch, model.autoencoder, "encode"), watch(monkeypatch, model, "embed")
    views = scene.move("left 20") + scene.move("right 90")[2:]
    assert (len(views), len(encoded), len(embedded)) == (9, encodings, 10)
    assert {name: array.shape for name, array in views[0].extras.items()} == {
        LATENT: (4, 8, 8),
        EMBEDDING: (TINY.embedding,),
    }


def test_a_reopened_scene_goes_on_exactly(tiny, tmp_path):
    scene = scene_of(tiny, steps=2)
    scene.move("left 20")
    scene.save(tmp_path / "other")
    expected = scene.move("forward 0.5")
    scene.parts.generator[0].model._encoded.clear()
    again = Scene.open(tmp_path / "other", geometry=flat, weights=tiny).move("forward 0.5")
    assert all(np.array_equal(a.image, b.image) for a, b in zip(expected, again, strict=True))


def test_references_of_another_size_or_generator_are_encoded(tiny):
    draw, *_ = generators.load("vmem", tiny, steps=1)
    [photo] = photos(at(0, lens=Camera.from_fov(100, 50)))
    foreign = View.of(
        0, photo.camera, Frame(photo.image, None, {LATENT: np.zeros(3), EMBEDDING: np.zeros(3)})
    )
    [one], [other] = (draw([view], [at(1, lens=Camera.from_fov(128, 64))], 0) for view in (photo, foreign))
    assert one.image.shape == (64, 128, 3) and np.array_equal(one.image, other.image)


def test_threads_share_a_model_and_the_seed_alone_decides(tiny):
    draws = [generators.load("vmem", tiny, "fast", 3)[0] for _ in range(3)]
    assert draws[0].model is draws[1].model is generators.load("seva", tiny / "model.safetensors")[0].model
    with ThreadPoolExecutor(3) as pool:
        same, again, other = pool.map(
            lambda d, seed: d(photos(LENS), [at(1)], seed)[0].image, draws, [1, 1, 2]
        )
    assert np.array_equal(same, again) and not np.array_equal(same, other)


def test_progress_comes_each_step_and_can_cancel(tiny):
    scene, heard = scene_of(tiny, steps=3), []

    def listen(done, total):
        heard.append(done)
        if len(heard) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scene.generate([at(1)], progress=listen)
    assert heard == [0.25, 0.5, 0.75] and len(scene.views) == 1 and not scene.actions


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda *inputs: torch.empty(2**60, dtype=torch.uint8), "out of memory; try a smaller --size"),
        (lambda latents, *others: latents * torch.nan, "not finite"),
    ],
)
def test_a_failure_says_what_to_try_and_leaves_the_scene(tiny, monkeypatch, network, message):
    scene = scene_of(tiny)
    with monkeypatch.context() as patch:
        patch.setattr(scene.parts.generator[0].model, "network", network)
        with pytest.raises(VMemError, match=message):
            scene.move("left 10")
    assert len(scene.views) == 1
    assert np.array_equal(scene.move("left 10")[0].image, scene_of(tiny).move("left 10")[0].image)


@pytest.mark.parametrize(
    ("references", "targets", "message"),
    [
        ([], [LENS], "at least one view"),
        ([LENS], [Camera.from_fov(96, 64)], "multiples of 64, not 96×64"),
        ([LENS], [LENS, Camera.from_fov(128, 64)], "one size"),
    ],
)
def test_impossible_clips_are_refused(tiny, references, targets, message):
    with pytest.raises(VMemError, match=message):
        generators.load("vmem", tiny)[0](photos(*references), targets, 0)


def test_a_rewritten_file_is_loaded_anew_and_a_zero_embedder_needs_no_clip(tiny, tmp_path):
    shutil.copytree(tiny / "vae", tmp_path / "vae")
    frames = []
    for seed in (0, 1):
        files.save(
            tmp_path / "mine.safetensors", tiny_network(seed).state_dict(), files.Card(TINY, 64, "zero")
        )
        frames += generators.load("auto", tmp_path, steps=1)[0](photos(LENS), [at(1)], 0)
    assert list(frames[0].extras) == [LATENT] and not np.array_equal(frames[0].image, frames[1].image)
