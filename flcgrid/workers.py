"""Spreads jobs over threads, processes or a Dask cluster. Results keep their items' order."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from typing import Any

from flcgrid.bar import Progress
from flcgrid.errors import InputError, RunError

CONNECT_S = 10
ATTEMPTS = 3  # Dask itself gives a job up after three lost workers


@contextmanager
def cores(jobs: int | None = None, processes: bool = False) -> Iterator[Executor]:
    """Threads suffice for kernels, which release the interpreter's lock."""
    count = jobs or len(os.sched_getaffinity(0))
    pool = (
        ProcessPoolExecutor(count, get_context("fork")) if processes else ThreadPoolExecutor(count)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel[T, R](
    job: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None,
    progress: Progress | None,
    processes: bool = False,
) -> list[R]:
    results: list[R] = []
    with cores(jobs, processes) as pool:
        for result in pool.map(job, items):
            results.append(result)
            if progress:
                progress(len(results) / len(items))
    return results


def on_cluster[T, R](
    job: Callable[[T], R], items: Sequence[T], address: str, progress: Progress | None
) -> list[R]:
    try:
        dask: Any = import_module("distributed")
        client = dask.Client(address, timeout=CONNECT_S, set_as_default=False)
    except ImportError:
        raise RunError("--dask needs Dask. Install flcgrid[dask].") from None
    except ValueError as error:
        raise InputError(f"{address} is no address of a Dask scheduler: {error}.") from None
    except OSError:
        raise RunError(f"no Dask scheduler answers at {address}.") from None
    results: dict[int, R] = {}
    with client:
        for _ in range(ATTEMPTS):
            left = [i for i in range(len(items)) if i not in results]
            futures = {client.submit(job, items[i], pure=False): i for i in left}
            for future in dask.as_completed(futures, loop=client.loop):
                try:
                    results[futures[future]] = future.result()
                except dask.KilledWorker:
                    continue
                except dask.CancelledError:
                    raise RunError(f"the Dask scheduler at {address} has gone.") from None
                if progress:
                    progress(len(results) / len(items))
    if len(results) < len(items):
        raise RunError("every Dask worker that took one of the cases has died. See their logs.")
    return [results[i] for i in range(len(items))]
