"""How well a fit predicts rows that were left out."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from jaxbayes_kernels.shapes import Positions, Values

UNRELIABLE_K = 0.7
# Below this variance of a row's log-likelihood its importance weights are within 1% of full
# efficiency, and Pareto smoothing changes nothing that shows.
EVEN_VARIANCE = 0.01
FEWEST_SMOOTHED = 100
TERMS = ["elpd", "pareto_k", "within", "mean", "at_mean"]


@dataclass(frozen=True)
class Loo:
    """PSIS leave-one-out cross-validation, and the deviance information criterion.

    Attributes:
        pointwise: For each distinct observation, its `row` in the table, how many people it
            stands for (`weight`), the `elpd` of one of them, and `pareto_k`. That is NaN where the
            importance weights are too even to need smoothing.
        observations: A hash of the outcomes, which is equal for fits that can be compared.
    """

    elpd: float
    se: float
    p_loo: float
    dic: float
    p_dic: float
    pointwise: pd.DataFrame = field(repr=False)
    observations: str = field(repr=False)

    @classmethod
    def from_terms(cls, terms: Values, row: Positions, weights: Values, observations: str) -> Self:
        """Add up observation × `TERMS`."""
        elpd, shape, within, mean, at_mean = terms.T
        p_dic = float(2 * weights @ (at_mean - mean))
        columns = {"row": row, "weight": weights, "elpd": elpd, "pareto_k": shape}
        return cls(
            elpd=float(weights @ elpd),
            se=error_of_sum(elpd, weights),
            p_loo=float(weights @ (within - elpd)),
            dic=2 * p_dic - 2 * float(weights @ at_mean),
            p_dic=p_dic,
            pointwise=pd.DataFrame(columns),
            observations=observations,
        )

    @property
    def unreliable(self) -> int:
        """Count the observations with Pareto k above 0.7, whose estimates cannot be trusted."""
        return int((self.pointwise.pareto_k > UNRELIABLE_K).sum())


def loo_terms(log_likelihood: Values) -> Values:
    """Give row × `TERMS` from row × draw. The last draw is the posterior mean, and no draw."""
    at_mean = log_likelihood[:, -1].astype(float)
    gain = log_likelihood[:, :-1] - log_likelihood[:, -1:]
    draws = gain.shape[1]

    def average(values: Values) -> Values:
        return (values @ np.ones(draws, values.dtype)).astype(float) / draws

    with np.errstate(all="ignore"):
        # Averaged as departures from 1, which float32 adds up without losing their digits.
        ratio, mean = np.exp(gain), average(gain)
        within, elpd = np.log1p(average(ratio - 1)), -np.log1p(average(1 / ratio - 1))
        shape = np.full(len(gain), np.nan)
        if (uneven := ~(np.vecdot(gain, gain) / draws - mean**2 < EVEN_VARIANCE)).any():
            own = gain[uneven].astype(float)
            within[uneven] = logsumexp(own, 1) - np.log(draws)
            elpd[uneven], shape[uneven] = _smoothed(own)
    return np.column_stack([elpd + at_mean, shape, within + at_mean, mean + at_mean, at_mean])


def error_of_sum(terms: Values, weights: Values) -> float:
    """Give the standard error of a sum over people, where each term stands for several."""
    return float(np.sqrt(weights @ (terms - np.average(terms, weights=weights)) ** 2))


def _smoothed(terms: Values) -> tuple[Values, Values]:
    """Give each row's elpd and Pareto k, by the method of Vehtari et al. (2024).

    This is tested against ArviZ, whose import and loop over rows take longer than most fits.
    """
    draws = terms.shape[1]
    terms = -np.sort(-terms, 1)
    log_weights, shape = terms[:, -1:] - terms, np.full(len(terms), np.nan)
    if draws >= FEWEST_SMOOTHED:
        size = int(min(draws / 5, 3 * draws**0.5))
        threshold = np.exp(log_weights[:, -size - 1, None])
        shape, scale = _pareto_fit(np.exp(log_weights[:, -size:]) - threshold)
        beyond = np.log1p(-(np.arange(size) + 0.5) / size)
        expected = threshold + scale[:, None] * np.expm1(-shape[:, None] * beyond) / shape[:, None]
        fitted = np.isfinite(expected).all(1)
        log_weights[fitted, -size:] = np.log(np.minimum(expected[fitted], 1))
    return logsumexp(log_weights + terms, 1) - logsumexp(log_weights, 1), shape


def _pareto_fit(excess: Values) -> tuple[Values, Values]:
    """Fit a generalised Pareto's shape and scale to each sorted row (Zhang and Stephens, 2009)."""
    size = excess.shape[1]
    points, quartile = 30 + int(size**0.5), excess[:, int(size / 4 + 0.5) - 1, None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)

    def shape_at(theta: Values) -> Values:
        return np.log1p(-theta[..., None] * excess).mean(-1)

    shapes = shape_at(grid.T).T
    theta = (softmax(size * (np.log(-grid / shapes) - shapes), 1) * grid).sum(1)
    shape = shape_at(theta)
    # Ten imagined draws pull the shape towards ½. A tail of ties has none, and one that
    # underflows is as bad as can be.
    shrunk = np.where(quartile[:, 0] > excess[:, 0], (size * shape + 5) / (size + 10), np.nan)
    return np.where(
        quartile[:, 0] < 1e-300 * (excess[:, -1] > 0.99), np.inf, shrunk
    ), -shape / theta
