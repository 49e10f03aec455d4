from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli

CLINICAL = ["patient", "time", "event", "age"]


@pytest.fixture
def table(cohort):
    return cohort.table.copy()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(time=t.time.mask(t.index == 2, -1)), r"negative times \(row 3\)"),
        (lambda t: t.assign(event=t.event + 1), "Which is the event"),
        (lambda t: t.assign(event=0), "No patient has the event"),
        (
            lambda t: t.assign(patient=t.patient.clip(upper=299)),
            r"299 appears more than once \(rows 299, 300\)",
        ),
        (lambda t: t.assign(record=t.patient + 5000), "'record' looks like a patient number"),
        (
            lambda t: t.assign(g7=t.g7.astype(object).mask(t.index == 1, "#DIV/0!")),
            "'g7'.*#DIV/0!.*row 2",
        ),
        (lambda t: t.assign(g7=t.g7.mask(t.index == 1, np.inf)), "'g7'.*row 2"),
        (
            lambda t: t[CLINICAL].join(t.drop(columns=CLINICAL).iloc[1:]),
            "Every feature is missing in row 1",
        ),
        (lambda t: t.drop(columns="patient"), "no column 'patient'"),
    ],
)
def test_bad_tables_are_refused_before_compiling(survival, table, change, message, compiles):
    with pytest.raises(jb.InputError, match=message):
        survival.fit(change(table))
    assert not compiles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cuts": [2, 1]}, "must rise"),
        ({"cuts": [0, 1]}, "Each of cuts"),
        ({"censoring": "fraction"}, "needs `cuts`"),
        ({"censoring": "strat"}, "Did you mean 'start'"),
        ({"inclusion": 1}, "inclusion"),
        ({"features": ["time"]}, "'time' more than once"),
        ({"adjust": "~ age", "features": ["age"]}, "'age' more than once"),
        ({"ordered_baseline": "yes"}, "true or false"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.DiscreteSurvival(**arguments)


def test_continuous_times_without_cuts_get_a_suggestion(table):
    with pytest.raises(jb.InputError, match=r"for instance cuts=\[0\.\d+, "):
        jb.DiscreteSurvival(id="patient").fit(table)


@pytest.mark.parametrize(
    ("arguments", "times", "survived"),
    [
        ({"cuts": [2, 6]}, [0, 3, 3, 7], [[0, 1, 1, 1], [0, 0, 0.25, 1]]),
        ({"cuts": [2, 6], "censoring": "start"}, [0, 2, 3, 6], [[0, 1, 1, 1], [0, 0, 0, 1]]),
        ({}, [1, 2, 1, 2], [[0, 1, 1, 1], [0, 0, 0, 0]]),
    ],
)
def test_follow_up_is_cut_into_intervals(arguments, times, survived):
    table = pd.DataFrame({"time": times, "event": ["Dead", "dead", "alive", "dead"]})
    data = jb.DiscreteSurvival(event_value="dead", **arguments).numpyro_data(table)
    assert data.survived.tolist() == survived
    assert data.event.tolist() == [[1, 0, 0, 0], [0, 1, 0, int(not arguments)]]


def test_features_with_gaps_or_one_value_are_left_out_and_listed(survival, table):
    table.loc[3, "g5"], table["g9"], table["site"] = np.nan, 1.0, "north"
    problem = survival.prepare(table)
    assert len(problem.coords["feature"]) == 198
    assert problem.cautions == [
        "Features that have missing values were left out: 'g5'.",
        "Features that never vary were left out: 'g9'.",
    ]
    assert "not used: 'site'" in problem.notes[-1]
    np.testing.assert_allclose(
        problem.data.features[0], (table.g1 - table.g1.mean()) / table.g1.std()
    )


@pytest.mark.parametrize(
    "arrange",
    [
        lambda genes: genes,
        lambda genes: genes.set_index("patient"),
        lambda genes: genes.assign(patient=genes.patient.astype(str)),
        lambda genes: genes.set_index("patient").T.rename_axis("gene").reset_index(),
        lambda genes: xr.DataArray(genes.set_index("patient")),
    ],
)
def test_a_second_table_is_matched_by_patient(survival, table, arrange):
    genes = table.drop(columns=CLINICAL[1:]).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(survival.join(table[CLINICAL], arrange(genes)), table)
    with pytest.raises(jb.InputError, match="no row for the patients '7'"):
        survival.join(table[CLINICAL], arrange(genes[genes.patient != 7]))


def test_features_given_apart_give_the_same_draws(
    survival, table, cohort_fit, tmp_path, monkeypatch
):
    clinical, genes = (
        table[CLINICAL].assign(weight=table.age + 70),
        table.drop(columns=CLINICAL[1:]),
    )
    fit = survival.fit(clinical, features=genes.to_numpy()[:, 1:], seed=1)
    np.testing.assert_array_equal(fit.draws("coef"), cohort_fit.draws("coef"))
    with pytest.raises(jb.InputError, match="one row for each"):
        survival.fit(clinical, features=genes.to_numpy().T)

    monkeypatch.setattr(cli, "_cache_compiled_code", lambda: None)
    monkeypatch.chdir(tmp_path)
    clinical.to_parquet("clinical.parquet")
    genes[::-1].to_parquet("genes.parquet")
    (tmp_path / "fit.toml").write_text(
        f'[data]\npath = "clinical.parquet"\nfeatures = "genes.parquet"\n[run]\nseed = 1\n'
        f'[model]\nname = "DiscreteSurvival"\nid = "patient"\nadjust = "~ age"\n'
        f"cuts = {list(survival.cuts)}"
    )
    assert CliRunner().invoke(cli.app, ["fit", "fit.toml", "--out", "out"]).exit_code == 0
    np.testing.assert_array_equal(jb.load("out/fit.nc").draws("coef"), cohort_fit.draws("coef"))


@given(st.floats(0.3, 0.9), st.integers(1, 250))
def test_screening_keeps_the_most_variable_of_unlike_features(survival, cohort, limit, top):
    table = cohort.table.assign(rare=1e3 * (cohort.table.index < 3))
    model = replace(survival, drop_near_constant=True, max_correlation=limit, top_variance=top)
    genes = cohort.table.drop(columns=CLINICAL)
    order, expected = genes.var().sort_values(ascending=False).index, []
    alike = abs(np.corrcoef(genes[order].T)) > limit
    for at in range(len(order)):
        expected += [at] * (not alike[at, expected].any())
    assert set(model.prepare(table).coords["feature"]) == set(order[expected[:top]])
