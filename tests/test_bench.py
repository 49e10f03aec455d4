import json

import numpy as np
import pytest
from typer.testing import CliRunner

from jaxbayes_bench import graph
from jaxbayes_bench.cli import app
from jaxbayes_bench.graph import coverage


def bench(tmp_path, arguments):
    result = CliRunner().invoke(app, [*arguments.split(), "--json", str(tmp_path / "bench.json")])
    assert result.exit_code == 0, result.output
    return result.stdout, json.loads((tmp_path / "bench.json").read_text())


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


def test_coverage_runs_on_the_studys_truth(tmp_path):
    precision = coverage.true_precision()
    np.testing.assert_allclose(np.diag(np.linalg.inv(precision)), 1)
    assert precision[0, 1:3].tolist() == [-0.918, 0.067]
    results = bench(tmp_path, "coverage --replicates 4 --t 0.1")[1]["results"]
    assert len(results) == 5
    assert np.mean([row["coverage"] for row in results]) > 0.7
