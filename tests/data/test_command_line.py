"""The command line reads and refuses tables as Python does."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config

RISK = jb.BinaryRegression("died ~ age + who")
CYCLES = jb.SkipTrack(subject="who", start="age")
DAYS = pd.date_range("2023", periods=120, freq="29D").strftime("%Y%m%d")


def with_cell(name, value):
    return lambda table: table.assign(
        **{name: table[name].astype(str).mask(table.time == 7, value)}
    )


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (RISK, with_cell("who", "NA"), "'who' holds 'NA' (rows 7, 17"),
        (RISK, with_cell("age", "#DIV/0!"), "'#DIV/0!' (rows 7, 17"),
        (RISK, with_cell("age", "-9"), "'age' holds '-9' (rows 7, 17"),
        (RISK, lambda table: table.assign(age=DAYS), "'age' holds dates"),
        (RISK, lambda table: pd.concat([table, table[["age", "mood"]].agg(["mean"])]), "Row 121"),
        (jb.GaussianGraph(), lambda table: table.drop(columns="who").corr(), "Rows 1 to 5 form"),
        (CYCLES, lambda table: table.assign(age=[*DAYS[1:], 99999999]), "'99999999' (row 120)"),
    ],
)
def test_fit_refuses_by_row(model, change, message, people, saved, config, command):
    job = config(model, saved(change(people)))
    assert message in command("fit", job, "--out", "out", code=2)


def test_fit_refuses_a_short_line(people, saved, config, command):
    path = saved(people)
    path.write_text(f"{path.read_text()}m,1,40\n")
    assert "row 121 has 3" in command("fit", config(RISK, path), "--out", "out", code=2)


@pytest.mark.parametrize("model", ["BinaryRegression", "DiscreteSurvival"])
def test_init_declares_value_labels_that_mean_no_answer(model, people, command):
    table = people[["died", "time", "age"]]
    answers = table.assign(died=np.where(table.index < 3, 8, 1 - table.died))
    labels = {"died": {0: "Yes", 1: "No", 8: "Don't know"}}
    pyreadstat.write_sav(answers, "table.sav", variable_value_labels=labels)
    command("init", model, "table.sav", "--out", path := Path("job.toml"))
    assert tomllib.loads(path.read_text("utf-8"))["data"]["missing"] == {"died": ["Don't know"]}
    job = read_config(path)
    died = job.model.prepare(job.table).table.died
    assert died[:3].isna().all() and (died[3:] == "Yes").equals(table.died[3:] == 1)


@pytest.mark.parametrize("model", ["GaussianGraph", "BinaryRegression", "HierarchicalVAR"])
def test_init_guesses_no_column_whose_name_is_repeated(model, people, saved, command):
    table = pd.concat([people.rename(columns={"who": "subject"}), people[["mood"]] ** 2], axis=1)
    command("init", model, saved(table), "--out", path := Path("job.toml"))
    text = path.read_text("utf-8")
    assert "mood" not in str(tomllib.loads(text)["model"]) and "share a name" in text
    job = read_config(path)
    assert "age" in job.model.prepare(job.table).model.used_columns()


def test_codes_are_declared_once_for_patients_and_their_features(people, saved, config):
    patients = people[["time", "died", "age"]].assign(id=[f"1.{row}" for row in range(120)])
    patients.loc[0, "age"] = 999
    saved(patients[["id"]].assign(gene=[-99, *people.mood[1:]], other=people.mood), "genes.csv")
    model = jb.DiscreteSurvival(id="id", event="died", adjust="~ age")
    lines = 'features = "genes.csv"\nmissing = { age = [999], gene = [-99] }'
    job = read_config(config(model, saved(patients), lines))
    assert job.model.prepare(job.table).table[["age", "gene"]].count().tolist() == [119, 119]
