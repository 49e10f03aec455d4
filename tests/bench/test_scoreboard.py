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

PUBLISHED = Path(__file__).parents[2] / "docs/scoreboard"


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


def raced(workload, peer, outcomes):
    """Make up a race's results. Each table's outcome is our margin, or why there is none."""
    for seed, outcome in enumerate(outcomes):
        label = {"section": "speed", "workload": workload, "size": "100", "seed": seed}
        yield label | {"sampler": "jaxbayes", "ess": 900, "ess_per_second": 6000}
        their = label | {"sampler": peer, "ess": 500, "ess_per_second": 1}
        if isinstance(outcome, str):
            yield their | {"agreement": outcome}
        else:
            margin = {"ess_per_second": 6000 / outcome, "our_speedup": outcome}
            yield their | {"agreement": "agrees"} | margin


def page(record, tmp_path, *results):
    (tmp_path / "results.json").write_text(json.dumps(record | {"results": results}))
    assert bench("scoreboard", "--no-measure", "--out", tmp_path).exit_code == 0
    return (tmp_path / "README.md").read_text(encoding="utf-8").split("## Speed")


def test_a_margin_is_the_median_over_the_best_peer_where_the_posteriors_agree(record, tmp_path):
    losses, rest = page(
        record,
        tmp_path,
        *raced("skiptrack", "JAGS", [200] * 5),
        *list(raced("skiptrack", "NUTS", [20, "peer sticks", 60, 30, "peer sticks"]))[1::2],
        *raced("poisson", "NUTS", [50, 60, "peer sticks"]),
        *raced("survival", "Metropolis", [30, "disagrees"]),
        *raced("var", "NUTS", ["peer sticks"]),
    )
    assert "(#speed): skiptrack, 100; survival, 100; var, 100." in losses
    assert "| NUTS | 200 | **30×** | 20 to 60 | 100× | 3 of 5; peer sticks on 2 |" in rest
    assert "| 55× | 50 to 60 | 40× | 2 of 3; peer sticks on 1 |" in rest
    assert "1 of 2; **disagrees on 1**" in rest and "**none counts**" in rest


def test_the_whole_wait_is_held_to_shares_of_numpyros_cold_one(record, tmp_path):
    result = first(record, "waits", "rare")
    result["waits"] |= {"python": 6.9, "python, warm": 4.1, "fit": 14.2, "fit, warm": 7.9}
    result["numpyro"] = {"sampler": "NumPyro NUTS", "python": 10, "plotted": 20}
    assert (
        "| NUTS | 6.9 | **4.1** | 10 | **14.2** | 7.9 | 20 |" in page(record, tmp_path, result)[1]
    )


@pytest.mark.slow
def test_speed_races_the_best_peer_on_each_table(monkeypatch):
    monkeypatch.setattr(sections, "RACED", [("separated", (79,))])
    monkeypatch.setattr(sections, "TABLES", 2)
    results = list(sections.speed(1, ["separated"]))
    assert [(each["sampler"], each["seed"]) for each in results] == [
        (sampler, seed) for sampler in ("jaxbayes", "NumPyro NUTS") for seed in (1, 2)
    ]
    assert [each["agreement"] for each in results[2:]] == ["agrees"] * 2
    assert results[0]["ess"] != results[1]["ess"]


def test_one_section_is_measured_again_and_the_others_are_kept(record, tmp_path, monkeypatch):
    new = first(record, "steps", "logit") | {"rounds": {"fixed": 987, "open": 0}}
    monkeypatch.setitem(sections.SECTIONS, "steps", lambda seed, chosen: [new])
    monkeypatch.setattr(
        "jaxbayes_bench.machine.in_fresh_process", lambda _: record | {"results": []}
    )
    (tmp_path / "results.json").write_text(json.dumps(record))
    assert bench("scoreboard", "steps", "--out", tmp_path).exit_code == 0
    release = {"release": record["versions"]["jaxbayes"]}
    kept = [release | each for each in record["results"] if each["section"] != "steps"]
    assert json.loads((tmp_path / "results.json").read_text())["results"] == [*kept, new]
    assert "| 987 |" in (tmp_path / "README.md").read_text(encoding="utf-8")

    (tmp_path / "results.json").write_text(json.dumps(record))
    assert bench("scoreboard", "steps", "--workload", "logit", "--out", tmp_path).exit_code == 0
    kept = [
        release | each for each in record["results"] if each is not first(record, "steps", "logit")
    ]
    assert json.loads((tmp_path / "results.json").read_text())["results"] == [*kept, new]

    record["hardware"] = record["hardware"] | {"cores": 999}
    refused = bench("scoreboard", "steps", "--out", tmp_path)
    assert refused.exit_code == 2 and "other hardware" in refused.stderr


def test_compare_flags_what_got_worse_and_nothing_else(record, tmp_path):
    assert compare(tmp_path, record, record).exit_code == 0
    later = copy.deepcopy(record)
    for each in later["results"]:
        if each["section"] == "speed" and each["sampler"] == "jaxbayes":
            each["ess_per_second"] /= {"logit": 2, "probit": 0.5, "var": 1.2}.get(
                each["workload"], 1
            )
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


def test_compare_takes_the_median_over_tables(record, tmp_path):
    before = record | {"results": list(raced("var", "NUTS", [1, 1, 1]))}
    after = copy.deepcopy(before)
    for table, exit_code in ((4, 0), (0, 1)):
        after["results"][table]["ess_per_second"] /= 10
        assert compare(tmp_path, before, after).exit_code == exit_code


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
    assert {"summary", "loo", "report"} < set(result["outputs"])
    assert result["numpyro"]["sampler"] == "NumPyro NUTS" and "failed" not in result["numpyro"]
