"""Surveys simulated from a fitted graph, for its predictive checks."""

import numpy as np

from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.graph.prediction import LatentRows
from jaxbayes.results.checking import Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

MOST_CELLS = 60_000


def replicate(latent: LatentRows, chosen: Positions) -> Replicated:
    """Simulate some of the fitted rows again, in their clusters and with their gaps."""
    items, rng = latent.survey.items, np.random.default_rng(latent.seed)
    rows = np.flatnonzero(latent.survey.answered)
    rows = rows[evenly_spaced(len(rows), MOST_CELLS // len(items))]
    real = latent.survey.values[rows].T
    missing = np.isnan(real)
    # A copula's answers count by their order alone, so they are scored by their fitted bins.
    bins = latent.bins[:, rows] if latent.bins is not None else None

    def statistics(answers: Values | Positions) -> dict[str, float]:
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
        by_item = {"correlation with the rest": along}
        if bins is None:
            by_item["skewness"] = (scores**2 * scores).sum(1) / counts[:, 0]
        for figure, values in by_item.items():
            figures.update(zip((f"{name}: {figure}" for name in items), values, strict=True))
        return figures

    def simulated(draw: int) -> Values | Positions:
        mean, precision = latent.population(draw, latent.cluster[rows])
        values = mean + np.linalg.cholesky(np.linalg.inv(precision)) @ rng.normal(size=real.shape)
        return values if bins is None else latent.to_bins(draw, values)

    replicates = (statistics(simulated(draw)) for draw in chosen)
    return observed_first([statistics(real if bins is None else 1.0 * bins), *replicates])
