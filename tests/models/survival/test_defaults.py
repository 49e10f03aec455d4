"""What an exact sampler does not ensure: that the default fit answers the question asked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb

CLINICAL = ["age", "bili", "albumin", "protime", "edema", "stage", "ast", "ascites"]
CUTS = [0.1, 0.3, 0.6, 1]
MODEL = jb.DiscreteSurvival(cuts=CUTS, adjust="~ treated * year + site")

pytestmark = pytest.mark.long


def awkward_cohort(rng, rows=400):
    """Make few features, skewed, rare and badly scaled, and a hazard that falls by steps."""
    table = pd.DataFrame(
        {
            "treated": rng.integers(0, 2, rows),
            "year": rng.integers(2010, 2021, rows),
            "site": rng.choice(["city", "island"], rows, p=[0.92, 0.08]),
            "marker": 1e6 * rng.lognormal(0, 0.5, rows),
            "mutation": 1.0 * (rng.random(rows) < 0.1),
            "heaped": 1e-6 * rng.poisson(0.5, rows),
        }
    )
    features = table[["marker", "mutation", "heaped"]]
    risk = (
        table.treated * (0.1 * (table.year - 2015) - 0.3)
        + 0.5 * (table.site == "island")
        + (features - features.mean()) / features.std() @ [0.5, 0.4, 0]
    )
    risk -= risk.mean()
    hazards = np.array([0.25, 0.25, 0.2, 0.15])
    death = np.interp(rng.exponential(np.exp(-risk)), [0, *hazards.cumsum(), 99], [0, *CUTS, 99])
    censoring = rng.choice([*CUTS, 2], rows, p=[0.1, 0.1, 0.1, 0.1, 0.6])
    return table.assign(time=np.minimum(death, censoring), event=death < censoring), risk, hazards


def test_recoding_changes_no_answer(assert_same_posterior):
    table = awkward_cohort(np.random.default_rng(0))[0]
    recoded = table.assign(
        time=table.time * 8,
        treated=table.treated.map({0: "usual", 1: "new"}),
        year=table.year - 2015,
        site=table.site.replace("city", "urban"),
        marker=table.marker / 1e6 + 7,
        heaped=table.heaped * 1e6,
    )
    fits = (
        MODEL.fit(table, draws=1000, seed=1),
        replace(MODEL, cuts=np.multiply(CUTS, 8)).fit(recoded[::-1], draws=1000, seed=2),
    )
    for name in ("coef", "baseline", "penalty", "log_lik"):
        assert_same_posterior(*fits, name)

    def adjustment(rows):
        return lambda fit: (
            fit.draws("adjust_coef")
            @ (fit.facts.design.all_rows(rows[:12])[:, 1:] - fit.facts.adjust_means).T
        )

    assert_same_posterior(*fits, adjustment(table), adjustment(recoded))


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_every_interval_covers_on_awkward_tables(assert_covers):
    rng, tables = np.random.default_rng(0), []
    for seed in range(60):
        table, risk, hazards = awkward_cohort(rng)
        fit = MODEL.fit(table, chains=4, warmup=60, draws=100, seed=seed)
        first = fit.predict(table.head(1)).iloc[-1]
        last = hazards * np.exp(risk[0])
        predicted = [
            (first.hazard_low, first.hazard_high, -np.expm1(-last[-1])),
            (first.survival_low, first.survival_high, np.exp(-last.sum())),
        ]
        parts = [
            fit.coefficients().assign(truth=[-0.3 - 201.5, 0, 0.5, 0.1]),
            fit.features().assign(truth=[0.5, 0.4, 0]).head(2),
            fit.baseline().assign(truth=-np.expm1(-hazards)),
            pd.DataFrame(predicted, ["hazard", "survival"], ["hdi_low", "hdi_high", "truth"]),
        ]
        tables.append(pd.concat(parts))
    assert_covers(tables)


@pytest.mark.shared
def test_effects_planted_in_real_times_are_found_and_permuted_columns_are_not(shared):
    rng, real = np.random.default_rng(0), pd.read_csv(shared / "data/rotterdam.csv")
    real = real.sort_values("dtime", ignore_index=True)
    table = real[["age", "nodes", "pgr", "er", "grade", "year", "chemo"]].apply(rng.permutation)
    risk = 0.3 * (table.age - table.age.mean()) / table.age.std()
    risk += 0.1 * table.chemo * (table.year - 1988)
    # On the scale of the cumulative hazard, dividing a time multiplies its hazard.
    cumulative = (real.death / np.arange(len(real), 0, -1)).cumsum()
    table = table.assign(time=cumulative / np.exp(risk), event=real.death)
    fit = jb.DiscreteSurvival(cuts=[0.1, 0.2, 0.4, 0.7], adjust="~ chemo * year").fit(table, seed=1)
    assert fit.converged and fit.select("interval").index.tolist() == ["age"]
    assert fit.features().inclusion.drop("age").median() < 1 / 11
    for found, truth in ((fit.features().loc["age"], 0.3), (fit.coefficients().iloc[-1], 0.1)):
        assert abs(found["mean"] - truth) < 3.5 * found.sd < truth


@pytest.mark.shared
def test_noise_beside_clinical_columns_is_seldom_selected(shared):
    rng, pbc = np.random.default_rng(0), pd.read_csv(shared / "data/pbc.csv")
    model = jb.DiscreteSurvival(event="status", event_value=2, cuts=[700, 1400, 2100, 3000])
    noise, selected = ["n1", "n2", "n3", "n4"], []
    for seed in range(20):
        table = pbc[["time", "status", *CLINICAL]].copy()
        table[noise] = rng.normal(size=(len(pbc), 4))
        chosen = model.fit(table, seed=seed).select().index
        assert {"bili", "albumin", "stage"} <= set(chosen)
        selected += [name in chosen for name in noise]
    assert np.mean(selected) < 0.1


@pytest.mark.shared
@pytest.mark.slow
def test_a_small_cohort_with_a_whole_array_converges(shared):
    model = jb.DiscreteSurvival(
        id="id", event="relapse", cuts=[120, 280, 490, 1200], adjust="~ age + sex"
    )
    fit = model.fit(shared / "data/all.csv.gz", seed=1)
    assert fit.converged and fit.timing.sweeps < 10_000


def test_an_interval_that_nobody_reaches_is_named():
    table = awkward_cohort(np.random.default_rng(0))[0]
    [caution] = replace(MODEL, cuts=[1, 500, 600]).prepare(table).cautions
    assert "Nobody is followed in interval 3," in caution
