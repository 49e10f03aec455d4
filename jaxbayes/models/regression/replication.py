"""Outcomes simulated from a regression, for its predictive checks."""

import numpy as np
from numpy.random import Generator

from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.regression.data import Sample
from jaxbayes.models.regression.likelihood import ByPredictor, Likelihood
from jaxbayes.results.checking import Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

MOST_ROWS, MOST_TERMS = 10_000, 30


def replicate(
    rng: Generator, likelihood: Likelihood, sample: Sample, draws: ByPredictor, centre: ByPredictor
) -> Replicated:
    """Average each outcome overall, by its fitted mean, and in the middle of each term's range.

    A linear predictor matches the ends of a range by construction, and a bend shows in between.
    Each of the `draws` gives a table, of the people who have all the outcomes. `centre` is the
    posterior mean.
    """
    values, words = likelihood.values(sample.outcomes), likelihood.wording
    weights = ~np.isnan(values).any(0) * sample.weights
    people = np.bincount(sample.row, weights)
    rows = np.flatnonzero(people)
    rows = rows[evenly_spaced(len(rows), MOST_ROWS)]
    people = people[rows]
    predictors = likelihood.linear_predictors(sample.matrices, draws, rows)
    simulated, means = likelihood.draw(rng, predictors, people[:, None])
    observed = [np.bincount(sample.row, weights * own)[rows] for own in np.nan_to_num(values)]
    totals = [np.column_stack(pair) for pair in zip(observed, simulated, strict=True)]

    names = sample.designs[0].names[:MOST_TERMS]
    terms = dict(zip(names, sample.matrices[0][rows].T, strict=False))
    middles = {
        f"in the middle of {term}": _parts(column, 3) == 1
        for term, column in terms.items()
        if len(np.unique(column)) > 2
    }
    fitted = likelihood.linear_predictors(sample.matrices, centre, rows)
    figures: dict[str, Values | float] = {}
    for name, total, mean, own in zip(likelihood.outcomes, totals, means, fitted, strict=False):
        fifth = _parts(own, 5)
        fifths = {f"in fifth {at + 1} of fitted {words.mean}": fifth == at for at in range(5)}
        for where, group in ({"overall": people > 0} | fifths | middles).items():
            if group.any():
                figures[f"{name}: {words.average} {where}"] = group @ total / (group @ people)
        spread = likelihood.dispersion(total, people[:, None], mean.mean(1, keepdims=True))
        figures[f"{name}: dispersion among rows"] = spread
    return observed_first(figures | likelihood.further_checks(totals, people, terms))


def _parts(values: Values, count: int) -> Positions:
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
