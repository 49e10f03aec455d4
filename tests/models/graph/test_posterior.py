"""Whole fits against the truth, exact answers and other software."""

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb

BFI_ITEMS = [f"{trait}{number}" for trait in "ACENO" for number in range(1, 6)]

pytestmark = pytest.mark.long


def assert_near_truth(fit, truth, variable):
    draws = fit.idata["posterior"][variable]
    error = abs(draws.mean(("chain", "draw")) - truth[variable])
    assert (error <= 4 * draws.std(("chain", "draw")) + 1e-6).all()


def test_copula_graph_recovers_its_truth(fit, simulation):
    assert fit.converged
    for variable in ("partial_corr", "corr", "cluster_effect"):
        assert_near_truth(fit, simulation.truth, variable)


@pytest.mark.parametrize("adaptive", [True, False])
def test_gaussian_graph_recovers_its_truth_in_the_users_units(adaptive):
    model = jb.GaussianGraph(adaptive=adaptive)
    table, truth = model.simulate(800, 5, missing=0.2, seed=1)
    fit = model.fit(table * [1, 1e6, 1, 1, 1] + [0, 0, 2020, 0, 0], seed=1)
    truth["mean"], truth["sd"] = ("item", [0, 0, 2020, 0, 0]), ("item", [1, 1e6, 1, 1, 1])
    for variable in ("partial_corr", "corr", "mean", "sd"):
        assert_near_truth(fit, truth, variable)


def test_two_gaussian_items_match_quadrature():
    model = jb.GaussianGraph(t=1e-3)
    table = model.simulate(40, partial_corr=[[1, 0.4], [0.4, 1]], seed=2).table
    scatter, rows = table.corr().to_numpy() * 39, 40
    sizes = np.geomspace(1e-8, 0.98, 1500)
    rho = np.concatenate([-sizes, sizes])[:, None, None]
    first, second = np.meshgrid(*[np.linspace(0.2, 4.5, 70)] * 2, sparse=True)
    link = -rho * np.sqrt(first * second)
    log_density = (
        (rows - 1) / 2 * np.log(first * second - link**2)
        - ((scatter[0, 0] + 1) * first + (scatter[1, 1] + 1) * second) / 2
        - scatter[0, 1] * link
        - 1.01 * np.log(np.abs(link) + 1e-3)
    )
    weights = (np.exp(log_density - log_density.max()) * np.abs(link)).sum((1, 2))
    row = model.fit(table, draws=10_000, seed=1).summary().iloc[0]
    assert (
        abs(row["mean"] - weights @ rho.ravel() / weights.sum()) < 4.5 * row.sd / row.ess_bulk**0.5
    )


def test_many_items_take_the_scan_and_agree_with_the_factor(monkeypatch, assert_same_posterior):
    from jaxbayes.models.graph import problem as module

    model = jb.GaussianGraph()
    table = model.simulate(1500, 6, seed=1).table
    factored = model.fit(table, seed=1)
    monkeypatch.setattr(module, "_numerics", lambda scores: (False, "float32"))
    assert_same_posterior(model.fit(table, seed=2), factored)


def test_float64_agrees_with_float32(model, survey, fit, assert_same_posterior):
    precise = model.fit(survey, dtype="float64", seed=2)
    assert (fit.draws("corr").dtype, precise.draws("corr").dtype) == (np.float32, np.float64)
    for variable in ("partial_corr", "cluster_effect"):
        assert_same_posterior(fit, precise, variable)


@pytest.mark.parametrize(
    ("rows", "correlation", "default"),
    [(1000, 0.999, "float32"), (10**6, 0.9, "float32"), (10**6, 0.999, "float64")],
)
def test_default_precision_agrees_with_float64(rows, correlation, default, assert_same_posterior):
    year, other, cost = np.random.default_rng(0).normal(size=(3, rows))
    twin = correlation * year + np.sqrt(1 - correlation**2) * other
    table = pd.DataFrame({"year": 2000 + year, "twin": twin, "cost": 1e6 * (cost + year / 2)})
    fit = jb.GaussianGraph().fit(table, seed=1, max_draws=200_000)
    assert fit.run.dtype == default
    assert_same_posterior(
        fit, jb.GaussianGraph().fit(table, dtype="float64", seed=2, max_draws=200_000)
    )


@pytest.mark.shared
def test_bfi_agrees_with_gcmlasso(shared):
    table = pd.read_csv(shared / "data/bfi.csv").dropna(subset="education")
    model = jb.CopulaGraph(columns=BFI_ITEMS, cluster="education", kappa=0.01)
    fit = model.fit(table, draws=1500, seed=1)
    reference = pd.read_csv(shared / "reference/bfi_partial_corr.csv", index_col=["a", "b"])
    ours = fit.edges().set_index(["a", "b"]).loc[reference.index]
    gaps = (ours["mean"] - reference["mean"]).abs() / reference.sd
    assert len(gaps) == 300
    assert gaps.max() < 0.5
    assert gaps.median() < 0.15
    assert (ours.sd / reference.sd).between(0.7, 1.3).all()
