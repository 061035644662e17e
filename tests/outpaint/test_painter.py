"""The real loading and painting code, on a tiny random pipeline."""

import json
import shutil
import signal

import diffusers
import huggingface_hub
import numpy as np
import pytest
import torch
from outpaint import pipelines
from PIL import Image

from vmem import Camera, Scene, VMemError, generators
from vmem.cli import run
from vmem.generators.outpaint import painter, sources
from vmem.models import weights
from vmem.progress import listening

IMAGE = np.random.default_rng(0).integers(0, 256, (30, 44, 3), np.uint8)
HOLES = np.indices((30, 44))[1] < 21
CAMERA = Camera.from_fov(44, 30)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return pipelines.save(tmp_path_factory.mktemp("pipeline"))


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("VMEM_DEVICE", "cpu")
    monkeypatch.setenv("VMEM_PRECISION", "float32")


def flat(references, images, cameras):
    return [np.full(camera.shape, 2.0) for camera in cameras]


@pytest.mark.parametrize("quality", ["fast", "full"])
def test_a_painting_follows_from_its_prompt_and_seed_alone(folder, quality, capfd):
    capfd.readouterr()
    paint, _ = painter.load(folder, quality, 2)
    first, other_prompt, other_seed, again = (
        paint(IMAGE, HOLES, CAMERA, *asked) for asked in (("a", 1), ("a door", 1), ("a", 2), ("a", 1))
    )
    assert first.shape == IMAGE.shape and first.dtype == np.uint8 and np.array_equal(first, again)
    assert not np.array_equal(first, other_prompt) and not np.array_equal(first, other_seed)
    assert capfd.readouterr() == ("", "")


def test_every_hole_is_masked_in_the_latents_and_cracks_are_not(folder):
    paint, holes = painter.load(folder, "full", 2)[0], np.zeros((32, 48), bool)
    holes[:, :21] = holes[:, 40] = True
    latents = paint._mask(holes, (48, 32))[::2, ::2] > 0
    assert latents[:, :11].all() and not latents[:, 11:].any()


def test_it_reports_each_step_and_paints_again_after_a_cancel(folder):
    paint, shares = painter.load(folder, "full", 3)[0], []
    with listening(shares.append):
        whole = paint(IMAGE, HOLES, CAMERA, "", 0)
    assert shares == [0, 0.25, 0.5, 0.75]
    with pytest.raises(ZeroDivisionError), listening(lambda share: 1 / (share - 0.5)):
        paint(IMAGE, HOLES, CAMERA, "", 0)
    assert np.array_equal(whole, paint(IMAGE, HOLES, CAMERA, "", 0))


def test_what_the_safety_filter_blanks_is_not_stored(folder, monkeypatch):
    scene = Scene.from_image(IMAGE, geometry=flat, size=30, weights=folder, quality="full", steps=1)
    checker = scene.parts.generator[0].painter.pipeline.safety_checker
    monkeypatch.setattr(checker.concept_embeds_weights, "data", torch.full((17,), -2.0))
    with pytest.raises(VMemError, match="safety filter"):
        scene.move("left 20")
    assert len(scene.views) == 1


def test_the_command_takes_a_prompt_and_resumes_with_the_same_pixels(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vmem.geometry.load", lambda name: (flat, "builtin", "flat"))
    Image.fromarray(IMAGE).save("photo.png")
    common = ["--weights", str(folder), "--quality", "full", "--steps", "1", "--fps", "1", "-o", "tour.mp4"]
    new = ["photo.png", "--size", "30", "--prompt", "a hall"]
    assert run(["render", *new, "--path", "left 40", "--scene", "parts", *common]) == 0
    assert run(["render", "parts", "--path", 'left 40 "a door"', *common]) == 0
    assert run(["render", *new, "--path", 'left 40, left 40 "a door"', "--scene", "whole", *common]) == 0
    parts, whole = (Scene.open(name).views for name in ("parts", "whole"))
    assert [view.prompt for view in parts[1:]] == ["a hall"] * 4 + ["a door"] * 4
    assert np.array_equal([view.image for view in parts], [view.image for view in whole])


def test_ctrl_c_during_a_painting_leaves_a_scene_that_goes_on_with_the_same_pixels(
    folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vmem.geometry.load", lambda name: (flat, "builtin", "flat"))
    Image.fromarray(IMAGE).save("photo.png")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job starts without
    common = ["--weights", str(folder), "--steps", "1", "--fps", "1", "-o", "tour.mp4"]
    new, steps = ["photo.png", "--size", "30", "--path", "left 80"], []

    def interrupt_the_second(share):
        steps.append(share)
        if steps.count(0) == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(painter, "report", interrupt_the_second)
        assert run(["render", *new, "--scene", "parts", *common]) == 130
    kept = len(Scene.open("parts").views)
    assert 1 <= kept < 9 and not (tmp_path / "tour.mp4").exists()
    assert run(["render", "parts", "--path", f"left {90 - 10 * kept}", *common]) == 0
    assert run(["render", *new, "--scene", "whole", *common]) == 0
    parts, whole = ([view.image for view in Scene.open(name).views] for name in ("parts", "whole"))
    assert np.array_equal(parts, whole)


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """The cache's folder of any pipeline. It starts empty, and a download copies the tiny one there."""
    cache, downloads = tmp_path / "cache", []

    def download(repo, **options):
        downloads.append((repo, options))
        return shutil.copytree(folder, cache, dirs_exist_ok=True)

    monkeypatch.setattr(weights, "cached", lambda repo, name: next(cache.glob(name), None))
    monkeypatch.setattr(weights, "fetch", lambda repo, name: folder / name)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repo: map(str, folder.rglob("*")))
    monkeypatch.setattr(diffusers.DiffusionPipeline, "download", download)
    return cache, downloads


def test_auto_takes_outpaint_only_when_it_is_whole_and_there_is_a_gpu(hub, monkeypatch):
    cache, downloads = hub
    assert generators.load("auto")[1] == "warp" and not downloads
    _, name, reason = generators.load("auto", prompted=True)
    assert name == "outpaint" and "4 steps" in reason
    full = generators.load("outpaint", quality="full")[0].painter
    assert full.steps == 20 and full(IMAGE, HOLES, CAMERA, "", 0).std() > 0
    assert downloads == [(sources.REPO, {"variant": "fp16", "use_safetensors": True})]
    assert generators.choose()[0] == "warp" and "--generator outpaint" in generators.choose()[1]
    monkeypatch.setattr("vmem.models.devices.best", lambda: torch.device("mps"))
    assert generators.choose()[0] == "outpaint"
    next(cache.glob("unet/*.safetensors")).unlink()
    assert generators.choose()[0] == "warp"


def test_weights_choose_their_generator(folder):
    names = folder, "owner/name", "owner/weights.pth", folder / "vae", "no such file"
    assert [generators.choose(name)[0] for name in names] == ["outpaint"] * 2 + ["vmem"] * 3


def own_code(folder):
    index = json.loads((folder / sources.INDEX).read_text()) | {"vae": ["own", "Vae"]}
    (folder / sources.INDEX).write_text(json.dumps(index))
    (folder / "vae/own.py").write_text("raise SystemExit('it ran')")


@pytest.mark.parametrize(
    ("harm", "options", "message"),
    [
        (lambda f: (f / sources.INDEX).unlink(), {}, "not an inpainting pipeline"),
        (lambda f: (f / sources.INDEX).write_text("[]"), {}, "damaged"),
        (lambda f: next(f.glob("unet/*.safetensors")).write_bytes(b"short"), {}, "cannot load"),
        (lambda f: shutil.rmtree(f / "text_encoder"), {}, "cannot load"),
        (lambda f: (f / sources.FAST_FILE).unlink(), {"quality": "fast"}, "Stable Diffusion 1.5"),
        (own_code, {}, "cannot load"),
        (lambda f: None, {"quality": "fats"}, "did you mean 'fast'"),
        (lambda f: None, {"steps": 0}, "from 1 to 1000"),
        (lambda f: None, {"painter": print}, "no effect on your own painter"),
    ],
)
def test_bad_weights_and_options_are_refused_in_one_line(folder, tmp_path, harm, options, message):
    harm(copy := shutil.copytree(folder, tmp_path / "copy"))
    with pytest.raises(VMemError, match=message) as raised:
        generators.load("outpaint", copy, **options)
    assert "\n" not in str(raised.value)
