"""The default prior, against its definition, and the columns that a design leaves out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.data.formulas.priors import Prior, linear_predictor


def bind(text, table, weights=None, **prior):
    return linear_predictor(text, table, np.ones(len(table), bool), Prior(**prior), weights)


def moments(predictor):
    to_coef, mean, sd = predictor.coordinates
    return to_coef @ mean, (to_coef * sd) @ (to_coef * sd).T


def prior_of_rows(text, table):
    """Give the prior covariance of the linear predictor in some rows."""
    found = bind(text, table)
    root = found.matrix[:40] @ found.coordinates.to_coef * found.coordinates.prior_sd
    return root @ root.T


def cohort(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "year": rng.integers(2010, 2021, rows),
            "treated": rng.integers(0, 2, rows),
            "site": rng.choice(["a", "b", "c"], rows, p=[0.1, 0.3, 0.6]),
            "age": rng.uniform(30, 80, rows),
        }
    )


def defined_precision(table, weights):
    """Write out the prior of the slopes of "age + treated + site"."""
    x = np.column_stack([table.age, table.treated, table.site == "b", table.site == "c"])
    x -= np.average(x, 0, weights)
    precision = np.cov(x.T, aweights=weights, ddof=0)
    for name in ("treated", "site"):
        for level in table[name].unique():
            apart = np.average(x, 0, weights * (table[name] == level))
            precision += np.outer(apart, apart)
    return precision / 2.5**2


def test_the_default_prior_is_the_g_prior_times_one_on_each_level():
    table, weights = cohort(), np.random.default_rng(0).integers(1, 9, 300) * 1.0
    found = bind("age + treated + site", table, weights)
    mean, covariance = moments(found)
    centre = np.average(found.matrix, 0, weights)
    np.testing.assert_allclose(mean, 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.inv(covariance[1:, 1:]), defined_precision(table, weights))
    np.testing.assert_allclose(centre @ covariance, [2.5**2, 0, 0, 0, 0], atol=1e-9)
    slopes = moments(bind("age + treated + site", table, weights, centre=None))[1]
    np.testing.assert_allclose(slopes, covariance[1:, 1:])


def test_named_terms_get_their_priors_and_the_rest_keep_their_conditional_one():
    table = cohort()
    mean, covariance = moments(bind("age + treated + site", table, own={"site": (1, 0.2)}))
    np.testing.assert_allclose(mean[3:], 1)
    np.testing.assert_allclose(covariance[3:, 3:], 0.04 * np.eye(2), atol=1e-12)
    default = defined_precision(table, np.ones(300))
    np.testing.assert_allclose(np.linalg.inv(covariance[1:, 1:])[:2], default[:2], rtol=1e-7)
    np.testing.assert_allclose(default[:2] @ mean[1:], 0, atol=1e-12)


def test_raw_priors_are_those_stated():
    mean, covariance = moments(bind("year + site", cohort(), raw_sd=1000, own={"year": (2, 3)}))
    np.testing.assert_allclose(mean, [0, 2, 0, 0], atol=1e-6)
    np.testing.assert_allclose(covariance, np.diag([1e6, 9, 1e6, 1e6]), atol=1e-4)
    mean, covariance = moments(bind("year + site", cohort(), own={"Intercept": (-1, 4)}))
    assert (mean[0], covariance[0, 0]) == pytest.approx((-1, 16))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("treated * year", "I(1 - treated) * I(12 * (year - 2015))"),
        ("treated * site", "C(treated) * C(site, Treatment('c'))"),
        ("site * age", "0 + C(site, Sum) * scale(age)"),
        ("treated * site", "0 + C(treated):site"),
        ("poly(year, 3)", "year + I(year**2) + I(year**3)"),
        ("bs(age, df=3)", "poly(age, 3)"),
        ("cr(age, df=4)", "age + cr(age, df=4)"),
        ("site * treated", "(I(site == 'b') + I(site != 'c')) * treated"),
        ("I(age > 45) + I(age > 50)", "C(1 * (age > 45) + (age > 50))"),
        ("I(age > 65) + year", "C(age <= 65) + year"),
    ],
)
@given(seed=st.integers(0, 2))
def test_no_coding_moves_the_prior(one, other, seed):
    table = cohort(seed)
    np.testing.assert_allclose(
        prior_of_rows(other, table), prior_of_rows(one, table), rtol=1e-4, atol=1e-4
    )


@given(st.integers(0, 999))
def test_the_columns_left_out_are_those_that_add_no_rank(seed):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(30, 4)) + 10.0 ** rng.integers(0, 4, 4)
    x = basis @ (
        rng.integers(-2, 3, (4, 7)) * (rng.random((4, 7)) < 0.5) + np.eye(4)[:, [0] * 7] / 4
    )
    found = bind(" + ".join("abcdefg"), pd.DataFrame(x, columns=list("abcdefg")))
    ranks = [np.linalg.matrix_rank(x[:, :at] - x[:, :at].mean(0), 1e-7) for at in range(1, 8)]
    adding = np.diff(ranks, prepend=0) > 0
    assert found.design.names[1:] == np.array(list("abcdefg"))[adding].tolist()
    everything = np.ones(30, bool)
    rebuilt = found.design.rows(pd.DataFrame(x, columns=list("abcdefg")), everything)
    np.testing.assert_array_equal(rebuilt, found.matrix)


def test_grouped_rows_get_the_centres_and_knots_of_their_people():
    table, text = cohort(), "treated * center(year) + bs(age, df=5)"
    weights = np.where(table.age > 60, 7.0, 1) + (table.year > 2017).to_numpy()
    people = table.index.repeat(weights.astype(int))
    grouped, expanded = bind(text, table, weights), bind(text, table.loc[people].reset_index())
    np.testing.assert_allclose(grouped.matrix[people], expanded.matrix, atol=1e-9)
    np.testing.assert_allclose(moments(grouped)[1], moments(expanded)[1], rtol=1e-6, atol=1e-9)


def test_a_plain_natural_spline_fits_without_alarm(patients):
    fit = jb.BinaryRegression("died ~ cr(age, df=4)").fit(patients, draws=1000, seed=1)
    assert fit.converged and len(fit.coords["term"]) == 4
    assert "'cr(age, df=4)[4]'" in " ".join(fit.notes)
    assert not any("cr(age, df=4)[" in sentence for sentence in fit.findings())
    assert fit.predict(patients).notna().all(axis=None)
    assert fit.marginal_effects()["mean"].iloc[0] > 0


@pytest.mark.parametrize("empty", ["north", "west"])
def test_an_empty_cell_is_left_out_and_what_needs_it_is_refused(patients, empty, tmp_path):
    patients["old"] = (patients.age > 55).astype(int)
    seen = patients[~((patients.site == empty) & (patients.old == 1))]
    with pytest.warns(jb.FitWarning, match=r"Left out of the formula: 'site\[T.west\]:old'"):
        fit = jb.BinaryRegression("died ~ site * old").fit(seen, draws=1000, seed=1)
    fit.save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", data=seen)
    cells = seen.groupby(["site", "old"]).died.mean().reset_index()
    np.testing.assert_allclose(fit.predict(cells)["mean"], cells.died, atol=0.005)
    with pytest.raises(jb.InputError, match="cannot estimate row 2"):
        fit.predict(pd.DataFrame({"site": ["south", empty], "old": 1}))
    known = fit.marginal_effects()["mean"].notna()
    assert known.tolist() == [empty == "west", False, False]
    fit.report(tmp_path / "report.html")
    assert "cannot be estimated" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_more_columns_than_rows_need_a_prior_of_their_own():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 12))).add_prefix("x")
    table["y"] = [0, 1] * 5
    with pytest.raises(jb.InputError, match=r"13 coefficients for 10 rows.*prior_sd"):
        jb.BinaryRegression("y ~ .").prepare(table)
    problem = jb.BinaryRegression("y ~ .", prior_sd=1).prepare(table)
    assert len(problem.coords["term"]) == 13
