"""The page in real Chromium. Every test fails on an error in its console or a request to another site."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from base64 import b64decode, b64encode

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from worlds import motorcycle, psnr

from vmem import Scene
from vmem.cli import run
from vmem.formats.video import write_video
from vmem.progress import report

WATCH = """
window.sockets = [];
window.WebSocket = class extends WebSocket { constructor(url) { super(url); sockets.push(this); } };
addEventListener("drawn", ({ detail }) => (window.drawn = detail), true);
"""
HAND_OVER = """([kind, contents]) => {
  const files = new DataTransfer();
  for (const [name, data] of Object.entries(contents)) {
    files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  }
  const options = { dataTransfer: files, clipboardData: files, bubbles: true, cancelable: true };
  document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""
PATIENCE = 120_000  # milliseconds, which only a first run needs, while Numba compiles
expect.set_options(PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    contexts, faults = [], []

    def visit(url, **options):
        contexts.append(
            context := browser.new_context(**{"viewport": {"width": 1000, "height": 700}} | options)
        )
        context.set_default_timeout(PATIENCE)
        context.add_init_script(WATCH)
        page, origin = context.new_page(), re.match("http://[^/]+", url)[0]
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(url)
        return page

    visit.faults = faults
    yield visit
    for context in contexts:
        context.close()
    assert not faults


def hand_over(page, data, kind="drop", name="bike.jpg"):
    expect(page.locator("#choose")).to_be_visible()
    files = data if isinstance(data, dict) else {name: data}
    page.evaluate(HAND_OVER, [kind, {name: b64encode(data).decode() for name, data in files.items()}])


def wait(page, condition):
    page.wait_for_function(f"() => window.drawn && {condition}")


def settle(page, condition="true"):
    """Waits for the camera to rest where `condition` holds, and for its picture to be whole and saved."""
    wait(page, f"!drawn.moving && drawn.unseen < 0.003 && {condition}")
    expect(page.locator("#saved")).to_contain_text("Saved")
    return picture(page)


def picture(page):
    url = page.evaluate("picture.toDataURL()")
    return np.array(Image.open(io.BytesIO(b64decode(url.split(",")[1]))).convert("RGB"))


def hold(page, key, until):
    page.keyboard.down(key)
    wait(page, until)
    page.keyboard.up(key)
    return settle(page)


def type_moves(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def test_drop_walk_turn_away_and_back_undo_reload_and_download(serve, visit, photo):
    site = serve(size=160)
    page = visit(site.url)
    hand_over(page, photo)
    start = settle(page)
    assert (
        psnr(start, np.array(Image.fromarray(motorcycle()[0]).resize(start.shape[1::-1], Image.LANCZOS))) > 24
    )

    ahead = hold(page, "w", "drawn.spot[1] > 0.08")
    assert psnr(ahead, start) < 20
    views = page.locator("#views button")
    type_moves(page, "left 95")
    away = settle(page, "drawn.spot[2] < -1.65")
    assert psnr(away, ahead) < 18 and away.std() > 5
    expect(page.locator("#shares .new dd")).to_have_text("100%")
    type_moves(page, "right 95")
    assert psnr(settle(page, "drawn.spot[2] > -0.001"), ahead) > 28
    expect(page.locator("#shares .remembered dd")).to_have_text(re.compile(r"^(9\d|100)%"))
    expect(page.locator("#used .retrieved")).to_have_count(4)
    wait(page, "[...used.querySelectorAll('img')].every((image) => image.naturalWidth)")
    wait(page, "ground.getContext('2d').getImageData(0, 0, 999, 999).data.filter(Boolean).length > 2000")

    count = views.count()
    page.get_by_role("button", name="Undo").click()
    assert psnr(settle(page, "drawn.spot[2] < -1.65"), away) > 45
    expect(views).to_have_count(count - 10)
    expect(page.locator("#counts")).to_contain_text(f"{count - 10} views")
    expect(page.locator("#views [aria-current]")).to_have_text(str(count - 11))
    page.locator("#views").hover()
    page.mouse.wheel(0, -2000)
    wait(page, "views.scrollLeft === 0 && views.scrollWidth > views.clientWidth")
    page.reload()
    assert psnr(settle(page), away) > 45

    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Video of the walk").click()
    assert download.value.suggested_filename == "bike.mp4"
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(download.value.path()).decode(video=0)]
    assert psnr(frames[0], start) > 25 and psnr(frames[-1], away) > 25


def test_everything_works_from_the_keyboard(site, visit, photo):
    page = visit(site.url)
    with page.expect_file_chooser() as chooser:
        expect(page.locator("#choose")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files({"name": "bike.jpg", "mimeType": "image/jpeg", "buffer": photo})
    start = settle(page)
    turned = hold(page, "ArrowRight", "drawn.spot[2] > 0.5")
    stamp = page.locator("#views [aria-current]").get_attribute("data-stamp")
    page.keyboard.press("n")
    expect(page.locator(f"#views [data-stamp='{stamp}']")).to_have_count(0)
    assert psnr(settle(page), turned) < 40

    count = page.locator("#views button").count()
    tab_to(page, "#views button")
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    assert psnr(settle(page, "drawn.spot[2] === 0"), start) > 45
    expect(page.locator("#views button")).to_have_count(count)
    tab_to(page, "#strategies input")
    page.keyboard.press("z")
    settle(page, "drawn.spot[2] > 0.5")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#strategy")).to_contain_text("latest views")

    tab_to(page, "#export")
    page.keyboard.press("Enter")
    tab_to(page, "#formats button:nth-child(2)")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == "bike-scene.zip"
    tab_to(page, "#home")
    page.keyboard.press("Enter")
    expect(page.locator("#choose")).to_be_focused()
    tab_to(page, "#scenes .open")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Temporal")).to_be_checked()
    expect(page.locator("#views button")).to_have_count(count)


def test_a_phone_drags_and_walks_by_touch(site, visit, photo):
    page = visit(site.url, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    hand_over(page, photo, "paste")
    settle(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#picture").bounding_box()["height"] > 740 / 2
    expect(page.locator("#hint .for-touch")).to_be_visible()
    page.fill("#moves", "xyzzy")
    page.get_by_label("Go").tap()
    expect(page.get_by_label("Dismiss")).to_be_in_viewport(ratio=1)
    page.get_by_label("Dismiss").tap()
    page.get_by_role("button", name="Help").tap()
    expect(page.get_by_text("Hold an arrow")).to_be_visible()
    page.get_by_role("button", name="Close").tap()
    screen = page.context.new_cdp_session(page)

    def touch(kind, *points):
        points = [{"x": x, "y": y} for x, y in points]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    touch("Start", (280, 150))
    for x in range(260, 100, -20):
        touch("Move", (x, 150))
    touch("End")
    settle(page, "drawn.spot[2] > 0.2")
    box = page.get_by_label("Forward").bounding_box()
    touch("Start", (box["x"] + 20, box["y"] + 20))
    wait(page, "drawn.spot[1] > 0.03")
    touch("End")
    settle(page)
    for condition in "drawn.spot[1] === 0 && drawn.spot[2] > 0.2", "drawn.spot[2] === 0":
        page.get_by_label("Undo").tap()
        settle(page, condition)


def test_walls_typos_and_other_keyboards_spoil_nothing(site, visit, photo):
    page = visit(site.url)
    hand_over(page, photo)
    settle(page)
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(301, 300)
    page.mouse.up()
    page.keyboard.press("h")
    page.keyboard.press("t")
    for line in "left 30", "zom":
        page.keyboard.type(f"{line}\n")
    expect(page.locator("#moves")).to_have_value("zom")
    page.keyboard.type("zoom")
    expect(page.locator("#moves")).to_have_value("zoom")
    turned = settle(page, "drawn.spot[2] < -0.52")

    page.keyboard.press("Escape")
    keyboard = page.context.new_cdp_session(page)
    for kind in "keyDown", "keyUp":  # the undo key, as it is on a French keyboard
        keyboard.send("Input.dispatchKeyEvent", {"type": kind, "code": "KeyZ", "key": "w"})
    settle(page, "drawn.spot[2] === 0")
    expect(page.locator("kbd[data-code=KeyZ]")).to_have_text("W")
    expect(page.get_by_label("Undo")).to_be_disabled()
    page.keyboard.press("Control+Shift+z")
    assert psnr(settle(page, "drawn.spot[2] < -0.52"), turned) > 45

    page.keyboard.press("z")
    page.keyboard.down("Shift")
    page.keyboard.down("w")
    expect(page.locator("#blocked")).to_be_visible()
    page.keyboard.up("w")
    assert 0.3 < page.evaluate("drawn.spot[1]") < 1.2
    page.keyboard.press("c")
    expect(page.get_by_label("Walls")).to_have_attribute("aria-pressed", "false")
    page.keyboard.down("w")
    wait(page, "drawn.spot[1] > 1.4")


def test_a_slow_painter_takes_prompts_and_can_be_cancelled_redrawn_undone_and_resumed(serve, visit, photo):
    gate, prompts, markup = threading.Event(), [], "<i>a door</i>"

    def painter(image, holes, camera, prompt, seed):
        while not gate.wait(0.02):
            report(0.5)
        prompts.append(prompt)
        return np.where(
            holes[..., None], np.random.default_rng(seed).integers(0, 256, image.shape, np.uint8), image
        )

    site = serve(generator="outpaint", painter=painter)
    page = visit(f"{site.url}/?key={site.access.key}")
    page.fill("#scene-prompt", "<b>a garage</b>")
    hand_over(page, photo)
    settle(page)
    expect(page.locator("#prompt")).to_have_attribute("placeholder", "Paint next: <b>a garage</b>")
    type_moves(page, "left 30")
    wait(page, "!drawn.moving && drawn.unseen > 0.4 && document.getElementById('task-share').value > 0")
    page.evaluate("sockets[0].close(); drawn = null")
    wait(page, "drawn.spot[2] < -0.52")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#task")).to_be_hidden()
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#views button")).to_have_count(1)

    gate.set()
    page.get_by_label("Undo").click()
    type_moves(page, f'left 40 "{markup}"')
    first = settle(page, "drawn.spot[2] < -0.69")
    assert set(prompts) == {markup}
    page.fill("#prompt", "a window")
    stamp = page.locator("#views button").last.get_attribute("data-stamp")
    page.get_by_label("Redraw").click()
    expect(page.locator(f"[data-stamp='{stamp}']")).to_have_count(0)
    assert prompts[-1] == "a window"

    page.close()
    site.stop()
    site = serve(generator="outpaint", painter=painter)
    page = visit(f"{site.url}/?key={site.access.key}")
    assert psnr(settle(page), first) < 35
    stamp = page.locator("#views button").last.get_attribute("data-stamp")
    page.get_by_label("Undo").click()
    expect(page.locator(f"[data-stamp='{stamp}']")).to_have_count(0)
    assert psnr(settle(page), first) > 45
    type_moves(page, "left 60")
    settle(page, "drawn.spot[2] < -1.74")
    assert prompts[-1] == "<b>a garage</b>"


def test_breaks_other_tabs_and_the_back_button(serve, visit, photo):
    site = serve(names=["studio.example"])
    page = visit(f"{site.url}/?token={site.access.token}")
    hand_over(page, photo)
    settle(page)
    page.evaluate("sockets[0].close(); moves.value = 'left 20'; typed.requestSubmit()")
    settle(page, "drawn.spot[2] < -0.34")

    page.evaluate("moves.value = 'xyzzy'; typed.requestSubmit()")
    expect(page.locator("#error")).to_be_visible()
    page.go_back()
    expect(page.locator("#choose")).to_be_visible()
    expect(page.locator("#error")).to_be_hidden()
    assert not page.evaluate("ground.getContext('2d').getImageData(0, 0, 999, 999).data.some(Boolean)")
    page.go_forward()
    expect(page.locator("#views button")).to_have_count(3)

    page.evaluate("new WebSocket(sockets[0].url)")  # as another tab would
    expect(page.locator("#offline")).to_contain_text("another tab")
    expect(page.locator("#walk")).to_have_attribute("inert", "")
    page.context.clear_cookies(name=f"{site.access.cookie}-token")
    page.get_by_role("button", name="Continue here").click()
    expect(page.locator("#offline")).to_contain_text("Open the whole link")
    visit.faults[:] = [fault for fault in visit.faults if "403" not in fault]


def test_several_photos_a_video_and_a_panorama_can_be_dropped(site, visit, photo, tmp_path):
    def encoded(image):
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    left, right = (motorcycle()[0][::2, start : start + 700 : 2] for start in (0, 30))  # a small turn
    page, views = visit(site.url), "#views button"
    hand_over(page, {"a.png": encoded(left), "b.png": encoded(right), "blank.png": encoded(0 * left)})
    expect(page.locator("#note")).to_contain_text(re.compile(r"(?<!/)blank\.png"))
    expect(page.locator("#note")).not_to_contain_text("b.png")

    page.get_by_role("button", name="Scenes").click()
    write_video(tmp_path / "still.mp4", [left] * 3)
    hand_over(page, (tmp_path / "still.mp4").read_bytes(), name="still.mp4")
    expect(page.locator("#name")).to_have_text("still")

    page.get_by_role("button", name="Scenes").click()
    page.select_option("#panorama", "Yes")
    hand_over(page, encoded(left[:128, :256]), name="round.png")
    expect(page.locator("#name")).to_have_text("round")
    assert page.locator(views).count() > 5


def test_names_and_typed_text_stay_text(site, visit, photo):
    page, markup = visit(site.url), "<img src=x onerror=alert(1)>"
    hand_over(page, b"not a photo")
    expect(page.get_by_role("alert")).to_contain_text("bike.jpg")
    expect(page.get_by_role("alert")).not_to_contain_text("vmem-upload")
    assert "400" in visit.faults.pop()
    hand_over(page, photo, name=f"{markup}.jpg")
    expect(page.locator("#name")).to_have_text(markup)
    type_moves(page, "<b>left</b> 3")
    expect(page.get_by_role("alert")).to_contain_text("<b>left</b>")
    expect(page.locator("#moves")).to_have_value("<b>left</b> 3")
    page.get_by_role("button", name="Scenes").click()
    expect(page.locator("#scenes strong")).to_have_text(markup)
    page.on("dialog", lambda dialog: dialog.accept("<b>shed</b>"))
    page.get_by_label("Rename").click()
    expect(page.locator("#scenes strong")).to_have_text("<b>shed</b>")
    expect(page.locator("#scenes .open")).to_contain_text(re.compile(r"\d:\d\d"))
    page.get_by_label("Delete").click()
    expect(page.locator("#library")).to_be_hidden()


def test_the_command_opens_its_photo_saves_when_it_is_stopped_and_carries_on(
    visit, photo, tmp_path, monkeypatch
):
    (tmp_path / "bike.jpg").write_bytes(photo)
    np.save(tmp_path / "depth.npy", motorcycle()[2])
    options = "--depth depth.npy --generator warp --size 96 --no-browser --port 0 --scenes scenes"
    command = [sys.executable, "-m", "vmem", "explore", "bike.jpg", *options.split()]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            page = visit(server.stdout.readline().split()[1])
            expect(page.locator("#name")).to_have_text("bike")
            assert "key" not in page.url
            hold(page, "ArrowLeft", "drawn.spot[2] < -0.2")
            count = page.locator("#views button").count()
            page.close()
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)
        finally:
            server.kill()
    [folder] = tmp_path.glob("scenes/*/*/scene")
    assert len(Scene.open(folder).views) == count > 1

    started = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vmem.explorer.app.create_app", lambda *arguments: started.append(arguments[-1]))
    monkeypatch.setattr("vmem.cli.explore._compile", lambda: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *arguments: None)
    for more in [], ["--new"], ["--seed", "1"]:
        assert run([*command[3:], *more]) == 0
    assert [len(source.make(print).views) for source in started] == [count, 1, 1]
