"""Sharing work among a processor's cores."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from threadpoolctl import threadpool_limits


def in_parallel[T, R](
    work: Callable[[T], R], items: Iterable[T], most: int = 64, ended: Event | None = None
) -> Iterator[R]:
    """In order, each item on one core unless that makes over ``most`` at once; and few ahead.

    Work that has begun is waited for, so long work should give up once ``ended`` is set.
    """
    torch = sys.modules.get("torch")  # Work that does without it is spared its import.
    threads = torch.get_num_threads() if torch else os.cpu_count() or 1
    use_threads = torch.set_num_threads if torch else int
    lanes, begun = max(1, min(threads, most)), deque[Future[R]]()
    pool = ThreadPoolExecutor(lanes, initializer=use_threads, initargs=(threads // lanes,))
    blas = threadpool_limits(threads // lanes, "blas")  # NumPy's idle threads spin on busy cores.
    try:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 2 * lanes:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        (ended or Event()).set()
        pool.shutdown(cancel_futures=True)
        blas.restore_original_limits()
        use_threads(threads)  # The workers' setting is also the default for new threads.
