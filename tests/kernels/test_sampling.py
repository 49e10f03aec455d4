"""`sample` runs every kernel on arrays alone, as the runner does."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import expit

from jaxbayes.cli.config import read_config
from jaxbayes.run.runner import run
from jaxbayes.run.settings import Settings
from jaxbayes_kernels import Block, Kernel, Record, cycles, sample, survival, var
from jaxbayes_kernels.regression import regression_data, regression_target
from jaxbayes_kernels.smooth import smooth_sampler

KEY = jax.random.key(1)
# It counts its sweeps.
COUNTER = Kernel(
    lambda key, data: jnp.zeros(2),
    (Block("count", lambda key, state, tuning, data: (state + data, {})),),
    lambda state, data: Record({"count": state}, {"count": state}),
    warmup=3,
)


def assert_near(draws, truth):
    draws = np.asarray(draws, float)
    assert (array_stats.rhat(np.moveaxis(draws, -1, 0)) < 1.1).all()
    assert (abs(draws.mean((0, 1)) - truth) < 4 * draws.std((0, 1))).all()
    assert (draws.std((0, 1)) < np.abs(truth).max() / 3).all(), "the data must tell something"


def test_it_keeps_the_draws_after_warm_up_and_averages_them():
    samples = sample(KEY, COUNTER, 1.0, chains=2, draws=4)
    assert samples.draws["count"][..., 0].tolist() == [[4, 5, 6, 7]] * 2
    assert samples.means["count"].tolist() == [5.5, 5.5]


def test_chains_start_where_they_are_told_and_can_go_on():
    first = sample(KEY, COUNTER, 1.0, chains=2, warmup=0, draws=4, start=np.array([10, 20]))
    assert first.draws["count"][:, 0].tolist() == [[11, 21]] * 2
    second = sample(KEY, COUNTER, 1.0, chains=2, warmup=0, draws=4, start=first.states)
    assert second.draws["count"][:, 0].tolist() == [[15, 25]] * 2
    with pytest.raises(ValueError, match=r"shape \(3,\) where a state has \(2,\)"):
        sample(KEY, COUNTER, 1.0, chains=2, start=np.zeros(3))


def test_a_kernel_is_revised_even_without_warm_up():
    shares = []
    kernel = COUNTER._replace(revise=lambda share, *_: shares.append(share))
    sample(KEY, kernel, 1.0, warmup=0, draws=1)
    assert shares == [0.25, 0.5, 0.75, 1]


def test_bad_counts_and_failed_chains_are_errors():
    with pytest.raises(ValueError, match="at least 1"):
        sample(KEY, COUNTER, 1.0, draws=0)
    with pytest.raises(FloatingPointError, match="Chain 0"):
        sample(KEY, COUNTER, np.inf, chains=2, draws=4)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "config",
    [
        pytest.param(path, marks=() if "binary" in path.stem else pytest.mark.slow, id=path.stem)
        for path in sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
    ],
)
def test_it_gives_the_runners_draws(config):
    given, counts = read_config(config), {"chains": 1, "warmup": 12, "draws": 5}
    job = given.model.prepare(given.table)
    ours = sample(KEY, job.kernel, job.data, **counts).draws
    for name, draws in run(job, Settings(seed=1, **counts)).draws.items():
        np.testing.assert_allclose(ours[name].reshape(draws.shape), draws, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("always_hmc", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_regression_from_arrays(always_hmc):
    rng, truth = np.random.default_rng(0), np.array([-1.0, 1.5])
    design = np.stack([np.ones(700), rng.normal(size=700)])
    signs = np.where(rng.random(700) < expit(truth @ design), 1, -1)
    data = regression_data([design], [signs], np.zeros(2), np.full(2, 5))
    samples = sample(KEY, smooth_sampler(regression_target("logit"), always_hmc=always_hmc), data)
    assert samples.sampler == ("chees" if always_hmc else "independence")
    assert samples.draws["position"].shape == (4, 1000, 2)
    assert_near(samples.draws["position"], truth)


@pytest.mark.slow
def test_cycles_from_arrays():
    rng, person = np.random.default_rng(0), np.arange(60).repeat(8)
    length = rng.normal(29, 1.5, 60)[person] * rng.choice([1, 2], 480, p=[0.8, 0.2])
    packed = cycles.Cycles(person, (length * rng.lognormal(0, 0.06, 480)).round(), counts=2)
    intercept = cycles.Covariates(np.ones((60, 1)), np.eye(1), np.array([4.0]), np.array([3.0]))
    priors = cycles.Priors(0.5, (-4, 2), (1, 1), 0.5)
    data = cycles.skiptrack_data(packed, intercept, intercept, priors)
    assert_near(sample(KEY, cycles.skiptrack_kernel(), data).draws["skip_prob"], [0.8, 0.2])
    data = cycles.poisson_data(packed, cycles.Hyperparameters(180, 6, 2, 8))
    rates = sample(KEY, cycles.poisson_kernel(2), data).draws["subject_rate"]
    assert_near(rates.mean(-1, keepdims=True), 29)


@pytest.mark.slow
def test_survival_from_arrays():
    rng, truth = np.random.default_rng(0), np.array([1.0, 0, 0, 0, 0])
    features = rng.normal(size=(5, 400))
    last, interval = rng.exponential(3 / np.exp(truth @ features)) // 1, np.arange(3)[:, None]
    priors = survival.Priors(10, (8, 2), [0.3])
    data = survival.survival_data(features, interval < last, interval == last, priors)
    draws = sample(KEY, survival.survival_kernel(5), data).draws
    assert_near(draws["coef"][..., :1], 1)
    assert draws["included"][..., 1:].mean() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [False, True])
def test_diaries_from_arrays(gaps):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 50, 1))
    for time in range(1, 50):
        values[:, time] += 0.5 * values[:, time - 1]
    values[gaps & (rng.random(values.shape) < 0.1)] = np.nan
    person, place = np.divmod(np.arange(1000), 50)
    priors = var.Priors((1, 1), (1, 1), (3, 0.2), (3, 1), (3, 1), 10)
    data = var.var_data(values.reshape(-1, 1), person, place, priors, lags=1, means=True)
    assert_near(sample(KEY, var.var_kernel(1, True, gaps), data).draws["coef"][:, :, 0, 0], 0.5)


def test_importing_the_kernels_starts_no_back_end():
    script = (
        "import sys, jaxbayes_kernels.cycles, jaxbayes_kernels.survival, jaxbayes_kernels.var;"
        "from jax._src import xla_bridge;"
        "assert not xla_bridge.backends_are_initialized() and 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
