"""What a run is asked to do. Imports no PyTorch."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vmem.errors import VMemError, unknown
from vmem.framing import MAX_SIDE
from vmem.memory.strategies import STRATEGIES

REFERENCES = ("random", *STRATEGIES)
PRECISIONS = ("auto", "no", "bf16", "fp16")

_LIMITS = {
    "size": (16, MAX_SIDE),
    "steps": (1, 10**9),
    "batch": (1, 10**5),
    "rank": (1, 2048),
    "stride": (1, 10**6),
    "seed": (0, 2**63 - 1),
    "micro_batch": (1, 10**5),
    "save_every": (1, 10**9),
}
_FROM_SCRATCH: dict[str, Any] = {
    "size": 64,
    "steps": 6000,
    "batch": 8,
    "learning_rate": 2e-3,
    "stride": 3,
    "micro_batch": 8,
    "checkpointing": False,
    "save_every": 500,
}
_FREE = (
    "weights",
    "autoencoder",
    "micro_batch",
    "precision",
    "checkpointing",
    "save_every",
    "merge",
    "cache",
)


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's recipe. Make them with `Settings.of`."""

    from_scratch: bool = False
    weights: str = "seva"
    """What is fine-tuned: "seva", "vmem" or a path."""
    autoencoder: Path | None = None
    size: int | None = None
    """The side of the square frames. None for that which the weights were trained at."""
    steps: int = 600_000
    batch: int = 24 * 8
    """Clips in a step, over all devices."""
    learning_rate: float = 3e-6
    weight_decay: float = 1e-4
    rank: int = 256
    references: str = "random"
    stride: int = 5
    seed: int = 0
    micro_batch: int = 1
    """Clips that a device takes at once. Gradients are accumulated over as many passes as its share needs."""
    precision: str = "auto"
    checkpointing: bool = True
    save_every: int = 1000
    merge: bool = False
    cache: Path | None = None

    @classmethod
    def of(cls, from_scratch: bool = False, **given: Any) -> Settings:
        """The `given` settings, and for the rest those that suit this kind of run."""
        if not from_scratch:
            return cls(**given)
        for name in given.keys() & {"weights", "rank", "merge"}:
            raise VMemError(f"{option(name)} is for fine-tuning, and has no effect with --from-scratch")
        return cls(True, **_FROM_SCRATCH | given)

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise VMemError(f"{option(name)} must be from {least} to {most:,}, not {value}")
        if not 0 < self.learning_rate < math.inf:
            raise VMemError(f"--learning-rate must be a number above 0, not {self.learning_rate}")
        if not 0 <= self.weight_decay < math.inf:
            raise VMemError(f"--weight-decay must be a number, 0 or more, not {self.weight_decay}")
        if self.references not in REFERENCES:
            raise unknown("choice of references", self.references, REFERENCES)
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)

    def recipe(self) -> dict[str, Any]:
        """The settings that a resumed run must repeat. The rest are paths, or change only the rounding."""
        return {option(name): value for name, value in asdict(self).items() if name not in _FREE}

    def rate(self, step: int) -> float:
        """The learning rate: a cosine down to 0, after a warm-up if the network is new."""
        warmth = min(1, (step + 1) / min(100, self.steps / 10)) if self.from_scratch else 1
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / self.steps)) / 2


def option(name: str) -> str:
    return "--" + name.replace("_", "-")
