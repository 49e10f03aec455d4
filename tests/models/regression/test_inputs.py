import json

import h5netcdf
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.data.formulas import Predictors
from jaxbayes.results import netcdf


def packed(model, table):
    data = model.prepare(table).data
    return np.vstack([*data.rows.designs, *data.rows.outcomes, data.weights])


@pytest.mark.parametrize(
    ("coding", "event", "stated"),
    [
        ({1: "Yes", 0: "no"}, None, "Yes"),
        ({1: True, 0: False}, None, "True"),
        ({1: "TRUE", 0: "FALSE"}, None, "TRUE"),
        ({1: 2, 0: 1}, 2, "2"),
        ({1: "case", 0: "control"}, "case", "case"),
    ],
)
def test_outcome_codings_give_the_same_data_and_state_the_event(
    logit, patients, coding, event, stated
):
    model = jb.BinaryRegression(logit.model.formula, event=event)
    recoded = patients.assign(died=patients.died.map(coding))
    np.testing.assert_array_equal(packed(model, recoded), packed(logit.model, patients))
    assert f"The event is died = {stated}." in model.prepare(recoded).notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"died": lambda t: t.died + 1}, "'1' and '2'. Which is the event"),
        ({"died": lambda t: t.died.astype(float).mask(t.index == 6, 0.3)}, "'0.3'.*row 7"),
        ({"died": 0}, "never varies"),
        ({"bmi": 25}, "'bmi' is the same in every row"),
        ({"site": "north"}, "'site' has one level"),
        ({"site": lambda t: "p" + t.index.astype(str)}, "2,999 of them from 'site'"),
        ({"bmi": lambda t: t.bmi.astype(object).mask(t.index == 2, "n.a.")}, r"'n.a.' \(row 3\)"),
        ({"bmi": np.nan}, "No row has all"),
    ],
)
def test_bad_columns_are_named(logit, patients, change, message):
    with pytest.raises(jb.InputError, match=message):
        logit.model.fit(patients.assign(**change))


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("died age", {}, "needs a ~"),
        ("died + age ~ bmi", {}, "one outcome"),
        ("died ~ agee", {}, "Did you mean 'age'"),
        ("died ~ age +* (", {}, "Cannot read the formula"),
        ("died ~ age + (1 | site)", {}, "formula"),
        ("died ~ died + age", {}, "both an outcome and a predictor"),
        ("died ~ log(age - 30)", {}, r"'log\(age - 30\)' is not a finite number in rows"),
        ("died ~ age", {"link": "logti"}, "Did you mean 'logit'"),
        ("died ~ age", {"weights": "bmi"}, "whole numbers"),
        ("age ~ bmi", {"trials": "died"}, "'age' is larger than 'died'"),
        ("died ~ age", {"priors": {"aeg": (0, 1)}}, "Did you mean 'age'"),
        ("died ~ age", {"priors": {"age": (0, -1)}}, "prior sd of age"),
    ],
)
def test_bad_models_are_named(patients, formula, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.BinaryRegression(formula, **arguments).fit(patients)


def test_rows_left_out_are_counted_by_column(logit, patients):
    patients.loc[:9, "bmi"], patients.loc[5:7, "site"] = np.nan, None
    with pytest.warns(jb.FitWarning, match=r"10 of 3,000 rows .* site \(3\), bmi \(10\)"):
        fit = logit.model.fit(patients, seed=1)
    assert "bmi (10)" in repr(fit) and "bmi (10)" in fit.summary().attrs["notes"][-1]
    assert fit.predict(patients.head(12))["mean"].isna().tolist() == [True] * 10 + [False] * 2


def test_weights_and_trials_equal_the_expanded_table(patients):
    patients["old"] = patients.age > 60
    weighted = patients.groupby(["site", "old", "died"]).size().reset_index(name="people")
    grouped = patients.groupby(["site", "old"]).died.agg(died="sum", people="size").reset_index()
    forms = [({}, patients), ({"weights": "people"}, weighted), ({"trials": "people"}, grouped)]
    fits = [
        jb.BinaryRegression("died ~ site * old", **form).fit(table, draws=4000, seed=1)
        for form, table in forms
    ]
    for fit in fits[1:]:
        for table in (jb.Fit.summary, type(fit).marginal_effects):
            ours, expanded = table(fit), table(fits[0])
            assert ((ours["mean"] - expanded["mean"]).abs() < 0.2 * expanded.sd).all()
            np.testing.assert_allclose(ours.sd, expanded.sd, rtol=0.15)
        np.testing.assert_allclose(fit.fit_statistics(), fits[0].fit_statistics(), rtol=0.15)
        assert fit.loo().elpd == pytest.approx(fits[0].loo().elpd, abs=0.6)


def test_a_row_of_totals_under_grouped_counts_is_refused(patients):
    grouped = patients.groupby("age").died.agg(died="sum", people="size").reset_index()
    grouped.loc[len(grouped)] = grouped.sum()
    with pytest.raises(jb.InputError, match="holds the totals"):
        jb.BinaryRegression("died ~ age", trials="people").fit(grouped)


def test_separation_aliasing_and_an_empty_cell_are_named(patients):
    def cautions(formula, table):
        return " ".join(jb.BinaryRegression(formula).prepare(table).cautions)

    assert not cautions("died ~ age * site + bmi", patients)
    safe_north = patients.assign(died=patients.died * (patients.site != "north"))
    assert "separated by 'site[T.south]', 'site[T.west]':" in cautions(
        "died ~ age + site", safe_north
    )
    by_a_sum = patients.assign(died=patients.age + 3 * patients.bmi > 130)
    assert "separated by 'age', 'bmi':" in cautions("died ~ age + bmi", by_a_sum)
    assert "'I(2 * age)', an exact combination of 'age'" in cautions(
        "died ~ age + bmi + I(2 * age)", patients
    )

    patients["buried"] = patients.died * (patients.index % 2)
    with pytest.warns(jb.FitWarning, match="Nobody is without died and with buried"):
        fit = jb.BivariateLogistic("died + buried ~ 1").fit(patients, seed=1)
    assert fit.converged and fit.odds_ratios().hdi_low.item() > 20


def test_awkward_column_names_work_in_formulas_and_reports(patients, tmp_path):
    patients.columns = ["âge du patient", "=site", "<script>x</script>", "died ~ 5y"]
    model = jb.BinaryRegression(
        "`died ~ 5y` ~ scale(`âge du patient`) + `=site` + `<script>x</script>`"
    )
    fit = model.fit(patients, seed=1)
    assert fit.coords["term"][1:3] == ["scale(âge du patient)", "=site[T.south]"]
    fit.report(tmp_path / "report.html")
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    everything = jb.BinaryRegression("`died ~ 5y` ~ .").prepare(patients)
    assert len(everything.coords["term"]) == 5


@pytest.mark.parametrize(
    "term",
    [
        "print(age)",
        "I(open('file'))",
        "np.load(age)",
        "I(age.sum())",
        "{[x for x in age]}",
        "I(lambda: 1)",
        "I(age[0])",
        "scale(age, _state=age)",
        "scale(age, center='a\"b')",
        "I(age + 9 ** 9 ** 9)",
    ],
)
def test_formulas_that_could_run_code_are_refused(term):
    with pytest.raises(jb.InputError, match="formula"):
        jb.BinaryRegression(f"died ~ {term}")


@given(st.text("ab1 +-*:/()`{}[]'\".,~|^%I_", max_size=14))
def test_any_text_is_a_formula_or_a_clear_error(text):
    try:
        predictors = Predictors.parse(text)
    except jb.InputError as error:
        assert "formula" in str(error)
    else:
        assert all(name in text for name in predictors.columns)


@pytest.mark.parametrize("place", ["model", "design"])
def test_a_saved_fit_whose_formula_was_changed_runs_no_code(logit, patients, tmp_path, place):
    logit.save(tmp_path / "fit.nc")
    code = f"I(open({str(tmp_path / 'ran')!r}, 'w'))"
    with h5netcdf.File(tmp_path / "fit.nc", "a") as file:
        header = json.loads(file["jaxbayes"].attrs["header"])
        if place == "model":
            header["model"]["formula"] = f"died ~ {code}"
        else:
            header["facts"]["designs"][0]["text"] = code
        file["jaxbayes"].attrs["header"] = json.dumps(header)
    # A checksum reveals accidents. Anyone can compute another.
    with xr.open_datatree(tmp_path / "fit.nc") as changed:
        content = netcdf.encode(changed.load())
    (tmp_path / "fit.nc").write_bytes(content)
    with pytest.raises(jb.InputError, match="not allowed"):
        jb.load(tmp_path / "fit.nc").predict(patients)
    assert not (tmp_path / "ran").exists()


def test_tables_of_one_shape_share_their_compiled_code(logit, registry, compiles):
    logit.model.fit(registry.table, seed=1)
    compiles.clear()
    for seed in range(5):
        table, truth = logit.model.simulate(
            covariates=registry.table.drop(columns="died"), seed=seed
        )
        summary = logit.model.fit(table, seed=1).summary()
        assert (abs(summary["mean"] - truth.coef.values) < 4.5 * summary.sd).all()
    assert not compiles
