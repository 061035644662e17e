"""The exported page, opened from a file in Chromium with the network off."""

import io
import os
import shutil
from base64 import b64decode

import numpy as np
import pytest
from exports.scenes import corridor
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from worlds import psnr

from vmem.exports import export, html

NAME = '</title></script><img src=x onerror="document.title=1"> $script & é'
PATIENCE = 60_000  # milliseconds
WALK, PRESS = 0.25, 1 / 60  # distances a second, and the seconds that the shortest press counts for
PICTURE = "document.querySelector('canvas').toDataURL()"


@pytest.fixture(scope="module")
def scene():
    return corridor()[1]


@pytest.fixture
def page(scene, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    export(scene, None, path := tmp_path / "à b.html", name=NAME)
    requests, faults = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 640, "height": 480}, offline=True, has_touch=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(path.as_uri())
        expect(page.locator("#status")).to_be_hidden(timeout=PATIENCE)
        yield page
    assert requests == [path.as_uri()] and not faults


def picture(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    data = b64decode(page.evaluate(PICTURE).partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB").reduce(4))


def test_the_page_shows_the_scene_and_walks_by_tour_mouse_keys_and_touch(page, scene):
    first, last = scene.views[0], scene.views[-1]
    assert page.title() == NAME == page.locator("h1").text_content()
    assert psnr(picture(page), first.image) > 28

    page.keyboard.press("Space")
    page.wait_for_function("() => place.value > place.max - 0.001", timeout=PATIENCE)
    assert psnr(picture(page), last.image) > 28 > psnr(first.image, last.image) + 5

    page.get_by_text("Back to start").click()
    page.mouse.move(100, 200)
    page.mouse.down()
    page.mouse.move(100 + 4 * first.camera.intrinsics[0, 0] * np.radians(20), 200)
    page.mouse.up()
    turned = scene.preview(scene.plan("left 20", [first.camera])[-1])
    assert psnr(picture(page), turned) > 28

    def scores(seconds):
        """Against the view after walking for that long, and against the views a little before and after."""
        lengths = WALK * scene.distance * (seconds + np.array([0, -0.07, 0.07]))
        cameras = (scene.plan(f"left 20, forward {length:.4f}", [first.camera])[-1] for length in lengths)
        drawn = picture(page)
        return [psnr(drawn, scene.preview(camera)) for camera in cameras]

    page.evaluate("() => { window.time = 0; performance.now = () => window.time }")  # Steps go by this clock.
    page.keyboard.down("KeyW")
    page.evaluate("window.time = 100")
    page.keyboard.up("KeyW")
    right, *wrong = scores(0.1 + PRESS)
    assert right > max(27, *wrong)
    for _ in range(6):
        page.get_by_label("Forward").tap()
    right, *wrong = scores(0.1 + 7 * PRESS)
    assert right > max(27, *wrong)


def test_a_page_gives_up_detail_to_stay_within_its_size(scene, tmp_path, monkeypatch):
    export(scene, None, path := tmp_path / "a.html")
    monkeypatch.setattr(html, "MOST_BYTES", limit := int(0.85 * path.stat().st_size))
    export(scene, None, path)
    assert path.stat().st_size <= limit
