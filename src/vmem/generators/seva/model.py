"""The three networks behind a checkpoint, loaded once for the whole process."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock, RLock

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from vmem.generators.seva import files, inference, sources
from vmem.generators.seva.autoencoder import Autoencoder, to_pixels
from vmem.generators.seva.embedder import Clip
from vmem.generators.seva.network import Network
from vmem.models import devices

_loading = Lock()
_autoencoder, _clip = lru_cache(1)(Autoencoder), lru_cache(1)(Clip)


@dataclass(eq=False)
class Model:
    """Safe to call from several threads. They take turns, so that memory does not grow with their number."""

    network: Network
    card: files.Card
    autoencoder: Autoencoder
    clip: Clip | None
    """None for a network that was trained with a zero embedding."""
    device: torch.device
    _turn: RLock = field(default_factory=RLock)
    _encoded: LRUCache[object, tuple[Tensor, Tensor]] = field(default_factory=lambda: LRUCache(256))

    def predict(self, *inputs: Tensor) -> Tensor:
        """The network, for tensors on the CPU."""
        with self._turn:
            return inference.run(self.network, *(tensor.to(self.device) for tensor in inputs)).cpu()

    def decode(self, latent: Tensor) -> Tensor:
        """The (3, H, W) pixels of one latent."""
        with self._turn:
            return self.autoencoder.decode(latent[None])[0]

    def embed(self, pixels: Tensor) -> Tensor:
        """The (E,) embedding of (3, H, W) pixels."""
        with self._turn:
            return self.clip(pixels[None])[0] if self.clip else torch.zeros(self.card.architecture.embedding)

    def encode(self, image: np.ndarray) -> tuple[Tensor, Tensor]:
        """The latent and the embedding of an image. Each is encoded alone, so the cache changes no bit."""
        key = image.shape, hashlib.blake2b(image.tobytes()).digest()
        with self._turn:
            if key not in self._encoded:
                pixels = to_pixels(image[None])
                self._encoded[key] = self.autoencoder.encode(pixels)[0], self.embed(pixels[0])
            return self._encoded[key]


def shared(checkpoint: Path) -> Model:
    """The model of a checkpoint file, on the best device. It is loaded again if the file has changed."""
    device, status = devices.best(), checkpoint.stat()
    advice = "close other programs that use the device, or try --generator warp"
    with _loading, devices.explaining_memory(advice):
        return _load(checkpoint, (status.st_mtime_ns, status.st_size), device, devices.precision(device))


@lru_cache(2)
def _load(checkpoint: Path, version: object, device: torch.device, dtype: torch.dtype) -> Model:
    network, card = files.load(checkpoint)  # first, since it is quick and the likeliest to be refused
    # The other two take a hundredth of the time, so bfloat16 would cost them precision and gain nothing.
    fine = torch.float32 if dtype == torch.bfloat16 else dtype
    size, folder = card.architecture.embedding, sources.CLIP.beside(checkpoint)
    clip = _clip(device, fine, size, folder) if card.embedder == "clip" else None
    autoencoder = _autoencoder(device, fine, sources.AUTOENCODER.beside(checkpoint))
    return Model(inference.prepare(network, device, dtype), card, autoencoder, clip, device)
