"""The generator, with painters and estimators that know the world."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from vmem import Camera, Scene, VMemError
from vmem.generators.outpaint.space import Space
from vmem.generators.pipeline import reproject
from vmem.geometry import SKY
from vmem.progress import report
from vmem.synthetic import houses
from vmem.synthetic.world import placed
from vmem.view import Frame, View

HOUSE = houses.house(0)


class Rig:
    """A scene in a house. Its painter passes the truth through `spoil`, and its estimator has no scale."""

    def __init__(self, spoil=lambda truth, seed: truth, shape=(64, 48), pitch=-0.1):
        self.spoil, self.calls, self.depths = spoil, [], 0
        camera = Camera.from_fov(*shape).at(placed((2, -1.5, 2), 0.4, pitch))
        image, depth = HOUSE.render(camera)
        self.scene = Scene.from_image(image, depth, camera, geometry=self.estimate, painter=self.paint)

    def paint(self, image, holes, camera, prompt, seed):
        self.calls.append((holes, prompt))
        report(0.5)
        return self.spoil(HOUSE.render(camera)[0], seed)

    def estimate(self, references, images, cameras):
        self.depths += 1
        return [HOUSE.render(camera)[1] * 2.0 ** (self.depths % 3 - 1) for camera in cameras]


def noise(truth, seed):
    return np.random.default_rng(seed).integers(0, 256, truth.shape, np.uint8)


def same(views, others):
    return np.array_equal([view.image for view in views], [view.image for view in others])


@pytest.mark.parametrize(
    ("moves", "shape", "pitch"),
    [(["left 360"], (64, 48), -0.1), (["right 10"] * 36, (80, 45), -0.35), (["left 90"] * 4, (48, 64), 0)],
)
def test_a_turn_takes_few_paintings_and_shows_the_truth_and_the_next_takes_none(moves, shape, pitch):
    rig, errors = Rig(shape=shape, pitch=pitch), []
    for view in [view for move in moves for view in rig.scene.move(move)]:
        image, depth = HOUSE.render(view.camera)
        assert np.median(np.abs(view.depth / depth - 1)) < 0.03
        errors.append(uniform_filter(view.image.astype(float) - image, (5, 5, 0)))
    assert np.abs(errors).mean() < 4, "the renderer's jagged edges alone give about 2.5"
    assert np.abs(np.median(errors, axis=(1, 2))).max() < 2, "colours do not drift"
    count, last = len(rig.calls), rig.calls[-1][0]
    assert count <= 14 and rig.depths == count
    assert not last[len(last) // 2, [0, -1]].any(), "the last painting meets both its neighbours"
    rig.scene.move("left 5, left 360")
    assert len(rig.calls) == count


def test_sky_stays_at_its_marker_all_round():
    def estimate(references, images, cameras):
        return [np.where(cameras[0].rays()[..., 1] < 0, SKY, 3.0)]

    camera = Camera.from_fov(32, 24)
    photo = np.full((24, 32, 3), 99, np.uint8)
    scene = Scene.from_image(photo, camera=camera, geometry=estimate, painter=lambda image, *_: image)
    assert all((view.depth[:10] == SKY).all() for view in scene.move("left 180"))


def test_known_pixels_never_pass_through_the_painter():
    clean, noisy = (Rig(spoil).scene.move("left 10")[0].image for spoil in (lambda truth, _: truth, noise))
    assert np.array_equal(clean[4:-4, 16:], noisy[4:-4, 16:]) and not np.array_equal(clean, noisy)


def test_a_painter_that_shifts_colours_leaves_no_step():
    clean = Rig().scene.move("left 90")
    tinted = Rig(lambda truth, _: np.clip(truth + np.array([14, 0, -9]), 0, 255).astype(np.uint8))
    for view, other in zip(tinted.scene.move("left 90"), clean, strict=True):
        assert np.abs(view.image.astype(int) - other.image).mean() < 1


def test_slivers_are_not_painted():
    rig = Rig(shape=(128, 96))
    [view] = rig.scene.move("strafe left 0.02")
    assert view.depth.all() and not rig.calls


def test_a_painting_serves_later_moves_and_a_reopened_scene_but_not_another_seed_or_prompt(tmp_path):
    rig = Rig(noise)
    rig.scene.move("left 10")
    rig.scene.save(tmp_path)
    first = rig.scene.move("left 10")
    assert same(first, Scene.open(tmp_path, geometry=rig.estimate, painter=rig.paint).move("left 10"))
    assert len(rig.calls) == 1
    for options in {"seed": 1}, {"prompt": "a door"}:
        rig.scene.undo()
        assert not same(first, rig.scene.move("left 10", **options))
    assert [prompt for _, prompt in rig.calls] == ["", "", "a door"]
    with pytest.raises(VMemError, match="painter"):
        Scene.open(tmp_path, geometry=rig.estimate).move("left 90")


def test_progress_only_grows_and_a_cancelled_move_comes_out_the_same_next_time():
    scene, shares = Rig(noise).scene, []
    cameras = scene.plan("left 80")
    views = scene.generate(cameras, progress=lambda done, total: shares.append(done))
    assert shares == sorted(shares) and any(share % 1 for share in shares) and shares[-1] == 8
    scene.undo()
    with pytest.raises(ZeroDivisionError):
        scene.generate(cameras, progress=lambda done, total: 1 / (done < 4.1))
    assert len(scene.views) == 1 and same(views, scene.generate(cameras))


def test_a_blanked_painting_is_tried_again_and_never_stored():
    rig = Rig(lambda truth, _: truth * (len(rig.calls) == 2))
    assert same(rig.scene.move("left 10"), Rig().scene.move("left 10"))
    with pytest.raises(VMemError, match="safety filter"):
        rig.scene.move("right 60")
    assert len(rig.scene.views) == 2


@pytest.mark.parametrize(
    "spoil", [lambda truth, _: None, lambda truth, _: truth[1:], lambda truth, _: truth / 255]
)
def test_a_painter_must_return_an_image(spoil):
    with pytest.raises(VMemError, match="the painter must return"):
        Rig(spoil).scene.move("left 10")


def test_a_room_does_not_show_through_the_back_of_its_wall():
    rig = Rig(pitch=0)
    rig.scene.move("left 360")
    next_door = rig.scene.views[0].camera.at(placed((0.8, -1.5, 6), np.pi))
    [view] = rig.scene.generate([next_door])
    assert np.quantile(np.abs(view.depth / HOUSE.render(next_door)[1] - 1), 0.8) < 0.3, "it is twice as far"


@pytest.mark.parametrize("is_attested", [False, True])
def test_a_wall_goes_on_where_nobody_looked_but_not_through_a_gap_that_was_seen(is_attested):
    lens, blank = Camera.from_fov(48, 36), np.zeros((36, 48, 3), np.uint8)

    def view(index, place, depth):
        return View.of(index, lens.at(placed(place)), Frame(blank, np.full((36, 48), depth)), [0])

    wall, room = view(1, (-2.2, 0, 0), 2.0), view(2, (0, 0, 2.5), 3.0)
    views = [wall, room, *[view(3, (0, 0, -3), 8.5)] * is_attested]
    canvas, views = reproject(views, lens)
    assert not canvas.holes[12:24, 18:30].any()
    Space(views, lens).hide(canvas)
    assert canvas.holes[12:24, 18:30].mean() == (not is_attested)


def test_a_wall_that_is_painted_round_the_photo_does_not_take_its_place():
    def near_frame(references, images, cameras):
        is_painted = (images[0] == (255, 0, 255)).all(axis=-1)
        return [np.where(is_painted, 0.2, 5.0)]

    photo = noise(np.zeros((48, 64, 3)), 0)
    scene = Scene.from_image(
        photo,
        np.full((48, 64), 4.0),
        geometry=near_frame,
        size=48,
        painter=lambda image, holes, *_: np.where(holes[..., None], np.uint8([255, 0, 255]), image),
    )
    view = scene.generate(scene.plan("back 1")[-1:])[0]
    assert not (view.image[7:-7, 9:-9] == (255, 0, 255)).all(axis=-1).any()


def test_a_surface_that_is_walked_into_is_painted_anew_but_one_that_is_approached_is_not():
    rig = Rig(pitch=0)
    photo = rig.scene.views[0].camera
    wall = Frame(noise(np.zeros((*photo.shape, 3)), 0), np.full(photo.shape, 1.0))
    scene = Scene.from_image(wall.image, wall.depth, photo, geometry=rig.estimate, painter=rig.paint)
    scene.move("forward 0.7")
    assert not rig.calls
    [view] = scene.move("forward 0.2")
    assert np.abs(view.image.astype(int) - HOUSE.render(view.camera)[0]).mean() < 5


def test_painted_depth_stays_out_of_space_that_was_seen_to_be_empty():
    camera = Camera.from_fov(32, 24)
    wall = View.of(0, camera, Frame(np.zeros((24, 32, 3), np.uint8), np.full((24, 32), 5.0)))
    aside = camera.at(placed((-3, 0, 3), np.pi / 2))
    depth = Space([wall], aside).allowed(np.full((24, 32), 3.0), np.ones((24, 32), bool))
    pixels, z = camera.project(aside.unproject(depth))
    assert not (((pixels > 0) & (pixels < (32, 24))).all(axis=-1) & (z < 4.8)).any()
    assert depth.max() < 6.5
