"""The lagged effects: the population's, their spread, each person's, and their shrinkage.

The updates are partially collapsed Gibbs steps (van Dyk and Park 2008) and a group move (Liu and
Sabatti 2000). The Laplace prior is a scale mixture of normals (Park and Casella 2008).
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.draws import open_uniform, standard_normal
from jaxbayes_kernels.var import model
from jaxbayes_kernels.var.model import Centred, Priors, Shrinkage, VarData, VarState

type People = Float[Array, " person"]

LATTICE = 16
SMALLEST = 1e-20


def draw_effects(key: PRNGKeyArray, state: VarState, data: VarData) -> VarState:
    """Update the effects one at a time, and then all together."""
    (scan_key, shift_key), products = jax.random.split(key), model.current_centred(state, data)
    return shift_all(shift_key, scan_entries(scan_key, state, products, data.priors), products)


def scan_entries(
    key: PRNGKeyArray, state: VarState, products: Centred, priors: Priors | None
) -> VarState:
    """Update one entry after another, in everyone at once, at a cost linear in each dimension.

    Given the other entries, each person holds one normal estimate of this one. Its spread and mean
    are drawn with the people integrated out, so a spread near zero is no funnel. Without `priors`
    only the people move.
    """
    shared, (people, series, width) = state.population, state.subject_coef.shape
    uniform = open_uniform(key, (series * width, people + LATTICE + 3), shared.coef.dtype)
    normal = standard_normal(uniform[:, : people + 1])
    gumbel = -jnp.log(-jnp.log(uniform[:, -LATTICE:]))
    prior_precision = _prior_precision(state)
    lagged = products.lagged.transpose(1, 2, 0)
    unexplained = products.mixed - model.small_product(state.subject_coef, products.lagged)

    def update(entry: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        coef, coef_sd, subject_coef, unexplained = carry
        at = target, predictor = jnp.divmod(entry, width)
        mean, sd, old = coef[at], coef_sd[at], subject_coef[at]
        precision = shared.noise[target, target] * jnp.maximum(lagged[predictor, predictor], 0)
        gradient = (shared.noise[target, :, None] * unexplained[:, predictor]).sum(0)
        gradient += precision * (old - mean)
        if priors is not None:
            noise = uniform[entry, people + 1 : people + 3], gumbel[entry], normal[entry, people]
            change, sd = _draw_mean_and_sd(
                precision, gradient, mean, sd, prior_precision[at], priors, *noise
            )
            mean, gradient = mean + change, gradient - precision * change
        pooling = 1 / (1 + sd**2 * precision)
        new = mean + sd * (sd * pooling * gradient + jnp.sqrt(pooling) * normal[entry, :people])
        left = unexplained[target] - (new - old) * lagged[predictor]
        unexplained = lax.dynamic_update_index_in_dim(unexplained, left, target, 0)
        coef, coef_sd = coef.at[at].set(mean), coef_sd.at[at].set(sd)
        return coef, coef_sd, subject_coef.at[at].set(new), unexplained

    people_last = (each.transpose(1, 2, 0) for each in (state.subject_coef, unexplained))
    start = shared.coef, shared.coef_sd, *people_last
    coef, coef_sd, subject_coef, _ = lax.fori_loop(0, series * width, update, start)
    shared = shared._replace(coef=coef, coef_sd=coef_sd)
    return state._replace(population=shared, subject_coef=subject_coef.transpose(2, 0, 1))


def shift_all(key: PRNGKeyArray, state: VarState, products: Centred) -> VarState:
    """Move the population's effects jointly, everyone with them: alike series need this."""
    shared, prior_precision = state.population, _prior_precision(state)
    explained = jnp.einsum("nrj,njk->rk", state.subject_coef, products.lagged)
    unexplained = products.mixed.sum(0) - explained
    gradient = (shared.noise @ unexplained - prior_precision * shared.coef).ravel()
    precision = jnp.kron(shared.noise, products.lagged.sum(0)) + jnp.diag(prior_precision.ravel())
    normal = standard_normal(open_uniform(key, gradient.shape, gradient.dtype))
    step = model.normal_step(precision, gradient, normal).reshape(shared.coef.shape)
    shared = shared._replace(coef=shared.coef + step)
    return state._replace(population=shared, subject_coef=state.subject_coef + step)


def draw_shrinkage(key: PRNGKeyArray, state: VarState, data: VarData) -> VarState:
    """Draw λ₂, then λ₁ with τ integrated out, then τ."""
    gamma_key, uniform_key = jax.random.split(key)
    priors, coef, old = data.priors, state.population.coef, state.shrinkage.lasso
    size = jnp.abs(coef) * jnp.sqrt(jnp.diagonal(state.population.noise))[:, None]
    shape, rate = 2 * priors.lasso[0] + 1, priors.lasso[1]
    shapes = jnp.stack([shape, priors.ridge[0] + 0.5])[:, None, None]
    drawn = jnp.maximum(draws.gamma(gamma_key, shapes, (2, *coef.shape), coef.dtype), SMALLEST)
    test, normal, uniform = open_uniform(uniform_key, (3, *coef.shape), coef.dtype)
    # λ₁ is gamma but for a factor exp(-rate λ₁²), whose tangent this adds to the proposal's rate.
    tangent = 4 * rate * shape / (size + jnp.sqrt(size**2 + 8 * rate * shape))
    new = drawn[0] / (size + tangent)
    lasso = jnp.where(jnp.log(test) < (new - old) * (tangent - rate * (new + old)), new, old)
    mixing = draws.inverse_gaussian(size * lasso, jnp.ones(()), standard_normal(normal), uniform)
    ridge = drawn[1] / (priors.ridge[1] + coef**2 / 2)
    return state._replace(shrinkage=Shrinkage(lasso, lasso**2 * mixing, ridge))


def log_spread_prior(sd: Array, priors: Priors) -> Array:
    """Give the half-t's log density, but for a constant."""
    df, scale = priors.spread
    return jnp.asarray(-(df + 1) / 2 * jnp.log(1 + (sd / scale) ** 2 / df))


def _prior_precision(state: VarState) -> Array:
    own_noise = jnp.diagonal(state.population.noise)[:, None]
    return state.shrinkage.ridge + own_noise * state.shrinkage.inverse_tau


def _draw_mean_and_sd(
    precision: People,
    gradient: People,
    mean: Array,
    sd: Array,
    prior_precision: Array,
    priors: Priors,
    uniform: Array,
    gumbel: Array,
    normal: Array,
) -> tuple[Array, Array]:
    """Return the change in the mean, and a spread drawn from a random lattice through the old one.

    `gradient` is each person's estimate less `mean`, times their precision.
    """
    squares = gradient**2 / jnp.maximum(precision, SMALLEST)
    total = precision.sum() + SMALLEST
    # The spacing may depend on the estimates' scatter, but not on what is being drawn.
    scatter = jnp.maximum(squares.sum() - gradient.sum() ** 2 / total, 0) + 1
    inverse_spacing = jnp.sqrt(len(gradient) * total / scatter) + 0.5 / priors.spread[1]
    places = jnp.arange(LATTICE, dtype=sd.dtype) - jnp.floor(LATTICE * uniform[0])
    lattice = sd + places * (0.5 + uniform[1]) / inverse_spacing
    pooling = 1 / (1 + precision[:, None] * lattice**2)
    mean_precision = prior_precision + (pooling * precision[:, None]).sum(0)
    mean_gradient = (pooling * gradient[:, None]).sum(0) - prior_precision * mean
    deviance = (pooling * squares[:, None] - jnp.log(pooling)).sum(0)
    deviance = deviance - mean_gradient**2 / mean_precision + jnp.log(mean_precision)
    at = jnp.argmax(log_spread_prior(lattice, priors) - deviance / 2 + gumbel)
    change = (mean_gradient[at] + normal * jnp.sqrt(mean_precision[at])) / mean_precision[at]
    return change, jnp.abs(lattice[at])
