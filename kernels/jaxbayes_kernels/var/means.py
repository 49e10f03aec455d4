"""Each person's mean, the covariates' effects, and the three covariances.

The effects take a partially collapsed Gibbs step (van Dyk and Park 2008). The scale of the means
(Huang and Wand 2013) is updated by interweaving (Yu and Meng 2011).
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.draws import cholesky, normal_from_precision, open_uniform, standard_normal
from jaxbayes_kernels.var import model
from jaxbayes_kernels.var.model import VarData, VarState, current_moments, small_product

# Rescaling by exactly zero could never be undone.
LEAST_RATIO = 1e-4


def draw_locations(
    key: PRNGKeyArray, state: VarState, data: VarData, means: bool, learn: bool = True
) -> VarState:
    """Draw the covariates' effects with the person means integrated out, those, and their mean.

    A covariate such as sex competes with the means. Unless it may `learn`, only the people move.
    """
    shared, moments = state.population, current_moments(state, data)
    (people, series, width), terms = state.subject_coef.shape, shared.covariate_coef.shape[1]
    if not means and not terms:
        return state
    normal = standard_normal(open_uniform(key, (people + 3 + terms, series), shared.coef.dtype))
    prior_precision = data.priors.location_sd**-2
    # Each column of (covariates, 1) times the residuals, were the person means at their offsets.
    by_design = moments.modelled[..., series + width :]
    values, lagged, design = jnp.split(by_design, [series, series + width], 1)
    unexplained = values - small_product(state.subject_coef, lagged)
    if terms:
        unexplained -= shared.covariate_coef @ design[:, :-1]

    whitened, factor = jnp.zeros((people, series, series + 1)), None
    if means:
        gain = jnp.eye(series) - state.subject_coef.reshape(people, series, -1, series).sum(2)
        weighted = small_product(gain.mT, shared.noise)
        first_sums, first_count = moments.first[:, :-1, -1], moments.first[:, -1:, -1:]
        own_precision = design[:, -1:, -1:] * small_product(weighted, gain)
        own_precision += first_count * shared.initial
        own_gradient = small_product(weighted, unexplained[..., -1:])[..., 0]
        own_gradient += first_sums @ shared.initial
        gradient = own_gradient + (shared.mean - data.offset) @ shared.between
        factor = cholesky(own_precision + shared.between)
        columns = gradient[..., None]
        columns = jnp.concatenate([weighted, columns], -1) if terms else columns
        whitened = solve_triangular(factor, columns, lower=True)
    centre = whitened[..., -1]

    if terms and learn:
        overlap = jnp.einsum("nir,nc->nirc", whitened[..., :-1], design[:, -1, :-1])
        overlap = overlap.reshape(people * series, -1)
        precision = jnp.kron(shared.noise, design[:, :-1, :-1].sum(0)) - overlap.T @ overlap
        precision += prior_precision * jnp.eye(len(precision))
        gradient = shared.noise @ unexplained[..., :-1].sum(0)
        gradient = (gradient - prior_precision * shared.covariate_coef).ravel()
        gradient -= centre.ravel() @ overlap
        step = model.normal_step(precision, gradient, normal[people + 3 :].ravel())
        shared = shared._replace(covariate_coef=shared.covariate_coef + step.reshape(series, terms))
        centre -= (overlap @ step).reshape(people, series)
        if means:
            explained = design[:, -1, :-1] @ step.reshape(series, terms).T
            own_gradient -= small_product(weighted, explained[..., None])[..., 0]
    if factor is None:
        return state._replace(population=shared)

    centre += normal[:people]
    subject_mean = solve_triangular(factor, centre[..., None], lower=True, trans=1)[..., 0]
    if not learn:
        return state._replace(subject_mean=subject_mean)
    precision = prior_precision * jnp.eye(series) / data.priors.total_sd**2
    precision += people * shared.between
    gradient = shared.between @ (subject_mean + data.offset).sum(0)
    mean = normal_from_precision(precision, gradient, normal[people], shared.mean)
    state = state._replace(population=shared._replace(mean=mean), subject_mean=subject_mean)
    fresh = jax.random.fold_in(key, 1), normal[people + 1 : people + 3].ravel()
    return _interweave(*fresh, state, data, (own_precision, own_gradient))


def _interweave(
    key: PRNGKeyArray, normal: Array, state: VarState, data: VarData, own: tuple[Array, Array]
) -> VarState:
    """Draw `between_scale`, centred, and then it and the population's mean non-centred.

    Where people hardly differ, nothing else lets those move. `own` holds the precision of what
    each person's own entries say of their mean, and its gradient at their offset.
    """
    precision, gradient = own
    shared, priors, series = state.population, data.priors, len(state.between_scale)
    location, spread = (
        jnp.broadcast_to(1 / (variance * priors.total_sd**2), series)
        for variance in (priors.location_sd**2, priors.covariance[1])
    )
    drawn = draws.gamma(key, (priors.covariance[0] + 1) / 2, (series,), gradient.dtype)
    scale = jnp.sqrt(2 * drawn / (jnp.diagonal(shared.between) + spread))

    # A half-normal scale is a normal one whose sign is ignored, and so conjugate here.
    deviation = state.subject_mean + data.offset - shared.mean
    design = jnp.concatenate([jnp.ones_like(deviation), deviation / scale], 1)
    gradient -= small_product(precision, state.subject_mean[..., None])[..., 0]
    prior_precision = jnp.append(location, spread)
    information = (design[..., None] * jnp.tile(precision, (2, 2)) * design[:, None]).sum(0)
    information += jnp.diag(prior_precision)
    gradient = (design * jnp.tile(gradient, 2)).sum(0)
    gradient -= prior_precision * jnp.append(shared.mean, scale)
    shift, growth = model.normal_step(information, gradient, normal).reshape(2, series)
    ratio = 1 + growth / scale
    ratio = jnp.where(jnp.abs(ratio) < LEAST_RATIO, LEAST_RATIO, ratio)
    between = shared.between / jnp.outer(ratio, ratio)
    return state._replace(
        population=shared._replace(mean=shared.mean + shift, between=between),
        subject_mean=state.subject_mean + shift + (ratio - 1) * deviation,
        between_scale=scale * jnp.abs(ratio),
    )


def draw_precisions(key: PRNGKeyArray, state: VarState, data: VarData, means: bool) -> VarState:
    """Draw the precisions of the noise and, with person means, of those and of first rows."""
    shared, priors, moments = state.population, data.priors, current_moments(state, data)
    people, series, width = state.subject_coef.shape
    identity = jnp.eye(series)
    # The lasso's scale brings each diagonal entry to the power width / 2. The proposal takes the
    # determinant in place of their product, and so stays Wishart.
    penalty = jnp.diag((shared.coef**2 * state.shrinkage.inverse_tau).sum(1))
    scatter = model.residual_scatter(model.current_centred(state, data), state.subject_coef)
    scales = [identity / priors.noise[1] + scatter + penalty]
    dfs: list[Array | float] = [priors.noise[0] + moments.modelled[:, -1, -1].sum() + width]
    if means:
        deviation = state.subject_mean + data.offset - shared.mean
        first = model.recentred(moments.first, state.subject_mean).sum(0)
        scales.append(identity * state.between_scale**2 + deviation.T @ deviation)
        scales.append(identity * priors.covariance[1] + first)
        dfs += [priors.covariance[0] + count for count in (people, moments.first[:, -1, -1].sum())]
    wishart_key, test_key = jax.random.split(key)
    bartlett = draws.bartlett_factors(wishart_key, jnp.stack(dfs)[:, None], series, len(dfs))
    roots = solve_triangular(cholesky(jnp.stack(scales)), bartlett, lower=True, trans=1)
    noise, *others = small_product(roots, roots.mT)
    log_ratio = width / 2 * jnp.diff(_log_hadamard_ratio(jnp.stack([shared.noise, noise])))[0]
    accept = jnp.log(open_uniform(test_key, (), log_ratio.dtype)) < log_ratio
    if means:
        shared = shared._replace(between=others[0], initial=others[1])
    return state._replace(population=shared._replace(noise=jnp.where(accept, noise, shared.noise)))


def _log_hadamard_ratio(precisions: Array) -> Array:
    """Give the log of each matrix's product of diagonal entries over its determinant."""
    diagonal, root = (jnp.diagonal(each, 0, 1, 2) for each in (precisions, cholesky(precisions)))
    return jnp.log(diagonal / root**2).sum(1)
