"""The small network that reads depth, normals and sky from DINOv2 features.

It is not told the lens. It answers for the default one, under which a photo from any other lens shows the
same scene stretched along the line of sight; `stretch` undoes that, and planes stay planes.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vmem.camera import Camera

WEIGHTS = Path(__file__).with_name("head.safetensors")
LAYERS = (4, 7, 10, 12)  # the DINOv2 blocks that it reads
CELLS = 2  # outputs along each side of a patch


def stretch(camera: Camera) -> float:
    """True depth over the head's depth, for a picture taken by `camera`."""
    return float(camera.intrinsics[0, 0] / Camera.from_fov(camera.width, camera.height).intrinsics[0, 0])


class Block(nn.Module):
    """Mixes each patch with its neighbours, then with the whole picture, then within itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * 64))
        self.merge = nn.Linear(64, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.near(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        parts = self.attend(x).permute(0, 3, 1, 2)
        query, key, value = (
            part.flatten(2).unflatten(1, (2, 32)).mT
            for part in (parts[:, :64], *F.adaptive_avg_pool2d(parts[:, 64:], 8).chunk(2, 1))
        )
        mixed = (query @ key.mT / 32**0.5).softmax(-1) @ value
        x = x + self.merge(mixed.transpose(1, 2).flatten(2)).unflatten(1, x.shape[1:3])
        return x + self.mlp(x)


class Head(nn.Module):
    def __init__(self, width: int = 192, blocks: int = 4) -> None:
        super().__init__()
        self.embed = nn.Linear(384 * len(LAYERS), width)
        self.place = nn.Linear(2, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.split = nn.Linear(width, 24 * CELLS**2)
        self.out = nn.Conv2d(24, 6, 3, padding=1, padding_mode="replicate")

    def forward(self, features: Tensor) -> Tensor:
        """(B, 6, rows, columns) cells: log depth, a normal pointing away, logits of sky and flatness."""
        _, rows, columns, _ = features.shape
        rays = torch.from_numpy(Camera.from_fov(columns, rows).rays()[..., :2]).float()
        x = self.blocks(self.embed(features / 2) + self.place(4 * rays))
        cells = F.pixel_shuffle(F.gelu(self.split(x)).permute(0, 3, 1, 2), CELLS)
        with torch.autocast("cpu", enabled=False):
            return self.out(cells.float())
