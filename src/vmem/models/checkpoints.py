"""Reads the tensors of a weights file, without running any code in it, and puts them into a network."""

import logging
import os
import pickle
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from vmem.errors import VMemError

_SETTINGS = (
    "omegaconf.dictconfig.DictConfig",
    "omegaconf.listconfig.ListConfig",
    "omegaconf.base.ContainerMetadata",
    "omegaconf.base.Metadata",
    "omegaconf.nodes.AnyNode",
    "argparse.Namespace",
    "typing.Any",
)
"""The classes of the training settings that are pickled beside some weights. They are read as empty ones."""

_HARMLESS: list[Any] = [dict, list, int, defaultdict, *((type("Inert", (), {}), name) for name in _SETTINGS)]


def read(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """The tensors of a safetensors or PyTorch file, mapped from disk, without leading `module.` in keys."""
    path, start = Path(path), _start(path)
    if _is_safetensors(start):
        with _open_safetensors(path) as file:
            state = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
    else:
        state = _read_pytorch(path, start)
    return {re.sub(r"^(module\.)+", "", key): tensor for key, tensor in state.items()}


def metadata(path: str | os.PathLike[str]) -> dict[str, str]:
    """The notes in the header of a safetensors file. A PyTorch file has none."""
    if not _is_safetensors(_start(path)):
        return {}
    with _open_safetensors(Path(path)) as file:
        return file.metadata() or {}


def load_into(module: nn.Module, state: Mapping[str, Tensor], source: object = "the weights file") -> None:
    """Makes the tensors of `state` the module's own, with no copy, so it may be built on the meta device.

    They keep their dtype. Missing keys and wrong shapes are errors, and extra keys get a warning.
    """
    shapes = {key: tensor.shape for key, tensor in module.state_dict().items()}
    missing = _listed("missing", shapes.keys() - state.keys())
    misfits = _listed(
        "of the wrong shape", [k for k in state if shapes.get(k, state[k].shape) != state[k].shape]
    )
    extra = _listed("extra", state.keys() - shapes.keys())
    if missing or misfits:
        faults = "; ".join(filter(None, (missing, misfits, extra)))
        raise VMemError(f"{source} does not fit the network: {faults}")
    if extra:
        logging.getLogger(__name__).warning("%s has %s, which the network does not use", source, extra)
    module.load_state_dict({key: state[key] for key in shapes}, assign=True)


def _listed(fault: str, keys: Collection[str]) -> str:
    names = ", ".join([*sorted(keys)[:3], "..."][: min(len(keys), 4)])
    return f"{len(keys)} {'key' if len(keys) == 1 else 'keys'} {fault} ({names})" if keys else ""


def _start(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(32)
    except OSError as error:
        raise VMemError(f"cannot read the weights {path}: {error.strerror}") from error


def _is_safetensors(start: bytes) -> bool:
    return start[8:9] == b"{"


def _open_safetensors(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except SafetensorError as error:
        raise _damaged(path) from error


def _read_pytorch(path: Path, start: bytes) -> dict[str, Tensor]:
    if start.startswith(b"version https://git-lfs"):
        raise VMemError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull` beside it")
    if start.startswith(b"\x80"):
        raise VMemError(
            f"{path} is a bare pickle, as from PyTorch before 1.6, which cannot be loaded safely; "
            "if you trust it, load it yourself and save it again with torch.save"
        )
    if not start.startswith(b"PK"):
        raise VMemError(f"{path} is not a safetensors or PyTorch weights file")
    # Only a path can be mapped, but PyTorch takes a path that ends in .safetensors at its word.
    mapped = path.suffix != ".safetensors"
    try:
        with torch.serialization.safe_globals(_HARMLESS), path.open("rb") as file:
            saved = torch.load(path if mapped else file, "cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        if name := re.search(r"GLOBAL (\S+)", str(error)):
            raise VMemError(f"{path} was not loaded: it would run code: {name[1]}") from error
        raise _damaged(path) from error
    except MemoryError:
        raise
    except Exception as error:  # a broken pickle can raise nearly anything
        raise _damaged(path) from error
    for key in ("model", "state_dict"):
        if isinstance(saved, dict) and isinstance(saved.get(key), dict):
            saved = saved[key]
    items = saved.items() if isinstance(saved, dict) else ()
    if not (state := {str(key): value for key, value in items if isinstance(value, Tensor)}):
        raise VMemError(f"{path} holds no named tensors")
    return state


def _damaged(path: Path) -> VMemError:
    return VMemError(f"{path} is damaged or cut short; download or copy it again")
