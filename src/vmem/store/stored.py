"""A saved view's arrays, read from its file on demand. The latest stay in its scene's cache."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np

from vmem.errors import VMemError
from vmem.store import codec
from vmem.store.folder import VIEWS, brief, damaged
from vmem.view import Cache, Content, View

_alive: WeakSet[Stored] = WeakSet()  # so that deleting a file can spare those who still need it
_lock = Lock()


def name_of(data: bytes) -> str:
    """A file is named after its bytes, so a name never comes to mean another picture."""
    return hashlib.sha256(data).hexdigest()[:24] + ".zip"


class Stored:
    """The `content` of a saved view and of its repeats. Its file may be in several folders."""

    def __init__(self, name: str, size: int, shape: tuple[int, int], cache: Cache) -> None:
        self.name, self.size, self.shape, self._cache = name, size, shape, cache
        self.sample: np.ndarray | None = None
        """What the memory takes of the depth."""
        self._folders: list[Path] = []
        self._rescued: bytes | None = None

    def __call__(self) -> Content:
        return self._cache.get(self.name, self._decode)

    def __getstate__(self) -> dict[str, Any]:
        """With the file's bytes, since a pickle may outlive the folder or go to another machine."""
        return vars(self) | {"_folders": [], "_rescued": self.read()}

    def _decode(self) -> Content:
        data = self.read()
        try:
            content = codec.decode(data, self.shape)
            if not 0 <= content.depth.min() <= content.depth.max() < np.inf:
                raise ValueError("its depth is not all distances")
        except Exception as error:  # ZIP, WebP, zlib and NPY readers each have errors of their own.
            raise VMemError(f"a scene's file {VIEWS}/{self.name} is damaged: {brief(error)}") from error
        return content

    def found_in(self, folder: Path) -> None:
        self._folders = [folder, *(other for other in self._folders if other != folder)]
        self._rescued = None
        with _lock:
            _alive.add(self)

    def read(self) -> bytes:
        """The file's bytes, checked, from the first folder that still has them."""
        errors = []
        for folder in self._folders:
            try:
                with (folder / VIEWS / self.name).open("rb") as file:
                    data = file.read(self.size + 1)
            except FileNotFoundError:
                cause = "it was moved or deleted, or another program undid that view; open the scene again"
                errors.append(VMemError(f"{folder / VIEWS / self.name} is gone: {cause}"))
            except OSError as error:
                errors.append(VMemError(f"cannot read {folder / VIEWS / self.name}: {error.strerror}"))
            else:
                if name_of(data) == self.name:
                    return data
                errors.append(damaged(folder, f"{VIEWS}/{self.name} fails its checksum"))
        if rescued := self._rescued:
            return rescued
        raise errors[0]


def detached(view: View) -> View:
    """A copy that shares the arrays. Saving or undoing either leaves the other readable."""
    if not isinstance(file := view.content, Stored):
        return replace(view)
    twin = Stored.__new__(Stored)
    vars(twin).update(vars(file))
    with _lock:
        _alive.add(twin)
    return replace(view, content=twin)


def delete(folder: Path, names: Collection[str]) -> None:
    """Removes files of undone views. Whoever in this program still has such a view can go on reading it."""
    with _lock:
        wanted = [file for file in _alive if file.name in names and folder in file._folders] if names else []
    for file in wanted:
        with suppress(VMemError):
            file._rescued = file.read()
    for name in names:
        (folder / VIEWS / name).unlink(missing_ok=True)
