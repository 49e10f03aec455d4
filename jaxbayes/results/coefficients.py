"""The table of a formula's coefficients, for every family."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbayes.results.intervals import describe_signed


def coefficient_table(
    draws: np.ndarray | None, terms: Sequence[str], prob: float, **axes: Sequence[object]
) -> pd.DataFrame:
    """Give each coefficient's mean, sd, interval and probability of being positive.

    Args:
        draws: Draw × any further `axes` × term, or None where there is no term.
        axes: The labels along each further axis, by its name.
    """
    flat = np.zeros((2, 0)) if draws is None else draws.reshape(len(draws), -1)
    index = pd.Index(terms, name="term")
    if axes:
        index = pd.MultiIndex.from_product([*axes.values(), terms], names=[*axes, "term"])
    return describe_signed(flat, prob).set_axis(index)
