"""Columns of labels: ids, factors, outcomes, and the value labels of SPSS and Stata."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config
from jaxbayes.data import tables

SPELLINGS = {
    "decimals": [f"1.{number}" for number in range(1, 13)],
    "codes": ["250.0", "250.00", "250", *(f"40{number}.90" for number in range(9))],
    "zeros": ["007", "07", "7", *(f"0{number}" for number in range(10, 19))],
    "long": [str(10**17 + number) for number in range(12)],
}
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}


def labelled(tmp_path, table, kind="sav", **labels):
    path = tmp_path / f"table.{kind}"
    WRITERS[kind](table, str(path), variable_value_labels=labels)
    return path


@pytest.mark.parametrize("names", SPELLINGS.values(), ids=SPELLINGS)
def test_labels_keep_their_spelling(family, people, names, saved, config):
    people["who"] = np.repeat(names, 10)
    people.loc[3, "who"] = None
    job = read_config(config(family, path := saved(people)))
    for table in (path, job.table, jb.read_table(path)):
        assert set(tables.distinct(family.prepare(table).table.who)[1]) == set(names)


def test_long_ids_survive_a_gap_in_frames_and_are_refused_once_rounded(people, tmp_path):
    model, ids = jb.SkipTrack(subject="who"), [None, *np.repeat(10**17 + np.arange(12), 10)[1:]]
    frame = pl.from_pandas(people).with_columns(who=pl.Series(ids, dtype=pl.Int64))
    frame.write_parquet(tmp_path / "t.parquet")
    for table in (frame, tmp_path / "t.parquet", people.assign(who=pd.array(ids, "Int64"))):
        assert "of 12 people" in model.prepare(table).notes[0]
    with pytest.raises(jb.InputError, match="'who' holds numbers too long"):
        model.prepare(frame.to_pandas())


@pytest.mark.parametrize("power", [11, 17])
def test_ids_that_a_spreadsheet_rounded_are_refused(family, people, power, saved):
    people["who"] = [f"1.234{57 + row // 60}E+{power}" for row in people.index]
    with pytest.raises(jb.InputError, match="'who' holds numbers too long"):
        family.prepare(saved(people))


def test_a_number_finds_its_spelled_label_but_another_spelling_does_not():
    known = ["007", "1.10", "2.0", "2.00"]
    assert tables.find(pd.Series([7, 1.1, 2]), known).tolist() == [0, 1, -1]
    assert tables.find(pd.Series(["7", "1.1", "2.00"]), known).tolist() == [-1, -1, 3]


@pytest.mark.parametrize("twin", ["A", "a.", "ａ"])
def test_labels_that_nearly_match_are_refused_until_declared(family, people, twin):
    people.loc[10:19, "who"] = twin
    with pytest.raises(jb.InputError, match=f"'who' has labels.*('a' and '{twin}'|'A' and 'a')"):
        family.prepare(people)
    assert family.prepare(jb.read_table(people, real={"who": True})).table.who.nunique() == 12


def test_every_pair_of_twins_is_named_on_the_command_line(people, saved, config, command):
    path = saved(people.assign(sex=np.resize(list("FfMm"), 120)))
    job = config(jb.BinaryRegression("died ~ sex"), path)
    assert "'F' and 'f'; 'M' and 'm'" in command("fit", job, "--out", "out", code=2)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_na_among_labels_must_be_declared(family, people, saved, name):
    path = saved(people.replace({"who": {"b": "NA"}}), name)
    for table in (path, jb.read_table(path)):
        with pytest.raises(jb.InputError, match=r"'who' holds 'NA' \(rows 11, 12.*real = "):
            family.prepare(table)
    assert family.read(jb.read_table(path, real=["NA"])).who.count() == 120
    assert family.read(jb.read_table(path, missing={"who": "NA"})).who.count() == 110


def test_na_is_a_gap_where_the_file_shows_it(people, tmp_path, saved):
    model, gap = jb.SkipTrack(subject="who"), people.assign(who=people.who.replace("b", None))
    assert model.read(saved(gap.assign(age=gap.age.shift()), na_rep="NA")).who.count() == 110
    quoted = saved(people, quoting=csv.QUOTE_NONNUMERIC).read_text()
    (path := tmp_path / "r.csv").write_text(quoted.replace('"b"', "NA").replace('"c"', '"NA"'))
    assert model.read(path).who.count() == 110 and "NA" in model.read(path).who.cat.categories
    with pytest.raises(jb.InputError, match="'who' holds 'NA'"):
        model.read(saved(gap.assign(remark='said "no"'), na_rep="NA"))
    answers = people.assign(died=people.died.map({0: "no", 1: "yes"}).mask(people.index == 0, "NA"))
    assert jb.BinaryRegression("died ~ age").read(saved(answers)).died.count() == 119


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    "model",
    [jb.BinaryRegression("died ~ age"), jb.DiscreteSurvival(event="died", features=["age"])],
    ids=["regression", "survival"],
)
def test_value_labels_name_the_event_and_the_missing(
    model, kind, people, tmp_path, assert_same_problem
):
    clean = people.assign(died=people.died.mask(people.index < 3))
    codes = people.assign(died=(1 - clean.died).fillna(8))
    path = labelled(tmp_path, codes, kind, died={0: "Yes", 1: "No", 8: "Don't know"})
    with pytest.raises(jb.InputError, match=r"'died' holds \"Don't know\" \(rows 1, 2, 3\)"):
        model.prepare(path)
    for missing in (["don't know"], {"died": 8}):
        for source in (path, jb.read_table(path)):
            problem = model.prepare(jb.read_table(source, missing=missing))
            assert_same_problem(problem, model.prepare(clean))


@pytest.mark.parametrize(
    ("labels", "event", "stated"),
    [
        ({0: "Alive", 1: "Dead"}, None, "Dead"),
        ({0: "Yes, died", 1: "No"}, None, "Yes, died"),
        ({0: "Dead", 1: "Alive"}, "dead", "Dead"),
        ({0: "Dead", 1: "Alive"}, 0, "Dead"),
        ({0: "Dead", 1: "Alive"}, None, None),
        ({0: "Case", 1: "Control"}, None, None),
    ],
)
def test_the_event_is_named_by_its_label(people, tmp_path, labels, event, stated):
    model, path = (
        jb.BinaryRegression("died ~ age", event=event),
        labelled(tmp_path, people, died=labels),
    )
    if stated is None:
        with pytest.raises(jb.InputError, match="Which is the event"):
            model.prepare(path)
    else:
        assert f"The event is died = {stated}." in model.prepare(path).notes


@pytest.mark.parametrize("kind", WRITERS)
def test_labelled_codes_are_levels_and_a_labelled_measure_is_a_number(people, tmp_path, kind):
    people["region"] = np.resize([1, 2, 3], 120)
    regions = {1: "North", 2: "East", 3: "West"}
    path = labelled(tmp_path, people, kind, region=regions, age={20: "youngest", 999: "Refused"})

    def terms(formula):
        return jb.BinaryRegression(formula).prepare(path).coords["term"][1:]

    assert terms("died ~ region + age") == ["region[T.East]", "region[T.West]", "age"]
    assert terms("died ~ I(region)") == ["I(region)"]
    graph = jb.CopulaGraph(columns=["age", "mood"], cluster="region").prepare(path)
    assert graph.coords["cluster"] == list(regions.values())
    items = jb.CopulaGraph(columns=["region", "mood"]).prepare(path)
    assert items.facts.categories == {"region": list(regions.values())}
    for table in (path, jb.read_table(path)):
        normal = jb.GaussianGraph(columns=["region", "mood"]).prepare(table)
        assert normal.table.region.tolist() == people.region.tolist()
    features = jb.DiscreteSurvival(event="died").prepare(path).coords["feature"]
    assert features == ["age", "mood", "length"]


def test_a_fit_reads_new_codes_and_new_labels_as_it_read_its_own(people, tmp_path):
    people["region"] = np.resize([1, 2, 3], 120)
    path = labelled(tmp_path, people, region={1: "North", 2: "East", 3: "West"})
    for model in (jb.BinaryRegression("died ~ region"), jb.CopulaGraph(columns=["region", "age"])):
        of_labels, of_codes = model.prepare(path).model, model.prepare(people).model
        for new in ([3], ["West"]):
            assert of_labels.read_new(pd.DataFrame({"region": new})).region.tolist() == ["West"]
        assert of_codes.read_new(jb.read_table(path)).region.tolist() == people.region.tolist()


def test_a_far_code_is_refused_by_its_label_in_any_language(people, tmp_path):
    labels = {1: "nie", 2: "selten", 3: "oft", 8: "weiß nicht"}
    path = labelled(tmp_path, people.assign(pain=np.resize([1, 2, 3, 8], 120)), pain=labels)
    with pytest.raises(jb.InputError, match="'pain' holds 'weiß nicht'"):
        jb.CopulaGraph(columns=["pain", "age"]).prepare(path)


def test_a_recoded_column_loses_the_labels_of_the_file(people, tmp_path, assert_same_problem):
    table = jb.read_table(labelled(tmp_path, people, died={0: "Yes", 1: "No"}))
    model = jb.BinaryRegression("died ~ age")
    for recoded in (table.died == "No", (table.died == "No").astype(int)):
        assert_same_problem(model.prepare(table.assign(died=recoded)), model.prepare(people))
