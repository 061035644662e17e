"""Smooth filling of gaps, by averaging down a pyramid and interpolating back up."""

import numpy as np

from vmem.rendering.kernel import kernel, part


def spread(values: np.ndarray, weights: np.ndarray, reach: float = np.inf) -> np.ndarray:
    """(H, W, C) `values`, kept where their weight is above 0 and continued smoothly elsewhere.

    Heavier values prevail further from where they are. About `reach` pixels from any, the result fades to 0.
    """
    values, weights = np.ascontiguousarray(values, np.float32), np.ascontiguousarray(weights, np.float32)
    if max(weights.shape) == 1 or reach <= 1:
        return np.where(weights[..., None] > 0, values, np.float32(0))
    means, totals = _halve(values, weights)
    return _refine(spread(means, totals, reach / 2), values, weights)


@kernel
def _halve(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, columns, channels = values.shape
    means = np.zeros(((rows + 1) // 2, (columns + 1) // 2, channels), np.float32)
    totals = np.zeros(means.shape[:2], np.float32)
    for y in range(rows):
        for x in range(columns):
            if weights[y, x] > 0:
                totals[y // 2, x // 2] += weights[y, x]
                share = weights[y, x] / totals[y // 2, x // 2]
                for c in range(channels):
                    means[y // 2, x // 2, c] += (values[y, x, c] - means[y // 2, x // 2, c]) * share
    return means, totals


@kernel
def _refine(coarse: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows, columns, channels = values.shape
    out = values.copy()
    for y in range(rows):
        for x in range(columns):
            if weights[y, x] <= 0:
                for c in range(channels):
                    out[y, x, c] = bilinear(coarse, (x + 0.5) / 2, (y + 0.5) / 2, c)
    for _ in range(4 if rows * columns < 30_000 else 0):  # takes the pyramid's blocks out of wide gaps
        for y in range(rows):
            up, down = max(y - 1, 0), min(y + 1, rows - 1)
            for x in range(columns):
                if weights[y, x] <= 0:
                    left, right = max(x - 1, 0), min(x + 1, columns - 1)
                    for c in range(channels):
                        out[y, x, c] = (
                            out[up, x, c] + out[down, x, c] + out[y, left, c] + out[y, right, c]
                        ) / 4
    return out


@part
def bilinear(values: np.ndarray, x: float, y: float, channel: int) -> float:
    rows, columns = values.shape[:2]
    x, y = min(max(x - 0.5, 0.0), columns - 1.0), min(max(y - 0.5, 0.0), rows - 1.0)
    left, top = int(x), int(y)
    right, bottom, s, t = min(left + 1, columns - 1), min(top + 1, rows - 1), x - left, y - top
    upper = values[top, left, channel] * (1 - s) + values[top, right, channel] * s
    return (
        upper * (1 - t) + (values[bottom, left, channel] * (1 - s) + values[bottom, right, channel] * s) * t
    )
