"""The source study's experiment: how often do 95% intervals for Ω and Ψ hold the truth?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.fitting import fit_many
from jaxbayes.intervals import describe
from jaxbayes.models.graph import CopulaGraph
from jaxbayes.run.layout import MOST_LANES

CLUSTERS, ROWS = 20, 1000
LEVELS = 0, 5, 5, 2, 0, 2
# Entries of the inverse correlation matrix. The first two are the study's.
ENTRIES = {(0, 1): -0.918, (0, 2): 0.067, (2, 3): -0.6, (3, 4): 0.4, (4, 5): -0.5, (1, 5): -0.3}
CLUSTER_COV = 0.12 * np.eye(len(LEVELS)) + 0.08


def true_precision() -> NDArray[Any]:
    """Find the diagonal that makes `ENTRIES` part of the inverse of a correlation matrix."""
    precision = 3 * np.eye(len(LEVELS))
    for pair, value in ENTRIES.items():
        precision[pair] = precision[pair[::-1]] = value
    for item in np.tile(np.arange(len(LEVELS)), 200):
        precision[item, item] += 1 - 1 / np.linalg.inv(precision)[item, item]
    return precision


def experiment(
    values_of_t: Sequence[float], kappa: float, replicates: int, seed: int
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
    rows = []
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
        for fit in (
            fit for model in models for fit in fit_many(model, tables, seed=first, progress=False)
        ):
            covered = {
                "precision": _covered(np.linalg.inv(fit.draws("corr")), precision),
                "cluster_cov": _covered(fit.draws("cluster_cov"), truth.cluster_cov.to_numpy()),
            }
            rows += [
                {
                    "t": fit.model.t,
                    "entries": kind,
                    "covered": covered[name][mask].mean(),
                    "converged": fit.converged,
                }
                for kind, (name, mask) in kinds.items()
            ]
    figures = pd.DataFrame(rows).groupby(["entries", "t"], sort=False)
    summary = figures.agg(
        coverage=("covered", "mean"), se=("covered", "sem"), converged=("converged", "mean")
    )
    return summary.loc[list(kinds)].reset_index()


def _covered(draws: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.bool_]:
    intervals = describe(draws.reshape(len(draws), -1), 0.95)
    inside = (intervals.hdi_low <= truth.ravel()) & (truth.ravel() <= intervals.hdi_high)
    return np.asarray(inside).reshape(truth.shape)
