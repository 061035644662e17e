"""Measures the explorer at 576×576 with warp: in Chromium, and under eight visitors at once.

python benchmarks/explorer.py             frames a second and delays, in the browser
python benchmarks/explorer.py visitors    eight visitors for two minutes, and a ninth who sends broken things

With --baseline SRC, the same is measured for the package in the folder SRC first, and the ratios are printed.
"""

import argparse
import asyncio
import io
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import psutil
import skimage.data
from PIL import Image, ImageOps
from websockets.asyncio.client import connect
from websockets.sync import client

PHOTO = ImageOps.fit(Image.fromarray(skimage.data.stereo_motorcycle()[0]), (576, 576))

# A frame counts once it has been drawn and the browser has begun the screen refresh that shows it.
# One that is drawn within a refresh is shown by that refresh, and any other by the next.
WATCH = """
window.shown = [];
window.keys = {};
let latest;
const request = requestAnimationFrame;
window.requestAnimationFrame = (callback) => request((time) => {
  callback(time);
  if (!latest) return;
  const spot = `${latest.spot},${latest.pitch.toFixed(3)}`;
  shown.push({ time: performance.now(), spot, unseen: latest.unseen, width: picture.width });
  latest = null;
});
addEventListener("drawn", ({ detail }) => {
  latest = detail;
  requestAnimationFrame(() => {});
}, true);
for (const kind of ["keydown", "keyup"]) addEventListener(kind, (key) => (keys[kind] = key.timeStamp), true);
"""


@contextmanager
def explorer(source, *arguments):
    """The server's process and its owner's link. `source` is the folder of another version, or None."""
    environment = os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {})
    with tempfile.TemporaryDirectory() as folder:
        PHOTO.save(Path(folder, "photo.png"))
        options = "--generator", "warp", "--no-browser", "--port", "0", "--scenes", "scenes"
        command = [sys.executable, "-m", "vmem", "explore", *arguments, *options]
        with psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server, server.stdout.readline().split()[1]
            finally:
                server.send_signal(signal.SIGINT)
                server.communicate()


def cpu(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


class Tab:
    """A page, through the DevTools protocol. Playwright would have Chromium copy out every frame it gets."""

    def __init__(self, socket):
        self._socket = socket

    def call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while "id" not in (answer := json.loads(self._socket.recv())):
            pass
        return answer.get("result", {})

    def evaluate(self, expression):
        return (
            self.call("Runtime.evaluate", expression=expression, returnByValue=True)
            .get("result", {})
            .get("value")
        )

    def wait(self, condition):
        while not self.evaluate(condition):
            time.sleep(0.05)

    def key(self, kind, key):
        self.call(
            "Input.dispatchKeyEvent", type=kind, key=key, code=key if len(key) > 1 else f"Key{key.upper()}"
        )


@contextmanager
def chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = "--headless --no-sandbox --disable-background-networking --disable-extensions --disable-gpu"
        command = ["chromium", *options.split(), "--remote-debugging-port=0", f"--user-data-dir={folder}"]
        with subprocess.Popen([*command, "about:blank"], stderr=subprocess.DEVNULL) as process:
            try:
                while not ((file := Path(folder, "DevToolsActivePort")).exists() and file.read_text()):
                    time.sleep(0.1)
                url = f"http://127.0.0.1:{file.read_text().split()[0]}/json/new"
                with client.connect(
                    httpx.put(url, trust_env=False).json()["webSocketDebuggerUrl"], proxy=None
                ) as socket:
                    tab = Tab(socket)
                    tab.call("Page.enable")
                    tab.call("Page.addScriptToEvaluateOnNewDocument", source=WATCH)
                    size = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
                    tab.call("Emulation.setDeviceMetricsOverride", **size)
                    yield tab
            finally:
                process.terminate()


def hold(page, key, seconds):
    """The frames that moved while a key was held, their delay after its press, and after its release."""
    page.evaluate("shown.splice(0, shown.length - 1)")
    page.key("keyDown", key)
    time.sleep(seconds)
    page.key("keyUp", key)
    time.sleep(0.4)
    page.wait("saved.textContent.endsWith('Saved')")
    shown, keys = page.evaluate("[shown, keys]")
    moved = [now for before, now in pairwise(shown) if now["spot"] != before["spot"]]
    during = [frame for frame in moved if frame["time"] <= keys["keyup"]]
    return {
        "frames": len(during),
        "seconds": (keys["keyup"] - keys["keydown"]) / 1000,
        "first": moved[0]["time"] - keys["keydown"],
        "last": max(moved[-1]["time"] - keys["keyup"], 0),
        "unseen": [frame["unseen"] for frame in during],
        "widths": [frame["width"] for frame in during],
    }


def in_browser(source):
    rates = {}
    with chromium() as page:
        start = time.perf_counter()
        with explorer(source, "photo.png") as (server, link):
            page.call("Page.navigate", url=link)
            shown = time.perf_counter() - start
            page.wait("shown.length && saved.textContent.endsWith('Saved')")
            browser = [child for child in psutil.Process().children(True) if "chrom" in child.name()]
            ready = time.perf_counter() - start
            print(
                f"Page after {shown:.1f} s, ready to walk after {ready:.1f} s ({cpu([server]):.1f} s of CPU)"
            )
            page.key("keyDown", "c")  # through walls, so that every version takes the same route
            taps = [("ArrowLeft", 0.3), ("ArrowRight", 0.3)] * 4
            for ground, holds in {
                "New ground": [("ArrowLeft", 4), ("s", 2), ("d", 2), ("ArrowRight", 1.5), ("r", 1)],
                "Known ground": [("f", 1), ("ArrowLeft", 1.5), ("a", 2), ("w", 2), ("ArrowRight", 4), *taps],
            }.items():
                before = np.array([page.evaluate("views.children.length"), cpu([server]), cpu(browser)])
                runs = [hold(page, key, seconds) for key, seconds in holds]
                views, ours, theirs = [
                    page.evaluate("views.children.length"),
                    cpu([server]),
                    cpu(browser),
                ] - before
                frames, seconds = (sum(run[name] for run in runs) for name in ("frames", "seconds"))
                first, last = ([run[name] for run in runs] for name in ("first", "last"))
                steady = (frames - len(runs)) / (seconds - sum(first) / 1000)
                unseen = np.mean([share for run in runs for share in run["unseen"]])
                rates[ground], width = frames / seconds, np.mean([w for run in runs for w in run["widths"]])
                print(
                    f"{ground}: {rates[ground]:.0f} frames a second ({steady:.0f} once moving), "
                    f"{width:.0f} pixels wide, {views:.0f} new views, "
                    f"{unseen:.1%} of pixels not yet drawn\n"
                    f"  key to frame {np.median(first):.0f} ms (worst {max(first):.0f}), "
                    f"release to last motion {np.median(last):.0f} ms (worst {max(last):.0f})\n"
                    f"  CPU per frame: server {1000 * ours / frames:.0f} ms, "
                    f"browser {1000 * theirs / frames:.0f} ms"
                )
            before = cpu([server, *browser])
            time.sleep(2)
            print(f"Standing still: {(cpu([server, *browser]) - before) / 2:.1%} of a core")
    return rates


class Visitor:
    """Walks at random through a photo with a tint of its own, which every frame that it gets must have."""

    def __init__(self, number, origin):
        self.random, self.origin = random.Random(number), origin
        self.tint = np.array([1 if number >> bit & 1 else -1 for bit in range(3)])
        self.frames = self.foreign = self.columns = self.unseen = 0
        self.views = 2
        self.errors = []

    async def walk(self, seconds, ready):
        tinted = np.asarray(PHOTO) // 3 + np.where(self.tint > 0, 165, 0).astype(np.uint8)
        Image.fromarray(tinted).save(file := io.BytesIO(), "JPEG")
        async with arrive(self.origin) as (http, socket):
            (await upload(http, file.getvalue())).raise_for_status()
            await socket.send('{"type": "go", "text": "left 10"}')
            async for data in socket:  # until the first view is there, which costs more than the rest
                if isinstance(data, bytes):
                    await socket.send('{"type": "seen"}')
                elif len(json.loads(data).get("stamps", ())) > 1:
                    break
            await ready.wait()
            await socket.send('{"type": "steer", "turn": 0.1}')
            clock = change = time.monotonic()
            end = clock + seconds
            async for data in socket:
                if isinstance(data, str):
                    message = json.loads(data)
                    self.views = len(message["stamps"]) if "stamps" in message else self.views
                    self.errors += [message["text"]] if message["type"] == "error" else []
                    continue
                header = json.loads(data[4 : (split := 4 + int.from_bytes(data[:4], "little"))])
                if header["type"] == "frame":
                    self.unseen += header["unseen"]
                    self.check(data[split:])
                    if (now := time.monotonic()) > end:
                        return
                    if now >= change:
                        axis, speed = self.random.choice([("turn", 42), ("forward", 0.25), ("strafe", 0.25)])
                        speed, change = speed * self.random.choice([-1, 1]), now + self.random.uniform(1, 4)
                        await socket.send('{"type": "rest"}')
                    await socket.send('{"type": "seen"}')
                    await socket.send(json.dumps({"type": "steer", axis: speed * min(now - clock, 0.25)}))
                    clock = now

    def check(self, jpeg):
        image = Image.open(io.BytesIO(jpeg))
        self.columns += image.width
        image.draft("RGB", (72, 72))
        self.frames += 1
        self.foreign += bool(((np.asarray(image).mean(axis=(0, 1)) - 125) * self.tint < -35).any())


async def upload(http, data):
    response = await http.post("/upload", params={"name": "photo.jpg", "size": len(data)}, content=data)
    return await http.post("/photo", content=data) if response.status_code == 404 else response  # a baseline


@asynccontextmanager
async def arrive(origin):
    async with httpx.AsyncClient(base_url=origin, timeout=300, trust_env=False) as http:
        await http.get("/")
        cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in http.cookies.items())}
        url = origin.replace("http", "ws") + "/socket"
        async with connect(
            url, additional_headers=cookie, proxy=None, max_size=None, max_queue=None
        ) as socket:
            yield http, socket


async def crowd(server, origin, seconds):
    visitors, memory, refusals = [Visitor(number, origin) for number in range(8)], [], set()
    ready = asyncio.Barrier(len(visitors))
    walks = asyncio.gather(*(visitor.walk(seconds, ready) for visitor in visitors))
    async with arrive(origin) as (http, socket):
        while not (await asyncio.wait([walks], timeout=seconds / 12))[0]:
            memory.append(server.memory_info().rss / 1e6)
            refusals.add((await upload(http, b"not a photo")).text)
            await socket.send('{"type": "steer", "turn": "left"}')
            while "text" not in (message := json.loads(await socket.recv())):
                pass
            refusals.add(message["text"])
    await walks
    print("Frames a second:", *(f"{visitor.frames / seconds:.1f}" for visitor in visitors))
    print("Pixels wide:", *(visitor.columns // visitor.frames for visitor in visitors))
    print("Not yet drawn:", *(f"{visitor.unseen / visitor.frames:.0%}" for visitor in visitors))
    print("Views:", *(visitor.views for visitor in visitors))
    print("Frames from another's scene:", sum(visitor.foreign for visitor in visitors))
    print("Errors:", [error for visitor in visitors for error in visitor.errors])
    print("The server's memory in MB, over time:", *(f"{size:.0f}" for size in memory))
    print("The ninth was told:", *sorted(refusals), sep="\n  ")
    return {"Eight visitors": np.mean([visitor.frames for visitor in visitors]) / seconds}


def with_visitors(source, seconds):
    with explorer(source) as (server, link):
        return asyncio.run(crowd(server, link.split("/?")[0], seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", nargs="?", choices=["browser", "visitors"], default="browser")
    parser.add_argument("seconds", nargs="?", type=float, default=120)
    parser.add_argument("--baseline", type=Path, metavar="SRC")
    options = parser.parse_args()
    results = []
    for source in [options.baseline, None] if options.baseline else [None]:
        print(f"== {source or 'This version'}", flush=True)
        results.append(
            in_browser(source) if options.mode == "browser" else with_visitors(source, options.seconds)
        )
    for name, before in results[0].items() if options.baseline else ():
        print(f"{name}: {results[1][name] / before:.2f} times the baseline's frames a second")
