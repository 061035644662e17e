"""The files that the page offers: the walk as a video, the scene itself, and its exports."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from vmem import exports
from vmem.errors import unknown
from vmem.explorer import limits
from vmem.explorer.route import Route
from vmem.formats import video
from vmem.scene import Progress, Scene

KINDS = tuple(dict.fromkeys(["video", "scene", *exports.FORMATS]))


class Download:
    """Its file lasts as long as it does."""

    def __init__(self, kind: str, title: str) -> None:
        if kind not in KINDS:
            raise unknown("download", kind, KINDS)
        self._kind, self._title = kind, title
        self._folder = TemporaryDirectory(prefix="vmem-download-")
        self.label = "Filming the walk" if kind == "video" else "Preparing the download"
        self.path: Path | None = None

    def make(self, scene: Scene, progress: Progress) -> None:
        """`scene` must be a copy that nothing else changes."""
        stem = re.sub(r"\W+", "-", self._title).strip("-")[:50] or "scene"
        stem += "" if self._kind in ("video", "html") else f"-{self._kind}"
        path = Path(self._folder.name, stem + "".join(exports.FORMATS.get(self._kind, ())[:1]))
        if self._kind == "video":
            _film(scene, path, progress)
        elif self._kind == "scene":
            scene.save(path)
        else:
            exports.export(scene, self._kind, path, progress, name=self._title)
        self.path = _zipped(path) if path.is_dir() else path


def _zipped(folder: Path) -> Path:
    """Moves a folder's files into an archive. They are mostly pictures, which would not get any smaller."""
    with ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


def _film(scene: Scene, path: Path, progress: Progress) -> None:
    """The route at an even pace, with a cut at each jump. Of a long walk, the end."""
    from vmem.rendering.filming import film  # SciPy would slow the start
    from vmem.trajectory.tour import Tour

    tours = [Tour(shot, scene.distance) for shot in Route(scene).shots]
    frames = [(tour, index) for tour in tours for index in range(len(tour))]
    cameras = [tour[index] for tour, index in frames[-limits.VIDEO_SECONDS * video.FPS :]]
    film(scene, path, progress=progress, along=cameras)
