import warnings

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer.reparam import LocScaleReparam
from scipy import stats

import jaxbayes as jb
from jaxbayes.run.schedule import Schedule

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=40), "note": "unused"})
TABLE["y"] = 1.5 * TABLE.x + RNG.normal(size=40)
PRECISION = 1 + TABLE.x @ TABLE.x
SLOPE = stats.norm(TABLE.x @ TABLE.y / PRECISION, PRECISION**-0.5)


def line(x, y=None):
    slope = numpyro.sample("slope", dist.Normal(0, 1))
    numpyro.deterministic("double", 2 * slope)
    with numpyro.plate("row", len(x)):
        numpyro.sample("y", dist.Normal(slope * x, 1), obs=y)


def assert_follows(fit, name, exact):
    row = fit.summary().loc[name]
    assert fit.converged
    assert abs(row["mean"] - exact.mean()) < 4.5 * exact.std() / row.ess_bulk**0.5
    assert abs(row.sd / exact.std() - 1) < 4.5 / row.ess_tail**0.5


@pytest.mark.parametrize("sampler", ["auto", "tuned", "chees"])
def test_each_sampler_gives_the_conjugate_posterior(sampler):
    fit = jb.NumPyroModel(line).fit(TABLE, sampler=sampler, seed=1)
    assert_follows(fit, "slope", SLOPE)
    assert fit.run.dtype == "float64"
    np.testing.assert_allclose(fit.draws("double"), 2 * fit.draws("slope"))


def test_data_may_be_a_table_a_mapping_or_a_tuple():
    x, y = TABLE.x.to_numpy(), TABLE.y.to_numpy()
    fits = [jb.NumPyroModel(line).fit(data, seed=1) for data in (TABLE, {"x": x, "y": y}, (x, y))]
    for fit in fits[1:]:
        np.testing.assert_array_equal(fit.draws("slope"), fits[0].draws("slope"))
    flipped = jb.NumPyroModel(line).fit((x, -y), seed=1)
    assert flipped.draws("slope").mean() < -1


def test_it_saves_reports_and_predicts_once_given_its_function_again(tmp_path):
    fit = jb.NumPyroModel(line).fit(TABLE, seed=1)
    fit.save(tmp_path / "fit.nc")
    bare, new = jb.load(tmp_path / "fit.nc"), {"x": np.array([0.0, 2.0])}
    bare.report(tmp_path / "report.html")
    assert "slope" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not bare.idata["sample_stats"]["diverging"].any()
    with pytest.raises(jb.InputError, match="model=line"):
        bare.predict(new)
    predicted = jb.load(tmp_path / "fit.nc", data=TABLE, model=line).predict(new)
    pd.testing.assert_frame_equal(predicted, fit.predict(new))
    np.testing.assert_allclose(predicted["mean"], [0, 2 * SLOPE.mean()], atol=4.5 / 1000**0.5)
    assert fit.predict(TABLE).sd.min() > 0.9


@pytest.mark.parametrize("chains", [1, 3, 64])
def test_discrete_sites_get_gibbs_updates(chains):
    def mixture(y):
        with numpyro.plate("person", len(y)):
            ill = numpyro.sample("ill", dist.Bernoulli(0.3), infer={"enumerate": "parallel"})
            level = numpyro.sample("level", dist.Normal(1.5 * ill, 1))
            numpyro.sample("y", dist.Normal(level, 1), obs=y)

    y = np.array([0.0, 1.0, 2.5])
    fit = jb.NumPyroModel(mixture).fit((y,), chains=chains, seed=1)
    odds = 0.3 * stats.norm.pdf(y, 1.5, 2**0.5) / (0.7 * stats.norm.pdf(y, 0, 2**0.5))
    assert fit.run.sampler == "discrete-hmc-gibbs"
    assert fit.idata["posterior"]["ill"].dims == ("chain", "draw", "person")
    assert len(np.unique(fit.idata["posterior"]["level"][:, -1, 0])) == chains
    for person, chance in enumerate(odds / (1 + odds)):
        assert_follows(fit, f"ill[{person}]", stats.bernoulli(chance))


def test_a_model_with_only_discrete_sites():
    def coin():
        numpyro.sample("face", dist.Categorical(jnp.array([0.2, 0.3, 0.5])))

    exact = stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5]))
    assert_follows(jb.NumPyroModel(coin).fit(seed=1), "face", exact)


def test_a_function_that_needs_its_datas_values_with_scopes_and_a_wide_site():
    def counts(group, events):
        with numpyro.handlers.scope(prefix="ward"), numpyro.plate("wards", len(np.unique(group))):
            rate = numpyro.sample("rate", dist.Gamma(2, 1))
        numpyro.deterministic("expected", rate[group])
        numpyro.sample("events", dist.Poisson(rate[group]), obs=events)

    group = np.arange(10_002) % 2
    events = np.random.default_rng(0).poisson(1 + group)
    fit = jb.NumPyroModel(counts).fit({"group": group, "events": events}, sampler="tuned", seed=1)
    assert_follows(fit, "ward.rate[1]", stats.gamma(2 + events[1::2].sum(), scale=1 / 5002))
    np.testing.assert_allclose(
        fit.idata["posterior_means"]["expected"][:2], fit.draws("ward.rate").mean(0), rtol=1e-3
    )


# Rubin's (1981) eight schools.
SCHOOLS = {
    "effect": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "error": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def centred(error, effect=None):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    theta = numpyro.sample("theta", dist.Normal(mu, tau).expand([8]))
    numpyro.sample("effect", dist.Normal(theta, error), obs=effect)


non_centred = handlers.reparam(centred, {"theta": LocScaleReparam(0)})


def test_divergences_that_a_shorter_step_leaves_fail_the_verdict(tmp_path):
    with pytest.warns(jb.FitWarning, match="Not converged.*diverged, even with a shorter step"):
        fit = jb.NumPyroModel(centred).fit(SCHOOLS, seed=1)
    assert not fit.converged and "1/8 of the step" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert jb.load(tmp_path / "fit.nc").verdict == fit.verdict


def test_a_shorter_step_gives_the_non_centred_form_its_right_answer():
    tau = np.linspace(0, 200, 200_001)[:, None]
    # Given tau, the effects are jointly normal.
    weights = 1 / (tau**2 + SCHOOLS["error"] ** 2)
    precision, gradient = 1 / 25 + weights.sum(1), weights @ SCHOOLS["effect"]
    twice = np.log(weights).sum(1) - np.log(precision) - weights @ SCHOOLS["effect"] ** 2
    density = np.exp((twice + gradient**2 / precision) / 2) / (25 + tau[:, 0] ** 2)
    exact = density[:1000].sum() / density.sum()
    model = jb.NumPyroModel(
        lambda error, effect=None: non_centred(error, effect), target_accept=0.6
    )
    fit = model.fit(SCHOOLS, draws=2000, seed=1)
    assert fit.converged and fit.run.halvings
    ess = fit.summary().ess_tail["tau"]
    assert abs((fit.draws("tau") < 1).mean() - exact) < 4.5 * (exact * (1 - exact) / ess) ** 0.5


def test_a_run_that_started_again_resumes_and_extends_to_the_same_draws(tmp_path, monkeypatch):
    def kill_once(self, *arguments):
        keep(self, *arguments)
        if self.halvings == len(kills) and self.halvings < 3 and self.chains.sweep >= self.warmup:
            self.save()
            kills.append(self.halvings)
            raise SystemExit

    model, settings, kills, keep = (
        jb.NumPyroModel(centred),
        {"draws": 600, "seed": 1},
        [],
        Schedule.keep,
    )
    with warnings.catch_warnings(action="ignore", category=jb.FitWarning):
        alone = model.fit(SCHOOLS, **settings)
        extended = model.fit(SCHOOLS, draws=10, seed=1).extend(590)
        monkeypatch.setattr(Schedule, "keep", kill_once)
        for _ in range(3):
            with pytest.raises(SystemExit):
                model.fit(SCHOOLS, checkpoint=tmp_path, **settings)
        resumed = model.fit(SCHOOLS, checkpoint=tmp_path, **settings)
    for other in (resumed, extended):
        assert other.run == alone.run
        np.testing.assert_array_equal(other.draws("theta"), alone.draws("theta"))


def test_the_report_says_when_the_model_does_not_suit_the_data(tmp_path):
    jb.NumPyroModel(line).fit(TABLE.assign(y=3 * TABLE.y), seed=1).report(tmp_path / "page.html")
    assert "most clearly y: " in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_simulation_draws_from_the_prior():
    table, truth = jb.NumPyroModel(line).simulate(TABLE, seed=1)
    assert stats.kstest(table.y - float(truth.slope) * TABLE.x, "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("function", "data", "sampler", "message"),
    [
        (line, TABLE.rename(columns={"x": "X"}), "auto", "Did you mean 'X'"),
        (line, {"x": TABLE.x, "z": 1}, "auto", "unexpected keyword argument 'z'"),
        (
            line,
            TABLE.assign(y=TABLE.y.mask(TABLE.index == 3)),
            "auto",
            "'y' has no density in row 4",
        ),
        (line, TABLE, "discrete-hmc-gibbs", "no discrete site"),
        (lambda: numpyro.sample("n", dist.Poisson(3.0)), None, "auto", "'n' has no largest value"),
        (lambda: numpyro.sample("n", dist.Bernoulli(0.5)), None, "nuts", "'n' are discrete"),
        (lambda: None, None, "auto", "no unobserved"),
    ],
)
def test_what_cannot_be_fitted_is_named(function, data, sampler, message):
    with pytest.raises(jb.InputError, match=message):
        jb.NumPyroModel(function).fit(data, sampler=sampler)
