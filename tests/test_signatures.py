"""Notebooks and editors ask for signatures, which evaluates the annotations."""

import inspect

import pytest

from vmem import Scene, SurfelMemory, exports, generators
from vmem.captures import scene_from_capture


@pytest.mark.parametrize(
    ("function", "parameter"),
    [
        (exports.export, "scene"),
        (generators.load, "weights"),
        (scene_from_capture, "capture"),
        (Scene.from_image, "depth"),
        (SurfelMemory.write, "depth"),
    ],
)
def test_a_signature_can_be_read(function, parameter):
    assert parameter in inspect.signature(function).parameters
