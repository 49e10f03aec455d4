"""Probabilities for rows under posterior draws."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes.intervals import FIGURES, row_figures
from jaxbayes.models.regression.data import CELL_SIGNS, Values
from jaxbayes.run import program
from jaxbayes.slabs import by_slabs
from jaxbayes_kernels.regression import LIKELIHOODS, by_predictor

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_DRAWS = 4000
PIECE = 2**16


def log_probability(
    likelihood: str, predictors: Sequence[Values], signs: Sequence[Any], dtype: str = "float64"
) -> Values:
    """Evaluate a kernel's likelihood on the host, on arrays that broadcast together."""
    arrays = np.broadcast_arrays(*predictors, *signs)
    flat = np.empty((len(arrays), -(-arrays[0].size // PIECE), PIECE), dtype)
    flat[:, -1:] = 0
    for row, array in zip(flat, arrays, strict=True):
        row.ravel()[: array.size].reshape(array.shape)[...] = array
    # Pieces of one size share one compiled function.
    evaluate = program.host_call(_evaluate, dtype, likelihood, len(predictors))
    pieces = [evaluate(*each) for each in flat.swapaxes(0, 1)]
    return np.concatenate([*pieces, flat[0, :0, 0]])[: arrays[0].size].reshape(arrays[0].shape)


def _evaluate(likelihood: str, predictors: int, *arrays: Any) -> Any:
    return LIKELIHOODS[likelihood](arrays[:predictors], arrays[predictors:])


def linear_predictors(
    matrices: Sequence[Values], coefficients: Sequence[Values], rows: Any
) -> list[Values]:
    """Give each linear predictor as row × draw, for some rows."""
    return [
        matrix[rows] @ draws.T
        for matrix, draws in zip(by_predictor(matrices), coefficients, strict=True)
    ]


def predict(fit: "RegressionFit", table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise each row's probabilities; see `RegressionFit.predict`."""
    matrices = [design.all_rows(table) for design in fit.designs]
    coefficients = fit.coefficient_draws(MOST_DRAWS)

    def quantities(rows: slice) -> dict[str, Values]:
        return _quantities(fit, linear_predictors(matrices, coefficients, rows))

    def summarise(rows: slice) -> Values:
        return np.hstack([row_figures(each, prob) for each in quantities(rows).values()])

    figures = by_slabs(summarise, len(table), len(coefficients[0]))
    figures[np.any([np.isnan(matrix[:, 0]) for matrix in matrices], 0)] = np.nan
    columns = pd.MultiIndex.from_product([list(quantities(slice(1))), FIGURES])
    result = pd.DataFrame(figures, table.index, columns)
    return result["risk"] if len(coefficients) == 1 else result


def _quantities(fit: "RegressionFit", predictors: list[Values]) -> dict[str, Values]:
    def logs(signs: Sequence[int]) -> Values:
        return log_probability(fit.model.likelihood, predictors, signs, fit.run.dtype)

    if len(predictors) == 1:
        return {"risk": np.exp(logs([1]))}
    (first, second), cells = fit.model.outcomes, list(map(logs, CELL_SIGNS))
    both, first_only, second_only, neither = np.exp(cells)

    def share(cell: int, rival: int) -> Values:
        return np.asarray(1 / (1 + np.exp(cells[rival] - cells[cell])))

    with np.errstate(invalid="ignore", over="ignore"):
        return {
            first: np.minimum(both + first_only, 1),
            second: np.minimum(both + second_only, 1),
            "both": both,
            f"{first} only": first_only,
            f"{second} only": second_only,
            "neither": neither,
            f"{first} given {second}": share(0, 2),
            f"{first} given no {second}": share(1, 3),
            f"{second} given {first}": share(0, 1),
            f"{second} given no {first}": share(2, 3),
            "odds_ratio": np.exp(predictors[2]),
        }
