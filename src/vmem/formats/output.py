"""Outputs that appear whole or not at all. A bad path is refused on entry, before any work."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path

from filelock import FileLock

from vmem.errors import VMemError

DRAFT = ".vmem-partial"
"""How the name of an unfinished file or folder starts."""
_DRAFT_NAME = re.compile(rf"{re.escape(DRAFT)}(?:-[0-9a-f]+)?")
_LITTER = ("thumbs.db", "desktop.ini")
_BUSY = (5, 32)  # Windows' errors for a file that another program has open
_BUSY_WAITS = (0.01, 0.05, 0.2, 0.5, 1, 2)  # seconds, which outlast a virus scanner or another reader


@contextmanager
def drafting(target: Path, within: Path | None = None) -> Iterator[Path]:
    """A free name, beside `target` or `within` a folder, for a file or folder that becomes `target`.

    That happens in one step if the block succeeds. Nothing is checked, and a link is replaced, not followed.
    """
    if not within:
        clear_drafts(target.parent)
    with _draft(within or target.parent, target.suffix) as draft:
        yield draft
        _commit(draft, target)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file with the suffix of `path`, which takes its place if the block succeeds."""
    target = real(path)
    with _checked_draft(path) as draft, _writing(path, only=draft):
        mode = (target if target.exists() else draft).stat().st_mode
        _set_mode(draft, mode)
        yield draft
        _set_mode(draft, mode)  # again, as some writers put a private file in the draft's place
        _commit(draft, target)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # not every file system has modes
        path.chmod(mode)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuses now what `replacing` would refuse later, and clears the drafts of killed runs beside it."""
    with _checked_draft(path):
        clear_drafts(real(path).parent)


@contextmanager
def _checked_draft(path: str | os.PathLike[str]) -> Iterator[Path]:
    target = real(path)
    with ExitStack() as stack:
        with _writing(path):
            if exists(target):
                if not target.is_file():
                    kind = "a folder" if target.is_dir() else "not a file"
                    raise VMemError(f"cannot write {path}: it is {kind}")
                if not os.access(target, os.W_OK):
                    raise VMemError(f"cannot write {path}: it is read-only")
                target.open("rb+").close()  # which Windows refuses while a player has it open
            target.parent.stat()
            draft = stack.enter_context(_draft(target.parent, Path(path).suffix))
            draft.touch()
        yield draft


def is_litter(entry: Path) -> bool:
    """Whether it is a hidden file, or one that a file manager leaves in any folder."""
    return entry.name.startswith(".") or entry.name.lower() in _LITTER


@contextmanager
def replacing_folder(
    path: str | os.PathLike[str],
    ours: Callable[[Path], bool] = lambda entry: False,
    beside: str | os.PathLike[str] | None = None,
) -> Iterator[Path]:
    """An empty folder whose contents move to `path` if the block succeeds.

    They replace the entries there that are `ours`, from an earlier run. A folder that holds anything else is
    refused, but for litter and the output `beside`, which are left alone.
    """
    target, spared = real(path), beside and real(beside)

    def earlier() -> list[Path]:
        entries = sorted(e for e in target.iterdir() if not is_litter(e) and e != spared)
        if other := next((entry for entry in entries if not ours(entry)), None):
            raise VMemError(f"{path} holds other files, such as {other.name}; name a new or empty folder")
        return entries

    with _writing(path):
        is_new = not target.exists()
        if not is_new and not target.is_dir():
            raise VMemError(f"cannot write into {path}: it is not a folder")
        target.mkdir(exist_ok=True)
        earlier()
        clear_drafts(target)
    try:
        with ExitStack() as stack:
            with _writing(path):  # Drafts lie inside, since it may be a mount or someone's working folder.
                draft, discarded = stack.enter_context(_draft(target)), stack.enter_context(_draft(target))
                draft.mkdir()
            yield draft
            is_new = False
            with _writing(path):
                discarded.mkdir()
                for entry in earlier():
                    _replace(entry, discarded / entry.name)
                for entry in sorted(draft.iterdir()):  # hidden files first, as they may say what is ours
                    _replace(entry, target / entry.name)
    finally:
        if is_new:
            with suppress(OSError):
                target.rmdir()


def check_spares(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuses outputs that would replace an input: the file itself, or the folder that holds it."""
    for source, output in product(filter(None, inputs), filter(None, outputs)):
        if real(output) in (real(source), real(source).parent):
            raise VMemError(f"cannot write {output}: it is or holds the input {source}")


def check_apart(scene: Path | None, outputs: Iterable[Path | None]) -> None:
    """Refuses outputs that lie in a scene's folder, or hold it."""
    for output in filter(None, outputs):
        if scene and (real(output).is_relative_to(real(scene)) or real(scene).is_relative_to(real(output))):
            raise VMemError(f"cannot write {output}: the scene in {scene} needs a folder to itself")


def exists(path: Path) -> bool:
    """Raises where `Path.exists` would answer no without knowing, as for a long name or a locked folder."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@contextmanager
def _draft(folder: Path, suffix: str = "") -> Iterator[Path]:
    """A free name in `folder`. Whatever has that name when the block ends is deleted."""
    name = f"{DRAFT}-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        stack.callback(_delete, folder / f"{name}-lock")
        with suppress(OSError, NotImplementedError):  # not every file system has locks
            stack.enter_context(_claim(folder, name))
        stack.callback(_delete, folder / (name + suffix))
        yield folder / (name + suffix)


def _claim(folder: Path, name: str) -> AbstractContextManager[object]:
    """Takes the lock that marks a draft as in use. The system frees it however the program ends."""
    return FileLock(folder / f"{name}-lock", thread_local=False).acquire(blocking=False)


def clear_drafts(folder: Path) -> None:
    """Deletes the drafts that killed programs left in a folder."""
    for draft in list(folder.glob(f"{DRAFT}*")):
        name = _DRAFT_NAME.findall(draft.name)[0]
        with suppress(OSError, NotImplementedError):
            with _claim(folder, name):
                _delete(draft)
            _delete(folder / f"{name}-lock")


def _commit(draft: Path, target: Path) -> None:
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    _replace(draft, target)


def _replace(source: Path, target: Path) -> None:
    """Renames, and waits a little if Windows refuses because either is open."""
    for seconds in (*_BUSY_WAITS, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _BUSY:
                raise
            if seconds is None:
                raise PermissionError(error.errno, "another program has it open") from error
            time.sleep(seconds)


def _delete(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _writing(path: str | os.PathLike[str], only: Path | None = None) -> Iterator[None]:
    """Blames `path` for an error, where the system would name the draft. With `only`, not another file's."""
    try:
        yield
    except OSError as error:
        if only and (error.filename not in (None, str(only)) or not error.strerror):
            raise
        parent = real(path).parent
        cause = error.strerror if parent.is_dir() else f"there is no folder {parent}"
        raise VMemError(f"cannot write {path}: {cause}") from error
