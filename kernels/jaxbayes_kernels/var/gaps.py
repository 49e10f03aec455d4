"""Missing values, drawn given the rows before and after them."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels.draws import open_uniform, standard_normal
from jaxbayes_kernels.var.model import Diary, Pages, VarState, shifted, sources

# Overshooting makes up for drawing one series, and one row, at a time.
RELAXATION = -0.3


def impute(key: PRNGKeyArray, state: VarState, diary: Diary) -> Pages:
    """Move every missing value. Rows more than `lags` apart are independent, and move together."""
    assert state.values is not None
    shared, coef = state.population, state.subject_coef[diary.owner]
    pages, series, length = state.values.shape
    lags = coef.shape[-1] // series
    mean = state.subject_mean[diary.owner, :, None]
    effects = shared.covariate_coef @ diary.covariates if shared.covariate_coef.size else 0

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
        residual = (apart - coef @ sources(apart, lags) - effects) * diary.modelled[:, None]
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
