"""The speed-ups change nothing but rounding."""

import runpy
from pathlib import Path

import pytest
import torch
from seva import vectors
from seva.vectors import SMALL, error, given
from torch.nn import functional as F

from vmem.generators.seva import inference, onednn
from vmem.models import devices

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "diffusion.py")
PARTS = given("attention", (3, 2, 600, 2, 16)).transpose(2, 3)


@torch.no_grad()
def test_every_contender_of_the_benchmark_computes_the_plain_function(monkeypatch):
    monkeypatch.setenv("VMEM_PRECISION", "bfloat16")
    state, device = vectors.parameters(vectors.published_shapes(SMALL)), torch.device("cpu")
    inputs = BENCHMARK["two_clips"](SMALL, 64, device)
    (_, plain), *others = BENCHMARK["contenders"](SMALL, state, device)
    expected = plain()(*inputs)
    for (name, make), tolerance in zip(others, [3e-5, 3e-5, 5e-2, 5e-2], strict=True):
        assert error(make()(*inputs), expected) < tolerance, name


@torch.no_grad()
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-5), (torch.float16, 1e-2)])
def test_a_prepared_network_gives_the_same_noise(dtype, tolerance, device):
    inputs = BENCHMARK["two_clips"](vectors.TINY, 128, "cpu")
    prepared = inference.prepare(vectors.tiny_network(), device, dtype)
    noise = inference.run(prepared, *(tensor.to(device) for tensor in inputs)).cpu()
    assert error(noise, vectors.tiny_network()(*inputs)) < tolerance


@torch.no_grad()
def test_the_layout_of_mps_gives_the_same_noise(monkeypatch):
    inputs, network = BENCHMARK["two_clips"](vectors.TINY, 64, "cpu"), vectors.tiny_network()
    expected = network(*inputs)
    monkeypatch.setattr(devices, "layout", lambda device: torch.contiguous_format)
    inference.fold(network)
    assert error(network(*inputs), expected) < 3e-5


def test_attention_in_pieces():
    assert error(inference.attend_in_pieces(*PARTS, 500_000), F.scaled_dot_product_attention(*PARTS)) < 1e-6


@pytest.mark.skipif(not onednn.supports(torch.float32), reason="needs an x86 CPU")
def test_attention_through_onednn():
    assert error(onednn.attend(*PARTS), F.scaled_dot_product_attention(*PARTS)) < 1e-6
