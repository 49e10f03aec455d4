"""Average marginal effects: how much a covariate moves the risk, averaged over the people."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.formulas.design import NotEstimable
from jaxbayes.intervals import describe
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.models.regression.probabilities import risks

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

DRAWS, SPREAD_ROWS = 1000, 1000
STEP_SDS = 1e-5


def marginal_effects(
    fit: "RegressionFit", table: pd.DataFrame, sample: Sample, prob: float
) -> pd.DataFrame:
    """Compute the effects; see `RegressionFit.marginal_effects`.

    Every row counts at the posterior mean. How the effect varies around that from draw to draw
    is smooth, and is taken from an even sample of the people.
    """
    design, matrix, weights = fit.designs[0], sample.matrices[0], sample.row_weights
    inputs = design.inputs(table, sample.kept)
    inputs = inputs if sample.kept.all() else inputs[sample.kept]
    link = "logit" if len(fit.designs) == 2 else fit.model.likelihood
    some, some_weights = np.arange(len(weights)), weights
    if len(weights) > SPREAD_ROWS:
        drawn = np.random.default_rng(0).choice(
            len(weights), SPREAD_ROWS, p=weights / weights.sum()
        )
        some, some_weights = drawn, np.ones(SPREAD_ROWS)
    margins = []
    for draws in fit.coefficient_draws(DRAWS)[: len(fit.model.outcomes)]:
        with_mean = np.vstack([draws.mean(0), draws])
        margins.append((with_mean, matrix @ with_mean[0], matrix[some] @ with_mean.T))

    rows = {}
    for name, cells in inputs.items():
        columns, build = design.parts_with(name, inputs)
        present = matrix[:, columns]
        # The predictors without these terms: at the mean for all rows, and by draw for some.
        rests = [
            (
                coef[:, columns],
                at_mean - np.dot(present, coef[0, columns]),
                by_draw - present[some] @ coef[:, columns].T,
            )
            for coef, at_mean, by_draw in margins
        ]

        def average_risks(values: Any, build: Any = build, rests: Any = rests) -> Values:
            try:
                parts = build(values)
            except NotEstimable:
                return np.full((len(rests), len(rests[0][0]) - 1), np.nan)
            chosen = parts[some] if len(parts) > 1 else parts
            averages = []
            for own, at_mean, by_draw in rests:
                spread = _risk(link, by_draw + chosen @ own.T, some_weights)
                whole = _risk(link, at_mean + np.dot(parts, own[0]), weights)
                averages.append(whole + spread[1:] - spread[0])
            return np.array(averages)

        reference, contrasts = _contrasts(cells, name in design.predictors.declared_factors)
        before, *after = map(average_risks, [reference, *(each[1] for each in contrasts)])
        for (contrast, _, per), changed in zip(contrasts, after, strict=True):
            for outcome, effect in zip(fit.model.outcomes, (changed - before) / per, strict=True):
                rows[outcome, name, contrast] = effect
    index = pd.MultiIndex.from_tuples(list(rows), names=["outcome", "variable", "contrast"])
    effects = describe(
        np.reshape(list(rows.values()), (len(rows), len(margins[0][0]) - 1)).T, prob
    ).set_axis(index)
    if len(margins) == 1:
        return effects.droplevel("outcome")
    return effects.iloc[np.argsort(np.arange(len(effects)) % 2, kind="stable")]


def _risk(link: str, predictor: Values, weights: Values) -> Any:
    return weights @ risks(link, [predictor])[0] / weights.sum()


def _contrasts(cells: pd.Series, declared_factor: bool) -> tuple[Any, list[tuple[str, Any, float]]]:
    """Give a column's reference setting, then each other with its name and its distance."""
    if cells.dtype == "category":
        first, *others = cells.cat.categories
    elif declared_factor or not cells.between(cells.min(), cells.max(), "neither").any():
        first, *others = sorted(cells.unique())
    else:
        # Kept within the range, outside which a spline is not defined.
        step = STEP_SDS * cells.std()
        before = (cells - step).clip(cells.min(), cells.max() - 2 * step)
        return before, [("per unit", (before + 2 * step).clip(upper=cells.max()), 2 * step)]
    return first, [
        (f"{tables.label(level)} vs {tables.label(first)}", level, 1.0) for level in others
    ]
