"""Work on several cores, in bounded memory."""

import os
from collections.abc import Callable, Collection, Generator
from concurrent.futures import ThreadPoolExecutor

CORES = os.process_cpu_count() or 1


def each[T, R](
    work: Callable[[T], R],
    items: Collection[T],
    progress: Callable[[int, int], object] | None = None,
    most_threads: int = 8,
) -> Generator[R]:
    """`map`, with other threads working a few items ahead. Closing it drops those that have not begun.

    `progress(done, total)` is called once each result has been used.
    """
    count = min(CORES, most_threads)
    threads = ThreadPoolExecutor(count)
    try:
        for done, result in enumerate(threads.map(work, items, buffersize=2 * count), 1):
            yield result
            if progress:
                progress(done, len(items))
    finally:
        threads.shutdown(cancel_futures=True)
