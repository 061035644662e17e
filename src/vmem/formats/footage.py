"""Reads the frames of a video, upright and in sRGB. None of its metadata is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from vmem.errors import VMemError
from vmem.formats.text import reading

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

MAX_SECONDS = 600
MAX_SIDE = 8192
_FORMATS = "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf"  # none of them, unlike a playlist, names other files
_MIN_GAP = 1 / 45  # seconds; faster frames than this are skipped
_PQ, _HLG = 16, 18  # transfer characteristics, as H.273 numbers them
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_KNEE = 0.6  # of diffuse white, above which highlights are compressed


class Footage:
    """A video that has been checked to start well. It is decoded anew each time that it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_cut_short = False
        with self._opened() as file:
            stream = file.streams.video[0]
            self.seconds = (file.duration or 0) / 1e6
            """0 if the file does not tell, as one from a browser may not."""
            _check_length(self.seconds)
            if max(stream.codec_context.width, stream.codec_context.height) > MAX_SIDE:
                raise VMemError(f"its frames are over the limit of {MAX_SIDE} pixels a side")
            if (first := next(file.decode(stream), None)) is None:
                raise VMemError("the video has no frames")
            self._turns = round(first.rotation / 90) % 4
            size = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
            self.size = size[::-1] if self._turns % 2 else size
            """The width and height that a player shows."""

    def frames(self) -> Iterator[tuple[int, float, VideoFrame]]:
        """Each frame with its number and its seconds from the start, until the end or any damage."""
        import av

        with self._opened() as file:
            stream, start, last = file.streams.video[0], None, -np.inf
            stream.codec_context.thread_type = "AUTO"
            try:
                for number, frame in enumerate(file.decode(stream)):
                    time = number / 30 if frame.time is None else frame.time
                    start = time if start is None else start
                    _check_length(time - start)
                    if not 0 < time - last < _MIN_GAP:
                        last = time
                        yield number, time - start, frame
            except av.FFmpegError:
                self.is_cut_short = True

    def picture(self, frame: VideoFrame, size: tuple[int, int], kind: Literal["gray", "rgb24"]) -> np.ndarray:
        """A frame as an upright array of this width and height."""
        width, height = size[::-1] if self._turns % 2 else size
        is_hdr = kind == "rgb24" and frame.color_trc in (_PQ, _HLG)
        how = "AREA" if kind == "gray" else "LANCZOS"
        array = frame.reformat(width, height, "rgb48le" if is_hdr else kind, interpolation=how).to_ndarray()
        return np.rot90(_tone_mapped(array, frame.color_trc) if is_hdr else array, self._turns).copy()

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        import av

        with reading(self.path), self.path.open("rb") as raw:
            try:
                with av.open(raw, "r", container_options={"format_whitelist": _FORMATS}) as file:
                    if not file.streams.video:
                        raise VMemError("the video has no frames")
                    if not file.streams.video[0].codec_context:
                        raise VMemError("the video's codec is not known")
                    yield file
            except (av.FFmpegError, EOFError, UnicodeError) as error:
                raise VMemError("the video is damaged, is cut short or has no frames") from error


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS + 1:
        raise VMemError(f"the video is longer than the limit of {MAX_SECONDS // 60} minutes; trim it")


def _tone_mapped(levels: np.ndarray, transfer: int) -> np.ndarray:
    """8-bit sRGB from the 16-bit BT.2100 that recent phones record."""
    signal = np.linspace(0, 1, 2**16, dtype=np.float32)
    if transfer == _HLG:
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991) / 0.17883) + 0.28467) / 12)
        nits = 1000 * scene**1.2
    else:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593018)
    light = np.maximum((nits / 203)[levels] @ _BT2020_TO_SRGB.T.astype(np.float32), 0)  # 203 nits is white
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * np.tanh(np.maximum(light - _KNEE, 0) / (1 - _KNEE))
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded + 0.5).astype(np.uint8)
