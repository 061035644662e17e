"""Times what can be done with a scene through each interface, at one size and at ten times as many views.

    python benchmarks/features.py PHOTO [library | command | browser ...]

The baseline is the small scene, so a ratio over 10 means that a feature grows faster than its job.
Captures are timed by captures.py, and walking by explorer.py.
"""

import argparse
import copy
import pickle
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from explorer import explorer
from playwright.sync_api import sync_playwright

from vmem import Scene, SurfelMemory
from vmem.exports import FORMATS, export

VIEWS = 20, 200
LAP = "left 50, forward 0.5, right 130, forward 0.7, left 60, strafe left 0.4, left 100, "


def make(photo, count, folder):
    scene = Scene.from_image(photo, generator="warp")
    scene.generate(scene.plan(LAP * 10 + "left 10")[: count - 1])
    scene.save(folder)


def output(name, folder):
    return folder / (name + "".join(FORMATS[name][:1]))


def library(saved, folder):
    """Like the other two, it gives each feature's name and a call that uses it."""
    yield "open", partial(Scene.open, saved)
    scene = Scene.open(saved)
    for name in FORMATS:
        yield name, partial(export, scene, name, output(name, folder))
    yield "scene", partial(scene.save, folder / "copy")
    yield "contact sheet", scene._repr_png_
    yield "pickle", lambda: pickle.loads(pickle.dumps(scene))
    yield "deepcopy", partial(copy.deepcopy, scene)
    yield "save the memory", partial(scene.memory.save, folder / "memory.npz")
    yield "open the memory", partial(SurfelMemory.open, folder / "memory.npz")
    yield "move", partial(scene.move, "look up 30")
    yield "undo", scene.undo
    yield "redo", scene.redo
    yield "redraw", lambda: scene.redraw(scene.views[-10:-6])


def command(saved, folder):
    def vmem(*words):
        line = [sys.executable, "-m", "vmem", *words]
        return partial(subprocess.run, line, cwd=folder, check=True, capture_output=True)

    for name in FORMATS:
        yield name, vmem("export", saved, "--format", name, "-o", output(name, folder))
    yield "move", vmem("render", saved, "--path", "look up 30")
    yield "compare", vmem("render", saved, "--compare")
    yield "looping GIF", vmem("render", saved, "--path", "orbit 20", "--loop", "-o", "loop.gif")


def browser(saved, folder):
    archive = shutil.make_archive(folder / "upload", "zip", saved)
    with explorer(None) as (_, link), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        page.goto(link)

        def settled(views):
            page.wait_for_function(f"() => views.children.length {views} && /Saved$/.test(saved.textContent)")

        def upload():
            page.set_input_files("#file", archive)
            settled("> 0")

        def download(index):
            page.click("#export")
            with page.expect_download() as expected:
                page.locator("#formats button").nth(index).click()
            expected.value.path()

        def move():
            page.fill("#moves", "look up 30")
            page.press("#moves", "Enter")
            settled(f"> {count}")

        yield "open", upload
        count = page.locator("#views > *").count()
        kinds = "video scene html mesh splat colmap nerfstudio ply panorama glb".split()  # noqa: SIM905
        for index, name in enumerate(kinds):
            yield name, partial(download, index)
        yield "move", move
        yield "undo", lambda: (page.click("#undo"), settled(f"== {count}"))
        yield "redo", lambda: (page.click("#redo"), settled(f"> {count}"))


def timed(interface, saved):
    with TemporaryDirectory() as folder:
        seconds = {}
        for name, use in interface(shutil.copytree(saved, Path(folder, "scene")), Path(folder)):
            start = time.perf_counter()
            use()
            seconds[name] = time.perf_counter() - start
        return seconds


if __name__ == "__main__":
    interfaces = {each.__name__: each for each in (library, command, browser)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo")
    parser.add_argument("interfaces", nargs="*", default=interfaces)
    options = parser.parse_args()
    with TemporaryDirectory() as scenes:
        folders = [Path(scenes, str(count)) for count in VIEWS]
        for count, folder in zip(VIEWS, folders, strict=True):
            make(options.photo, count, folder)
        timed(library, folders[0])  # which compiles the kernels
        for interface in options.interfaces:
            small, large = (timed(interfaces[interface], folder) for folder in folders)
            for name, seconds in small.items():
                ratio = large[name] / seconds
                print(f"{interface:8} {name:16}{seconds:7.2f} s{large[name]:8.2f} s{ratio:7.1f}×", flush=True)
