"""Where an export goes. It may replace an earlier export, but nothing else."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vmem.errors import VMemError
from vmem.formats.output import exists, is_litter, replacing, replacing_folder

SIGNATURE = "Exported by VMem"
STAMP = f"{SIGNATURE}, checksum 00000000"
"""Stands near the start of each exported file. `file` fills in the checksum, which an edit then spoils."""
_STAMPED = re.compile(rf"{SIGNATURE}, checksum ([0-9a-f]{{8}})".encode())
_LIST = ".vmem-export.json"  # in an exported folder: each file and its checksum


@contextmanager
def file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds. The block writes `STAMP` into it."""
    with replacing(path) as draft, draft.open("rb+") as opened:
        yield opened
        stamp, checksum = _checksum(opened)
        assert stamp
        opened.seek(stamp.start(1))
        opened.write(checksum)
        if path.suffix.lower() == ".png":  # The stamp ends a chunk, which has a checksum of its own.
            chunk = stamp.string[stamp.string.rindex(b"tEXt", 0, stamp.start()) : stamp.start(1)] + checksum
            opened.write(zlib.crc32(chunk).to_bytes(4))
        check_ours(path)


def check_ours(path: str | os.PathLike[str]) -> None:
    """Refuses a file that is not an export as it was written."""
    with suppress(FileNotFoundError), Path(path).expanduser().open("rb") as opened:
        stamp, checksum = _checksum(opened)
        if opened.tell() and not (stamp and stamp[1] == checksum):
            cause = (
                "has changed since it was exported"
                if stamp
                else "is not an earlier export, or has been edited"
            )
            raise VMemError(f"{path} exists and {cause}; remove it or give another name")


def _checksum(opened: BinaryIO) -> tuple[re.Match[bytes] | None, bytes]:
    """The stamp, and the checksum of all but its digits and the four bytes after them."""
    opened.seek(0)
    start = opened.read(4096)
    if not (stamp := _STAMPED.search(start)):
        return None, b""
    total = zlib.crc32(start[: stamp.start(1)] + start[stamp.end() + 4 :])
    while block := opened.read(1 << 22):
        total = zlib.crc32(block, total)
    return stamp, b"%08x" % total


def earlier_export(path: str | os.PathLike[str]) -> list[Path]:
    """What `path` holds, but for hidden files. Refuses unless all of it is an export, as it was written."""
    folder = Path(path).expanduser()
    if not exists(folder):
        return []
    if not folder.is_dir():
        raise VMemError(f"cannot write into {path}: it is not a folder")
    listed = {}
    with suppress(OSError, ValueError, TypeError):
        listed = dict(json.loads((folder / _LIST).read_bytes()))
    entries = sorted(entry for entry in folder.iterdir() if not is_litter(entry))
    for entry in _files(entries):
        name = entry.relative_to(folder).as_posix()
        if name not in listed or entry.is_symlink() or listed[name] != zlib.crc32(entry.read_bytes()):
            raise VMemError(f"{path} holds other files, such as {name}; name a new or empty folder")
    return entries


def _files(entries: list[Path]) -> Iterator[Path]:
    """Everything in or below `entries`, but for folders that hold something."""
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and (inner := sorted(entry.iterdir())):
            yield from _files([path for path in inner if not _is_disposable(path)])
        else:
            yield entry


def _is_disposable(path: Path) -> bool:
    """Whether a file manager made it. Any other hidden file may be the user's, and would be lost."""
    return path.name == ".DS_Store" or path.name.startswith("._") or (is_litter(path) and path.name[0] != ".")


@contextmanager
def folder(path: Path) -> Iterator[Path]:
    """An empty folder whose contents take the place of those of `path` if the block succeeds."""
    with replacing_folder(path, lambda entry: entry in earlier_export(path)) as draft:
        try:
            yield draft
            files = _files(list(draft.iterdir()))
            sums = {each.relative_to(draft).as_posix(): zlib.crc32(each.read_bytes()) for each in files}
            (draft / _LIST).write_text(json.dumps(sums))
        except OSError as error:
            raise VMemError(f"cannot write {path}: {error.strerror or error}") from error
