import numpy as np
import pytest
from joint import LIMIT, REPLICATES, bounded, in_each_dtype, largest_z, repeated

from jaxbayes_kernels.survival import (
    Adjustment,
    Priors,
    SurvivalData,
    SurvivalState,
    selection,
    survival_kernel,
)
from jaxbayes_kernels.survival.model import Tuning

PATIENTS, INTERVALS, FEATURES = 10, 2, 4

pytestmark = pytest.mark.long


def survival_z(inclusion, ordered, dtype="float32"):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(FEATURES, PATIENTS)) + rng.normal(size=PATIENTS)
    adjustment = Adjustment(rng.normal(size=(1, PATIENTS)), np.array([0.2]), np.array([0.5]), 1.0)
    priors = Priors(0.8, np.array([5.0, 2.0]), np.array(inclusion))

    baseline = rng.normal(0, priors.baseline_sd, (REPLICATES, INTERVALS))
    free = baseline
    if ordered:
        baseline = np.sort(baseline)
        free = np.column_stack([baseline[:, 0], np.log(np.diff(baseline))])
    adjust = rng.normal(adjustment.prior_mean, adjustment.prior_sd, (REPLICATES, 1))
    penalty = rng.gamma(priors.penalty[0], 1 / priors.penalty[1], REPLICATES)
    rate = (
        rng.beta(*inclusion, REPLICATES) if len(inclusion) == 2 else np.full(REPLICATES, *inclusion)
    )
    coef = rng.laplace(0, 1 / penalty, (FEATURES, REPLICATES)) * (
        rng.random((FEATURES, REPLICATES)) < rate
    )
    predictor = coef.T @ features
    hazard = np.exp(baseline[..., None] + (predictor + adjust @ adjustment.design)[:, None])
    # Some patients leave after the first interval.
    followed = np.arange(INTERVALS)[:, None] <= np.arange(PATIENTS) % 3
    would = (rng.exponential(size=hazard.shape) < hazard) & followed
    survived = (would.cumsum(1) == 0) & followed
    event = would & (would.cumsum(1) == 1)

    data = repeated(SurvivalData(features, adjustment, 0, 0, priors))
    data = data._replace(survived=survived * 1.0, event=event * 1.0)
    state = SurvivalState(free, adjust, coef.T, predictor, penalty, rate, np.zeros(len(rate), bool))
    cells = np.full((INTERVALS, PATIENTS), 0.3)
    partners = np.array([1, 0, 2, 0]), np.array([0.6, -0.5, 0, 0.9])
    tuning = Tuning(np.array([0, 0.02, 0.1, 1]), cells, np.zeros(INTERVALS), -0.5, 0.0, *partners)

    def statistics(state):
        fitted = state.linear_predictor * (event[:, 0] - 0.5)
        included = state.coef != 0
        return [
            *bounded(state.free_baseline, state.adjust, state.coef, state.penalty - 2.5, fitted),
            *bounded(state.coef * state.penalty[:, None]),
            included * 1.0,
            included * state.inclusion_rate[:, None],
        ]

    # Capacity for only two, so that the included often overflow it.
    return largest_z(survival_kernel(2, ordered), state, data, statistics, tuning, dtype)


@in_each_dtype
@pytest.mark.parametrize(("inclusion", "ordered"), [([2.0, 3.0], False), ([0.3], True)])
def test_kernel_keeps_the_joint_distribution(inclusion, ordered, dtype):
    assert survival_z(inclusion, ordered, dtype) < LIMIT


def test_kernel_whose_swaps_ignore_how_candidates_were_weighed_fails(plant):
    plant(selection, "logsumexp", lambda weights: 0)
    assert survival_z([0.3], False) > LIMIT
