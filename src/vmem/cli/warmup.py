"""Compiles the kernels of a first run on two cores, while the models load.

Numba compiles one function at a time in each process. So a second process, which runs this module, draws a
tiny scene and leaves those kernels in Numba's cache. Meanwhile this one compiles the memory's.
"""

import gc
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numba
import numpy as np

import vmem
from vmem.camera import Camera
from vmem.kernels import compiled
from vmem.view import Frame, View

_PACKAGES = ("memory", "rendering", "generators/warp")


@contextmanager
def compiling() -> Iterator[None]:
    """Runs the block, and on a first run has the usual kernels compiled by the time that it ends."""
    if (stamp := _stamp()) and stamp.exists():
        yield
        return
    again = "Later runs skip this." if stamp else "Set NUMBA_CACHE_DIR to a writable folder to do this once."
    print(f"Compiling kernels for this computer, which takes about 10 s. {again}", flush=True)
    if not stamp:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]  # If it fails, this process compiles the rest itself.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
            _remember()
            helper.wait()
        finally:
            helper.kill()
    with suppress(OSError):
        stamp.touch()


def _stamp() -> Path | None:
    """A file in Numba's cache that stands for these kernels having been compiled. None without a cache."""
    if not (folder := compiled()(_stamp).stats.cache_path):
        return None
    root = Path(vmem.__file__).parent
    changed = max(file.stat().st_mtime for package in _PACKAGES for file in (root / package).glob("*.py"))
    versions = f"{sys.version} {numba.__version__} {changed}"
    return Path(folder, f"warmup-{zlib.crc32(versions.encode()):08x}.nbi")


def _sample() -> tuple[View, Camera]:
    """A view of a box on a floor, and a camera that sees behind and beside it."""
    camera = Camera.from_fov(64, 48)
    depth = 1.5 / np.maximum(camera.rays()[..., 1], 0.25)
    depth[20:40, 20:40] = 3
    image = np.random.default_rng(0).integers(0, 256, (*camera.shape, 3), np.uint8)
    pose = np.eye(4)
    pose[0, 3] = 1
    return View.of(0, camera, Frame(image, depth)), camera.at(pose)


def _remember() -> None:
    from vmem.memory import SurfelMemory

    memory, (view, beside) = SurfelMemory(), _sample()
    for camera in (view.camera, beside) * 3:
        memory.write(camera, view.depth)
    memory.read([beside], 2)


def _draw() -> None:
    from vmem.generators.warp import Warp
    from vmem.rendering import preview

    view, beside = _sample()
    preview.finished(preview.draw(beside, [(view, 1.0)], lambda cameras: [])[0])
    [frame] = Warp()([view], [beside], 0)
    Warp()([view, View.of(1, beside, frame)], [view.camera.cropped(-32, 0, 64, 48)], 0)


if __name__ == "__main__":
    gc.disable()  # Compiling makes many objects, and this process is short-lived.
    _draw()
    os._exit(0)  # without tidying the compiler's objects away
