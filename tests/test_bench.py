import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxbayes_bench import graph
from jaxbayes_bench.cli import app
from jaxbayes_bench.graph import coverage
from jaxbayes_bench.survival import selection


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
    assert nuts["largest_z"] < 4.5
    assert absent[-1]["version"] is None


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
    config = Path(__file__).parents[1] / "configs/hierarchical_var.toml"
    overall = bench(tmp_path, f"backtest {config}")[1]["results"][-1]
    assert overall["n"] == 40 * 5 * 4 and overall["mse"] < overall["mse_least_squares"]
