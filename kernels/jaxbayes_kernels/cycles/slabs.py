"""People and their cycles, partitioned into slabs: batches that each fit a processor's cache."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree
from numpy.typing import NDArray

from jaxbayes_kernels.platforms import active_platform
from jaxbayes_kernels.shapes import Positions, Values

# A value for each person of one slab, or of all slabs.
type People = Float[Array, "*slab person"]

SLAB_CYCLES = 4096


class Slabs(NamedTuple):
    """Whose each cycle is. Padding cycles belong to nobody, and padding people have no cycles."""

    owner: Int[Array, "slab cycle"]
    size: People


class Packing(NamedTuple):
    """Where each cycle and each person lies in the flattened slabs."""

    slabs: Slabs
    cycle_at: NDArray[np.int32]
    person_at: NDArray[np.int32]

    def cycles(self, values: Values, padding: float = 0) -> Values:
        """Turn cycle × anything into slab × anything × cycle."""
        return _placed(values, self.cycle_at, self.slabs.owner.shape, padding)

    def people(self, values: Values, padding: float = 0) -> Values:
        """Turn person × anything into slab × anything × person."""
        return _placed(values, self.person_at, self.slabs.size.shape, padding)


def pack(
    person: Positions,
    people: int,
    slab_cycles: int | None = None,
    padded: Callable[[int], int] = int,
) -> Packing:
    """Partition people into slabs with about equal numbers of cycles.

    Args:
        person: Whose each cycle is, numbered from 0.
        people: Their number.
        slab_cycles: About how many cycles a slab holds. By default there is one slab.
        padded: Rounds up a slab's numbers of people and of cycles.

    Example:
        packing = pack(np.array([0, 0, 1]), people=2)
        packing.cycles(np.array([28.0, 31.0, 57.0]))  # slab × cycle
    """
    sizes = np.bincount(person, minlength=people)
    # Even a slab that gets the longest record is then mostly full of others.
    count = max(1, len(person) // max(slab_cycles or len(person), 4 * int(sizes.max()), 1))
    rank = np.argsort(np.argsort(-sizes, kind="stable")) if count > 1 else np.arange(len(sizes))
    slot, turn = np.divmod(rank, count)
    slab = np.where(slot % 2, count - 1 - turn, turn)
    people = padded(int(slot.max()) + 1)
    person_at = slab * people + slot
    loads = np.bincount(slab[person], minlength=count)
    order, cycles = np.argsort(person_at[person], kind="stable"), padded(max(int(loads.max()), 1))
    cycle_at = np.empty(len(person), np.int32)
    shifts = np.arange(count) * cycles - (loads.cumsum() - loads)
    cycle_at[order] = np.arange(len(person)) + shifts.repeat(loads)
    owner = _placed(slot[person].astype(np.int32), cycle_at, (count, cycles), people)
    size = _placed(sizes.astype(float), person_at, (count, people), 0)
    return Packing(Slabs._make([owner, size]), cycle_at, person_at.astype(np.int32))


def each_slab[Result](function: Callable[..., Result], *arrays: PyTree) -> Result:
    """Apply a function to each slab of some arrays, and stack the results."""
    if len(jax.tree.leaves(arrays)[0]) > 1:
        # One after another suits a cache, and all at once an accelerator.
        if active_platform().accelerated:
            return jax.vmap(function)(*arrays)
        return lax.map(lambda slab: function(*slab), arrays)
    result = function(*jax.tree.map(lambda leaf: leaf[0], arrays))
    return jax.tree.map(lambda leaf: leaf[None], result)


def by_cycle(values: People, slab: Slabs) -> Float[Array, " cycle"]:
    """Give each cycle of one slab its owner's values."""
    # Fused with what follows, the gather would keep all of that from being vectorised.
    owners = lax.optimization_barrier(values).at[slab.owner]
    return lax.optimization_barrier(owners.get(mode="clip", wrap_negative_indices=False))


def by_person(values: Float[Array, " cycle"], slab: Slabs) -> People:
    """Add up the values of each person's cycles in one slab."""
    values = lax.optimization_barrier(values)
    return jax.ops.segment_sum(values, slab.owner, len(slab.size), indices_are_sorted=True)


def _placed(values: NDArray, at: NDArray, shape: tuple[int, ...], padding: float) -> NDArray:
    flat = np.full((shape[0] * shape[1], *values.shape[1:]), padding, values.dtype)
    flat[at] = values
    return np.ascontiguousarray(np.moveaxis(flat.reshape(*shape, *values.shape[1:]), 1, -1))
