"""What the network is told about a clip. Generation and training both call it through `predict_noise`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vmem.generators.seva.schedule import SIGMAS


class Clips(NamedTuple):
    """All that is known of B clips of T frames."""

    latents: Tensor
    """(B, T, 4, h, w) clean latents. Only those of the references are read."""
    is_reference: Tensor
    """(B, T) booleans."""
    rays: Tensor
    """(B, T, 6, h, w) Plücker maps, from `cameras.rays`."""
    embeddings: Tensor
    """(B, T, E) image embeddings. Only those of the references are read."""

    def dropped(self, which: Tensor | None = None) -> Clips:
        """These clips with no references, or only those flagged in (B,) `which`. They keep their rays."""
        keep = torch.zeros_like(self.is_reference) if which is None else ~which[:, None]
        return self._replace(is_reference=self.is_reference & keep)


def sigmas_at(timesteps: Tensor) -> Tensor:
    """The noise levels of (B,) timesteps, shaped to multiply (B, T, 4, h, w) latents."""
    return torch.from_numpy(SIGMAS).to(timesteps.device)[timesteps].view(-1, 1, 1, 1, 1)


def with_references(noisy: Tensor, clips: Clips) -> Tensor:
    """`noisy` with the clean latents in the slots of the references."""
    return torch.where(clips.is_reference[..., None, None, None], clips.latents, noisy)


def predict_noise(network: Callable[..., Tensor], noisy: Tensor, timesteps: Tensor, clips: Clips) -> Tensor:
    """The network's estimate of ε in (B, T, 4, h, w) `noisy` = clean + σ·ε, at (B,) timesteps."""
    mask = clips.is_reference.to(noisy.dtype)
    embedding = (mask[..., None] * clips.embeddings).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
    latents = with_references(noisy, clips) / (sigmas_at(timesteps) ** 2 + 1).sqrt()
    return network(latents, mask, clips.rays, timesteps, embedding)


def denoise(network: Callable[..., Tensor], noisy: Tensor, timesteps: Tensor, clips: Clips) -> Tensor:
    """The estimate of the clean latents."""
    noise = predict_noise(network, noisy, timesteps, clips)
    return with_references(noisy, clips) - sigmas_at(timesteps) * noise


def guided(network: Callable[..., Tensor], clips: Clips, scales: Tensor) -> Callable[[Tensor, int], Tensor]:
    """A denoiser for the samplers, with classifier-free guidance by (T,) `scales`."""
    both = Clips(*map(torch.cat, zip(clips.dropped(), clips, strict=True)))

    def denoiser(noisy: Tensor, timestep: int) -> Tensor:
        timesteps = torch.full((2 * len(noisy),), timestep, device=noisy.device)
        free, bound = denoise(network, torch.cat([noisy, noisy]), timesteps, both).chunk(2)
        return torch.lerp(free, bound, scales.view(-1, 1, 1, 1))

    return denoiser
