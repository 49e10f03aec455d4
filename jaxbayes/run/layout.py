"""How chains are divided among cores and devices, and sweeps into chunks."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from jaxbayes.parallel import usable_cores
from jaxbayes_kernels import Kernel, Platform, Record
from jaxbayes_kernels.program import start_chain

ACCELERATOR_CHAINS = 32
# From this many chains on, they start in groups that share a point.
MANY_CHAINS = 32
START_GROUPS = 8
# On a CPU vmap saves only overhead, and costs cache: it pays for tiny states alone.
CPU_GROUP_BYTES = 16_384
# One group adapts without leaving compiled code, which for short sweeps beats more cores.
CPU_ADAPTING_BYTES = 131_072
# Replicates that share an accelerator may hold this much data in all.
REPLICATE_BYTES, MOST_LANES = 2**25, 16
CHUNK_WORK_BYTES = 2**26
# For each chain. Every call fills this much, however few records it makes.
CHUNK_DRAW_BYTES = 2**19
LONGEST_CHUNK = 1024
# For a whole group. Every call on an accelerator sends this much to the host.
TRANSFER_BYTES = 2**24


def default_chains(devices: list[jax.Device], hosts: int = 1) -> int:
    """Choose a number of chains that keeps the devices busy."""
    if not Platform.of(devices[0]).accelerated:
        return max(min(max(usable_cores(), 4), 8), hosts)
    return max(ACCELERATOR_CHAINS, hosts * len(devices))


def start_numbers(chains: int) -> NDArray[np.uint32]:
    """Say which starting point each chain takes."""
    numbers = np.arange(chains, dtype=np.uint32)
    return numbers * START_GROUPS // chains if chains >= MANY_CHAINS else numbers


def tree_bytes(tree: PyTree) -> int:
    """Add up the sizes of arrays, or of their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def shapes(tree: PyTree) -> Hashable:
    """Describe a tree's structure and shapes, in a form that can be compared and hashed."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(map(np.shape, leaves))


def lanes(data: PyTree, platform: Platform) -> int:
    """Say how many replicates of this data are best vmapped together."""
    size = 4 * sum(map(np.size, jax.tree.leaves(data))) or 1
    capacity = REPLICATE_BYTES if platform.accelerated else CPU_GROUP_BYTES // 4
    return int(np.clip(capacity // size, 1, MOST_LANES))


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

    state: PyTree
    record: Record
    group_size: int
    chunk_sweeps: int
    chunk_records: int


def plan(kernel: Kernel, data: PyTree, chains: int, platform: Platform, devices: int) -> Layout:
    """Divide a run among so many devices, without compiling or allocating anything."""
    state = jax.eval_shape(partial(start_chain, kernel), np.uint32(0), np.uint32(0), data)
    record = jax.eval_shape(kernel.record, state, data)
    work = tree_bytes((state, data))
    draw_bytes = tree_bytes(record.draws)
    sweeps, chain_bytes = int(np.clip(CHUNK_WORK_BYTES // work, 1, LONGEST_CHUNK)), CHUNK_DRAW_BYTES
    if platform.accelerated:
        group_size = -(-chains // devices)
        sweeps, chain_bytes = LONGEST_CHUNK, TRANSFER_BYTES // group_size
    elif kernel.adapt and work <= CPU_ADAPTING_BYTES:
        group_size = chains
    else:
        largest = max(1, min(CPU_GROUP_BYTES // work, chains // 8))
        group_size = max(size for size in range(1, largest + 1) if chains % size == 0)
    records = int(np.clip(chain_bytes // draw_bytes, 1, sweeps))
    return Layout(state, record, group_size, sweeps, records)
