"""The benchmark of a card, whose trials take the CPU where there is none."""

import json
import sys

import pytest
from typer.testing import CliRunner

from jaxbayes_bench.card import sections, tables
from jaxbayes_bench.card.turns import CARD, CORE
from jaxbayes_bench.cli import app


def result(place, sampler, chains, speed, mean=0.0):
    return {
        "section": "margins",
        "workload": "logit",
        "size": "100x2",
        "place": place,
        "sampler": sampler,
        "run": {"chains": chains},
        "ess": 1000,
        "ess_per_second": speed,
        "moments": {"mean of coef[0]": {"mean": mean, "sd": 1, "ess": 1000}},
    }


def margins(*results):
    [table] = tables.tabulate(tables.compared([result(CORE, "jaxbayes", 4, 10), *results]))
    return table.iloc[0]


def test_each_sampler_counts_at_its_best_number_of_chains():
    row = margins(
        *(result(CARD, "jaxbayes", *each) for each in ((32, 100), (512, 400))),
        *(result(CARD, "NUTS", *each) for each in ((32, 50), (512, 20))),
    )
    assert (row["Our ESS/s (chains)"], row["The peer"]) == ("400 (512)", "50 (32)")
    assert (row["Over one core"], row["Over the peer"]) == ("40×", "**8×**")


def test_a_run_with_another_posterior_gives_no_margin():
    row = margins(
        result(CARD, "jaxbayes", 32, 100),
        result(CARD, "jaxbayes", 512, 400, mean=1),
        result(CARD, "NUTS", 32, 5, mean=1),
    )
    assert (row["Our ESS/s (chains)"], row["Over the peer"]) == ("100 (32)", "disagrees")


@pytest.mark.slow
@pytest.mark.cpu
@pytest.mark.skipif(sys.platform != "linux", reason="it chooses cores")
def test_the_command_measures_every_section(monkeypatch, tmp_path):
    monkeypatch.setattr(sections, "STUDIES", {"logit": (500, 3)})
    monkeypatch.setattr(sections, "RACED", {"logit": ([(4, 1000)], [(4, 500)])})
    monkeypatch.setattr(sections, "GROWING", [("logit", (500, 3))])
    done = CliRunner().invoke(app, ["card", "--json", str(tmp_path / "card.json")])
    results = json.loads((tmp_path / "card.json").read_text())["results"]
    assert done.exit_code == 0 and len(results) == 8
    assert not [each for each in results if "error" in each or "moments" in each]
    assert [each["agreement"] for each in results if "agreement" in each] == ["agrees"] * 2
