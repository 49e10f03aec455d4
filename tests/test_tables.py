import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.tables import as_frame, write_csv

CLEAN = "site,âge,score\nNone,1,2.5\nb,,3\n"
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
    ],
)
def test_files_as_people_save_them_give_the_clean_table(tmp_path, content, options):
    pd.testing.assert_frame_equal(read(tmp_path, content, **options), EXPECTED)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.replace(",", ";"), "table.csv", "separator = ';'"),
        (CLEAN.replace(",", ";").replace(".", ","), "table.csv", "separator"),
        (CLEAN.encode("cp1252"), "table.csv", "encoding"),
        ("My survey\n" + CLEAN, "table.csv", "skip_rows"),
        ("a,b\n1,2,3\n4,5,6\n", "table.csv", "number of fields"),
        ("a,b,a\n1,2,3\n", "table.csv", "Several columns are named 'a'"),
        ("a,b\n", "table.csv", "no rows"),
        ("", "table.csv", "Cannot read"),
        (CLEAN, "table.csv.gz", "Cannot read"),
        (CLEAN, "table.parquet", "Cannot read"),
        (CLEAN, "table.xlsx", "not a CSV"),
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
