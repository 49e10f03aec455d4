"""Average marginal effects: how much a covariate moves the risk, averaged over the people."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.formulas.design import NotEstimable
from jaxbayes.intervals import describe
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.models.regression.probabilities import risks
from jaxbayes.slabs import by_slabs

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

SPREAD_ROWS = 1000
# Formulas with many terms get fewer draws.
MOST_TERM_DRAWS = 300_000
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
    coefficients = fit.affordable_draws(MOST_TERM_DRAWS // matrix.shape[1])
    margins = {
        outcome: _Margin(link, matrix, weights, draws)
        for outcome, draws in zip(fit.model.outcomes, coefficients, strict=False)
    }
    effects: dict[str, dict[tuple[str, ...], Values]] = {outcome: {} for outcome in margins}
    for name, cells in inputs.items():
        columns, build = design.parts_with(name, inputs)
        reference, contrasts = _contrasts(cells, name in design.predictors.declared_factors)
        settings = [reference, *(values for _, values, _ in contrasts)]
        for outcome, margin in margins.items():
            before, *after = margin.average_risks(columns, build, settings)
            for (contrast, _, per), changed in zip(contrasts, after, strict=True):
                effects[outcome][outcome, name, contrast] = (changed - before) / per
    rows = {key: draws for own in effects.values() for key, draws in own.items()}
    index = pd.MultiIndex.from_tuples(list(rows), names=["outcome", "variable", "contrast"])
    count = len(next(iter(margins.values())).coef) - 1
    found = describe(np.reshape(list(rows.values()), (len(rows), count)).T, prob).set_axis(index)
    return found.droplevel("outcome") if len(margins) == 1 else found


class _Margin:
    """One outcome's linear predictor: at the posterior mean for all rows, and by draw for some."""

    def __init__(self, link: str, matrix: Values, weights: Values, draws: Values) -> None:
        self.link, self.matrix, self.weights = link, matrix, weights
        self.coef = np.vstack([draws.mean(0), draws])
        self.at_mean = matrix @ self.coef[0]
        self.some, self.some_weights = np.arange(len(weights)), weights
        if len(weights) > SPREAD_ROWS:
            # Evenly through the people in order of risk, whatever the order of their rows.
            order = self.at_mean.argsort()
            places = (np.arange(SPREAD_ROWS) + 0.5) * weights.sum() / SPREAD_ROWS
            self.some = order[weights[order].cumsum().searchsorted(places)]
            self.some_weights = np.ones(SPREAD_ROWS)

    def average_risks(
        self, columns: list[int], build: Callable[[Any], Values], settings: list[Any]
    ) -> Values:
        """Give setting × draw: the mean risk, were these columns built from each setting."""
        present, own = self.matrix[:, columns], self.coef[:, columns]
        rest = self.at_mean - np.dot(present, own[0])
        wholes, parts = np.full(len(settings), np.nan), {}
        for at, values in enumerate(settings):
            with suppress(NotEstimable):
                built = build(values)
                wholes[at] = self._risk(rest + np.dot(built, own[0]), self.weights)
                parts[at] = built[self.some] if len(built) > 1 else built
        rows = self.matrix[self.some]
        rows[:, columns] = 0

        def by_draws(some: slice) -> Values:
            others = rows @ self.coef[some].T
            found = np.zeros((others.shape[1], len(settings)))
            for at, part in parts.items():
                found[:, at] = self._risk(others + np.dot(part, own[some].T), self.some_weights)
            return found

        spread = by_slabs(by_draws, len(self.coef), len(rows))
        return np.asarray((wholes + spread[1:] - spread[0]).T)

    def _risk(self, predictor: Values, weights: Values) -> Any:
        return weights @ risks(self.link, [predictor])[0] / weights.sum()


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
