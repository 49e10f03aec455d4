"""Independence proposals (Tierney 1994) from a histogram of each person's collapsed conditional.

An irregular person's posterior in level and log precision has many modes. A draw from their
histogram reaches any of them in one step, where jumps of fixed sizes need five to ten.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt8, UInt16
from scipy.special import softmax

from jaxbayes_kernels.cycles.slabs import People, Slabs
from jaxbayes_kernels.shapes import Values

# Bins of level, and of log precision. A cell's number must fit a byte.
BINS = 32, 8
CELLS, SLOTS = 256, 1024
# Histograms take 1.5 kB a person, and go with every call and checkpoint.
MOST_PEOPLE = 10_000
LENGTH_STEP = 0.005
# The histogram of someone whose mode lies far from the others' must still reach it.
LEVEL_SDS, LEAST_RADIUS = 3.8, 0.3
# A cell this likely gets a slot of its own, or a chain would linger in a rare mode.
RARE = 1e-6


class Grid(NamedTuple):
    """The cells' lowest corner and their size, and the share of moves that use the histograms."""

    corner: Float[Array, " 2"]
    size: Float[Array, " 2"]
    share: Array


class Histograms(NamedTuple):
    """Each person's equally likely slots name a cell each; `slots` counts them by cell."""

    cell: UInt8[Array, "slab person slot"]
    slots: UInt16[Array, "slab person cell"]


def blank(slabs: Slabs) -> tuple[Grid, Histograms] | None:
    """Make histograms that no move uses yet, or none for too many people."""
    shape, dtype = slabs.size.shape, slabs.size.dtype
    if slabs.size.size > MOST_PEOPLE:
        return None
    grid = np.zeros(2, dtype), np.ones(2, dtype), np.zeros((), dtype)
    own = np.zeros((*shape, SLOTS), np.uint8), np.ones((*shape, CELLS), np.uint16)
    return Grid._make(grid), Histograms._make(own)


def propose(
    grid: Grid, own: Histograms, point: Sequence[People], choice: People, within: Sequence[People]
) -> tuple[People, People, People]:
    """From uniforms, give one slab's steps in level and log precision, and log Hastings ratios."""

    def look_up(table: Array, column: Array) -> Array:
        at = lax.optimization_barrier(column.astype(jnp.int32))[:, None]
        found = jnp.take_along_axis(table, at, 1, mode="clip")
        return lax.optimization_barrier(found[:, 0]).astype(choice.dtype)

    cell = look_up(own.cell, choice * SLOTS)
    row = jnp.floor(cell / BINS[1])
    steps = [
        grid.corner[axis] + grid.size[axis] * (bin_ + within[axis]) - point[axis]
        for axis, bin_ in enumerate((row, cell - BINS[1] * row))
    ]
    bins = [jnp.floor((point[axis] - grid.corner[axis]) / grid.size[axis]) for axis in (0, 1)]
    inside = (bins[0] >= 0) & (bins[0] < BINS[0]) & (bins[1] >= 0) & (bins[1] < BINS[1])
    back = jnp.where(inside, look_up(own.slots, bins[0] * BINS[1] + bins[1]), 0)
    return steps[0], steps[1], jnp.log(back / look_up(own.slots, cell))


def build(
    slabs: Slabs,
    log_length: Values,
    seen: tuple[Values, Values],
    log_likelihood: Callable[[Values, Values], Values],
    log_prior: Callable[[Values, Values], Values],
    share: float,
) -> tuple[Grid, Histograms]:
    """On the host, build histograms over the range of the levels and log precisions `seen`.

    `log_likelihood` takes one cycle's residuals and log precisions. `log_prior` takes the cells'
    levels and log precisions, and gives slab × person × cell.
    """
    radius = max(LEVEL_SDS * seen[0].std(), LEAST_RADIUS)
    lowest, highest = np.quantile(seen[1], [0, 0.95]) + np.array([-0.7, 0.3])
    corner = np.array([seen[0].mean() - radius, lowest])
    size = np.array([2 * radius, highest - lowest]) / BINS
    level, log_precision = corner[:, None] + size[:, None] * (np.indices(BINS).reshape(2, -1) + 0.5)

    count, people = slabs.size.shape
    owner = np.asarray(slabs.owner)
    real = owner < people
    steps, step_of = np.unique(np.round(log_length[real] / LENGTH_STEP), return_inverse=True)
    frequencies = np.zeros((count * people, len(steps)), np.float32)
    np.add.at(frequencies, ((owner + people * np.arange(count)[:, None])[real], step_of), 1)
    terms = log_likelihood(LENGTH_STEP * steps[:, None] - level, log_precision)
    logs = frequencies @ terms + log_prior(level, log_precision).reshape(-1, CELLS)
    chances = softmax(logs, 1)
    reserved = chances > RARE
    through = np.round((SLOTS - reserved.sum(1, keepdims=True)) * chances.cumsum(1))
    slots = (reserved + np.diff(through, prepend=0)).astype(np.uint16)
    cell = np.tile(np.arange(CELLS, dtype=np.uint8), len(slots)).repeat(slots.ravel())
    own = cell.reshape(count, people, SLOTS), slots.reshape(count, people, CELLS)
    return Grid._make([corner, size, np.array(share)]), Histograms._make(own)
