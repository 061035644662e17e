"""Tells whether a photo is an equirectangular panorama, and what part of the sphere it covers."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vmem.errors import VMemError
from vmem.formats.images import Photo

_USUAL_HEIGHT = 60.0  # degrees, of a sweep whose extent is not given
_SEAM = 2.0  # how much more the two ends of a whole turn may differ than neighbouring columns do
_POLE = 0.6  # how much its top and bottom rows may vary, against a usual row
_AS_PHOTO = "for an ordinary photo, add --no-panorama"


@dataclass(frozen=True)
class Panorama:
    path: Path
    across: float
    """Degrees of longitude."""
    top: float
    bottom: float
    """Degrees of latitude, where up is positive."""


def recognise(path: Path, photo: Photo, asked: bool | None, fov: float | None) -> tuple[Panorama | None, str]:
    """The panorama that `photo` is, if any, and a sentence for the user if there was a choice."""
    height, width = photo.shape
    is_two_to_one = math.isclose(width, 2 * height, rel_tol=0.01)
    if asked is False:
        return None, ""
    if fov is not None and asked:
        if not 30 <= fov <= 360 or fov * height / width > 181:
            most = min(360, 180 * width / height)
            raise VMemError(
                f"a panorama of {width}×{height} spans from 30 to {most:.0f} degrees, not {fov:g}"
            )
        found, why = _level(path, photo, fov), "as asked"
    elif fov is not None:
        return None, ""
    elif tagged := _from_metadata(path, photo):
        found, why = tagged, f"by its metadata; {_AS_PHOTO}"
    elif asked:
        is_whole = is_two_to_one or (width > 2 * height and _wraps(photo.image))
        found = _level(path, photo, 360 if is_whole else min(360, _USUAL_HEIGHT * width / height))
        why = "as asked" if is_whole else "which is a guess; --fov gives its width"
    elif is_two_to_one and _wraps(photo.image) and _has_poles(photo.image):
        found, why = _level(path, photo, 360), f"since it is 2:1 and its ends meet; {_AS_PHOTO}"
    elif is_two_to_one or width > 2.5 * height:
        return None, "Read as an ordinary photo; if it is a panorama, add --panorama."
    else:
        return None, ""
    return found, f"Read as a panorama of {found.across:.0f}° by {found.top - found.bottom:.0f}°, {why}."


def _level(path: Path, photo: Photo, across: float) -> Panorama:
    half = min(across * photo.shape[0] / photo.shape[1] / 2, 90)
    half = 90 if half > 89 else half
    return Panorama(path, across, half, -half)


def _from_metadata(path: Path, photo: Photo) -> Panorama | None:
    """By the Photo Sphere fields, which stay as they were when the picture is resized."""
    if photo.sphere.get("ProjectionType", "").lower() != "equirectangular":
        return None
    try:
        whole, width, height, top = (
            float(photo.sphere[name])
            for name in (
                "FullPanoWidthPixels",
                "CroppedAreaImageWidthPixels",
                "CroppedAreaImageHeightPixels",
                "CroppedAreaTopPixels",
            )
        )
        tall = float(photo.sphere.get("FullPanoHeightPixels", whole / 2))
        found = Panorama(path, 360 * width / whole, 90 - 180 * top / tall, 90 - 180 * (top + height) / tall)
        is_uncropped = math.isclose(width / height, photo.shape[1] / photo.shape[0], rel_tol=0.02)
    except KeyError, ValueError, ZeroDivisionError:
        return _level(path, photo, 360) if photo.shape[1] >= 1.98 * photo.shape[0] else None
    return (
        found
        if is_uncropped and 0 < found.across <= 360.5 and -90.5 <= found.bottom < found.top <= 90.5
        else None
    )


def _wraps(image: np.ndarray) -> bool:
    step = max(1, image.shape[1] // 256)
    columns = image[:, ::step].astype(np.float32)
    usual = (
        np.quantile(np.abs(np.diff(columns, axis=1)).mean(axis=(0, 2)), 0.75) if columns.shape[1] > 1 else 0
    )
    return bool(np.abs(columns[:, 0] - image[:, -1]).mean() < _SEAM * usual)


def _has_poles(image: np.ndarray) -> bool:
    spreads = image[:, :: max(1, image.shape[1] // 256)].std(axis=1).mean(axis=1)
    return bool(spreads[[0, -1]].mean() < _POLE * np.median(spreads))
