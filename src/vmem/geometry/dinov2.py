"""DINOv2-small (Oquab et al., 2023) in plain PyTorch, which starts seconds sooner than `transformers`."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from vmem.models import weights

REPO = "facebook/dinov2-small"
PATCH = 14
_HEAD_WIDTH = 64
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def patches_in(image: np.ndarray, least: int, most: int) -> int:
    """How many patches to cut an image into. A small one gets fewer, for speed at some cost in accuracy."""
    return min(max(image.shape[0] * image.shape[1] // PATCH**2, least), most)


def pixels(image: np.ndarray, patches: int) -> Tensor:
    """An H×W×3 image as normalised (1, 3, h, w) input of nearly its shape, in about `patches` patches."""
    aspect = np.clip(image.shape[1] / image.shape[0], 1 / 16, 16)
    width, height = (PATCH * max(2, round(np.sqrt(patches * ratio))) for ratio in (aspect, 1 / aspect))
    resized = np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))
    return ((torch.from_numpy(resized) / 255 - torch.tensor(_MEAN)) / torch.tensor(_STD)).permute(2, 0, 1)[
        None
    ]


class Dinov2:
    """The frozen network, reading its parameters under the names that `transformers` saves."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self.parameters = parameters

    @classmethod
    def load(cls, dtype: torch.dtype = torch.float32) -> Dinov2:
        parameters = load_file(weights.fetch(REPO, "model.safetensors"))
        return cls({name: value.to(dtype) for name, value in parameters.items()})

    def __call__(self, pixels: Tensor, layers: Sequence[int]) -> Tensor:
        """(B, rows, columns, len(layers) · width) patch features after these blocks, counted from 1."""
        first, positions = (
            self.parameters[f"embeddings.{name}"] for name in ("cls_token", "position_embeddings")
        )
        x = F.conv2d(
            pixels.to(first.dtype), *self._pair("embeddings.patch_embeddings.projection"), stride=PATCH
        )
        grid, side = x.shape[2:], round((positions.shape[1] - 1) ** 0.5)
        square = positions[:, 1:].mT.unflatten(2, (side, side))
        x = x + F.interpolate(square.float(), grid, mode="bicubic").to(x.dtype)
        x = torch.cat([(first + positions[:, :1]).expand(len(x), -1, -1), x.flatten(2).mT], 1)
        features = []
        for layer in range(max(layers)):
            x = self._block(x, f"encoder.layer.{layer}")
            if layer + 1 in layers:
                features.append(self._norm(x[:, 1:], "layernorm"))
        return torch.cat(features, -1).unflatten(1, grid)

    def _block(self, x: Tensor, name: str) -> Tensor:
        normed = self._norm(x, f"{name}.norm1")
        query, key, value = (
            self._linear(normed, f"{name}.attention.attention.{part}")
            .unflatten(2, (-1, _HEAD_WIDTH))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = (
            x
            + self._linear(mixed, f"{name}.attention.output.dense")
            * self.parameters[f"{name}.layer_scale1.lambda1"]
        )
        hidden = F.gelu(self._linear(self._norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
        return x + self._linear(hidden, f"{name}.mlp.fc2") * self.parameters[f"{name}.layer_scale2.lambda1"]

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"]

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, *self._pair(name))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self._pair(name), eps=1e-6)
