"""Depth Anything V2 (Yang et al., 2024), whose inverse depth is known only up to a scale and a shift."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from vmem import geometry
from vmem.camera import Camera
from vmem.geometry import SKY, dinov2
from vmem.geometry.align import align
from vmem.geometry.fit import PosedDepth, fit_scale, fit_shift, overlap
from vmem.models import devices, pretrained, weights
from vmem.view import Geometry, View

REPO = "depth-anything/Depth-Anything-V2-Small-hf"
_SIDE = 37  # patches along the shorter side, as in its training
_FEWEST = 600  # patches in all, for a small image
_ZERO = 5e-3  # the share of the largest output that counts as 0, which marks the farthest thing, sky or not
_HORIZON = 5  # times the typical depth: where the fit puts 0 beyond this, it is sky
_AGREEMENT = 1.25  # the factor within which stored depth confirms a wall
_MIN_SAMPLES = 200
_MIN_RANGE = 0.2  # the share of the image's range of inverse depth that the samples must span


class DepthAnything:
    """A `Geometry` that fits `inverse(image)` to stored depth, or where that says too little, to `metric`."""

    def __init__(self, inverse: Callable[[np.ndarray], np.ndarray], metric: Geometry) -> None:
        self.inverse, self.metric = inverse, metric

    def __call__(
        self, references: Sequence[View], images: Sequence[np.ndarray], cameras: Sequence[Camera]
    ) -> list[np.ndarray]:
        sources: list[PosedDepth] = [(view.camera, view.depth) for view in references]
        for image, camera in zip(images, cameras, strict=True):
            sources.append((camera, self._estimate(references, sources, image, camera)))
        return [depth for _, depth in sources[len(references) :]]

    def _estimate(
        self, references: Sequence[View], sources: Sequence[PosedDepth], image: np.ndarray, camera: Camera
    ) -> np.ndarray:
        @cache
        def rough() -> np.ndarray:
            return align(references, [camera], self.metric(references, [image], [camera]))[0]

        inverse = self.inverse(image)
        stored, values = overlap(sources, camera, inverse)
        depth = _fit(inverse, stored, values)
        if depth is None and (depth := _fit(inverse, *overlap([(camera, rough())], camera, inverse))) is None:
            return rough()
        zero = _ZERO * inverse.max()
        farthest, behind = inverse <= zero, stored[values <= zero]
        if farthest.any():
            far, sky = float(np.median(depth[farthest])), max(SKY, depth.max())
            seen = float(np.median(behind)) if len(behind) >= _MIN_SAMPLES else np.nan
            if 1 / _AGREEMENT < seen / far < _AGREEMENT and seen != SKY:
                return depth
            is_sky = seen == SKY or far > _HORIZON * np.median(depth[~farthest])
            depth[farthest if is_sky else farthest & (rough() == SKY)] = sky
        return depth


def _fit(inverse: np.ndarray, depths: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Depth from `inverse`, fitted to `depths` at `values`. None if they do not settle scale and shift."""
    solid = (values > _ZERO * inverse.max()) & (depths != SKY)
    depths, values = depths[solid], values[solid]
    if len(values) < _MIN_SAMPLES or _range(values) <= _MIN_RANGE * _range(inverse):
        return None
    if (shift := fit_shift(depths, values)) is None:
        return None
    if (scale := fit_scale(depths * (values + shift), np.ones(len(values)))) is None:
        return None
    least = min(1 / SKY, 0.01 / np.median(depths))
    return (1 / np.maximum((inverse + shift) / scale, least, dtype=float)).astype(np.float32)


def _range(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(values, (0.05, 0.95))))


def network(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    """The model saved in `folder`, as a function from an image to inverse depth of the same size."""
    from transformers import DepthAnythingForDepthEstimation

    device = devices.best()
    model = pretrained.load(DepthAnythingForDepthEstimation, folder, dtype=torch.float32).to(device)

    @torch.inference_mode()
    def inverse(image: np.ndarray) -> np.ndarray:
        shape = image.shape[:2]
        most = round(_SIDE**2 * min(max(shape) / min(shape), 2))
        pixels = dinov2.pixels(image, dinov2.patches_in(image, _FEWEST, most))
        with devices.explaining_memory("close other programs that use the GPU, or use --geometry builtin"):
            predicted = model(pixels.to(device)).predicted_depth.cpu()
        return F.interpolate(predicted[None], shape, mode="bilinear")[0, 0].numpy()

    return inverse


def load() -> DepthAnything:
    weights.fetch(REPO, "config.json")
    return DepthAnything(
        network(weights.fetch(REPO, "model.safetensors").parent), geometry.load("builtin")[0]
    )
