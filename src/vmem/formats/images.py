"""Reads photos as phones and editors save them."""

import io
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.Image import Transpose

from vmem.errors import VMemError

MAX_PIXELS = 300_000_000
MAX_BYTES = 2_000_000_000
VIDEO, ARCHIVE = "a video", "a ZIP archive"

PathOrFile = str | os.PathLike[str] | BinaryIO
"""A file must be binary and seekable."""

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")  # none runs another program
_SIDEWAYS = Transpose.TRANSPOSE, Transpose.ROTATE_270, Transpose.TRANSVERSE, Transpose.ROTATE_90
_TURNS = dict(
    enumerate([Transpose.FLIP_LEFT_RIGHT, Transpose.ROTATE_180, Transpose.FLIP_TOP_BOTTOM, *_SIDEWAYS], 2)
)
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_PHOTO_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1", b"avif", b"avis", b"crx ")
_VIDEO_STARTS = (b"\x1aE\xdf\xa3", b"OggS", b"FLV", b"\0\0\1\xba", b"0&\xb2u")  # WebM, Ogg, Flash, MPEG, WMV
_PACKETS = (0, 188), (4, 192)  # the start and length of a packet in .ts and .mts files
_UNIFORM_DISPARITY = 1  # the kind of HEIF depth image that phones write
_SPHERE_FIELD = re.compile(rb"""GPano:(\w+)(?:\s*=\s*["']|>)\s*([\w.-]+)""")  # as an attribute or an element
_FILM_DIAGONAL = math.hypot(36, 24)
_UNIT_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}

register_heif_opener()
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit would refuse a phone's 200 megapixels
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class Photo(NamedTuple):
    """An upright sRGB picture, with none of its file's metadata but its geometry."""

    image: np.ndarray
    """H×W×3 uint8. It spans the whole photo, perhaps with fewer pixels than `shape`."""
    shape: tuple[int, int]
    """The upright height and width at full resolution."""
    fov: float | None = None
    """Degrees across the longer side, if the file tells."""
    depth: np.ndarray | None = None
    """Metres, at a resolution of its own, if the camera measured them, as a phone does for a portrait."""
    sphere: Mapping[str, str] = {}
    """Its Photo Sphere fields, by their names."""


def read_photo(
    source: PathOrFile | np.ndarray | Image.Image | Photo, size: int | None = None, upright: bool = True
) -> Photo:
    """Read a photo. With `size`, a big one is shrunk while decoding, to a shorter side of twice that.

    Without `upright`, its EXIF rotation is ignored.
    """
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        try:
            return _decoded(source, None, upright)  # not shrunk, which would change the caller's image
        except (OSError, ValueError) as error:
            raise VMemError(f"cannot read the photo: {error}") from error
    with opened(source, "photo") as file, Image.open(file, formats=_FORMATS) as stored:
        return _decoded(stored, size, upright)


def _decoded(stored: Image.Image, size: int | None, upright: bool) -> Photo:
    check_pixels(stored.size)
    sides, profile = sorted(stored.size), stored.info.get("icc_profile")
    tags = _exif(stored)
    turn = _turn(stored, tags) if upright else None
    shape = stored.size if turn in _SIDEWAYS else (stored.height, stored.width)
    depth, xmp = _portrait_depth(stored, shape), stored.info.get("xmp")
    sphere = {n.decode(): v.decode() for n, v in _SPHERE_FIELD.findall(xmp)} if isinstance(xmp, bytes) else {}
    image = _eight_bit(stored)
    if size and sides[0] > 4 * size:
        longer = math.ceil(2 * size * sides[1] / sides[0])
        image.thumbnail((longer, longer), Image.Resampling.LANCZOS, reducing_gap=1.0)
    image = image if turn is None else image.transpose(turn)
    return Photo(_srgb(image, profile), shape, _exif_fov(tags, *sides), depth, sphere)


def stored_size(source: PathOrFile, upright: bool = False) -> tuple[int, int]:
    """A photo's width and height, from its header. With `upright`, after its EXIF rotation."""
    with opened(source, "photo") as file, Image.open(file, formats=_FORMATS) as stored:
        check_pixels(stored.size)
        return stored.size[::-1] if upright and _turn(stored, _exif(stored)) in _SIDEWAYS else stored.size


def quarter_turns(source: PathOrFile) -> int:
    """How often a photo's stored pixels must be turned anticlockwise to be upright."""
    with opened(source, "photo") as file, Image.open(file, formats=_FORMATS) as stored:
        turns = {Transpose.ROTATE_90: 1, Transpose.ROTATE_180: 2, Transpose.ROTATE_270: 3}
        return turns.get(_turn(stored, _exif(stored)), 0)  # type: ignore[arg-type]


def set_upright(image: Image.Image) -> Image.Image:
    """`image` after its EXIF rotation."""
    turn = _turn(image, _exif(image))
    return image if turn is None else image.transpose(turn)


def kind_of(path: Path) -> str | None:
    """`VIDEO` or `ARCHIVE`, if `path` is a file of either kind that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return _container(file.read(256))
    return None


def _container(head: bytes) -> str | None:
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return ARCHIVE
    is_mp4 = head[4:8] in _MP4_BOXES and head[8:12] not in _PHOTO_BRANDS
    is_mpeg = any(
        head[start : start + 2] == b"G@" and head[start + gap : start + gap + 1] == b"G"
        for start, gap in _PACKETS
    )
    return VIDEO if is_mp4 or is_mpeg or head.startswith(_VIDEO_STARTS) or head[8:12] == b"AVI " else None


@contextmanager
def opened(
    source: PathOrFile, kind: str, expected: str = "a JPEG, PNG, WebP, AVIF, HEIC or TIFF image"
) -> Iterator[BinaryIO]:
    """Open `source`, and turn whatever goes wrong with it into one line that names it."""
    name = f" {os.fspath(source)}" if isinstance(source, str | os.PathLike) else ""
    other = None
    try:
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                source = stack.enter_context(Path(source).expanduser().open("rb"))
            if not 0 < (length := source.seek(0, os.SEEK_END)) <= MAX_BYTES:
                raise VMemError(
                    f"it is over the limit of {MAX_BYTES / 1e9:g} GB" if length else "it is empty"
                )
            source.seek(0)
            other = _container(source.read(256))
            source.seek(0)
            yield source
    except Exception as error:  # each decoder has exceptions of its own for a damaged file
        match error:
            case UnidentifiedImageError():
                cause = f"it is {other}, not {expected}" if other else f"it is damaged, or not {expected}"
            case Image.DecompressionBombError():
                cause = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
            case _:
                cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or "it is damaged"
        raise VMemError(f"cannot read the {kind}{name}: {cause}") from error


def check_pixels(size: tuple[int, ...]) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise Image.DecompressionBombError


def _from_array(array: np.ndarray) -> Photo:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise VMemError(f"a photo must be an H×W×3 array of uint8, not {array.dtype} of shape {array.shape}")
    return Photo(_srgb(Image.fromarray(array), None), (array.shape[0], array.shape[1]))


def _portrait_depth(image: Image.Image, shape: tuple[int, int]) -> np.ndarray | None:
    """A HEIC's depth image, whose levels run evenly between two inverse distances."""
    with suppress(Exception):  # the photo is none the worse for a missing or damaged one
        [found, *_] = image.info["depth_images"]
        facts, levels = found.info["metadata"], np.asarray(found)
        low, high = facts["d_min"], facts["d_max"]
        same_shape = math.isclose(levels.shape[0] / levels.shape[1], shape[0] / shape[1], rel_tol=0.02)
        if facts["representation_type"] == _UNIFORM_DISPARITY and 0 <= low < high and same_shape:
            inverse = low + (high - low) * (levels / np.iinfo(levels.dtype).max)
            return (1 / np.maximum(inverse, high / 255)).astype(np.float32)
    return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """The same tones in a mode that Pillow can filter and colour-manage. It would clip 16-bit grey."""
    if image.mode[0] in "IF":
        gain = 255 if image.mode == "F" else 255 / 65535
        return Image.fromarray((np.asarray(image, np.float32) * gain + 0.5).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _srgb(image: Image.Image, profile: bytes | None) -> np.ndarray:
    """H×W×3 sRGB, on white where the image is transparent."""
    alpha = image.getchannel("A") if image.mode in ("LA", "RGBA") else None
    colour = image.convert(image.mode[:-1]) if alpha else image
    if profile:
        with suppress(ImageCms.PyCMSError):  # as in a browser, a broken or unsuitable profile counts as none
            srgb = ImageCms.createProfile("sRGB")
            colour = ImageCms.profileToProfile(colour, io.BytesIO(profile), srgb, outputMode="RGB") or colour
    colour = colour.convert("RGB")
    if alpha:
        colour.paste("white", mask=ImageOps.invert(alpha))
    return np.array(colour)


def _exif(image: Image.Image) -> dict[int, Any]:
    """The tags that can be read. Editors often damage some, and the picture is none the worse."""
    if image.format == "PNG":
        image.load()  # its tags may follow its pixels, and damage to those must not pass
    tags: dict[int, Any] = {}
    with suppress(Exception):
        exif = image.getexif()
        tags[Tag.Orientation] = exif.get(Tag.Orientation)
        tags |= exif.get_ifd(IFD.Exif)
    return tags


def _turn(image: Image.Image, tags: dict[int, Any]) -> Transpose | None:
    """What sets `image` upright. `ImageOps.exif_transpose` would fail on rewriting damaged tags."""
    return (
        None if image.format == "TIFF" else _TURNS.get(tags.get(Tag.Orientation, 1))
    )  # a TIFF loads upright


def _exif_fov(tags: dict[int, Any], shorter: int, longer: int) -> float | None:
    """Degrees across the longer side, or None if the tags are missing or make no sense."""

    def number(tag: Tag) -> float:
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            return max(0.0, float(tags[tag]))
        return 0.0

    # Both in units of the longer side. Film and sensor differ in shape, so they are equated by diagonal.
    by_film = number(Tag.FocalLengthIn35mmFilm) / _FILM_DIAGONAL * math.hypot(1, shorter / longer)
    unit = _UNIT_MILLIMETRES.get(tags.get(Tag.FocalPlaneResolutionUnit, 2), math.inf)
    taken = max(number(Tag.ExifImageWidth), number(Tag.ExifImageHeight)) or longer  # before any resizing
    by_sensor = number(Tag.FocalLength) * number(Tag.FocalPlaneXResolution) / unit / taken
    angles = (math.degrees(2 * math.atan2(0.5, focal)) for focal in (by_film, by_sensor))
    return next((angle for angle in angles if 1 <= angle <= 150), None)
