"""Rewrites a network in place to run faster. It computes the same function, but can no longer be trained."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vmem.generators.seva import onednn
from vmem.generators.seva.blocks import FeedForward, Residual, SelfAttention, Transformer, Up
from vmem.generators.seva.network import Network
from vmem.models import devices

_MOST_SCORES = 2**28  # half a gigabyte in float16
_ROOMY = 15e9  # bytes of a GPU that holds two clips of any size beside the other networks


def prepare(network: Network, device: torch.device, dtype: torch.dtype) -> Network:
    """`network` on `device`, with every speed-up that applies there."""
    fold(network.requires_grad_(False))
    network.to(device, dtype, memory_format=devices.layout(device))  # type: ignore[call-overload]
    if device.type == "mps":
        _attend_with(network, attend_in_pieces)
    if device.type == "cpu" and onednn.supports(dtype):
        fuse(network, dtype)
    if device.type == "cuda" and os.environ.get("VMEM_COMPILE", "").strip() == "1":
        compile_blocks(network)
    return network


def run(network: Network, *inputs: Tensor) -> Tensor:
    """A large GPU takes all clips at once, which is faster. Elsewhere they take turns, to save memory."""
    device = inputs[0].device
    if device.type == "cuda" and torch.cuda.get_device_properties(device).total_memory > _ROOMY:
        return network(*inputs)
    return torch.cat([network(*clip) for clip in zip(*(tensor.split(1) for tensor in inputs), strict=True)])


def fold(network: Network) -> None:
    """Makes each doubling and its convolution one transposed convolution, with 4 taps a pixel for 9."""
    _replace(network, Up, _folded)


def fuse(network: Network, dtype: torch.dtype) -> None:
    """Hands a CPU's matrix products to oneDNN."""
    _replace(network, FeedForward, onednn.FeedForward)
    _replace(network, nn.Linear, lambda layer: onednn.Linear(layer.weight, layer.bias))
    if dtype == torch.bfloat16:
        _attend_with(network, onednn.attend)


def compile_blocks(network: Network) -> None:
    """Fuses a GPU's norms, activations and sums. Blocks of one shape are compiled once."""
    for part in network.modules():
        if isinstance(part, Residual | Transformer):
            part.compile(dynamic=False)
    torch._dynamo.config.recompile_limit = 256  # each size of frame takes 20


def attend_in_pieces(query: Tensor, key: Tensor, value: Tensor, most: int = _MOST_SCORES) -> Tensor:
    """Attention for a device that holds all its scores at once, which for 21 frames would take 15 GB."""
    pieces = query.split(max(1, most // key.shape[:3].numel()), 2)
    return torch.cat([F.scaled_dot_product_attention(piece, key, value) for piece in pieces], 2)


def _folded(up: Up) -> nn.Module:
    # A pixel that is repeated meets the sum of the taps that fall on its copies.
    taps = 4 * F.avg_pool2d(up.conv.weight.float(), 2, stride=1, padding=1)
    folded = nn.ConvTranspose2d(len(taps), len(taps), 4, stride=2, padding=1, device="meta")
    folded.weight, folded.bias = nn.Parameter(taps.flip(2, 3).transpose(0, 1), False), up.conv.bias
    return folded


def _replace(module: nn.Module, kind: type, make: Callable[[Any], nn.Module]) -> None:
    for name in [name for name, part in module.named_modules() if isinstance(part, kind)]:
        module.set_submodule(name, make(module.get_submodule(name)))


def _attend_with(network: Network, attend: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    for part in network.modules():
        if isinstance(part, SelfAttention):
            part.attend = attend
