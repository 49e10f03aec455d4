"""Columns of numbers: their spellings, what is no row, and missing codes."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config
from jaxbayes.data.columns import Kind
from jaxbayes.data.screening.codes import likely_codes

BY_COST = jb.BinaryRegression("died ~ cost")


def test_an_ordinary_file_gives_the_clean_result(
    family, people, saved, config, assert_same_problem
):
    path = saved(people.rename(columns=str.upper), sep=";", decimal=",")
    path.write_text(f"Wave 2, all sites\n\n{path.read_text()}")
    for table in (path, jb.read_table(path), read_config(config(family, path)).table):
        assert_same_problem(family.prepare(table), family.prepare(people))


@pytest.mark.parametrize(
    ("cells", "beside", "expected"),
    [
        (["2.258", "950"], "1,5", [2258, 950]),
        (["2.258", "950"], "1.5", [2.258, 950]),
        (["1.234,5", "2.258"], "1,5", [1234.5, 2258]),
        (["1,200", "950"], "1.5", [1200, 950]),
        (["1,200", "950"], "1,5", [1.2, 950]),
        (["$1,200", "$950"], "1", [1200, 950]),
        (["1 200,50 €", "−3 €"], "1", [1200.5, -3]),
        (["31%", "7.5 %"], "1", [31, 7.5]),
        (["１２", "1e3"], "1", [12, 1000]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, beside, expected, saved):
    path = saved(pd.DataFrame({"died": [0, 1], "cost": cells, "dose": beside}), sep=";")
    for table in (path, jb.read_table(path)):
        assert BY_COST.read(table).cost.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,200", "950"], r"'cost', '1,200' \(rows 1, 3.*decimal"),
        (["31%", "32%", "0.31"], r"'cost'.*'0.31' \(rows 3, 6"),
        ([f"{number} kg" for number in range(60)], "'cost' holds measurements written as text"),
        ([f"USD {number}" for number in range(60)], "'cost' holds measurements"),
        ([f"{number + 100}/80" for number in range(60)], "'cost' holds measurements"),
        (pd.date_range("2020", periods=30, freq="MS").strftime("%b-%y"), "'cost' holds measure"),
        (pd.date_range("2023", periods=60).strftime("%d/%m/%Y"), "'cost' holds dates"),
        (pd.date_range("2023", periods=60).strftime("%Y%m%d"), "'cost' holds dates"),
        (pd.date_range("2023", periods=60), "'cost' holds dates"),
    ],
)
def test_what_is_no_plain_number_is_never_a_factor(people, cells, message, saved):
    with pytest.raises(jb.InputError, match=message):
        BY_COST.prepare(saved(people.assign(cost=np.resize(cells, 120)).drop(columns="mood")))


def test_many_bands_of_age_are_a_factor(people):
    bands = [f"{age}-{age + 4}" for age in range(0, 100, 5)]
    assert len(BY_COST.prepare(people.assign(cost=bands * 6)).coords["term"]) == 20


def test_the_decimal_mark_can_be_declared(people, saved):
    path = saved(people.assign(cost=np.resize(["1,200", "950"], 120)).drop(columns="mood"))
    assert [jb.read_table(path, decimal=mark).cost[0] for mark in ".,"] == [1200, 1.2]


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize(("column", "error"), [("age", "#DIV/0!"), ("who", "#WERT!")])
def test_a_spreadsheet_error_is_refused_by_row(family, people, column, error, name, saved):
    people[column] = people[column].astype(object).mask(people.index == 6, error)
    with pytest.raises(jb.InputError, match=rf"'{column}'.*'{error}' \(row 7\)"):
        family.prepare(saved(people, name))


@pytest.mark.parametrize(
    ("figures", "heading", "message"),
    [
        (["mean"], None, "Row 122 holds the means"),
        (["mean", "std"], "a", "Row 122 holds the means"),
        (["sum"], "All", "Row 122 holds the totals"),
        (["std"], None, "Row 122 holds the standard deviations"),
        (["count"], "N", "Row 122 holds the counts"),
        (["max"], "Maximum", "Row 122 holds the maxima"),
    ],
)
def test_a_footer_is_refused_by_row(family, people, figures, heading, message):
    footer = people.drop(columns="who").agg(figures).round(2).assign(who=heading)
    with pytest.raises(jb.InputError, match=message):
        family.prepare(pd.concat([people.reindex(range(121)), footer]))


def test_summaries_above_and_among_the_rows_are_refused(family, people):
    means, totals = (people.drop(columns="who").agg([name]).round(2) for name in ("mean", "sum"))
    with pytest.raises(jb.InputError, match="Row 1 holds the means of the rows below"):
        family.prepare(pd.concat([means, people]))
    with pytest.raises(jb.InputError, match="Row 61 is headed 'Subtotal'"):
        family.prepare(pd.concat([people[:60], totals.assign(who="Subtotal"), people[60:]]))


def test_a_mean_under_one_column_is_refused(family, people):
    with pytest.raises(jb.InputError, match="Row 121 holds the means"):
        family.prepare(pd.concat([people, people[["mood"]].agg(["mean"]).round(2)]))


def test_a_typical_last_row_is_no_footer():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.integers(1, 6, (200, 5)))
    halves = pd.DataFrame(rng.integers(0, 7, (200, 5)) / 2)
    for table, middle in ((answers, 3), (halves, 1.5)):
        table.iloc[-1] = middle
        assert jb.CopulaGraph().prepare(table).notes[0].startswith("200 rows")


@pytest.mark.parametrize("shown", [np.ones((5, 5), bool), np.tri(5, dtype=bool)])
def test_a_correlation_matrix_is_refused(people, shown, tmp_path):
    people.drop(columns="who").corr().round(2).where(shown).to_csv(path := tmp_path / "r.csv")
    matrix = pd.read_csv(path, index_col=0)
    for table in (path, matrix, pd.concat([matrix, people[matrix.columns].agg(["mean", "std"])])):
        with pytest.raises(jb.InputError, match="Rows 1 to 5 form a correlation"):
            jb.GaussianGraph().prepare(table)


@pytest.mark.parametrize("codes", [[998, 999], [-9]])
def test_likely_codes_are_refused_until_declared(family, people, codes, assert_same_problem):
    rows = people.index[5 : 5 + len(codes)]
    coded, clean = people.copy(), people.assign(age=people.age.mask(people.index.isin(rows)))
    coded.loc[rows, "age"] = codes
    with pytest.raises(jb.InputError, match=rf"'age' holds '{codes[0]}'.*rows? 6.*missing = "):
        family.prepare(coded)
    missing = family.prepare(jb.read_table(coded, missing=codes))
    assert_same_problem(missing, family.prepare(clean))
    assert missing.model.read_new(coded).age.equals(clean.age)
    real = family.prepare(jb.read_table(coded, real={"age": codes}))
    assert real.model.read_new(coded).age.equals(coded.age)


SCALE, DAYS = list(range(1, 6)) * 20, list(range(10, 5000, 50))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*DAYS, 9999, 9999], ["9999"]),
        ([*range(1, 120), 9999], ["9999"]),
        ([*SCALE, 8, 9, 9], ["8", "9"]),
        ([*SCALE, -1, -1, 99, 99], ["-1", "99"]),
        ([*[1, 2] * 20, 7, 9], ["7", "9"]),
        ([*range(18, 80), 99, 99, 99], ["99"]),
        ([*range(15, 60), -9], ["-9"]),
        ([*np.linspace(15, 45, 60), 999.9], ["999.9"]),
        ([*SCALE, 9, 9], ["9"]),
        ([*range(1, 8)] * 20 + [9, 9], ["9"]),
        ([*range(15, 45), 555, 555], ["555"]),
        ([*range(15, 45), -32768, -32768], ["-32768"]),
        ([*range(6)] * 20 + [7, 7], []),
        ([*range(26, 32)] * 9 + [56, 56, 84, 84], []),
        ([*range(1, 600, 5), 991, 999], []),
        ([*range(25, 35)] * 5 + [777], []),
        ([*range(100)] * 3, []),
        ([*range(1, 10)] * 9, []),
        ([-1, 0, 1] * 30, []),
        ([*range(-9, 40)] * 2, []),
        ([0] * 50 + [1] * 20 + [2, 2, 3, 4, 6, 9], []),
    ],
)
def test_a_code_is_impossible_or_far_from_the_rest(values, codes):
    assert likely_codes(pd.DataFrame({"x": values}), {"x": Kind.NUMBER}).get("x", []) == codes


@pytest.mark.parametrize(
    ("ages", "codes"),
    [([*range(18, 90), 200], ["200"]), ([*range(6, 140)], []), ([*range(-30, 31)], [])],
    ids=["years", "months", "centred"],
)
def test_an_impossible_age_is_refused_at_once(ages, codes):
    assert likely_codes(pd.DataFrame({"age": ages}), {"age": Kind.NUMBER}).get("age", []) == codes


def test_codes_among_ids_and_ordered_categories_are_refused(family, people):
    people["who"] = np.where(people.index < 2, -99, people.index // 10 + 1)
    with pytest.raises(jb.InputError, match=r"'who' holds '-99' \(rows 1, 2\)"):
        family.prepare(people)
    item = pd.Categorical(people.who, ordered=True)
    with pytest.raises(jb.InputError, match="'item' holds '-99'"):
        jb.CopulaGraph(columns=["item", "age"]).prepare(people.assign(item=item))


def test_a_fractional_code_is_found_in_single_precision(people):
    table = people.assign(cost=people.mood.mask(people.index < 2, 99.9).astype("float32"))
    with pytest.raises(jb.InputError, match=r"'cost' holds '99\.9"):
        BY_COST.prepare(table)
    assert jb.read_table(table, missing=[99.9]).cost.count() == 118


def test_a_code_in_a_survival_time_or_status_is_refused(people):
    model = jb.DiscreteSurvival(event="died", event_value=1, cuts=[3, 6], features=["age"])
    for name, code in (("time", 9999), ("died", 9)):
        with pytest.raises(jb.InputError, match=f"'{name}' holds '{code}'"):
            model.prepare(people.assign(**{name: people[name].mask(people.index < 2, code)}))


def test_a_code_for_all_columns_spares_ids_and_columns_computed_later(people):
    table = jb.read_table(people.assign(id=range(1, 121)), missing=[99])
    assert table.id.count() == 120
    problem = jb.BinaryRegression("died ~ score").prepare(table.assign(score=table.id))
    assert problem.model.read_new(pd.DataFrame({"score": [99]})).score.tolist() == [99]


@pytest.mark.shared
def test_no_real_table_looks_coded_or_summarised(shared):
    from jaxbayes.data.screening.summaries import refuse_summaries

    for path in sorted((shared / "data").glob("*.csv*")):
        refuse_summaries(table := jb.read_table(path))
        assert not likely_codes(table, dict.fromkeys(table, Kind.NUMBER)), path.name


def test_init_declares_the_codes_and_predict_remembers_them(people, saved, command):
    people = people[["died", "age", "mood"]]
    saved(people.assign(age=people.age.mask(people.index < 4, 999)), sep=";", decimal=",")
    text = command("init", "BinaryRegression", "table.csv")
    assert tomllib.loads(text)["data"]["missing"] == {"age": [999]}
    Path("bare.toml").write_text(text.replace("\nmissing = ", "\n# "))
    assert 'missing = { "age" = [999] }' in command("fit", "bare.toml", "--out", "out", code=2)
    Path("real.toml").write_text(text.replace("\nmissing = ", "\nreal = "))
    job = read_config(Path("real.toml"))
    assert job.model.prepare(job.table).table.age.max() == 999

    Path("job.toml").write_text(text)
    job = read_config(Path("job.toml"))
    with pytest.warns(jb.FitWarning, match="4 of 120 rows"):
        job.model.fit(job.table, seed=1).save("fit.nc")
    new = pd.DataFrame({"Age": [999, 50], "Mood": 0.5})
    command("predict", "fit.nc", saved(new, "new.csv"), "--out", "risks.csv")
    for risks in (pd.read_csv("risks.csv"), jb.load("fit.nc", data="table.csv").predict(new)):
        assert risks["mean"].isna().tolist() == [True, False]
    with pytest.raises(jb.InputError, match="'age' holds '998'"):
        jb.load("fit.nc").predict(new.replace(999, 998))
