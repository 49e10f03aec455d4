"""Surveys simulated from a fitted graph, for its predictive checks."""

from typing import TYPE_CHECKING

import numpy as np

from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError
from jaxbayes.models.graph.prediction import LatentRows
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    import pandas as pd

    from jaxbayes.models.graph.fit import GraphFit

MOST_CELLS = 60_000


def replicate(fit: "GraphFit", table: "pd.DataFrame", prior: bool, seed: int) -> Replicated:
    """Simulate some of the fitted rows again, in their clusters and with their gaps."""
    if prior:
        raise InputError(
            "A graph's prior is restricted to valid correlation matrices, and cannot be simulated."
        )
    latent, rng = LatentRows(fit, table, seed), np.random.default_rng(seed)
    rows = np.flatnonzero(latent.survey.answered)
    rows = rows[evenly_spaced(len(rows), MOST_CELLS // len(fit.items))]
    real = latent.survey.values[rows].T
    missing = np.isnan(real)
    # A copula's answers count by their order alone, so they are scored by their fitted bins.
    bins = latent.bins[:, rows] if latent.bins is not None else None

    def statistics(answers: Values) -> dict[str, float]:
        counts = np.maximum((~missing).sum(1, keepdims=True), 1)
        answers = np.where(missing, 0, answers)
        scores = (answers - answers.sum(1, keepdims=True) / counts) * ~missing
        scores /= np.sqrt((scores**2).sum(1, keepdims=True) / counts) + 1e-30
        total = scores.sum(0)
        rest = total - scores
        with np.errstate(invalid="ignore"):
            along = (scores * rest).mean(1) / (scores.std(1) * rest.std(1))
            standard = (total - total.mean()) / total.std()
        figures = {
            "Sd of total scores": total.std(),
            "Skewness of total scores": (standard**2 * standard).mean(),
            "Kurtosis of total scores": np.square(standard**2).mean() - 3,
        }
        figures |= {
            f"{name}: correlation with the rest": value
            for name, value in zip(fit.items, along, strict=True)
        }
        skews = zip(
            fit.items if bins is None else (),
            (scores**2 * scores).sum(1) / counts[:, 0],
            strict=False,
        )
        return figures | {f"{name}: skewness": value for name, value in skews}

    def simulated(draw: int) -> Values:
        mean, precision = latent.population(draw, latent.cluster[rows])
        values = mean + np.linalg.cholesky(np.linalg.inv(precision)) @ rng.normal(size=real.shape)
        if fit.margins is None:
            return np.asarray(values)
        parts = zip(fit.margins, fit.draws("cutpoint")[draw], values, strict=True)
        return np.array([margin.edges(cuts)[1:-1].searchsorted(own) for margin, cuts, own in parts])

    replicates = (statistics(simulated(draw)) for draw in fit.spread_draws(REPLICATES))
    return observed_first([statistics(real if bins is None else 1.0 * bins), *replicates])
