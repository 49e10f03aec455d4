import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from jaxbayes.run.diagnostics import diagnose
from jaxbayes.run.transients import only_approaching
from jaxbayes.run.variables import Variable
from jaxbayes.run.verdict import LEAST_ESS, Judge, passes


def autoregression(rng, correlation, chains, draws, quantities):
    noise = rng.normal(size=(chains, draws, quantities))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def examine(draws):
    return Judge({"x": Variable()}, {"x": draws.shape[-1]}).examine({"x": draws})


@given(
    st.floats(-0.8, 0.98),
    st.integers(2, 6),
    st.integers(100, 400),
    st.booleans(),
    st.integers(0, 99),
)
def test_figures_equal_arviz(correlation, chains, half, tied, seed):
    draws = autoregression(np.random.default_rng(seed), correlation, chains, 2 * half, 3)
    draws = draws.round(1) if tied else np.exp(draws)
    ours, theirs = diagnose(draws, np.arange(3)), np.moveaxis(draws, -1, 0)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(theirs, method="bulk"), rtol=1e-3)
    tail = array_stats.ess(theirs, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(ours.ess_tail, tail, rtol=1e-3)
    r_hat = np.maximum(ours.r_hat_bulk, ours.r_hat_folded)
    np.testing.assert_allclose(r_hat, array_stats.rhat(theirs), rtol=1e-5)


@pytest.mark.parametrize(
    ("correlation", "chains", "draws"),
    [(0.6, 4, 800), (-0.8, 4, 800), (0.6, 1, 3200), (0.6, 31, 120), (0.6, 64, 50)],
)
def test_converged_chains_seldom_raise_a_false_alarm(correlation, chains, draws):
    rng, runs = np.random.default_rng(0), 80
    alarms = 0
    for _ in range(runs):
        table = examine(autoregression(rng, correlation, chains, draws, 100))
        enough = table[table[["ess_bulk", "ess_tail"]].min(axis=1) >= LEAST_ESS]
        assert len(enough) > 80
        alarms += not passes(enough)
    # At a rate of 5%, more than 11 alarms in 80 runs has a chance of 1 in 2,000.
    assert alarms <= 11


@pytest.mark.parametrize("chains", [4, 64])
@pytest.mark.parametrize("fault", ["shifted", "wider"])
def test_chains_that_disagree_fail(chains, fault):
    draws = autoregression(np.random.default_rng(0), 0.2, chains, 8000 // chains, 200)
    assert passes(examine(draws))
    part = draws[: chains // 4, :, 7]
    part[:] = part + 0.6 if fault == "shifted" else part * 2
    assert examine(draws).query("shortfall > 1").index.tolist() == [("x", 7)]


@pytest.mark.parametrize("chains", [1, 4, 16, 31, 32, 64, 256])
@pytest.mark.parametrize("total", [2048, 16_384])
@pytest.mark.parametrize("fault", ["location", "scale"])
def test_a_drift_that_all_chains_share_fails(chains, total, fault):
    length = max(total // chains, 20)
    draws, time = (
        autoregression(np.random.default_rng(0), 0, chains, length, 20),
        np.linspace(0, 1, length),
    )
    assert passes(examine(draws))
    draws[..., 7] = draws[..., 7] + time if fault == "location" else draws[..., 7] * 4**time
    assert examine(draws).query("shortfall > 1").index.tolist() == [("x", 7)]


def test_an_inclusion_probability_that_drifts_in_all_chains_fails():
    chance = np.linspace([0.3, 0.5], [0.7, 0.5], 100)
    flags = np.random.default_rng(0).random((32, 100, 2)) < chance
    table = Judge({"x": Variable(indicator=True)}, {"x": 2}).examine({"x": flags})
    assert (table.shortfall > 1).tolist() == [True, False]


@pytest.mark.parametrize(("correlation", "start"), [(0.5, 1e30), (0.97, 30), (0.99, 8)])
@given(seed=st.integers(0, 9))
def test_an_approach_may_be_dropped(correlation, start, seed):
    draws = autoregression(
        np.random.default_rng(seed), correlation, 4, 2 * round(200 / (1 - correlation)), 1
    )
    draws[..., 0] += start * correlation ** np.arange(draws.shape[1]) * [[1], [-1], [1], [1]]
    assert only_approaching(*np.split(draws, 2, 1))


@pytest.mark.parametrize("stay", [slice(0, 150), slice(200, 300), slice(0, 0)], ids=str)
@given(distance=st.floats(6, 1e6), sd=st.floats(0, 1), seed=st.integers(0, 99))
def test_a_stay_in_another_mode_may_not_nor_draws_with_nothing_wrong(stay, distance, sd, seed):
    draws = autoregression(np.random.default_rng(seed), 0.3, 4, 1000, 1)
    draws[2, stay] = distance + sd * draws[2, stay]
    assert not only_approaching(*np.split(draws, 2, 1))


def test_a_short_stay_in_another_mode_that_happens_to_slope_is_no_approach():
    draws = autoregression(np.random.default_rng(0), 0.3, 4, 500, 1)
    draws[3, :23, 0] = np.linspace(7.9, 5.1, 23)
    assert not only_approaching(*np.split(draws, 2, 1))


def test_a_constant_passes_and_an_indicator_stuck_at_two_values_fails():
    draws = np.ones((4, 500, 2), bool)
    draws[0, :, 1] = False
    assert (examine(draws).shortfall <= 1).tolist() == [True, False]


def test_too_few_draws_fail():
    assert not passes(examine(np.random.default_rng(0).normal(size=(1000, 3, 1))))
