"""HMC (Neal 2011) on the baseline, the covariates and the included coefficients together."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbayes_kernels.draws import cholesky, open_uniform
from jaxbayes_kernels.survival.model import (
    SurvivalData,
    SurvivalState,
    Tuning,
    baseline_of,
    likelihood,
    listed,
)

# Rounded up to whole steps, about a quarter turn of a standard normal: no correlation is left.
TRAJECTORY = 1.4
MOST_STEPS = 24
# An interval without events has a steep edge on one side, which its average information hides.
BASELINE_RIDGE = 0.5
# A feature with this inclusion estimate is nearly always in.
USUALLY_IN = 0.75


def move(
    key: PRNGKeyArray,
    state: SurvivalState,
    tuning: Tuning,
    data: SurvivalData,
    capacity: int,
    ordered: bool,
) -> tuple[SurvivalState, Array]:
    """Move up to `capacity` coefficients, a random run if more are in; give the acceptance."""
    from blackjax.mcmc import hmc

    uniform_key, hmc_key = jax.random.split(key)
    offset, jitter = open_uniform(uniform_key, (2,), state.linear_predictor.dtype)
    # Births and deaths seldom redraw the features that are usually in, so those come first.
    usual = tuning.inclusion_estimate > USUALLY_IN
    chosen, columns, coef, rest = _gather(state.coef, usual, offset, data, capacity)
    intervals, terms = len(state.free_baseline), len(state.adjust)
    start = jnp.concatenate([state.free_baseline, state.adjust, coef])
    active = coef != 0
    factor = cholesky(_information(columns, active, state.penalty, tuning, data, ordered))
    unwhiten = solve_triangular(factor, jnp.eye(len(start), dtype=start.dtype), lower=True)
    priors, adjustment = data.priors, data.adjustment

    def unpack(whitened: Array) -> list[Array]:
        return jnp.split(start + whitened @ unwhiten, [intervals, intervals + terms])

    baseline = baseline_of(state.free_baseline, ordered)
    at_start = likelihood(baseline, state.adjust, data)(rest + coef @ columns)

    def log_density(whitened: Array) -> Array:
        free, adjust, coef = unpack(whitened)
        baseline = baseline_of(free, ordered)
        return (
            (likelihood(baseline, adjust, data)(rest + coef @ columns) - at_start).sum()
            - jnp.square(baseline / priors.baseline_sd).sum() / 2
            + ordered * free[1:].sum()
            - jnp.square((adjust - adjustment.prior_mean) / adjustment.prior_sd).sum() / 2
            - state.penalty * (active * jnp.abs(coef)).sum()
        )

    step = jnp.exp(tuning.log_step) * (0.6 + 0.8 * jitter)
    steps = jnp.minimum(jnp.ceil(TRAJECTORY / jnp.exp(tuning.log_step)), MOST_STEPS).astype(int)
    here = hmc.init(jnp.zeros_like(start), log_density)
    there, info = hmc.build_kernel()(hmc_key, here, log_density, step, jnp.ones_like(start), steps)
    free, adjust, coef = unpack(there.position)
    coef *= active
    state = state._replace(free_baseline=free, adjust=adjust, diverging=info.is_divergent)
    state = state._replace(linear_predictor=rest + coef @ columns)
    if capacity:
        state = state._replace(coef=state.coef.at[chosen].set(coef))
    return state, info.acceptance_rate


def cell_information(
    state: SurvivalState, data: SurvivalData, ordered: bool
) -> Float[Array, "interval person"]:
    """Give about the curvature of each person's log-likelihood in each interval's log hazard."""
    predictor = state.linear_predictor + state.adjust @ data.adjustment.design
    hazard = jnp.exp(jnp.minimum(baseline_of(state.free_baseline, ordered)[:, None] + predictor, 3))
    return hazard * (data.survived + data.event / (2 + hazard**2 / 2))


def _gather(
    coef: Array, usual: Array, offset: Array, data: SurvivalData, capacity: int
) -> tuple[Array | None, Array, Array, Array]:
    """Return the moving coefficients' positions, columns and values, and the others' predictor."""
    nothing = jnp.zeros_like(data.survived[0])
    if not capacity:
        return None, data.features, coef, nothing
    first = (offset * len(coef)).astype(int)
    queues = (jnp.roll((coef != 0) & flags, -first) for flags in (usual, ~usual))
    members, size = listed(jnp.concatenate(list(queues)))

    def run(number: Array | int) -> tuple[Array, Array, Array]:
        places = number * capacity + jnp.arange(capacity)
        chosen, real = (first + members[places]) % len(coef), places < size
        columns = data.features[chosen] * real[:, None]
        return jnp.where(real, chosen, len(coef)), columns, coef[chosen] * real

    def add(number: Array, predictor: Array) -> Array:
        _, columns, values = run(number)
        return jnp.asarray(predictor + values @ columns)

    # The predictor is built afresh, so that rounding does not pile up over a long run.
    return *run(0), lax.fori_loop(1, -(-size // capacity), add, nothing)


def _information(
    columns: Array, active: Array, penalty: Array, tuning: Tuning, data: SurvivalData, ordered: bool
) -> Array:
    """Approximate the posterior precision, from nothing that the move changes."""
    cells, design = tuning.information, jnp.concatenate([data.adjustment.design, columns])
    own = jnp.diag(cells.sum(1) + data.priors.baseline_sd**-2)
    mixed = (design @ cells.T).T
    if ordered:
        jacobian = jax.jacfwd(baseline_of)(tuning.free_baseline, True)
        own, mixed = jacobian.T @ own @ jacobian, jacobian.T @ mixed
    matrix = jnp.block([[own, mixed], [mixed.T, (design * cells.sum(0)) @ design.T]])
    ridge = jnp.full(len(own), BASELINE_RIDGE + ordered, own.dtype)
    lasso = jnp.where(active, penalty**2 / 2, 1)
    added = jnp.concatenate([ridge, data.adjustment.prior_sd**-2, lasso])
    # Identical features leave the matrix singular but for the prior, which may round away.
    return matrix + jnp.diag(added + 1e-4 * jnp.diagonal(matrix))
