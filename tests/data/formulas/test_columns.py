"""A column gives the same design whatever its name and however it is stored."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxbayes as jb

SITES = ["west", "east", "north"]
NAMES = "Treatment", "Sum", "center", "scale", "C", "I", "log", "np", "T", "pi", "lambda", "a.b"


@pytest.mark.parametrize("name", [*NAMES, "Intercept", "`1`", "`a:b`", "`TRUE`", "`BMI (kg/m²)`"])
def test_a_column_may_be_named_like_anything(name, patients, learn):
    for column, formula in (
        ("site", "{} * age + C(sex, Treatment('m')) + center(bmi)"),
        ("site", "C({}, Treatment('west')) + C(sex, Sum)"),
        ("age", "{0} + scale({0}):z + I(log({0}))"),
    ):
        table = patients.rename(columns={column: name.strip("`")})
        design, matrix = learn(formula.format(name), table)
        np.testing.assert_array_equal(matrix, learn(formula.format(column), patients)[1])
        np.testing.assert_array_equal(design.all_rows(table), matrix)
        assert design.names.index("Intercept") == 0 and design.names.count("Intercept") == 1


def ordered_sites(table):
    return table.assign(site=pd.Categorical(table.site, [*SITES, "unused"], ordered=True))


STORES = {
    "categorical": lambda table: table.astype({"dose": "category", "sex": "category"}),
    "ordered": lambda table: table.assign(dose=pd.Categorical(table.dose, ordered=True)),
    "nullable": lambda table: table.convert_dtypes(),
    "arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_pandas(table).cast({"site": pl.Enum([*SITES, "unused"])}),
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_comparisons_are_those_of_the_plain_values(store, patients, learn):
    formula = (
        "I(dose > 10) + I(dose >= 15) + I(dose == 20) + I(dose %in% c(5, 7)) + I(dose < bmi) + "
        "log(dose) + I(sex == 'm') + I(site >= 'east') + I(site < 'unused' & z > 0)"
    )
    dose, bmi, sex, site, z = (patients[name] for name in ("dose", "bmi", "sex", "site", "z"))
    expected = [dose > 10, dose >= 15, dose == 20, dose == 5, dose < bmi, np.log(dose)]
    expected = np.column_stack([*expected, sex == "m", site != "west", z > 0])
    design, matrix = learn(formula, store(ordered_sites(patients)))
    np.testing.assert_array_equal(matrix[:, 1:], expected)
    np.testing.assert_array_equal(design.all_rows(patients[:3]), matrix[:3])


def test_a_categorical_of_numbers_could_count_by_value_or_by_place(patients, learn):
    with pytest.raises(jb.InputError, match="by value or by place"):
        learn("as.numeric(dose)", STORES["ordered"](patients))


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (["007", "010"], [10, 7]),
        ([1, 2], ["2.0", "1.0"]),
        ([False, True], ["TRUE", "FALSE"]),
        (["250.0", "250.00"], ["250.00", "250.0"]),
    ],
)
def test_a_level_is_known_again_in_another_files_spelling(fitted, new, learn):
    design = learn("C(code)", pd.DataFrame({"code": fitted}))[0]
    assert design.all_rows(pd.DataFrame({"code": new}))[:, 1].tolist() == [1, 0]


@pytest.mark.parametrize("formula", ["C(dose)", "factor(dose / 5)", "as.character(dose)"])
def test_a_new_level_is_refused_by_name(formula, patients, learn):
    design = learn(formula, patients)[0]
    with pytest.raises(jb.InputError, match=r"holds 35|never saw: '(35|7)'"):
        design.all_rows(pd.DataFrame({"dose": [5, 35]}))
