import csv

import jax
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.data.reading import as_frame
from jaxbayes.data.tables import write_csv

CLEAN = "site,âge,score\nNone,1,2.5\nb,,3\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame({"site": ["None", "b"], "âge": [1, np.nan], "score": [2.5, 3]})


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return as_frame(jb.read_table(tmp_path / name, **options))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (CLEAN.replace(",", ", ").replace("site", " site "), {}),
        (CLEAN.replace(",,", ",NA,"), {}),
        (CLEAN.replace("\n", ",\n\n"), {}),
        (CLEAN.replace(",", "\t"), {"name": "table.tsv"}),
        (CLEAN.replace(",", ";").replace(".", ","), {"separator": ";", "decimal": ","}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        ("My survey\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|").replace("\n", "\r"), {"name": "table.txt"}),
        (CLEAN.replace(",", ";"), {}),
        (EUROPEAN, {}),
        (CLEAN.replace(",,", ",NA,").replace(",", " "), {"name": "table.txt"}),
        ("Utah, second wave, final\n" + CLEAN, {}),
        ("sep=;\n" + EUROPEAN, {}),
        ("Ma belle enquête, 2024\n\n" + EUROPEAN, {}),
        ("My survey,,\n,,\n" + CLEAN + ",,\n  \n,\n", {}),
        ("Exported,2024-03-31\nBy:,Ana\n\n" + CLEAN, {}),
        ("Place,Person,\n" + CLEAN, {}),
        (CLEAN.replace("2.5", '"2,5"'), {}),
        (CLEAN.replace("None,", '"None", ').replace("2.5", ' "2.5"'), {}),
        (CLEAN.replace("2.5", "2.5,").replace("3", "3,"), {}),
    ],
)
def test_files_as_people_save_them_give_the_clean_table(tmp_path, content, options):
    pd.testing.assert_frame_equal(read(tmp_path, content, **options), EXPECTED)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "table.csv", "encoding"),
        (CLEAN + "c,4\nd,5,6\n", "table.csv", "row 3 has 2, and the header has 3"),
        (CLEAN + "\n \nc,4,5,6\nd,5,6\n", "table.csv", "row 3 has 4"),
        (CLEAN + 'c,4,"5\nd,5,6\n', "table.csv", "row 3 opens a quotation mark"),
        ("0.123,1.456\n2.345,0.987\n", "table.csv", "Add a row of column names"),
        ("a,b\n1,2,3\n4,5,6\n", "table.csv", "number of fields"),
        ("a,b,a\n1,2,3\n", "table.csv", "Several columns are named 'a'"),
        ("a,b\n", "table.csv", "no rows"),
        ("", "table.csv", "Cannot read"),
        (CLEAN, "table.csv.gz", "Cannot read"),
        (CLEAN, "table.parquet", "Cannot read"),
        (CLEAN, "table.rds", "not a CSV"),
    ],
)
def test_files_that_cannot_be_read_name_the_cause(tmp_path, content, name, message):
    with pytest.raises(jb.InputError, match=message):
        read(tmp_path, content, name)


@given(st.text("=+-@\t a1,\"'é", min_size=1, max_size=6))
def test_text_never_starts_a_spreadsheet_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(pd.DataFrame({text: [text], "mean": [-0.5]}, pd.Index([text], name="item")), path)
    with path.open(encoding="utf-8", newline="") as file:
        header, row = csv.reader(file)
    expected = f"'{text}" if text[0] in "=+-@\t" else text
    assert (header, row) == (["item", expected, "mean"], [expected, expected, "-0.5"])


ANSWERS = pd.DataFrame({"id": ["a", "b", "c"], "score": [2.5, np.nan, 3], "pain": [1.0, 3, -99]})


def write_labelled(writer, **more):
    labels = {"pain": {1: "none", 3: "severe"}}
    return lambda table, path: writer(table, str(path), variable_value_labels=labels, **more)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.xlsx", lambda table, path: table.to_excel(path, index=False)),
        (
            "t.XLSX",
            lambda table, path: (
                table.astype(object)
                .fillna("NA")
                .add_suffix(" ")
                .to_excel(path, index=False, startcol=1, engine="openpyxl")
            ),
        ),
        ("t.sav", write_labelled(pyreadstat.write_sav)),
        ("t.dta", write_labelled(pyreadstat.write_dta)),
        ("t.parquet", lambda table, path: table.to_parquet(path)),
        ("t.tsv.bz2", lambda table, path: table.to_csv(path, sep="\t", index=False)),
        ("t.csv.zip", lambda table, path: table.to_csv(path, index=False)),
    ],
)
def test_every_format_gives_the_same_table_or_says_that_it_is_damaged(tmp_path, name, write):
    write(ANSWERS, path := tmp_path / name)
    pd.testing.assert_frame_equal(jb.read_table(path), ANSWERS, check_dtype=False)
    with pytest.raises(jb.InputError, match="Cannot read"):
        read(tmp_path, path.read_bytes()[:60], name)


def test_what_spss_declares_is_applied_and_said(tmp_path):
    write_labelled(pyreadstat.write_sav, missing_ranges={"pain": [-99]})(
        ANSWERS, tmp_path / "t.sav"
    )
    table = jb.read_table(tmp_path / "t.sav")
    assert table.pain.dropna().tolist() == ["none", "severe"]


def test_a_workbook_with_several_sheets_asks_and_a_title_is_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame(columns=["Wave 2 of the survey"]).to_excel(book, sheet_name="two", index=False)
        ANSWERS.to_excel(book, sheet_name="two", index=False, startrow=2)
        ANSWERS.to_excel(book, sheet_name="one", index=False)
    for options, message in (
        ({}, "'two', 'one'.*`sheet`"),
        ({"sheet": "Two"}, "Did you mean"),
    ):
        with pytest.raises(jb.InputError, match=message):
            jb.read_table(path, **options)
    for options in ({}, {"skip_rows": 2}):
        table = jb.read_table(path, sheet="two", **options)
        pd.testing.assert_frame_equal(table, ANSWERS, check_dtype=False)


def test_sheets_of_notes_are_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["Wave 2", 2024]}).to_excel(book, sheet_name="a", index=False)
        ANSWERS.to_excel(book, sheet_name="b", index=False)
        pd.DataFrame({"name": ["id"], "meaning": "Who"}).to_excel(book, sheet_name="c", index=False)
    pd.testing.assert_frame_equal(jb.read_table(path), ANSWERS, check_dtype=False)


def test_row_names_as_r_writes_them_shift_no_column(tmp_path):
    table = read(tmp_path, '"site" "age"\n"1" "New York" 30\n"2" NA 41\n', "table.txt")
    assert table.fillna("gap").to_dict("list") == {
        "": [1, 2],
        "site": ["New York", "gap"],
        "age": [30, 41],
    }


def test_a_declaration_for_an_unknown_column_is_refused(people, saved, config, command):
    with pytest.raises(jb.InputError, match=r"no column 'agee'\. Did you mean 'age'"):
        jb.read_table(people, missing={"agee": 999})
    job = config(jb.BinaryRegression("died ~ age"), saved(people), "missing = { agee = [999] }")
    assert "no column 'agee'" in command("fit", job, "--out", "out", code=2)


def test_declared_codes_and_labels_give_the_clean_fit_and_are_noted(model, survey, fit, tmp_path):
    words = ["never", "rarely", "sometimes", "often", "always"]
    worded = survey.q2.rank(method="dense").map(dict(enumerate(words, 1))).fillna("refused")
    messy = survey.assign(
        q2=worded.mask(survey.index < 99, worded.str.upper() + " "), q3=survey.q3.fillna(-99)
    )
    messy.to_csv(tmp_path / "messy.csv", index=False)
    with pytest.raises(jb.InputError, match=r"'REFUSED'.*declare them missing"):
        jb.read_table(tmp_path / "messy.csv", ordered=[words])
    with pytest.raises(jb.InputError, match=r"look like missing codes.*'q3' holds '-99'"):
        model.fit(messy.assign(q2=survey.q2), seed=1)
    table = jb.read_table(tmp_path / "messy.csv", missing=[-99, "refused"], ordered=[words])
    pd.testing.assert_frame_equal(
        table, jb.read_table(messy, missing={"q3": -99, "q2": "refused"}, ordered={"q2": words})
    )
    declared = model.fit(table, seed=1)
    np.testing.assert_array_equal(declared.draws("corr"), fit.draws("corr"))
    assert f"q3 ({survey.q3.isna().sum()})" in str(declared) and "ordered labels: 'q2'" in str(
        declared
    )
    assert messy.q3.min() == -99 and not messy.attrs


def test_details_as_wide_as_a_narrow_table_are_no_header(tmp_path):
    table = read(tmp_path, "Exported by,Ana\nStudy,Utah\n\nperson,length\n1,28\n1,30\n")
    assert table.to_dict("list") == {"person": [1, 1], "length": [28, 30]}


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
@pytest.mark.parametrize(
    "model",
    [
        jb.CopulaGraph(cluster="site"),
        jb.BinaryRegression("y ~ C(arm)"),
        jb.SkipTrack(start="began"),
        jb.DiscreteSurvival(id="id"),
        jb.HierarchicalVAR(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_empty_rows_and_stray_spaces_change_no_models_data(model, tmp_path):
    lines = model.simulate().table.to_csv(index=False).splitlines()
    empty = "," * lines[0].count(",")
    clean = read(tmp_path, "\n".join(lines))
    messy = read(
        tmp_path,
        "\r\n".join(
            [lines[0].replace(",", " , "), empty, *lines[1:9], "", empty, *lines[9:], empty]
        ).encode("utf-8-sig"),
    )
    for one, other in zip(
        *(jax.tree.leaves(model.prepare(table).data) for table in (clean, messy)), strict=True
    ):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ ({})**20".format("+".join("abcdefghijklmnopqrst")),
        "y ~ poly(x, 100000)",
        "y ~ bs(x, df=999999)",
    ],
)
def test_formulas_that_would_fill_the_memory_are_refused_at_once(formula):
    with pytest.raises(jb.InputError, match=r"too many terms|at most 100"):
        jb.BinaryRegression(formula)
    assert jb.BinaryRegression(
        "y ~ (a + b + c)**3 + I((a + b + c)**12) + poly(a, 3)"
    ).used_columns() == ["y", *"abc"]
