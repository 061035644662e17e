"""A short form of `scripts/check_learning.py`, and what becomes of the result."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import default_collate
from training import toys

from vmem.cli import run
from vmem.generators.seva import files
from vmem.generators.seva.conditioning import predict_noise
from vmem.generators.seva.schedule import SIGMAS
from vmem.training.clips import Batch, read
from vmem.training.loss import errors
from vmem.training.run import train
from vmem.training.settings import Settings
from vmem.training.student import SMALL, Student


@torch.no_grad()
def test_unseen_targets_come_out_better_with_their_own_references(trained, tmp_path):
    unseen, rng = toys.examples(toys.murals(1000, 32), trained, tmp_path), np.random.default_rng(0)
    right = default_collate([read(entry, np.arange(0, 8, 2), np.arange(1, 8, 2)) for entry in unseen.entries])
    swapped = torch.cat([right.latents[:, :4].roll(1, 0), right.latents[:, 4:]], 1)
    noise = torch.from_numpy(rng.standard_normal(right.latents.shape, np.float32))
    timesteps = torch.from_numpy(rng.choice(np.flatnonzero((SIGMAS >= 1) & (SIGMAS <= 3)), len(noise)))
    own, other = (
        errors(toys.network(trained), Batch(clips, noise, timesteps)).mean()
        for clips in (right, right._replace(latents=swapped))
    )
    assert own < 0.8 * other


def test_lora_lowers_the_loss_on_new_data_and_merges_without_change(trained, tmp_path):
    output, before = tmp_path / "tuned", toys.contents(trained)
    settings = Settings(weights=str(trained), rank=8, steps=30, batch=6, micro_batch=6, learning_rate=1e-2)
    train(toys.murals(2000, 10, toys.Slides), output, replace(settings, merge=True))
    batch = toys.examples(toys.murals(3000, 5, toys.Slides), trained, tmp_path).batch(range(48))

    unmerged = Student.of(settings)
    state = torch.load(output / "checkpoint.pt", weights_only=True)["learned"]
    assert not unmerged.network.load_state_dict(state, strict=False).unexpected_keys
    merged, adapted = (toys.network(output / name) for name in ("model.safetensors", "adapter.safetensors"))
    with torch.no_grad():
        base = toys.network(trained)
        assert errors(adapted, batch).mean() < 0.97 * errors(base, batch).mean()
        expected, *others = (
            predict_noise(
                network,
                batch.noise[:4],
                batch.timesteps[:4],
                type(batch.clips)(*(p[:4] for p in batch.clips)),
            )
            for network in (unmerged.network, merged, adapted)
        )
    for other in others:
        torch.testing.assert_close(other, expected, atol=2e-5, rtol=0)
    assert all(".lora_" in key for key in load_file(output / "adapter.safetensors"))
    assert files.read_card(output / "model.safetensors").base is None
    assert toys.contents(trained) == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_gpu_learns_and_adapts(autoencoder, tmp_path, monkeypatch, precision):
    monkeypatch.setenv("VMEM_DEVICE", "cuda")
    monkeypatch.delenv("VMEM_PRECISION")
    new, tuned = tmp_path / "new", tmp_path / "tuned"
    train(toys.murals(0, 60), new, toys.scratch(autoencoder, steps=130, batch=6, precision=precision))
    losses = [event.value for event in EventAccumulator(str(new / "logs")).Reload().Scalars("loss")]
    assert np.mean(losses[-20:]) < np.mean(losses[:5]) / 2

    settings = Settings(weights=str(new), rank=8, steps=30, batch=6, micro_batch=6, learning_rate=1e-2)
    train(toys.murals(2000, 10, toys.Slides), tuned, replace(settings, precision=precision))
    monkeypatch.setenv("VMEM_DEVICE", "cpu")
    batch = toys.examples(toys.murals(3000, 5, toys.Slides), new, tmp_path).batch(range(48))
    with torch.no_grad():
        before, after = (errors(toys.network(folder), batch).mean() for folder in (new, tuned))
    assert after < 0.97 * before


def test_the_result_describes_itself_and_renders(trained, tmp_path, monkeypatch):
    assert files.read_card(trained / "model.safetensors") == files.Card(SMALL, toys.SIZE, "zero")
    monkeypatch.chdir(tmp_path)
    Image.fromarray(toys.Mural(0).wall).save("photo.png")
    np.save("depth.npy", np.full(toys.Mural(0).wall.shape[:2], 3.0))
    monkeypatch.setattr("vmem.geometry.load", lambda name: (_wall, "builtin", "a stand-in"))
    command = ["render", "photo.png", "--depth", "depth.npy", "--size", "32", "--path", "left 20"]
    assert (
        run([*command, "--generator", "vmem", "--weights", str(trained), "--steps", "3", "-o", "a.mp4"]) == 0
    )
    assert (tmp_path / "a.mp4").stat().st_size


def _wall(references, images, cameras):
    return [np.full(camera.shape, 3.0) for camera in cameras]


def test_the_log_has_every_loss_and_a_picture(trained):
    log = EventAccumulator(str(trained / "logs")).Reload()
    losses, rates = ([event.value for event in log.Scalars(name)] for name in ("loss", "learning rate"))
    assert len(losses) == 130 and np.mean(losses[-20:]) < np.mean(losses[:5]) / 2
    assert rates[0] < rates[4] < rates[13] > rates[65] > 100 * rates[-1]
    [picture] = log.Images("sample")
    assert (picture.step, picture.width, picture.height) == (130, 8 * toys.SIZE, 2 * toys.SIZE)
