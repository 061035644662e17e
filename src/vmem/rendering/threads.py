"""Work on several cores, in bounded memory."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

CORES = os.process_cpu_count() or 1


def each[T, R](work: Callable[[T], R], items: Iterable[T], most_threads: int = 8) -> Generator[R]:
    """`map`, with other threads working a few items ahead. Closing it drops those that have not begun."""
    count = min(CORES, most_threads)
    threads = ThreadPoolExecutor(count)
    try:
        yield from threads.map(work, items, buffersize=2 * count)
    finally:
        threads.shutdown(cancel_futures=True)
