"""How chains are divided among cores and devices, and sweeps into chunks."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbayes.run.program import start_chain
from jaxbayes_kernels import Kernel, Record

ACCELERATOR_CHAINS = 32
# From this many chains on, they start in groups that share a point.
MANY_CHAINS = 32
START_GROUPS = 8
# On a CPU vmap saves only overhead, and costs cache: it pays for tiny states alone.
CPU_GROUP_BYTES = 16_384
# One group adapts without leaving compiled code, which for short sweeps beats more cores.
CPU_ADAPTING_BYTES = 131_072
CHUNK_WORK_BYTES = 2**26
# For each chain. Every call fills this much, however few records it makes.
CHUNK_DRAW_BYTES = 2**19
LONGEST_CHUNK = 1024


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_chains(devices: list[Any]) -> int:
    """Choose a number of chains that keeps the devices busy."""
    if devices[0].platform == "cpu":
        return min(max(usable_cores(), 4), 8)
    return ACCELERATOR_CHAINS


def start_numbers(chains: int) -> Any:
    """Say which starting point each chain takes."""
    numbers = np.arange(chains, dtype=np.uint32)
    return numbers * START_GROUPS // chains if chains >= MANY_CHAINS else numbers


def tree_bytes(tree: Any) -> int:
    """Add up the sizes of arrays, or of their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@dataclass(frozen=True)
class Layout:
    """A division of the work. It depends on shapes alone, so that a seed fixes the draws.

    Attributes:
        state: The shapes of one chain's state.
        record: The shapes of one chain's record.
        group_size: Chains vmapped together. The last group is filled up with spare chains.
        chunk_sweeps: The most sweeps in one call, which bounds the wait for Ctrl-C.
        chunk_records: The most records in one call.
    """

    state: Any
    record: Record
    group_size: int
    chunk_sweeps: int
    chunk_records: int


def plan(kernel: Kernel, data: Any, chains: int, devices: list[Any]) -> Layout:
    """Divide a run, without compiling or allocating anything."""
    state = jax.eval_shape(partial(start_chain, kernel), np.uint32(0), np.uint32(0), data)
    record = jax.eval_shape(kernel.record, state, data)
    work = tree_bytes((state, data))
    if devices[0].platform == "cpu" and kernel.adapt and work <= CPU_ADAPTING_BYTES:
        group_size = chains
    elif devices[0].platform == "cpu":
        largest = max(1, min(CPU_GROUP_BYTES // work, chains // 8))
        group_size = max(size for size in range(1, largest + 1) if chains % size == 0)
    else:
        group_size = -(-chains // len(devices))
    sweeps = int(np.clip(CHUNK_WORK_BYTES // work, 1, LONGEST_CHUNK))
    records = int(np.clip(CHUNK_DRAW_BYTES // tree_bytes(record.draws), 1, sweeps))
    return Layout(state, record, group_size, sweeps, records)
