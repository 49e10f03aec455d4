import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb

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


def test_divergences_are_reported():
    def funnel():
        scale = numpyro.sample("scale", dist.LogNormal(0, 3))
        numpyro.sample("effect", dist.Normal(0, scale).expand([5]))

    with pytest.warns(jb.FitWarning) as caught:
        fit = jb.NumPyroModel(funnel, target_accept=0.5).fit(draws=500, seed=1)
    assert "diverged" in str(caught[0].message) and "diverged" in repr(fit)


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
