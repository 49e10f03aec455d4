"""Missing values, drawn given the rows before and after them."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxbayes_kernels.draws import open_uniform, standard_normal
from jaxbayes_kernels.var.model import Diary, Pages, VarData, VarState, shifted, sources

# Overshooting makes up for drawing one series, and one row, at a time.
RELAXATION = -0.3


def impute(key: PRNGKeyArray, state: VarState, diary: Diary) -> Pages:
    """Move every missing value. Rows more than `lags` apart are independent, and move together."""
    assert state.values is not None
    shared, coef = state.population, state.subject_coef[diary.owner]
    pages, series, length = state.values.shape
    lags = coef.shape[-1] // series
    mean = state.subject_mean[diary.owner, :, None]
    effects = _effects(state, diary)

    # A row's value enters its own residual and those of the next `lags` rows, each by a matrix.
    own = jnp.broadcast_to(jnp.eye(series), (pages, series, series))
    entries = jnp.stack([own, *jnp.split(-coef, lags, -1)], 1)
    weighed = entries.mT @ shared.noise
    curvatures = jnp.concatenate([weighed @ entries, own[:, None] @ shared.initial], 1)
    counted = [diary.modelled, *(shifted(diary.modelled, -lag) for lag in range(1, lags + 1))]
    weights = jnp.stack([*counted, diary.first], 1)
    normals = standard_normal(
        open_uniform(key, (lags + 1, pages, series, length // (lags + 1)), mean.dtype)
    )

    def update(turn: int, values: Pages) -> Pages:
        def chosen(rows: Array) -> Array:
            return rows[..., turn :: lags + 1]

        apart = values - mean
        residual = _residual(apart, coef, effects, diary)
        ahead = [residual, *(shifted(residual, -lag) for lag in range(1, lags + 1))]
        slope = sum(weighed[:, lag] @ chosen(rows) for lag, rows in enumerate(ahead))
        slope += shared.initial @ chosen(apart * diary.first[:, None])
        weight, missing = chosen(weights), chosen(diary.missing)

        def one_series(at: Array, steps: Array) -> Array:
            rows = curvatures[:, :, at]
            precision = jnp.maximum((weight * rows[:, :, at, None]).sum(1), 1e-20)
            force = -slope[:, at] - (weight * (rows @ steps)).sum(1)
            noise = jnp.sqrt((1 - RELAXATION**2) * precision) * normals[turn, :, at]
            step = ((1 - RELAXATION) * force + noise) / precision
            return lax.dynamic_update_index_in_dim(steps, jnp.where(missing[:, at], step, 0), at, 1)

        steps = lax.fori_loop(0, series, one_series, jnp.zeros_like(slope))
        return values + lax.pad(
            steps, jnp.zeros((), steps.dtype), [(0, 0, 0)] * 2 + [(turn, lags - turn, lags)]
        )

    values = state.values
    for turn in range(lags + 1):
        values = update(turn, values)
    return values


def carry_means(key: PRNGKeyArray, state: VarState, data: VarData) -> VarState:
    """Move each person's mean of one series, and its missing values with it.

    Where most of a series is missing, the mean and those values otherwise hold each other still.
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
    apart = state.values - state.subject_mean[diary.owner, :, None]
    change = _residual(direction, coef, 0, diary)
    residual = _residual(apart, coef, _effects(state, diary), diary)
    weighed, first = shared.noise @ change, shared.initial @ direction * diary.first[:, None]
    level, between = state.subject_mean + data.offset - shared.mean, picked @ shared.between
    precision = (by_person(weighed * change + first * direction) + between * picked).sum(1)
    pull = (by_person(weighed * residual + first * apart) - between * level).sum(1)
    size = (pull + standard_normal(uniform[:, 0]) * jnp.sqrt(precision)) / precision
    step = picked * size[:, None]
    return state._replace(
        subject_mean=state.subject_mean + step,
        values=state.values + diary.missing * step[diary.owner, :, None],
    )


def _effects(state: VarState, diary: Diary) -> ArrayLike:
    coef = state.population.covariate_coef
    return coef @ diary.covariates if coef.size else 0


def _residual(apart: Pages, coef: Array, effects: ArrayLike, diary: Diary) -> Pages:
    lags = coef.shape[-1] // coef.shape[-2]
    return (apart - coef @ sources(apart, lags) - effects) * diary.modelled[:, None]
