"""The folder of one run: whose it is, and its checkpoint."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from vmem.errors import VMemError
from vmem.formats.output import clear_drafts, exists, replacing

RECORD, CHECKPOINT, CACHE = "training.json", "checkpoint.pt", "latents"
_LOCK = ".lock"


@dataclass(frozen=True)
class Folder:
    path: Path

    def check(self, record: dict[str, Any]) -> None:
        """Refuses a folder that is in other use, or whose run differs in anything that `record` names."""
        if exists(self.path) and not self.path.is_dir():
            raise VMemError(f"cannot write into {self.path}: it is not a folder")
        if not (self.path / RECORD).exists():
            if others := sorted(entry.name for entry in self.path.glob("[!.]*") if entry.name != CACHE):
                raise VMemError(
                    f"{self.path} holds other files, such as {others[0]}; name a new or empty folder"
                )
            return
        try:
            earlier = dict(json.loads((self.path / RECORD).read_bytes()))
        except (ValueError, TypeError) as error:
            raise VMemError(
                f"{self.path / RECORD} is damaged, or another program's; name a new folder"
            ) from error
        for name, value in record.items():
            if (was := earlier.get(name)) != value:
                how = f"{name} {was}, not {value}" if name.startswith("--") else f"other {name}"
                raise VMemError(
                    f"{self.path} holds another run, with {how}; repeat its command to resume it, "
                    "or name a new folder"
                )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other runs out. A new folder that stays empty is taken away again."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise VMemError(f"another run is training in {self.path} now") from error
        try:
            with lock:
                clear_drafts(self.path)
                yield
        finally:
            with suppress(OSError):
                (self.path / CACHE).rmdir()
            if is_new and not any(self.path.glob("[!.]*")):
                with suppress(OSError):
                    (self.path / _LOCK).unlink(missing_ok=True)
                    self.path.rmdir()

    def claim(self, record: dict[str, Any]) -> None:
        if not (self.path / RECORD).exists():
            with replacing(self.path / RECORD) as draft:
                draft.write_text(json.dumps(record, indent=2) + "\n")

    def save(self, state: dict[str, Any]) -> None:
        # Given a path, PyTorch would report a full disk as an obscure RuntimeError.
        with replacing(self.path / CHECKPOINT) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def load(self) -> dict[str, Any] | None:
        """The last checkpoint, if there is one."""
        path = self.path / CHECKPOINT
        try:
            return torch.load(path, "cpu", weights_only=True) if exists(path) else None
        except (RuntimeError, EOFError, OSError, LookupError, ValueError, pickle.UnpicklingError) as error:
            raise VMemError(f"{path} is damaged or cut short; restore it, or name a new folder") from error
