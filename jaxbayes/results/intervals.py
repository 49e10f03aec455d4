"""Means and intervals of draws."""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes.errors import require_between
from jaxbayes.parallel import by_blocks
from jaxbayes_kernels.shapes import Positions, Values, evenly_spaced

FIGURES = ["mean", "sd", "hdi_low", "hdi_high"]
ESTIMATE = ["mean", "hdi_low", "hdi_high"]
FEWEST_SMOOTHED, LONGEST_SMOOTHED = 100, 1.1
# The first two are in normal scores.
BANDWIDTH, SCORE_STEP, STARTS = 0.3, 0.1, 101


def describe(
    draws: np.ndarray, prob: float, entries: NDArray[np.intp] | None = None
) -> pd.DataFrame:
    """Give the mean, sd and highest-density interval of columns of draw × entry."""
    require_between("prob", prob, 0, 1)

    def of(some: slice) -> Values:
        return row_figures(draws[:, some if entries is None else entries[some]].T, prob)

    count = draws.shape[1] if entries is None else len(entries)
    return pd.DataFrame(by_blocks(of, count, len(draws)), columns=FIGURES)


def describe_signed(draws: np.ndarray, prob: float) -> pd.DataFrame:
    """Add to `describe` the probability that each entry is positive."""
    return describe(draws, prob).assign(p_positive=np.count_nonzero(draws > 0, 0) / len(draws))


def row_figures(values: np.ndarray, prob: float) -> NDArray[np.float64]:
    """Give row × `FIGURES` for row × draw."""
    ordered = np.array(values, np.result_type(values, np.float32), order="C")
    ordered.sort(1)
    size = ordered.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = _highest_density(ordered, int(prob * size))
        apart = ordered.astype(float)
        mean = apart.mean(1)
        apart -= mean[:, None]
        sd = np.sqrt(np.vecdot(apart, apart) / max(size - 1, 1))
    return np.where(np.isnan(mean)[:, None], np.nan, np.column_stack([mean, sd, low, high]))


def _highest_density(ordered: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose two draws of each sorted row, `span` places apart.

    Where the very shortest such interval lies is mostly chance, and settles only as the cube root
    of the draws. So its place is taken from a smoothed quantile function, unless a spike or a
    second mode makes that interval clearly longer.
    """
    size, rows = ordered.shape[1], np.arange(len(ordered))
    widths = ordered[:, span:] - ordered[:, : size - span].astype(float)
    first = widths.argmin(1)
    if size >= FEWEST_SMOOTHED:
        ranks, starts, smoother = _width_smoother(size, span)
        smooth = starts[(ordered[:, ranks].astype(float) @ smoother).argmin(1)]
        first = np.where(
            widths[rows, smooth] <= LONGEST_SMOOTHED * widths[rows, first], smooth, first
        )
    return ordered[rows, first], ordered[rows, first + span]


@lru_cache(maxsize=16)
def _width_smoother(size: int, span: int) -> tuple[Positions, Positions, Values]:
    """Give some ranks, some starts, and the map from the former's draws to the latter's widths.

    It is a local linear fit on normal scores, which moves no normal or log-normal interval.
    """
    scores = ndtri((np.arange(size) + 0.5) / size)
    ranks = np.unique(scores.searchsorted(np.arange(scores[0], scores[-1], SCORE_STEP)))
    starts = evenly_spaced(size - span, STARTS)

    def local_line(at: NDArray[np.intp]) -> Values:
        apart = scores[ranks, None] - scores[at]
        kernel = np.gradient(scores[ranks])[:, None] * np.exp(-((apart / BANDWIDTH) ** 2) / 2)
        weights = kernel * ((kernel * apart**2).sum(0) - apart * (kernel * apart).sum(0))
        return weights / weights.sum(0)

    return ranks, starts, local_line(starts + span) - local_line(starts)


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the means and intervals of log ratios into ratios."""
    with np.errstate(over="ignore"):
        return pd.DataFrame(np.exp(table[ESTIMATE]))


def excludes(table: pd.DataFrame, value: float = 0) -> pd.Series:
    """Flag the rows whose intervals lie wholly on one side of a value."""
    return (table.hdi_low > value) | (table.hdi_high < value)


def central_shares(prob: float) -> dict[str, float]:
    """Give the quantiles of a median and of a central interval."""
    return {"median": 0.5, "low": (1 - prob) / 2, "high": (1 + prob) / 2}
