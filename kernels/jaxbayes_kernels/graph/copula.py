"""The copula graphical lasso: extended rank likelihood, cluster effects and missing cells.

Latent values and the precision matrix are overrelaxed in turn, item by item. Each move undoes the
sign that the last one left, so an entry keeps travelling where Gibbs draws would diffuse.

The likelihood is Hoff's (2007). A column moves by parameter expansion (Liu and Wu 1999).
docs/algorithms/copula.md derives each move.
"""

from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.contract import Block, Info, Kernel, Record, Untuned
from jaxbayes_kernels.graph import clusters, column, latent, scales, summaries, warp

# The residuals, the precision matrix and its inverse.
type Carried = tuple[Array, Array, Array]
type ItemInputs = tuple[
    Array, latent.Answers, Array | None, Array, warp.Noise, column.Noise, clusters.ScalePrior, Array
]

# A latent value is drawn afresh once in this many sweeps, and is antithetic in the others.
REFRESH_PERIOD = 10
RELAXATION = -0.85


class CopulaData(NamedTuple):
    """Ranked answers with their priors.

    `missing_information` is the share of each item's latent variance that its answers leave open.
    It sets how hard the sampler overrelaxes, and has no bearing on the posterior.
    """

    answers: latent.Answers
    missing_information: Float[Array, " item"]
    prior: column.Shrinkage
    clusters: clusters.Clusters | None


class CopulaState(NamedTuple):
    """A latent value is its residual plus its cluster's effect. `precision` has a unit diagonal.

    `cutpoints` and `cluster_cov` are drawn for the record; no update conditions on them. `kappa`
    is here only where it is learned.
    """

    residual: Float[Array, "item row"]
    precision: Float[Array, "item item"]
    effects: Float[Array, "cluster item"] | None
    cluster_cov: Float[Array, "item item"] | None
    cutpoints: Float[Array, "item knot"]
    sweep: Int[Array, ""]
    kappa: Float[Array, " item"] | None = None


@cache
def copula_kernel(
    *, clustered: bool, factorise: bool = True
) -> Kernel[CopulaState, CopulaData, Untuned]:
    """Build the kernel for `CopulaData` with or without clusters.

    Args:
        clustered: Whether the data have clusters.
        factorise: Whether to draw a column's entries jointly. False is faster for many items that
            are far from collinear.

    Example:
        >>> kernel = copula_kernel(clustered=True)
    """
    items = partial(_update_items, factorise=factorise)
    blocks = [Block("items", items), Block("location", _update_location)]
    if clustered:
        blocks.append(Block("cluster_cov", _update_cluster_cov))
    return Kernel(_init, tuple(blocks), _record, warmup=150)


def _init(key: PRNGKeyArray, data: CopulaData) -> CopulaState:
    score_key, precision_key, effect_key = jax.random.split(key, 3)
    level, dtype = data.answers.level, data.prior.t.dtype
    uniform = draws.open_uniform(score_key, level.shape, dtype)
    scores = jax.vmap(latent.normal_scores)(level, uniform)
    precision = column.dispersed_precision(precision_key, scores @ scores.T)
    scale = jnp.sqrt(jnp.diagonal(precision))
    identity = jnp.eye(len(level), dtype=dtype)
    state = CopulaState(
        residual=scores * scale[:, None],
        precision=jnp.where(identity, 1, precision / jnp.outer(scale, scale)),
        effects=None,
        cluster_cov=None,
        cutpoints=jnp.zeros(data.answers.knots.shape, dtype),
        sweep=jnp.int32(0),
    )
    if data.clusters is None:
        return state
    effects = 0.2 * jax.random.normal(effect_key, data.clusters.unasked.shape, dtype)
    residual = state.residual - effects.T[:, data.clusters.member_of]
    kappa = jnp.square(effects).mean(0) if data.clusters.kappa is None else None
    return state._replace(residual=residual, effects=effects, cluster_cov=identity, kappa=kappa)


def _update_items(
    key: PRNGKeyArray, state: CopulaState, tuning: Untuned, data: CopulaData, *, factorise: bool
) -> tuple[CopulaState, Info]:
    """Move each item's latent values, and straight afterwards its column and its scale."""
    (items, rows), dtype = state.residual.shape, state.residual.dtype
    row_count = jnp.asarray(rows, dtype)
    column_key, uniform_key, scale_key = jax.random.split(key, 3)
    stripe = -(-rows // REFRESH_PERIOD)
    refresh = jnp.arange(rows) // stripe == state.sweep % REFRESH_PERIOD
    uniform = draws.open_uniform(uniform_key, (items, stripe + warp.KNOTS + 3), dtype)
    warp_noise = warp.Noise(draws.standard_normal(uniform[:, stripe:-2]), *uniform[:, -2:].T)
    if data.clusters is None or state.effects is None:
        effects, scale_prior = None, clusters.ScalePrior(*jnp.zeros((3, items), dtype))
    else:
        effects = state.effects.T
        scale_prior = scales.draw_scale_prior(scale_key, state.effects, state.kappa, data.clusters)

    def visit(carry: Carried, inputs: ItemInputs) -> tuple[Carried, tuple[Array, Array]]:
        residual, precision, covariance = carry
        item, answers, effect, uniform, warp_noise, noise, scale_prior, relaxation = inputs
        offset = 0 if data.clusters is None or effect is None else effect[data.clusters.member_of]
        values = residual[item] + offset
        moves = latent.Noise(jnp.tile(uniform, REFRESH_PERIOD)[:rows], refresh, warp_noise)
        mean = values - precision[item] @ residual
        values, cutpoints = latent.move(values, mean, answers, state.sweep % 2, moves)
        own = values - offset
        current = column.take(item, precision, covariance, residual @ own, own @ own, row_count)
        current = column.collapsed_metropolis(current, noise, data.prior)
        current, scale = _redraw_rescaled(
            item, current, noise, data.prior, scale_prior, relaxation, factorise
        )
        residual = lax.dynamic_update_index_in_dim(residual, scale * own, item, 0)
        return (residual, *column.put(item, precision, current)), (scale, scale * cutpoints)

    inputs = (
        jnp.arange(items, dtype=jnp.uint32),
        data.answers,
        effects,
        uniform[:, :stripe],
        warp_noise,
        column.draw_noise(column_key, items, row_count, data.prior),
        scale_prior,
        # Two overrelaxed steps of an entry cancel unless latent values move in between.
        RELAXATION * jnp.sqrt(jnp.minimum(data.missing_information / 0.3, 1)),
    )
    start = state.residual, state.precision, draws.inverse(state.precision)
    (residual, precision, _), (scale, cutpoints) = lax.scan(visit, start, inputs)
    moved = state._replace(
        residual=residual,
        precision=precision,
        effects=None if state.effects is None else state.effects * scale,
        cutpoints=cutpoints,
        sweep=state.sweep + 1,
        kappa=None if state.kappa is None else state.kappa * scale**2,
    )
    return moved, {"column_acceptance": (scale != 1).mean()}


def _redraw_rescaled(
    item: Array,
    current: column.Column,
    noise: column.Noise,
    prior: column.Shrinkage,
    scale_prior: clusters.ScalePrior,
    relaxation: Array,
    factorise: bool,
) -> tuple[column.Column, Array]:
    """Redraw a column with its diagonal w set free, then trade w for the item's scale √w.

    On the free scale the prior has a factor exp(-root_rate √w). That is a scale mixture like the
    Laplace, so the diagonal's rate is drawn along with the entries' precisions.
    """
    rates = jnp.where(current.others, column.adaptive_rates(current, noise, prior), 0)
    root_rate = prior.t * rates.sum()
    sizes = jnp.where(current.others, jnp.abs(current.entries), 1)
    precisions = column.mixing_precisions(jnp.where(current.others, rates, root_rate), sizes, noise)
    free = column.redraw(current, noise, precisions, precisions[item], relaxation, factorise)
    power = prior.s * (len(rates) - 1) / 2 - 1
    log_ratio = power * jnp.log(free.diagonal) + scale_prior.log_ratio(free.diagonal)
    accepted = jnp.log(noise.accept) < log_ratio
    scale = jnp.where(accepted, jnp.sqrt(free.diagonal), 1)
    entries = jnp.where(accepted, free.entries / scale, current.entries)
    return current._replace(entries=entries), scale


def _update_location(
    key: PRNGKeyArray, state: CopulaState, tuning: Untuned, data: CopulaData
) -> tuple[CopulaState, Info]:
    """Overrelax each item's mean residual, which ranks leave free, and move the cluster effects."""
    items, rows = state.residual.shape
    normal_key, cluster_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (items, 2), state.residual.dtype) / rows**0.5
    fresh, auxiliary = solve_triangular(
        draws.cholesky(state.precision), normal, lower=True, trans=1
    ).T
    if data.clusters is None or state.effects is None:
        mean = state.residual.mean(1)
        shift = (draws.overrelax(mean, fresh, RELAXATION) - mean)[:, None]
        moved = state._replace(residual=state.residual + shift, cutpoints=state.cutpoints + shift)
        return moved, {}

    groups = data.clusters
    index, sizes = groups.member_of, groups.sizes
    means = jax.ops.segment_sum(state.residual.T, index, len(sizes)) / sizes[:, None]
    mean = sizes @ means / rows
    # The mean residual is independent of the rest. The effects move under an auxiliary draw of it,
    # so that they do not disturb its own overrelaxation.
    effects, new, kappa = scales.update(
        cluster_key, state.effects, means - mean + auxiliary, state.kappa, state.precision, groups
    )
    change = new - sizes @ new / rows + draws.overrelax(mean, fresh, RELAXATION) - means
    shift = jnp.mean(change + effects - state.effects, axis=0, where=~groups.unasked)
    residual, cutpoints = state.residual + change.T[:, index], state.cutpoints + shift[:, None]
    return state._replace(residual=residual, effects=effects, cutpoints=cutpoints, kappa=kappa), {}


def _update_cluster_cov(
    key: PRNGKeyArray, state: CopulaState, tuning: Untuned, data: CopulaData
) -> tuple[CopulaState, Info]:
    assert state.effects is not None and data.clusters is not None
    covariance = scales.draw_covariance(key, state.effects, state.kappa, data.clusters)
    return state._replace(cluster_cov=covariance), {}


def _record(state: CopulaState, data: CopulaData) -> Record:
    """Report in units of each item's total latent sd."""
    kept, variance = summaries.correlations(state.precision)
    if state.cluster_cov is not None and state.effects is not None:
        variance += jnp.diagonal(state.cluster_cov)
        kept["cluster_effect"] = state.effects * lax.rsqrt(variance)
        kept["cluster_cov"] = summaries.scaled_triangle(state.cluster_cov, variance, 0)
    kept["cutpoint"] = state.cutpoints * lax.rsqrt(variance)[:, None]
    return Record(kept, {})
