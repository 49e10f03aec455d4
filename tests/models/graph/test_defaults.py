"""The defaults, which an exact sampler does nothing to protect: recoding, planting, coverage."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxbayes as jb
from jaxbayes_bench.graph.coverage import cluster_experiment, holds, uneven_survey

ITEMS = [f"q{number}" for number in range(1, 7)]
# Strong, weak and absent links, and one item that has none.
LINKS = {(0, 1): 0.5, (1, 2): -0.3, (2, 3): 0.35, (0, 3): 0.15, (3, 4): -0.25, (1, 4): 0.08}
PARTIAL = np.zeros((6, 6))
PARTIAL[*zip(*LINKS, strict=True)] = list(LINKS.values())
PARTIAL += PARTIAL.T
COVARIANCE = np.linalg.inv(np.eye(6) - PARTIAL)
CORR = COVARIANCE / np.sqrt(np.outer(*[np.diag(COVARIANCE)] * 2))
INTRACLASS = np.array([0.4, 0.02, 0.1, 0, 0.3, 0.05])
UNITS, ORIGINS = np.array([1e-6, -1, 1, 1e6, -12, 1]), np.array([0, 6, 2020, 0, -1e4, 0])
COPULA, GAUSSIAN = jb.CopulaGraph(cluster="cluster"), jb.GaussianGraph(columns=ITEMS)

both_models = pytest.mark.parametrize("model", [COPULA, GAUSSIAN], ids=["copula", "gaussian"])

pytestmark = pytest.mark.long


def assert_same_distribution(one, other):
    """Compare means, sds and interval ends within 4.5 Monte Carlo standard errors."""
    axes = "chain", "draw"
    figures = [(lambda draws: draws.mean(axes), {"method": "mean"})]
    figures += [(lambda draws: draws.std(axes), {"method": "sd"})]
    figures += [
        (lambda draws, q=q: draws.quantile(q, axes), {"method": "quantile", "prob": q})
        for q in (0.05, 0.95)
    ]
    for figure, method in figures:
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = sum(az.mcse(each, **method) ** 2 for each in (one, other))
        gap = abs(figure(one) - figure(other))
        for name in one:
            assert gap[name].size == figure(one)[name].size
            assert (gap[name] <= 4.5 * variance[name].fillna(0) ** 0.5).all(), (name, method)


@both_models
def test_units_origins_reversals_orders_and_labels_change_nothing(model):
    table = uneven_survey(np.random.default_rng(0), 600, 4, CORR, INTRACLASS)[0]
    names = {"0": "west", "1": "north", "2": "south", "3": "east"}
    recoded = (table[ITEMS] * UNITS + ORIGINS).assign(cluster=table.cluster.astype(str).map(names))
    recoded = recoded.sample(frac=1, random_state=0).iloc[:, ::-1]
    backwards = type(model)(
        **{"cluster": "cluster"} if model is COPULA else {"columns": ITEMS[::-1]}
    )
    fits = model.fit(table, draws=1000, seed=1), backwards.fit(recoded, draws=1000, seed=2)
    one, other = (
        fit.idata["posterior"].dataset.drop_dims("knot", errors="ignore").astype(float)
        for fit in fits
    )

    units, origins = (xr.DataArray(each, {"item": ITEMS}) for each in (UNITS, ORIGINS))
    other, sign = other.sel(item=ITEMS, other_item=ITEMS), np.sign(units)
    for name in {"partial_corr", "corr", "cluster_cov"} & set(other):
        other[name] *= sign * sign.rename(item="other_item")
    if model is COPULA:
        other = other.sel(cluster=list(names.values())).assign_coords(cluster=list(names))
        other["cluster_effect"] *= sign
    else:
        other["mean"], other["sd"] = (other["mean"] - origins) / units, other["sd"] / abs(units)
    assert_same_distribution(one, other)

    # Rows share the error of the 250 draws that a prediction averages, but not their latent values.
    expected = fits[0].scores(table, "q2")
    gap = (fits[1].scores(recoded, "q2") - ORIGINS[1]) / UNITS[1] - expected
    assert gap.std() < table.q2.std() * np.sqrt(2 / 250)


@pytest.mark.shared
@both_models
def test_what_is_planted_in_framingham_is_found_and_a_permuted_column_is_not(model, shared):
    rng, real = np.random.default_rng(0), ["age", "totChol", "BMI", "heartRate"]
    table = pd.read_csv(shared / "data/framingham.csv").dropna(subset=[*real, "education"])
    scores = table[real].apply(stats.zscore)
    if model is COPULA:
        scores = stats.norm.ppf(table[real].rank() / (len(table) + 1))
    scores, graduate = np.asarray(scores), (table.education == 4).to_numpy()
    slope, shift = 0.3, 0.4 * (model is COPULA)
    planted = slope * scores[:, 3] + shift * graduate + rng.normal(size=len(table))
    if model is COPULA:
        planted = np.searchsorted([0.2, 0.8, 1.4, 2.2], planted)
    columns = [*table[real].to_numpy().T, planted, rng.permutation(table.sysBP)]
    given = pd.DataFrame(np.transpose(columns), columns=ITEMS)
    fit = model.fit(given.assign(cluster=table.education.to_numpy()), seed=1)
    assert fit.converged

    edges = fit.edges().set_index(["a", "b"])
    signal = slope * np.linalg.inv(np.cov(scores.T))[3, 3] ** -0.5
    link = edges.loc["q4", "q5"]
    assert link.verdict == "present"
    assert abs(link["mean"] - signal / np.hypot(signal, 1)) < 4 * link.sd
    slopes = fit.regress("q5")
    assert (abs(slopes["mean"] - np.eye(5)[3] * slope / np.hypot(slope, 1)) < 4 * slopes.sd).all()
    unlinked = edges.query("b in ['q5', 'q6']").drop(("q4", "q5"))
    assert len(unlinked) == 8 and (unlinked.verdict != "present").all()
    assert (abs(unlinked["mean"]) < 4 * unlinked.sd).all()
    if model is COPULA:
        found = fit.compare_clusters(4, [1, 2, 3]).loc[["q5", "q6"]]
        # The difference is reported in total sds, which hold the variance between clusters.
        within = np.sqrt(1 - fit.draws("cluster_cov")[:, 4, 4].mean()) / np.hypot(slope, 1)
        difference = shift + slope * (scores[graduate, 3].mean() - scores[~graduate, 3].mean())
        assert (abs(found["mean"] - [difference * within, 0]) < 4 * found.sd).all()
        assert found.hdi_low["q5"] > 0


def assert_nominal(coverage, se):
    """Hold coverage to 90 to 98%, give or take 3 standard errors."""
    assert (coverage > 0.9 - 3 * se).all(), coverage
    assert (coverage < 0.98 + 3 * se).all(), coverage


@pytest.mark.slow
def test_differences_between_clusters_and_intraclass_correlations_are_covered():
    figures = cluster_experiment(clusters=20, items=6, kappa=None, replicates=8, seed=1)
    assert len(figures) == 12 and (figures.converged == 1).all()
    assert (figures.coverage > 0.9 - 3 * figures.se).all(), figures
    # Pooled too, since so few surveys can all be covered in one setting.
    kinds = figures.assign(variance=figures.se**2).groupby("intervals")
    assert_nominal(kinds.coverage.mean(), kinds.variance.sum() ** 0.5 / 4)


def heaped_table(rng, model, rows):
    """Normal items are heaped on half sds, in wild units, and go missing after high answers."""
    if model is COPULA:
        return uneven_survey(rng, rows, 4, CORR, INTRACLASS)[0].sample(frac=1, random_state=rng)
    values = np.round(2 * rng.multivariate_normal(np.zeros(6), CORR, rows)) / 2
    values[(values[:, 0] > 0) & (rng.random(rows) < 0.5), 1] = np.nan
    return pd.DataFrame(values * abs(UNITS) + ORIGINS, columns=ITEMS)


def interval_coverage(model, seed):
    table = heaped_table(np.random.default_rng(seed), model, 660)
    fit, new = model.fit(table[:600], seed=seed), table[600:].dropna(subset="q4")
    # Rounding adds a twelfth of its squared step to each variance.
    sd = np.sqrt(1 + (model is GAUSSIAN) / 48)
    corr = np.where(np.eye(6), 1, CORR / sd**2)
    precision = np.linalg.inv(corr)
    partial = -precision / np.sqrt(np.outer(*[np.diag(precision)] * 2))
    pairs, summary = np.triu_indices(6, 1), fit.summary()
    predicted = fit.predict(new, "q4")

    def covered(name, truth):
        return holds(summary[summary.index.str.startswith(f"{name}[")], truth)

    links, strength = covered("partial_corr", partial[pairs]), abs(partial).sum(1) - 1
    figures = {
        "links": links[PARTIAL[pairs] != 0],
        "absent links": links[PARTIAL[pairs] == 0],
        "corr": covered("corr", corr[pairs])[corr[pairs] != 0],
        # No interval for a sum of sizes can hold the last item's zero.
        "strength": holds(fit.centrality(), strength)[:5],
        "regress": holds(fit.regress("q4", ["q1", "q3", "q5"]), slopes(corr, 3, [0, 2, 4])),
        "predict": new.q4.between(predicted.low, predicted.high),
    }
    if model is GAUSSIAN:
        figures |= {"mean": covered("mean", ORIGINS), "sd": covered("sd", sd * abs(UNITS))}
    return {name: np.mean(inside) for name, inside in figures.items()}


def slopes(corr, target, terms):
    return np.linalg.solve(corr[np.ix_(terms, terms)], corr[terms, target])


@pytest.mark.slow
@both_models
def test_reported_intervals_hold_the_truth_in_heaped_tables(model):
    shares = pd.DataFrame([interval_coverage(model, seed) for seed in range(40)])
    # Shrinkage towards zero covers a true zero more often than it says.
    assert shares.pop("absent links").mean() > 0.95
    assert_nominal(shares.mean(), shares.sem())
