"""Tables that are awkward, and tables that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.models.graph import checks

short_run = pytest.mark.filterwarnings("ignore:Not converged")


def assert_same_draws(one, other):
    np.testing.assert_array_equal(one.draws("partial_corr"), other.draws("partial_corr"))


def assert_positive_definite(fit):
    precision = 2 * np.eye(len(fit.items)) - fit.draws("partial_corr")
    assert np.linalg.eigvalsh(precision).min() > 0


def test_any_recoding_that_keeps_the_order_gives_the_same_draws(model, survey, fit):
    words = ["never", "rarely", "sometimes", "often", "always"]
    survey["q1"] = survey.q1.astype("boolean")
    survey["q2"] = pd.Categorical(survey.q2.map(dict(enumerate(words, 1))), words, ordered=True)
    survey["q3"] = np.exp(survey.q3)
    survey["q5"] = survey.q5.map({1: -3, 2: 1, 3: 2, 4: 5, 5: 400}).astype("Int64")
    recoded = model.fit(survey, seed=1)
    assert_same_draws(recoded, fit)
    assert list(recoded.predict(survey.head(), "q2")) == [f"p_{word}" for word in words]
    completed = recoded.impute(1)[0]
    assert completed.notna().all(axis=None)
    assert (completed.dtypes == survey.dtypes).all()


def test_polars_frames_and_files_give_the_same_draws(model, survey, fit, tmp_path):
    survey.to_csv(tmp_path / "survey.csv.gz", index=False)
    for data in (pl.from_pandas(survey), tmp_path / "survey.csv.gz"):
        assert_same_draws(model.fit(data, seed=1), fit)


def test_shuffled_rows_and_columns_give_the_same_results(model, survey, fit, assert_same_posterior):
    shuffled = survey.sample(frac=1, random_state=0).iloc[:, ::-1]
    other = model.fit(shuffled, seed=2)
    for variable in ("partial_corr", "cluster_effect"):
        assert_same_posterior(fit, other, variable)
    assert other.impute(1)[0].index.equals(shuffled.index)


@pytest.mark.parametrize("chains", [1, 2, 3, 64])
def test_any_number_of_chains_converges(model, survey, fit, chains, assert_same_posterior):
    other = model.fit(survey, chains=chains, seed=2)
    assert len(np.unique(other.idata["posterior"]["corr"][:, -1, 0, 1])) == chains
    assert_same_posterior(other, fit)


@pytest.mark.long
def test_sparse_items_gaps_in_every_row_and_unasked_items_fit(model, survey):
    rng = np.random.default_rng(0)
    survey["q2"] = survey.q2.map({1: 1, 2: 2, 3: 2, 4: 5, 5: 5})
    survey["q3"] = survey.q3.where(survey.q3 > survey.q3.quantile(0.9), 0)
    survey["q5"] = survey.q5.mask(rng.random(600) < 0.4)
    survey["q4"] = survey.q4.mask(survey.school <= 2)
    survey["q6"] = survey.q6.mask(survey.school > 2)
    fit = model.fit(survey, seed=1)
    assert fit.converged
    assert fit.notes[0].startswith("600 rows")
    assert_positive_definite(fit)
    assert fit.compare_clusters(1, 3).asked.tolist() == [True, True, True, False, True, False]


@pytest.mark.parametrize(
    "model", [jb.CopulaGraph(), jb.GaussianGraph()], ids=["copula", "gaussian"]
)
def test_more_items_than_rows_fit_with_wide_intervals(model):
    fit = model.fit(jb.CopulaGraph().simulate(20, 25, levels=5, missing=0).table, seed=1)
    assert fit.converged
    assert_positive_definite(fit)
    edges = fit.edges()
    assert (edges.hdi_high - edges.hdi_low).median() > 0.2
    assert (edges.verdict == "inconclusive").mean() > 0.95


@short_run
def test_missing_clusters_invalid_answers_and_empty_rows_are_counted(survey):
    survey["school"] = survey.school.mask(survey.school == 4)
    survey.loc[:6, "q2"] = 99
    padded = survey.reindex(range(602))
    model = jb.CopulaGraph(cluster="school", valid={"q2": (1, 5)})
    fit = model.fit(padded, draws=20, seed=1)
    notes = " ".join(fit.summary().attrs["notes"])
    assert fit.coords["cluster"] == ["1", "2", "3", "missing"]
    assert f"{survey.school.isna().sum()} rows have no value" in notes
    assert "7 in q2" in notes
    assert "no information: 2" in notes
    assert fit.impute(1)[0].q2.between(1, 5).all()
    assert_same_draws(fit, model.fit(survey.replace({"q2": {99: np.nan}}), draws=20, seed=1))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda table: 3, "'extra' has one answer throughout"),
        (lambda table: np.nan, "'extra' has no answers"),
        (lambda table: np.resize(["red", "blue"], 600), r"'extra' holds .* 'red'.*rows 1, 2"),
        (lambda table: pd.Categorical(np.resize(["red", "blue"], 600)), "'extra' holds"),
        (lambda table: table.q3.mask(table.index == 4, np.inf), r"'extra' holds .*row 5"),
        (lambda table: pd.to_timedelta(table.q3, "D"), "'extra' holds timedelta"),
        (lambda table: table.school % 2, "'extra' is constant within every cluster"),
        (lambda table: table.q3, "'q3' and 'extra' are the same item"),
        (lambda table: 6 - table.q2, "'q2' and 'extra' are the same item"),
        (lambda table: table.index + 1, "'extra' looks like a row or person number"),
    ],
)
def test_unusable_items_are_refused_by_name(model, survey, extra, message):
    with pytest.raises(jb.InputError, match=message):
        model.fit(survey.assign(extra=extra))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cluster": "schol"}, "Did you mean 'school'"),
        ({"columns": ["q1", "q22"]}, "Did you mean 'q2'"),
        ({"columns": ["q1"]}, "2 to 1000 items"),
        ({"columns": "q1"}, "list of names"),
        ({"columns": ["q1", "q1"]}, "twice"),
        ({"columns": ["q1", "school"], "cluster": "school"}, "both the cluster"),
        ({"t": 0}, "t must be"),
        ({"s": "big"}, "s must be"),
        ({"kappa": 0}, "kappa must be"),
        ({"valid": {"q9": (1, 5)}}, "'q9'"),
        ({"valid": {"q2": (5, 1)}}, "low to high"),
        ({"valid": {"q2": 5}}, "valid must map"),
    ],
)
def test_bad_arguments_are_named(survey, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.CopulaGraph(**arguments).fit(survey)


def test_a_row_of_totals_and_a_single_cluster_are_refused(model, survey):
    with pytest.raises(jb.InputError, match="Row 601 holds the totals"):
        model.fit(pd.concat([survey, survey.sum().to_frame().T.assign(school="Total")]))
    with pytest.raises(jb.InputError, match="'school' holds one cluster"):
        model.fit(survey.assign(school=np.nan))


def test_too_many_items_and_unknown_samplers_are_refused(model, survey):
    with pytest.raises(jb.InputError, match="this one has 1001"):
        jb.CopulaGraph().fit(pd.DataFrame(np.zeros((2, 1001))))
    with pytest.raises(jb.InputError, match="no sampler 'nuts'"):
        model.fit(survey, sampler="nuts")


@pytest.mark.parametrize("missing", [0, 0.1])
def test_items_and_their_total_are_named(missing):
    table = jb.GaussianGraph().simulate(200, 5, missing=missing).table
    table["total"] = table.q1 + table.q2 + table.q4
    with pytest.raises(jb.InputError, match="'q1', 'q2', 'q4', 'total' are linearly dependent"):
        jb.GaussianGraph().fit(table)
    assert "'q1', 'q2', 'q4', 'total'" in jb.CopulaGraph().prepare(table).cautions[0]


def test_an_item_derived_from_another_is_named_before_sampling(model, survey):
    survey["q1"] = (survey.q3 > 0).where(survey.q3.notna())
    with pytest.raises(jb.FitWarning, match="'q1' and 'q3' never contradict"):
        model.fit(survey)


@given(st.integers(0, 999), st.integers(300, 3000), st.floats(0.03, 0.97), st.sampled_from([1, -1]))
def test_exactly_the_derived_pair_is_found(seed, rows, share, sign):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 4)).round(1)
    values[:, 0] = values[:, 0] > 1
    values[:, 1] = sign * (values[:, 3] > np.quantile(values[:, 3], share))
    values[rng.random(values.shape) < 0.05] = np.nan
    [caution] = checks.check_ordered_pairs(values, list("abcd"))
    assert "'b' and 'd'" in caution
    assert f"near {sign:+d}" in caution


@short_run
def test_a_hundred_tables_of_one_shape_share_one_compile(model, survey, compiles):
    model.fit(survey, seed=1)
    compiles.clear()
    process = psutil.Process()
    for seed in range(100):
        partial = np.eye(6)
        partial[1, 2] = partial[2, 1] = link = 0.6 * (-1) ** seed
        table = model.simulate(600, clusters=4, partial_corr=partial, seed=seed).table
        draws = model.fit(table, warmup=25, draws=10, seed=seed).draws("partial_corr")
        assert draws[:, 1, 2].mean() == pytest.approx(link, abs=0.2)
        if seed == 20:
            settled = process.memory_info().rss
    assert not compiles
    assert process.memory_info().rss - settled < 50e6


@pytest.mark.shared
def test_framingham_pairs_are_named(shared):
    table = pd.read_csv(shared / "data/framingham.csv")
    first, second = jb.CopulaGraph(cluster="education").prepare(table).cautions
    assert "'currentSmoker' and 'cigsPerDay'" in first
    assert "'BPMeds' and 'prevalentHyp'" in second


@pytest.mark.long
@pytest.mark.shared
@short_run
def test_msq_without_a_complete_row_fits(shared):
    table = pd.read_csv(shared / "data/msq.csv")
    fit = jb.CopulaGraph(cluster="study").fit(table, chains=2, warmup=60, draws=60, seed=1)
    answered = table.drop(columns="study").notna().any(axis=1).sum()
    assert fit.notes[0] == f"{answered:,} rows and 75 items were analysed."
    assert_positive_definite(fit)
    assert fit.idata["posterior"]["corr"].sel(item="sleepy", other_item="drowsy").mean() > 0.8
