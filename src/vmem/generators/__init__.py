"""The generators that come with VMem, by name. PyTorch is imported only if one of them may need it."""

from __future__ import annotations  # or `inspect.signature` would look for names that are not imported

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from vmem import geometry as estimators
from vmem.errors import VMemError, require, unknown
from vmem.generators.outpaint import sources as pipelines
from vmem.generators.seva import sources
from vmem.generators.seva.variants import VARIANTS
from vmem.view import Generator, Geometry

if TYPE_CHECKING:
    from vmem.generators.outpaint.colour import Painter

NAMES = ("auto", "warp", "outpaint", *VARIANTS)
_BETTER = "--generator outpaint paints new things"


def load(
    name: str,
    weights: str | os.PathLike[str] | None = None,
    quality: str | None = None,
    steps: int | None = None,
    painter: Painter | None = None,
    prompted: bool = False,
    geometry: Callable[[], Geometry] | None = None,
) -> tuple[Generator, str, str]:
    """The generator, its name, and a few words on why it was chosen.

    The diffusion models take other `weights`, a `quality` of "full" or "fast", and a number of denoising
    `steps`. `outpaint` takes a `painter` in place of its model, and calls `geometry` for its estimator.
    """
    if name not in NAMES:
        raise unknown("generator", name, NAMES)
    name, reason = choose(weights, prompted, painter is not None) if name == "auto" else (name, "as asked")
    if painter is not None and name != "outpaint":
        raise VMemError(f"a painter has no effect on {name}; it is for the generator outpaint")
    if name == "warp" or painter is not None:
        for option, value in {"weights": weights, "quality": quality, "steps": steps}.items():
            if value is not None:
                what = f"warp ({reason})" if painter is None else "your own painter"
                raise VMemError(f"--{option} has no effect on {what}; it is for outpaint, vmem or seva")
    if name == "warp":
        from vmem.generators.warp import Warp

        return Warp(), name, reason
    if name == "outpaint":
        from vmem.generators.outpaint.generator import Outpaint

        painter, words = _painter(painter, weights, quality, steps)
        return Outpaint(painter, geometry or (lambda: estimators.load()[0])), name, f"{reason}; {words}"

    require("diffusion", "diffusers")
    from vmem.generators.seva import generator, model, sampler

    sampling = sampler.Quality.of("full" if quality is None else quality, steps)
    loaded = model.shared(sources.locate(name, weights))
    reason += f"; {len(sampling.timesteps)} steps on {loaded.device}, trained at size {loaded.card.size}"
    return generator.Diffusion(loaded, VARIANTS[name], sampling), name, reason


def _painter(
    own: Painter | None, weights: str | os.PathLike[str] | None, quality: str | None, steps: int | None
) -> tuple[Painter, str]:
    if own is None:
        require("diffusion", "diffusers", "peft")
        from vmem.generators.outpaint import painter

        return painter.load(weights, quality, steps)
    if not callable(own):
        raise VMemError("the painter must be a callable: painter(image, holes, camera, prompt, seed)")
    return own, "your own painter"


def choose(
    weights: str | os.PathLike[str] | None = None, prompted: bool = False, has_painter: bool = False
) -> tuple[str, str]:
    """What `auto` stands for here, and why. Never uses the network."""
    if prompted or has_painter:
        return "outpaint", f"a {'prompt' if prompted else 'painter'} was given"
    if weights is not None:
        return "outpaint" if pipelines.is_pipeline(weights) else "vmem", "weights were given"
    name = "vmem" if sources.cached("vmem") else "outpaint" if pipelines.cached() else None
    if not (find_spec("diffusers") and (name == "vmem" or find_spec("peft"))):
        return "warp", f'{_BETTER}, after pip install "vmem[diffusion]"'
    if name is None:
        return "warp", f"{_BETTER}, after a 2.7 GB download"
    from vmem.models import devices

    if devices.best().type == "cpu":
        return "warp", f"there is no GPU; {_BETTER}, slowly"
    return name, "its weights and a GPU are at hand"
