"""The Bayesian graphical lasso by block Gibbs (Wang 2012), for normal items with missing cells.

docs/algorithms/graph.md derives each move.
"""

from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.contract import Block, Info, Kernel, Record, Untuned
from jaxbayes_kernels.graph import column, summaries

# The single rate of the non-adaptive lasso is Gamma(1, this).
SINGLE_RATE_PRIOR = 0.01
MISSING_RELAXATION = -0.5


class Gaps(NamedTuple):
    """The rows with missing cells. Those not `present` are padding, and hold zeros."""

    values: Float[Array, "item row"]
    missing: Bool[Array, "item row"]
    present: Bool[Array, " row"]


class GaussianData(NamedTuple):
    """Complete rows enter through their count, mean and centred scatter alone."""

    rows: Float[Array, ""]
    complete_rows: Float[Array, ""]
    complete_mean: Float[Array, " item"]
    complete_scatter: Float[Array, "item item"]
    gaps: Gaps | None
    prior: column.Shrinkage


class GaussianState(NamedTuple):
    """`filled` completes the rows with gaps. `rate` is that of the diagonal's prior."""

    precision: Float[Array, "item item"]
    mean: Float[Array, " item"]
    filled: Float[Array, "item row"] | None
    rate: Float[Array, ""]


@cache
def gaussian_kernel(
    *, gaps: bool, adaptive: bool = True, factorise: bool = True
) -> Kernel[GaussianState, GaussianData, Untuned]:
    """Build the kernel for `GaussianData` with or without gaps.

    Args:
        gaps: Whether the data have any.
        adaptive: If false, all entries share one Laplace rate.
        factorise: Whether to draw a column's entries jointly. False is faster for many items that
            are far from collinear.

    Example:
        >>> kernel = gaussian_kernel(gaps=False)
    """
    blocks = [Block("missing", _update_missing)] if gaps else []
    blocks.append(Block("mean", _update_mean))
    if not adaptive:
        blocks.append(Block("rate", _update_rate))
    columns = partial(_update_precision, adaptive=adaptive, factorise=factorise)
    return Kernel(_init, (*blocks, Block("precision", columns)), _record, warmup=100)


def _init(key: PRNGKeyArray, data: GaussianData) -> GaussianState:
    mean_key, precision_key = jax.random.split(key)
    mean = 0.2 * jax.random.normal(mean_key, data.complete_mean.shape, data.rows.dtype)
    filled = None if data.gaps is None else data.gaps.values
    precision = column.dispersed_precision(precision_key, _scatter(0 * mean, filled, data))
    return GaussianState(precision, mean, filled, jnp.ones_like(data.rows))


def _scatter(mean: Array, filled: Array | None, data: GaussianData) -> Array:
    offset = data.complete_mean - mean
    scatter = data.complete_scatter + data.complete_rows * jnp.outer(offset, offset)
    if data.gaps is None or filled is None:
        return scatter
    residual = (filled - mean[:, None]) * data.gaps.present
    return scatter + residual @ residual.T


def _update_missing(
    key: PRNGKeyArray, state: GaussianState, tuning: Untuned, data: GaussianData
) -> tuple[GaussianState, Info]:
    assert state.filled is not None and data.gaps is not None

    def visit(filled: Array, inputs: tuple[Array, ...]) -> tuple[Array, None]:
        item, weights, missing, normal = inputs
        deviation = (weights @ filled - weights @ state.mean) / weights[item]
        fresh = normal * lax.rsqrt(weights[item])
        step = draws.overrelax(deviation, fresh, MISSING_RELAXATION) - deviation
        row = filled[item] + jnp.where(missing, step, 0)
        return lax.dynamic_update_index_in_dim(filled, row, item, 0), None

    normal = jax.random.normal(key, state.filled.shape, state.filled.dtype)
    inputs = jnp.arange(len(normal), dtype=jnp.uint32), state.precision, data.gaps.missing, normal
    return state._replace(filled=lax.scan(visit, state.filled, inputs)[0]), {}


def _update_mean(
    key: PRNGKeyArray, state: GaussianState, tuning: Untuned, data: GaussianData
) -> tuple[GaussianState, Info]:
    total = data.complete_rows * data.complete_mean
    if state.filled is not None:
        total += state.filled.sum(1)
    normal = jax.random.normal(key, total.shape, total.dtype)
    error = solve_triangular(draws.cholesky(state.precision), normal, lower=True, trans=1)
    return state._replace(mean=total / data.rows + error * lax.rsqrt(data.rows)), {}


def _update_rate(
    key: PRNGKeyArray, state: GaussianState, tuning: Untuned, data: GaussianData
) -> tuple[GaussianState, Info]:
    items = len(state.precision)
    gamma = draws.gamma(key, 1 + items * (items + 1) / 2, (), state.rate.dtype)
    return state._replace(rate=gamma / (SINGLE_RATE_PRIOR + jnp.abs(state.precision).sum() / 2)), {}


def _update_precision(
    key: PRNGKeyArray,
    state: GaussianState,
    tuning: Untuned,
    data: GaussianData,
    *,
    adaptive: bool,
    factorise: bool,
) -> tuple[GaussianState, Info]:
    def visit(
        carry: tuple[Array, Array], inputs: tuple[Array, Array, column.Noise]
    ) -> tuple[tuple[Array, Array], None]:
        (precision, covariance), (item, scatter, noise) = carry, inputs
        current = column.take(item, precision, covariance, scatter, scatter[item], data.rows)
        rates = state.rate
        if adaptive:
            current = column.collapsed_metropolis(current, noise, data.prior)
            rates = column.adaptive_rates(current, noise, data.prior)
        precisions = column.mixing_precisions(rates, jnp.abs(current.entries), noise)
        current = column.redraw(current, noise, precisions, state.rate, 0.0, factorise)
        return column.put(item, precision, current), None

    items = len(state.precision)
    noise = column.draw_noise(key, items, data.rows, data.prior)
    inputs = jnp.arange(items, dtype=jnp.uint32), _scatter(state.mean, state.filled, data), noise
    (precision, _), _ = lax.scan(visit, (state.precision, draws.inverse(state.precision)), inputs)
    return state._replace(precision=precision), {}


def _record(state: GaussianState, data: GaussianData) -> Record:
    kept, variance = summaries.correlations(state.precision)
    return Record(kept | {"mean": state.mean, "sd": jnp.sqrt(variance)}, {})
