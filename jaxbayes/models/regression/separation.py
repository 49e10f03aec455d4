"""Separation: binary outcomes whose size of effect the data cannot bound."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.regression.data import Sample

MOST_ROUNDS = 30
# Past this many terms the linear programme would take longer than the fit.
MOST_TERMS = 150
TOLERANCE = 1e-6


def separation_cautions(sample: Sample, names: Sequence[str]) -> list[str]:
    """Refuse an outcome that never varies, and name the terms that separate one."""
    cautions = []
    for name, signs in zip(names, sample.outcomes, strict=True):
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
    return cautions


def _separating_terms(matrix: Values, rows: Positions, signs: Values) -> list[int]:
    """Find the terms of a direction in which no observation's likelihood falls and some rise.

    That is a linear programme. It starts with a few observations, and adds those it violates.
    """
    size = matrix.shape[1]
    high, low = matrix.max(0), matrix.min(0)
    centre = np.where(high > low, (high + low) / 2, 0) * (high == low).any()
    scale = np.where(high > low, high - low, 1)

    def signed(chosen: Positions) -> Values:
        return signs[chosen, None] * (matrix[rows[chosen]] - centre) / scale

    gain = (np.bincount(rows, signs, len(matrix)) @ matrix - signs.sum() * centre) / scale
    sides = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    chosen = np.union1d(*(side[:: 1 + len(side) // (5 * size + 20)] for side in sides))
    for _ in range(MOST_ROUNDS if size <= MOST_TERMS else 0):
        best = linprog(-gain, -signed(chosen), np.zeros(len(chosen)), bounds=(-1, 1))
        if not best.success or -best.fun < 100 * TOLERANCE:
            return []
        margins = signs * (matrix @ (best.x / scale) - centre @ (best.x / scale))[rows]
        if margins.min() > -TOLERANCE:
            return _alone(matrix, rows, signs) or np.flatnonzero(abs(best.x) > TOLERANCE).tolist()
        chosen = np.union1d(chosen, margins.argsort()[: 2 * size + 10])
    return _alone(matrix, rows, signs)


def _alone(matrix: Values, rows: Positions, signs: Values) -> list[int]:
    """Find the terms whose ranges with and without the event at most touch."""
    having, lacking = rows[signs > 0], rows[signs < 0]

    def apart(values: Values) -> bool:
        some, others = values[having], values[lacking]
        return bool(some.min() >= others.max() or some.max() <= others.min())

    return [term for term, values in enumerate(matrix.T) if np.ptp(values) > 0 and apart(values)]
