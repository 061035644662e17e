import json
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from vmem import Scene, store
from vmem.cli import run
from vmem.generators.warp import Warp
from vmem.store import autosave

RENDER = ["render", "photo.png", "--depth", "depth.npy", "--size", "48", "--generator", "warp", "--fps", "10"]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    """A working folder with a photo, its depth and an earlier video."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    image = Image.fromarray(noise).resize((65, 48), Image.Resampling.BICUBIC)
    image.save("photo.png")
    np.save("depth.npy", np.full((48, 65), 2.0))
    np.save("tall.npy", np.full((32, 24), 2.0))
    Path("empty").mkdir()
    Path("tour.mp4").write_text("earlier")
    return np.array(image)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vmem", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "render" in result.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "torch", "av", "PIL", "scipy"}


def test_version(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out.startswith("vmem 0.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["render", "missing.jpg"], "missing.jpg: No such file"),
        (["render", "tour.mp4", "-o", "other.mp4"], "not a JPEG"),
        (["render"], "INPUT"),
        (["photo.png"], "vmem render"),
        ([*RENDER, "--path", "left", "90"], "no input 90; quote"),
        (["rendr"], "'render'"),
        ([*RENDER, "--depth", "tall.npy"], "24×32, but the photo is 65×48"),
        ([*RENDER, "--path", "forwrd 1"], "did you mean 'forward'"),
        ([*RENDER, "--path", "forward 1e9"], "limit"),
        ([*RENDER, "--path", "walk.txt"], "walk.txt: No such file"),
        ([*RENDER, "--path-scale", "-1"], "scale"),
        ([*RENDER, "--scene", "new", "-o", "new/a.mp4"], "a folder to itself"),
        ([*RENDER, "--scene", "tour.mp4", "-o", "a.mp4"], "is a file"),
        (["render", "empty"], "holds no"),
        ([*RENDER, "--size", "big"], "--size"),
        ([*RENDER, "--size", "9:16"], "1080x1920"),
        ([*RENDER, "--size", "65x48"], "even"),
        ([*RENDER, "--size", "0x48"], "from 8"),
        ([*RENDER, "--fps", "0"], "frame rate"),
        ([*RENDER, "--fps", "60", "-o", "a.gif"], "at most 50"),
        ([*RENDER, "--duration", "1e9"], "limit"),
        ([*RENDER, "--duration", "2", "--path", "left 5, wait 2"], "waits for 2 s"),
        ([*RENDER, "--path", "wait 3600, " * 30], "limit"),
        ([*RENDER, "--sise", "9"], "--size"),
        ([*RENDER, "--fov", "200"], "field of view"),
        ([*RENDER, "-o", "tour.avi"], ".mp4"),
        ([*RENDER, "-o", "no/tour.mp4", "--frames", "new"], "no folder"),
        ([*RENDER, "--frames", "tour.mp4"], "not a folder"),
        ([*RENDER, "--frames", "."], "holds the input"),
        ([*RENDER, "--frames", ".."], "holds other files"),
    ],
)
def test_bad_input_gets_one_line_before_the_scene_is_even_imported(arguments, cause, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "vmem.scene", None)
    before = files()
    assert run(arguments) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and files() == before


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [
        ("--generator", "wrap", "warp"),
        ("--geometry", "bultin", "builtin"),
        ("--retrieval", "coverge", "coverage"),
    ],
)
def test_a_misspelt_name_gets_the_right_one(option, typed, meant, capsys):
    assert run([*RENDER, option, typed]) == 1
    assert f"did you mean {meant!r}" in capsys.readouterr().err


def test_render_goes_out_and_back_and_replaces_its_earlier_frames(photo, capsys):
    for path in "left 20, return", "left 5, return":
        assert run([*RENDER, "--path", path, "--frames", "frames"]) == 0
    assert "Generator: warp" in capsys.readouterr().out
    stills = np.array([Image.open(path) for path in sorted(Path("frames").iterdir())])
    with av.open("tour.mp4") as file:
        video = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    assert video.shape == stills.shape and np.abs(video.astype(int) - stills).mean() < 6
    assert np.array_equal(stills[0], photo[:, :64]) and np.array_equal(stills[-1], stills[0])
    assert np.abs(stills[len(stills) // 2].astype(int) - stills[0]).mean() > 10


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left"), 1)])
def test_a_run_that_fails_midway_changes_nothing(error, status, photo, monkeypatch):
    calls = iter(range(1000))

    def preview(scene, camera, after):
        if next(calls) > 10:
            raise error
        return photo

    monkeypatch.setattr("vmem.scene.Scene.preview", preview)
    before = files()
    assert run([*RENDER, "--path", "left 60", "--frames", "frames"]) == status
    assert files() == before


def images(scene):
    return np.array([view.image for view in scene.views])


def test_a_scene_goes_on_as_if_it_had_never_stopped():
    expected = Scene.from_image("photo.png", "depth.npy", size=48, generator="warp", seed=3)
    assert run([*RENDER, "--seed", "3", "--scene", "world", "--path", "left 15, up 0.1"]) == 0
    assert run([*RENDER, "--scene", "world", "--path", "right 10"]) == 0
    assert run(["render", "world", "--path", "back 0.1"]) == 0
    for path in "left 15, up 0.1", "right 10", "back 0.1":
        expected.move(path)
    assert np.array_equal(images(Scene.open("world")), images(expected))

    before = {path: content for path, content in files().items() if "world" in path.parts}
    assert run(["render", "world", "--scene", "copy", "--path", "left 2"]) == 0
    assert run(["render", "world"]) == 0
    assert len(Scene.open("copy").views) == len(expected.views) + 1 and before.items() <= files().items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["render", "other.png", "--scene", "world"], "did not start from other.png"),
        ([*RENDER, "--scene", "world", "--size", "32"], "made with --size 48"),
        ([*RENDER, "--scene", "world", "--k", "2"], "made with --k 4"),
        ([*RENDER, "--scene", "world", "--fov", "80"], "another --fov"),
        ([*RENDER, "--scene", "world", "--depth", "far.npy"], "another --depth"),
        (["render", "world", "--prompt", "a door"], "give a --path"),
        (["render", "world", "--prompt", "a door", "--path", "left 9"], "outpaint"),
        (["render", "world", "--fov", "80"], "its own cameras"),
        (["render", "world", "--scene", "twin"], "already holds a scene"),
        ([*RENDER, "--scene", "papers"], "not a scene"),
    ],
)
def test_scenes_are_never_mixed_or_replaced(arguments, cause, photo, capsys):
    for name in "world", "twin":
        Scene.from_image("photo.png", "depth.npy", size=48, generator="warp").save(name)
        with store.holding(name):  # which leaves its lock file
            pass
    Image.fromarray(photo[::-1]).save("other.png")
    np.save("far.npy", np.full((48, 65), 3.0))
    Path("papers").mkdir()
    Path("papers/thesis.txt").write_text("mine")
    before = files()
    assert run(arguments) == 1
    assert cause in capsys.readouterr().err and files() == before


def test_an_interrupted_path_keeps_the_views_that_were_made(monkeypatch):
    draw, calls = Warp.__call__, iter(range(9))

    def interrupted(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(Warp, "__call__", interrupted)
    assert run([*RENDER, "--scene", "world", "--path", "left 180"]) == 130
    scene = Scene.open("world")
    assert 1 < len(scene.views) < 19
    scene.undo()
    assert len(scene.views) == 1


def test_a_long_path_spills_to_a_temporary_folder_and_gives_the_same_video(monkeypatch):
    save, folders = Scene.save, set()
    assert run([*RENDER, "--path", "left 20", "-o", "held.gif"]) == 0
    monkeypatch.setattr(autosave, "UNSAVED_PIXELS", 5000)
    monkeypatch.setattr(Scene, "save", lambda scene, folder: (folders.add(folder), save(scene, folder)))
    assert run([*RENDER, "--path", "left 20", "-o", "spilt.gif"]) == 0
    [folder] = folders
    assert not folder.exists() and Path("held.gif").read_bytes() == Path("spilt.gif").read_bytes()


def test_the_video_follows_every_pose_of_a_file_but_few_are_generated(capsys):
    Path("walk.txt").write_text("".join(f"{i / 30} {i / 100} 0 0 0 0 0 1\n" for i in range(26)))
    assert run([*RENDER[:8], "--path", "walk.txt", "--path-scale", "2", "--scene", "world"]) == 0
    views = Scene.open("world").views
    assert "26 frames" in capsys.readouterr().out and len(views) <= 4
    assert views[-1].camera.position == pytest.approx((0.5, 0, 0))


def test_a_capture_is_filmed_and_goes_on_from_its_last_photo():
    poses = [[[1, 0, 0, x], [0, -1, 0, 0], [0, 0, -1, 0]] for x in (0, 0.1)]
    frames = [
        {"file_path": "photo.png", "depth_file_path": "depth.npy", "transform_matrix": p} for p in poses
    ]
    Path("transforms.json").write_text(json.dumps({"camera_angle_x": 1, "frames": frames}))
    command = ["render", "transforms.json", "--size", "48", "--generator", "warp", "--scene", "world"]
    assert run(command) == 0 and run([*command, "--path", "forward 0.2"]) == 0
    positions = [view.camera.position for view in Scene.open("world").views]
    np.testing.assert_allclose(positions, [(0, 0, 0), (0.1, 0, 0), (0.1, 0, 0.2)])


def test_the_photo_is_cropped_once_to_what_the_generator_takes(monkeypatch):
    monkeypatch.setattr(Warp, "multiple", 16, raising=False)
    for _ in range(2):
        assert run([*RENDER, "--size", "40", "--path", "left 1", "--scene", "world"]) == 0
    expected = Scene.from_image("photo.png", "depth.npy", size=40, generator="warp").views[0]
    assert np.array_equal(Scene.open("world").views[0].image, expected.image)


def test_no_location_reaches_a_scene_or_a_video(photo):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "N", 2: (51.0, 30.0, 7.0), 28: b"Elm Street"})
    Image.fromarray(photo).save("Elm Street.jpg", exif=exif)
    before = files()
    assert b"Elm Street" in before[Path("Elm Street.jpg")]
    assert (
        run(["render", "Elm Street.jpg", *RENDER[2:], "--path", "left 2", "--scene", "s", "--frames", "f"])
        == 0
    )
    assert not any(b"Elm Street" in content for _, content in files().items() - before.items() if content)


def played(path="tour.mp4"):
    """A video's frames, and its rate."""
    with av.open(path) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        return np.array(frames, int), file.streams.video[0].average_rate


@pytest.mark.parametrize("path", [[], ["--path", "left 20"]])
def test_an_exact_shot_that_loops(path):
    np.save("depth.npy", np.tile(1 / np.linspace(0.1, 1, 48)[:, None], 65))  # a floor, for parallax
    options = ["--duration", "8", "--fps", "24", "--size", "36x64", "--loop", "--frames", "frames", *path]
    assert run([*RENDER, *options]) == 0
    frames, rate = played()
    assert frames.shape == (192, 64, 36, 3) and rate == 24
    stills = np.array([Image.open(path) for path in sorted(Path("frames").iterdir())], int)
    before, seam, after = np.abs(np.diff(stills[[-2, -1, 0, 1]], axis=0)).mean(axis=(1, 2, 3))
    assert 0.7 < seam / before < 1.4 and 0.7 < seam / after < 1.4
    middle = ImageOps.fit(Image.open("photo.png"), (36, 64), Image.Resampling.BICUBIC)
    assert np.abs(stills[0] - middle).mean() < 2


def test_a_nerfstudio_path_sets_the_size_and_rate_unless_told_otherwise():
    poses = [{"camera_to_world": [1, 0, 0, i / 50, 0, -1, 0, 0, 0, 0, -1, 0]} for i in range(12)]
    video = {"render_width": 36, "render_height": 64, "fps": 24, "seconds": 0.5}
    Path("path.json").write_text(json.dumps({"camera_path": poses} | video))
    for options, shape, rate in ([], (12, 64, 36), 24), (["--size", "18", "--fps", "60"], (30, 32, 18), 60):
        assert run([*RENDER[:4], *RENDER[6:8], "--path", "path.json", *options]) == 0
        assert (played()[0].shape[:3], played()[1]) == (shape, rate)


def test_a_saved_scene_keeps_its_waits_and_clock_and_films_in_any_shape():
    angles = np.linspace(0, 2 * np.pi, 31)
    rows = (
        f"{i / 10} {0.08 * np.sin(a)} {0.08 - 0.08 * np.cos(a)} 0 0 0 0 1\n" for i, a in enumerate(angles)
    )
    Path("loop.txt").write_text("".join(rows))
    for path in "loop.txt", "wait 2":
        assert run([*RENDER, "--scene", "world", "--path", path, "--fps", "5"]) == 0
    assert run(["render", "world", "--size", "20x40", "--fps", "10"]) == 0
    assert played()[0].shape == (51, 40, 20, 3)


def test_the_usual_path_gives_the_same_video_each_time(capsys):
    for name in "first.gif", "again.gif", "third.gif":
        assert run([*RENDER, "--scene", "world", "--fps", "3", "-o", name]) == 0
    assert played("first.gif")[0].shape == played("again.gif")[0].shape == played("third.gif")[0].shape


def test_a_comparison_shows_the_place_kept_beside_the_place_rewritten(photo):
    assert run([*RENDER, "--compare", "--fps", "2", "--frames", "frames", "--scene", "world"]) == 0
    stills = np.array([Image.open(path) for path in sorted(Path("frames").iterdir())], int)
    errors = np.abs(stills - np.tile(photo, (1, 2, 1)))
    below_labels = errors[[0, -1], 16:].reshape(2, 32, 2, 65, 3)[..., :64, :].mean(axis=(1, 3, 4))
    assert below_labels[0].max() == below_labels[1, 0] == 0 and below_labels[1, 1] > 10
    assert errors[0, :14, :30].mean() > 30 and Scene.open("world").memory.retrieval == "coverage"


def test_prompts_select_outpaint_and_reach_the_painter_as_typed(monkeypatch, capsys):
    prompts = []

    def painter(image, holes, camera, prompt, seed):
        prompts.append(prompt)
        return image

    monkeypatch.setattr("vmem.generators._painter", lambda *arguments: (painter, "a test's"))
    monkeypatch.setattr("vmem.geometry.load", lambda name="auto": (flat, "flat", "a test's"))
    command = [*RENDER[:6], "--fps", "1", "--path", 'left 40 "A Door, No. #7", right 120']
    for options, usual in ([], ""), (["--prompt", "a Hall"], "a Hall"):
        prompts.clear()
        assert run([*command, *options]) == 0
        assert list(dict.fromkeys(prompts)) == ["A Door, No. #7", usual]
    assert run([*command, "--generator", "warp"]) == 1 and "outpaint" in capsys.readouterr().err


def flat(references, images, cameras):
    return [np.full(camera.shape, 2.0) for camera in cameras]


def test_an_error_stays_one_line_once_triton_is_loaded():
    pytest.importorskip("triton")
    program = "import triton; from vmem.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "nonsense"], capture_output=True, text=True)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
