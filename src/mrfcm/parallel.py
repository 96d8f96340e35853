"""Work spread over threads. Kernels release the interpreter lock, so threads use every core."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from mrfcm.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

MIN_ROWS_SHARED_OUT = 400_000


def thread_count() -> int:
    """The cores that this process may use, unless OMP_NUM_THREADS asks for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked)) if asked.isdigit() else cores or 1)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool = True
) -> list[Result]:
    """Give the results in the order of `items`, so that the number of threads changes nothing."""
    threads = min(thread_count(), len(items)) if worthwhile else 1
    if threads <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def overlapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Work on each item in another thread, while this one makes the next and uses the last."""
    if thread_count() == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as pool:
        pending = None
        for item in items:
            done, pending = pending, pool.submit(work, item)
            if done is not None:
                yield done.result()
        if pending is not None:
            yield pending.result()


def in_stretches(work: Callable[[slice], object], size: int, cost: int = 1) -> None:
    """Work on all of so many rows, shared out if they are many. Each costs so many look-ups."""
    if size * cost < MIN_ROWS_SHARED_OUT or size < 2:
        work(slice(None))
    else:
        stride = -(-size // thread_count())
        in_threads(work, [slice(first, first + stride) for first in range(0, size, stride)])


@contextmanager
def meanwhile(work: Callable[[], Result], worthwhile: bool) -> Iterator[Callable[[], Result]]:
    """Start some work on a spare core, if there is one, and give what waits for its result."""
    if not worthwhile or thread_count() == 1:
        yield work
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result


def in_jobs(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, jobs: int | None = None
) -> list[Result]:
    """Run whole fits side by side, on threads or on the back end of `joblib.parallel_config`.

    The number at once is `jobs`, or else joblib's `n_jobs` if one is set, or else `thread_count`.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    return_as = "generator" if backend.supports_return_generator else "list"
    run = Parallel(
        jobs or configured_jobs() or thread_count(), prefer="threads", return_as=return_as
    )
    results = []
    with serial_blas, progress(label, len(items)) as report:
        for each in run(map(delayed(work), items)):
            results.append(each)
            report(len(results))
    return results


def configured_jobs() -> int | None:
    """The `n_jobs` of the `joblib.parallel_config` in force."""
    from joblib.parallel import get_active_backend

    jobs: int | None = get_active_backend()[1]
    return jobs


class _SerialBlas:
    """While any thread is inside, matrix products stay on the thread that asks for them.

    Those here are small or already run side by side, and BLAS's own threads spin for a long time
    whenever another process holds a core.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limits = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limits.restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Searching for them is slow, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


serial_blas = _SerialBlas()
