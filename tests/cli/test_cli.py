import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli

SURVEY = '[data]\npath = "survey.csv"\n[model]\nname = "CopulaGraph"\ncluster = "school"\n'
BFI_ITEMS = [f"{trait}{number}" for trait in "ACENO" for number in range(1, 6)]


@pytest.fixture
def run(tmp_path, survey, monkeypatch):
    monkeypatch.setattr(cli, "_cache_compiled_code", lambda: None)
    survey.to_csv(tmp_path / "survey.csv", index=False)

    def invoke(config, *options):
        (tmp_path / "config.toml").write_text(config, encoding="utf-8")
        arguments = ["fit", tmp_path / "config.toml", "--out", tmp_path / "out", *options]
        return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)

    return invoke


def test_a_short_run_exits_with_3_and_results_are_replaced_only_on_request(run, tmp_path):
    assert run(SURVEY + "[run]\ndraws = 10").exit_code == 3
    before = (tmp_path / "out/fit.nc").read_bytes()
    refused = run(SURVEY)
    assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
    assert (tmp_path / "out/fit.nc").read_bytes() == before
    assert run(SURVEY + "[run]\nseed = 1", "--force").exit_code == 0


def test_data_option_takes_the_place_of_the_configs_table(run, tmp_path):
    config = SURVEY.replace('[data]\npath = "survey.csv"', "[data.simulate]\nrows = 99")
    assert "600 rows" in run(config + "[run]\nseed = 1", "--data", tmp_path / "survey.csv").stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CopulaGraph", "copulagraph", "Did you mean 'CopulaGraph'"),
        ("cluster =", "clusters =", "Did you mean 'cluster'"),
        ("[model]", "[modle]", "Did you mean 'model'"),
        ('name = "CopulaGraph"', "", "needs a name"),
        ("CopulaGraph", "NumPyroModel", "runs no code"),
        ('CopulaGraph"\ncluster = "school"', 'BinaryRegression"', "needs a formula"),
        (
            'CopulaGraph"\ncluster = "school"',
            'BinaryRegression"\nformula = "q1 ~ print(q2)"',
            "not allowed",
        ),
        ("survey.csv", "absent.csv", "Cannot read"),
        ('path = "survey.csv"', "", "needs either a path"),
        ("[model]", "skip_rows = 'one'\n[model]", "skip_rows must be"),
        ("[data]", "[run]\ncheckpoint = 'memory://elsewhere'\n[data]", "cannot set checkpoint"),
        ("[data]", "[variants.a]\n[variants.'../b']\n[data]", "cannot be a variant"),
        ("[data]", "[variants.a]\n[variants.b]\nT = 1\n[data]", "[variants.b] key 'T'"),
        ("[model]", "separator = 1\n[model]", "separator must be"),
        ('"school"', "school", "line 5"),
        ("[data]", "[run]\nchains = 'four'\n[data]", "chains must be"),
        ("[data]", "[run]\nprogress = 'no'\n[data]", "progress must be"),
        ('[data]\npath = "survey.csv"', "[data.simulate]\nrows = -1", "rows must be"),
        (
            '[data]\npath = "survey.csv"',
            "[data.simulate]\npartial_corr = 'x'",
            "partial_corr must be",
        ),
    ],
)
def test_bad_configs_exit_with_2_and_name_the_cause(run, old, new, message):
    result = run(SURVEY.replace(old, new))
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.shared
@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        ("bfi.csv", f"cluster = 'education'\ncolumns = {BFI_ITEMS}"),
        ("nhanes_adults.csv", "cluster = 'cluster'"),
    ],
    ids=["bfi", "nhanes"],
)
@pytest.mark.slow
def test_real_surveys_converge_with_default_settings(run, shared, table, arguments):
    config = f"[model]\nname = 'CopulaGraph'\n{arguments}\n[run]\nseed = 1"
    assert run(config, "--data", shared / "data" / table).exit_code == 0


def test_variants_get_a_folder_each_and_one_comparison(run, tmp_path, survey):
    survey[::-1].to_csv(tmp_path / "other.csv", index=False)
    variants = '[run]\nseed = 1\n[variants.loose]\nt = 1\n[variants.other]\ndata = "other.csv"\n'
    assert run(SURVEY + variants).exit_code == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "loose",
        "other",
        "comparison.csv",
    }
    assert pd.read_csv(tmp_path / "out/comparison.csv").model.tolist() == ["loose", "other"]
    assert jb.load(tmp_path / "out/loose/fit.nc").model.t == 1
    assert jb.load(tmp_path / "out/other/fit.nc", data=survey[::-1]).model.t != 1
    assert "--force" in run(SURVEY + variants).stderr


def test_the_checkpoint_of_another_run_is_replaced_only_on_request(run, tmp_path, model, survey):
    model.fit(survey, seed=2, checkpoint=tmp_path / "out/checkpoint")
    refused = run(SURVEY + "[run]\nseed = 1")
    assert refused.exit_code == 2 and "differs in its seed" in refused.stderr
    assert run(SURVEY + "[run]\nseed = 1", "--force").exit_code == 0
    assert not (tmp_path / "out/checkpoint").exists()


def test_results_can_go_to_an_object_store(run, tmp_path, fit):
    url = f"memory://{tmp_path.name}/out"
    result = run(SURVEY + "[run]\nseed = 1", "--out", url)
    assert result.exit_code == 0 and f"{url}/report.html" in result.stdout
    assert jb.load(f"{url}/fit.nc").run == fit.run
    assert run(SURVEY, "--out", url).exit_code == 2


def test_devices_names_an_idle_card_and_the_extra_for_it(tmp_path, monkeypatch):
    (card := tmp_path / "0000:00:04.0").mkdir()
    (card / "vendor").write_text("0x1ae0\n")
    monkeypatch.setattr("jaxbayes.cli.devices.PCI_DEVICES", tmp_path)
    for kind, advised in (("0x020000", False), ("0xff0000", True)):
        (card / "class").write_text(kind)
        answer = CliRunner().invoke(cli.app, ["devices"]).stdout
        assert answer.startswith("A fit will run") and ('".[tpu]"' in answer) == advised
