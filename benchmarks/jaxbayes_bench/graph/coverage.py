"""How often a copula graph's 95% intervals hold the truth: in the study, and in uneven surveys."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import require_count
from jaxbayes.models.base.model import fit_many
from jaxbayes.models.graph import CopulaGraph, GraphFit
from jaxbayes.results.intervals import describe
from jaxbayes.run.layout import MOST_LANES

CLUSTERS, ROWS = 20, 1000
LEVELS = 0, 5, 5, 2, 0, 2
# Entries of the inverse correlation matrix. The first two are the study's.
ENTRIES = {(0, 1): -0.918, (0, 2): 0.067, (2, 3): -0.6, (3, 4): 0.4, (4, 5): -0.5, (1, 5): -0.3}
CLUSTER_COV = 0.12 * np.eye(len(LEVELS)) + 0.08

# Intraclass correlations, which the items take in turn.
INTRACLASS = {"0.02": [0.02], "0.1": [0.1], "0.4": [0.4], "mixed": [0.02, 0.1, 0.4, 0.4, 0.02, 0.1]}
# The shares below each cutpoint: a skewed measurement, a heaped scale, and a yes from 15%.
SHARES = None, [0.55, 0.75, 0.9, 0.97], [0.85]
SIZE_SD, EFFECT_CORR, NEIGHBOUR_CORR, MISSING = 0.8, 0.3, 0.4, 0.05


def true_precision() -> Values:
    """Find the diagonal that makes `ENTRIES` part of the inverse of a correlation matrix."""
    precision = 3 * np.eye(len(LEVELS))
    for pair, value in ENTRIES.items():
        precision[pair] = precision[pair[::-1]] = value
    for item in np.tile(np.arange(len(LEVELS)), 200):
        precision[item, item] += 1 - 1 / np.linalg.inv(precision)[item, item]
    return precision


def experiment(
    values_of_t: Sequence[float], kappa: float | None, replicates: int, seed: int
) -> pd.DataFrame:
    """Fit the same simulated surveys at each t, and give the coverage of each kind of entry."""
    precision = true_precision()
    scale = np.sqrt(np.diag(precision))
    upper = np.triu(np.ones_like(precision, bool), 1)
    size = np.abs(precision)
    kinds = {
        "Ψ": ("cluster_cov", upper | np.eye(len(scale), dtype=bool)),
        "ω12 = -0.918": ("precision", upper & (size > 0.9)),
        "other large ω": ("precision", upper & (size > 0.1) & (size < 0.9)),
        "ω13 = 0.067": ("precision", upper & (size > 0) & (size < 0.1)),
        "ω = 0": ("precision", upper & (size == 0)),
    }
    rows: list[dict[str, object]] = []
    for first in range(0, replicates, MOST_LANES):
        surveys = [
            CopulaGraph(cluster="cluster").simulate(
                ROWS,
                levels=LEVELS,
                clusters=CLUSTERS,
                missing=0,
                partial_corr=-precision / np.outer(scale, scale),
                cluster_cov=CLUSTER_COV,
                seed=seed * replicates + replicate,
            )
            for replicate in range(first, min(first + MOST_LANES, replicates))
        ]
        tables, truth = [each.table for each in surveys], surveys[0].truth
        models = (CopulaGraph(cluster="cluster", t=t, kappa=kappa) for t in values_of_t)
        fits = (fit_many(model, tables, seed=first, progress=False) for model in models)
        for fit in chain.from_iterable(fits):
            covered = {
                "precision": _covered(np.linalg.inv(fit.draws("corr")), precision),
                "cluster_cov": _covered(fit.draws("cluster_cov"), truth.cluster_cov.to_numpy()),
            }
            whole = {"t": fit.model.t, "converged": fit.converged}
            for kind, (name, mask) in kinds.items():
                rows.append(whole | {"entries": kind, "covered": covered[name][mask].mean()})
    return _summarise(rows, ["entries", "t"]).loc[list(kinds)].reset_index()


def uneven_survey(
    rng: np.random.Generator, rows: int, clusters: int, corr: Values, intraclass: Values
) -> tuple[pd.DataFrame, Values]:
    """Simulate heaped answers in clusters of unequal size, and return the effects too.

    `corr` holds within clusters, and each item's total latent sd is 1.
    """
    weights = rng.lognormal(0, SIZE_SD, clusters)
    sizes = 2 + rng.multinomial(rows - 2 * clusters, weights / weights.sum())
    index = np.repeat(np.arange(clusters), sizes)
    origin, between = np.zeros(len(corr)), EFFECT_CORR + (1 - EFFECT_CORR) * np.eye(len(corr))
    effects = rng.multivariate_normal(origin, between, clusters, method="cholesky")
    effects *= np.sqrt(intraclass)
    within = rng.multivariate_normal(origin, corr, rows, method="cholesky")
    table: dict[str, Positions | Values] = {"cluster": index}
    for item, latent in enumerate((effects[index] + within * np.sqrt(1 - intraclass)).T):
        shares = SHARES[item % len(SHARES)]
        answers = np.exp(latent) if shares is None else ndtri(shares).searchsorted(latent)
        table[f"q{item + 1}"] = np.where(rng.random(rows) < MISSING, np.nan, answers)
    return pd.DataFrame(table), effects


def cluster_experiment(
    clusters: int, items: int, kappa: float | None, replicates: int, seed: int
) -> pd.DataFrame:
    """Give the coverage of differences between clusters, and of intraclass correlations."""
    require_count("clusters", clusters, 2, ROWS // 2)
    rng, model = np.random.default_rng(seed), CopulaGraph(cluster="cluster", kappa=kappa)
    corr = NEIGHBOUR_CORR ** np.abs(np.subtract.outer(range(items), range(items)))
    rows: list[dict[str, object]] = []
    for name, values in INTRACLASS.items():
        intraclass = np.resize(values, items)
        for replicate in range(replicates):
            table, effects = uneven_survey(rng, ROWS, clusters, corr, intraclass)
            fit = model.fit(table, seed=replicate, progress=False)
            rows += [
                {"intervals": kind, "icc": name, "covered": share, "converged": fit.converged}
                for kind, share in cluster_coverage(fit, effects, intraclass).items()
            ]
    return _summarise(rows, ["intervals", "icc"]).sort_index().reset_index()


def cluster_coverage(fit: GraphFit, effects: Values, intraclass: Values) -> dict[str, float]:
    """Give the share of each kind of interval that holds the truth, for clusters named from 0."""
    clusters = np.arange(len(effects))
    # Neighbours in pairs, and one half against the other.
    sides = [*clusters[: len(clusters) // 2 * 2].reshape(-1, 2, 1), np.array_split(clusters, 2)]
    differences = [
        holds(fit.compare_clusters(a, b), effects[a].mean(0) - effects[b].mean(0)) for a, b in sides
    ]
    variances = np.diagonal(fit.draws("cluster_cov"), axis1=1, axis2=2)
    return {
        "compare_clusters": float(np.mean(differences)),
        "cluster_effects": holds(fit.cluster_effects(), effects - effects.mean(0)).mean(),
        "intraclass": _covered(variances, intraclass).mean(),
    }


def holds(intervals: pd.DataFrame, truth: Values) -> Flags:
    """Mark the true values that lie in their intervals, which are listed in the same order."""
    inside = (intervals.hdi_low <= truth.ravel()) & (truth.ravel() <= intervals.hdi_high)
    return np.asarray(inside).reshape(truth.shape)


def _covered(draws: Values, truth: Values) -> Flags:
    return holds(describe(draws.reshape(len(draws), -1), 0.95), truth)


def _summarise(rows: list[dict[str, object]], by: list[str]) -> pd.DataFrame:
    figures = pd.DataFrame(rows).groupby(by, sort=False)
    return figures.agg(
        coverage=("covered", "mean"), se=("covered", "sem"), converged=("converged", "mean")
    )
