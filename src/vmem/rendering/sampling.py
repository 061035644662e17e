"""Bicubic look-ups in an image.

The filter is written as LLVM vector code because every pixel of every frame passes through it, and
benchmarks/sampling.py shows plain Numba and OpenCV's `remap` to be several times slower.
"""

from typing import Any, cast

import cv2
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vmem.rendering.kernel import inline

_PAD = 2
_PHASES = 64  # positions between two pixels


def _cubic(sharpness: float) -> np.ndarray:
    """(phases, 16) Keys' cubic filter: four weights, each repeated for a pixel's four bytes."""
    x = np.abs(np.arange(_PHASES)[:, None] / _PHASES - np.arange(-1, 3))
    near = (2 - sharpness) * x**3 - (3 - sharpness) * x**2 + 1
    return np.where(x <= 1, near, -sharpness * (x - 1) * (x - 2) ** 2).repeat(4, axis=1).astype(np.float32)


CATMULL_ROM = _cubic(0.5)


def pack(image: np.ndarray, wrap: bool = False) -> np.ndarray:
    """An image of three or four channels with a border, and one 32-bit word to a pixel."""
    image = image if image.shape[2] == 4 else cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    border = cv2.BORDER_WRAP if wrap else cv2.BORDER_REPLICATE
    return cv2.copyMakeBorder(image, _PAD, _PAD, _PAD, _PAD, border).view(np.uint32)[..., 0]


@inline
def place(position: float, size: int) -> np.int32:
    """A position along a packed image's side of `size`, moved inside it, in 64ths of a pixel."""
    within = min(max(np.float32(position), np.float32(0.5)), np.float32(size - 2 * _PAD - 0.5))
    return np.int32(within * np.float32(_PHASES) + np.float32(_PHASES / 2 + 0.5))


@inline
def sample(address: int, columns: int, weights: int, x: int, y: int) -> tuple[float, float, float, float]:
    """The four channels at a `place`, given the addresses of a packed image and of `CATMULL_ROM`.

    They overshoot 0 to 255 beside hard edges.
    """
    corner = address + 4 * ((y >> 6) * columns + (x >> 6))
    return _filter(corner, 4 * columns, weights + 64 * (x & 63), weights + 64 * (y & 63))


@cast(Any, intrinsic)
def _filter(_context: Any, corner: Any, stride: Any, across: Any, down: Any) -> Any:
    """Filters the 4×4 pixels at an address, a whole row at a time, which Numba would not do by itself."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, step, across, down = arguments
        floats = ir.VectorType(ir.FloatType(), 16)

        def load(at: Any, kind: Any) -> Any:
            return builder.load(builder.inttoptr(at, kind.as_pointer()), align=1)

        def lanes(vector: Any, picks: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(picks))(picks))

        total = floats(None)
        for row in range(4):
            pixels = builder.uitofp(load(address, ir.VectorType(ir.IntType(8), 16)), floats)
            total = builder.fadd(total, builder.fmul(pixels, lanes(load(down, floats), [4 * row] * 16)))
            address = builder.add(address, step)
        total = builder.fmul(total, load(across, floats))
        for half in 8, 4:
            total = builder.fadd(lanes(total, [*range(half)]), lanes(total, [*range(half, 2 * half)]))
        colour = [builder.extract_element(total, ir.IntType(32)(channel)) for channel in range(4)]
        return context.make_tuple(builder, signature.return_type, colour)

    return types.UniTuple(types.float32, 4)(*[types.int64] * 4), build
