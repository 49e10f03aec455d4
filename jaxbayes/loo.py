"""How well a fit predicts rows that were left out."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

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
    def from_terms(cls, terms: NDArray[Any], row: Any, weights: Any, observations: str) -> Self:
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


def loo_terms(log_likelihood: NDArray[Any]) -> NDArray[np.float64]:
    """Give row × `TERMS` from row × draw. The last draw is the posterior mean, and no draw."""
    at_mean = log_likelihood[:, -1].astype(float)
    gain = log_likelihood[:, :-1] - log_likelihood[:, -1:]
    draws = gain.shape[1]

    def average(values: NDArray[Any]) -> Any:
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


def error_of_sum(terms: NDArray[Any], weights: NDArray[Any]) -> float:
    """Give the standard error of a sum over people, where each term stands for several."""
    return float(np.sqrt(weights @ (terms - np.average(terms, weights=weights)) ** 2))


def _smoothed(terms: NDArray[Any]) -> tuple[Any, Any]:
    if terms.shape[1] < FEWEST_SMOOTHED:
        return np.log(terms.shape[1]) - logsumexp(-terms, 1), np.nan
    from arviz_stats.base import array_stats  # Slow to import, and large tables do without it.

    log_weights, shape = array_stats.psislw(terms, r_eff=1, axis=-1)
    return logsumexp(log_weights + terms, 1), shape
