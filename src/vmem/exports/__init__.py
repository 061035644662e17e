"""A scene in the files that other tools read. docs/exports.md describes each."""

from __future__ import annotations  # or `inspect.signature` would look for names that are not imported

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from vmem.errors import VMemError, unknown
from vmem.exports import target
from vmem.formats import video
from vmem.formats.output import check_writable

if TYPE_CHECKING:
    from vmem.scene import Progress, Scene

FORMATS: dict[str, tuple[str, ...]] = {
    "colmap": (),
    "nerfstudio": (),
    "ply": (".ply",),
    "glb": (".glb",),
    "splat": (".ply",),
    "mesh": (".glb",),
    "html": (".html", ".htm"),
    "video": video.SUFFIXES,
    "panorama": (".jpg", ".jpeg", ".png"),
}
"""Each format and the suffixes of its file, the usual one first. One with none is a folder.

Of two formats with one suffix, a file's name alone chooses the first.
"""


def export(
    scene: Scene,
    format: str | None,
    path: str | os.PathLike[str],
    progress: Progress | None = None,
    name: str | None = None,
) -> str:
    """Writes `path` whole or not at all, and says in a few words what it holds.

    With no `format`, the suffix decides. `progress(done, total)` cancels by raising. `name` is the
    title of a page, by default that of its file.
    """
    format = check(format, path)
    if not scene.views:
        raise VMemError("there is nothing to export: the scene has no views")
    write = import_module(f"vmem.exports.{format}").write
    options = {"name": name or Path(path).stem} if format == "html" else {}
    return str(write(scene, Path(path).expanduser(), progress or (lambda done, total: None), **options))


def check(format: str | None, path: str | os.PathLike[str]) -> str:
    """The format that `export` will write. Refuses now what it would refuse later."""
    suffix = Path(path).suffix.lower()
    if format is None:
        format = next((name for name, suffixes in FORMATS.items() if suffix in suffixes), None)
        if format is None:
            raise VMemError(f"the name {path} does not tell the format; give one of {', '.join(FORMATS)}")
    if (format := format.lower()) not in FORMATS:
        raise unknown("format", format, FORMATS)
    if not FORMATS[format]:
        target.earlier_export(path)
    elif suffix not in FORMATS[format]:
        raise VMemError(
            f"cannot write {path}: for {format} its name must end in {', '.join(FORMATS[format])}"
        )
    else:
        check_writable(path)
        if format != "video":
            target.check_ours(path)
    return format
