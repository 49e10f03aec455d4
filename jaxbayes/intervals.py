"""Means and intervals of draws."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.errors import require_between
from jaxbayes.slabs import by_slabs

FIGURES = ["mean", "sd", "hdi_low", "hdi_high"]
ESTIMATE = ["mean", "hdi_low", "hdi_high"]


def describe(
    draws: NDArray[Any], prob: float, entries: NDArray[np.intp] | None = None
) -> pd.DataFrame:
    """Give the mean, sd and highest-density interval of columns of draw × entry."""
    require_between("prob", prob, 0, 1)

    def of(some: slice) -> NDArray[Any]:
        return row_figures(draws[:, some if entries is None else entries[some]].T, prob)

    count = draws.shape[1] if entries is None else len(entries)
    return pd.DataFrame(by_slabs(of, count, len(draws)), columns=FIGURES)


def describe_signed(draws: NDArray[Any], prob: float) -> pd.DataFrame:
    """Add to `describe` the probability that each entry is positive."""
    return describe(draws, prob).assign(p_positive=np.count_nonzero(draws > 0, 0) / len(draws))


def row_figures(values: NDArray[Any], prob: float) -> NDArray[np.float64]:
    """Give row × `FIGURES` for row × draw.

    The interval is ArviZ's, and is tested against it. ArviZ sorts one row at a time.
    """
    ordered = np.array(values, np.result_type(values, np.float32), order="C")
    ordered.sort(1)
    size, rows = ordered.shape[1], np.arange(len(ordered))
    span = int(prob * size)
    with np.errstate(invalid="ignore", over="ignore"):
        first = (ordered[:, span:] - ordered[:, : size - span].astype(float)).argmin(1)
        low, high = ordered[rows, first], ordered[rows, first + span]
        apart = ordered.astype(float)
        mean = apart.mean(1)
        apart -= mean[:, None]
        sd = np.sqrt(np.vecdot(apart, apart) / max(size - 1, 1))
    return np.where(np.isnan(mean)[:, None], np.nan, np.column_stack([mean, sd, low, high]))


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
