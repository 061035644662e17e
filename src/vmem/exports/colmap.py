"""A COLMAP project as Gaussian splatting expects it: images/, and a binary pinhole model in sparse/0/."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vmem.exports import target
from vmem.exports.cloud import Cloud, sparse
from vmem.exports.surface import Surface
from vmem.exports.views import file_name, write_png
from vmem.formats import axes
from vmem.rendering.threads import each
from vmem.scene import Progress, Scene
from vmem.view import View

_PINHOLE = 1
_TRACK = 4  # a point lists the first images that see it, up to this many
_LEAST = 300  # and an image lists about this many more of the points that it sees
_TESTS = 20_000_000  # the most pairs of a point and an image that are tried
_KEYPOINT = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])


def write(scene: Scene, path: Path, progress: Progress) -> str:
    with target.folder(path) as folder:
        images, model = folder / "images", folder / "sparse" / "0"
        surface = Surface(scene, progress, lambda view: write_png(images / file_name(view), view.image))
        views, cloud = surface.views, sparse(surface)
        points = _sightings(surface, cloud)
        model.mkdir(parents=True)
        lenses = _write_cameras(model / "cameras.bin", views)
        _write_images(model / "images.bin", views, lenses, cloud, points)
        _write_points(model / "points3D.bin", cloud, points)
    return f"{len(views):,} images, {len(cloud.positions):,} points"


def _sightings(surface: Surface, cloud: Cloud) -> list[np.ndarray]:
    """For each view, the points that it lists: its own, and some of the others that it sees."""
    views, count = surface.views, len(cloud.positions)
    step, counts = count * len(views) // _TESTS + 1, np.ones(count, int)

    def seen_by(view: View) -> np.ndarray:
        tried = np.s_[view.index % step :: step]
        return np.arange(count)[tried][
            surface.sees(view, cloud.positions[tried]) & (cloud.views[tried] != view.index)
        ]

    sightings = []
    for view, seen in zip(views, each(seen_by, views), strict=True):
        listed = counts[seen] < _TRACK
        listed[:: max(1, len(seen) // _LEAST)] = True
        counts[seen[listed]] += 1
        sightings.append(np.concatenate([np.flatnonzero(cloud.views == view.index), seen[listed]]))
    return sightings


def _write_cameras(path: Path, views: Sequence[View]) -> list[int]:
    """Gives each view's camera number. Views with the same lens share one."""
    numbers: dict[bytes, int] = {}
    lenses = []
    for camera in (view.camera for view in views):
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
        lens = struct.pack("<iQQ4d", _PINHOLE, camera.width, camera.height, fx, fy, cx, cy)
        lenses.append(numbers.setdefault(lens, len(numbers) + 1))
    records = (struct.pack("<I", number) + lens for lens, number in numbers.items())
    path.write_bytes(struct.pack("<Q", len(numbers)) + b"".join(records))
    return lenses


def _write_images(
    path: Path, views: Sequence[View], lenses: Sequence[int], cloud: Cloud, points: Sequence[np.ndarray]
) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(views)))
        for view, lens, seen in zip(views, lenses, points, strict=True):
            # Through the quaternion, since a pose read from a file may be rigid to three decimals only.
            pose = axes.from_quaternion(axes.to_quaternion(view.camera.pose), view.camera.position)
            keypoints, inverse = np.empty(len(seen), _KEYPOINT), axes.inverse(pose)
            keypoints["pixel"], _ = view.camera.at(pose).project(cloud.positions[seen])
            keypoints["point"] = seen + 1
            file.write(
                struct.pack("<I7dI", view.index + 1, *axes.to_quaternion(inverse), *inverse[:3, 3], lens)
            )
            file.write(file_name(view).encode() + b"\0" + struct.pack("<Q", len(seen)))
            file.write(keypoints.tobytes())


def _write_points(path: Path, cloud: Cloud, points: Sequence[np.ndarray]) -> None:
    seen = np.concatenate(points)
    images = np.repeat(1 + np.arange(len(points), dtype="<u4"), list(map(len, points)))
    keypoints = np.concatenate([np.arange(len(some), dtype="<u4") for some in points])
    tracks = np.column_stack([images, keypoints])[np.argsort(seen, kind="stable")].tobytes()
    lengths = np.bincount(seen, minlength=len(cloud.positions))
    heads = np.zeros(len(lengths), "<u8, 3<f8, 3u1, <f8, <u8")  # number, place, colour, error, track length
    heads["f0"], heads["f1"], heads["f2"] = 1 + np.arange(len(heads)), cloud.positions, cloud.colours
    heads["f4"] = lengths
    data, size, ends = heads.tobytes(), heads.itemsize, [0, *(8 * lengths.cumsum()).tolist()]
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(heads)))
        file.writelines(
            data[i * size : (i + 1) * size] + tracks[ends[i] : ends[i + 1]] for i in range(len(heads))
        )
