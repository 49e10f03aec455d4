"""What an exact sampler does not ensure: that the default fit answers the question asked."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxbayes as jb

pytestmark = [pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning"), pytest.mark.long]
ENDS = ["hdi_low", "hdi_high"]


@pytest.fixture(scope="module")
def nhanes(shared):
    columns = ["depressed", "little_interest", "age", "male", "bmi", "race", "sleep_trouble"]
    return pd.read_csv(shared / "data/nhanes_depression.csv")[columns].dropna(ignore_index=True)


def trial(rng, rows):
    """Make heaped, skewed and badly scaled covariates, and a small site."""
    return pd.DataFrame(
        {
            "year": rng.integers(2010, 2021, rows),
            "treated": rng.integers(0, 2, rows),
            "cost": 1e6 * rng.lognormal(0, 1, rows).round(1),
            "dose": 1e-6 * rng.choice([0, 1, 5], rows, p=[0.7, 0.2, 0.1]),
            "site": rng.choice(["city", "island", "town"], rows, p=[0.75, 0.05, 0.2]),
        }
    )


def true_logit(table):
    return (
        -0.8
        + table.treated * (0.3 + 0.1 * (table.year - 2015))
        + 2e-7 * table.cost
        - 1e5 * table.dose
        + table.site.map({"city": 0, "island": 0.8, "town": -0.4})
    )


FORMULA = "treated * year + cost + dose + site"


@pytest.mark.parametrize("outcomes", ["a", "a + b"])
def test_recoding_changes_no_prediction(outcomes, assert_same_posterior):
    rng = np.random.default_rng(0)
    table = trial(rng, 120)
    table["a"], table["b"] = rng.random((2, 120)) < expit(true_logit(table).to_numpy())
    recoded = table.assign(
        year=12 * (table.year - 2015),
        treated=table.treated.map({0: "usual", 1: "new"}),
        cost=table.cost / 1e6 - 3,
        site=table.site.replace("city", "urban"),
    )
    model = jb.BinaryRegression(f"a ~ {FORMULA}")
    if outcomes != "a":
        model = jb.BivariateLogistic(f"{outcomes} ~ {FORMULA}", association="~ treated + year")
    fits = model.fit(table, draws=2000, seed=1), model.fit(recoded[::-1], draws=2000, seed=2)

    def predictors(rows):
        def of(fit):
            matrices = [design.all_rows(rows[:12]) for design in fit.facts.designs]
            draws = fit.coefficient_draws(10**9)
            return np.hstack([draws[0] @ matrices[0].T, draws[-1] @ matrices[-1].T])

        return of

    assert_same_posterior(*fits, predictors(table), predictors(recoded))


@pytest.mark.shared
def test_an_interaction_planted_in_a_real_table_is_found_and_a_permuted_column_is_not(nhanes):
    rng = np.random.default_rng(0)
    table = nhanes.assign(year=rng.integers(2005, 2026, len(nhanes)))
    # Assigning the treatment by the real outcome gives it this log odds ratio.
    effect = 0.3 + 0.1 * (table.year - 2015)
    table["treated"] = rng.random(len(table)) < expit((table.depressed - 0.5) * effect)
    table["permuted"] = rng.permutation(table.sleep_trouble)
    model = jb.BinaryRegression("depressed ~ treated * year + male + sleep_trouble + permuted")
    fit = model.fit(table, seed=1)
    found = fit.coefficients().loc[["treated:year", "permuted"]]
    assert fit.converged and (found.sd < [0.01, 0.07]).all()
    assert (abs(found["mean"] - [0.1, 0]) < 3.5 * found.sd).all()


@pytest.mark.parametrize(
    ("formula", "rare"), [("y ~ site", {"site": "island"}), ("y ~ site * male", {"male": 1})]
)
def test_ten_people_without_an_event_may_well_have_the_usual_risk(formula, rare):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "y": rng.random(5000) < 0.1,
            "site": rng.choice(["city", "town"], 5000),
            "male": rng.integers(0, 2, 5000),
        }
    )
    table.loc[table.site == "town", "male"] = 0
    few = pd.DataFrame({"y": False, "site": "town", "male": 0} | rare, range(10))
    fit = jb.BinaryRegression(formula).fit(pd.concat([table, few]), draws=4000, seed=1)
    # Their log odds, less everyone's, has a prior sd of 2.5.
    logit = np.linspace(-20, 5, 25_001)
    density = np.exp(-(((logit + 2.2) / 2.5) ** 2) / 2) * expit(-logit) ** 10
    upper = expit(logit[np.searchsorted(density.cumsum() / density.sum(), 0.95)])
    assert 0.1 < upper < 0.15
    assert fit.predict(few).hdi_high[0] == pytest.approx(upper, abs=0.02)


def test_every_interval_covers_on_awkward_tables(assert_covers):
    rng, tables = np.random.default_rng(0), []
    model = jb.BinaryRegression(f"y ~ {FORMULA}")
    coef = [-0.8, 0.3 - 201.5, 0, 2e-7, -1e5, 0.8, -0.4, 0.1]
    for seed in range(60):
        table = trial(rng, 500)
        risk = expit(true_logit(table))
        fit = model.fit(table.assign(y=rng.random(500) < risk), draws=250, seed=seed)

        def average(table=table, **values):
            return expit(true_logit(table.assign(**values))).mean()

        slope = (risk * (1 - risk)).mean()
        effects = [
            average(treated=1) - average(treated=0),
            (0.1 * table.treated * risk * (1 - risk)).mean(),
            2e-7 * slope,
            -1e5 * slope,
            *(average(site=site) - average(site="city") for site in ("island", "town")),
        ]
        parts = [
            fit.coefficients().assign(truth=coef),
            fit.marginal_effects().assign(truth=effects).droplevel(1).add_prefix("effect ", axis=0),
            fit.predict(table.head(3)).assign(truth=risk.head(3)),
        ]
        tables.append(pd.concat(parts))
    assert_covers(tables)


@pytest.mark.slow
def test_the_intervals_of_two_outcomes_cover_on_awkward_tables(assert_covers):
    rng, tables = np.random.default_rng(0), []
    model = jb.BivariateLogistic(f"a + b ~ {FORMULA}")
    for seed in range(150):
        table = trial(rng, 500)
        first, second, ratio = expit(true_logit(table).to_numpy()), 0.15, 4
        total = 1 + (first + second) * (ratio - 1)
        both = (total - np.sqrt(total**2 - 4 * ratio * (ratio - 1) * first * second)) / 6
        cells = np.column_stack([both, first - both, second - both, 1 - first - second + both])
        drawn = rng.multinomial(1, cells)
        table["a"], table["b"] = drawn[:, 0] + drawn[:, 1], drawn[:, 0] + drawn[:, 2]
        truth = {
            "a": first[0],
            "b": second,
            "both": both[0],
            "neither": cells[0, 3],
            "a given b": both[0] / second,
            "b given no a": cells[0, 2] / (1 - first[0]),
            "odds_ratio": ratio,
        }
        found = model.fit(table, draws=250, seed=seed).predict(table.head(1)).iloc[0].unstack()
        tables.append(found.loc[list(truth)].assign(truth=list(truth.values())))
    assert_covers(tables)


@pytest.mark.shared
@pytest.mark.parametrize(
    "case",
    [
        "separated",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("20,000 rows", "rare level")),
    ],
)
def test_interval_ends_hardly_depend_on_the_seed(shared, nhanes, case):
    formula = "depressed ~ age + male + bmi + race"
    formula, table = {
        "separated": ("HG ~ NV + PI + EH", pd.read_csv(shared / "data/endometrial.csv")),
        "20,000 rows": (formula, nhanes.sample(20_000, replace=True, random_state=0)),
        "rare level": (
            formula,
            nhanes.assign(
                race=nhanes.race.mask((nhanes.depressed == 0) & (nhanes.index < 20), "Rare")
            ),
        ),
    }[case]
    found = [jb.BinaryRegression(formula).fit(table, seed=seed).coefficients() for seed in range(6)]
    ends = np.array([each[ENDS].div(found[0].sd, axis=0) for each in found])
    assert ends.std(0, ddof=1).max() < 0.05


def test_the_marginal_effect_of_a_step_is_the_difference_across_it(patients):
    fit = jb.BinaryRegression("died ~ I(age > 65)").fit(patients, draws=1000, seed=1)
    young, old = patients.died.groupby(patients.age > 65).mean()
    found = fit.marginal_effects().loc["age", "age > 65 vs age <= 65"]
    assert abs(found["mean"] - (old - young)) < 0.1 * found.sd


@pytest.mark.parametrize("terms", ["age + I(age > 65)", "age + I(age > 65.5)", "sqrt(age - 30)"])
def test_a_jump_or_a_root_does_not_swamp_a_slope(patients, terms):
    fit = jb.BinaryRegression(f"died ~ {terms}").fit(patients, draws=1000, seed=1)
    ends = fit.predict(pd.DataFrame({"age": [30, 79]}))["mean"]
    # Ages are even, so their average slope is about that from end to end.
    found = fit.marginal_effects().iloc[0]
    assert abs(found["mean"] - ends.diff()[1] / 49) < found.sd


def test_an_association_that_differs_between_groups_fails_the_check():
    rng = np.random.default_rng(0)
    x, a = rng.integers(0, 2, (2, 3000))
    table = pd.DataFrame({"x": x, "a": a, "b": a ^ x ^ (rng.random(3000) < 0.3)})
    fits = [
        jb.BivariateLogistic("a + b ~ x", association=text).fit(table, draws=250, seed=1)
        for text in ("~ 1", "~ x")
    ]
    assert [fit.model_check.suits for fit in fits] == [False, True]
