"""A collapsed Gibbs sampler for the hierarchical VAR, and the same moves for people outside a fit.

The model extends that of Lu, Zheng, Cleveland, Burton and Madigan (2018). docs/algorithms/var.md
derives each move.
"""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxbayes_kernels.contract import Block, Kernel, Record, Untuned
from jaxbayes_kernels.draws import inverse, open_uniform
from jaxbayes_kernels.following import follow
from jaxbayes_kernels.var import coefficients, gaps, model
from jaxbayes_kernels.var.means import draw_locations, draw_precisions
from jaxbayes_kernels.var.model import Population, Shrinkage, VarData, VarState

type Move = Callable[[PRNGKeyArray, VarState, VarData], VarState]
# The draws of people's effects and means, if they are in the fit.
type Known = tuple[Array, Array] | None


@cache
def var_kernel(
    lags: int, means: bool, has_gaps: bool, sparse: bool = False
) -> Kernel[VarState, VarData, Untuned]:
    """Build the kernel for the data of `var_data`.

    Args:
        lags: The order of the autoregression.
        means: Whether each person has means of their own.
        has_gaps: Whether any value is missing.
        sparse: Whether to add a move for the means of series that are mostly missing.

    Example:
        kernel = var_kernel(lags=1, means=True, has_gaps=data.diary is not None)
        coef = jaxbayes_kernels.sample(jax.random.key(0), kernel, data).draws["coef"]
    """
    blocks = (
        _block("gaps", partial(gaps.fill, shift=sparse)),
        _block("means", partial(draw_locations, means=means)),
        _block("effects", coefficients.draw_effects),
        _block("shrinkage", coefficients.draw_shrinkage),
        _block("precisions", partial(draw_precisions, means=means)),
    )

    def record(state: VarState, data: VarData) -> Record:
        people = state.subject_coef, state.subject_mean
        return Record(model.recorded(state.population, *people, data, means), {})

    start = partial(init, lags=lags, means=means)
    return Kernel(start, blocks if has_gaps else blocks[1:], record, name="tuned")


def init(key: PRNGKeyArray, data: VarData, lags: int, means: bool) -> VarState:
    """Start with small random effects, and with noise as large as all variation within people."""
    (people, series), products = data.offset.shape, data.moments.modelled.sum(0)
    width, dtype = series * lags, products.dtype
    first, second = open_uniform(key, (2, series, width), dtype)
    coef, coef_sd = 0.6 * (first - 0.5) / width, 0.02 * 5**second / width**0.5
    identity, ones = jnp.eye(series, dtype=dtype), jnp.ones_like(coef)
    total_sd = data.priors.total_sd * jnp.ones(series, dtype)
    shared = Population(
        coef,
        coef_sd,
        jnp.zeros((series, len(products) - series - width - 1), dtype),
        data.offset.mean(0),
        inverse((products[:series, :series] + identity) / (products[-1, -1] + 1)),
        identity / total_sd**2,
        identity if means else identity / total_sd**2,
    )
    values, moments = (None, None) if data.diary is None else (data.diary.values, data.moments)
    everyone = jnp.broadcast_to(coef, (people, series, width))
    shrinkage, at_offsets = Shrinkage(ones, ones, ones), jnp.zeros_like(data.offset)
    return VarState(shared, shrinkage, everyone, at_offsets, values, moments, total_sd)


def people_given(
    lags: int,
    means: bool,
    key: PRNGKeyArray,
    populations: Population,
    known: Known,
    data: VarData,
    ends: Array,
    sweeps: ArrayLike,
) -> tuple[Array, ...]:
    """Draw people's effects, means and latest values, once for each draw of the population.

    `known` is None, or the draws of their effects and means. `ends` holds the page and the row of
    each entry to forecast from. Means and values are less the offsets.
    """

    def sweep(key: PRNGKeyArray, state: VarState, given: tuple[Population, Known]) -> VarState:
        keys, (shared, own) = jax.random.split(key, 3), given
        state = state._replace(population=shared)
        if own is not None:
            state = state._replace(subject_coef=own[0], subject_mean=own[1])
            return state._replace(values=gaps.impute(key, state, data))
        # The means go first. Under a new draw the old ones may be absurd, and would drag the gaps.
        if means:
            state = draw_locations(keys[1], state, data, True, learn=False)
        state = gaps.fill(keys[0], state, data, means)
        return coefficients.scan_entries(keys[2], state, model.current_centred(state, data), None)

    def keep(state: VarState) -> tuple[Array, ...]:
        assert state.values is not None
        rows = [state.values, *(model.shifted(state.values, lag) for lag in range(1, lags))]
        latest = jnp.concatenate([each[ends[0], :, ends[1]] for each in rows], 1)
        return (state.subject_coef, state.subject_mean, latest) if known is None else (latest,)

    drawn = follow(key, sweep, init(key, data, lags, means), (populations, known), sweeps, keep)
    return (*(known or ()), *drawn)


def _block(name: str, move: Move) -> Block[VarState, VarData, Untuned]:
    return Block(name, lambda key, state, tuning, data: (move(key, state, data), {}))
