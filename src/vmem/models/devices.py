"""Where networks run, and in what precision."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vmem.errors import VMemError, unknown

_PRECISIONS = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


def best() -> torch.device:
    """CUDA, else Apple's MPS, else the CPU. `$VMEM_DEVICE` overrides this."""
    found = ["cpu"]
    if torch.backends.mps.is_available():
        found += ["mps"]
    if torch.cuda.is_available():
        found += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    name = os.environ.get("VMEM_DEVICE", "").strip().lower() or found[-1]
    if name not in found:
        raise VMemError(f"VMEM_DEVICE is {name!r}, but this machine has only {', '.join(found)}")
    return torch.device(name)


def precision(device: torch.device) -> torch.dtype:
    """The fastest type that `device` multiplies in hardware. `$VMEM_PRECISION` overrides this."""
    if name := os.environ.get("VMEM_PRECISION", "").strip().lower():
        if name not in _PRECISIONS:
            raise unknown("VMEM_PRECISION", name, _PRECISIONS)
        return _PRECISIONS[name]
    return cpu_precision() if device.type == "cpu" else torch.float16  # which the published code uses


def cpu_precision() -> torch.dtype:
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def layout(device: torch.device) -> torch.memory_format:
    """How feature maps lie in memory. Channels last is for the convolutions of cuDNN and oneDNN."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def describe(device: torch.device) -> str:
    """The device's name and memory."""
    import psutil

    if device.type == "cuda":
        name, (free, total) = torch.cuda.get_device_name(device), torch.cuda.mem_get_info(device)
    elif device.type == "mps":
        name, total = "Apple GPU", torch.mps.recommended_max_memory()
        free = min(total, psutil.virtual_memory().available)
    else:
        name, (total, free, *_) = f"{psutil.cpu_count()} logical cores", psutil.virtual_memory()
    return f"{name}, {free / 1e9:.1f} of {total / 1e9:.1f} GB free"


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """Turns a failed allocation, on any device, into an error that gives `advice`."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Only CUDA has a class for it. MPS and the CPU raise a plain RuntimeError.
        worded = any(
            words in str(error) for words in ("out of memory", "allocate memory", "not enough memory")
        )
        if not (worded or isinstance(error, torch.OutOfMemoryError | MemoryError)):
            raise
        traceback.clear_frames(error.__traceback__)  # or the error would keep what filled the memory alive
        raise VMemError(f"out of memory; {advice}") from error
