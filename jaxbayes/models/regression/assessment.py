"""How well a regression fits: LOO, DIC and the classical statistics, in one pass over the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import Values
from jaxbayes.models.regression.data import Outcomes, Sample
from jaxbayes.models.regression.likelihood import ByPredictor, Likelihood
from jaxbayes.parallel import by_blocks
from jaxbayes.results.loo import EVEN_VARIANCE, TERMS, Loo, loo_terms

MOST_DRAWS, FEWEST_DRAWS, WORK = 4000, 1000, 10**8
# Fewer observations × draws than this are quicker to go through than to spare.
LITTLE_WORK = 2 * 10**7
# Up to this posterior variance of a row's predictors, quadrature errs less than draws would.
NARROW_VARIANCE, RIDGE = 0.04, 1e-14
# The draws decide on smoothing for every row that comes near to needing it.
SURELY_EVEN = 0.8 * EVEN_VARIANCE


class Assessment(NamedTuple):
    """LOO, the log-likelihood at the posterior mean, and outcome × observation fitted means."""

    loo: Loo
    log_likelihood: float
    means: Values


def assess(
    likelihood: Likelihood, sample: Sample, thinned: Callable[[int], ByPredictor]
) -> Assessment:
    """Go through the observations in blocks, so that draws × rows is never held.

    `thinned` gives at most so many draws of the coefficients.
    """
    weights, draws = sample.weights, thinned(MOST_DRAWS)
    found = np.full((len(weights), len(TERMS) + len(sample.outcomes)), np.nan)
    if len(weights) * len(draws[0]) > LITTLE_WORK:
        found = _by_quadrature(replace(likelihood, dtype="float64"), sample, draws)
    rest = np.flatnonzero(np.isnan(found[:, 0]))
    draws = thinned(int(np.clip(WORK // (len(rest) or 1), FEWEST_DRAWS, MOST_DRAWS)))
    draws = [np.vstack([each, each.mean(0)]) for each in draws]

    def by_draws(some: slice) -> Values:
        predictors = likelihood.linear_predictors(sample.matrices, draws, sample.row[rest[some]])
        return _terms_and_means(likelihood, predictors, sample.outcomes[:, rest[some]])

    found[rest] = by_blocks(by_draws, len(rest), len(draws[0]))
    terms, means = np.split(found, [len(TERMS)], 1)
    rows = np.flatnonzero(sample.kept)[sample.row]
    observations = tables.fingerprint([rows, weights, *sample.outcomes], None)
    loo = Loo.from_terms(terms, rows, weights, observations)
    return Assessment(loo, float(weights @ terms[:, TERMS.index("at_mean")]), means.T)


def statistics(likelihood: Likelihood, sample: Sample, assessment: Assessment) -> pd.Series:
    """List the figures of `fit_statistics`."""
    loo, people = assessment.loo, sample.weights.sum()
    designs = likelihood.kernel.by_predictor(sample.designs)
    freedom = people - sum(term != "1" for design in designs for term in design.terms) - 1
    r2 = 1 - assessment.log_likelihood / likelihood.null_log_likelihood(sample)
    errors = likelihood.values(sample.outcomes)[: len(sample.outcomes)] - assessment.means
    seen = ~np.isnan(errors) * sample.weights
    figures = {
        "n": people,
        "log_likelihood": assessment.log_likelihood,
        "mcfadden_r2": r2,
        "adjusted_r2": 1 - (1 - r2) * (people - 1) / freedom if freedom > 0 else np.nan,
        "rmse": np.sqrt(np.average(np.nan_to_num(errors) ** 2, weights=seen)),
        "dic": loo.dic,
        "p_dic": loo.p_dic,
        "elpd_loo": loo.elpd,
        "se_loo": loo.se,
        "p_loo": loo.p_loo,
        "unreliable_loo": loo.unreliable,
    }
    return pd.Series(figures, name="value").rename_axis("statistic")


def _terms_and_means(likelihood: Likelihood, predictors: ByPredictor, outcomes: Outcomes) -> Values:
    """Give `TERMS` and each outcome's mean, from predictors whose last column is their mean."""
    terms = loo_terms(likelihood.log_density(predictors, outcomes))
    draws, density = [each[:, :-1] for each in predictors], terms[:, TERMS.index("within")]
    return np.column_stack([terms, *likelihood.fitted(draws, outcomes, density)])


def _by_quadrature(likelihood: Likelihood, sample: Sample, draws: ByPredictor) -> Values:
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
        both = np.stack(likelihood.linear_predictors(sample.matrices, columns, sample.row[some]), 1)
        centre, spread = both[..., :1], both[..., 1:]
        covariance = np.vecdot(spread[:, None], spread[:, :, None])
        narrow = covariance.max((1, 2)) < NARROW_VARIANCE
        covariance[~narrow] = 0
        # The ridge serves a row of zeros, or predictors that move as one.
        steps = np.linalg.cholesky(count * covariance + RIDGE * np.eye(count))
        points = np.concatenate([centre + steps, centre - steps, centre], 2).swapaxes(0, 1)
        found = _terms_and_means(likelihood, list(points), sample.outcomes[:, some])
        variance = found[:, TERMS.index("within")] - found[:, TERMS.index("elpd")]
        return np.where((narrow & (variance < SURELY_EVEN))[:, None], found, np.nan)

    return by_blocks(of, len(sample.weights), max(2 * count + 1, len(root) // 4))
