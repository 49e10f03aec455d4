"""The kernels' likelihoods, evaluated on the host for rows under draws."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.models.regression.data import Values, cell_signs
from jaxbayes.parallel import BLOCK_VALUES, in_parallel
from jaxbayes.run import program
from jaxbayes_kernels.regression import INVERSE_LINKS, LIKELIHOODS, by_predictor

# Of the four cells, each that has an outcome, with the one that differs only in lacking it.
RIVALS = (0, 2), (1, 3), (0, 1), (2, 3)


def linear_predictors(
    matrices: Sequence[Values], coefficients: Sequence[Values], rows: Any
) -> list[Values]:
    """Give each linear predictor as row × draw, for some rows."""
    return [
        matrix[rows] @ draws.T
        for matrix, draws in zip(by_predictor(matrices), coefficients, strict=True)
    ]


def log_probability(
    likelihood: str, predictors: Sequence[Values], signs: Sequence[Any], dtype: str = "float64"
) -> Values:
    """Give the log probability of outcomes, on arrays that broadcast together."""
    return _elementwise(_log_probability, likelihood, [*predictors, *signs], dtype)[0]


def cell_probabilities(
    likelihood: str, predictors: Sequence[Values], dtype: str = "float64"
) -> list[Values]:
    """Give the chance of one outcome and of its absence, or those of two outcomes' four cells."""
    return _elementwise(_cells, likelihood, predictors, dtype)


def risks(likelihood: str, predictors: Sequence[Values], dtype: str = "float64") -> list[Values]:
    """Give the risk of one outcome, or for two the figures that `risk_names` lists."""
    return _elementwise(_risks, likelihood, predictors, dtype)


def risk_names(first: str, second: str) -> list[str]:
    """Name the margins, cells and conditional risks of two outcomes."""
    return [
        *(first, second, "both", f"{first} only", f"{second} only", "neither"),
        *(f"{first} given {second}", f"{first} given no {second}"),
        *(f"{second} given {first}", f"{second} given no {first}"),
    ]


def _log_probability(likelihood: str, *arrays: Any) -> list[Any]:
    predictors = (len(arrays) + 1) // 2
    return [LIKELIHOODS[likelihood](arrays[:predictors], arrays[predictors:])]


def _log_cells(likelihood: str, predictors: Sequence[Any]) -> Any:
    signs = cell_signs(min(len(predictors), 2)).astype(predictors[0].dtype)
    return LIKELIHOODS[likelihood](predictors, list(signs.T[..., None]))


def _cells(likelihood: str, *predictors: Any) -> list[Any]:
    return list(jnp.exp(_log_cells(likelihood, predictors)))


def _risks(likelihood: str, *predictors: Any) -> list[Any]:
    if len(predictors) == 1:
        return [INVERSE_LINKS[likelihood](predictors[0])]
    logs = lax.optimization_barrier(_log_cells(likelihood, predictors))
    cells = list(jnp.exp(logs))
    margins = [jnp.minimum(cells[0] + only, 1) for only in cells[1:3]]
    return margins + cells + [1 / (1 + jnp.exp(logs[rival] - logs[own])) for own, rival in RIVALS]


def _elementwise(
    function: Callable[..., Any], likelihood: str, arrays: Sequence[Any], dtype: str
) -> list[Values]:
    """Work in flat pieces of one size, which share one compiled function."""
    arrays = np.broadcast_arrays(*arrays)
    shape, size = arrays[0].shape, arrays[0].size
    flat = np.empty((len(arrays), max(1, -(-size // BLOCK_VALUES)) * BLOCK_VALUES), dtype)
    flat[:, size:] = 0
    for row, array in zip(flat, arrays, strict=True):
        row[:size].reshape(shape)[...] = array
    evaluate = program.host_call(function, dtype, likelihood)
    pieces = in_parallel(
        lambda piece: evaluate(*piece), flat.reshape(len(flat), -1, BLOCK_VALUES).swapaxes(0, 1)
    )
    joined = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, 1)
    return [each[:size].reshape(shape) for each in joined]
