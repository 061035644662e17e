"""Matrix products on an x86 CPU through oneDNN, by the operators that `torch.compile` itself emits.

Weights are packed once, and work is cut into pieces whose intermediate results stay in the cache.
"""

import platform
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TOKENS = 1024
_QUERIES = 128
_FEW_KEYS = 512  # below this, a call for each head costs more than it saves


def supports(dtype: torch.dtype) -> bool:
    if platform.machine().lower() not in ("x86_64", "amd64") or not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.packed, self.offset = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TOKENS), bias

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, activation, [], "none")

    def times(self, x: Tensor, factor: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(x, factor, self.packed, self.offset, "mul")


class FeedForward(nn.Module):
    """A `blocks.FeedForward` whose GELU and gate are applied as the products are made."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        first, last = plain.net[0].proj, plain.net[2]
        self.value, self.gate = map(Linear, first.weight.chunk(2), first.bias.chunk(2), strict=True)
        self.out = Linear(last.weight, last.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        pieces = tokens.flatten(0, -2).split(_TOKENS)
        return torch.cat([self.out(self.value.times(x, self.gate(x, "gelu"))) for x in pieces]).view_as(
            tokens
        )


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """`scaled_dot_product_attention`, which without AMX is no faster in bfloat16 than in float32."""
    groups, heads, count, width = key.shape
    if count < _FEW_KEYS or torch.cpu._is_amx_tile_supported():
        return F.scaled_dot_product_attention(query, key, value)
    result = query.new_empty(groups, count, heads, width).transpose(1, 2)
    for head in product(range(groups), range(heads)):
        score, mix = Linear(key[head] * width**-0.5), Linear(value[head].T)
        pieces = query[head].contiguous().split(_QUERIES)
        result[head] = torch.cat([mix(score(piece).softmax(-1)) for piece in pieces])
    return result
