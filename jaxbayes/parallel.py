"""Work on rows × draws, in pieces that fit a core's cache, on all cores."""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

BLOCK_VALUES = 2**18
_limiting = threading.Lock()


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Piece, Result](
    work: Callable[[Piece], Result], pieces: Collection[Piece]
) -> list[Result]:
    """Apply a function to each piece. NumPy and compiled code let the threads run side by side."""
    if len(pieces) < 2:
        return list(map(work, pieces))
    pool = ThreadPoolExecutor(usable_cores())
    try:
        with _one_blas_thread():
            return list(pool.map(work, pieces))
    finally:
        # Or Ctrl-C would wait for all the rest.
        pool.shutdown(cancel_futures=True)


def by_blocks(work: Callable[[slice], ArrayLike], rows: int, width: int) -> np.ndarray:
    """Stack what a function gives for each block of rows, where a row takes `width` values."""
    height = max(1, BLOCK_VALUES // max(width, 1))
    starts = range(0, max(rows, 1), height)
    return np.concatenate(in_parallel(work, [slice(at, at + height) for at in starts]))


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The pieces already fill the cores, and BLAS's own threads would fight them."""
    # A second caller would take the first one's limit for the setting to restore.
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
