"""Every vector of the specification, in float32, at its stated tolerance."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from seva import vectors
from seva.vectors import FULL, SMALL, cases, each_case, error, given

from vmem import Camera
from vmem.generators.seva import cameras, conditioning, embedder, inference, sampler, schedule
from vmem.generators.seva.network import WITHOUT_EFFECT
from vmem.generators.seva.variants import VARIANTS

TOLERANCE = 3e-5


@pytest.mark.parametrize("architecture", [SMALL, FULL], ids=["small", "full"])
def test_keys_and_shapes_are_the_published_ones(architecture):
    published = vectors.published_shapes(architecture)
    used = {key: shape for key, shape in published.items() if not WITHOUT_EFFECT.search(key)}
    assert {key: value.shape for key, value in vectors.empty(architecture).state_dict().items()} == used
    assert len(published) - len(used) == 128


def check_network(network, case, device):
    seed, size, mask = case["seed"], case["latent_size"], torch.tensor(case["is_reference"]).float()
    frames = len(mask)
    embedding = given("unet.embedding", [network.architecture.embedding], seed)
    taps = {}
    hooks = [
        network.get_submodule(name[4:]).register_forward_hook(
            lambda module, args, output, name=name: taps.update({name: output.cpu().clone()})
        )
        for name in case
        if name.startswith("tap.")
    ]
    inputs = (
        given("unet.latent", (2 * frames, 4, *size), seed).unflatten(0, (2, frames)),
        torch.stack([0 * mask, mask]),
        given("unet.plucker", (frames, 6, *size), seed).repeat(2, 1, 1, 1, 1),
        torch.tensor(case["timesteps"][::frames]),
        torch.stack([0 * embedding, embedding]),
    )
    with torch.no_grad():
        output = network.to(device)(*(tensor.to(device) for tensor in inputs)).cpu()
    for hook in hooks:
        hook.remove()
    assert len(taps) == len(hooks)
    for name, tap in taps.items():
        sample = tap[:1] if name == "tap.time_embed" else tap[1::5][:3, :: tap.shape[1] // 4]
        assert error(sample, case[name]) < TOLERANCE, name
    assert error(output.flatten(0, 1), case["output"]) < TOLERANCE


@each_case("unet_small", lambda name, case: not case["per_frame"])  # a clip has one timestep and embedding
def test_small_network(case, device):
    check_network(vectors.small_network(int(case["seed"]), bool(case["quiet"])), case, device)


@pytest.mark.full
@each_case("unet_full")
def test_full_network(case, device):
    state = vectors.parameters(vectors.published_shapes(FULL), int(case["seed"]))
    check_network(network := vectors.network_of(FULL, state), case, device)
    del state
    check_network(inference.prepare(network, device, torch.float32), case, device)


def conditioned(case, variant):
    """The case's cameras, read as `variant` reads them, and what becomes of them."""
    poses, lenses = case["c2w"].astype(np.float64), case["intrinsics"].astype(np.float64)
    rows, columns = case["latent_size"]
    if variant == "vmem":
        poses = poses * [1, -1, -1, 1]  # its poses have OpenGL axes
    if not ((lenses[:, :2, 2] >= 0) & (lenses[:, :2, 2] <= 1)).all():
        lenses = cameras.lenses([Camera(np.eye(4), lens, 8 * columns, 8 * rows) for lens in lenses])
    scene = case.get("scene_c2w", poses) if variant == "seva" else poses
    centre = cameras.centre_of(scene[:, :3, 3].astype(np.float64))
    poses = cameras.normalised(poses, VARIANTS[variant].scale_offset, centre, float(case["camera_scale"]))
    mask, nominal, least = case["is_reference"], float(case["cfg"]), float(case["cfg_min"])
    return {
        "centre": centre,
        "c2w": poses,
        "plucker": cameras.plucker(poses, lenses, rows, columns),
        "guidance_multiview": cameras.guidance(poses, lenses, mask, nominal, least),
        "guidance_temporal": cameras.guidance(
            poses, lenses, mask, cameras.rising(mask, nominal, least), least
        ),
    }


# The published code divides pixel intrinsics by the wrong sides of an image that is not square.
@each_case("conditioning", lambda name, case: "c2w" in case and name != "pixel_intrinsics_non_square")
def test_conditioning(case):
    variants = [variant for variant in VARIANTS if f"{variant}.plucker" in case]
    assert variants
    for variant in variants:
        results = conditioned(case, variant)
        for name, result in results.items():
            assert_allclose(result, case[f"{variant}.{name}"], rtol=0, atol=1e-4, err_msg=f"{variant} {name}")
        scaled = case[f"{variant}.scale"] * (case["c2w"][:, :3, 3] - results["centre"])
        assert_allclose(results["c2w"][:, :3, 3], scaled, rtol=0, atol=1e-4)


@each_case("conditioning", lambda name, case: "fov" in case)
def test_default_intrinsics(case):
    fovs, aspects = (array.ravel() for array in np.broadcast_arrays(case["fov"], case["aspect"]))
    shots = [
        Camera.from_fov(round(a * 1e7), 10**7, np.degrees(f)) for f, a in zip(fovs, aspects, strict=True)
    ]
    assert_allclose(cameras.lenses(shots), case["intrinsics"].reshape(-1, 3, 3), rtol=0, atol=1e-4)


def test_noise_levels():
    assert_allclose(schedule.SIGMAS, cases("schedule")["table"]["sigmas"], rtol=1e-6)


@each_case("schedule", lambda name, case: name != "table")
def test_timesteps(case):
    timesteps = schedule.even(len(case["timesteps"]))
    assert timesteps.tolist() == case["timesteps"].tolist()
    assert_allclose([*schedule.SIGMAS[timesteps], 0], case["sigmas"], rtol=1e-6)


@each_case("sampling")
def test_sampling(case):
    seed, size, mask = int(case["seed"]), case["latent_size"], torch.tensor(case["is_reference"])
    network, told, count = (
        vectors.prepared_small_network(seed),
        conditioned(case, str(case["variant"])),
        int(mask.sum()),
    )
    latents, embeddings = torch.zeros(len(mask), 4, *size), torch.zeros(len(mask), SMALL.embedding)
    latents[mask] = given("sample.reference_latents", (count, 4, *size), seed)
    embeddings[mask] = given("sample.embeddings", (count, SMALL.embedding), seed)
    clips = conditioning.Clips(
        latents[None], mask[None], torch.tensor(told["plucker"])[None], embeddings[None]
    )
    outputs = []

    def recorded(*inputs):
        outputs.append(network(*inputs))
        return outputs[-1]

    denoiser = conditioning.guided(
        recorded, clips, torch.tensor(told[f"guidance_{case['guidance']}"]).float()
    )
    timesteps = schedule.even(int(case["steps"]))
    with torch.no_grad():
        states = list(sampler.euler(denoiser, given("sample.noise", latents.shape, seed)[None], timesteps))
    assert timesteps.tolist() == case["timesteps"].tolist()
    assert_allclose(told["plucker"], case["plucker"], rtol=0, atol=1e-4)
    assert error(outputs[0].flatten(0, 1), case["first_network_output"]) < TOLERANCE
    for name, step in (("after_first_step", 0), ("before_last_step", -2), ("final", -1)):
        assert error(states[step][0], case[name]) < TOLERANCE, name


@each_case("clip_preprocess")
def test_image_preprocessing(case):
    [result] = embedder.preprocess(0.5 * given("clip.image", (1, 3, *case["image_size"]), case["seed"]))
    assert_allclose(result[:, case["index"]][..., case["index"]], case["output"], rtol=0, atol=1e-3)
