"""How well a regression fits: LOO, DIC and the classical statistics, in one pass over the rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from jaxbayes.data import tables
from jaxbayes.models.regression.data import Sample, Values, cell_signs
from jaxbayes.models.regression.probabilities import linear_predictors, log_probability
from jaxbayes.parallel import by_blocks
from jaxbayes.results.loo import EVEN_VARIANCE, TERMS, Loo, loo_terms
from jaxbayes_kernels.regression import by_predictor

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_DRAWS, FEWEST_DRAWS, WORK = 4000, 1000, 10**8
# Fewer observations × draws than this are quicker to go through than to spare.
LITTLE_WORK = 2 * 10**7
# Up to this posterior variance of a row's predictors, quadrature errs less than draws would.
NARROW_VARIANCE, RIDGE = 0.04, 1e-14
# The draws decide on smoothing for every row that comes near to needing it.
SURELY_EVEN = 0.8 * EVEN_VARIANCE


@dataclass(frozen=True)
class Assessment:
    """LOO, the log-likelihood at the posterior mean, and outcome × observation fitted risks."""

    loo: Loo
    log_likelihood: float
    risks: Values


def assess(fit: "RegressionFit", sample: Sample) -> Assessment:
    """Go through the observations in slabs, so that draws × rows is never held."""
    weights, draws = sample.weights, fit.coefficient_draws(MOST_DRAWS)
    found = np.full((len(weights), len(TERMS) + len(sample.signs)), np.nan)
    if len(weights) * len(draws[0]) > LITTLE_WORK:
        found = _by_quadrature(fit, sample, draws)
    rest = np.flatnonzero(np.isnan(found[:, 0]))
    draws = fit.coefficient_draws(int(np.clip(WORK // (len(rest) or 1), FEWEST_DRAWS, MOST_DRAWS)))
    draws = [np.vstack([each, each.mean(0)]) for each in draws]

    def by_draws(some: slice) -> Values:
        predictors = linear_predictors(sample.matrices, draws, sample.row[rest[some]])
        return _terms_and_risks(fit, predictors, sample.signs[:, rest[some]], fit.run.dtype)

    found[rest] = by_blocks(by_draws, len(rest), len(draws[0]))
    terms, risks = np.split(found, [len(TERMS)], 1)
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


def _terms_and_risks(
    fit: "RegressionFit", predictors: list[Values], signs: Any, dtype: str
) -> Values:
    """Give `TERMS` and each outcome's risk, from predictors whose last column is their mean."""
    logs = log_probability(fit.model.likelihood, predictors, list(signs[..., None]), dtype)
    terms = loo_terms(logs)
    within = terms[:, TERMS.index("within")]
    risks = [np.where(signs[0] > 0, np.exp(within), -np.expm1(within))]
    if len(signs) == 2:
        risks = [(1 + np.tanh(each[:, :-1] / 2).mean(1)) / 2 for each in predictors[:2]]
    return np.column_stack([terms, *risks])


def _by_quadrature(fit: "RegressionFit", sample: Sample, draws: list[Values]) -> Values:
    """Let two points for each predictor, with the draws' mean and covariance, stand for them.

    Observations whose predictors or likelihood vary too much for that get NaN.
    """
    count, means = len(draws), [each.mean(0) for each in draws]
    apart = np.hstack(draws) - np.concatenate(means)
    # A root of the covariance keeps the digits that collinear terms would cancel in its square.
    root = np.linalg.qr(apart / np.sqrt(len(apart)), "r")
    roots = np.split(root, np.cumsum([len(each) for each in means[:-1]]), 1)
    columns = [np.vstack(pair) for pair in zip(means, roots, strict=True)]

    def of(some: slice) -> Values:
        both = np.stack(linear_predictors(sample.matrices, columns, sample.row[some]), 1)
        centre, spread = both[..., :1], both[..., 1:]
        covariance = np.vecdot(spread[:, None], spread[:, :, None])
        narrow = covariance.max((1, 2)) < NARROW_VARIANCE
        covariance[~narrow] = 0
        # The ridge serves a row of zeros, or predictors that move as one.
        steps = np.linalg.cholesky(count * covariance + RIDGE * np.eye(count))
        points = np.concatenate([centre + steps, centre - steps, centre], 2).swapaxes(0, 1)
        found = _terms_and_risks(fit, list(points), sample.signs[:, some], "float64")
        variance = found[:, TERMS.index("within")] - found[:, TERMS.index("elpd")]
        return np.where((narrow & (variance < SURELY_EVEN))[:, None], found, np.nan)

    return by_blocks(of, len(sample.weights), max(2 * count + 1, len(root) // 4))


def _null_log_likelihood(sample: Sample) -> float:
    """Maximise the likelihood without covariates. A row with one outcome allows two cells."""
    cells = cell_signs(len(sample.signs))
    counts = pd.Series(sample.weights).groupby(list(sample.signs)).sum()
    allows = (counts.index.to_frame().to_numpy()[:, None] * cells >= 0).all(2)
    shares = np.full(len(cells), 1 / len(cells))
    for _ in range(500):
        shares *= (counts.to_numpy() / (allows @ shares)) @ allows / counts.sum()
    return float(xlogy(counts, allows @ shares).sum())
