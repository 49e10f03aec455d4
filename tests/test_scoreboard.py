import copy
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jaxbayes_bench import suite
from jaxbayes_bench.cli import app
from jaxbayes_bench.scoreboard import sections
from jaxbayes_bench.steps import count_steps
from jaxbayes_bench.workload import Case

PUBLISHED = Path(__file__).parents[1] / "docs/scoreboard"


def bench(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def record():
    return json.loads((PUBLISHED / "results.json").read_text())


def first(record, section, workload):
    return next(
        each
        for each in record["results"]
        if (each["section"], each["workload"]) == (section, workload)
    )


def compare(tmp_path, before, after, *options):
    for name, each in (("before", before), ("after", after)):
        (tmp_path / name).write_text(json.dumps(each))
    return bench("compare", tmp_path / "before", tmp_path / "after", *options)


def test_the_published_page_is_what_its_results_give(tmp_path):
    shutil.copy(PUBLISHED / "results.json", tmp_path)
    assert bench("scoreboard", "--no-measure", "--out", tmp_path).exit_code == 0
    assert (tmp_path / "README.md").read_bytes() == (PUBLISHED / "README.md").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(
        path.name for path in PUBLISHED.iterdir()
    )


def test_a_missed_target_is_marked_and_listed(record, tmp_path):
    peer = next(
        each for each in record["results"] if each["workload"] == "probit" and "our_speedup" in each
    )
    peer["our_speedup"] = 9.5
    (tmp_path / "results.json").write_text(json.dumps(record))
    bench("scoreboard", "--no-measure", "--out", tmp_path)
    losses, rest = (tmp_path / "README.md").read_text(encoding="utf-8").split("## Speed")
    assert "probit, 17,600 × 11" in losses and "**9.5×** | 10×" in rest


def test_one_section_is_measured_again_and_the_others_are_kept(record, tmp_path, monkeypatch):
    new = first(record, "steps", "logit") | {"rounds": {"fixed": 987, "open": 0}}
    monkeypatch.setitem(sections.SECTIONS, "steps", lambda seed: [new])
    monkeypatch.setattr(
        "jaxbayes_bench.machine.in_fresh_process", lambda _: record | {"results": []}
    )
    (tmp_path / "results.json").write_text(json.dumps(record))
    assert bench("scoreboard", "steps", "--out", tmp_path).exit_code == 0
    kept = [each for each in record["results"] if each["section"] != "steps"]
    assert json.loads((tmp_path / "results.json").read_text())["results"] == [*kept, new]
    assert "| 987 |" in (tmp_path / "README.md").read_text(encoding="utf-8")

    record["hardware"] = record["hardware"] | {"cores": 999}
    refused = bench("scoreboard", "steps", "--out", tmp_path)
    assert refused.exit_code == 2 and "other hardware" in refused.stderr


def test_compare_flags_what_got_worse_and_nothing_else(record, tmp_path):
    assert compare(tmp_path, record, record).exit_code == 0
    later = copy.deepcopy(record)
    first(later, "speed", "logit")["ess_per_second"] /= 2
    first(later, "speed", "probit")["ess_per_second"] *= 2
    first(later, "speed", "var")["ess_per_second"] /= 1.2
    first(later, "waits", "rare")["waits"]["fit"] *= 3
    first(later, "waits", "rare")["outputs"]["summary"] += 0.1
    first(later, "waits", "cohort")["converged"] = False
    result = compare(tmp_path, record, later)
    flagged = result.stdout.splitlines()[2:]
    assert result.exit_code == 1 and [line.split()[1] for line in flagged] == [
        "cohort",
        "rare",
        "logit",
    ]
    assert "2 of" in compare(tmp_path, record, later, "--tolerance", 2.5).stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: [1], "does not hold"),
        (lambda record: record | {"results": []}, "no case in common"),
    ],
)
def test_compare_refuses_files_that_it_cannot_match(record, tmp_path, change, message):
    result = compare(tmp_path, record, change(record))
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.slow
def test_an_accelerator_takes_fewer_open_rounds():
    counted = count_steps(Case(suite.WORKLOADS["gaussian"], (200, 12), 1))
    assert counted["rounds"]["fixed"] == 12 <= counted["rounds"]["open"] < counted["cpu"]["open"]


@pytest.mark.slow
def test_waits_times_each_command_each_output_and_the_peer(tmp_path):
    assert bench("waits", "rare", "--size", "600x3", "--json", tmp_path / "out").exit_code == 0
    [result] = json.loads((tmp_path / "out").read_text())["results"]
    assert result["converged"] and {"init", "fit, warm", "predict"} < set(result["waits"])
    assert {"summary", "loo", "report"} < set(result["outputs"]) and result["numpyro"]
