import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxbayes_bench import cycles, graph, survival
from jaxbayes_bench.cli import app
from jaxbayes_bench.effective import agreement, fit_moments, peer_figures, slowest_quantity
from jaxbayes_bench.graph import coverage
from jaxbayes_bench.survival import selection
from jaxbayes_bench.workload import PeerRun


def bench(tmp_path, arguments):
    result = CliRunner().invoke(app, [*arguments.split(), "--json", str(tmp_path / "bench.json")])
    assert result.exit_code == 0, result.output
    return result.stdout, json.loads((tmp_path / "bench.json").read_text())


@pytest.mark.slow
def test_run_reports_each_case_with_its_blocks_and_peer(tmp_path):
    table, record = bench(tmp_path, "run gaussian --size 100x4 --chains 1 --chains 3 --draws 100")
    one, three, peer = record["results"]
    assert (one["run"]["chains"], three["run"]["chains"], peer["sampler"]) == (1, 3, "BDgraph ggm")
    assert list(three["block_ms"]) == ["mean", "precision"]
    assert three["ess_per_second"] == pytest.approx(three["ess"] / three["seconds"]["running"])
    assert three["seconds"]["compile"] > 0 and three["peak_mb"] > 0
    assert record["hardware"]["cores"] and record["versions"]["jax"]
    assert ("not installed" in table) == (peer["version"] is None)
    assert ("our_ess_per_sweep" in peer) == bool(peer["version"])


def test_a_peer_on_the_same_posterior_is_compared_and_agrees(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ours, nuts, *absent = bench(tmp_path, "run logit --size 600x4 --draws 500 --no-blocks")[1][
        "results"
    ]
    assert nuts["our_speedup"] == pytest.approx(ours["ess_per_second"] / nuts["ess_per_second"])
    assert nuts["agreement"] == "agrees" and nuts["largest_z"] < 4.5
    assert absent[-1]["version"] is None


def normal_draws(seed, entries=3):
    return np.random.default_rng(seed).normal(size=(4, 1000, entries))


def figures(draws):
    return peer_figures({"x": draws}, 9.0, 2.0)


def test_the_measure_is_the_smaller_of_bulk_and_tail_ess_at_its_least():
    import arviz as az

    draws = normal_draws(0)
    # Antithetic pairs flatter the bulk, and repeated sizes hurt the tails alone.
    draws[..., 1] = draws[:, ::4, 1].repeat(4, 1) * np.resize([1, -1], 1000)
    bulk, tail = (
        az.ess(draws[..., 1], method=kind, prob=prob)
        for kind, prob in (("bulk", None), ("tail", (0.05, 0.95)))
    )
    assert tail < 0.7 * bulk
    assert figures(draws)["ess_per_second"] == pytest.approx(tail / 2, rel=0.02)


def test_indicators_and_coefficients_that_are_mostly_out_are_not_measured():
    coef, included = normal_draws(0, 2), np.ones((4, 1000, 2))
    included[:3, :, 0] = 0
    result = peer_figures({"coef": coef * included, "included": included}, 0, 1)
    assert result["ess"] > 3000 and list(result["moments"]) == [
        "mean of coef[1]",
        "spread of coef[1]",
    ]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda draws: draws, "agrees"),
        (lambda draws: draws + np.array([0, 0.15, 0]), "disagrees"),
        (lambda draws: draws * np.array([1, 1, 1.15]), "disagrees"),
        (lambda draws: draws + np.array([0, 0, 0, 5])[:, None, None], "peer sticks"),
    ],
)
def test_posteriors_agree_only_within_monte_carlo_error(change, verdict):
    ours, peer = figures(normal_draws(1)), figures(change(normal_draws(2)))
    assert agreement(ours, peer)["agreement"] == verdict
    assert agreement(peer, ours)["agreement"] == verdict.replace("peer", "ours")


def test_agreement_allows_for_many_quantities_and_for_rare_counts():
    draws = normal_draws(1, 400), normal_draws(2, 400)
    for each in draws:
        each[..., 0] = 0
    draws[0][:, ::500, 0] = 1
    result = agreement(*map(figures, draws))
    assert result["agreement"] == "agrees" and result["largest_z"] > 2.6


def test_the_spread_of_a_rare_event_is_no_surer_than_its_mean():
    ours, peer = np.zeros((2, 4, 1000, 1))
    ours[:, ::100], peer[:, ::200] = 1, 1
    # 40 events against 20 are 2.2 standard errors apart, at the larger sd.
    assert agreement(figures(ours), figures(peer))["largest_z"] == pytest.approx(2.25, abs=0.1)


def strong_cases():
    model, table = survival.study(0.1, (150, 30), 1)
    yield survival.PEERS[0], replace(model, penalty_prior=(8, 2)), table
    yield survival.PEERS[0], replace(model, inclusion=None, penalty_prior=(3, 2)), table
    adjusted = cycles.SkipTrack(mean="~ age + stress", regularity="~ age", max_skips=2)
    yield cycles.SKIPTRACK_PEERS[0], adjusted, adjusted.simulate(25, [12] * 25, seed=1).table
    yield cycles.POISSON_PEERS[0], *cycles.example(cycles.PoissonSkipTrack(), (20,), 1)


@pytest.mark.slow
@pytest.mark.parametrize("at", range(4), ids=["survival", "learned", "skiptrack", "poisson"])
def test_each_strong_peer_has_our_posterior(at):
    peer, model, table = list(strong_cases())[at]
    fit = model.fit(table, draws=3000, seed=1, progress=False)
    ours = {"ess": slowest_quantity(fit), "moments": fit_moments(fit)}
    theirs = peer.measure(model, table, PeerRun(4, 3000, 1, 1))
    assert theirs["moments"].keys() == ours["moments"].keys()
    assert theirs["ess"] > 400 and agreement(ours, theirs)["agreement"] == "agrees"


@pytest.mark.parametrize("arguments", ["run copla", "run copula --size 100", "run --cores 0"])
def test_bad_requests_exit_with_2(arguments):
    assert CliRunner().invoke(app, arguments.split()).exit_code == 2


def test_the_survey_workload_has_the_studys_shape():
    table = graph.survey((2080, 105), 1)[1]
    levels = table.drop(columns="school").nunique()
    assert ((levels == 2).sum(), (levels == 5).sum(), (levels > 5).sum()) == (81, 19, 5)
    assert table.groupby("school").count().eq(0).any().sum() == 3


@pytest.mark.slow
def test_coverage_runs_on_the_studys_truth(tmp_path):
    precision = coverage.true_precision()
    np.testing.assert_allclose(np.diag(np.linalg.inv(precision)), 1)
    assert precision[0, 1:3].tolist() == [-0.918, 0.067]
    results = bench(tmp_path, "coverage --replicates 4 --t 0.1")[1]["results"]
    assert len(results) == 5
    assert np.mean([row["coverage"] for row in results]) > 0.7


def test_selection_rates_follow_their_definitions():
    class Chosen:
        def select(self, rule):
            return pd.DataFrame(index=list("abcg"))

    rates = selection.accuracy(
        Chosen(), "any", pd.Series([True] * 5 + [False] * 5, list("abcdefghij"))
    )
    assert rates == {"TPR": 3 / 5, "TNR": 4 / 5, "PPV": 3 / 4, "NPV": 4 / 6, "FDR": 1 / 4}


@pytest.mark.slow
def test_selection_and_backtest_run(tmp_path):
    rows = bench(tmp_path, "selection --replicates 1 --inclusion 0.01")[1]["results"]
    assert len(rows) == 12 and all(row["converged"] and row["TPR"] > 0.7 for row in rows)
    config = Path(__file__).parents[2] / "configs/hierarchical_var.toml"
    overall = bench(tmp_path, f"backtest {config}")[1]["results"][-1]
    assert overall["n"] == 40 * 5 * 4 and overall["mse"] < overall["mse_least_squares"]
