"""The scale of each item's cluster effects: fixed, or learned under a Gamma(½, ½) prior.

An item's effects are √kappa × standardised ones, which `clusters` moves. A learned kappa (Huang and
Wand 2013) is updated by interweaving (Yu and Meng 2011): given the effects (centred), which mixes
where the data show them well, and given the standardised ones (non-centred), which mixes where they
do not. `kappa` is None throughout where it is fixed, and so is found in `Clusters`.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.graph import clusters
from jaxbayes_kernels.graph.clusters import Clusters, Effects, ScalePrior

type Items = Float[Array, " item"]

# A float32 sum can cancel to exactly zero, and the effects are divided by the scale.
SMALLEST_SCALE = 1e-8


def draw_covariance(
    key: PRNGKeyArray, effects: Effects, kappa: Items | None, groups: Clusters
) -> Array:
    """Draw the item × item covariance of the effects."""
    scale = _scale(effects, kappa, groups)
    return clusters.draw_covariance(key, effects / scale, groups) * jnp.outer(scale, scale)


def draw_scale_prior(
    key: PRNGKeyArray, effects: Effects, kappa: Items | None, groups: Clusters
) -> ScalePrior:
    """Give the prior's response to rescaling an item's effects, which a learned kappa follows."""
    if kappa is None:
        return clusters.draw_scale_prior(key, effects / _scale(effects, kappa, groups), groups)
    return _kappa_prior(kappa)


def update(
    key: PRNGKeyArray,
    effects: Effects,
    residual_means: Effects,
    kappa: Items | None,
    precision: Array,
    groups: Clusters,
) -> tuple[Effects, Effects, Items | None]:
    """Move the effects and a learned kappa, keeping the latent values as `clusters.update` does."""
    effect_key, centred_key, noncentred_key = jax.random.split(key, 3)
    scale = _scale(effects, kappa, groups)
    standardised = effects / scale, residual_means / scale, precision * jnp.outer(scale, scale)
    standard, residuals = clusters.update(effect_key, *standardised, groups)
    residuals *= scale
    if kappa is None:
        return standard * scale, residuals, None
    stretch = _centred(centred_key, standard, kappa, groups)
    standard, scale = standard * stretch, scale / stretch
    scale, residuals = _noncentred(noncentred_key, standard, scale, residuals, precision, groups)
    return standard * scale, residuals, scale**2


def _scale(effects: Effects, kappa: Items | None, groups: Clusters) -> Items:
    given = groups.kappa if kappa is None else kappa
    assert given is not None
    return jnp.broadcast_to(jnp.sqrt(given), effects.shape[1:])


def _kappa_prior(kappa: Items) -> ScalePrior:
    """Give the response of kappa's own prior when kappa is multiplied by w."""
    zeros = jnp.zeros_like(kappa)
    return ScalePrior(zeros + 0.5, kappa, zeros)


def _centred(key: PRNGKeyArray, standard: Effects, kappa: Items, groups: Clusters) -> Items:
    """Draw √w, by which the standardised effects grow as √kappa shrinks."""
    prior_key, uniform_key = jax.random.split(key)
    grow, shrink = clusters.draw_scale_prior(prior_key, standard, groups), _kappa_prior(kappa)
    both = ScalePrior(grow.power - shrink.power, grow.linear, grow.inverse + shrink.linear)
    return jnp.sqrt(_draw_factor(uniform_key, both))


def _draw_factor(key: PRNGKeyArray, target: ScalePrior) -> Items:
    """Take a Metropolis step from w = 1 under this generalised inverse Gaussian.

    log w is proposed from a t with 2 degrees of freedom about its mode, whose tails are the heavier
    whatever the parameters.
    """
    uniform, accept = draws.open_uniform(key, (2, *target.power.shape), target.power.dtype)
    curvature = jnp.sqrt(target.power**2 + target.linear * target.inverse)
    total = curvature + jnp.abs(target.power)
    mode = jnp.log(jnp.where(target.power > 0, total / target.linear, target.inverse / total))
    student = (2 * uniform - 1) * lax.rsqrt(2 * uniform * (1 - uniform))
    factor = jnp.exp(mode + student * lax.rsqrt(curvature))
    hastings = 1.5 * jnp.log((2 + student**2) / (2 + curvature * mode**2))
    # A factor that overflows gives NaN or -inf here, and is rejected.
    return jnp.where(jnp.log(accept) < target.log_ratio(factor) + hastings, factor, 1)


def _noncentred(
    key: PRNGKeyArray,
    standard: Effects,
    scale: Items,
    residuals: Effects,
    precision: Array,
    groups: Clusters,
) -> tuple[Items, Effects]:
    """Redraw all √kappa, and return them with the clusters' mean residuals.

    Given a sign, each is N(0, 1) and a regression coefficient on its standardised effects.
    """
    sizes, asked = groups.sizes[:, None], ~groups.unasked
    # Ranks see neither an item's mean nor its unasked clusters, so there the latent values follow.
    design = asked * (standard - jnp.average(standard, 0, sizes * asked))
    weighted = sizes * design
    step_precision = precision * (weighted.T @ design) + jnp.eye(len(scale), dtype=scale.dtype)
    gradient = (weighted * (residuals @ precision)).sum(0) - scale
    normal = jax.random.normal(key, scale.shape, scale.dtype)
    step = draws.normal_from_precision(step_precision, gradient, normal, 0 * gradient)
    moved = scale + step
    moved = jnp.copysign(jnp.maximum(jnp.abs(moved), SMALLEST_SCALE), moved)
    return moved, residuals - design * step
