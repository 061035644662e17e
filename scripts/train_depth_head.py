"""Train the head of the `builtin` depth estimator.

    python scripts/train_depth_head.py RGBD_FOLDER --hold-out tum-fr3-cabinet

RGBD_FOLDER holds sequences in nerfstudio's layout, with depth in millimetres. The backbone is frozen, so its
features are computed once and kept in --cache; a second run with the same cache only trains.
"""

import argparse
import io
import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from safetensors.torch import load_file, save_file
from scipy.ndimage import median_filter
from torch import Tensor
from torch.nn import functional as F

from vmem import synthetic
from vmem.camera import Camera
from vmem.geometry import SKY, dinov2, head
from vmem.geometry.builtin import Builtin

BATCH = 4
GRIDS = ((22, 16), (24, 14), (16, 22), (19, 19), (22, 16), (28, 20))  # patches across and down
QUANTUM = 1 / 12  # features are cached as 8-bit multiples of this

Sample = tuple[Image.Image, np.ndarray, Camera]
Source = Callable[[np.random.Generator, int, int], Sample]


def read_frame(folder: Path, meta: dict, frame: dict) -> Sample:
    lens = np.array([[meta["fl_x"], 0, meta["cx"]], [0, meta["fl_y"], meta["cy"]], [0, 0, 1]])
    depth = np.array(Image.open(folder / frame["depth_file_path"]), np.float32) / 1000
    return (
        Image.open(folder / frame["file_path"]).convert("RGB"),
        depth,
        Camera(np.eye(4), lens, meta["w"], meta["h"]),
    )


def real(folders: list[Path], rng: np.random.Generator, width: int, height: int) -> Sample:
    """A random crop of a random frame. Longer sequences are drawn more often."""
    metas = [json.loads((folder / "transforms.json").read_text()) for folder in folders]
    lengths = np.array([len(meta["frames"]) for meta in metas])
    i = rng.choice(len(folders), p=lengths / lengths.sum())
    image, depth, camera = read_frame(folders[i], metas[i], rng.choice(metas[i]["frames"]))
    depth = np.where(depth > 0, depth, median_filter(depth, 3))  # closes a sensor's pinholes
    zoom = min(camera.width / width, camera.height / height) * rng.uniform(0.8, 1)
    w, h = int(width * zoom), int(height * zoom)
    left, top = rng.integers(camera.width - w + 1), rng.integers(camera.height - h + 1)
    box = (left, top, left + w, top + h)
    depth = np.array(Image.fromarray(depth).resize((width, height), Image.Resampling.NEAREST, box))
    return (
        image.resize((width, height), box=box),
        depth,
        camera.cropped(left, top, w, h).resized(width, height),
    )


def procedural(kinds: Sequence[Callable], rng: np.random.Generator, width: int, height: int) -> Sample:
    world, camera = kinds[rng.integers(len(kinds))](rng, width, height)
    large = camera.resized(width * 3 // 2, height * 3 // 2)  # shrinking it smooths the jagged edges
    image, depth = world.render(large)
    depth = np.array(Image.fromarray(depth).resize((width, height), Image.Resampling.NEAREST))
    return Image.fromarray(image).resize((width, height), Image.Resampling.LANCZOS), depth, camera


def photograph(image: Image.Image, rng: np.random.Generator) -> np.ndarray:
    """The image as some other camera might have taken it."""
    if rng.random() < 0.5:
        image = ImageOps.autocontrast(image, 0.5, preserve_tone=True)
    for enhance in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        image = enhance(image).enhance(rng.uniform(0.8, 1.25))
    if rng.random() < 0.6:  # uneven light, and a lens that darkens the corners
        field = rng.normal(0, 0.1, (4, 4, 1)) + rng.normal(0, 0.02, (4, 4, 3))
        field[::3, ::3] -= rng.uniform(0, 0.4)
        gain = Image.fromarray(np.uint8(np.clip(128 * np.exp(field), 0, 255))).resize(image.size)
        image = Image.fromarray(np.uint8(np.minimum(np.float32(image) * np.array(gain) / 128, 255)))
    if rng.random() < 0.15:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.3)))
    image.save(packed := io.BytesIO(), "JPEG", quality=int(rng.integers(75, 100)))
    return np.array(Image.open(packed))


def targets(depth: np.ndarray, camera: Camera) -> Tensor:
    """(7, rows, columns) per cell: log depth, normal, the share of sky, and weights for depth and normal."""
    z = torch.from_numpy(depth.copy())
    sky, solid = z >= SKY, (z > 0) & (z < SKY)
    z = z / head.stretch(camera)
    points = torch.from_numpy(Camera.from_fov(camera.width, camera.height).rays()).float() * z[..., None]
    size = dinov2.PATCH // head.CELLS

    def cells(x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, size)).unflatten(0, (-1, size)).transpose(1, 2)

    # Normals come from differences across the whole cell, which a sensor's noise disturbs least.
    p, known = cells(points), cells(solid).flatten(2)
    across, down = p[:, :, :, -2:] - p[:, :, :, :2], p[:, :, -2:] - p[:, :, :2]
    normal = F.normalize(
        torch.linalg.cross(*(d.flatten(2, 3).median(2).values for d in (across, down))), dim=-1
    )
    log_depth = cells(z.log()).flatten(2).where(known, torch.nan).nanmedian(2).values.nan_to_num()
    inverse = cells(1 / z.clamp(min=1e-3))
    middle = inverse[:, :, size // 2, size // 2, None, None]
    bend = ((inverse + inverse.flip(2, 3)) / middle - 2).abs().mean((2, 3))  # 0 on any plane
    share = cells(sky).flatten(2).float().mean(2)
    weights = known.float().mean(2) > 0.4, known.all(2) & (bend < 0.02)
    return torch.stack([log_depth, *normal.unbind(-1), share, *weights])


def prepare(source: Source, backbone: dinov2.Dinov2, seed: tuple[int, int], path: Path) -> None:
    rng = np.random.default_rng(seed)
    columns, rows = GRIDS[seed[1] % len(GRIDS)]
    pixels, wanted = [], []
    for _ in range(BATCH):
        image, depth, camera = source(rng, columns * dinov2.PATCH, rows * dinov2.PATCH)
        flip = rng.choice((1, -1))
        pixels.append(dinov2.pixels(photograph(image, rng)[:, ::flip], columns * rows))
        wanted.append(targets(depth[:, ::flip], camera))
    features = (backbone(torch.cat(pixels), head.LAYERS) / QUANTUM).round().clamp(-127, 127)
    save_file({"features": features.to(torch.int8).contiguous(), "targets": torch.stack(wanted)}, path)


def loss(output: Tensor, wanted: Tensor) -> Tensor:
    def mean(x: Tensor, weight: Tensor) -> Tensor:
        return (x * weight).sum((1, 2), keepdim=True) / weight.sum((1, 2), keepdim=True).clamp(min=50)

    error, known = output[:, 0] - wanted[:, 0], wanted[:, 5]
    shift = mean(error, known)
    total = mean((error - shift).abs(), known) + 0.25 * shift.abs()
    for step in (1, 4):
        total += mean((error[:, step:] - error[:, :-step]).abs(), known[:, step:] * known[:, :-step]) / 2
        total += (
            mean((error[..., step:] - error[..., :-step]).abs(), known[..., step:] * known[..., :-step]) / 2
        )
    total += 0.5 * mean((output[:, 1:4] - wanted[:, 1:4]).norm(dim=1), wanted[:, 6])
    total += 0.2 * mean(
        F.binary_cross_entropy_with_logits(output[:, 5], wanted[:, 6], reduction="none"), known
    )
    sky = F.binary_cross_entropy_with_logits(output[:, 4], wanted[:, 4], reduction="none")
    return (total + mean(sky, (known + wanted[:, 4]).clamp(max=1))).mean()


def train(files: list[Path], steps: int) -> head.Head:
    torch.manual_seed(0)
    network, rng = head.Head(), np.random.default_rng(0)
    # Muon suits the hidden matrices, and needs far fewer steps than Adam alone.
    matrices = {n: p for n, p in network.named_parameters() if p.ndim == 2 and p.shape[1] > 2}
    others = [p for n, p in network.named_parameters() if n not in matrices]
    optimisers = (
        torch.optim.Muon(matrices.values(), 1.5e-3, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 1.5e-3, fused=True),
    )
    rates = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda i: min((i + 1) / 30, 1 - i / steps)) for o in optimisers
    ]
    recent = []
    for step in range(steps):
        for i in rng.choice(len(files), 3):
            batch = load_file(files[i])
            # Dropping whole channels keeps the head from leaning on what only rendered pictures have.
            keep = F.dropout(torch.full((BATCH, 1, 1, batch["features"].shape[-1]), QUANTUM), 0.2).bfloat16()
            with torch.autocast("cpu", torch.bfloat16):
                output = network(batch["features"].bfloat16() * keep)
            value = loss(output, batch["targets"])
            value.backward()
            recent.append(value.item())
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser, rate in zip(optimisers, rates, strict=True):
            optimiser.step()
            rate.step()
        network.zero_grad()
        if (step + 1) % 100 == 0:
            print(
                f"step {step + 1}: loss {np.mean(recent[-300:]):.3f}, {time.process_time():.0f} s", flush=True
            )
    return network.eval()


def score(estimator: Builtin, folder: Path) -> str:
    meta, rows = json.loads((folder / "transforms.json").read_text()), []
    for frame in meta["frames"][:: max(1, len(meta["frames"]) // 8)]:
        image, depth, camera = read_frame(folder, meta, frame)
        guess, truth = estimator.estimate(np.array(image), camera)[depth > 0], depth[depth > 0]
        scale = np.median(guess) / np.median(truth)
        rows.append(
            (np.abs(guess / scale / truth - 1).mean(), np.abs(np.median(truth) / truth - 1).mean(), scale)
        )
    return "{}: AbsRel {:.3f} (a flat guess {:.3f}), scale {:.2f}".format(folder.name, *np.mean(rows, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rgbd", type=Path)
    parser.add_argument("--hold-out", nargs="*", default=[], help="sequences to score, and not to train on")
    parser.add_argument("--real", type=int, default=80, help=f"batches of {BATCH} real frames")
    parser.add_argument(
        "--places", type=int, default=550, help="batches of rendered rooms, halls and outdoors"
    )
    parser.add_argument("--flats", type=int, default=600, help="batches of rendered rooms with doorways")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--cache", type=Path, default=Path("build/depth-features"))
    parser.add_argument("-o", "--output", type=Path, default=head.WEIGHTS)
    args = parser.parse_args()

    folders = [path.parent for path in sorted(args.rgbd.glob("*/transforms.json"))]
    seen = [folder for folder in folders if folder.name not in args.hold_out]
    if not seen or len(seen) + len(args.hold_out) != len(folders):
        parser.error(f"{args.rgbd} must hold every held-out sequence, and at least one other")
    args.cache.mkdir(parents=True, exist_ok=True)
    names = "+".join(folder.name for folder in seen)
    sources = (
        (names, partial(real, seen), args.real),
        ("places", partial(procedural, (synthetic.indoor,) * 3 + (synthetic.outdoor,) * 2), args.places),
        ("flats", partial(procedural, (synthetic.flat,)), args.flats),
    )
    backbone, files = dinov2.Dinov2.load(torch.bfloat16), []
    for kind, (name, source, count) in enumerate(sources):
        for i in range(count):
            files.append(args.cache / f"{name}-{i}.safetensors")
            if not files[-1].exists():
                prepare(source, backbone, (kind, i), files[-1])
        print(f"{count * BATCH} pictures of {name}, {time.process_time():.0f} s", flush=True)
    network = train(files + files[: args.real], args.steps)  # real frames are few, so they count twice
    save_file({n: p.half() for n, p in network.state_dict().items()}, args.output, {"trained_on": names})
    for name in args.hold_out:
        print(score(Builtin(dinov2.Dinov2.load(), network), args.rgbd / name))


if __name__ == "__main__":
    main()
