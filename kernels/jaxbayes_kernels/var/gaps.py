"""Data augmentation: missing values, drawn given the rows before and after them.

Single values are overrelaxed (Adler 1981), and a mean shifts with its missing values in a group
move (Liu and Sabatti 2000).
"""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxbayes_kernels.draws import open_uniform, standard_normal
from jaxbayes_kernels.var import model
from jaxbayes_kernels.var.model import Diary, Pages, VarData, VarState, shifted

# Overrelaxation makes up for drawing one series, and one row, at a time.
OVERRELAXATION = -0.3


def fill(key: PRNGKeyArray, state: VarState, data: VarData, shift: bool) -> VarState:
    """Update the missing values, after a `shift` of the means, and form the cross-products anew."""
    assert data.diary is not None
    people, series, width = state.subject_coef.shape
    if shift:
        state = shift_means(jax.random.fold_in(key, 1), state, data)
    values = impute(key, state, data)
    moments = model.moments_of(values, data.diary, width // series, people)
    return state._replace(values=values, moments=moments)


def impute(key: PRNGKeyArray, state: VarState, data: VarData) -> Pages:
    """Move every missing value. Rows more than `lags` apart are independent, and move together."""
    assert state.values is not None and data.diary is not None
    shared, diary, coef = state.population, data.diary, state.subject_coef[data.diary.owner]
    pages, series, length = state.values.shape
    lags = coef.shape[-1] // series
    mean = state.subject_mean[diary.owner, :, None]
    effects = _effects(state, diary)

    # A row's value enters its own residual and those of the next `lags` rows, each by a matrix.
    own = jnp.broadcast_to(jnp.eye(series), (pages, series, series))
    jacobians = jnp.stack([own, *jnp.split(-coef, lags, -1)], 1)
    weighted = jacobians.mT @ shared.noise
    curvatures = jnp.concatenate([weighted @ jacobians, own[:, None] @ shared.initial], 1)
    counted = [diary.modelled, *(shifted(diary.modelled, -lag) for lag in range(1, lags + 1))]
    weights = jnp.stack([*counted, diary.first], 1)
    uniform = open_uniform(key, (lags + 1, pages, series, length // (lags + 1)), mean.dtype)
    normals = standard_normal(uniform)

    def update(values: Pages, turn: int) -> Pages:
        def chosen(rows: Array) -> Array:
            return rows[..., turn :: lags + 1]

        deviation = values - mean
        residual = _residual(deviation, coef, effects, diary)
        ahead = [residual, *(shifted(residual, -lag) for lag in range(1, lags + 1))]
        slope = sum(weighted[:, lag] @ chosen(rows) for lag, rows in enumerate(ahead))
        slope += shared.initial @ chosen(deviation * diary.first[:, None])
        weight, missing = chosen(weights), chosen(diary.missing)

        def one_series(at: Array, steps: Array) -> Array:
            rows = curvatures[:, :, at]
            precision = jnp.maximum((weight * rows[:, :, at, None]).sum(1), 1e-20)
            gradient = -slope[:, at] - (weight * (rows @ steps)).sum(1)
            noise = jnp.sqrt((1 - OVERRELAXATION**2) * precision) * normals[turn, :, at]
            step = ((1 - OVERRELAXATION) * gradient + noise) / precision
            return lax.dynamic_update_index_in_dim(steps, jnp.where(missing[:, at], step, 0), at, 1)

        steps = lax.fori_loop(0, series, one_series, jnp.zeros_like(slope))
        spacing = [(0, 0, 0), (0, 0, 0), (turn, lags - turn, lags)]
        return values + lax.pad(steps, jnp.zeros((), steps.dtype), spacing)

    return reduce(update, range(lags + 1), state.values)


def shift_means(key: PRNGKeyArray, state: VarState, data: VarData) -> VarState:
    """Move each person's mean of one series, and its missing values with it.

    Where most of a series is missing, the mean and those values are strongly correlated.
    """
    assert state.values is not None and data.diary is not None
    shared, diary, (people, series) = state.population, data.diary, data.offset.shape

    def by_person(cells: Array) -> Array:
        return jax.ops.segment_sum(cells.sum(-1), diary.owner, people, True)

    uniform = open_uniform(key, (people, series + 1), state.values.dtype)
    seen = ~diary.missing * (diary.modelled + diary.first)[:, None]
    # Sparse series are chosen most often.
    chosen = jnp.argmin(-jnp.log(uniform[:, 1:]) * (by_person(seen) + 1), 1)
    picked = jax.nn.one_hot(chosen, series, dtype=uniform.dtype)
    # Only the observed values then change their distance from the mean.
    direction, coef = seen * picked[diary.owner, :, None], state.subject_coef[diary.owner]
    deviation = state.values - state.subject_mean[diary.owner, :, None]
    change = _residual(direction, coef, 0, diary)
    residual = _residual(deviation, coef, _effects(state, diary), diary)
    weighted, first = shared.noise @ change, shared.initial @ direction * diary.first[:, None]
    level, between = state.subject_mean + data.offset - shared.mean, picked @ shared.between
    precision = (by_person(weighted * change + first * direction) + between * picked).sum(1)
    gradient = (by_person(weighted * residual + first * deviation) - between * level).sum(1)
    size = (gradient + standard_normal(uniform[:, 0]) * jnp.sqrt(precision)) / precision
    step = picked * size[:, None]
    values = state.values + diary.missing * step[diary.owner, :, None]
    return state._replace(subject_mean=state.subject_mean + step, values=values)


def _effects(state: VarState, diary: Diary) -> ArrayLike:
    coef = state.population.covariate_coef
    return coef @ diary.covariates if coef.size else 0


def _residual(deviation: Pages, coef: Array, effects: ArrayLike, diary: Diary) -> Pages:
    lags = coef.shape[-1] // coef.shape[-2]
    predicted = coef @ model.lagged_values(deviation, lags)
    return (deviation - predicted - effects) * diary.modelled[:, None]
