"""The defaults, under recoding, with planted effects, and on tables unlike `simulate`'s."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb
from jaxbayes.models.var.prediction import DRAWS
from jaxbayes_kernels import following

pytestmark = [pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning"), pytest.mark.long]

SERIES = ["y1", "y2", "y3"]
FIGURES = ["mean", "sd", "low", "high"]
# The standard errors of those figures from independent normal draws, in sds.
ERRORS = np.array([1, 0.71, 2.7, 2.7]) / DRAWS**0.5
WITHIN_KG, BETWEEN_KG = 0.5, 15


def assert_same_forecasts(one, other):
    gap = abs(one[FIGURES].to_numpy() - other[FIGURES].to_numpy()) / other[["sd"]].to_numpy()
    assert (gap < 4.5 * 2**0.5 * ERRORS).all(), gap.max(0)


def assert_near(draws, truth):
    assert (abs(draws.mean(0) - truth) < 4 * draws.std(0)).all()


def without_means(diaries):
    table = diaries.table.copy()
    table[SERIES] -= diaries.truth.subject_mean.to_numpy()[table.subject - 1]
    return table


def strangers(table):
    return table.assign(subject=table.subject + 100)


@pytest.fixture(scope="module")
def weighed(diaries):
    """The first series is body weight."""
    table = without_means(diaries)
    own = diaries.truth.subject_mean.to_numpy()[table.subject - 1, 0]
    return table.assign(y1=75 + BETWEEN_KG * own + WITHIN_KG * table.y1)


@pytest.mark.parametrize("standardize", [True, False])
def test_units_origins_labels_and_orders_do_not_matter(
    var, diaries, diary_fit, with_future, assert_same_posterior, standardize
):
    origin, unit = np.array([300, -5, 0]), np.array([0.1, 1e4, 1e-3])

    def recoded(table):
        table = table.assign(
            subject="p" + table.subject.astype(str),
            time=7 * table.time + 1000,
            weekend=2020 - 0.01 * table.weekend,
        )
        table[SERIES] = origin + unit * table[SERIES]
        return table.sample(frac=1, random_state=0)

    model = replace(var, standardize=standardize)
    fit = model.fit(recoded(diaries.table), seed=2, draws=500)
    history = with_future(diaries.table, 1)
    expected = diary_fit.predict(history)
    found = fit.predict(recoded(history)).rename(lambda name: int(name[1:]), level="subject")
    found = found.sort_index()[FIGURES].sub(np.outer(np.tile(origin, 40), [1, 0, 1, 1]))
    assert_same_forecasts(found.div(np.tile(unit, 40), axis=0), expected)
    for name in ("coef", "coef_sd", "noise_cov", "mean", "mean_cov") * standardize:
        assert_same_posterior(fit, diary_fit, name)


def test_the_coding_of_covariates_does_not_move_their_prior(diaries):
    table = diaries.table.query("subject <= 6").assign(
        shift=lambda t: np.array(["day", "late", "night"])[t.index % 7 // 3]
    )

    def prior_covariance(table):
        """Of the covariates' effects on all entries, over `location_sd` squared."""
        model = jb.HierarchicalVAR(series=SERIES, covariates="~ shift * year")
        columns = np.hstack(model.numpyro_data(table).diary.covariates)
        return columns.T @ columns

    plain = prior_covariance(table.assign(year=table.time))
    recoded = table.assign(year=2000 + table.time / 12, shift=table["shift"].replace("day", "x"))
    np.testing.assert_allclose(prior_covariance(recoded), plain, atol=1e-4)
    assert 1 < np.trace(plain) / len(table) < 5, "five slopes, each of variance 1 at most"


def test_only_the_bare_model_needs_series_near_the_standard_scale(var, weighed):
    assert not replace(var, standardize=False).prepare(weighed).cautions
    bare = replace(var, standardize=False, subject_means=False)
    assert "priors assume means near 0" in bare.prepare(weighed).cautions[0]


def test_a_series_that_is_all_trend_is_refused(var, diaries):
    with pytest.raises(jb.InputError, match="'y1' does not change within people, but for its"):
        replace(var, series=["y1", "y2"], detrend=True).prepare(
            diaries.table.assign(y1=diaries.table.time / 3)
        )


def test_body_weight_has_its_own_noise_effects_and_forecasts(
    var, diaries, diary_fit, weighed, with_future
):
    fit = var.fit(weighed, seed=1, draws=500)
    sds = weighed[SERIES].std().to_numpy() / [WITHIN_KG, 1, 1]
    assert_near(fit.draws("noise_cov") * np.outer(sds, sds), diaries.truth.noise_cov.values)
    assert_near(fit.draws("coef") * sds[:, None] / sds, diaries.truth.coef.values)
    assert_near(fit.draws("covariate_coef") * sds[:, None], diaries.truth.covariate_coef.values)
    assert "sd within people" in fit.methods()

    history = with_future(weighed.query("subject <= 8"), 1)
    known = fit.predict(history)
    assert_same_forecasts(fit.predict(strangers(history)), known)
    usual = diary_fit.predict(with_future(diaries.table.query("subject <= 8"), 1))
    ratio = (known.sd / usual.sd).xs("y1", level="series")
    np.testing.assert_allclose(ratio, WITHIN_KG, 4.5 * 2**0.5 * ERRORS[1])

    # Someone who never weighed themselves could be anyone.
    unweighed = fit.predict(strangers(history).assign(y1=np.nan)).xs("y1", level="series")
    precision = np.linalg.inv(fit.draws("mean_cov").astype(float))[:, 0, 0]
    least = np.mean(1 / precision) ** 0.5 * weighed.y1.std()
    assert (unweighed.sd > least * (1 - 4.5 * ERRORS[1])).all() and least > BETWEEN_KG / 2


def test_people_who_share_their_means_are_not_said_to_differ(var, diaries):
    fit = var.fit(without_means(diaries), seed=1)
    assert fit.converged
    # A fixed inverse Wishart keeps these variances above about 1 / people.
    variances = np.diagonal(fit.draws("mean_cov"), 0, 1, 2)
    assert (np.quantile(variances, 0.025, axis=0) < 0.1 / 40).all()
    links = fit.network("between")
    assert ((links.hdi_low < 0) & (links.hdi_high > 0)).all()


@pytest.mark.slow
def test_a_fitted_person_who_never_recorded_a_series_could_be_anyone(weighed):
    table = weighed.assign(y1=weighed.y1.mask(weighed.subject == 1))
    fit = jb.HierarchicalVAR(series=SERIES).fit(table, seed=1, draws=500)
    own = fit.idata["subject_posterior"]["subject_mean"].to_numpy()[:, :, 0, 0]
    least = np.mean(1 / np.linalg.inv(fit.draws("mean_cov").astype(float))[:, 0, 0]) ** 0.5
    assert (own.std(1) > least * (1 - 4.5 / (2 * 250) ** 0.5)).all()


@pytest.mark.slow
def test_body_weight_is_backtested_and_given_its_order(weighed):
    model = jb.HierarchicalVAR(series=["y1"])
    table = model.simulate(40, 30, coef=[[0.3]], seed=3).table
    own = table.groupby("subject").y1.transform("mean")
    table["y1"] = 75 + BETWEEN_KG * own + WITHIN_KG * table.y1
    scores = model.backtest(table, 3, seed=1, draws=500).loc["y1", 1]
    assert scores.width == pytest.approx(2 * 1.96 * WITHIN_KG, 4 / (2 * 40 * 26) ** 0.5 + 1 / 26)
    assert scores.coverage >= stats.binom.ppf(1e-4, 40, 0.95) / 40
    orders = model.choose_lags(table, (1, 2), 3, seed=1, draws=500)
    # A needless lag costs 2, and gains a chi-square on one degree of freedom.
    assert abs(orders.aic[2] - orders.aic[1]) < stats.chi2.isf(1e-4, 1)


@pytest.mark.slow
def test_forecasts_for_new_people_are_those_of_a_long_run(monkeypatch):
    """The series are persistent and alike, and the people are far out, or come back from a gap."""
    model = jb.HierarchicalVAR()
    table = model.simulate(40, 40, coef=0.9 * np.eye(3), coef_sd=0.01, seed=1).table
    table[SERIES] = table[SERIES].to_numpy() @ (1.5 + np.eye(3))
    fit = model.fit(table, seed=1, draws=1000)
    history = strangers(table.query("subject <= 14 or (subject <= 16 and time == 1)"))
    history.loc[history.subject.between(113, 114), SERIES] += 3 * table[SERIES].std()
    away = history.subject <= 112
    history.loc[away & (history.time > 3), ["y1", "y2"]] = np.nan
    history.loc[away & history.time.between(4, 39), "y3"] = np.nan
    found = fit.predict(history)
    monkeypatch.setattr(following, "sweeps_a_draw", lambda *needs: 600)
    expected = fit.predict(history)
    assert_same_forecasts(found, expected)
    scores = ((found["mean"] - expected["mean"]) / expected.sd).loc[:112, 1, "y1"] / ERRORS[0]
    assert (scores**2).sum() / 2 < stats.chi2.isf(1e-3, 12)


@pytest.mark.shared
@pytest.mark.slow
def test_effects_planted_in_real_diaries_are_found_and_permuted_columns_are_not(shared):
    rng = np.random.default_rng(0)
    table = pd.read_csv(shared / "data/rowland2020.csv.gz").query("subject <= 50")
    answered = table.sad.notna()
    table = table.assign(
        cause=rng.choice(table.sad.dropna(), len(table)),
        flag=1.0 * (rng.random(len(table)) < 0.3),
        permuted=rng.permutation(table.beep),
    )
    table["happy"] += 0.15 * (table.cause - table.cause.mean()).shift() + 4 * table.flag
    model = jb.HierarchicalVAR(
        series=["happy", "relaxed", "cause"],
        time="beep",
        within="day",
        covariates="~ flag + permuted",
        standardize=False,
    )
    fit = model.fit(table.assign(cause=table.cause.where(answered)), seed=1)
    assert fit.converged
    coef, slopes = fit.draws("coef")[:, 0], fit.draws("covariate_coef")
    assert_near(coef[:, :, 2], [0.15, 0, 0])
    assert_near(coef[:, 2], 0)
    assert_near(slopes, [[4, 0], [0, 0], [0, 0]])
    assert coef[:, 0, 2].std() < 0.15 / 8 and slopes[:, 0, 0].std() < 4 / 6


COEF = np.array([[0.3, 0.15, 0], [0, 0.4, -0.1], [0.04, 0, 0.2]])
NOISE = 0.3 + 0.7 * np.eye(3)
BETWEEN = np.array([[1, 0.6, 0.2], [0.6, 1, 0], [0.2, 0, 1]])
SLOPES = np.array([0.4, 0, 0])


def partial_correlations(covariance):
    precision = np.linalg.inv(covariance)
    sds = np.diag(precision) ** 0.5
    return (-precision / np.outer(sds, sds))[np.triu_indices(3, 1)]


def shares_covered(people, between, spread, step, seed):
    """Fit diaries of 4 to 60 days, whose effects vary uniformly, rounded to `step`."""
    rng, days = np.random.default_rng(seed), np.resize([4, 8, 15, 30, 60, 20], people)
    own = COEF + spread * 3**0.5 * rng.uniform(-1, 1, (people, 3, 3))
    mean_cov = BETWEEN * np.outer(between, between)
    flag = 1.0 * (rng.random((people, 90)) < 0.3)
    values = rng.multivariate_normal(np.zeros(3), NOISE, flag.shape)
    values += (flag[..., None] - 0.3) * SLOPES
    for day in range(1, 90):
        values[:, day] += (own @ values[:, day - 1, :, None])[..., 0]
    values += rng.multivariate_normal(np.zeros(3), mean_cov, (people, 1))
    subject, time = np.indices(flag.shape).reshape(2, -1)
    table = pd.DataFrame((values.reshape(-1, 3) / step).round() * step, columns=SERIES)
    table = table.assign(subject=subject, time=time - 29, flag=flag.ravel())
    table = table[table.time.between(0, days[subject])]
    last = table.time == days[table.subject]
    actual = table.loc[last, SERIES].to_numpy()
    table.loc[last, SERIES] = np.nan

    fit = jb.HierarchicalVAR(covariates="~ flag", standardize=False).fit(table, seed=1, draws=400)
    summary, pairs, ends = fit.summary(), np.triu_indices(3), ["hdi_low", "hdi_high"]
    rounded = NOISE + step**2 / 12 * np.eye(3)
    checks = {
        "effects": (fit.effects()[ends], COEF),
        "spread": (fit.effects()[["spread_low", "spread_high"]], spread),
        "subject_effects": (fit.subject_effects()[ends], own),
        "coefficients": (fit.coefficients()[ends], SLOPES),
        "noise_cov": (summary.filter(like="noise_cov", axis=0)[ends], rounded[pairs]),
        "mean": (summary.filter(like="mean[", axis=0)[ends], 0),
        "mean_cov": (summary.filter(like="mean_cov", axis=0)[ends], mean_cov[pairs]),
        "contemporaneous": (fit.network("contemporaneous")[ends], partial_correlations(rounded)),
        "between": (fit.network("between")[ends], partial_correlations(BETWEEN)),
        "forecasts": (fit.predict(table)[["low", "high"]], actual),
    }
    return {
        name: pd.Series(np.ravel(truth) + np.zeros(len(limits)))
        .between(*limits.to_numpy().T)
        .mean()
        for name, (limits, truth) in checks.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("people", "between", "spread", "step"),
    [
        (6, [1, 1, 1], 0.1, 1e-6),
        (36, [30, 0.05, 1], 0.02, 1e-6),
        (36, [0.05, 0.05, 0.2], 0.1, 1e-6),
        (36, [1, 1, 1], 0.1, 1),
    ],
    ids=["few people", "huge and tiny variances", "alike people", "whole-number ratings"],
)
def test_every_interval_covers(people, between, spread, step):
    shares = pd.DataFrame(shares_covered(people, between, spread, step, seed) for seed in range(25))
    # The manual's limit: short diaries leave the spread to its prior, and people overshrunk.
    promised = np.where(shares.columns == "subject_effects", 0.9, 0.95)
    # Intervals of one table are not independent, so the error comes from the tables.
    assert (shares.mean() >= promised - 3.5 * shares.sem()).all(), shares.mean()
