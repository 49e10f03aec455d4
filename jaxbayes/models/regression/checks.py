"""Outcomes whose size of effect the data cannot bound."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from jaxbayes.errors import InputError, listing
from jaxbayes.models.regression.data import CELL_SIGNS, Sample, Values

MOST_ROUNDS = 30
# Past this many terms the linear programme would take longer than the fit.
MOST_TERMS = 150
TOLERANCE = 1e-6


def check_outcomes(sample: Sample, names: Sequence[str]) -> list[str]:
    """Refuse an outcome that never varies; name separation and empty cells of the 2 × 2 table."""
    cautions = []
    for name, signs in zip(names, sample.signs, strict=True):
        if signs.min() >= 0 or signs.max() <= 0:
            raise InputError(f"The outcome {name!r} never varies among the rows that can be used.")
        seen = signs != 0
        terms = _separating_terms(sample.matrices[0], sample.row[seen], signs[seen].astype(float))
        design = sample.designs[0]
        if named := [design.names[term] for term in terms if design.terms[term] != "1"]:
            cautions.append(
                f"The outcome {name!r} is separated by {listing(named)}: it is predicted without "
                f"error in some rows. The data give the direction of that effect, but its size "
                f"depends on the prior."
            )
    for cell in CELL_SIGNS if len(names) == 2 else ():
        if not np.equal(sample.signs.T, cell).all(1).any():
            states = (
                f"{'with' if sign > 0 else 'without'} {name}"
                for sign, name in zip(cell, names, strict=True)
            )
            cautions.append(
                f"Nobody is {' and '.join(states)}. With that cell empty, the size of the odds "
                f"ratio between the outcomes depends on the prior."
            )
    return cautions


def _separating_terms(matrix: Values, rows: np.ndarray, signs: Values) -> list[int]:
    """Find the terms of a direction in which no observation's likelihood falls and some rise.

    That is a linear programme. It starts with a few observations, and adds those it violates.
    """
    size = matrix.shape[1]
    high, low = matrix.max(0), matrix.min(0)
    centre = np.where(high > low, (high + low) / 2, 0) * (high == low).any()
    scale = np.where(high > low, high - low, 1)

    def signed(chosen: np.ndarray) -> Values:
        return signs[chosen, None] * (matrix[rows[chosen]] - centre) / scale

    gain = (np.bincount(rows, signs, len(matrix)) @ matrix - signs.sum() * centre) / scale
    chosen = np.unique(
        np.concatenate(
            [
                each[:: 1 + len(each) // (5 * size + 20)]
                for each in (np.flatnonzero(signs > 0), np.flatnonzero(signs < 0))
            ]
        )
    )
    for _ in range(MOST_ROUNDS if size <= MOST_TERMS else 0):
        best = linprog(-gain, -signed(chosen), np.zeros(len(chosen)), bounds=(-1, 1))
        if not best.success or -best.fun < 100 * TOLERANCE:
            return []
        margins = signs * (matrix @ (best.x / scale) - centre @ (best.x / scale))[rows]
        if margins.min() > -TOLERANCE:
            return (
                _alone(matrix, rows, signs) or np.flatnonzero(np.abs(best.x) > TOLERANCE).tolist()
            )
        chosen = np.union1d(chosen, margins.argsort()[: 2 * size + 10])
    return _alone(matrix, rows, signs)


def _alone(matrix: Values, rows: np.ndarray, signs: Values) -> list[int]:
    """Find the terms whose ranges with and without the event at most touch."""
    having, lacking = rows[signs > 0], rows[signs < 0]
    return [
        term
        for term, values in enumerate(matrix.T)
        if np.ptp(values) > 0
        and (
            values[having].min() >= values[lacking].max()
            or values[having].max() <= values[lacking].min()
        )
    ]
