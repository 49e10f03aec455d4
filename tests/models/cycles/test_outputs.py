import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb
from jaxbayes.run import layout


def split_last(simulation):
    """Blank each person's last length, which leaves its covariates for the next cycle."""
    table, truth = simulation
    last = ~table.subject.duplicated(keep="last")
    recorded = table.length[last].to_numpy()
    return (
        table.assign(length=table.length.mask(last)),
        recorded,
        recorded / truth.cycle_count.values[last],
    )


def test_new_people_are_predicted_better_than_by_their_own_mean_or_median(skiptrack, tracked_fit):
    coefs = {
        name: tracked_fit.coefficients().loc[name.removesuffix("_coef"), "mean"].to_dict()
        for name in ("mean_coef", "regularity_coef")
    }
    history, recorded, true = split_last(skiptrack.simulate(600, 6, seed=9, **coefs))
    found = tracked_fit.predict(history)
    own = history.groupby("subject").length.agg(["mean", "median"]).fillna(30)
    for baseline in own.to_numpy().T:
        assert np.mean((found.recorded_mean - recorded) ** 2) < np.mean((baseline - recorded) ** 2)
        assert np.mean(abs(found.recorded_median - recorded)) < np.mean(abs(baseline - recorded))
        assert np.mean(abs(found.true_mean - true)) < np.mean(abs(baseline - true))
    covered = ((found.recorded_low <= recorded) & (recorded <= found.recorded_high)).mean()
    assert abs(covered - 0.95) < 4 * (0.95 * 0.05 / 600) ** 0.5


def simulate_newcomers(fit, rng, size):
    """Draw the next cycle of people with no history, straight from the model's definition."""
    if isinstance(fit.model, jb.PoissonSkipTrack):
        kappa, g, a, b = fit.hyperparameters.values()
        rate, weights = rng.gamma(kappa, 1 / g, size), rng.beta(a, b, (size, 1)) ** np.arange(11)
        skips = (np.log(weights) + rng.gumbel(size=weights.shape)).argmax(1)
        true = rng.poisson(rate)
        return true, true + rng.poisson(skips * rate), skips
    at = rng.integers(len(fit.draws("phi")), size=size)
    mean, steady, sd, phi, chances = (
        fit.draws(name)[at]
        for name in ("mean_coef", "regularity_coef", "subject_sd", "phi", "skip_prob")
    )
    precision = rng.gamma(np.exp(steady[:, 0]) * phi, 1 / phi)
    true = rng.lognormal(mean[:, 0] + 2 * mean[:, 1], np.sqrt(sd**2 + 1 / precision))
    skips = (np.log(chances) + rng.gumbel(size=chances.shape)).argmax(1)
    return true.round(), (true * (1 + skips)).round(), skips


@pytest.mark.parametrize("name", ["tracked_fit", "poisson_fit"])
def test_prediction_given_the_days_elapsed_matches_simulation(request, name):
    fit = request.getfixturevalue(name)
    waits = pd.Series(np.repeat([0, 30, 38], 20))
    newcomers = pd.DataFrame(
        {"subject": waits.index, "length": np.nan, "stress": 2, "pill": 1, "age": 0}
    )
    found = fit.predict(newcomers, waits)
    true, recorded, skips = simulate_newcomers(fit, np.random.default_rng(0), 200_000)
    for wait, own in found.groupby("days_elapsed"):
        waiting = recorded > wait
        expected = {
            "recorded_mean": recorded,
            "true_mean": true,
            "p_skip": skips > 0,
            "p_missed": true <= wait,
        }
        for column, values in expected.items():
            # Everyone shares the 1,000 draws of the population, which differ little.
            error = np.hypot(stats.sem(values[waiting]), own[column].sem())
            assert abs(own[column].mean() - values[waiting].mean()) <= 4.5 * error + 1e-9, (
                wait,
                column,
            )
    by_day = fit.next_cycle(newcomers, waits)
    np.testing.assert_allclose(by_day.groupby("subject").sum(), 1, atol=1e-3)
    last = by_day.loc[59]
    assert abs(last.recorded.loc[:38]).max() < 1e-12
    assert last.true.loc[:38].sum() == pytest.approx(found.p_missed[59], abs=1e-4)


@pytest.mark.parametrize(
    ("elapsed", "message"),
    [(-1, "from 0 up"), ({1: 3}, "is not for 2"), (5000, "broken off"), ([1, 2], "one number")],
)
def test_bad_waits_are_refused(poisson_fit, poisson_tracked, elapsed, message):
    with pytest.raises(jb.InputError, match=message):
        poisson_fit.predict(poisson_tracked.table.query("subject <= 2"), elapsed)


def test_coefficients_come_as_per_cent_change_too(tracked_fit):
    row = tracked_fit.coefficients().loc["mean", "stress"]
    assert row.percent == pytest.approx(100 * (np.exp(row["mean"]) - 1))
    assert row.percent_low < 100 * (np.exp(0.03) - 1) + 0.3 and row.percent_high > 2.7


def test_corrected_lengths_undo_the_skips(tracked, tracked_fit):
    cycles = tracked_fit.cycles()
    assert (cycles["count"] == tracked.truth.cycle_count.values).mean() == pytest.approx(
        cycles.p_count.mean(), abs=0.005
    )
    np.testing.assert_allclose(cycles.corrected_length * cycles["count"], tracked.table.length)
    own = cycles.groupby("subject").corrected_length.std()
    assert tracked_fit.subjects().variability.corr(own) > 0.7


@pytest.mark.parametrize("name", ["tracked_fit", "poisson_fit"])
def test_a_saved_fit_keeps_its_people_but_no_lengths(request, name, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.subjects(), fit.subjects())
    pd.testing.assert_frame_equal(
        loaded.cycles(), fit.cycles().drop(columns=["length", "corrected_length"])
    )
    assert set(fit.plots()) - set(loaded.plots()) == {"lengths", "history", "checks"}
    pd.testing.assert_frame_equal(
        jb.load(tmp_path / "fit.nc", data=fit.data).cycles(), fit.cycles()
    )
    with pytest.raises(jb.InputError, match="no subject '9999'"):
        fit.plot_history(9999)


@pytest.mark.parametrize("process", ["skiptrack", "poisson", "mixture"])
def test_each_simulator_gives_its_truth(process):
    model = jb.SkipTrack(mean="~ dose + C(arm)")
    table, truth = model.simulate(2000, process=process, mean_coef={"dose": 0.1})
    true = table.length / truth.cycle_count.values
    assert set(table.arm) == {1, 2, 3} and 0.05 < (truth.cycle_count > 1).mean() < 0.3
    line = stats.linregress(table.dose, np.log(true))
    assert abs(line.slope - 0.1) < 4 * line.stderr
    assert np.median(true / truth.typical_length.values[table.subject - 1]) == pytest.approx(
        1, abs=0.02
    )


def test_histories_of_other_sizes_share_the_compiled_code(tracked, tracked_fit, compiles):
    for people in (3, 1, 14):
        compiles.clear()
        assert len(tracked_fit.predict(tracked.table.query(f"subject <= {people}"))) == people
    assert not compiles


def test_tables_of_nearly_one_size_have_one_shape(skiptrack, tracked):
    jobs = [skiptrack.prepare(tracked.table[:rows]) for rows in (730, 735, 740)]
    assert len({layout.shapes(job.data) for job in jobs}) == 1
