"""Matches on surfaces that have nothing but outlines."""

import cv2
import numpy as np
import pytest

from vmem import Camera
from vmem.captures import matching
from vmem.captures.placing import _tie, _tie_by_flow
from vmem.captures.stations import PIXELS, Station, working_size

CAMERA = Camera.from_fov(192, 144)


def station(path, grey):
    made = Station(path, CAMERA, np.dstack([grey] * 3), np.full(CAMERA.shape, 2.0))
    matching.describe(made)
    return made


def shifted(tmp_path, grey):
    return station(tmp_path / "a", grey[:, 10:202]), station(tmp_path / "b", grey[:, :192])


def blobs():
    lumps = cv2.resize(np.random.default_rng(0).random((9, 12)), (202, 144), interpolation=cv2.INTER_CUBIC)
    return np.where(lumps > 0.5, 200, 60).astype(np.uint8)


def test_flow_alone_ties_two_photos_of_plain_shapes(tmp_path):
    first, second = shifted(tmp_path, blobs())
    start, end = matching.by_flow(first, second)
    np.testing.assert_allclose(np.median(end - start, axis=0), (10, 0), atol=0.5)
    moved = CAMERA.at(_tie_by_flow(first, second).relative).project(np.array([[0, 0, 2.0]]))[0]
    np.testing.assert_allclose(moved, [(106, 72)], atol=0.5)


@pytest.mark.parametrize("is_striped", [False, True])
def test_straight_edges_alone_prove_no_overlap(tmp_path, is_striped):
    pair = shifted(tmp_path, blobs()[[70] * 144] if is_striped else blobs())
    start = pair[0].kept("landmarks")[:, :2] + 0.5
    assert (_tie(pair, (start, start + np.array([10, 0]))) is None) == is_striped


def test_many_photos_are_worked_on_in_fewer_pixels():
    pixels = [np.prod(working_size(1920, 1080, count)) for count in (1, 50, 150, 300)]
    assert pixels[0] == pixels[1] == pytest.approx(PIXELS, rel=0.01)
    assert PIXELS / 2 < pixels[2] == pixels[3] < pixels[1]
