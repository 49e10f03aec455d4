from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import jaxbayes as jb

pytestmark = pytest.mark.long


def test_the_planted_effects_are_found(cohort, cohort_fit):
    true = cohort.truth.coef.to_series()
    assert set(cohort_fit.select().index) == set(true.index[true != 0])
    for name in ("coef", "baseline", "adjust_coef"):
        draws = cohort_fit.draws(name)
        assert (abs(draws.mean(0) - cohort.truth[name].values) <= 4 * draws.std(0)).all()


def test_identical_features_share_their_inclusion_evenly(survival, cohort):
    true = cohort.truth.coef.to_series()
    original, copy = true.idxmax(), true.index[true == 0][-1]
    fit = survival.fit(cohort.table.assign(**{copy: cohort.table[original]}), seed=1)
    inclusion = fit.features().inclusion[[original, copy]]
    assert inclusion.sum() >= 1 and abs(inclusion.diff().iloc[1]) < 4.5 * 2 * 0.025


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_the_tuned_kernel_agrees_with_numpyro(survival, assert_same_posterior):
    model = replace(survival, ordered_baseline=True, penalty_prior=(4, 2))
    table = model.simulate(60, 5, effects=1, seed=2).table
    fits = [model.fit(table, seed=1, draws=1500, sampler=name) for name in model.samplers]
    assert fits[1].run.sampler == "discrete-hmc-gibbs"
    for name in ("coef", "included", "baseline", "adjust_coef", "penalty", "inclusion_rate"):
        assert_same_posterior(*fits, name)
    assert (np.diff(fits[0].draws("baseline")) >= 0).all()


def long_table_glm(table, cuts, censoring):
    """Fit a cloglog GLM to one row for each patient and interval at risk."""
    edges, rows = [0, *cuts], []
    for time, event, age in table[["time", "event", "age"]].to_numpy():
        for interval, (start, end) in enumerate(zip(edges, cuts, strict=False)):
            if time >= end:
                rows.append((interval, age, 0, 1))
            elif time >= start:
                share = {"start": 0, "end": 1, "fraction": (time - start) / (end - start)}
                rows.append((interval, age, event, 1 if event else share[censoring]))
    interval, age, event, share = np.array(rows).T
    design = np.column_stack([np.eye(len(cuts))[interval.astype(int)], age - table.age.mean()])

    def deviance(coef):
        hazard = share * np.exp(design @ coef)
        return hazard[event == 0].sum() - np.log(-np.expm1(-hazard[event == 1])).sum()

    return optimize.minimize(deviance, np.zeros(design.shape[1])).x


@pytest.mark.parametrize("censoring", ["fraction", "end", "start"])
def test_without_features_it_is_a_cloglog_glm_on_the_long_table(survival, censoring):
    model = replace(survival, censoring=censoring)
    table = model.simulate(4000, 0, seed=3).table
    fit = model.fit(table, seed=1)
    draws = np.hstack([fit.draws("baseline"), fit.draws("adjust_coef")])
    # The mean of 400 effective draws, which the mode misses by far less among 4,000 patients.
    assert (
        abs(draws.mean(0) - long_table_glm(table, model.cuts, censoring)) < 4.5 * draws.std(0) / 20
    ).all()
    assert (
        fit.features().empty
        and fit.select().empty
        and set(fit.plots()) == {"forest", "survival", "checks", "traces"}
    )


@pytest.mark.shared
def test_agreement_with_jags(shared, assert_matches_reference, kurtosis):
    table = pd.read_csv(shared / "data/nki70.csv")
    model = jb.DiscreteSurvival(
        features=table.columns[7:],
        cuts=[2, 4, 6, 9],
        inclusion=0.1,
        censoring="start",
        penalty_prior=(0.1, 0.1),
    )
    fit = model.fit(table, seed=1, draws=3000)
    assert_matches_reference(fit.summary(), "nki70", kurtosis=kurtosis(fit))


@pytest.mark.shared
@pytest.mark.slow
def test_the_real_array_converges_alike_from_two_seeds_and_reveals_planted_effects(shared):
    model, table = (
        jb.DiscreteSurvival(cuts=[1, 2, 4, 8]),
        jb.read_table(shared / "data/dlbcl.csv.gz"),
    )
    assert (table.time == 0).sum() == 5
    one, other = (model.fit(table, seed=seed).features().inclusion for seed in (1, 2))
    assert len(one) == 7399 and (one - other).abs().max() < 0.1
    planted, truth = model.simulate(features=table, effects=3, size=1, seed=1)
    found = model.fit(planted, seed=1).select().index
    assert set(found) == set(truth.feature.values[truth.included > 0])


@pytest.mark.shared
def test_a_falling_hazard_and_an_interval_without_events_follow_the_data(shared):
    table = pd.read_csv(shared / "data/veteran.csv")
    model = jb.DiscreteSurvival(cuts=[30, 60, 90, 500, 550], features=[], censoring="end")
    hazard = model.fit(table, seed=1).baseline()
    at_risk = [(table.time >= start).sum() for start in [0, *model.cuts[:-1]]]
    life_table = (
        np.histogram(table.time[table.event == 1], [0, *np.array(model.cuts) - 0.5])[0] / at_risk
    )
    assert life_table[-1] == 0 and hazard["mean"][1] > hazard["mean"][2] > hazard["mean"][3]
    assert (abs(hazard["mean"] - life_table) < hazard.sd).all()
