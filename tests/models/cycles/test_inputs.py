from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.models.cycles.data import read_records

DATED = jb.SkipTrack(start="began")


def changed(table, row, **cells):
    table = table.astype(dict.fromkeys(cells, object))
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"length": 0}, r"holds '0' \(row 5\)"),
        ({"length": -3}, r"holds '-3' \(row 5\)"),
        ({"length": "28 days"}, "'28 days'.*row 5"),
        ({"age": 0.5}, "constant within a person.*'age' changes for 1"),
    ],
)
def test_impossible_values_are_refused_by_row(skiptrack, tracked, cells, message, compiles):
    with pytest.raises(jb.InputError, match=message):
        skiptrack.fit(changed(tracked.table, 4, **cells))
    assert not compiles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": "days", "start": "began"}, "not both"),
        ({"cycle": "number"}, "need `start`"),
        ({"max_skips": -1}, "max_skips"),
        ({"mean": "length ~ age"}, "no outcome"),
        ({"mean": "~ 0 + age"}, "intercept"),
        ({"mean": "~ length"}, "more than once"),
        ({"regularity": "~ open('x')"}, "open"),
        ({"skip_prior": [5, 1]}, "11 weights"),
        ({"mean_prior": (3.4, 0)}, "mean_prior"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.SkipTrack(**arguments)


def test_lengths_in_other_units_are_refused(tracked):
    with pytest.raises(jb.InputError, match="no menstrual cycle in days"):
        jb.SkipTrack().fit(tracked.table.assign(length=tracked.table.length / 7))
    with pytest.raises(jb.InputError, match="whole days"):
        jb.PoissonSkipTrack().fit(changed(tracked.table, 4, length=28.5))


def test_lengths_beyond_max_skips_are_named_and_breaks_left_out(tracked):
    table = changed(changed(tracked.table.assign(length=30), 4, length=900), 6, length=200)
    records = read_records(jb.SkipTrack(max_skips=2), table)
    assert np.flatnonzero(~records.kept).tolist() == [4]
    broken, long = (caution.particulars for caution in records.cautions)
    assert "900 days (row 5)" in broken and "200 days (row 7)" in long


def test_people_with_one_cycle_or_always_28_fit_and_harm_nobody_else(
    skiptrack, tracked, tracked_fit
):
    table = tracked.table.copy()
    on_the_pill = table.subject <= 300
    table.loc[on_the_pill, "length"] = 28
    table.loc[on_the_pill, ["stress", "pill"]] = 0.0, 1
    fit = skiptrack.fit(table, seed=1)
    subjects = fit.subjects()
    assert subjects.cycles.min() == 1 and "always logged the same length" in str(fit)
    steady = subjects.loc[:300].query("cycles >= 8")
    assert (abs(steady.length - 28) < 0.2).all() and (steady.variability < 1.2).all()
    assert fit.draws("phi").min() > 1e-5
    agreed = fit.cycles()["count"] == tracked_fit.cycles()["count"]
    assert agreed[~on_the_pill].mean() > 0.98


@pytest.mark.parametrize("kind", [jb.SkipTrack, jb.PoissonSkipTrack])
def test_without_skips_the_simpler_model_fits(kind):
    model = kind(max_skips=0)
    table = model.simulate(30, 20, seed=1).table
    with pytest.warns(jb.FitWarning, match="more than max_skips=0"):
        fit = model.fit(changed(table, 0, length=50), seed=1)
    assert fit.converged and (fit.cycles().p_skip == 0).all()
    assert np.corrcoef(fit.subjects().length, table.groupby("subject").length.mean())[0, 1] > 0.97


def test_shuffled_rows_give_the_same_results_in_the_users_order(
    skiptrack, tracked, tracked_fit, assert_same_posterior
):
    shuffled = tracked.table.sample(frac=1, random_state=0).iloc[:, ::-1]
    fit = skiptrack.fit(shuffled, seed=2)
    assert_same_posterior(fit, tracked_fit, "mean_coef")
    cycles = fit.cycles()
    assert cycles.index.equals(shuffled.index) and cycles.subject.equals(shuffled.subject)
    assert abs(cycles.p_skip - tracked_fit.cycles().p_skip).max() < 4.5 * (0.5 / 100) ** 0.5


@given(
    st.integers(0, 1000),
    st.sampled_from([None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"]),
)
def test_dates_in_any_order_and_spelling_give_the_lengths(seed, form):
    lengths = jb.SkipTrack().simulate(10, 6, seed=seed).table.length
    table = DATED.simulate(10, 6, seed=seed).table.sample(frac=1, random_state=seed)
    if form:
        table["began"] = table.began.dt.strftime(form)
    found = pd.Series(read_records(DATED, table).length, table.index).sort_index()
    assert found.dropna().tolist() == lengths.tolist() and found.isna().sum() == 10


@pytest.mark.parametrize(
    ("began", "message"),
    [
        (["2024-01-03", "2024-02-01", "2024-01-03"], r"twice \(rows 1, 3\)"),
        (["03/01/2024", "02/02/2024", "01/03/2024"], "day or its month first"),
        (["2024-01-03", "2024-02-30", "2024-03-01"], r"'2024-02-30' \(row 2\)"),
        (["2024-01-03", None, None], "no cycle"),
    ],
)
def test_repeated_and_unreadable_dates_are_refused(began, message):
    with pytest.raises(jb.InputError, match=message):
        DATED.fit(pd.DataFrame({"subject": 1, "began": began}))


def test_marked_breaks_are_not_skips():
    table = pd.DataFrame(
        {"subject": 1, "began": [0, 30, 120, 149], "n": [1, 2, 5, 6], "era": list("aabb")}
    )
    for model in (replace(DATED, cycle="n"), replace(DATED, within="era")):
        np.testing.assert_array_equal(read_records(model, table).length, [30, np.nan, 29, np.nan])
    assert read_records(DATED, table).length[1] == 90


@pytest.mark.shared
def test_the_real_dates_give_the_real_lengths(shared):
    table = pd.read_csv(shared / "data/utah_dates.csv")
    records = read_records(jb.SkipTrack(start="start_date", cycle="cycle"), table)
    both = records.kept & table.length.notna()
    assert "186 spans cross" in records.notes[2] and both.sum() > 2500
    # Shifting the dates into a leap year stretched one cycle.
    assert table.start_date[both & (records.length != table.length)].tolist() == ["2000-02-29"]
