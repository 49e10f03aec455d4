"""Means and intervals of draws."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.errors import require_between

SLAB_VALUES = 2**21


def describe(
    draws: NDArray[Any], prob: float, entries: NDArray[np.intp] | None = None
) -> pd.DataFrame:
    """Give the mean, sd and highest-density interval of columns of draw × entry."""
    from arviz_stats.base import array_stats  # Slow to import, and sampling does without it.

    require_between("prob", prob, 0, 1)
    entries = np.arange(draws.shape[1]) if entries is None else entries
    rows = [np.zeros((0, 4))]
    for slab in filter(len, np.array_split(entries, 1 + len(draws) * len(entries) // SLAB_VALUES)):
        values = np.ascontiguousarray(draws[:, slab].T, float)
        sd = values.std(1, ddof=1 if len(draws) > 1 else 0)
        rows.append(np.column_stack([values.mean(1), sd, array_stats.hdi(values, prob)]))
    return pd.DataFrame(np.concatenate(rows), columns=["mean", "sd", "hdi_low", "hdi_high"])
