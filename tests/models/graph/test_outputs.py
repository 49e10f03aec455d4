from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbayes as jb
from jaxbayes.report.plotting import to_svg


@pytest.fixture(scope="module")
def blocks():
    """Two triangles of items, and a seventh that is linked to nothing."""
    partial = np.zeros((7, 7))
    partial[:3, :3], partial[3:6, 3:6] = 0.35, -0.4
    table = jb.GaussianGraph().simulate(20_000, partial_corr=partial, missing=0.01).table
    return jb.GaussianGraph().fit(table * 3 + 10, seed=1)


def test_summary_matches_arviz(fit):
    ours = fit.summary().loc["partial_corr[q2, q5]"]
    draws = fit.idata["posterior"].dataset[["partial_corr"]].sel(item="q2", other_item="q5")
    theirs = az.summary(draws, ci_prob=0.95, ci_kind="hdi", round_to="none").iloc[0]
    figures = ["mean", "sd", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(
        ours[figures].astype(float), theirs[figures].astype(float), rtol=1e-4
    )
    held = draws.partial_corr.to_numpy()
    assert ((ours.hdi_low <= held) & (held <= ours.hdi_high)).mean() == pytest.approx(
        0.95, abs=1e-3
    )
    assert 1 - 1e-6 < (ours.hdi_high - ours.hdi_low) / (theirs.iloc[3] - theirs.iloc[2]) <= 1.1
    assert len(fit.summary()) == 15 + 15 + 4 * 6 + 21
    assert fit.summary().converged.all()
    assert fit.summary(0.5).hdi_high.lt(fit.summary().hdi_high).all()


def test_edges_centrality_and_communities_find_the_blocks(blocks):
    edges = blocks.edges()
    assert edges.verdict.tolist() == ["present"] * 6 + ["negligible"] * 15
    assert edges["mean"][:6].tolist() == pytest.approx([-0.4] * 3 + [0.35] * 3, abs=0.03)
    assert (blocks.edges(threshold=0.5).verdict == "negligible").all()
    assert blocks.centrality()["mean"].tolist() == pytest.approx(
        [0.7] * 3 + [0.8] * 3 + [0], abs=0.06
    )
    assert blocks.communities().community.tolist() == [1, 1, 1, 2, 2, 2, 3]


def test_the_graph_plot_shows_what_is_asked(blocks):
    def drawn(**options):
        axes = blocks.plot_graph(**options).axes[0]
        return len(axes.texts), len(axes.collections[0].get_segments())

    assert drawn() == (7, 6)
    assert drawn(isolated=False) == (6, 6)
    assert drawn(top=1 / 7, isolated=False) == (3, 3)
    assert "mood" in to_svg(blocks.plot_graph(groups={"q1": "mood", "q2": "sleep"}))


def test_a_graph_without_edges_is_drawn_and_reported(tmp_path):
    table = jb.GaussianGraph().simulate(40, partial_corr=np.eye(2)).table
    fit = jb.GaussianGraph().fit(table, seed=1)
    assert not fit.plot_graph(isolated=False).axes[0].texts
    fit.report(tmp_path / "report.html")
    assert "present in 0" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("on", [None, ["q2"], ["q4", "q3"]])
def test_implied_regression_matches_least_squares(blocks, on):
    implied = blocks.regress("q1", on)
    standard = blocks.data.dropna().apply(stats.zscore)
    slopes = np.linalg.lstsq(standard[implied.index], standard.q1)[0]
    assert (abs(implied["mean"] - slopes) < 2 * implied.sd).all()


def test_cluster_contrasts_hold_the_truth(fit, simulation):
    effects = simulation.truth.cluster_effect
    truth = effects.sel(cluster=["1", "2"]).mean("cluster") - effects.sel(cluster="4")
    contrast = fit.compare_clusters([1, 2.0], "4")
    assert (abs(contrast["mean"] - truth.values) < 4 * contrast.sd).all()
    assert np.corrcoef(contrast["mean"], truth)[0, 1] > 0.8
    np.testing.assert_allclose(
        fit.compare_clusters(4, [2, 1])["mean"], -contrast["mean"], atol=1e-6
    )


def test_the_methods_name_the_prior_that_was_used(fit):
    assert "Huang and Wand" in fit.methods()
    fixed = replace(fit, model=replace(fit.model, kappa=0.5))
    assert "and scale 0.5." in fixed.methods() and "Huang" not in fixed.methods()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.compare_clusters(1, 9), "no cluster '9'"),
        (lambda fit: fit.compare_clusters([1, 2], 2), "do not overlap"),
        (lambda fit: fit.regress("q1", ["q1", "q2"]), "on other items"),
        (lambda fit: fit.predict(fit.data, "q7"), "no item 'q7'"),
        (lambda fit: fit.predict(fit.data.drop(columns="q3"), "q1"), "no column 'q3'"),
        (lambda fit: fit.predict(fit.data.assign(q2=9), "q1"), "'q2' holds '9'"),
        (lambda fit: fit.impute(0), "m must be"),
    ],
)
def test_bad_requests_are_named(fit, call, message):
    with pytest.raises(jb.InputError, match=message):
        call(fit)


def test_a_rows_own_answer_does_not_leak_into_its_prediction(fit, survey):
    rows = survey.sample(50, random_state=0)
    predicted = fit.predict(rows, "q1")
    assert predicted.index.equals(rows.index)
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    for changed in (rows.assign(q1=1 - rows.q1), rows.drop(columns="q1")):
        pd.testing.assert_frame_equal(fit.predict(changed, "q1"), predicted)
    assert list(fit.predict(rows).columns.unique(0)) == fit.items


@pytest.mark.parametrize("school", [2, "unseen"])
def test_prediction_matches_rejection_sampling(fit, school):
    rng = np.random.default_rng(0)
    posterior = {name: fit.draws(name).astype(float) for name in fit.idata["posterior"]}
    shares = []
    for draw in range(0, len(posterior["corr"]), 4):
        corr, between, cuts, effects = (
            posterior[name][draw] for name in ("corr", "cluster_cov", "cutpoint", "cluster_effect")
        )
        within = corr * np.outer(*[np.sqrt(1 - np.diag(between))] * 2)
        mean, cov = (effects[1], within) if school == 2 else (np.zeros(6), within + between)
        latent = rng.multivariate_normal(mean, cov, 5000)
        alike = latent[(latent[:, 0] > cuts[0, 0]) & (latent[:, 4] > cuts[4, 3])]
        shares.append(np.bincount(cuts[1, :4].searchsorted(alike[:, 1]), minlength=5) / len(alike))
    rows = pd.DataFrame({"school": school, "q1": 1, "q5": [5] * 200}).reindex(
        columns=fit.data.columns
    )
    predicted = fit.predict(rows, "q2")
    variance = np.var(shares, 0) * (1 / len(shares) + 1 / 250) + predicted.var() / len(rows)
    assert (abs(predicted.mean() - np.mean(shares, 0)) < 4.5 * variance**0.5).all()


def test_predictions_for_new_people_are_calibrated(model):
    table = model.simulate(3600, 6, clusters=4, seed=5).table
    fit, new = model.fit(table[:600], seed=1), table[600:].dropna(subset=["q1", "q3"])
    # Errors come from the 600 people fitted and from those predicted.
    error = np.sqrt(1 / 600 + 1 / len(new))
    risk = fit.scores(new, "q1")
    for _, people in new.groupby(risk > risk.median()):
        assert (
            abs(people.q1.mean() - risk[people.index].mean()) < 4 * people.q1.std() * error * 2**0.5
        )
    interval = fit.predict(new, "q3", prob=0.8)
    assert abs(new.q3.between(interval.low, interval.high).mean() - 0.8) < 4 * 0.4 * error
    assert (new.q3 - interval["mean"]).std() < 0.95 * new.q3.std()

    profile = fit.risk_profile(new, "q1")
    assert profile.top["q1"] > 1.5 * profile.everyone["q1"]
    assert "Top 10%" in to_svg(fit.plot_risk_profile(new[:200], "q1"))
    assert "Expected q1" in to_svg(fit.plot_scores(new[:200], "q1"))


def test_gaussian_prediction_is_the_normal_conditional(blocks):
    rows = pd.DataFrame({"q2": [16.0] * 200}).reindex(columns=blocks.items)
    corr = blocks.draws("corr")[:, 0, 1].mean()
    predicted = blocks.predict(rows, "q1").mean()
    centre, spread = 10 + 6 * corr, 1.96 * 3 * np.sqrt(1 - corr**2)
    assert predicted.tolist() == pytest.approx(
        [centre, centre, centre - spread, centre + spread], abs=0.15
    )


@pytest.mark.parametrize("family", ["copula", "gaussian"])
def test_imputation_mends_values_that_are_missing_at_random(model, family):
    partial = np.eye(6)
    partial[2, 5] = partial[5, 2] = 0.8
    whole = model.simulate(600, clusters=4, partial_corr=partial, missing=0, seed=1).table
    table = whole.assign(q3=whole.q3.mask((whole.q6 > 0) & (whole.index % 4 > 0)))
    chosen = model if family == "copula" else jb.GaussianGraph(columns=["q3", "q6"])
    completed = chosen.fit(table, seed=1).impute(20)
    for copy in completed:
        pd.testing.assert_frame_equal(copy.mask(table.isna()), table)
        assert copy.notna().all(axis=None)
    for figure in (lambda each: each.q3.mean(), lambda each: each.q3.corr(each.q6)):
        figures = [figure(copy) for copy in completed]
        assert abs(np.mean(figures) - figure(whole)) < 4 * np.std(figures)
    assert whole.q3.mean() - table.q3.mean() > 0.3
    assert np.std([copy.q3.mean() for copy in completed]) < 0.06


def test_a_smaller_t_shrinks_weak_edges_more(fit):
    table = fit.sensitivity([1.0, 0.01, 1e-5])
    weak = table.tail(5).filter(like="mean").abs().mean()
    assert weak.is_monotonic_decreasing
    assert table["mean t=0.01"].equals(fit.edges()["mean"])
    assert table.stable[0]
    assert all(table.attrs["converged"].values())
