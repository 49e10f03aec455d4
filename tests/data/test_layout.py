"""What stands around a table's rows, and what only looks like a value."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb
from jaxbayes.data.choosing import identifies_rows
from jaxbayes.data.screening.summaries import refuse_summaries
from jaxbayes.models.cycles.data import read_records

GRAPH = jb.GaussianGraph(columns=["age", "bmi", "sbp"])
BY_WEIGHT, BY_GROUP = jb.BinaryRegression("died ~ bw"), jb.BinaryRegression("died ~ group")
CYCLES = jb.SkipTrack(start="start")


@pytest.fixture
def written(tmp_path):
    def write(*lines):
        (tmp_path / "lines.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return tmp_path / "lines.csv"

    return write


def adults(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 81, rows),
            "bmi": rng.lognormal(3.3, 0.2, rows).round(2),
            "sbp": 2 * rng.normal(61, 8, rows).astype(int),
        }
    )


@pytest.mark.parametrize(
    ("mark", "cells"),
    [
        (";", ["850", "920", "3.352", "3.032"]),
        (",", ["850", "920", "3.352", "3.032"]),
        ("\t", ["3.250", "NA", "2.900"]),
        (";", ["850"] * 300 + ["3.352"]),
    ],
)
def test_points_that_may_part_thousands_are_refused(mark, cells, written):
    path = written(f"died{mark}bw", *(f"1{mark}{cell}" for cell in cells))
    with pytest.raises(jb.InputError, match=r"'bw'.*between thousands"):
        BY_WEIGHT.read(path)
    assert jb.read_table(path, decimal=",").bw.max() > 3000


@pytest.mark.parametrize(
    "lines", [["a,bw", "1,3.352", "1,3"], ["a;bw", "1;3.352", "1;0.125"], ["a;bw", "3.5;3.352"]]
)
def test_three_decimals_need_no_key(lines, written):
    assert BY_WEIGHT.read(written(*lines)).bw[0] == 3.352


def test_a_fit_remembers_a_declared_decimal_mark(people, saved, written):
    path = saved(people.assign(bw=people.age * 50), sep=";", decimal=",")
    model = BY_WEIGHT.prepare(jb.read_table(path, decimal=",")).model
    assert model.read_new(written("bw;bmi", "3.250;30", "2.900;25")).bw.tolist() == [3250, 2900]
    assert model.read_new(written("bw,bmi", "3.250,30.5")).bw.tolist() == [3.25]
    for fitted, lines in ((model, ["bw", "3.250"]), (BY_WEIGHT, ["bw;bmi", "3.250;30"])):
        with pytest.raises(jb.InputError, match="between thousands"):
            fitted.read_new(written(*lines))


@pytest.mark.parametrize(
    ("statistic", "digits", "heading"),
    [
        ("max", 2, "Max"),
        ("min", 2, "Min"),
        ("mean", 0, "Overall"),
        ("median", 2, "All"),
        ("count", 0, "N"),
        ("sem", 2, "SEM"),
        ("median", 3, None),
        ("mean", 0, None),
        ("max", 2, None),
    ],
)
def test_a_last_row_of_any_statistic_is_refused(statistic, digits, heading):
    table = adults()
    footer = table.agg([statistic]).round(digits)
    if heading:
        table, footer = table.assign(who=table.index.astype(str)), footer.assign(who=heading)
    with pytest.raises(jb.InputError, match="Row 401 holds the"):
        GRAPH.prepare(pd.concat([table, footer]))


def test_a_long_table_is_summarised_whole():
    table = adults(25_000)
    with pytest.raises(jb.InputError, match="Row 25001 holds the means"):
        refuse_summaries(pd.concat([table, table.agg(["mean"]).round(2)]))


@pytest.mark.parametrize(
    ("statistic", "digits"), [("mean", 9), ("mean", 0), ("median", 3), ("sum", 2)]
)
def test_the_summary_of_each_group_is_refused(statistic, digits):
    groups = adults()[:150], adults()[150:]
    parts = [part for each in groups for part in (each, each.agg([statistic]).round(digits))]
    with pytest.raises(jb.InputError, match="Rows 151, 402 hold the"):
        GRAPH.prepare(pd.concat(parts))


def test_people_are_no_summaries():
    for seed, name in enumerate(["SD", "Max", "ALL", "N", "SE"] * 4):
        refuse_summaries(adults(49, seed).assign(state=[*map(str, range(41)), name, *"abcdefg"]))
    refuse_summaries(adults(49).assign(surgery=["Partial", "None"] * 24 + ["Total"]))
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 8, (300, 20)))
    for answer in (1, 4, 7):
        answers.iloc[-1] = answer
        refuse_summaries(answers)
    who, day, beep = np.indices((40, 20, 9)).reshape(3, -1) + 1
    refuse_summaries(pd.DataFrame({"who": who, "day": day, "beep": beep, "mood": who * day % 7}))


def test_ids_are_told_from_amounts_by_their_values():
    rng = np.random.default_rng(0)
    drawn = rng.choice(9 * 10**6, 400, replace=False) + 10**6
    by_site = rng.permutation(np.arange(400) // 100 * 10**4 + np.arange(400) + 1_010_000)
    amounts = rng.lognormal(15, 0.25, 400).round(), rng.lognormal(13, 1, 400).round()
    assert all(identifies_rows(pd.Series(each, name="x")) for each in (drawn, by_site))
    assert identifies_rows(pd.Series(drawn[:12], name="lopnr"))
    assert not any(identifies_rows(pd.Series(each, name="ACTB")) for each in amounts)
    assert not identifies_rows(pd.Series(drawn, name="cost"))


def test_what_an_export_adds_is_never_chosen(people, saved, command):
    varied = people.age.to_numpy()[::-1]
    added = ["zip", "Progress", "Duration (in seconds)", "LocationLatitude", "Status"]
    table = people.assign(**dict.fromkeys(added, varied), diary_complete=varied % 3)
    table = table.assign(course_complete=varied % 2)
    items = ["time", "age", "mood", "length", "died", "course_complete"]
    assert (
        tomllib.loads(command("init", "GaussianGraph", saved(table)))["model"]["columns"] == items
    )
    assert [*jb.CopulaGraph(cluster="who").prepare(table).model.columns] == items
    assert [*jb.HierarchicalVAR(subject="who").prepare(table).model.series] == items[1:]
    features = jb.DiscreteSurvival(event="died").prepare(table).model.features
    assert [*features] == ["age", "mood", "length", "course_complete"]


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ([["years", "kg/m2", "mmHg"]], []),
        ([["-", "%", "-"]], []),
        ([], [["Data from NHANES 2009"]]),
        ([["How old, in years?", "BMI", "sbp"], ['{"ImportId":"QID1"}'] * 3], []),
        ([], [[None], ["Source: NHANES 2009"]]),
        ([], [[None], ["Adults only"], ["Weighted"]]),
        ([], [["* Measured twice, seated"]]),
    ],
)
def test_text_around_the_rows_is_passed_over(above, below, name, saved, assert_same_problem):
    table = adults(80)
    below = [[*row, None, None] for row in below]
    rows = pd.DataFrame([*above, *table.to_numpy().tolist(), *below], columns=table.columns)
    problem = GRAPH.prepare(saved(rows, name))
    assert_same_problem(problem, GRAPH.prepare(table))
    assert "Rows of text passed over" in problem.notes[-1]
    if above:
        with pytest.raises(jb.InputError, match=rf"table\.iloc\[{len(above)}:\]"):
            GRAPH.prepare(rows)


def test_only_text_that_is_nobodys_is_passed_over(written):
    rows = ["who,age,crp", *(f"P{at},{at + 30},{at}" for at in range(9))]
    for notes in (["Source: NHANES, 2009"], ["Adults only, weighted"], ["Notes", "a Measured"]):
        assert len(jb.read_table(written(*rows, "", *notes))) == 9
    for first in ("Q,<18,<5", "Q,refused,refused", "Q,40,low", "Q,,low"):
        assert len(jb.read_table(written(rows[0], first, *rows[1:], "R,,"))) == 11
    assert len(jb.read_table(written(*rows, 'Q,4,"seen', 'Note: late"'))) == 10


def test_a_repeated_name_matters_only_if_it_is_used(saved, assert_same_problem):
    table = adults(80)
    path = saved(pd.concat([table, *[table.age.rename("Score")] * 2], axis=1))
    for source in (path, jb.read_table(path)):
        assert_same_problem(GRAPH.prepare(source), GRAPH.prepare(table))
        for model in (jb.GaussianGraph(), jb.GaussianGraph(columns=["bmi", "score"])):
            with pytest.raises(jb.InputError, match="Several columns are named 'Score'"):
                model.prepare(source)


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["a", "b", r"\N", "<NA>"], ["a", "b"]),
        (["+", "-"], ["+", "-"]),
        (["A+", "A-", "A", "1-2", "12"], ["1-2", "12", "A", "A+", "A-"]),
        (["a", "b", "-"], "a label or a gap"),
        (["+", "-", "?"], "a label or a gap"),
        (["Non-smoker", "Non smoker"], "differ only in"),
        (["Don't", "Don’t"], "differ only in"),
        (["1-2", "1–2"], "differ only in"),
    ],
)
def test_placeholders_and_near_twins_are_no_levels(labels, levels, people, saved):
    path = saved(people.assign(group=np.resize(labels, 120)))
    if isinstance(levels, list):
        assert BY_GROUP.read(path).group.cat.categories.tolist() == levels
    else:
        with pytest.raises(jb.InputError, match=levels):
            BY_GROUP.read(path)


def test_a_minus_that_was_a_level_stays_one(people):
    model = BY_GROUP.prepare(people.assign(group=["+", "-"] * 60)).model
    assert model.read_new(pd.DataFrame({"group": ["-"]})).group.tolist() == ["-"]


def starts():
    days = pd.date_range("2024-01-01", periods=8, freq="28D")
    return pd.DataFrame({"subject": np.repeat([1, 2], 8), "start": np.tile(days, 2)})


def lengths(table):
    records = read_records(CYCLES, CYCLES.read(table))
    return records.length[records.kept].tolist()


def test_no_cycle_spans_a_period_without_a_date():
    table = starts()
    table.loc[2, "start"] = None
    assert lengths(table) == lengths(table[::-1]) == [28] * 12
    for unordered in (table.sample(frac=1, random_state=0), table.sort_values("start")):
        with pytest.raises(jb.InputError, match=r"'start' is empty in row \d+, and the order"):
            lengths(unordered)


def test_dates_as_numbers_are_read_or_named():
    table = starts()
    days = (table.start - pd.Timestamp(0)).dt.days
    short = [table.start.dt.strftime(form).astype(int) for form in ("%m%d%y", "%d%m%y")]
    for numbers in (days * 86400, (days + 141428) * 86400, *short):
        assert (CYCLES.read(table.assign(start=numbers)).start == table.start).all()
    for first in (20_100, 40_100, 42_010):
        assert lengths(table.assign(start=days - days[0] + first)) == [28] * 14
    with pytest.raises(jb.InputError, match="'start' seems to hold Unix seconds"):
        lengths(table.assign(start=days * 86400 + 30_000))
