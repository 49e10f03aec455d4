"""Every model from the command line, as a newcomer would meet it."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli
from jaxbayes.cli.config import read_config

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
LAYOUT = """() => ({
    overflow: document.documentElement.scrollWidth - innerWidth,
    pictures: [...document.images].map(image => image.naturalWidth),
    headings: [...document.querySelectorAll("h2")].map(heading => heading.textContent),
    verdict: document.querySelector("#verdict").getBoundingClientRect().bottom,
})"""


@pytest.fixture(scope="module", params=CONFIGS, ids=lambda path: path.stem)
def example(request, tmp_path_factory):
    """Fit a config: the README's in a new process, and the others in this one."""
    out = tmp_path_factory.mktemp("out")
    arguments = ["fit", str(request.param), "--out", str(out)]
    if request.param.stem == "copula_graph":
        printed = subprocess.check_output([sys.executable, "-m", "jaxbayes", *arguments], text=True)
    else:
        printed = CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout
    assert "Converged" in printed
    return request.param, out


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


def test_each_example_writes_its_results_and_then_predicts_and_reports(example, command):
    config, out = example
    command("simulate", config, "--out", "table.parquet", "--truth", "truth.nc")
    fit = jb.load(out / "fit.nc", data="table.parquet")
    expected = {
        "fit.nc",
        "report.html",
        "run.json",
        *(f"{name}.csv" for name in ("summary", *fit.tables())),
    }
    assert {path.name for path in out.iterdir()} == expected
    record = json.loads((out / "run.json").read_text())
    assert record["converged"] and record["run"]["seed"] == 1 and record["versions"]["jax"]
    assert len(pd.read_csv(out / "summary.csv")) == len(fit.summary())
    with xr.open_dataset("truth.nc") as truth:
        assert set(truth) & set(fit.idata["posterior"])
    # The model that made the table must not be found wanting, beyond chance.
    assert fit.check().unusual.sum() <= 1

    fit.data.head(8).to_csv("new.csv", index=False)
    options = {"item": "q2"} if "graph" in config.stem else {}
    command(
        "predict",
        out / "fit.nc",
        "new.csv",
        "--out",
        "found.csv",
        *(f"--{name}={value}" for name, value in options.items()),
    )
    expected = fit.predict("new.csv", **options)
    assert pd.read_csv("found.csv").iloc[:, -1].tolist() == pytest.approx(
        expected.iloc[:, -1].tolist(), 1e-5
    )
    command("report", out / "fit.nc", "--out", "again.html")
    assert fit.verdict in Path("again.html").read_text(encoding="utf-8")


def test_each_report_displays_in_a_browser(example, browser):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(url := (example[1] / "report.html").as_uri())
    for width in (1200, 380):
        page.set_viewport_size({"width": width, "height": 700})
        layout = page.evaluate(LAYOUT)
        assert layout["overflow"] <= 0 and layout["verdict"] < 400
    assert len(layout["pictures"]) >= 3 and min(layout["pictures"]) > 200
    assert layout["headings"] == ["The data", "Results", "Diagnostics", "Methods"]
    assert not errors and [each for each in requests if not each.startswith("data:")] == [url]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_init_guesses_a_config_that_reads_each_models_table(config, command):
    name = type(read_config(config).model).__name__
    command("simulate", config, "--out", "my table.csv")
    command("init", name, "my table.csv", "--out", "jobs/first.toml")
    job, text = (
        read_config(Path("jobs/first.toml")),
        Path("jobs/first.toml").read_text(encoding="utf-8"),
    )
    assert job.model.prepare(job.table).notes
    assert all(f"{argument} = " in text for argument in job.model.arguments().keys() - {"reading"})
    assert "--force" in command("init", name, "my table.csv", "--out", "jobs/first.toml", code=2)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("model", "table", "expected"),
    [
        ("CopulaGraph", "nhanes_adults", {"cluster": "cluster"}),
        ("BinaryRegression", "endometrial", {"formula": "HG ~ NV + PI + EH"}),
        ("SkipTrack", "cycles_100", {"subject": "person", "length": "length"}),
        ("DiscreteSurvival", "nki70", {"time": "time", "event": "event"}),
        ("HierarchicalVAR", "bringmann2013", {"time": "beep", "within": ["period", "day"]}),
    ],
)
def test_init_understands_real_tables(shared, command, model, table, expected):
    Path("job.toml").write_text(
        text := command("init", model, shared / f"data/{table}.csv"), encoding="utf-8"
    )
    assert expected.items() <= tomllib.loads(text)["model"].items()
    job = read_config(Path("job.toml"))
    assert job.model.prepare(job.table).notes


def test_init_keeps_awkward_names_as_text_and_remembers_how_to_read(command):
    Path("odd.csv").write_text(
        'died;"a ""b""\n[run]";âge\n0;1,5;3\n1;2,5;4\n0;3,5;9\n', encoding="cp1252"
    )
    text = command(
        "init",
        "BinaryRegression",
        "odd.csv",
        "--separator",
        ";",
        "--decimal",
        ",",
        "--encoding",
        "cp1252",
    )
    config = tomllib.loads(text)
    assert (
        config["model"]["formula"] == 'died ~ `a "b"\n[run]` + âge'
        and config["data"]["decimal"] == ","
    )


def test_mistakes_get_a_suggestion_or_a_reason(command, fit, survey):
    fit.save("fit.nc")
    survey.to_csv("survey.csv", index=False)
    assert "Did you mean 'SkipTrack'" in command("init", "skiptrak", "survey.csv", code=2)
    predict = "predict", "fit.nc", "survey.csv", "--out"
    assert "Did you mean 'q2'" in command(*predict, "found.csv", "--item", "Q2", code=2)
    assert "--steps does not apply" in command(*predict, "found.csv", "--steps", 2, code=2)
    assert "exists" in command(*predict, "survey.csv", code=2)
    survey.head(50).to_csv("part.csv", index=False)
    assert "not the table" in command(
        "report", "fit.nc", "--data", "part.csv", "--out", "r.html", code=2
    )


def test_help_needs_no_heavy_import():
    script = """
import sys
from typer.testing import CliRunner
from jaxbayes.cli.main import app
for name in ("fit", "init", "simulate", "predict", "report", "devices"):
    assert CliRunner().invoke(app, [name, "--help"]).exit_code == 0
assert not {"jax", "pandas", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
