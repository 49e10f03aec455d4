"""Any table gives the same arrays and labels, from any file or dtype."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.data.files.formats import ReadOptions
from jaxbayes.data.reading import open_table

SCALE = ["never", "rarely", "often"]
MODELS = [
    jb.CopulaGraph(columns=["score", "answer", "visits"], cluster="who"),
    jb.BinaryRegression("died ~ score + C(who) + arm + I(visits > 2)"),
    jb.SkipTrack(subject="who", start="began", mean="~ score + arm"),
    jb.DiscreteSurvival(time="visits", event="died", adjust="~ C(who)", features=["score"]),
    jb.HierarchicalVAR(subject="who", time="began", series=["score", "visits"], covariates="~ arm"),
]
LABELS = st.one_of(
    st.lists(each, min_size=4, max_size=4, unique=True)
    for each in (
        st.integers(1, 10**9),
        st.from_regex(r"0[0-9]{1,3}", fullmatch=True),
        st.from_regex(r"[12]\.[1-9]0{1,2}", fullmatch=True),
        st.integers(10**17, 10**17 + 9).map(str),
        st.sampled_from(["Zoë", "a, b", 'say "x"', "x;y", "None", "北京", "1-2", "#3", "l'a"]),
    )
)
ARROW_TEXT = pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())
ARROW_REAL = "float[pyarrow]", "double[pyarrow]", pd.ArrowDtype(pa.decimal128(9, 3))
ARROW_DATES = "date32[pyarrow]", "date64[pyarrow]", "timestamp[ms][pyarrow]"
WIDTHS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NULLABLE = [name.replace("uint", "UInt").replace("int", "Int") for name in WIDTHS]
DTYPES = {
    "text": [
        "str",
        "string",
        "string[python]",
        object,
        "category",
        *map(pd.ArrowDtype, ARROW_TEXT),
    ],
    "id": ["Int64", "UInt32", "float64", "int64[pyarrow]", "category", object],
    "whole": [*WIDTHS, *NULLABLE, *(f"{name}[pyarrow]" for name in WIDTHS), "Sparse[int]", "str"],
    "real": [
        "Float32",
        "Float64",
        "float16",
        "float32",
        "Sparse[float]",
        object,
        "str",
        *ARROW_REAL,
    ],
    "flag": ["bool", "boolean", "bool[pyarrow]", "int8", "category", object, "str"],
    "date": [
        "datetime64[s]",
        "datetime64[ns]",
        "period[D]",
        "category",
        object,
        "str",
        *ARROW_DATES,
    ],
    "scale": [
        pd.CategoricalDtype(SCALE, True),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string(), True)),
    ],
}
POLARS = {
    "text": [pl.String, pl.Categorical, pl.Binary],
    "id": [pl.Int64, pl.UInt32, pl.Int128, pl.Float64, pl.Decimal(20, 0)],
    "whole": [*(getattr(pl, name) for name in NULLABLE), pl.UInt128, pl.String],
    "real": [pl.Float64, pl.Float32, pl.Float16, pl.Decimal(9, 3), pl.String],
    "flag": [pl.Boolean, pl.UInt8, pl.String],
    "date": [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "UTC"), pl.String],
    "scale": [pl.Enum(SCALE)],
}


def table_of(labels, seed):
    rng = np.random.default_rng(seed)
    gap = np.arange(48) == rng.integers(48)
    return pd.DataFrame(
        {
            "who": pd.Series(np.repeat(labels, 12)).convert_dtypes().mask(gap),
            "arm": rng.permutation(np.resize(["treated", "placebo"], 48)),
            "score": pd.Series(rng.integers(-400, 400, 48) / 8).mask(np.roll(gap, 5)),
            "visits": rng.permutation(np.resize([1, 2, 3, 4], 48)),
            "died": rng.permutation(np.resize([True, False], 48)),
            "answer": pd.Categorical(rng.permutation(np.resize(SCALE, 48)), SCALE, ordered=True),
            "began": pd.Timestamp("2023-01-13") + pd.to_timedelta(np.arange(48) % 12 * 29, "D"),
        }
    )


def kinds_of(table):
    who = "id" if table.who.dtype.kind == "i" else "text"
    return dict(zip(table, [who, "text", "real", "whole", "flag", "scale", "date"], strict=True))


def files_of(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    table.to_csv(folder / "t.txt.gz", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    table.to_excel(folder / "t.xlsx", index=False)
    for name in ("t.csv", "t.txt.gz", "t.xlsx"):
        yield folder / name, {"ordered": {"answer": SCALE}}
    table.to_parquet(folder / "t.parquet")
    yield folder / "t.parquet", {}
    text = table.who.dtype.kind != "i"
    coded = table.assign(
        who=table.who.fillna("").astype(object) if text else table.who.astype(float),
        died=table.died.astype(int),
        answer=table.answer.cat.codes.astype(int),
    )
    for name, write in (("t.sav", pyreadstat.write_sav), ("t.dta", pyreadstat.write_dta)):
        write(coded, str(folder / name), variable_value_labels={"answer": dict(enumerate(SCALE))})
        yield folder / name, {}


@settings(max_examples=12)
@given(st.sampled_from(MODELS), LABELS, st.integers(0, 999))
def test_every_file_prepares_the_same(tmp_path_factory, assert_same_problem, model, labels, seed):
    table = table_of(labels, seed)
    expected = model.prepare(table)
    for path, keys in files_of(table, tmp_path_factory.getbasetemp()):
        source = open_table(path, labels=model.label_columns(), options=ReadOptions(**keys))
        assert_same_problem(model.prepare(source), expected)


@settings(max_examples=15)
@given(st.sampled_from(MODELS), LABELS, st.integers(0, 999), st.data())
def test_every_dtype_prepares_the_same(assert_same_problem, model, labels, seed, data):
    table = table_of(labels, seed)
    kinds, expected = kinds_of(table), model.prepare(table)
    of_pandas, of_polars = (
        {name: data.draw(st.sampled_from(dtypes[kind])) for name, kind in kinds.items()}
        for dtypes in (DTYPES, POLARS)
    )
    for frame in (table.astype(of_pandas), pl.from_pandas(table).cast(of_polars)):
        assert_same_problem(model.prepare(frame), expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("labels", [[7, 8, 10, 11], ["1.10", "1.1", "007", "Zoë"]])
def test_each_dtype_has_its_turn(assert_same_problem, library, labels):
    table = table_of(labels, 0)
    kinds, expected = kinds_of(table), [model.prepare(table) for model in MODELS]
    dtypes = DTYPES if library == "pandas" else POLARS
    for turn in range(max(map(len, dtypes.values()))):
        own = {name: dtypes[kind][turn % len(dtypes[kind])] for name, kind in kinds.items()}
        frame = table.astype(own) if library == "pandas" else pl.from_pandas(table).cast(own)
        for model, problem in zip(MODELS[:3], expected, strict=False):
            assert_same_problem(model.prepare(frame), problem)


def test_columns_of_objects_and_lists_matter_only_if_used(assert_same_problem):
    table = table_of([1, 2, 3, 4], 0)
    frame = pl.from_pandas(table).with_columns(
        arm=pl.Series(table.arm.tolist(), dtype=pl.Object), both=pl.concat_list("visits", "score")
    )
    assert_same_problem(MODELS[1].prepare(frame), MODELS[1].prepare(table))
    with pytest.raises(jb.InputError, match="'both' holds lists"):
        jb.BinaryRegression("died ~ both").prepare(frame)
