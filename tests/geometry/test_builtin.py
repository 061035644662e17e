import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from skimage.data import stereo_motorcycle
from transformers import Dinov2Config, Dinov2Model

from vmem import geometry, synthetic
from vmem.camera import Camera
from vmem.errors import VMemError
from vmem.geometry import SKY, dinov2, head


@pytest.fixture(scope="module")
def estimate():
    estimator = geometry.load("builtin")[0]
    return lambda image, camera: estimator([], [image], [camera])[0]


def test_the_table_and_alignment_need_no_torch():
    code = "import sys, vmem.geometry.align, vmem.models.weights; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(VMemError, match="did you mean 'builtin'"):
        geometry.load("bultin")


def test_the_backbone_equals_that_of_transformers(tmp_path):
    torch.manual_seed(0)
    model = Dinov2Model(
        Dinov2Config(hidden_size=128, num_hidden_layers=3, num_attention_heads=2, image_size=70)
    )
    pixels = torch.randn(2, 3, 42, 98)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        states = model.eval()(pixels, output_hidden_states=True).hidden_states
        expected = torch.cat([model.layernorm(states[layer])[:, 1:] for layer in (1, 3)], -1)
    model.save_pretrained(tmp_path)
    ours = dinov2.Dinov2(dinov2.load_file(tmp_path / "model.safetensors"))(pixels, (1, 3))
    torch.testing.assert_close(ours, expected.unflatten(1, (3, 7)), atol=1e-4, rtol=1e-4)


def test_the_head_is_small():
    assert head.WEIGHTS.stat().st_size <= 5e6


@pytest.fixture(scope="module")
def motorcycle(estimate):
    """Estimates under the calibrated and the default lens, and the truth, for a scene never trained on."""
    image, _, disparity = stereo_motorcycle()
    known, focal, size = np.isfinite(disparity), 994.978, image.shape[1::-1]
    calibrated = Camera(np.eye(4), [[focal, 0, 311.193], [0, focal, 254.877], [0, 0, 1]], *size)
    return {
        "calibrated": estimate(image, calibrated)[known],
        "default": estimate(image, Camera.from_fov(*size))[known],
        "truth": focal * 0.193001 / (disparity[known] + 31.086),
    }


def test_the_shape_of_an_unseen_real_scene(motorcycle):
    depth, truth = motorcycle["calibrated"], motorcycle["truth"]
    assert np.abs(depth * np.median(truth) / np.median(depth) / truth - 1).mean() <= 0.09


@pytest.mark.parametrize("lens", ["default", "calibrated"])
def test_the_size_of_an_unseen_real_scene(motorcycle, lens):
    assert 1 / 1.5 <= np.median(motorcycle[lens]) / np.median(motorcycle["truth"]) <= 1.5


def test_sky_is_far_and_the_rest_is_not(estimate):
    world, camera = synthetic.outdoor(np.random.default_rng(20), 400, 300)
    image, truth = world.render(camera)
    depth = estimate(image, camera)
    assert (truth == SKY).mean() > 0.1
    assert (depth[truth == SKY] == SKY).mean() > 0.9 and (depth[truth < 50] < SKY).mean() > 0.97


def test_any_shape_works_and_threads_agree(estimate):
    images = [
        np.random.default_rng(0).integers(0, 256, (*s, 3), np.uint8) for s in ((1, 1), (3, 500), (301, 77))
    ]

    def run(image):
        return estimate(image, Camera.from_fov(*image.shape[1::-1]))

    with ThreadPoolExecutor(3) as pool:
        depths = list(pool.map(run, images))
    for image, depth in zip(images, depths, strict=True):
        assert depth.shape == image.shape[:2] and depth.dtype == np.float32
        assert depth.min() > 0 and depth.max() <= SKY
    np.testing.assert_array_equal(run(images[-1]), depths[-1])
