import numpy as np
import pytest
from scipy import stats

import jaxbayes as jb
from jaxbayes.models.var import effects
from jaxbayes.models.var.backtesting import least_squares


def test_a_forecast_follows_from_the_persons_draws_on_the_original_scale(
    diaries, diary_fit, tmp_path, with_future
):
    diary_fit.save(tmp_path / "fit.nc")
    fit, table = jb.load(tmp_path / "fit.nc"), diaries.table
    found = fit.predict(with_future(table.query("subject == 3").tail(1), 2), 2).loc[3]
    values = table[fit.series]
    coef, mean = (
        fit.subject_draws(name)[:, 2].squeeze() for name in ("subject_coef", "subject_mean")
    )
    effect = fit.subject_draws("covariate_coef")[..., 0] * (1 - table.weekend.mean())
    apart = ((values - values.mean()) / values.std())[table.subject == 3].iloc[-1].to_numpy() - mean
    noise = variance = fit.subject_draws("noise_cov")
    for step in (1, 2):
        apart = (coef @ apart[..., None])[..., 0] + effect
        expected = (apart + mean) * values.std().to_numpy() + values.mean().to_numpy()
        assert (abs(found.loc[step]["mean"] - expected.mean(0)) < 4.5 * expected.std(0) / 20).all()
        sd = np.sqrt(np.diagonal(variance, 0, 1, 2).mean(0) * values.var() + expected.var(0))
        np.testing.assert_allclose(found.loc[step].sd, sd, 4.5 / (2 * 1000) ** 0.5)
        variance = coef @ variance @ coef.mT + noise
    assert found.time.unique().tolist() == [41, 42]
    with pytest.raises(jb.InputError, match="needs future covariates for 1, 2"):
        fit.predict(table, 1)


def test_a_new_person_with_a_fitted_persons_diary_gets_their_forecast(
    diaries, diary_fit, with_future
):
    table = diaries.table.query("subject <= 8").copy()
    table.loc[table.time == 40, "y1"] = np.nan
    known, new = (
        diary_fit.predict(with_future(table.assign(subject=table.subject + shift), 1))
        for shift in (0, 100)
    )
    assert new.index.unique("subject").tolist() == list(range(101, 109))
    # What is uncertain about the mean is under half of the sd, and each side has 500 draws.
    gap = (known["mean"] - new["mean"].to_numpy()) / known.sd
    assert gap.abs().max() < 4.5 * 0.5 * (2 / 500) ** 0.5 < known["mean"].std() / 4


def test_the_backtest_holds_out_the_last_entries_and_covers_them():
    model = jb.HierarchicalVAR(within="day")
    table = model.simulate(60, 6, 2, runs=4, seed=4).table
    seen = []
    rivals = {
        "spy": lambda lagged, targets: seen.append(len(targets)) or least_squares(lagged, targets)
    }
    scores = model.backtest(table, 7, rivals, seed=1)
    # Five entries of the last day follow its first, and two more come from the day before.
    assert scores.loc["y1"].n.to_dict() == {1: 120, 2: 120, 3: 60, 4: 60, 5: 60, "all": 420}
    assert seen == [4 * 5 - 7] * 60
    overall = scores.loc["all", "all"]
    assert abs(overall.coverage - 0.95) < 4 * (0.95 * 0.05 / 420) ** 0.5
    assert 0.9 < overall.mse < 1.5 < overall.width / 2 and overall.mse < overall.mse_least_squares


def test_both_criteria_choose_the_true_order():
    model = jb.HierarchicalVAR(lags=2, subject_means=False)
    table = model.simulate(60, 30, coef=[[[0.1]], [[0.55]]], coef_sd=0.03, seed=1).table
    orders = model.choose_lags(table, (1, 2), 3, seed=1)
    assert orders.entries.tolist() == [60 * (30 - 3 - 2)] * 2
    assert orders.aic.idxmin() == orders.forecast_score.idxmin() == 2


def test_effects_are_labelled_from_cause_to_outcome(diaries, diary_fit):
    table = diary_fit.effects().set_index(["from", "to"])
    posterior = diary_fit.idata["posterior"].dataset.sel({"to": "y1", "from": "y2"}).mean()
    assert table.loc["y2", "y1"][["mean", "spread"]].tolist() == pytest.approx(
        [float(posterior.coef), float(posterior.coef_sd)], 1e-4
    )
    assert (abs(table["mode"] - table["mean"]) < table.sd).all()
    one = diary_fit.network("temporal", subject=5)
    assert one["mean"].tolist() == pytest.approx(
        diary_fit.subject_effects().query("subject == 5")["mean"].tolist()
    )


def test_modes_are_the_peaks_of_the_densities():
    rng = np.random.default_rng(0)
    draws = np.column_stack([rng.gamma(3, 1, 50_000), rng.laplace(-1, 1, 50_000)])
    np.testing.assert_allclose(effects.modes(draws), [2, -1], atol=0.2)


def test_the_contemporaneous_network_is_the_noises_partial_correlations(diary_fit):
    links = diary_fit.network("contemporaneous")
    assert list(zip(links["from"], links.to, strict=True)) == [
        ("y1", "y2"),
        ("y1", "y3"),
        ("y2", "y3"),
    ]
    assert (abs(links["mean"] - 0.25 / 1.25) < 4 * links.sd).all()
    between = diary_fit.network("between")
    assert (abs(between["mean"]) < 4 * between.sd).all()


def test_stationarity_agrees_with_the_eigenvalues():
    matrices = effects.companion(np.random.default_rng(0).normal(0, 0.35, (2000, 2, 3, 3)))
    radius = abs(np.linalg.eigvals(matrices)).max(1)
    clear = abs(radius - 1) > 0.005
    assert 0.2 < (radius < 1).mean() < 0.8
    assert (effects._dies_out(matrices) == (radius < 1))[clear].all()


def test_groups_that_truly_differ_are_told_apart(diaries, diary_fit):
    true = diaries.truth.subject_coef.sel({"lag": 1, "to": "y1", "from": "y1"}).to_series()
    groups = (true > true.median()).map({False: "a", True: "b"})
    contrast = diary_fit.compare_groups(groups).iloc[0]
    means = (
        diary_fit.subject_effects()
        .query("to == 'y1' and `from` == 'y1'")
        .set_index("subject")["mean"]
    )
    assert contrast.contrast == "b - a" and contrast.p_positive > 0.9
    assert contrast["mean"] == pytest.approx(means.groupby(groups).mean().diff().iloc[1], abs=1e-5)
    slope = diary_fit.compare_groups(true).iloc[0]
    assert slope["mean"] == pytest.approx(stats.linregress(true, means).slope, abs=1e-4)
    with pytest.raises(jb.InputError, match="changes within a person"):
        diary_fit.compare_groups("weekend")


def test_histories_of_other_sizes_share_the_compiled_code(diaries, diary_fit, compiles):
    strangers = diaries.table.assign(subject=diaries.table.subject + 100)
    strangers.loc[strangers.time == 40, ["y1", "y2", "y3"]] = None
    for people in (3, 1, 5):
        compiles.clear()
        assert len(diary_fit.predict(strangers.query(f"subject <= {100 + people}"))) == 3 * people
    assert not compiles
