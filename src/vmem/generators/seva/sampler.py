"""From noise to clean latents. The samplers remember nothing, and draw no random numbers."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from torch import Tensor

from vmem.errors import VMemError, unknown
from vmem.generators.seva.schedule import SIGMAS, even, geometric

Denoiser = Callable[[Tensor, int], Tensor]
"""Estimates the clean latents from noisy ones at a timestep."""


def euler(denoiser: Denoiser, noise: Tensor, timesteps: np.ndarray) -> Iterator[Tensor]:
    """The state after each step of the published sampler, from unit `noise`."""
    sigmas = [*SIGMAS[timesteps].tolist(), 0.0]
    x = noise * math.hypot(1, sigmas[0])
    for step, timestep in enumerate(timesteps.tolist()):
        x = denoiser(x, timestep).lerp(x, sigmas[step + 1] / sigmas[step])
        yield x


def multistep(denoiser: Denoiser, noise: Tensor, timesteps: np.ndarray) -> Iterator[Tensor]:
    """The same to second order at no more cost, by extrapolating the last two estimates in log σ.

    This is DPM-Solver++(2M) of Lu et al., arXiv 2211.01095.
    """
    sigmas = [*SIGMAS[timesteps].tolist(), 0.0]
    x = earlier = noise * math.hypot(1, sigmas[0])
    for step, timestep in enumerate(timesteps.tolist()):
        estimate = aim = denoiser(x, timestep)
        shrink = sigmas[step + 1] / sigmas[step]
        if step and shrink:
            reach = math.log(shrink) / math.log(sigmas[step] / sigmas[step - 1]) / 2
            aim = estimate + reach * (estimate - earlier)
        x, earlier = aim.lerp(x, shrink), estimate
        yield x


class Quality(NamedTuple):
    sampler: Callable[[Denoiser, Tensor, np.ndarray], Iterator[Tensor]]
    timesteps: np.ndarray

    @classmethod
    def of(cls, name: str = "full", steps: int | None = None) -> Quality:
        """The sampler and schedule of "full" or "fast", with its usual number of steps unless given."""
        if name not in _QUALITIES:
            raise unknown("quality", name, _QUALITIES)
        sampler, spacing, usual, most = _QUALITIES[name]
        steps = usual if steps is None else steps
        if not isinstance(steps, Integral) or not 1 <= int(steps) <= most:
            raise VMemError(f"steps must be a whole number from 1 to {most} at quality {name}, not {steps!r}")
        return cls(sampler, spacing(int(steps)))


_QUALITIES = {"full": (euler, even, 50, len(SIGMAS)), "fast": (multistep, geometric, 16, 20)}
