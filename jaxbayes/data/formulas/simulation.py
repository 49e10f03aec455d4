"""Simulated covariates and coefficients for formulas."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jaxbayes.data.formulas.design import Design
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_between, require_known


def simulate_covariates(rng: np.random.Generator, texts: Iterable[str], rows: int) -> pd.DataFrame:
    """Draw the formulas' columns: three levels for those in `C(...)`, and else standard normals."""
    parsed = [Predictors.parse(text) for text in texts]
    factors = {name for each in parsed for name in each.declared_factors}
    names = dict.fromkeys(name for each in parsed for name in each.columns)
    columns = {
        name: rng.integers(1, 4, rows) if name in factors else rng.normal(size=rows)
        for name in names
    }
    return pd.DataFrame(columns, range(rows), copy=False)


def simulate_coefficients(
    rng: np.random.Generator,
    design: Design,
    matrix: Values,
    level: float,
    spread: float,
    given: object,
) -> Values:
    """Draw those not `given`, so that the predictor has mean `level` and sd about `spread`."""
    if not isinstance(given, Mapping):
        raise InputError(f"coef must map names to numbers, not {given!r}.")
    is_intercept = np.array([term == "1" for term in design.terms])
    sds = np.array([values.std() or 1 for values in matrix.T])
    coef = ~is_intercept * rng.normal(0, spread / np.sqrt(len(sds)), len(sds)) / sds
    for name, value in given.items():
        require_between(f"The coefficient of {name}", value, -1e12, 1e12)
        coef[design.names.index(require_known(name, design.names, "coefficient"))] = value
    if "Intercept" not in given:
        coef[is_intercept] = level - matrix.mean(0) @ coef
    return np.asarray(coef)
