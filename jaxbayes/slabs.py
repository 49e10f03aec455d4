"""Work on rows × draws, in pieces that fit a core's cache, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from jaxbayes.run.layout import usable_cores

SLAB_VALUES = 2**18


def in_parallel[Result](work: Callable[[Any], Result], pieces: Any) -> list[Result]:
    """Apply a function to each piece. NumPy and compiled code let the threads run side by side."""
    if len(pieces) < 2:
        return list(map(work, pieces))
    pool = ThreadPoolExecutor(usable_cores())
    try:
        # The pieces already fill the cores, and BLAS's own threads would fight them.
        with _libraries().limit(limits=1, user_api="blas"):
            return list(pool.map(work, pieces))
    finally:
        # Or Ctrl-C would wait for all the rest.
        pool.shutdown(cancel_futures=True)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def by_slabs(work: Callable[[slice], Any], rows: int, width: int) -> NDArray[Any]:
    """Stack what a function gives for each slab of rows, where a row takes `width` values."""
    height = max(1, SLAB_VALUES // max(width, 1))
    starts = range(0, max(rows, 1), height)
    return np.concatenate(in_parallel(work, [slice(at, at + height) for at in starts]))
