import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import logsumexp

from jaxbayes import parallel
from jaxbayes.results.intervals import describe
from jaxbayes.results.loo import loo_terms


@given(
    st.integers(2, 400),
    st.floats(0.05, 0.99),
    st.sampled_from(["f4", "f8", "i1"]),
    st.integers(0, 99),
)
def test_intervals_hold_their_share_and_are_nearly_as_short_as_arvizs(draws, prob, dtype, seed):
    values = np.random.default_rng(seed).gamma(2, 3, (draws, 3)).astype(dtype)
    exact, before = values.T.astype(float), values.copy()
    mean, sd, low, high = describe(values, prob).to_numpy().T
    np.testing.assert_allclose([mean, sd], [exact.mean(1), exact.std(1, ddof=1)], rtol=1e-12)
    np.testing.assert_array_equal(values, before)
    assert (((low <= values) & (values <= high)).mean(0) >= prob).all()
    shortest = array_stats.hdi(exact, prob)
    assert (high - low <= 1.1 * np.diff(shortest)[:, 0]).all()
    if draws < 100:
        np.testing.assert_array_equal(np.column_stack([low, high]), shortest)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.lognorm(0.5), stats.halfnorm(), stats.gumbel_l(), stats.gamma(10)]
)
def test_interval_ends_are_right_and_about_as_steady_as_quantiles(law):
    draws, runs = 8000, 200
    below = optimize.minimize_scalar(
        lambda p: law.ppf(p + 0.95) - law.ppf(p), bounds=(0, 0.05), options={"xatol": 1e-9}
    ).x
    shares = np.array([below, below + 0.95])
    quantile_error = (np.sqrt(shares * (1 - shares) / draws) / law.pdf(law.ppf(shares))).max()
    ends = describe(law.rvs((draws, runs), random_state=0), 0.95)[["hdi_low", "hdi_high"]]
    # The shortest interval of the draws errs twice as much as a normal's quantile.
    assert (np.sqrt(((ends - law.ppf(shares)) ** 2).mean()) < 1.3 * quantile_error).all()


def test_a_spike_that_holds_the_probability_is_the_whole_interval():
    rng = np.random.default_rng(0)
    draws = rng.normal(0.5, 1, (4000, 50)) * (rng.random((4000, 50)) < 0.04)
    assert (describe(draws, 0.95)[["hdi_low", "hdi_high"]] == 0).all(axis=None)


def test_blocks_keep_their_order_and_a_gap_spoils_only_its_own_entry(monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VALUES", 30)
    draws = np.arange(100.0) + np.zeros((10, 1))
    draws[3, 40] = np.nan
    table = describe(draws, 0.9, np.arange(100)[::-1])
    assert table.loc[59].isna().all()
    assert table.hdi_low.dropna().tolist() == [*range(99, 40, -1), *range(39, -1, -1)]


@given(st.floats(1e-4, 0.09), st.floats(-30, 0), st.integers(0, 99))
def test_loo_terms_keep_their_digits_in_float32(sd, centre, seed):
    logs = np.random.default_rng(seed).normal(centre, sd, (4, 1001)).astype("f4")
    draws = logs[:, :-1].astype(float)
    elpd, _, within, mean, _ = loo_terms(logs).T
    expected = (
        np.log(1000) - logsumexp(-draws, 1),
        logsumexp(draws, 1) - np.log(1000),
        draws.mean(1),
    )
    np.testing.assert_allclose([elpd, within, mean], expected, rtol=0, atol=2e-7)


@given(st.integers(100, 2000), st.floats(0.2, 4), st.integers(0, 99))
def test_smoothed_loo_terms_are_arvizs(draws, spread, seed):
    logs = -spread * np.random.default_rng(seed).exponential(size=(3, draws + 1))
    log_weights, shape = array_stats.psislw(logs[:, :-1], r_eff=1, axis=-1)
    expected = logsumexp(log_weights + logs[:, :-1], 1), shape
    np.testing.assert_allclose(loo_terms(logs).T[:2], expected, rtol=1e-7, atol=1e-9)


def test_a_row_that_one_draw_dominates_is_unreliable_and_a_tail_of_ties_is_no_error():
    logs = np.zeros((2, 401))
    logs[0, 0], logs[1, :200] = -2000, -1
    elpd, shape = loo_terms(logs).T[:2]
    assert shape[0] > 0.7 and np.isnan(shape[1])
    np.testing.assert_allclose(elpd, np.log(400) - logsumexp(-logs[:, :-1], 1))
