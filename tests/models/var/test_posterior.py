import numpy as np
import pytest

import jaxbayes as jb
from jaxbayes_bench.var.backtest import elastic_net

OWN = np.diag_indices(3)

pytestmark = pytest.mark.long


def test_the_truth_is_recovered_in_the_users_units(diaries, diary_fit):
    sds = diaries.table[diary_fit.series].std().to_numpy()
    factors = {
        "coef": sds[:, None] / sds,
        "noise_cov": np.outer(sds, sds),
        "covariate_coef": sds[:, None],
    }
    for name, factor in factors.items():
        draws = diary_fit.draws(name) * factor
        assert (abs(draws.mean(0) - diaries.truth[name].values) < 4 * draws.std(0)).all(), name
    spread = (diary_fit.draws("coef_sd") * factors["coef"]).mean((1, 2, 3))
    assert abs(spread.mean() - diaries.truth.subject_coef.std("subject").mean()) < 4 * spread.std()
    own = diary_fit.subject_effects()
    true = (diaries.truth.subject_coef.values / factors["coef"]).ravel()
    # People share nine uncertain spreads, so this share has an sd of 0.03 between tables.
    assert abs(((own.hdi_low < true) & (true < own.hdi_high)).mean() - 0.95) < 4 * 0.03


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_the_tuned_kernel_agrees_with_nuts(var, assert_same_posterior):
    table = var.simulate(6, 15, 2, missing=0.15, seed=2).table
    fits = [var.fit(table, seed=1, warmup=300, draws=500, sampler=name) for name in var.samplers]
    assert fits[1].run.sampler == "nuts"
    for name in fits[0].idata["posterior"].data_vars:
        assert_same_posterior(*fits, name)


@pytest.mark.parametrize(("people", "length", "missing"), [(150, 40, 0.3), (700, 7, 0.0)])
def test_gaps_and_short_runs_leave_no_bias(people, length, missing):
    model = jb.HierarchicalVAR()
    table, truth = model.simulate(
        people, length, coef=0.4 * np.eye(3), coef_sd=0.05, missing=missing, seed=1
    )
    draws = model.fit(table, seed=1).draws("coef")[:, 0, *OWN].mean(1)
    assert abs(draws.mean() - 0.4) < 4 * draws.std()

    # The usual recipe: carry values forward, and centre each person by their own mean.
    filled = table.groupby("subject")[list(truth.to.values)].ffill()
    centred = filled - filled.groupby(table.subject).transform("mean")
    before = centred.groupby(table.subject).shift()
    naive = ((centred * before).sum() / (before**2).sum()).mean()
    assert abs(naive - 0.4) > 8 * draws.std()


@pytest.mark.shared
def test_agreement_with_the_reference(shared, assert_matches_reference):
    model = jb.HierarchicalVAR(time="day", standardize=False, subject_means=False)
    summary = model.fit(shared / "data/diary_25x26x3.csv", seed=1, draws=5000).summary()
    assert len(summary) == 24

    def ours(name):
        name = name.replace("lag ", "")
        return name if name in summary.index or not name.startswith("noise_cov") else None

    assert_matches_reference(summary, "diary_25x26x3", ours)


@pytest.mark.shared
@pytest.mark.slow
def test_on_real_diaries_it_forecasts_better_than_each_persons_own_model(shared):
    model = jb.HierarchicalVAR(time="beep", within=["period", "day"])
    scores = model.backtest(
        shared / "data/bringmann2013.csv", 5, {"elastic_net": elastic_net}, seed=1
    )
    overall = scores.loc["all", "all"]
    assert scores.attrs["converged"] and overall.n > 3500
    assert overall.mse < min(overall.mse_least_squares, overall.mse_elastic_net)
    # The six items of a person's five entries are far from independent: count the people.
    assert abs(overall.coverage - 0.95) < 2 * (0.95 * 0.05 / 129) ** 0.5
