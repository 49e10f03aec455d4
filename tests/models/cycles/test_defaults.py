"""The defaults, under recoding, with planted effects, and on tables unlike `simulate`'s."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxbayes as jb
from jaxbayes.models.cycles.forecasts import DRAWS

pytestmark = [pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning"), pytest.mark.long]

# Two modes, a mode far from everyone, short cycles, wild ones, one length, and none.
HARD = [[42, 44], [56, 58, 60, 57] * 3, [17, 18, 16, 19], [22, 51, 35, 70, 26, 40], [61], []]
DAYS = np.array([20, 25, 32, 38, 50])


def relabelled(table):
    return table.assign(subject="p" + table.subject.astype(str)).sample(frac=1, random_state=0)


def assert_same_people(fit, other):
    """Each person's figures come from at least 200 effective draws."""
    one, two = fit.subjects().rename(lambda name: int(name[1:])).sort_index(), other.subjects()
    for end, error in {"": 1, "_low": 2.7, "_high": 2.7}.items():
        gap = (one["length" + end] - two["length" + end]) / two.length_sd
        assert (gap**2).mean() < 2 * error**2 / 200
    skips = fit.cycles().p_skip.sort_index(), other.cycles().p_skip
    assert ((skips[0] - skips[1]) ** 2).mean() < 2 * (skips[1] * (1 - skips[1])).mean() / 200


def test_units_origins_levels_labels_and_orders_do_not_matter(
    skiptrack, tracked, tracked_fit, assert_same_posterior
):
    table = tracked.table
    table = table.assign(stress=2000 + table.stress / 50, age=12 * table.age + 9, pill=-table.pill)
    fit = skiptrack.fit(relabelled(table), seed=2, draws=400)
    for name in ("subject_sd", "phi", "skip_prob", "total_skips"):
        assert_same_posterior(fit, tracked_fit, name)
    assert_same_people(fit, tracked_fit)
    for name, unit in {"mean_coef": 1 / 50, "regularity_coef": 12}.items():

        def slopes(fit, unit=1, name=name):
            return fit.draws(name)[:, 1] * unit

        assert_same_posterior(fit, tracked_fit, partial(slopes, unit=unit), slopes)


def test_labels_and_orders_do_not_matter_to_the_poisson_model(poisson_tracked, poisson_fit):
    fit = jb.PoissonSkipTrack().fit(relabelled(poisson_tracked.table), seed=2, draws=400)
    assert fit.hyperparameters == pytest.approx(poisson_fit.hyperparameters, 1e-6)
    assert_same_people(fit, poisson_fit)


def exact_forecasts(fit):
    """For each hard history, P(next true length ≤ `DAYS`), with its error from `DRAWS` draws."""
    at = fit.spread_draws(DRAWS)
    mean, steady, spread, phi, skip_prob = (
        fit.draws(name)[at].reshape(DRAWS, -1)
        for name in ("mean_coef", "regularity_coef", "subject_sd", "phi", "skip_prob")
    )
    grid = np.meshgrid(np.arange(2.4, 4.3, 0.01), np.arange(-1, 9, 0.4))
    level, log_precision = np.reshape(grid, (2, -1)).astype(np.float32)
    precision, spans = np.exp(log_precision), np.arange(1, fit.model.counts + 1, dtype=np.float32)
    below = special.ndtr((np.log(DAYS + 0.5)[:, None] - level) * precision**0.5).T
    prior = phi * (np.exp(steady) * log_precision - precision) - ((level - mean) / spread) ** 2 / 2
    for lengths in HARD:
        logs = prior.copy()
        for length, times in pd.Series(lengths).value_counts().items():
            terms = (log_precision - precision * (np.log(length / spans)[:, None] - level) ** 2) / 2
            relative = np.exp(np.maximum(terms - terms.max(0), -50))
            logs += times * (np.log(skip_prob @ relative) + terms.max(0))
        weights = special.softmax(logs, 1)
        chances = weights @ below
        variance = (weights @ below**2 - chances**2).mean(0).clip(0)
        yield chances.mean(0), np.sqrt(variance / DRAWS)


def test_predictions_for_new_people_follow_the_widely_varying_draws_of_a_small_fit():
    fit = jb.SkipTrack().fit(jb.SkipTrack().simulate(8, 6, seed=1).table, seed=1, draws=500)
    rows = [(at, length) for at, lengths in enumerate(HARD) for length in lengths or [np.nan]]
    found = fit.next_cycle(pd.DataFrame(rows, columns=["subject", "length"]))
    found = found["true"].unstack(fill_value=0).cumsum(axis=1)[DAYS]
    for own, (exact, error) in zip(found.to_numpy(), exact_forecasts(fit), strict=True):
        # Both sides work on grids.
        assert (abs(own - exact) < 4.5 * error + 1e-3).all(), own - exact


@pytest.fixture(scope="module")
def planted(shared):
    """Real cycles, 5% longer when flagged, of which one in twelve was joined to the next."""
    rng, table = np.random.default_rng(0), pd.read_csv(shared / "data/utah_cycles.csv")
    ages = table.groupby("subject").age.first()
    table["permuted"] = table.subject.map(pd.Series(rng.permutation(ages), ages.index))
    joined = (rng.random(len(table)) < 1 / 12) & table.subject.duplicated()
    span = (~joined).cumsum()
    table = table.groupby(span).agg({"subject": "first", "permuted": "first", "length": "sum"})
    flag = 1.0 * (rng.random(len(table)) < 0.3)
    length = (table.length * 1.05**flag + rng.uniform(-0.5, 0.5, len(table))).round()
    return table.assign(flag=flag, length=length, skips=span.value_counts() - 1)


@pytest.mark.shared
@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [jb.SkipTrack(mean="~ flag + permuted", regularity="~ permuted"), jb.PoissonSkipTrack()],
    ids=["skiptrack", "poisson"],
)
def test_what_is_planted_in_real_cycles_is_found_and_a_permuted_column_is_not(planted, model):
    fit = model.fit(planted, seed=1)
    assert fit.converged
    found, skipped = fit.cycles().p_skip > 0.5, planted.skips > 0
    assert found[skipped].mean() > 0.9
    # Real lengths over one and a half cycles may fairly be taken for skips too.
    assert found[~skipped].sum() < (planted.length[~skipped] > 45).sum()
    if isinstance(model, jb.SkipTrack):
        slopes = fit.coefficients().drop(index="Intercept", level="term")
        assert (abs(slopes["mean"] - [np.log(1.05), 0, 0]) < 4 * slopes.sd).all()
        assert slopes.sd["mean", "flag"] < 0.05 / 8


def unequal_people(count):
    return np.repeat(np.arange(count), np.resize([2, 3, 4, 6, 9, 18], count))


def covered(table, truth, low, high):
    return np.mean((table[low] <= truth) & (truth <= table[high]))


def people_covered(fit, **truths):
    subjects = fit.subjects()
    return {
        name: covered(subjects, truth, f"{name}_low", f"{name}_high")
        for name, truth in truths.items()
    }


def assert_mostly_covered(shares):
    """Intervals of one table are not independent, so the error comes from the tables."""
    shares = pd.DataFrame(shares, dtype=float)
    assert (shares.mean() >= 0.95 - 3.5 * shares.sem()).all(), shares.mean()


def lognormal_shares(people, between, unevenness, heaped, seed):
    """People's variability is log-normal, and a share of lengths near 28 is logged as that."""
    rng, person, flag = np.random.default_rng(seed), unequal_people(people), np.arange(people) % 2
    typical = 29 * rng.lognormal(0, between, people) * 1.05**flag
    sd = 0.07 * rng.lognormal(0, unevenness, people) / 1.3 ** (flag / 2)
    count = 1 + (rng.random(len(person)) < 0.1)
    length = (count * typical[person] * rng.lognormal(0, sd[person])).round()
    length[(abs(length - 28) == 1) & (rng.random(len(length)) < heaped)] = 28
    table = pd.DataFrame({"subject": person, "length": length, "flag": flag[person]})
    last = ~table.subject.duplicated(keep="last")
    fit = jb.SkipTrack(mean="~ flag", regularity="~ flag").fit(table[~last], seed=1, draws=300)
    slopes, summary, ends = fit.coefficients(), fit.summary(), ("hdi_low", "hdi_high")
    forecast = fit.predict(table[~last])
    return people_covered(fit, length=typical, variability=np.hypot(typical * sd, 12**-0.5)) | {
        "longer": covered(slopes.loc["mean", "flag"], 5, "percent_low", "percent_high"),
        "steadier": covered(slopes.loc["regularity", "flag"], 30, "percent_low", "percent_high"),
        "subject_sd": covered(summary.loc["subject_sd"], between, *ends),
        "one skip": covered(summary.loc["skip_prob[2]"], 0.1, *ends),
        "total_skips": covered(summary.loc["total_skips"], (count - 1)[~last].sum(), *ends),
        "recorded": covered(forecast, length[last], "recorded_low", "recorded_high"),
        "true": covered(forecast, (length / count)[last].round(), "true_low", "true_high"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("people", "between", "unevenness", "heaped"),
    [(12, 0.08, 0.4, 0), (60, 0.01, 0, 0), (60, 0.2, 0.8, 0), (60, 0.08, 0.4, 0.5)],
    ids=["few people", "alike people", "unlike people", "heaped at 28"],
)
def test_skiptracks_intervals_cover(people, between, unevenness, heaped):
    assert_mostly_covered(
        lognormal_shares(people, between, unevenness, heaped, seed) for seed in range(12)
    )


def poisson_shares(people, between, most_skipping, seed):
    """Rates are log-normal, and propensities uniform."""
    rng, person = np.random.default_rng(seed), unequal_people(people)
    rate, skip = 29 * rng.lognormal(0, between, people), rng.uniform(0, most_skipping, people)
    length = rng.poisson(rng.geometric(1 - skip[person]) * rate[person])
    table = pd.DataFrame({"subject": person, "length": length})
    last = ~table.subject.duplicated(keep="last")
    fit = jb.PoissonSkipTrack().fit(table[~last], seed=1, draws=400)
    return people_covered(fit, length=rate, variability=rate**0.5, skip=skip) | {
        "recorded": covered(
            fit.predict(table[~last]), length[last], "recorded_low", "recorded_high"
        )
    }


@pytest.mark.parametrize(
    ("people", "between", "most_skipping"),
    [
        (6, 0.08, 0.03),
        pytest.param(6, 0.02, 0.3, marks=pytest.mark.slow),
        pytest.param(18, 0.2, 0.3, marks=pytest.mark.slow),
    ],
    ids=["few people", "alike people", "unlike people"],
)
def test_the_poisson_models_intervals_cover(people, between, most_skipping):
    assert_mostly_covered(
        poisson_shares(people, between, most_skipping, seed) for seed in range(16)
    )


def test_the_studys_unpenalised_estimate_can_be_had():
    table = pd.DataFrame({"subject": unequal_people(6)}).assign(length=lambda t: 28 + t.index % 3)
    kappas = [
        jb.PoissonSkipTrack(penalty_sd=sd).prepare(table).facts.hyperparameters[0]
        for sd in (1, 1000)
    ]
    assert kappas[0] < 1000 < 10_000 < kappas[1]
