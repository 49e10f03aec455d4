"""Whole fits against other software, other samplers and the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb

NHANES = "age + male + poverty_ratio + bmi + sleep_trouble"
cautions = pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")

pytestmark = pytest.mark.long


@pytest.fixture
def nhanes(shared):
    columns = ["depressed", "little_interest", *NHANES.split(" + ")]
    return pd.read_csv(shared / "data/nhanes_depression.csv")[columns].dropna()


def autoscaled(covariates):
    """Give rstanarm's default priors."""
    return {name: (0, 2.5 / cells.std()) for name, cells in covariates.items()}


def assert_matches_rstanarm(fit, path):
    theirs, ours = pd.read_csv(path, index_col=0), fit.summary().set_axis(fit.coords["term"])
    assert fit.converged
    error = np.sqrt(theirs.mcse_mean**2 + ours.sd**2 / ours.ess_bulk)
    assert ((ours["mean"] - theirs["mean"]).abs() < 4.5 * error).all()
    sd_error = np.sqrt(1 / theirs.ess_bulk + 1 / ours.ess_tail)
    assert ((ours.sd / theirs.sd - 1).abs() < 4.5 * sd_error).all()


@pytest.mark.shared
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_nhanes_agrees_with_rstanarm(shared, nhanes, link):
    model = jb.BinaryRegression(
        f"depressed ~ {NHANES}", link=link, priors=autoscaled(nhanes[NHANES.split(" + ")])
    )
    fit = model.fit(nhanes, draws=2000, seed=1)
    assert_matches_rstanarm(fit, shared / f"reference/nhanes_{link}.csv")


@pytest.mark.shared
@pytest.mark.parametrize("sampler", ["auto", "chees", "nuts"])
def test_separated_endometrial_agrees_with_rstanarm(shared, sampler):
    table = pd.read_csv(shared / "data/endometrial.csv")
    model = jb.BinaryRegression("HG ~ NV + PI + EH", priors=autoscaled(table[["NV", "PI", "EH"]]))
    with pytest.warns(jb.FitWarning, match="'HG' is separated by 'NV':"):
        fit = model.fit(table, sampler=sampler, draws=10_000, seed=1)
    assert_matches_rstanarm(fit, shared / "reference/endometrial_logit.csv")


@pytest.mark.shared
@pytest.mark.parametrize("name", ["nhanes", "coalminers", "grouped"])
def test_bivariate_agrees_with_vgam(shared, nhanes, name):
    cells = ["BW", "BnW", "nBW", "nBnW"]
    model, table, log_likelihood = {
        "nhanes": (
            jb.BivariateLogistic(
                f"depressed + little_interest ~ {NHANES}", association=f"~ {NHANES}"
            ),
            nhanes,
            -8535.342,
        ),
        "coalminers": (
            jb.BivariateLogistic("breathless + wheeze ~ age", association="~ age"),
            shared / "data/coalminers_person.csv",
            -12858.01,
        ),
        "grouped": (
            jb.BivariateLogistic("~ age", association="~ age", counts=cells),
            shared / "data/coalminers_grouped.csv",
            -12858.01,
        ),
    }[name]
    fit = model.fit(table, draws=2000, seed=1)
    ours = fit.coefficients()
    ours.index = [
        f"{term}:{[*model.outcomes, 'association'].index(part) + 1}" for part, term in ours.index
    ]
    theirs = pd.read_csv(
        shared / f"reference/{name.replace('grouped', 'coalminers')}_bivariate.csv", index_col=0
    )
    assert (
        (ours["mean"] - theirs.estimate).abs() < 0.25 * theirs.se.reindex(ours.index).sort_index()
    ).all()
    assert (ours.sd / theirs.se).between(0.9, 1.1).all()
    assert fit.fit_statistics().log_likelihood == pytest.approx(log_likelihood, abs=0.1)


@cautions
@pytest.mark.parametrize(
    ("rows", "sampler", "replicates"),
    [(500, "auto", 150), (16, "auto", 200), (16, "chees", 150)],
    ids=["near normal", "skewed", "skewed HMC"],
)
def test_the_tuned_sampler_is_calibrated(rows, sampler, replicates):
    """Simulation-based calibration of whole fits, the pilot and adaptation included."""
    rng, sd = np.random.default_rng(0), 0.7 if rows > 100 else 3.0
    model = jb.BinaryRegression("y ~ x", prior_sd=sd)
    covariates, quantiles = pd.DataFrame({"x": rng.normal(size=rows)}), []
    while len(quantiles) < replicates:
        truth, seed = rng.normal(0, sd, 2), int(rng.integers(10**6))
        table = model.simulate(
            covariates=covariates, coef=dict(zip(["Intercept", "x"], truth, strict=True)), seed=seed
        ).table
        if table.y.nunique() == 2:
            draws = model.fit(table, sampler=sampler, draws=250, seed=seed).draws("coef")
            distance = [
                (((each - draws.mean(0)) / draws.std(0)) ** 2).sum(-1) for each in (draws, truth)
            ]
            quantiles.append([*(draws < truth).mean(0), (distance[0] < distance[1]).mean()])
    for column in np.transpose(quantiles):
        assert stats.kstest(column, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("sampler", "chains"),
    [(sampler, chains) for sampler in ("auto", "chees", "nuts") for chains in (1, 2, 3, 64)],
)
def test_each_sampler_agrees_with_any_number_of_chains(
    logit, patients, sampler, chains, assert_same_posterior
):
    fit = logit.model.fit(patients, sampler=sampler, chains=chains, seed=2)
    coef = fit.idata["posterior"]["coef"]
    assert (coef.dims, len(coef)) == (("chain", "draw", "term"), chains)
    assert len(np.unique(coef[:, -1, 0])) == chains
    assert fit.run.sampler == sampler.replace("auto", "independence")
    assert_same_posterior(fit, logit, "coef")


def test_bivariate_with_missing_outcomes_agrees_with_nuts_and_the_truth(assert_same_posterior):
    model = jb.BivariateLogistic("a + b ~ x", association="~ x")
    table, truth = model.simulate(2000, coef={"association": {"Intercept": 2.0}}, seed=1)
    # Missing at random, but not completely: leaving these rows out would bias a's intercept.
    table["b"] = table.b.mask((table.a == 1) & (table.index % 2 == 0))
    fit = model.fit(table, seed=1)
    for variable in ("coef", "association_coef"):
        draws = fit.draws(variable)
        assert (np.abs(draws.mean(0) - truth[variable].values) < 4 * draws.std(0)).all()
    assert_same_posterior(fit, model.fit(table, sampler="nuts", seed=2), "association_coef")
    assert 0 < fit.fit_statistics().mcfadden_r2 < 0.2


@cautions
def test_a_rare_level_in_a_large_table_moves_the_sampler_to_hmc(assert_same_posterior):
    model = jb.BinaryRegression("y ~ a + b + c + rare")
    table = model.simulate(6000).table
    table["rare"] = ((table.y == 0) & (table.index < 12)).astype(int)
    fit = model.fit(table, seed=1)
    assert (fit.run.sampler, fit.converged) == ("chees", True)
    assert_same_posterior(fit, model.fit(table, sampler="nuts", seed=2), "coef")


@pytest.mark.parametrize("sampler", ["auto", "chees"])
def test_float32_agrees_with_float64_on_a_million_awkward_rows(sampler, assert_same_posterior):
    year, other, cost = np.random.default_rng(0).normal(
        size=(3, 10**6 if sampler == "auto" else 30_000)
    )
    covariates = pd.DataFrame(
        {"year": 2010 + year, "twin": year + 0.0447 * other, "cost": 1e5 * np.exp(cost)}
    )
    model = jb.BinaryRegression("y ~ year + twin + cost")
    table = model.simulate(covariates=covariates).table
    single, double = (
        model.fit(table, sampler=sampler, dtype=dtype, seed=seed)
        for seed, dtype in enumerate([None, "float64"])
    )
    assert single.run.dtype == "float32"
    assert_same_posterior(single, double, "coef")
    np.testing.assert_allclose(single.summary().sd, double.summary().sd, rtol=4.5 / 400**0.5)
