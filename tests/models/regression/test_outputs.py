import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit, logsumexp

import jaxbayes as jb
from jaxbayes.models.base.comparison import side_by_side
from jaxbayes.models.regression import assessment
from jaxbayes.report.plotting import to_svg


def risks(fit, table):
    design = np.column_stack(
        [np.ones(len(table)), table.age, table.site == "south", table.site == "west", table.bmi]
    )
    return expit(design @ fit.draws("coef").T)


def test_predictions_keep_the_users_rows(logit, patients):
    rows = patients.sample(20, random_state=0).drop(columns="died")
    predicted = logit.predict(rows)
    assert predicted.index.equals(rows.index)
    np.testing.assert_allclose(predicted["mean"], risks(logit, rows).mean(1))
    with pytest.raises(jb.InputError, match=r"'site' .* 'east'"):
        logit.predict(rows.assign(site="east"))


def test_ratios_suit_the_link(logit, patients):
    ratios = logit.odds_ratios()
    assert ratios.odds_ratio["age"] == pytest.approx(np.exp(logit.draws("coef")[:, 1].mean()))
    assert ratios.hdi_low["site[T.south]"] < np.exp(0.5) < ratios.hdi_high["site[T.south]"]
    with pytest.raises(jb.InputError, match="needs the cloglog link"):
        logit.hazard_ratios()


def test_coefficients_are_summarised_once_and_each_caller_gets_a_copy(logit, monkeypatch):
    table = logit.coefficients()
    expected, ratios = table.copy(), logit.odds_ratios()
    table["mean"] = 0.0
    monkeypatch.delattr("jaxbayes.models.regression.estimates.coefficient_table")
    pd.testing.assert_frame_equal(logit.coefficients(), expected)
    pd.testing.assert_frame_equal(logit.odds_ratios(), ratios)


def test_marginal_effects_match_their_definition(logit, patients):
    effects, fitted = logit.marginal_effects(), risks(logit, patients)
    slope = (fitted * (1 - fitted)).mean(0) * logit.draws("coef")[:, 1]
    west, north = (risks(logit, patients.assign(site=site)).mean(0) for site in ("west", "north"))
    for key, draws in {("age", "per unit"): slope, ("site", "west vs north"): west - north}.items():
        assert effects["mean"][key] == pytest.approx(
            draws.mean(), abs=4.5 * draws.std() / 1000**0.5
        )
        assert effects.sd[key] == pytest.approx(draws.std(), rel=0.1)


def test_fit_statistics_match_their_definitions(logit, patients):
    figures, died, fitted = logit.fit_statistics(), patients.died.to_numpy(), risks(logit, patients)
    terms = stats.bernoulli.logpmf(died[:, None], fitted)
    at_mean = stats.bernoulli.logpmf(died, expit(np.log(fitted / (1 - fitted)).mean(1))).sum()
    r2 = 1 - at_mean / stats.bernoulli.logpmf(died, died.mean()).sum()
    elpd = logsumexp(array_stats.psislw(terms)[0] + terms, 1)
    expected = {
        "mcfadden_r2": r2,
        "adjusted_r2": 1 - (1 - r2) * 2999 / 2995,
        "rmse": np.sqrt(np.mean((died - fitted.mean(1)) ** 2)),
        "dic": -4 * terms.sum(0).mean() + 2 * at_mean,
        "elpd_loo": elpd.sum(),
        "se_loo": elpd.std() * 3000**0.5,
    }
    np.testing.assert_allclose(figures[list(expected)], list(expected.values()), rtol=2e-5)
    area = stats.mannwhitneyu(*(fitted.mean(1)[died == side] for side in (1, 0))).statistic / (
        died.sum() * (1 - died).sum()
    )
    assert f"area {area:.3f}" in to_svg(logit.plot_roc())


@pytest.mark.parametrize("outcomes", ["a", "a + b"])
def test_quadrature_gives_the_loo_of_the_draws(outcomes, monkeypatch):
    model = (jb.BivariateLogistic if "b" in outcomes else jb.BinaryRegression)(f"{outcomes} ~ x")
    table = model.simulate(2000, seed=1).table
    table.loc[:5, "x"] *= 8
    fit = model.fit(table, draws=250, seed=1)
    monkeypatch.setattr(assessment, "LITTLE_WORK", 0)
    quick = replace(fit).assessment
    monkeypatch.undo()
    full = fit.assessment
    same = np.isclose(quick.loo.pointwise.elpd, full.loo.pointwise.elpd, rtol=1e-13, atol=0)
    assert 0 < same.sum() < 1000
    smoothed = full.loo.pointwise.pareto_k.notna()
    np.testing.assert_allclose(
        quick.loo.pointwise.pareto_k[smoothed], full.loo.pointwise.pareto_k[smoothed], atol=1e-3
    )
    # The draws give p_loo as a sum of variances, with at least this Monte Carlo error.
    error = np.sqrt(2 * full.loo.p_loo / (fit.run.chains * fit.run.draws))
    for figure in ("elpd", "p_loo", "dic", "se"):
        assert getattr(quick.loo, figure) == pytest.approx(getattr(full.loo, figure), abs=error / 4)
    np.testing.assert_allclose(quick.means, full.means, atol=1e-4)


def test_loo_of_a_small_table_matches_leaving_each_row_out():
    model = jb.BinaryRegression("y ~ x", prior_sd=2)
    table = model.simulate(30, coef={"x": 1}, seed=2).table
    loo = model.fit(table, draws=4000, seed=1).loo()
    intercept, slope = np.meshgrid(*[np.linspace(-8, 8, 301)] * 2)
    terms = np.log(
        expit((2 * table.y.values - 1)[:, None] * (intercept.ravel() + np.outer(table.x, slope)))
    )
    joint = terms.sum(0) - (intercept**2 + slope**2).ravel() / 8
    exact = logsumexp(joint) - logsumexp(joint - terms, 1)
    assert loo.pointwise.pareto_k.notna().any()
    np.testing.assert_allclose(
        loo.pointwise.elpd,
        exact,
        atol=4.5 * terms[:, joint > joint.max() - 3].std(1).max() / 2000**0.5,
    )
    assert loo.elpd == pytest.approx(exact.sum(), abs=0.2)


def test_compare_ranks_fits_and_refuses_different_rows(logit, patients, fit):
    others = {
        "no age": jb.BinaryRegression("died ~ site + bmi"),
        "cloglog": jb.BinaryRegression(logit.model.formula, link="cloglog"),
    }
    fits = {name: model.fit(patients, seed=1) for name, model in others.items()} | {"logit": logit}
    table = jb.compare(fits)
    assert table.index[-1] == table.dic.idxmax() == "no age"
    assert table.elpd_diff["no age"] < -4 * table.se_diff["no age"] < 0
    assert "hazard_ratios" in fits["cloglog"].tables()
    with pytest.raises(jb.InputError, match="different rows"):
        jb.compare({"all": logit, "fewer": logit.model.fit(patients[1:], seed=1)})
    with pytest.raises(jb.InputError, match="no likelihood by row"):
        jb.compare({"graph": fit, "logit": logit})


def test_a_bivariate_fit_has_its_own_title_and_is_compared_only_with_its_kind(logit):
    models = [jb.BivariateLogistic("a + b ~ x", association=text) for text in ("~ x", "~ 1")]
    table = models[0].simulate(2000, seed=1).table
    one, other = (model.fit(table, draws=250, seed=1) for model in models)
    assert logit.title == "Binary regression"
    assert "Bivariate logistic regression" in (page := one.to_html())
    assert "Binary regression" not in page
    assert jb.compare({"one": one, "other": other}).elpd_diff.iloc[0] == 0
    with pytest.raises(jb.InputError, match="different families"):
        jb.compare({"one": one, "logit": logit})
    assert side_by_side({"one": one, "logit": logit}).observations.tolist() == [2000, 3000]


def test_bivariate_predictions_hang_together():
    model = jb.BivariateLogistic("a + b ~ x", association="~ x")
    fit = model.fit(model.simulate(2000, seed=1).table, draws=250, seed=1)
    mean = fit.predict(pd.DataFrame({"x": [-1.0, 2]})).xs("mean", level=1, axis=1)
    np.testing.assert_allclose(mean[["both", "a only", "b only", "neither"]].sum(axis=1), 1)
    np.testing.assert_allclose(mean.a, expit(fit.draws("coef")[:, 0] @ [[1, 1], [-1, 2]]).mean(0))
    np.testing.assert_allclose(mean["a given b"], mean.both / mean.b, rtol=0.01)
    np.testing.assert_allclose(
        mean.odds_ratio, np.exp(fit.draws("association_coef") @ [[1, 1], [-1, 2]]).mean(0)
    )
    assert fit.marginal_effects().index.tolist() == [("a", "x", "per unit"), ("b", "x", "per unit")]


def test_a_new_process_predicts_the_same_with_factors_and_fitted_transforms(patients, tmp_path):
    patients["stage"] = patients.index % 3 + 1
    formula = "died ~ scale(age) * site + poly(bmi, 2) + C(stage, Treatment(2))"
    formula += " + bs(age, df=4):center(bmi)"
    fit = jb.BinaryRegression(formula).fit(patients, seed=1)
    assert "C(stage, Treatment(2))[T.1]" in fit.coords["term"]
    fit.save(tmp_path / "fit.nc")
    rows = patients.query("site == 'west' and stage == 3").head(5)
    rows.to_parquet(tmp_path / "new.parquet")
    script = "import jaxbayes as jb; jb.load('fit.nc').predict('new.parquet').to_parquet('out')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = fit.predict(patients.head(100)).loc[rows.index]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), expected)
    with pytest.raises(jb.InputError, match="'stage' holds 4"):
        fit.predict(rows.assign(stage=4))

    bare = jb.load(tmp_path / "fit.nc")
    bare.report(tmp_path / "report.html")
    with pytest.raises(jb.InputError, match="data=table"):
        bare.loo()
    pd.testing.assert_frame_equal(
        jb.load(tmp_path / "fit.nc", data=patients).marginal_effects(), fit.marginal_effects()
    )


def test_a_model_of_the_intercept_alone_is_reported(patients, tmp_path):
    fit = jb.BinaryRegression("died ~ 1", link="probit").fit(patients, seed=1)
    fit.report(tmp_path / "report.html")
    assert fit.fit_statistics().mcfadden_r2 == pytest.approx(0, abs=1e-5)


def test_a_model_of_the_intercept_alone_has_no_ratio(patients):
    fit = jb.BinaryRegression("died ~ 1").fit(patients, seed=1)
    assert fit.odds_ratios().empty and fit.marginal_effects().empty
    assert "forest" not in fit.plots()


def test_the_findings_name_a_covariate_whatever_it_is_called(patients):
    table = patients.rename(columns={"age": "association_years"})
    fit = jb.BinaryRegression("died ~ association_years").fit(table, seed=1)
    assert "higher risk: association_years." in " ".join(fit.findings())


def test_hazard_ratios_hold_the_truth_of_exponential_survival():
    rng = np.random.default_rng(0)
    exposed = rng.integers(2, size=3000)
    died = rng.exponential(1 / (0.4 * 2.0**exposed)) < 1
    model = jb.BinaryRegression("died ~ exposed", link="cloglog")
    fit = model.fit(pd.DataFrame({"died": died, "exposed": exposed}), seed=1)
    error = np.log(fit.hazard_ratios().hazard_ratio["exposed"] / 2)
    assert abs(error) < 4 * fit.coefficients().sd["exposed"] < 0.3


def test_the_calibration_plot_shows_each_tenth_of_the_people(logit, patients):
    people = pd.DataFrame({"risk": risks(logit, patients).mean(1), "died": patients.died})
    tenths = people.groupby(pd.qcut(people.risk, 10, labels=False)).mean()
    np.testing.assert_allclose(logit.plot_calibration().axes[0].lines[0].get_xydata(), tenths)


def test_predictions_for_other_numbers_of_rows_compile_nothing(logit, patients, compiles):
    whole = logit.predict(patients)
    compiles.clear()
    for rows in (1, 77, 1500):
        np.testing.assert_allclose(logit.predict(patients[:rows]), whole[:rows], rtol=1e-5)
    assert not compiles
