"""An ordered parallel map that divides the CPU's cores among threads."""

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
    """Yield ``work(item)`` in order, from at most ``most`` threads that share the cores.

    About two items per thread are queued ahead. Closing the iterator sets ``ended`` and waits for
    running items, so long work should check that event and stop early.
    """
    torch = sys.modules.get("torch")  # Avoid importing it for work that does not need it.
    threads = torch.get_num_threads() if torch else os.cpu_count() or 1
    set_threads = torch.set_num_threads if torch else int
    workers, pending = max(1, min(threads, most)), deque[Future[R]]()
    pool = ThreadPoolExecutor(workers, initializer=set_threads, initargs=(threads // workers,))
    blas = threadpool_limits(threads // workers, "blas")  # NumPy's idle threads spin on busy cores.
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        (ended or Event()).set()
        pool.shutdown(cancel_futures=True)
        blas.restore_original_limits()
        set_threads(threads)  # The workers' setting also became the default for new threads.
