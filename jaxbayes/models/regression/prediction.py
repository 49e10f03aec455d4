"""Each row's risks, with their intervals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.models.regression.data import Values
from jaxbayes.models.regression.probabilities import linear_predictors, risk_names, risks
from jaxbayes.parallel import by_blocks
from jaxbayes.results.intervals import FIGURES, row_figures

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

# A few seconds' worth of rows × risks × draws.
MOST_VALUES = 320_000_000


def predict(fit: "RegressionFit", table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise each row's probabilities; see `RegressionFit.predict`."""
    matrices = [design.all_rows(table) for design in fit.designs]
    names = [*risk_names(*fit.model.outcomes), "odds_ratio"] if len(matrices) == 2 else ["risk"]
    coefficients = fit.affordable_draws(MOST_VALUES // max(len(table) * len(names), 1))

    def summarise(rows: slice) -> Values:
        predictors = linear_predictors(matrices, coefficients, rows)
        with np.errstate(over="ignore"):
            ratios = [np.exp(each) for each in predictors[2:]]
        quantities = risks(fit.model.likelihood, predictors, fit.run.dtype) + ratios
        return np.hstack([row_figures(each, prob) for each in quantities])

    figures = by_blocks(summarise, len(table), len(coefficients[0]))
    figures[np.any([np.isnan(matrix[:, 0]) for matrix in matrices], 0)] = np.nan
    if len(coefficients) == 1:
        return pd.DataFrame(figures, table.index, FIGURES)
    return pd.DataFrame(figures, table.index, pd.MultiIndex.from_product([names, FIGURES]))
