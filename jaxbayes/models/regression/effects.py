"""Average marginal effects: how much a covariate moves the risk, averaged over the people."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas.design import Design, NotEstimable
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.models.regression.probabilities import risks
from jaxbayes.parallel import by_blocks
from jaxbayes.results.intervals import describe

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

SPREAD_ROWS = 1000
# Formulas with many terms get fewer draws.
MOST_TERM_DRAWS = 300_000
# The widths of a slope's two steps in sds, and the share by which their results may differ.
TINY, WIDE, ROUGH = 2e-5, 0.25, 0.25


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
    for name in inputs:
        columns, build = design.parts_with(name, inputs)
        reference, contrasts = _contrasts(design, name, inputs, build)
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

        spread = by_blocks(by_draws, len(self.coef), len(rows))
        return np.asarray((wholes + spread[1:] - spread[0]).T)

    def _risk(self, predictor: Values, weights: Values) -> Any:
        return weights @ risks(self.link, [predictor])[0] / weights.sum()


def _contrasts(
    design: Design, name: str, inputs: pd.DataFrame, build: Callable[[Any], Values]
) -> tuple[Any, list[tuple[str, Any, float]]]:
    """Give a column's reference setting, then each other with its name and its distance."""
    cells = inputs[name]
    if cells.dtype == "category":
        settings = {tables.label(level): level for level in cells.cat.categories}
    elif not cells.between(cells.min(), cells.max(), "neither").any() or (
        name in design.predictors.declared_factors
    ):
        settings = {tables.label(level): level for level in sorted(cells.unique())}
    elif (steps := design.steps_of(name, inputs)) is not None:
        settings = steps
    else:
        width = _slope_width(cells, build) if design.transforms(name) else TINY * cells.std()
        before, after = _around(cells, width)
        return before, [("per unit", after, width)]
    (first, reference), *others = settings.items()
    return reference, [(f"{label} vs {first}", value, 1.0) for label, value in others]


def _slope_width(cells: pd.Series, build: Callable[[Any], Values]) -> float:
    """Choose a derivative or, if a jump or a root's steep start would swamp that, a wider step."""
    tiny = TINY * cells.std()
    wide = max(WIDE * cells.std(), np.median(np.diff(np.unique(cells))))
    try:
        near, far = (np.subtract(*map(build, _around(cells, each))) / each for each in (tiny, wide))
    except NotEstimable:
        return float(tiny)
    rough = abs(near.mean(0) - far.mean(0)) > ROUGH * abs(far).mean(0)
    return float(wide if rough.any() else tiny)


def _around(cells: pd.Series, width: float) -> tuple[pd.Series, pd.Series]:
    """Step to either side, but within the range, outside which a root or a cut is not defined."""
    before = (cells - width / 2).clip(cells.min(), cells.max() - width)
    return before, (before + width).clip(upper=cells.max())
