"""The network against outputs of the published code. tests/conformance/cut3r/README.md explains them."""

from collections import defaultdict

import numpy as np
import torch
from conformance.synthetic_weights import synthetic_input
from scipy.spatial.transform import Rotation

from vmem.geometry.cut3r.network import Config, Network

TOLERANCE = 2e-4
BY_CHANNEL = "patch_tokens", "encoder_block0", "encoder_out", "image_block0", "decoder_out", "world_tokens"
BY_TOKEN_TOO = "state_initial", "state_block0", "state", "pose_memory"


@torch.inference_mode()
def arrays(network, images):
    """Everything that the vectors hold, by their names."""
    seen, head = defaultdict(list), network.downstream_head
    watched = {
        "patch_tokens": (network.enc_blocks[0], lambda x, y: x[0]),
        "encoder_block0": (network.enc_blocks[0], None),
        "encoder_out": (network.enc_norm, None),
        "state_initial": (network.decoder_embed_state, None),
        "pose_query": (network.dec_blocks[0], lambda x, y: x[0][0]),
        "image_block0": (network.dec_blocks[0], None),
        "state_block0": (network.dec_blocks_state[0], None),
        "decoder_out": (network.dec_norm, None),
        "state": (network.dec_norm_state, None),
        "pose_memory": (network.pose_retriever.write_blocks[-1], None),
        "world_tokens": (head.final_transform[-1], None),
        "pose_raw": (head.pose_head.mlp, None),
    } | {
        f"self_fusion{n}": (head.dpt_self.scratch[f"refinenet{n}"], lambda x, y: y[0, :4])
        for n in range(1, 5)
    }
    for name, (module, pick) in watched.items():
        module.register_forward_hook(lambda _, x, y, n=name, p=pick: seen[n].append(p(x, y) if p else y))
    for frame in network.decode(map(network.encode, images)):
        outputs = *head.own_points(frame), *head.world_points(frame), head.pose(frame)
        names = "points_self", "conf_self", "points_world", "conf_world", "pose"
        for name, output in zip(names, outputs, strict=True):
            seen[name].append(output)
    got = {name: torch.stack(values).cpu().numpy() for name, values in seen.items()}
    matrices = np.tile(np.eye(4), (len(images), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(got["pose"][:, 3:], scalar_first=True).as_matrix()
    matrices[:, :3, 3] = got["pose"][:, :3]
    return got | {"camera_to_world": matrices, "state_initial": got["state_initial"][0]}


def test_vector(vector, state_of, device):
    case, path = vector
    with torch.device("meta"):
        network = Network(Config(**case["config"]))
    network.load_state_dict(state_of(case["keys"], case["seed"], ["needed"]), assign=True)
    images = torch.from_numpy(synthetic_input(case["input_name"], case["input_shape"], case["seed"]))
    got = arrays(network.to(device), images.to(device))
    if case["thinned"]:
        got |= {name: got[name][..., ::4] for name in BY_CHANNEL}
        got |= {name: got[name][..., ::32, ::4] for name in BY_TOKEN_TOO}
    errors = {}
    for name, expected in np.load(path).items():
        assert got[name].shape == expected.shape, name
        size = (lambda x: np.linalg.norm(x, axis=-1)) if name.startswith("points") else np.abs
        errors[name] = (size(got[name] - expected) / (1 + size(expected))).max()
    print(f"{len(errors)} arrays, largest error {max(errors.values()):.1e}")
    assert "points_self" in errors
    assert not {name: error for name, error in errors.items() if not error < TOLERANCE}
