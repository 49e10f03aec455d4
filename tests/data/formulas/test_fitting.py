"""Formulas within each family, and from the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli
from jaxbayes.data.formulas import Design
from jaxbayes.results import saving

FAMILIES = {
    "binary": lambda text: jb.BinaryRegression(f"y ~ {text}"),
    "association": lambda text: jb.BivariateLogistic("y + smokes ~ 1", association=f"~ {text}"),
    "mean": lambda text: jb.SkipTrack(mean=f"~ {text}"),
    "regularity": lambda text: jb.SkipTrack(regularity=f"~ {text}"),
    "survival": lambda text: jb.DiscreteSurvival(
        event="y", cuts=[2], features=["mood"], adjust=f"~ {text}"
    ),
    "var": lambda text: jb.HierarchicalVAR(series=["mood", "pain"], covariates=f"~ {text}"),
}


@pytest.fixture
def visits(patients):
    rng, rows = np.random.default_rng(0), 5 * len(patients)
    people = patients.rename(columns={"site": "Treatment", "z": "Intercept", "dose": "center"})
    visits = people.loc[people.index.repeat(5)].reset_index(names="subject")
    return visits.assign(
        time=visits.index % 5 + 1,
        length=rng.integers(25, 33, rows),
        mood=rng.normal(size=rows),
        pain=rng.normal(size=rows),
    )


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_family_reads_formulas_alike(family, visits):
    text = "I((age > 65) + (bmi > 30)) + maximum(age, bmi, 2 * center) + I(age^2) + Intercept"
    problem = family(f"{text} + factor(Treatment)").prepare(visits)
    facts = saving.converter().unstructure(problem.facts)
    designs = [Design(**each) for each in facts.get("designs", [facts.get("design")])]
    (design,) = (each for each in designs if len(each.names) > 1)
    age, bmi, site = visits.age, visits.bmi, visits.Treatment
    expected = (age > 65).astype(int) + (bmi > 30), np.max([age, bmi, 2 * visits.center], 0), age**2
    expected = np.column_stack([*expected, visits.Intercept, site == "north", site == "west"])
    np.testing.assert_array_equal(design.all_rows(visits)[:, 1:], expected)
    for refused, message in (
        ("age + age**2", r"I\(age\*\*2\)"),
        ("bs(age, 50):bs(bmi, 50)", "too many coefficients"),
        ("open(age)", "not allowed"),
    ):
        with pytest.raises(jb.InputError, match=message):
            family(refused).prepare(visits)


@pytest.mark.parametrize(
    ("dotted", "plain"),
    [
        (".^2", "(age + sex + z)^2"),
        (". - z", "age + sex"),
        ("sex * .", "sex * (age + sex + z)"),
        (". - age + ns(age, 2)", "sex + z + ns(age, 2)"),
    ],
)
def test_a_dot_stands_for_the_other_columns(dotted, plain, patients):
    table = patients[["age", "y", "sex", "z"]]
    first, second = (FAMILIES["binary"](text).prepare(table).coords for text in (dotted, plain))
    assert first["term"] == second["term"]


@pytest.mark.parametrize(
    ("predictors", "steps"),
    [
        ("I(age >= 50) * sex", {"age < 50": 25, "age >= 50": 50}),
        (
            "I(age > 40 & age < 60)",
            {"not ((age > 40) & (age < 60))": 25, "(age > 40) & (age < 60)": 41},
        ),
        (
            "I((age > 40) * z) + ifelse(age < 60, 'young', 'old')",
            {"age <= 40 and young": 25, "age > 40 and young": 41, "age > 40 and old": 61},
        ),
        ("sign(age - 49.5)", {"sign(age - 49.5) = -1": 25, "sign(age - 49.5) = 1": 50}),
        ("I(age > 65) + log(age)", None),
        ("I(age > bmi)", None),
    ],
)
def test_steps_are_named_in_the_formulas_words(predictors, steps, patients, learn):
    design = learn(predictors, patients)[0]
    assert design.steps_of("age", design.inputs(patients)) == steps


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "_cache_compiled_code", lambda: None)
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(cli.app, line.split(), catch_exceptions=False)


def write_job(folder, table, predictors):
    table.to_csv(folder / "table.csv", index=False)
    model = f"[model]\nname = 'BinaryRegression'\nformula = 'y ~ {predictors}'"
    (folder / "job.toml").write_text(f"[data]\npath = 'table.csv'\n{model}\n[run]\nseed = 1")


@pytest.mark.parametrize(
    ("predictors", "message"),
    [
        ("age + age**2", "I(age**2)"),
        ("bs(age, 50):bs(bmi, 50)", "2,500"),
        ('I(open("ran", "w"))', "allowed"),
    ],
)
def test_the_command_refuses_a_formula_as_bad_input(predictors, message, command, visits, tmp_path):
    write_job(tmp_path, visits, predictors)
    result = command("fit job.toml --out out")
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("always:.*straight line")
def test_the_command_fits_steps_and_predicts_beyond_a_spline(command, visits, tmp_path):
    steps = "I((age > 65) + (bmi > 30)) + cut(center, c(0, 10, 20, Inf))"
    write_job(tmp_path, visits, f"{steps} + ns(Intercept, 2) + factor(Treatment)")
    assert command("fit job.toml --out out").exit_code == 0
    fit = jb.load("out/fit.nc", data="table.csv")
    coef = fit.draws("coef")

    def risks(table):
        return expit(coef @ fit.facts.designs[0].all_rows(table).T)

    effects = pd.read_csv("out/marginal_effects.csv", index_col=["variable", "contrast"])["mean"]
    for name, contrast, before, after in (
        ("age", "age > 65 vs age <= 65", 65, 66),
        ("bmi", "bmi > 30 vs bmi <= 30", 30, 31),
        ("center", "(20,Inf] vs (0,10]", 5, 40),
    ):
        gains = risks(visits.assign(**{name: after})) - risks(visits.assign(**{name: before}))
        gains = gains.mean(1)
        assert abs(effects[name, contrast] - gains.mean()) < 4.5 * gains.std() / 1000**0.5

    (new := visits.head(2).assign(Intercept=[0, 3])).to_csv("new.csv", index=False)
    result = command("predict out/fit.nc new.csv --out risks.csv")
    assert result.exit_code == 0 and "straight line" in " ".join(result.stderr.split())
    with pytest.warns(jb.FitWarning, match="In 1 of 2 rows"):
        drawn = risks(new)
    apart = pd.read_csv("risks.csv")["mean"] - drawn.mean(0)
    assert (abs(apart) < 4.5 * drawn.std(0) / 1000**0.5).all()
