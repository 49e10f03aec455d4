"""A smooth posterior as a prior and a weighted sum over rows, and how to evaluate it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxbayes_kernels.contract import Record
from jaxbayes_kernels.platforms import active_platform

type Position = Float[Array, " size"]

# Rows come in multiples of this. On a CPU, a batch of positions on so many rows stays in cache.
BLOCK_ROWS = 512
ACCELERATOR_BLOCKS = 64


class Target[Rows, Shared](NamedTuple):
    """The functions of a posterior. It keys compiled code, so build it in a cached function.

    Attributes:
        row_terms: `(position, rows) -> log-likelihood of each row`, for any slice of the rows.
        log_prior: `(position, shared) -> scalar`: all that is not a sum over rows.
        record: `(position, shared) -> Record`.
    """

    row_terms: Callable[[Position, Rows], Array]
    log_prior: Callable[[Position, Shared], Array]
    record: Callable[[Position, Shared], Record]


class SmoothData[Rows, Shared](NamedTuple):
    """The arrays of a posterior.

    Attributes:
        rows: A tree of arrays, each with the rows on its last axis, `pad_rows` long.
        weights: How often each row counts.
        shared: A tree of the arrays that the prior and the record read.
        start: Where the search for the mode begins.
    """

    rows: Rows
    weights: Float[Array, " row"]
    shared: Shared
    start: Position


class Laplace(NamedTuple):
    """The Laplace approximation: `centre + root @ white`, for whitened standard normal `white`.

    `heavy_share` of independent proposals take `white` from Student's t instead. The pilot may
    refit all three to a skewed posterior.

    Densities are summed as differences from the mode's `terms` and `prior`, since a float32 sum of
    a million terms is too coarse for an acceptance ratio.
    """

    centre: Position
    root: Float[Array, "size size"]
    heavy_share: Float[Array, ""]
    terms: Float[Array, " row"]
    prior: Float[Array, ""]


class LaplaceData(NamedTuple):
    """The data of the kernels that the pilot chooses between."""

    smooth: SmoothData
    laplace: Laplace


def pad_rows(count: int) -> int:
    """Round a number of rows up to one that the kernels take. Give the padding weight zero.

    Args:
        count: The number of real rows.
    """
    unit = BLOCK_ROWS if count > BLOCK_ROWS else 16
    return -(-count // unit) * unit


def sum_over_blocks[Rows, Sum](function: Callable[[Rows], Sum], rows: Rows) -> Sum:
    """Add up a function's results over slices of the rows, which bounds its memory."""
    count = jax.tree.leaves(rows)[0].shape[-1]
    width = min(count, BLOCK_ROWS * (ACCELERATOR_BLOCKS if active_platform().accelerated else 1))

    def block(start: Array | int, size: int) -> Sum:
        return function(
            jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, start, size, -1), rows)
        )

    def add(total: Sum, start: Array) -> tuple[Sum, None]:
        return jax.tree.map(jnp.add, total, block(start, width)), None

    if count == width:
        return function(rows)
    if rest := count % width:
        total = block(count - rest, rest)
    else:
        total = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: block(0, width)))
    return lax.scan(add, total, jnp.arange(0, count - rest, width, dtype=jnp.uint32))[0]


def log_density(target: Target, position: Position, data: LaplaceData) -> Array:
    """Evaluate one position, relative to the mode."""
    smooth, laplace = data
    likelihood = _log_ratio(target, position, (smooth.rows, smooth.weights, laplace.terms))
    return likelihood + (target.log_prior(position, smooth.shared) - laplace.prior)


def log_densities(target: Target, positions: Array, data: LaplaceData) -> Array:
    """Evaluate a batch of positions, relative to the mode. For a regression it is one product."""
    smooth, laplace = data
    likelihood = sum_over_blocks(
        lambda block: jax.vmap(lambda position: _log_ratio(target, position, block))(positions),
        (smooth.rows, smooth.weights, laplace.terms),
    )
    priors = jax.vmap(target.log_prior, (0, None))(positions, smooth.shared)
    total = likelihood + (priors - laplace.prior)
    return jnp.where(jnp.isnan(total), -jnp.inf, total)


def _log_ratio(target: Target, position: Position, block: tuple[object, Array, Array]) -> Array:
    rows, weights, at_mode = block
    return (weights * (target.row_terms(position, rows) - at_mode)).sum()
