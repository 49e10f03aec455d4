import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxbayes as jb
from jaxbayes.models.survival import assessment


def odds(chance):
    return chance / (1 - chance)


def test_the_three_bayes_factors_follow_their_definitions(cohort_fit):
    coef, penalty = (
        cohort_fit.draws("coef").astype(float),
        cohort_fit.draws("penalty").astype(float),
    )
    table, included = cohort_fit.features(), coef != 0
    rate, large = 1 / (1 + 200 / 10), (2 / 2.1) ** 8
    beyond = np.where(included, abs(coef) > 0.1, np.exp(-0.1 * penalty)[:, None]).mean(0)
    free = ~table.bound.to_numpy()
    for name, posterior, prior in (
        ("bayes_factor", included.mean(0), rate),
        ("bayes_factor_beta", beyond, large),
        ("bayes_factor_coef", (abs(coef) > 0.1).mean(0), rate * large),
    ):
        np.testing.assert_allclose(table[name][free], odds(posterior[free]) / odds(prior), 1e-5)
    assert free.sum() > 100 and table.bound[table.inclusion == 1].all()
    assert table.bayes_factor.max() == pytest.approx(len(coef) / odds(rate))
    summary = cohort_fit.summary().filter(regex=r"^coef\[", axis=0)
    for figure in ("mean", "sd", "hdi_low", "hdi_high"):
        np.testing.assert_allclose(table[figure], summary[figure], atol=1e-6)


def test_each_rule_selects_by_its_threshold_and_reports_its_false_share(cohort_fit):
    table = cohort_fit.features()
    chosen = cohort_fit.select("bayes_factor", 1)
    assert set(chosen.index) == set(table.index[table.bayes_factor > 1])
    assert chosen.attrs["expected_fdr"] == pytest.approx(1 - chosen.inclusion.mean())
    controlled = cohort_fit.select("fdr", 0.3)
    assert (
        controlled.expected_fdr.iloc[-1]
        <= 0.3
        < 1 - table.inclusion.nlargest(len(controlled) + 1).mean()
    )
    assert set(cohort_fit.select("interval").index) <= set(cohort_fit.select().index)
    with pytest.raises(jb.InputError, match="Did you mean 'fdr'"):
        cohort_fit.select("FDR")


def test_survival_curves_follow_from_the_draws_after_loading(cohort, cohort_fit, tmp_path):
    cohort_fit.save(tmp_path / "fit.nc")
    fit, table = jb.load(tmp_path / "fit.nc"), cohort.table
    found = fit.predict(table.tail(3).drop(columns=["time", "event"]).iloc[:, ::-1]).loc[300]
    chosen, genes = fit.spread_draws(2000), table.filter(regex=r"^g\d")
    risk = fit.draws("coef") @ ((genes - genes.mean()) / genes.std()).iloc[-1].to_numpy()
    risk += fit.draws("adjust_coef")[:, 0] * (table.age.iloc[-1] - table.age.mean())
    hazard = 1 - np.exp(-np.exp(fit.draws("baseline") + risk[:, None]))[chosen]
    np.testing.assert_allclose(found.hazard, hazard.mean(0), 1e-5)
    np.testing.assert_allclose(found.survival, (1 - hazard).cumprod(1).mean(0), 1e-5)
    assert (found.survival_low < found.survival).all() and found.time.tolist() == [*fit.model.cuts]
    lacking = fit.predict(table.head(2).assign(age=[np.nan, 1]))
    assert lacking.loc[1].hazard.isna().all() and lacking.loc[2].notna().all(axis=None)


@given(st.integers(0, 1000), st.integers(2, 40))
def test_concordance_counts_every_comparable_pair(seed, size):
    rng = np.random.default_rng(seed)
    time, risk = rng.integers(0, 6, (2, size)) * 1.0
    event = rng.random(size) < 0.6
    time[0], event[0] = -1, True
    scores = [
        (1 + np.sign(risk[i] - risk[j])) / 2
        for i, j in itertools.permutations(range(size), 2)
        if event[i] and (time[i] < time[j] or (time[i] == time[j] and not event[j]))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assessment, "BLOCK", 7)
        assert assessment.concordance(time, event, risk) == pytest.approx(np.mean(scores))


def test_the_brier_score_is_that_of_the_uncensored_outcomes():
    rng, ends = np.random.default_rng(0), np.array([0.5, 1.5, 90])
    rate = rng.lognormal(0, 1, 50_000)
    death, censoring = rng.exponential(1 / rate), rng.uniform(0, 3, len(rate))
    survival, time, event = (
        np.exp(-np.outer(rate, ends)),
        np.minimum(death, censoring),
        death < censoring,
    )
    found = assessment.brier(time, event, survival, ends, False)
    errors = ((death[:, None] >= ends) - survival) ** 2
    assert (abs(found - errors.mean(0))[:2] < 4.5 * stats.sem(errors)[:2]).all() and np.isnan(
        found[2]
    )
    curve = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
    np.testing.assert_allclose(assessment.kaplan_meier(time, event)[1][1:], curve.probabilities)


def test_scores_on_patients_beat_chance(cohort, cohort_fit):
    assert cohort_fit.concordance(cohort.table) > 0.72
    assert (cohort_fit.brier(cohort.table) < 0.2).all()
    unrelated = cohort.table.assign(**cohort.table[["time", "event"]][::-1].reset_index(drop=True))
    assert abs(cohort_fit.concordance(unrelated) - 0.5) < 0.1


@pytest.mark.shared
@pytest.mark.slow
def test_the_aml_model_ranks_held_out_patients_above_chance(shared):
    fit = jb.DiscreteSurvival(cuts=[0.5, 1, 2, 5]).fit(shared / "data/aml_train.csv", seed=1)
    assert fit.concordance(pd.read_csv(shared / "data/aml_test.csv")) > 0.5


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_agrees_with_arviz_and_prefers_the_model_with_the_features(
    survival, cohort, cohort_fit
):
    import arviz as az

    data, chosen = survival.numpyro_data(cohort.table), cohort_fit.spread_draws(2000)
    risk = cohort_fit.draws("coef") @ data.features + np.outer(
        cohort_fit.draws("adjust_coef"), cohort.table.age - cohort.table.age.mean()
    )
    hazard = np.exp(cohort_fit.draws("baseline")[..., None] + risk[:, None])[chosen]
    terms = (data.event * np.log(-np.expm1(-hazard)) - data.survived * hazard).sum(1)
    tree = az.from_dict(
        {"posterior": {"x": terms[None, :, 0]}, "log_likelihood": {"y": terms[None]}}
    )
    assert cohort_fit.loo().elpd == pytest.approx(az.loo(tree, reff=1).elpd, abs=0.05)
    noise = survival.fit(
        cohort.table.assign(**cohort.table.filter(regex=r"^g\d")[::-1].reset_index(drop=True)),
        seed=1,
    )
    compared = jb.compare({"noise": noise, "genes": cohort_fit})
    assert (
        compared.index[0] == "genes"
        and compared.elpd_diff["noise"] < -4 * compared.se_diff["noise"]
    )
