"""Measures everything in `outpaint` but a trained model.

    python benchmarks/outpaint.py colour PANORAMA... [--autoencoder] [--sheet OUT.png]
    python benchmarks/outpaint.py speed FOLDER [--turn DEGREES]

`colour` turns once round each level 360° panorama with a painter that returns the truth, which
`--autoencoder` passes through Stable Diffusion's. `speed` keeps a pipeline of the default's size, with random
weights, in FOLDER, and times a turn with it. With `--without-model` it times our share alone.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from vmem import Camera, Scene, geometry
from vmem.generators.outpaint import painter
from vmem.generators.seva.autoencoder import Autoencoder, to_images, to_pixels
from vmem.synthetic import houses


def cut(panorama, camera):
    x, y, z = np.moveaxis(camera.rays().astype(np.float32), -1, 0)
    rows, columns, _ = panorama.shape
    u = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * columns - 0.5
    v = (np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * rows - 0.5
    return cv2.remap(panorama, u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def through(autoencoder, image):
    padded = np.pad(image, [(0, -image.shape[0] % 8), (0, -image.shape[1] % 8), (0, 0)], "edge")
    decoded = to_images(autoencoder.decode(autoencoder.encode(to_pixels(padded[None]))))
    return decoded[0, : image.shape[0], : image.shape[1]]


def turn_in(path, size, autoencoder):
    """Prints the errors of a full turn, and gives every fourth view above its truth."""
    panorama, seeds = np.array(Image.open(path).convert("RGB")), []

    def paint(image, holes, camera, prompt, seed):
        seeds.append(seed)
        image = np.where(holes[..., None], cut(panorama, camera), image)
        return through(autoencoder, image) if autoencoder else image

    camera = Camera.from_fov(size * 4 // 3, size)
    scene = Scene.from_image(cut(panorama, camera), camera=camera, geometry="builtin", painter=paint)
    views = scene.move("left 360")[:-1]
    images = np.array([(view.image, cut(panorama, view.camera)) for view in views])
    errors = images[:, 0].astype(np.float32) - images[:, 1]
    psnr = 10 * np.log10(255**2 / np.mean(errors**2))
    print(
        f"{Path(path).name:24} {len(seeds):2} paintings, {psnr:.1f} dB, "
        f"largest shift of a view's mean colour {np.abs(errors.mean(axis=(1, 2))).max():.1f} of 255",
        flush=True,
    )
    return np.hstack([np.vstack(pair) for pair in images[3::4][::-1]])


def colour(options):
    autoencoder = Autoencoder(torch.device("cpu"), torch.float32) if options.autoencoder else None
    rows = [turn_in(path, options.size, autoencoder) for path in options.panoramas]
    if options.sheet:
        Image.fromarray(np.vstack(rows)).save(options.sheet)


def speed(options):
    house, seconds, estimating = houses.house(0), [], []
    if not (options.without_model or options.folder.exists()):
        sys.path.append(str(Path(__file__).parents[1] / "tests" / "outpaint"))
        import pipelines

        pipelines.save(options.folder, pipelines.FULL)
        sys.exit("Made the pipeline. Run this again, so that making it does not count as peak memory.")
    model = None if options.without_model else painter.load(options.folder, "fast", options.steps)[0]

    def paint(image, holes, camera, prompt, seed):
        start = time.perf_counter()
        image = model(image, holes, camera, prompt, seed) if model else house.render(camera)[0]
        seconds.append(time.perf_counter() - start)
        print(f"painting {len(seconds)}: {seconds[-1]:.1f} s", flush=True)
        return image

    def estimate(*arguments):
        start = time.perf_counter()
        depths = geometry.load("builtin")[0](*arguments)
        estimating.append(time.perf_counter() - start)
        return depths

    estimate.metric = True
    camera = Camera.from_fov(options.size * 4 // 3, options.size).at(houses.walk(0)[0])
    photo = house.render(camera)[0]
    scene = Scene.from_image(photo, camera=camera, geometry="builtin", painter=lambda image, *_: image)
    scene.move("left 10")  # loads the kernels
    scene = Scene.from_image(photo, camera=camera, geometry=estimate, painter=paint)
    estimating.clear()
    start = time.perf_counter()
    views = scene.move(f"left {options.turn}")
    ours = (time.perf_counter() - start - sum(seconds) - sum(estimating)) / len(seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{len(views)} views. For each painting: the painter {np.mean(seconds):.1f} s, the estimator "
        f"{sum(estimating) / len(seconds):.2f} s, all else {ours:.2f} s. Peak memory {peak:.1f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("colour"), commands.add_parser("speed")
    first.add_argument("panoramas", nargs="+")
    first.add_argument("--autoencoder", action="store_true")
    first.add_argument("--size", type=int, default=120)
    first.add_argument("--sheet")
    first.set_defaults(run=colour)
    second.add_argument("folder", type=Path)
    second.add_argument("--without-model", action="store_true")
    second.add_argument("--size", type=int, default=512)
    second.add_argument("--steps", type=int)
    second.add_argument("--turn", type=float, default=360)
    second.set_defaults(run=speed)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
