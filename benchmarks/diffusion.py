"""Times one guided step of the full-size network beside a plain, eager reading of its specification.

python benchmarks/diffusion.py [--size 192] [--rounds 1] [--ends]

Speed-ups are added one at a time; `--ends` runs only the first and the last. The parameters are synthetic,
which changes no timing. On a GPU it also times the autoencoder, for the seconds per view. Needs 9 GB.
"""

import argparse
import math
import os
import sys
import time
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional as F

from vmem.generators.seva import inference, onednn
from vmem.generators.seva.autoencoder import Autoencoder
from vmem.models import devices

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from seva import vectors

FRAMES, TARGETS, STEPS = 8, 4, 50


class Plain:
    """The specification line by line, over a published state dict, with both clips in one batch."""

    def __init__(self, state, head_width):
        self.state, self.head_width = state, head_width

    def layer(self, key, x, stride=1):
        weight, bias = self.state[f"{key}.weight"], self.state.get(f"{key}.bias")
        if weight.ndim == 4:
            return F.conv2d(x, weight, bias, stride, weight.shape[2] // 2)
        return F.linear(x, weight, bias)

    def norm(self, key, x, eps=1e-5):
        gain, bias = self.state[f"{key}.weight"], self.state[f"{key}.bias"]
        return (
            F.group_norm(x, 32, gain, bias, eps) if x.ndim == 4 else F.layer_norm(x, gain.shape, gain, bias)
        )

    def attention(self, key, x, other=None):
        inputs = zip("qkv", (x, *[x if other is None else other] * 2), strict=True)
        parts = (self.layer(f"{key}.to_{name}", tokens) for name, tokens in inputs)
        heads = (part.unflatten(2, (-1, self.head_width)).transpose(1, 2) for part in parts)
        return self.layer(
            f"{key}.to_out.0", F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        )

    def feed_forward(self, key, x):
        value, gate = self.layer(f"{key}.net.0.proj", x).chunk(2, -1)
        return self.layer(f"{key}.net.2", value * F.gelu(gate))

    def residual(self, key, x, time, rays):
        rays = F.interpolate(rays, x.shape[2:], mode="bilinear", align_corners=True)
        scale, shift = self.layer(f"{key}.dense_emb_layers.0", rays).chunk(2, 1)
        y = self.layer(f"{key}.in_layers.2", F.silu(self.norm(f"{key}.in_layers.0", x)) * (1 + scale) + shift)
        y = y + self.layer(f"{key}.emb_layers.1", F.silu(time))[..., None, None]
        y = self.layer(f"{key}.out_layers.3", F.silu(self.norm(f"{key}.out_layers.0", y)))
        return y + (x if x.shape == y.shape else self.layer(f"{key}.skip_connection", x))

    def transformer(self, key, x, embedding, joint):
        clips, (_, width, rows, columns) = len(embedding), x.shape
        u = self.layer(f"{key}.proj_in", self.norm(f"{key}.norm", x, 1e-6).flatten(2).mT.contiguous())
        u = u.view(clips, -1, width) if joint else u
        space, across = f"{key}.transformer_blocks.0", f"{key}.time_mix_blocks.0"

        def attended(block, tokens):
            tokens = tokens + self.attention(f"{block}.attn1", self.norm(f"{block}.norm1", tokens))
            token = embedding.repeat_interleave(len(tokens) // clips, 0)[:, None]
            return tokens + self.attention(f"{block}.attn2", self.norm(f"{block}.norm2", tokens), token)

        u = attended(space, u)
        u = u + self.feed_forward(f"{space}.ff", self.norm(f"{space}.norm3", u))
        u = u.view(clips, -1, rows * columns, width)
        v = u.transpose(1, 2).flatten(0, 1)
        v = attended(across, v + self.feed_forward(f"{across}.ff_in", self.norm(f"{across}.norm_in", v)))
        v = self.feed_forward(f"{across}.ff", self.norm(f"{across}.norm3", v))
        u = u + v.unflatten(0, (clips, -1)).transpose(1, 2)
        return x + self.layer(f"{key}.proj_out", u).flatten(0, 1).mT.reshape(x.shape)

    def __call__(self, latents, mask, rays, timesteps, embedding):
        x = torch.cat([latents, mask[..., None, None, None].expand_as(latents[:, :, :1]), rays], 2)
        first = self.state["time_embed.0.weight"]
        half = first.shape[1] // 2
        rates = torch.exp(-math.log(10_000) * torch.arange(half, device=x.device) / half)
        angles = timesteps.repeat_interleave(mask.shape[1])[:, None] * rates
        time = self.layer("time_embed.0", torch.cat([angles.cos(), angles.sin()], 1).to(first))
        time = self.layer("time_embed.2", F.silu(time))
        x, rays, embedding = x.flatten(0, 1).to(first), rays.flatten(0, 1).to(first), embedding.to(first)

        def block(name, x, joint=False):
            for key in (f"{name}.{part}" for part in range(3)):
                if f"{key}.in_layers.0.weight" in self.state:
                    x = self.residual(key, x, time, rays)
                elif f"{key}.proj_in.weight" in self.state:
                    x = self.transformer(key, x, embedding, joint)
                elif f"{key}.op.weight" in self.state:
                    x = self.layer(f"{key}.op", x, stride=2)
                elif f"{key}.conv.weight" in self.state:
                    x = self.layer(f"{key}.conv", F.interpolate(x, scale_factor=2))
            return x

        skips = [x := self.layer("input_blocks.0.0", x)]
        skips += [x := block(f"input_blocks.{index}", x) for index in range(1, 12)]
        x = block("middle_block", x, joint=True)
        for index in range(12):
            x = block(f"output_blocks.{index}", torch.cat([x, skips.pop()], 1), joint=index < 9)
        return self.layer("out.2", F.silu(self.norm("out.0", x))).float().view(latents.shape)


def two_clips(architecture, size, device):
    """The network's inputs for one guided step."""
    side, mask = size // 8, (torch.arange(FRAMES) < FRAMES - TARGETS).float()
    embedding = vectors.given("embedding", [architecture.embedding])
    inputs = (
        vectors.given("latents", (2, FRAMES, 4, side, side)),
        torch.stack([0 * mask, mask]),
        vectors.given("rays", (FRAMES, 6, side, side)).repeat(2, 1, 1, 1, 1),
        torch.tensor([500, 500]),
        torch.stack([0 * embedding, embedding]),
    )
    return [tensor.to(device) for tensor in inputs]


def contenders(architecture, state, device):
    """Names and networks, each with one more speed-up than the last."""
    plain_type, dtype = torch.float32 if device.type == "cpu" else torch.float16, devices.precision(device)

    def ours(rewrite):
        network = vectors.network_of(architecture, state)
        rewrite(network)
        return partial(inference.run, network)

    def cast(dtype, fold=True):
        def rewrite(network):
            if fold:
                inference.fold(network)
            network.to(device, dtype, memory_format=devices.layout(device))

        return lambda: ours(rewrite)

    def plain():
        return Plain(
            {key: value.to(device, plain_type) for key, value in state.items()}, architecture.head_width
        )

    yield f"plain, {plain_type}", plain
    yield "cross-attention as a bias, channels last", cast(plain_type, fold=False)
    yield "upsampling folded", cast(plain_type)
    if dtype != plain_type:
        yield str(dtype), cast(dtype)
    fused = device.type == "cpu" and onednn.supports(dtype)
    name = "packed and fused by oneDNN" if fused else "as vmem runs it"

    def prepared(compiled):
        os.environ["VMEM_COMPILE"] = compiled
        return ours(lambda network: inference.prepare(network, device, dtype))

    yield name, partial(prepared, "0")
    if device.type == "cuda":
        yield "with VMEM_COMPILE=1", partial(prepared, "1")


def timed(work, inputs, rounds):
    """The result and each round's seconds. One CPU thread is timed by its own clock, which others spare."""
    alone = inputs[0].device.type == "cpu" and torch.get_num_threads() == 1
    clock, times = time.process_time if alone else time.perf_counter, []
    for _ in range(rounds):
        start = clock()
        result = work(*inputs).cpu()
        times.append(clock() - start)
    return result, times


@torch.no_grad()
def main():
    device = devices.best()
    on_cpu = device.type == "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=192 if on_cpu else 576, help="a multiple of 64")
    parser.add_argument("--rounds", type=int, default=1 if on_cpu else 10)
    parser.add_argument("--ends", action="store_true")
    options = parser.parse_args()
    state = vectors.parameters(vectors.published_shapes(vectors.FULL))
    inputs = two_clips(vectors.FULL, options.size, device)
    print(f"{FRAMES} frames of {options.size}×{options.size} on {device}, {torch.get_num_threads()} threads")
    rungs, baseline = list(contenders(vectors.FULL, state, device)), None
    for name, make in [rungs[0], rungs[-1]] if options.ends else rungs:
        network = None  # so that the last one's memory is free
        network = make()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        result, times = timed(network, inputs, options.rounds)
        seconds = min(times)
        baseline = baseline or (result, seconds)
        error = vectors.error(result, baseline[0])
        line = f"{name:42}{seconds:9.4f} s{baseline[1] / seconds:7.2f}×   error {error:.1e}"
        if device.type == "cuda":
            line += f"   first step {times[0]:.1f} s   peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
        print(line, flush=True)
    if not on_cpu:
        decode = Autoencoder(device, torch.float16).decode
        _, decoding = timed(decode, [inputs[0][0, :1]], options.rounds)
        print(f"{STEPS * seconds / TARGETS + min(decoding):.2f} s per view at {STEPS} steps, without CLIP")


if __name__ == "__main__":
    main()
