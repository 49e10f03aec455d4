"""Average marginal effects: how much a covariate moves the risk, averaged over the people."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.intervals import describe
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.models.regression.prediction import log_probability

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
        for contrast, before, after, per in _contrasts(
            cells, name in design.predictors.declared_factors
        ):
            shifts = [
                build(inputs.assign(**{name: values})) - matrix[:, columns]
                for values in (before, after)
            ]
            for outcome, (coef, at_mean, by_draw) in zip(fit.model.outcomes, margins, strict=True):
                own = coef[:, columns]
                whole = _change(link, [at_mean + shift @ own[0] for shift in shifts], weights)
                spread = _change(
                    link, [by_draw + shift[some] @ own.T for shift in shifts], some_weights
                )
                rows[outcome, name, contrast] = (whole + spread[1:] - spread[0]) / per
    index = pd.MultiIndex.from_tuples(list(rows), names=["outcome", "variable", "contrast"])
    effects = describe(
        np.reshape(list(rows.values()), (len(rows), len(margins[0][0]) - 1)).T, prob
    ).set_axis(index)
    if len(margins) == 1:
        return effects.droplevel("outcome")
    return effects.iloc[np.argsort(np.arange(len(effects)) % 2, kind="stable")]


def _change(link: str, predictors: list[Values], weights: Values) -> Any:
    before, after = (np.exp(log_probability(link, [each], [1])) for each in predictors)
    return weights @ (after - before) / weights.sum()


def _contrasts(cells: pd.Series, declared_factor: bool) -> Iterator[tuple[str, Any, Any, float]]:
    """Yield a name, two settings of a column, and what to divide the change in risk by."""
    if cells.dtype == "category":
        levels = list(cells.cat.categories)
        settings = [
            pd.Categorical.from_codes(np.full(len(cells), code), levels)
            for code in range(len(levels))
        ]
    elif declared_factor or cells.isin([cells.min(), cells.max()]).all():
        settings = levels = sorted(cells.unique())
    else:
        # Kept within the range, outside which a spline is not defined.
        step = STEP_SDS * cells.std()
        before = (cells - step).clip(cells.min(), cells.max() - 2 * step)
        yield "per unit", before, (before + 2 * step).clip(upper=cells.max()), 2 * step
        return
    for level, setting in zip(levels[1:], settings[1:], strict=True):
        yield f"{tables.label(level)} vs {tables.label(levels[0])}", settings[0], setting, 1.0
