"""The runner and the kernel contract, on small kernels that use each part of it."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbayes import FitWarning, InputError, SamplingError
from jaxbayes.run import layout, steadying
from jaxbayes.run.chains import Chains
from jaxbayes.run.job import Job
from jaxbayes.run.runner import run
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Variable
from jaxbayes.run.verdict import passes
from jaxbayes_kernels import Block, Kernel, Record
from jaxbayes_kernels.contract import DIVERGING


def start(key, data):
    return data["start"] + jax.random.normal(key, data["mean"].shape)


def autoregress(key, state, tuning, data):
    noise = jnp.sqrt(1 - data["rho"] ** 2) * jax.random.normal(key, state.shape)
    return data["mean"] + data["rho"] * (state - data["mean"]) + noise, {}


def record(state, data):
    return Record({"x": state}, {"x_mean": state})


AUTOREGRESSION = Kernel(start, (Block("move", autoregress),), record, warmup=20)


def job(kernel=AUTOREGRESSION, size=3, rho=0.5, start=0.0, mean=2.0):
    data = {"mean": np.full(size, mean), "rho": np.array(rho), "start": np.array(start)}
    variables = dict.fromkeys(("x", "x_mean"), Variable(("entry",)))
    return Job(kernel, data, variables, {"entry": range(size)})


def sample(job, **settings):
    return run(job, Settings(**{"seed": 1, "chains": 4} | settings))


def test_it_runs_longer_for_a_slower_chain_until_the_rule_is_met():
    quick, slow = sample(job()), sample(job(rho=0.99))
    assert slow.timing.sweeps > 10 * quick.timing.sweeps
    assert slow.info.thin > 1
    for outcome in (quick, slow):
        assert outcome.info.stop == "converged"
        assert outcome.diagnostics[["ess_bulk", "ess_tail"]].min(axis=None) >= 400
        assert np.abs(outcome.draws["x"].mean((0, 1)) - 2).max() < 4.5 / 400**0.5


def test_it_gives_up_at_the_cap():
    outcome = sample(job(rho=0.9999), max_draws=700)
    assert (outcome.info.stop, outcome.info.draws) == ("max_draws", 700)
    assert not passes(outcome.diagnostics)


def test_early_draws_that_drift_become_warm_up():
    outcome = sample(job(rho=0.9, start=1e30), warmup=0)
    assert outcome.info.stop == "converged"
    assert outcome.info.warmup + outcome.info.draws * outcome.info.thin == outcome.timing.sweeps
    assert np.abs(outcome.draws["x"] - 2).max() < 6
    np.testing.assert_allclose(
        outcome.averages["x_mean"], outcome.draws["x"].mean((0, 1)), atol=0.01
    )


def test_an_approach_stays_dropped_while_a_cheap_run_goes_on():
    outcome = sample(replace(job(rho=0.5, start=1e30), sweep_seconds=1e-6), warmup=0)
    assert outcome.info.stop == "converged" and outcome.info.drifted > 100
    assert outcome.timing.sweeps == steadying.STEADY_DRAWS // 4
    assert np.abs(outcome.draws["x"] - 2).max() < 6
    np.testing.assert_allclose(
        outcome.averages["x_mean"], outcome.draws["x"].mean((0, 1)), atol=1e-4
    )


def test_early_draws_from_another_mode_are_never_dropped():
    def move(key, state, tuning, data):
        return (jax.random.normal(key, (3,)), state[1] + 1), {}

    kernel = Kernel(
        lambda key, data: (jnp.zeros(3), 0),
        (Block("move", move),),
        lambda state, data: record(state[0] + 10 * (state[1] < 120), data),
        warmup=20,
    )
    outcome = sample(job(kernel), max_draws=3000)
    assert (outcome.info.stop, outcome.info.drifted) == ("max_draws", 0)
    assert (outcome.draws["x"] > 5).sum() == 4 * 99 * 3


def test_a_run_goes_on_as_far_as_is_cheap_or_as_the_job_asks():
    plain = sample(job()).info.draws
    assert sample(replace(job(), sweep_seconds=1e-4)).info.draws == pytest.approx(2500, rel=0.01)
    assert sample(replace(job(), sweep_seconds=1.0)).info.draws == plain
    assert sample(replace(job(), sweep_seconds=1e-4), max_draws=900).info.stop == "converged"
    asked = sample(replace(job(), steady_ess=8000))
    assert 8000 <= asked.diagnostics.ess_tail.min() < 12_000


@cache
def diverging_above(longest):
    """Make a kernel that now and then diverges while its step, at first 1, is above this."""

    def move(key, state, step, data):
        rare = jax.random.uniform(jax.random.fold_in(key, 1)) < 0.01
        return (autoregress(key, state[0], step, data)[0], rare & (step > longest)), {}

    return Kernel(
        lambda key, data: (start(key, data), False),
        (Block("move", move),),
        lambda state, data: Record({"x": state[0], DIVERGING: state[1]}, {"x_mean": state[0]}),
        init_tuning=lambda data: jnp.ones(()),
        shorten=lambda factor, step, states: (factor * step, states),
        warmup=20,
    )


@pytest.mark.parametrize("draws", [None, 300])
@pytest.mark.parametrize(("longest", "halvings"), [(1, 0), (0.3, 2), (0, 3)])
def test_divergences_halve_the_step_and_start_the_draws_again(longest, halvings, draws):
    outcome = sample(job(diverging_above(longest)), draws=draws)
    assert outcome.info.halvings == halvings
    assert outcome.draws[DIVERGING].any() == (not longest)
    assert outcome.info.stop == ("draws" if draws else "converged" if longest else "divergences")
    plain = sample(job(), draws=outcome.info.draws)
    np.testing.assert_array_equal(outcome.draws["x"], plain.draws["x"])
    np.testing.assert_allclose(outcome.averages["x_mean"], plain.averages["x_mean"], rtol=1e-5)


@pytest.mark.parametrize("chains", [1, 2, 3, 64])
def test_any_number_of_chains_gives_the_same_axes_and_distinct_chains(chains):
    draws = sample(job(), chains=chains, draws=30).draws["x"]
    assert draws.shape == (chains, 30, 3)
    assert len(np.unique(draws[:, -1, 0])) == chains


def test_many_chains_start_in_groups_that_share_a_point():
    frozen = sample(job(rho=1.0, mean=0.0), chains=64, draws=10)
    assert len(np.unique(frozen.draws["x"][..., 0])) == layout.START_GROUPS
    assert not passes(frozen.diagnostics)
    assert sample(job(), chains=64).info.draws < 100


def test_a_seed_fixes_the_draws_however_the_work_is_divided(monkeypatch, capsys):
    plain = sample(job())
    assert not capsys.readouterr().err
    monkeypatch.setattr(layout, "LONGEST_CHUNK", 7)
    monkeypatch.setattr("jaxbayes.run.chains.usable_cores", lambda: 1)
    np.testing.assert_array_equal(sample(job(), progress=True).draws["x"], plain.draws["x"])
    assert "Sampling" in capsys.readouterr().err
    assert (sample(job(), seed=2, draws=10).draws["x"] != plain.draws["x"][:, :10]).all()


def test_without_a_seed_one_is_drawn_and_recorded():
    first, second = (sample(job(), seed=None, draws=10) for _ in range(2))
    assert first.info.seed != second.info.seed
    np.testing.assert_array_equal(
        sample(job(), seed=first.info.seed, draws=10).draws["x"], first.draws["x"]
    )


def test_draws_are_thinned_to_the_budget_and_that_is_said_beforehand():
    whole = sample(job(), draws=4000).draws["x"]
    with pytest.warns(FitWarning, match="one in 4 is kept"):
        thinned = sample(job(), draws=4000, memory_gb=1e-4)
    np.testing.assert_array_equal(thinned.draws["x"], whole[:, 3::4])


def test_a_store_that_fills_keeps_evenly_spaced_draws():
    halved = sample(job(rho=0.9999), max_draws=3000, memory_gb=1e-4)
    whole = sample(job(rho=0.9999), draws=3000).draws["x"]
    assert halved.info.thin == 4
    np.testing.assert_array_equal(halved.draws["x"], whole[:, 3::4])


def test_a_run_that_cannot_fit_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(Chains, "start", lambda *_: pytest.fail("it started"))
    with pytest.raises(InputError, match="GB of memory"):
        sample(job(size=10**6), chains=60_000)
    with pytest.raises(InputError, match="Raise memory_gb"):
        sample(job(), memory_gb=1e-6)


def test_ctrl_c_keeps_the_finished_draws(monkeypatch):
    whole, advance = sample(job(rho=0.99), draws=2000), Chains.advance

    def interrupted(self, *span):
        if self.sweep > 500:
            raise KeyboardInterrupt
        return advance(self, *span)

    monkeypatch.setattr(Chains, "advance", interrupted)
    part = sample(job(rho=0.99), draws=2000)
    assert part.info.stop == "interrupted"
    assert 480 < part.info.draws < 2000
    np.testing.assert_array_equal(part.draws["x"], whole.draws["x"][:, : part.info.draws])


def test_a_state_that_is_not_finite_names_its_block():
    def spoil(key, state, tuning, data):
        return jnp.where(state > 4.5, jnp.nan, state), {}

    kernel = AUTOREGRESSION._replace(blocks=(*AUTOREGRESSION.blocks, Block("spoil", spoil)))
    with pytest.raises(SamplingError, match=r"block 'spoil' of sweep \d+"):
        sample(job(kernel))


def test_float64_holds_in_every_thread_and_nowhere_else():
    draws = sample(job(mean=1e10, start=1e10), dtype="float64").draws["x"]
    assert draws.dtype == np.float64
    assert abs(draws.std() - 1) < 0.1
    assert jnp.zeros(1).dtype == np.float32


@pytest.mark.parametrize(
    ("size", "gap", "calls"),
    [(3, 1, 40), (50_000, 1, 40), (50_000, 2, 30)],
    ids=["one group", "several groups", "with a gap after 20 sweeps"],
)
def test_adaptation_sees_all_chains_and_ends_with_warm_up(size, gap, calls):
    def count(key, state, tuning, data):
        return jnp.full_like(state, tuning), {"one": jnp.ones(())}

    kernel = Kernel(
        start,
        (Block("count", count),),
        record,
        init_tuning=lambda data: jnp.zeros(()),
        adapt=lambda tuning, states, infos: tuning + infos["one"].sum(),
        adapt_gap=gap,
    )
    assert (sample(job(kernel, size), chains=3, warmup=40, draws=2).draws["x"] == 3 * calls).all()


def test_a_kernel_may_change_its_program_and_state_between_phases():
    @cache
    def kernel(width):
        def revise(share, tuning, states, data):
            return kernel(width + 1), tuning, np.pad(states, ((0, 0), (0, 1)))

        def move(key, state, tuning, data):
            return state, {}

        def width_of(state, data):
            return Record({"x": jnp.full(3, len(state), float)}, {})

        return Kernel(start, (Block("move", move),), width_of, revise=revise)

    assert (sample(job(kernel(3)), draws=9).draws["x"] == 7).all()


def test_one_sweep_may_give_a_batch_of_draws():
    kernel = Kernel(
        lambda key, data: jnp.zeros((16, 3)),
        (Block("draw", lambda key, state, *_: (jax.random.normal(key, state.shape), {})),),
        lambda state, data: Record({"x": state}, {}),
        batch=16,
        warmup=20,
    )
    outcome = sample(job(kernel), draws=250)
    assert outcome.draws["x"].shape == (4, 250, 3)
    assert outcome.timing.sweeps == 20 + 16
    assert outcome.diagnostics.ess_bulk.min() > 700
    assert sample(job(kernel), warmup=32, draws=16).timing.sweeps == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"chains": 0}, "chains must be"),
        ({"draws": 1.5}, "draws must be"),
        ({"seed": -1}, "seed must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"devices": "abacus"}, "no 'abacus' device"),
        ({"devices": 2}, "devices must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        run(job(), Settings.from_keywords(settings))


def test_import_starts_no_back_end_and_changes_no_setting():
    script = """
import sys, jaxbayes.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
from jaxbayes import *
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # This raises once a back end has started.
model = GaussianGraph()
fit = model.fit(model.simulate(50, 3).table, devices="cpu", seed=1)
assert fit.converged and len(fit.run.devices) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
