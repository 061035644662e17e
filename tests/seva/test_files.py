"""Weight files: every format that is read, and every way of being wrong."""

import argparse
import os
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from seva.vectors import TINY, tiny_network

from vmem import generators
from vmem.errors import VMemError
from vmem.generators.seva import files, sources
from vmem.models import checkpoints

CARD = files.Card(TINY, 64, "zero")
STATE = {"a.weight": torch.arange(6.0).view(2, 3), "a.bias": torch.ones(2)}
WRITERS = {
    "safetensors": lambda path: save_file(STATE, path),
    "flat": lambda path: torch.save(STATE, path),
    "wrapped twice": lambda path: torch.save({f"module.module.{k}": v for k, v in STATE.items()}, path),
    "training": lambda path: torch.save(
        {"model": STATE, "args": argparse.Namespace(rate=1), "epoch": 3}, path
    ),
}


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors", "wé ights"])
@pytest.mark.parametrize("kind", WRITERS)
def test_the_content_decides_the_format(tmp_path, kind, name):
    WRITERS[kind](tmp_path / "file.bin")
    torch.testing.assert_close(checkpoints.read((tmp_path / "file.bin").rename(tmp_path / name)), STATE)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_short_is_refused(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "w.pth")
    whole = path.read_bytes()
    for length in range(0, len(whole), len(whole) // 9):
        path.write_bytes(whole[: min(length, len(whole) - 4)])
        with pytest.raises(VMemError, match=r"cut short|not a safetensors"):
            checkpoints.read(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("<!doctype html><title>Log in</title>", "not a safetensors or PyTorch"),
    ],
)
def test_a_failed_download_is_named(tmp_path, text, message):
    (tmp_path / "w.pth").write_text(text)
    with pytest.raises(VMemError, match=message):
        checkpoints.read(tmp_path / "w.pth")


def test_the_format_that_pytorch_cannot_load_safely_is_named(tmp_path):
    torch.save(STATE, tmp_path / "w.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(VMemError, match=r"before 1\.6.*save it again"):
        checkpoints.read(tmp_path / "w.pth")


def test_code_in_a_file_is_not_run(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(STATE | {"call": Call()}, tmp_path / "w.pth")
    with pytest.raises(VMemError, match=r"would run code: .*mkdir"):
        checkpoints.read(tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


def test_differences_in_keys_are_reported(tmp_path, caplog):
    state, path = tiny_network().state_dict() | {"spare": torch.ones(1)}, tmp_path / "w.safetensors"
    files.save(path, state, CARD)
    network, card = files.load(path)
    assert card == CARD and "1 key extra (spare)" in caplog.text
    torch.testing.assert_close(network.state_dict(), tiny_network().state_dict())
    del state["out.2.bias"]
    files.save(path, state | {"out.0.bias": torch.ones(3)}, CARD)
    with pytest.raises(VMemError, match=r"missing \(out.2.bias\).*shape \(out.0.bias\).*extra \(spare\)"):
        files.load(path)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"embedder": "x"}',
        '{"new": 1}',
        '{"architecture": {"width": "9"}}',
        '{"base": 3}',
        '{"lora_scale": "a"}',
    ],
)
def test_an_unreadable_description_is_refused(tmp_path, text):
    save_file(STATE, tmp_path / "w.safetensors", {"vmem": text})
    with pytest.raises(VMemError, match="description"):
        files.load(tmp_path / "w.safetensors")


def test_lora_factors_are_merged_into_their_base(tmp_path):
    state, path = tiny_network().state_dict(), tmp_path / "adapter.safetensors"
    down, up = torch.rand(2, TINY.width), torch.rand(4 * TINY.width, 2)
    factors = {"time_embed.0.lora_A.weight": down, "time_embed.0.lora_B.weight": up}
    files.save(tmp_path / "base.safetensors", state, CARD)
    files.save(path, factors, replace(CARD, base="base.safetensors", lora_scale=0.5))
    state["time_embed.0.weight"] = state["time_embed.0.weight"] + 0.5 * up @ down
    torch.testing.assert_close(files.load(sources.locate("vmem", tmp_path))[0].state_dict(), state)
    for tensors, base, message in [
        (factors, path.name, "names itself"),
        (factors, "gone", "no weights at"),
        ({"time_embed.0.lora_A.weight": down}, "base.safetensors", "time_embed.0 in .* do not fit"),
    ]:
        files.save(path, tensors, replace(CARD, base=base))
        with pytest.raises(VMemError, match=message):
            files.load(path)


def test_a_folder_must_hold_one_checkpoint_or_a_known_name(tmp_path):
    with pytest.raises(VMemError, match=r"no \.safetensors or \.pth"):
        sources.locate("vmem", tmp_path)
    for name in ("a.pth", "._a.pth"):
        (tmp_path / name).touch()
    assert sources.locate("vmem", tmp_path).name == "a.pth"
    (tmp_path / "b.safetensors").touch()
    with pytest.raises(VMemError, match="name one"):
        sources.locate("vmem", tmp_path)
    for name in ("vmem_weights.pth", "model.safetensors", "modelv1.1.safetensors"):
        (tmp_path / name).touch()
    assert [sources.locate(name, tmp_path).stem for name in ("vmem", "seva")] == ["vmem_weights", "modelv1.1"]


@pytest.mark.parametrize("model", [sources.AUTOENCODER, sources.CLIP], ids=["autoencoder", "clip"])
@pytest.mark.parametrize("fault", ["a key", "cut short", "no config"])
def test_an_incomplete_companion_is_refused(tiny, tmp_path, model, fault):
    file = shutil.copytree(tiny, tmp_path / "copy") / model.subfolder / model.file
    if fault == "a key":
        save_file(
            dict(sorted(load_file(tiny / model.subfolder / model.file).items())[:-1]), file, {"format": "pt"}
        )
    elif fault == "cut short":
        file.write_bytes(file.read_bytes()[:-99])
    else:
        file.with_name("config.json").unlink()
    with pytest.raises(VMemError, match=f"cannot load the model in .*{model.subfolder}"):
        generators.load("vmem", tmp_path / "copy")
