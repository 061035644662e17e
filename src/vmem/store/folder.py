"""A scene's folder: its manifest, who may write there, and writes that survive a crash."""

import json
import os
import shutil
import textwrap
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from vmem.errors import VMemError
from vmem.formats.output import drafting, exists, is_litter, real

Folder = str | os.PathLike[str]
FORMAT, VERSION = "vmem-scene", 2
MANIFEST, VIEWS, LOCK = "scene.json", "views", ".vmem-lock"
_LARGEST_MANIFEST = 1 << 20

_held: set[Path] = set()
_turns: WeakValueDictionary[Path, Any] = WeakValueDictionary()
_turns_lock = threading.Lock()


def damaged(folder: Path, cause: str) -> VMemError:
    return VMemError(f"the scene in {folder} is damaged: {brief(cause)}")


def brief(cause: object) -> str:
    """One short line, whatever a damaged file has put into the text."""
    return textwrap.shorten(str(cause), 200, placeholder="…")


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """What the last save recorded, or None if the folder is missing or empty. Anything else is refused."""
    if not exists(folder):
        return None
    if not folder.is_dir():
        raise VMemError(f"{folder} is a file, but a scene is a folder")
    names = sorted(entry.name for entry in folder.iterdir() if not _is_litter(entry))
    if not names:
        return None
    manifest = None
    if (folder / MANIFEST).is_file():
        with (folder / MANIFEST).open("rb") as file, suppress(ValueError, RecursionError):
            manifest = json.loads(file.read(_LARGEST_MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        if VIEWS in names and any(folder.glob("journal-*.jsonl")):
            raise damaged(folder, f"{MANIFEST} is {'unreadable' if MANIFEST in names else 'missing'}")
        raise VMemError(f"{folder} is not a scene: it holds other files, such as {names[0]}")
    version = manifest.get("version")
    if isinstance(version, int) and VERSION < version < 1000:
        raise VMemError(
            f"the scene in {folder} is from a newer VMem (format version {version}; "
            f"this one reads up to {VERSION}); install a newer VMem"
        )
    if version not in range(1, VERSION + 1):
        raise damaged(folder, f"{MANIFEST} has no valid version")
    return manifest


def _is_litter(entry: Path) -> bool:
    """A folder with only such entries is empty. Another hidden one, such as .git, shows that it is in use."""
    return is_litter(entry) and (entry.name[0] != "." or entry.name.startswith((".vmem-", ".DS_Store", "._")))


def write_manifest(folder: Path, **fields: Any) -> None:
    """Replaces the manifest in one step, which is what completes a save."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **fields}, indent=2)
    put(folder, MANIFEST, f"{text}\n".encode())
    sync(folder)


def check_target(folder: Folder) -> None:
    """Refuses, without writing anything, a folder that is neither missing, empty nor a scene."""
    path = real(folder)
    read_manifest(path)
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise VMemError(f"cannot save a scene in {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise VMemError(f"cannot save a scene in {path}: {nearest} is read-only")


@contextmanager
def holding(folder: Folder, check: bool = True) -> Iterator[None]:
    """Keeps other programs, and other holders, from saving to `folder` until the block ends.

    Without `check` the folder may hold anything, such as a damaged scene that is to be deleted.
    """
    path = real(folder)
    if check:
        check_target(path)
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _turn(path):
            stack.enter_context(_locked(path))
            _held.add(path)
        try:
            yield
        finally:
            with _turn(path):
                _held.remove(path)
                stack.close()
                with suppress(OSError):
                    if is_new and {entry.name for entry in path.iterdir()} <= {LOCK}:
                        shutil.rmtree(path)


@contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """Where one save writes, alone: `folder`, or a draft that becomes a new `folder` in one step."""
    with _turn(folder):
        check_target(folder)
        if folder in _held and folder.exists():
            yield folder
        elif folder.exists():
            with _locked(folder):
                yield folder
        else:
            with drafting(folder) as draft:
                draft.mkdir(parents=True)
                yield draft
            sync(folder.parent)


def _turn(folder: Path) -> Any:
    """The lock at which this program's threads queue for a folder."""
    with _turns_lock:
        return _turns.setdefault(folder, threading.Lock())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system's lock, which ends with the program however that ends."""
    try:
        lock = FileLock(folder / LOCK, thread_local=False).acquire(blocking=False)
    except Timeout:
        raise VMemError(f"the scene in {folder} is in use by another writer") from None
    with lock:
        yield


def put(folder: Path, name: str | Path, data: bytes) -> None:
    """Writes a file of a scene whole or not at all."""
    with drafting(folder / name, within=folder) as draft:
        draft.write_bytes(data)


def append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync(folder: Path) -> None:
    """Puts a folder's list of files on the disk. Windows and some file systems have no such step."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
