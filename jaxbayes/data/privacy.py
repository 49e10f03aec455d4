"""What saved fits and reports say in place of one row's value."""

import numpy as np
from numpy.typing import NDArray

# A figure that stands in for single values is a mean of at least so many rows.
FEWEST_ROWS = 3


def mean_of(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average along the last axis, so that equal values give exactly themselves."""
    return np.asarray(values[..., 0] + (values - values[..., :1]).mean(-1))


def lowest(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average the few lowest values along the last axis."""
    count = min(FEWEST_ROWS, values.shape[-1])
    return mean_of(np.partition(values, count - 1)[..., :count])


def highest(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average the few highest values along the last axis."""
    return 0 - lowest(-values)
