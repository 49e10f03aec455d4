"""Keeping compiled code within bounds in memory, and whole on disk.

JAX keeps a program for every shape that it has met, and beneath those the traces of its own
functions, in caches that only `jax.clear_caches` reaches. So that is called once enough shapes have
gathered, and only on meeting a new one, which has to be compiled anyway.
"""

import gc
import threading
from collections.abc import Hashable
from functools import cache
from typing import Any, Literal

import jax
import numpy as np
import pyarrow
from jaxtyping import PyTree

type Kind = Literal["run", "output"]

# A run's code takes 20 to 70 MB, and an output's about 10.
MOST_SHAPES: dict[Kind, float] = {"run": 10, "output": 32}
_known: dict[Kind, set[Hashable]] = {kind: set() for kind in MOST_SHAPES}
_lock = threading.Lock()


def make_room(kind: Kind, code: Hashable, arguments: PyTree) -> None:
    """Announce that some code is about to run on these arguments."""
    key = code, *map(np.shape, jax.tree.leaves(arguments))
    with _lock:
        if key in _known[kind]:
            return
        if len(_known[kind]) >= MOST_SHAPES[kind]:
            for keys in _known.values():
                keys.clear()
            jax.clear_caches()
            # Programs sit in cycles, and hold far more memory than Python sees.
            gc.collect()
        _known[kind].add(key)
        # glibc keeps what the compiler has freed, in a heap for each thread. This is its trim.
        pyarrow.system_memory_pool().release_unused()


@cache
def mend_disk_cache() -> None:
    """Have JAX delete an entry of its persistent cache that it cannot read, and so write it anew.

    It would otherwise warn of that entry in every process, and it offers no setting for this.
    """
    from jax._src import compilation_cache

    read = compilation_cache.get_executable_and_time

    def read_or_delete(key: str, *arguments: Any, **keywords: Any) -> object:
        try:
            return read(key, *arguments, **keywords)
        except OSError:
            raise
        except Exception:
            disk: Any = compilation_cache._cache
            (disk._path / f"{key}-cache").unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = read_or_delete  # type: ignore[assignment]
