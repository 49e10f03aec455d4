"""Probabilities for rows under posterior draws."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.intervals import describe
from jaxbayes.models.regression.data import CELL_SIGNS, Values
from jaxbayes.run import program
from jaxbayes_kernels.regression import LIKELIHOODS, by_predictor

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_DRAWS = 4000
SLAB_VALUES = 2**20
PIECE = 2**16


def log_probability(likelihood: str, predictors: Sequence[Values], signs: Sequence[Any]) -> Values:
    """Evaluate a kernel's likelihood in float64 on the host, on arrays that broadcast together."""
    arrays = np.broadcast_arrays(*predictors, *signs)
    flat = np.zeros((len(arrays), -(-arrays[0].size // PIECE) * PIECE))
    for row, array in zip(flat, arrays, strict=True):
        row[: array.size].reshape(array.shape)[...] = array
    result = np.empty(flat.shape[1])
    with program.on_host("float64"):
        # Pieces of one size share one compiled function.
        for start in range(0, flat.shape[1], PIECE):
            result[start : start + PIECE] = _evaluate(
                likelihood, len(predictors), flat[:, start : start + PIECE]
            )
    return result[: arrays[0].size].reshape(arrays[0].shape)


@partial(jax.jit, static_argnums=(0, 1))
def _evaluate(likelihood: str, predictors: int, arrays: Any) -> Any:
    return LIKELIHOODS[likelihood](list(arrays[:predictors]), list(arrays[predictors:]))


def linear_predictors(
    matrices: Sequence[Values], coefficients: Sequence[Values], rows: Any
) -> list[Values]:
    """Give each linear predictor as row × draw, for some rows."""
    return [
        matrix[rows] @ draws.T
        for matrix, draws in zip(by_predictor(matrices), coefficients, strict=True)
    ]


def slabs(rows: int, draws: int) -> Iterator[slice]:
    """Split rows so that rows × draws is never held whole."""
    height = max(1, SLAB_VALUES // draws)
    return (slice(start, start + height) for start in range(0, rows, height))


def predict(fit: "RegressionFit", table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise each row's probabilities; see `RegressionFit.predict`."""
    inputs = [design.inputs(table) for design in fit.designs]
    kept = np.all([each.notna().all(axis=1) for each in inputs], 0)
    matrices = [
        design.matrix(each, kept) if kept.any() else np.zeros((1, len(design.names)))
        for design, each in zip(fit.designs, inputs, strict=True)
    ]
    coefficients = fit.coefficient_draws(MOST_DRAWS)
    parts = []
    for rows in slabs(len(matrices[0]), len(coefficients[0])):
        quantities = _quantities(fit, linear_predictors(matrices, coefficients, rows))
        parts.append(
            pd.concat(
                {name: describe(values.T, prob) for name, values in quantities.items()}, axis=1
            )
        )
    result = pd.concat(parts).iloc[: kept.sum()].set_axis(np.flatnonzero(kept))
    result = result.reindex(range(len(table))).set_axis(table.index)
    return result["risk"] if len(coefficients) == 1 else result


def _quantities(fit: "RegressionFit", predictors: list[Values]) -> dict[str, Values]:
    likelihood = fit.model.likelihood
    if len(predictors) == 1:
        return {"risk": np.exp(log_probability(likelihood, predictors, [1]))}
    first, second = fit.model.outcomes
    both, first_only, second_only, neither = (
        np.exp(log_probability(likelihood, predictors, cell)) for cell in CELL_SIGNS
    )
    with np.errstate(invalid="ignore"):
        return {
            first: both + first_only,
            second: both + second_only,
            "both": both,
            f"{first} only": first_only,
            f"{second} only": second_only,
            "neither": neither,
            f"{first} given {second}": both / (both + second_only),
            f"{first} given no {second}": first_only / (first_only + neither),
            f"{second} given {first}": both / (both + first_only),
            f"{second} given no {first}": second_only / (second_only + neither),
            "odds_ratio": np.exp(predictors[2]),
        }
