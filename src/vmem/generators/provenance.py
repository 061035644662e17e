"""Remembers, for each pixel, whether it was invented and from how far away it was first seen.

A copy of a copy loses detail as the camera comes closer. With this record the loss is known, and what was
invented can be drawn again at the new size.
"""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vmem.rendering.canvas import Canvas
from vmem.rendering.kernel import kernel
from vmem.rendering.source import source_of
from vmem.rendering.tiles import carry
from vmem.view import View

PROVENANCE = "warp.provenance"
"""The extra: H×W int16, deflated. Bit 0 marks an invented pixel, and the rest is its first `sizes`."""
STEPS = 16
"""Of a size, to a doubling."""
_WALKED_INTO = 2.4 * STEPS  # the enlargement at which nothing is left of a surface


class Provenance:
    """That of a canvas which was drawn from `views`. A view without a record counts as a photo."""

    def __init__(self, canvas: Canvas, views: Sequence[View]) -> None:
        self._canvas, self._focal = canvas, canvas.camera.intrinsics[0, 0]
        self._record = record = np.zeros(canvas.camera.shape, np.int16)
        for index, (view, source) in enumerate(zip(views, canvas.sources, strict=True)):
            transfer = canvas.camera.transfer(source.camera)
            _look_up(canvas.nearness, canvas.owner, index, transfer, view.derived(_record), record)
        self.is_invented = (record & 1) > 0
        self.enlargement = (record >> 1) - sizes(canvas.nearness, self._focal)
        """Since each pixel was first seen, in `STEPS`."""

    def walked_into(self, photo: View) -> np.ndarray:
        """The pixels that the camera has come so close to that it passes through. A zoom does not count."""
        zoom = STEPS * max(math.log2(self._focal / photo.camera.intrinsics[0, 0]), 0)
        return self.enlargement > _WALKED_INTO + zoom

    def extras(self, new: np.ndarray) -> dict[str, np.ndarray]:
        """The record for the canvas's view, once its `new` pixels have been invented."""
        np.copyto(self._record, 2 * sizes(self._canvas.nearness, self._focal) + 1, where=new)
        return {PROVENANCE: np.frombuffer(zlib.compress(self._record.astype("<i2").tobytes(), 1), np.uint8)}


def sizes(nearness: np.ndarray, focal: float) -> np.ndarray:
    """The logarithm of the width that each pixel covers, in steps."""
    # A float's bits, read as a whole number, are its logarithm to within a step and a half.
    bits = (nearness * np.float32(focal)).astype(np.float32, copy=False).view(np.int32)
    return (127 * STEPS - bits // (2**23 // STEPS)).astype(np.int16)


def _record(view: View) -> np.ndarray:
    if PROVENANCE in view.extras:
        with suppress(zlib.error, ValueError):
            data = zlib.decompressobj().decompress(view.extras[PROVENANCE].tobytes(), 2 * view.depth.size)
            return np.frombuffer(data, "<i2").reshape(view.camera.shape).astype(np.int16)
    return 2 * sizes(source_of(view).nearness, view.camera.intrinsics[0, 0])


@kernel
def _look_up(
    nearness: np.ndarray,
    owner: np.ndarray,
    index: int,
    transfer: np.ndarray,
    theirs: np.ndarray,
    record: np.ndarray,
) -> None:
    rows, columns = theirs.shape
    for y in range(nearness.shape[0]):
        for x in range(nearness.shape[1]):
            if owner[y, x] == index and nearness[y, x] > 0:
                u, v, _ = carry(transfer, x + 0.5, y + 0.5, nearness[y, x])
                record[y, x] = theirs[int(min(max(v, 0), rows - 1)), int(min(max(u, 0), columns - 1))]
