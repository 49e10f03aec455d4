from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.models.var.data import read_entries
from jaxbayes.models.var.scaling import find_scaling

MOOD = jb.HierarchicalVAR(series=["mood"])
NAN = np.nan


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: t.assign(time=t.time.mask(t.index == 4, 4)),
            r"same 'time' more than once \(rows 4, 5\)",
        ),
        (lambda t: t.assign(time=t.time / 2), "whole numbers or dates"),
        (lambda t: t.assign(time=t.time**5), "only 1,600 hold entries"),
        (lambda t: t.assign(y1=np.nan), "'y1' is empty, or never changes"),
        (lambda t: t.assign(total=t.y1 + t.y3), "'y1', 'y3', 'total' are exact combinations"),
        (lambda t: t.assign(y1=t.y1.astype(object).mask(t.index == 2, "?")), "'y1'.*row 3"),
        (lambda t: t.assign(weekend=1), "'weekend' is the same in every row"),
        (lambda t: t.assign(subject=t.index), "never changes within a person"),
        (
            lambda t: t.join(pd.DataFrame(np.random.default_rng(0).random((len(t), 60)))),
            "63 series",
        ),
    ],
)
def test_bad_tables_are_refused_before_compiling(var, diaries, change, message, compiles):
    with pytest.raises(jb.InputError, match=message):
        var.fit(change(diaries.table))
    assert not compiles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lags": 0}, "lags"),
        ({"standardize": "person"}, "standardize"),
        ({"series": ["a", "time"]}, "'time' more than once"),
        ({"series": ["a"], "covariates": "~ a"}, "'a' more than once"),
        ({"series": ["sleep"], "log": ["slep"]}, "Did you mean 'sleep'"),
        ({"spread_prior": 0.1}, "two numbers"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.HierarchicalVAR(**arguments)


def test_absent_times_are_gaps_and_no_lag_crosses_a_run():
    table = pd.DataFrame(
        {
            "subject": list("bbbbbbbaa"),
            "day": [2, 2, 2, 1, 1, 1, 1, 1, 1],
            "time": [1, 2, 3, 1, 2, 5, 6, 4, 3],
            "mood": [7, 8, 9, NAN, 4, 5, NAN, 2, 1],
        }
    )
    model = replace(MOOD, within="day", standardize=False, subject_means=False, location_sd=9)
    entries = read_entries(model, table).entries
    np.testing.assert_array_equal(entries.values[:, 0], [4, NAN, NAN, 5, 7, 8, 9, 1, 2])
    assert entries.place.tolist() == [0, 1, 2, 3, 0, 1, 2, 0, 1]
    complete = model.numpyro_data(
        table[table.day + (table.subject == "a") > 1].assign(mood=lambda t: t.mood - 3)
    )
    assert complete.diary is None
    assert complete.moments.modelled[:, 0, 1].tolist() == [4 * 5 + 5 * 6, -2 * -1]


def test_dates_a_week_apart_are_one_lag_and_repeats_can_be_averaged():
    table = pd.DataFrame(
        {
            "subject": 1,
            "time": ["2024-02-19", "2024-03-04", "2024-02-26", "2024-02-26"],
            "mood": [1, 2, 3, 6],
        }
    )
    reading = read_entries(replace(MOOD, average_repeats=True), table)
    assert reading.step == 7 and reading.entries.values[:, 0].tolist() == [1, 4.5, 2]


def test_an_unknown_covariate_starts_a_run_unless_it_is_the_persons_own():
    table = pd.DataFrame(
        {
            "subject": np.repeat([1, 2], 5),
            "time": [1, 2, 4, 5, 6] * 2,
            "mood": np.arange(10) % 4,
            "sex": np.repeat([0, 1], 5),
            "rain": np.arange(10) % 2,
        }
    )
    assert "in 2 runs" in replace(MOOD, covariates="~ sex").prepare(table).notes[0]
    assert "in 4 runs" in replace(MOOD, covariates="~ sex + rain").prepare(table).notes[0]


@given(st.sampled_from([True, False, "subject"]), st.booleans(), st.booleans(), st.integers(0, 100))
def test_the_studys_preprocessing_is_undone_exactly(standardize, log, detrend, seed):
    model = jb.HierarchicalVAR(
        series=["a", "b"], standardize=standardize, log=["b"] * log, log_offset=1, detrend=detrend
    )
    table = model.simulate(4, [1, 7, 20, 9], missing=0.1, seed=seed).table
    entries = read_entries(model, table).entries
    scaling = find_scaling(model, entries)
    modelled = scaling.forward(entries)
    np.testing.assert_allclose(scaling.back(modelled, entries), entries.values, atol=1e-9)
    own = pd.DataFrame(modelled, entries.time)[entries.person == entries.subjects.index(3)].dropna()
    assert not detrend or abs(np.polyfit(own.index, own, 1)[0]).max() < 1e-9
    assert standardize != "subject" or np.allclose([own.mean(), own.std()], [[0], [1]])
    assert standardize is not True or np.allclose(np.nanstd(modelled, 0, ddof=1), 1)


def test_counts_need_an_offset_for_their_logs(diaries):
    with pytest.raises(jb.InputError, match="log_offset=1"):
        jb.HierarchicalVAR(log=True).fit(diaries.table.clip(lower=0))


def test_diaries_of_1_7_and_60_days_and_a_constant_item_fit():
    model = jb.HierarchicalVAR(lags=2, standardize="subject", subject_means=False)
    table = model.simulate(9, [1, 7, 60] * 3, 2, missing=0.05, seed=1).table
    table.loc[table.subject == 3, "y1"] = 4.0
    fit = model.fit(table, seed=1)
    assert fit.subjects().entries.tolist() == table.groupby("subject").y1.count().tolist()
    forecast = fit.predict(table, 2)
    assert forecast.notna().all(axis=None) and (abs(forecast.loc[3, :, "y1"]["mean"] - 4) < 1).all()
    with pytest.raises(jb.InputError, match="subject_means=True"):
        fit.network("between")


def test_shuffled_rows_and_columns_give_the_same_results(
    var, diaries, diary_fit, assert_same_posterior
):
    fit = var.fit(diaries.table.sample(frac=1, random_state=0).iloc[:, ::-1], seed=2)
    assert fit.series == diary_fit.series[::-1]
    assert_same_posterior(fit, diary_fit, "coef")
