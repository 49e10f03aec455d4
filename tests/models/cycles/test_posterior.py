import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb
from jaxbayes.results.intervals import describe

AMBIGUOUS = [[42, 44], [30, 45, 28], [61], [29, 31, 58, 30]]
SKIP_PROB, SUBJECT_SD = np.array([0.7, 0.22, 0.08]), 0.3

pytestmark = pytest.mark.long


def people(lengths):
    rows = [(person, length) for person, own in enumerate(lengths) for length in own]
    return pd.DataFrame(rows, columns=["subject", "length"])


def quadrature(fit, lengths):
    """Give each cycle's chance of a skip, given draws of the population fitted with this person."""
    level, log_precision = np.linspace(2.2, 4.6, 400)[:, None], np.linspace(-1, 8.5, 40)
    spans = np.log(np.arange(1, 4))[:, None, None]
    sd = np.exp(-log_precision / 2)
    densities = stats.norm.pdf(np.log(lengths)[:, None, None, None], level + spans, sd)
    chances = []
    for at in fit.spread_draws(400):
        mean, steady, spread, phi, skip_prob = (
            fit.draws(name)[at].astype(float)
            for name in ("mean_coef", "regularity_coef", "subject_sd", "phi", "skip_prob")
        )
        prior = stats.norm.pdf(level, mean, spread) * np.exp(log_precision)
        prior *= stats.gamma.pdf(np.exp(log_precision), np.exp(steady) * phi, scale=1 / phi)
        joint = densities * skip_prob[:, None, None]
        each = joint.sum(1) + 1e-300
        weights = prior * each.prod(0)
        chances.append(1 - (weights * joint[:, 0] / each).sum((1, 2)) / weights.sum())
    return np.mean(chances, 0), stats.sem(chances)


def test_skip_probabilities_of_ambiguous_people_match_quadrature():
    rng = np.random.default_rng(0)
    counts = 1 + rng.choice(3, (60, 5), p=SKIP_PROB)
    others = counts * 30 * rng.lognormal(0, SUBJECT_SD, (60, 1)) * rng.lognormal(0, 0.07, (60, 5))
    table = people([*AMBIGUOUS, *others])
    with pytest.warns(jb.FitWarning, match="count as"):
        fit = jb.SkipTrack(max_skips=2).fit(table, seed=1, draws=5000)
    found = fit.cycles().groupby("subject").p_skip.agg(list)
    for person, lengths in enumerate(AMBIGUOUS):
        exact, error = quadrature(fit, np.array(lengths))
        # A probability averaged over at least 400 effective draws.
        assert (
            abs(found[person] - exact) < 4.5 * np.sqrt(error**2 + exact * (1 - exact) / 400) + 1e-3
        ).all()
    assert 0.05 < found[0][0] < 0.95, "the test needs a person with two modes"


def test_poisson_skip_probabilities_and_rates_match_quadrature():
    kappa, g, a, b = given = 25, 0.8, 2, 4
    fit = jb.PoissonSkipTrack(max_skips=2, hyperparameters=given).fit(
        people(AMBIGUOUS), seed=1, draws=2000
    )
    rate, propensity = np.linspace(5, 80, 500)[:, None], np.linspace(0, 1, 201)
    spans = np.arange(1, 4)[:, None, None]
    chances = propensity ** (spans - 1) / (propensity ** (spans - 1)).sum(0)
    prior = stats.gamma.pdf(rate, kappa, scale=1 / g) * stats.beta.pdf(propensity, a, b)
    found, summary = fit.cycles().groupby("subject").p_skip.agg(list), fit.summary()
    for person, lengths in enumerate(AMBIGUOUS):
        joint = chances * stats.poisson.pmf(np.reshape(lengths, (-1, 1, 1, 1)), spans * rate)
        weights = prior * joint.sum(1).prod(0)
        weights /= weights.sum()
        exact = 1 - (weights * joint[:, 0] / joint.sum(1)).sum((1, 2))
        ess = summary.ess_bulk[f"subject_rate[{person}]"]
        assert (abs(found[person] - exact) < 4.5 * np.sqrt(exact * (1 - exact) / ess)).all()
        for name, grid in (("subject_rate", rate), ("subject_skip", propensity)):
            row = summary.loc[f"{name}[{person}]"]
            assert abs(row["mean"] - (weights * grid).sum()) < 4.5 * row.sd / row.ess_bulk**0.5


@pytest.mark.parametrize(
    ("model", "variables"),
    [
        (
            jb.SkipTrack(max_skips=2, mean="~ x"),
            ["mean_coef", "regularity_coef", "subject_sd", "skip_prob"],
        ),
        (
            jb.PoissonSkipTrack(max_skips=2, hyperparameters=(180, 6, 2, 8)),
            ["subject_rate", "subject_skip"],
        ),
    ],
    ids=["skiptrack", "poisson"],
)
@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_the_tuned_kernel_agrees_with_numpyro(model, variables, assert_same_posterior):
    table = model.simulate(12, 5, seed=1).table
    fits = [model.fit(table, seed=1, draws=600, sampler=name) for name in model.samplers]
    assert fits[1].run.sampler == "discrete-hmc-gibbs"
    for name in [*variables, "total_skips"]:
        assert_same_posterior(*fits, name)
    assert np.corrcoef(*(fit.cycles().p_skip for fit in fits))[0, 1] > 0.99


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cycles_100", {"subject": "person"}),
        ("utah_cycles", {"mean": "~ age", "regularity": "~ age"}),
    ],
)
def test_agreement_with_jags_from_every_start(shared, name, arguments, assert_matches_reference):
    fit = jb.SkipTrack(**arguments).fit(shared / f"data/{name}.csv", seed=1, chains=8, draws=1500)
    summary = fit.summary().drop(columns="converged")
    summary.loc["log phi", ["mean", "sd"]] = describe(np.log(fit.draws("phi"))[:, None], 0.95).iloc[
        0
    ]
    summary.loc["log phi", "ess_bulk"] = summary.ess_bulk["phi"]
    assert_matches_reference(summary, name, lambda row: row + "[Intercept]" * row.endswith("_coef"))
    coef = fit.idata["posterior"]["mean_coef"].to_numpy()
    typical = np.exp(coef[..., 0] + (27 * coef[..., 1] if arguments.get("mean") else 0))
    assert ((typical > 27) & (typical < 33)).all()


def test_the_truth_is_recovered_and_skip_probabilities_are_calibrated(tracked, tracked_fit):
    for name in ("mean_coef", "regularity_coef", "subject_sd", "phi"):
        draws = tracked_fit.draws(name)
        assert (abs(draws.mean(0) - tracked.truth[name].values) < 4 * draws.std(0)).all()
    p_skip, skipped = tracked_fit.cycles().p_skip, tracked.truth.cycle_count.values > 1
    for _, own in p_skip.groupby(np.digitize(p_skip, [0.02, 0.2, 0.5, 0.8, 0.98])):
        assert abs(skipped[own.index].sum() - own.sum()) < 4 * (own * (1 - own)).sum() ** 0.5 + 1
    subjects, typical = tracked_fit.subjects(), tracked.truth.typical_length.values
    covered = ((subjects.length_low < typical) & (typical < subjects.length_high)).mean()
    assert abs(covered - 0.95) < 4 * (0.95 * 0.05 / len(subjects)) ** 0.5


def test_the_poisson_hyperparameters_are_recovered(poisson_tracked, poisson_fit):
    kappa, g, a, b = poisson_fit.hyperparameters.values()
    rates, propensities = (
        poisson_tracked.truth.subject_rate.values,
        poisson_tracked.truth.subject_skip.values,
    )
    # Standard errors from eight Poisson lengths, and eight geometric counts, of each of 500 people.
    assert kappa / g == pytest.approx(rates.mean(), abs=4 * (30 / 4000) ** 0.5)
    assert kappa / g**2 == pytest.approx(rates.var(), abs=4 * (5 + 30 / 8) * (2 / 500) ** 0.5)
    assert a / (a + b) == pytest.approx(propensities.mean(), abs=4 * (0.1 / 4000) ** 0.5)
    assert "maximum marginal likelihood" in " ".join(poisson_fit.summary().attrs["notes"])


def test_a_posterior_that_presses_on_the_bound_fails_the_verdict(skiptrack, tracked):
    """Most lengths are doubled or tripled, in a table of the usual shape."""
    rng = np.random.default_rng(0)
    true = tracked.table.length / tracked.truth.cycle_count.values
    table = tracked.table.assign(
        length=true * rng.choice([1, 2, 3], len(true), p=[0.45, 0.35, 0.2])
    )
    with pytest.warns(jb.FitWarning, match="presses on its lower bound"):
        fit = skiptrack.fit(table, seed=1, draws=200)
    assert not fit.converged and fit.draws("skip_prob")[:, 0].min() > 0.5
    assert np.ptp(fit.draws("skip_prob")[:, 0]) > 1e-4, "the chains must still move"
