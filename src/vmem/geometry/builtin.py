"""Rough metres from DINOv2-small and the head that ships with this package."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load_file

from vmem.camera import Camera
from vmem.geometry import dinov2, head, refine
from vmem.models import devices
from vmem.view import View

PATCHES = 350, 600  # about the range that the head was trained on


class Builtin:
    """A `Geometry` that looks at each image alone. Sky is at `SKY`."""

    metric = True
    """Its scale is about the same in every picture."""

    def __init__(self, backbone: dinov2.Dinov2, network: head.Head) -> None:
        self.backbone, self.network = backbone, network

    def __call__(
        self, references: Sequence[View], images: Sequence[np.ndarray], cameras: Sequence[Camera]
    ) -> list[np.ndarray]:
        return [self.estimate(image, camera) for image, camera in zip(images, cameras, strict=True)]

    @torch.inference_mode()
    def estimate(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        pixels = dinov2.pixels(image, dinov2.patches_in(image, *PATCHES))
        cells = self.network(self.backbone(pixels, head.LAYERS).float())[0].numpy()
        return refine.refine(image, cells, head.stretch(camera))


def load() -> Builtin:
    network = head.Head()
    network.load_state_dict(load_file(head.WEIGHTS))
    return Builtin(dinov2.Dinov2.load(devices.cpu_precision()), network.eval())
