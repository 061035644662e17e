"""Each visitor's scenes on disk.

ROOT/owner.key                 the secret of the person who runs the command
ROOT/VISITOR/current           which scene is open
ROOT/VISITOR/ID/about.json     its name, size, folder and origin
ROOT/VISITOR/ID/trail.json     the route of a scene in format 1, which has no place for it
ROOT/VISITOR/ID/lock           held by the server that has it open
ROOT/VISITOR/ID/cover.jpg
ROOT/VISITOR/ID/scene/         the scene, unless it was opened from a folder of its own
"""

import json
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vmem import store
from vmem.errors import VMemError
from vmem.explorer.guard import digest, new_secret
from vmem.formats.output import replacing

OWNER = "mine"
_UNTITLED = "Untitled"
_writing = threading.Lock()  # or a save on a thread could undo a renaming


def owner_secret(root: Path) -> str:
    root.mkdir(0o700, parents=True, exist_ok=True)
    path = root / "owner.key"
    path.touch(0o600)
    if len(path.read_text()) != len(new_secret()):
        path.write_text(new_secret())
    return path.read_text()


@dataclass(frozen=True)
class SceneEntry:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def name(self) -> str:
        return str(self.read("about").get("name", _UNTITLED))

    def rename(self, name: str) -> None:
        self.write("about", name="".join(filter(str.isprintable, name)).strip()[:80] or _UNTITLED)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps any other `vmem explore` on the same folder from opening, moving or deleting it."""
        try:
            lock = FileLock(self.path / "lock", thread_local=False).acquire(blocking=False)
        except Timeout:
            raise VMemError(f"{self.name} is open in another vmem explore; close it there first") from None
        with lock:
            yield

    @property
    def cover(self) -> Path:
        return self.path / "cover.jpg"

    @property
    def folder(self) -> Path:
        return Path(self.read("about").get("folder") or self.path / "scene")

    def read(self, name: str) -> dict[str, Any]:
        """Empty if the file is missing or damaged."""
        with suppress(OSError, ValueError):
            return dict(json.loads((self.path / f"{name}.json").read_bytes()))
        return {}

    def write(self, name: str, /, **fields: Any) -> None:
        """Changes some fields, in one step."""
        with _writing, replacing(self.path / f"{name}.json") as draft:
            draft.write_text(json.dumps(self.read(name) | fields))


class SceneLibrary:
    def __init__(self, root: Path, name: str) -> None:
        self.path = root / name

    def __iter__(self) -> Iterator[SceneEntry]:
        """The latest first."""
        files = sorted(self.path.glob("*/about.json"), key=lambda file: -file.stat().st_mtime)
        return (SceneEntry(file.parent) for file in files)

    def __getitem__(self, name: str) -> SceneEntry:
        if not (re.fullmatch("[0-9a-f]{16}", name) and (self.path / name / "about.json").is_file()):
            raise VMemError("you have no such scene")
        return SceneEntry(self.path / name)

    def guest_scenes(self) -> int:
        """The number that all guests have together."""
        return sum(1 for _ in self.path.parent.glob("guest-*/*/about.json"))

    def add(self, name: str, folder: Path | None = None, origin: str | None = None) -> SceneEntry:
        """A new entry, or the one for a scene that stays in its own `folder`."""
        entry = SceneEntry(self.path / (digest(str(folder)) if folder else secrets.token_hex(8)))
        self.path.mkdir(0o700, exist_ok=True)
        entry.path.mkdir(exist_ok=True)
        if not entry.read("about"):
            entry.rename(name)
        entry.write("about", folder=folder and str(folder), origin=origin)
        return entry

    def started_from(self, origin: str) -> SceneEntry | None:
        """The latest scene that was added with this `origin`, and has been saved."""
        return next(
            (e for e in self if e.read("about").get("origin") == origin and store.is_scene(e.folder)), None
        )

    def delete(self, entry: SceneEntry) -> None:
        """A scene in its own folder only leaves the list."""
        with entry.claimed(), store.holding(entry.path / "scene", check=False):
            (entry.path / "about.json").unlink()
        shutil.rmtree(entry.path)

    def absorb(self, other: SceneLibrary) -> None:
        """Takes over the scenes of `other`, but for any that is open."""
        for entry in other:
            self.path.mkdir(0o700, exist_ok=True)
            with suppress(VMemError):
                with entry.claimed():
                    pass  # Windows does not rename a folder with an open file in it.
                entry.path.rename(self.path / entry.id)

    @property
    def current(self) -> SceneEntry | None:
        with suppress(OSError, ValueError):
            return self[(self.path / "current").read_text()]
        return None

    @current.setter
    def current(self, entry: SceneEntry | None) -> None:
        if self.path.is_dir():
            (self.path / "current").write_text(entry.id if entry else "")

    def listing(self) -> list[dict[str, Any]]:
        return [
            {
                "id": entry.id,
                "name": about.get("name", _UNTITLED),
                "views": about.get("views", 1),
                "time": (entry.path / "about.json").stat().st_mtime,
                "elsewhere": bool(about.get("folder")),
            }
            for entry in self
            for about in [entry.read("about")]
        ]
