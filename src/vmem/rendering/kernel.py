"""How kernels are compiled and spread over cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, cast

from numba import njit

from vmem.kernels import compiled
from vmem.rendering.threads import CORES

# Numba's own thread pool aborts when two threads enter it, as the explorer's do, so it is not used.
kernel: Any = compiled(nogil=True, fastmath=True, error_model="numpy")
part: Any = cast(Any, njit)(
    fastmath=True, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True
)
"""For a function that only kernels call. It is compiled once, where `inline` is compiled at every call."""
inline: Any = njit(inline="always", fastmath=True, error_model="numpy")

_CORES = min(CORES, 4)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_CORES, "vmem")  # one per process, because threads do not survive a fork


def in_bands(work: Callable[[int, int], object], rows: int) -> None:
    """Calls `work(top, bottom)` for bands of rows side by side. The result must not depend on the bands."""
    first, *others = pairwise(rows * band // _CORES for band in range(_CORES + 1))
    jobs = [_pool(os.getpid()).submit(work, *band) for band in others]
    work(*first)
    for job, band in zip(jobs, others, strict=True):
        work(*band) if job.cancel() else job.result()  # a busy pool is not waited for
