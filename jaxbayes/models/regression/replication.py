"""Outcomes simulated from a regression, for its predictive checks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.tables import Values
from jaxbayes.models.regression.data import cell_signs
from jaxbayes.models.regression.probabilities import cell_probabilities, linear_predictors
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.regression import by_predictor
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_ROWS, MOST_TERMS = 10_000, 30


def replicate(fit: "RegressionFit", table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
    """Count events again overall, by fitted risk, and in the middle of each term's range.

    A linear predictor matches the ends of a range by construction, and a bend shows in between.
    """
    rng, sample, outcomes = np.random.default_rng(seed), fit.sample, fit.model.outcomes
    cells = cell_signs(len(outcomes))
    seen = (sample.signs.T[:, None] == cells).all(2) * sample.weights[:, None]
    counts = np.column_stack([np.bincount(sample.row, each) for each in seen.T])
    rows = np.flatnonzero(counts.any(1))
    rows = rows[evenly_spaced(len(rows), MOST_ROWS)]
    counts, posterior = counts[rows], fit.coefficient_draws(REPLICATES)
    predictors = linear_predictors(
        sample.matrices, _prior(fit, table, rng) if prior else posterior, rows
    )
    chances = np.stack(
        cell_probabilities(fit.model.likelihood, predictors, fit.run.dtype), -1, dtype=float
    )
    people = counts.sum(1)
    simulated = rng.multinomial(
        people.astype(int)[:, None], chances / chances.sum(-1, keepdims=True)
    )
    both = np.concatenate([counts[:, None], simulated], 1)

    figures: dict[str, Values] = {}
    fitted = linear_predictors(sample.matrices, [each.mean(0) for each in posterior], rows)
    terms = dict(
        zip(sample.designs[0].names[:MOST_TERMS], sample.matrices[0][rows].T, strict=False)
    )
    for name, flags, risk in zip(outcomes, cells.T > 0, fitted, strict=False):
        fifth, events = _parts(risk, 5), both @ flags
        groups = {"overall": people > 0} | {
            f"in fifth {at + 1} of fitted risk": fifth == at for at in range(5)
        }
        groups |= {
            f"in the middle of {term}": _parts(values, 3) == 1
            for term, values in terms.items()
            if len(np.unique(values)) > 2
        }
        figures |= {
            f"{name}: share {where}": own @ events / (own @ people)
            for where, own in groups.items()
            if own.any()
        }
        if people.max() > 1:
            expected = np.clip((chances @ flags).mean(1, keepdims=True), 1e-9, 1 - 1e-9)
            pearson = (events - people[:, None] * expected) ** 2 / (
                people[:, None] * expected * (1 - expected)
            )
            figures[f"{name}: dispersion among rows"] = pearson.mean(0)
    if len(outcomes) == 2:
        figures["Share with both outcomes"] = both[..., 0].sum(0) / people.sum()
        for term, values in terms.items():
            top = values >= max(np.quantile(values, 2 / 3), np.nextafter(values.min(), np.inf))
            if top.any():
                share = top @ both[..., 0] / (top @ people)
                figures[f"Share with both outcomes where {term} is high"] = share
    return observed_first(figures)


def _parts(values: Values, count: int) -> Values:
    return np.asarray(np.searchsorted(np.quantile(values, np.arange(1, count) / count), values))


def _prior(fit: "RegressionFit", table: pd.DataFrame, rng: np.random.Generator) -> list[Values]:
    problem = fit.model.numpyro_problem(table)
    prior, names = problem.data.shared, [each["names"] for each in problem.facts["designs"]]
    position = rng.normal(prior.prior_mean, prior.prior_sd, (REPLICATES, len(prior.prior_sd)))
    maps = [*prior.to_named["coef"].reshape(-1, *prior.to_named["coef"].shape[-2:])]
    maps += [prior.to_named["association_coef"]] if len(maps) == 2 else []
    parts = zip(by_predictor(fit.designs), by_predictor(names), maps, strict=True)
    return [design.laid_out(position @ matrix.T, own) for design, own, matrix in parts]
