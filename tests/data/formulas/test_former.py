"""Formulas that were fitted as Python keep their meaning in saved fits.

former_designs.jsonl holds what format 2 saved of each, for the patients, and its columns' sums.
"""

import json
import shutil
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
from scipy.stats import norm

import jaxbayes as jb
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.former import respelled

HERE = Path(__file__).parent
LINES = (HERE / "former_designs.jsonl").read_text(encoding="utf-8").splitlines()
FORMER = {case["design"]["text"]: case for case in map(json.loads, LINES)}
# Written today, these have R's meaning or names, or are refused.
CHANGED = (
    *("maximum(age, bmi, dose)", "minimum(age, 2", "(age > 65) + (bmi", "(bmi > 30) + (z", "I(-("),
    *("I(age > 65):", "0 + I(age > 65)", "age + age", "%in%", '"south"'),
    *("raw=True", "scale(poly", "'extend'", "C(flag)", "treatment(base=20)"),
)


@pytest.fixture
def table(patients):
    further = {"a b": patients.z**2, "flag": patients.smokes == 1, "half": patients.dose / 8}
    return patients.assign(**further)


@pytest.mark.parametrize("text", FORMER)
def test_a_saved_design_gives_the_columns_that_it_was_fitted_to(text, table, learn, assert_sums):
    former, sums = FORMER[text].values()
    design = Design(**respelled(former)[0])
    assert_sums(design.all_rows(table), sums)
    if not any(part in text for part in CHANGED):
        today, matrix = learn(text, table)
        assert today.names == design.names == former["names"]
        assert_sums(matrix, sums)


def with_formula(saved, folder, text, names):
    """Copy a saved fit of as many coefficients, as if it had been fitted with another formula."""
    path = shutil.copy(HERE.parents[1] / "saved" / saved, folder)
    with h5netcdf.File(path, "a") as file:
        header = json.loads(file["jaxbayes"].attrs["header"])
        header["model"] |= {"formula": f"y ~ {text}", "priors": {names[1]: [0, 1]}}
        header["facts"]["designs"][0] |= {
            "text": text,
            "names": names,
            "terms": ["1", *names[1:]],
            "state": {"transforms": {}, "categories": {}},
            "left_out": {},
        }
        file["jaxbayes"].attrs["header"] = json.dumps(header)
    return jb.load(path)


def test_a_saved_fit_predicts_as_it_was_fitted_and_says_so(tmp_path):
    names = ["I((x > 0) + (stage > 1))", "maximum(x, 0, stage)", "x", "I(x > 1):stage"]
    text = " + ".join([*names, "x**2"])
    fit = with_formula("format2_binary_regression.nc", tmp_path, text, ["Intercept", *names])
    x, stage = fit.data.x, fit.data.stage
    columns = np.array([x**0, (x > 0) | (stage > 1), np.maximum(x, 0), x, (x > 1) * stage], float)
    expected = norm.cdf(fit.draws("coef") @ columns).mean(0)
    np.testing.assert_allclose(fit.predict(fit.data)["mean"], expected, atol=1e-5)
    assert "meant what is now written 'I((x > 0) | (stage > 1)) + " in fit.notes[-1]
    assert list(fit.model.priors) == ["I((x > 0) | (stage > 1))"]
    fit.save(tmp_path / "again.nc")
    assert jb.load(tmp_path / "again.nc").predict(fit.data).equals(fit.predict(fit.data))


def test_the_prior_of_a_fit_that_kept_dependent_columns_can_be_checked(tmp_path):
    names = ["stage", "x", "I(2 * x)", "I(x + 1)"]
    text = " + ".join(names)
    fit = with_formula("format1_binary_regression.nc", tmp_path, text, ["Intercept", *names])
    with pytest.warns(jb.FitWarning, match="today's default priors"):
        overall = fit.check("prior").loc["y: share overall"]
    assert overall.low < 0.2 and overall.high > 0.8
