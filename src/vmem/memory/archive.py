"""The index as a NumPy .npz file of plain arrays. Surfels are not stored: opening rebuilds them exactly."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vmem.errors import VMemError
from vmem.formats.output import replacing
from vmem.memory.index import Index
from vmem.memory.layout import CELLS, EYE, FURTHEST

FORMAT = 1
_EYE_FIELDS = [name for name in EYE.names or () if name != "view"]


def save(index: Index, retrieval: str, path: str | os.PathLike[str]) -> None:
    eyes = index.eyes[: index.frame_count]
    arrays: dict[str, Any] = {"vmem_memory": FORMAT, "retrieval": retrieval, "origin": index.origin}
    arrays |= {
        "starts": index.starts[: index.view_count + 1],
        "successors": index.successors[: index.view_count],
    }
    arrays |= {name: eyes[name] for name in _EYE_FIELDS} | {"codes": index.depths[: len(eyes)]}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> tuple[Index, str]:
    """The index and the name of its strategy."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise VMemError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if (version := int(arrays["vmem_memory"])) <= FORMAT:
                index, retrieval = _index_of(arrays), str(arrays["retrieval"])
    except Exception as error:  # ZIP, zlib and NumPy each report damage in their own ways
        raise VMemError(f"cannot read {path}: it is damaged, or not a saved SurfelMemory") from error
    if version > FORMAT:
        raise VMemError(f"cannot read {path}: a newer VMem saved it; install a newer one")
    index.rebuild()
    return index, retrieval


def _index_of(arrays: Mapping[str, np.ndarray]) -> Index:
    """An index without surfels. The kernels check no bounds, so all that they rely on is checked here."""
    index = Index()
    index.origin, index.starts, index.successors, index.depths = (
        np.ascontiguousarray(arrays[name].astype(dtype, casting="equiv", copy=False))
        for name, dtype in (("origin", "f8"), ("starts", "i8"), ("successors", "i8"), ("codes", "u2"))
    )
    counts, views = np.diff(index.starts), np.arange(len(index.successors))
    eyes = index.eyes = np.zeros(len(index.depths), EYE)
    for name in _EYE_FIELDS:
        eyes[name] = arrays[name]
    eyes["view"] = views.repeat(counts)
    index.view_count, index.longest_view = len(views), int(counts.max(initial=1))
    sides = np.array([eyes["width"], eyes["height"]], np.int64)
    checks = (
        index.origin.shape == (3,) and np.isfinite(index.origin).all(),
        index.depths.shape == (index.starts[-1], CELLS) and index.starts[0] == 0,
        index.successors.shape == counts.shape and (index.successors >= 0).all(),
        (counts[index.successors] > 0).all() and ((index.successors >= views) == (counts > 0)).all(),
        all(np.isfinite(eyes[name]).all() for name in _EYE_FIELDS),
        np.allclose(eyes["rotation"] @ eyes["rotation"].mT, np.eye(3), atol=0.01),
        (eyes["fx"] > 0).all()
        and (eyes["fy"] > 0).all()
        and (sides > 0).all()
        and (sides.prod(0) <= CELLS).all(),
        (eyes["base"] <= np.float32(FURTHEST).view(np.uint32)).all() and (eyes["shift"] <= 13).all(),
    )
    if not all(checks):
        raise ValueError("its arrays do not fit together")
    return index
