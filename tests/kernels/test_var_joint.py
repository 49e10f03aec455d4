import jax
import numpy as np
import pytest
from joint import LIMIT, bounded, in_each_dtype, largest_z, repeated
from scipy import stats

from jaxbayes_kernels.var import Diary, Priors, VarData, VarState, means, var_kernel
from jaxbayes_kernels.var.model import Population, Shrinkage, moments_of

REPLICATES, SERIES, PEOPLE = 15_000, 2, 3
TOTAL_SD = np.array([1.5, 0.6])
PRIORS = Priors(*np.array([(6, 0.25), (3, 1), (5, 0.15), (4, 0.5), (6, 2)]), 0.7, TOTAL_SD)
# Two runs of one person, a run of one entry, and a long one, on pages of six rows.
PLACE = np.array([0, 1, 2, 3, 4, 0, 1, 2, 3, -1, -1, -1, 0, -1, -1, -1, -1, -1, 0, 1, 2, 3, 4, 5])
OWNER = np.array([0, 0, 1, 2])

pytestmark = pytest.mark.long


def prior_effects(rng, width):
    """Draw by rejection: the ridge's density multiplies the lasso's."""
    shape = 30 * REPLICATES, SERIES, width
    noise = stats.wishart.rvs(PRIORS.noise[0], PRIORS.noise[1] * np.eye(SERIES), shape[0], rng)
    lasso = rng.gamma(PRIORS.lasso[0], 1 / PRIORS.lasso[1], shape) ** 0.5
    ridge = rng.gamma(PRIORS.ridge[0] + 0.5, 1 / PRIORS.ridge[1], shape)
    scale = np.diagonal(noise, 0, 1, 2)[..., None] ** 0.5
    coef = rng.laplace(0, 1 / (lasso * scale))
    kept = np.flatnonzero(rng.exponential(size=shape[0]) > (ridge * coef**2).sum((1, 2)) / 2)
    noise, lasso, ridge, scale, coef = (
        each[kept[:REPLICATES]] for each in (noise, lasso, ridge, scale, coef)
    )
    return noise, coef, Shrinkage(lasso, rng.wald(lasso / (scale * abs(coef)), lasso**2), ridge)


def normal(rng, precision):
    root = np.linalg.cholesky(np.linalg.inv(precision))
    return (root @ rng.normal(size=(REPLICATES, SERIES, 1)))[..., 0]


def paged(rows):
    return np.moveaxis(rows.reshape(*rows.shape[:-1], len(OWNER), -1), -2, -3)


def var_z(lags, has_means, dtype="float32"):
    rng = np.random.default_rng(0)
    noise, coef, shrinkage = prior_effects(rng, SERIES * lags)
    coef_sd = PRIORS.spread[1] * abs(rng.standard_t(PRIORS.spread[0], coef.shape))
    own = rng.normal(coef[:, None], coef_sd[:, None], (REPLICATES, PEOPLE, *coef.shape[1:]))
    slopes, mean = rng.normal(0, PRIORS.location_sd, (2, REPLICATES, SERIES))
    mean *= TOTAL_SD
    between_scale = PRIORS.covariance[1] ** 0.5 * TOTAL_SD * abs(rng.normal(size=mean.shape))
    between = initial = np.broadcast_to(np.eye(SERIES), noise.shape)
    levels, offset = np.zeros((REPLICATES, PEOPLE, SERIES)), np.zeros((PEOPLE, SERIES))
    if has_means:
        df, scale = PRIORS.covariance
        between, initial = stats.wishart.rvs(df, np.eye(SERIES), (2, REPLICATES), rng)
        between /= between_scale[:, None] * between_scale[..., None]
        initial /= scale
        levels = np.stack([mean + normal(rng, between) for _ in range(PEOPLE)], 1)
        offset = rng.normal(size=offset.shape)

    person, modelled = OWNER.repeat(6), lags <= PLACE
    covariate = rng.normal(size=len(PLACE)) + person - 1
    apart = np.zeros((REPLICATES, SERIES, len(PLACE)))
    for row in np.flatnonzero(PLACE >= 0):
        apart[..., row] = normal(rng, noise if modelled[row] else initial)
        if modelled[row]:
            lagged = np.hstack([apart[..., row - lag - 1] for lag in range(lags)])
            apart[..., row] += (own[:, person[row]] @ lagged[..., None])[
                ..., 0
            ] + slopes * covariate[row]
    values = paged((apart + (levels - offset)[:, person].mT) * (PLACE >= 0))
    missing = paged((rng.random((SERIES, len(PLACE))) < 0.35) & (PLACE >= 0))
    first = (PLACE >= 0) & ~modelled
    diary = Diary(
        0,
        missing,
        paged(covariate[None]),
        *(1.0 * each.reshape(-1, 6) for each in (modelled, first)),
        OWNER,
    )
    with jax.enable_x64(True):
        moments = jax.device_get(
            jax.jit(jax.vmap(lambda each: moments_of(each, diary, lags, PEOPLE)))(values)
        )
    data = repeated(VarData(0, diary, offset, PRIORS), REPLICATES)
    shared = Population(coef, coef_sd, slopes[..., None], mean, noise, between, initial)
    state = VarState(shared, shrinkage, own, levels - offset, values, moments, between_scale)

    def statistics(state):
        shared, filled = state.population, state.values[:, missing]
        parts = [
            4 * shared.coef,
            8 * shared.coef_sd,
            shared.covariate_coef,
            shared.noise / 2,
            shared.coef * state.shrinkage.lasso,
            (state.subject_coef - shared.coef[:, None]) / shared.coef_sd[:, None],
            filled,
            filled - np.roll(state.values, 1, -1)[:, missing],
            filled * state.values[:, :, ::-1][:, missing],
        ]
        if has_means:
            apart = state.subject_mean + offset - shared.mean[:, None]
            parts += [shared.mean, shared.between / 3, shared.initial / 3, apart]
            scale = state.between_scale
            parts += [scale, apart / scale[:, None], shared.between * scale[:, None] ** 2 / 6]
            parts += [
                state.subject_mean - state.values[:, 1:, :, 0],
                apart * shared.covariate_coef.mT,
            ]
        return bounded(*parts)

    kernel = var_kernel(lags, has_means, has_gaps=True, sparse=has_means)
    return largest_z(kernel, state, data, statistics, dtype=dtype)


@in_each_dtype
@pytest.mark.parametrize(("lags", "has_means"), [(2, True), (1, False)])
def test_kernel_keeps_the_joint_distribution(lags, has_means, dtype):
    assert var_z(lags, has_means, dtype) < LIMIT


def test_kernel_that_accepts_every_wishart_proposal_fails(plant):
    plant(means, "_log_hadamard_ratio", lambda precisions: 0 * precisions[:, 0, 0])
    assert var_z(1, False) > LIMIT
