"""How well a regression fits: LOO, DIC and the classical statistics, in one pass over the rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import xlogy

from jaxbayes import tables
from jaxbayes.loo import TERMS, Loo, loo_terms
from jaxbayes.models.regression.data import CELL_SIGNS, Sample, Values
from jaxbayes.models.regression.prediction import linear_predictors, log_probability
from jaxbayes.slabs import by_slabs
from jaxbayes_kernels.regression import by_predictor

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_DRAWS, FEWEST_DRAWS, WORK = 4000, 1000, 10**8


@dataclass(frozen=True)
class Assessment:
    """LOO, the log-likelihood at the posterior mean, and outcome × observation fitted risks."""

    loo: Loo
    log_likelihood: float
    risks: Values


def assess(fit: "RegressionFit", sample: Sample) -> Assessment:
    """Go through the observations in slabs, so that draws × rows is never held."""
    likelihood, weights = fit.model.likelihood, sample.weights
    coefficients = fit.coefficient_draws(
        int(np.clip(WORK // len(weights), FEWEST_DRAWS, MOST_DRAWS))
    )
    coefficients = [np.vstack([draws, draws.mean(0)]) for draws in coefficients]

    def of(rows: slice) -> Values:
        predictors = linear_predictors(sample.matrices, coefficients, sample.row[rows])
        signs = sample.signs[:, rows]
        terms = loo_terms(
            log_probability(likelihood, predictors, list(signs[..., None]), fit.run.dtype)
        )
        within = terms[:, TERMS.index("within")]
        risks = [np.where(signs[0] > 0, np.exp(within), -np.expm1(within))]
        if len(signs) == 2:
            risks = [(1 + np.tanh(each[:, :-1] / 2).mean(1)) / 2 for each in predictors[:2]]
        return np.column_stack([terms, *risks])

    terms, risks = np.split(by_slabs(of, len(weights), len(coefficients[0])), [len(TERMS)], 1)
    observations = tables.fingerprint([sample.table_row, weights, *sample.signs], None)
    loo = Loo.from_terms(terms, sample.table_row, weights, observations)
    return Assessment(loo, float(weights @ terms[:, TERMS.index("at_mean")]), risks.T)


def statistics(sample: Sample, assessment: Assessment) -> pd.Series:
    """List the figures of `RegressionFit.fit_statistics`."""
    loo, people = assessment.loo, sample.weights.sum()
    slopes = sum(term != "1" for design in by_predictor(sample.designs) for term in design.terms)
    r2 = 1 - assessment.log_likelihood / _null_log_likelihood(sample)
    errors = (sample.signs > 0) - assessment.risks
    figures = {
        "n": people,
        "log_likelihood": assessment.log_likelihood,
        "mcfadden_r2": r2,
        "adjusted_r2": 1 - (1 - r2) * (people - 1) / (people - slopes - 1)
        if people > slopes + 1
        else np.nan,
        "rmse": np.sqrt(np.average(errors**2, weights=(sample.signs != 0) * sample.weights)),
        "dic": loo.dic,
        "p_dic": loo.p_dic,
        "elpd_loo": loo.elpd,
        "se_loo": loo.se,
        "p_loo": loo.p_loo,
        "unreliable_loo": loo.unreliable,
    }
    return pd.Series(figures, name="value").rename_axis("statistic")


def _null_log_likelihood(sample: Sample) -> float:
    """Maximise the likelihood without covariates. A row with one outcome allows two cells."""
    cells = np.array(CELL_SIGNS if len(sample.signs) == 2 else [(1,), (-1,)])
    counts = pd.Series(sample.weights).groupby(list(sample.signs)).sum()
    allows = (counts.index.to_frame().to_numpy()[:, None] * cells >= 0).all(2)
    shares = np.full(len(cells), 1 / len(cells))
    for _ in range(500):
        shares *= (counts.to_numpy() / (allows @ shares)) @ allows / counts.sum()
    return float(xlogy(counts, allows @ shares).sum())
