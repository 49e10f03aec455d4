"""Average marginal effects: how far a covariate moves an outcome's mean, over all the people."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes.data import tables
from jaxbayes.data.formulas.design import Design, NotEstimable
from jaxbayes.data.tables import Values
from jaxbayes.models.regression.data import Sample
from jaxbayes.models.regression.likelihood import ByPredictor, Likelihood
from jaxbayes.parallel import by_blocks
from jaxbayes.results.intervals import describe

# Builds the columns of the design that use a covariate, from its new values or one for all rows.
type Build = Callable[[ArrayLike], Values]

SPREAD_ROWS = 1000
# The widths of a slope's two steps in sds, and the share by which their results may differ.
TINY, WIDE, ROUGH = 2e-5, 0.25, 0.25


def marginal_effects(
    likelihood: Likelihood, table: pd.DataFrame, sample: Sample, draws: ByPredictor, prob: float
) -> pd.DataFrame:
    """Summarise each covariate's effect on each outcome.

    Every row counts at the posterior mean. How the effect varies around that from draw to draw
    is smooth, and is taken from an even sample of the people.
    """
    design, matrix, weights = sample.designs[0], sample.matrices[0], sample.row_weights
    inputs = design.inputs(table, sample.kept)
    inputs = inputs if sample.kept.all() else inputs[sample.kept]
    margins = [_Margin(likelihood, matrix, weights, own) for own in draws[: len(sample.outcomes)]]
    keys, changes = [], [np.zeros((len(margins), 0, len(draws[0])))]
    for name in inputs:
        columns, build = design.parts_with(name, inputs)
        contrasts, settings, per = _contrasts(design, name, inputs, build)
        averages = np.array([margin.averages(columns, build, settings) for margin in margins])
        keys += [(name, contrast) for contrast in contrasts]
        changes.append((averages[:, 1:] - averages[:, :1]) / per)
    index = pd.MultiIndex.from_tuples(keys, names=["variable", "contrast"])
    summaries = [describe(own.T, prob).set_axis(index) for own in np.concatenate(changes, 1)]
    return likelihood.join(summaries, likelihood.outcomes, axis=0)


class _Margin:
    """One outcome's linear predictor: at the posterior mean for all rows, and by draw for some."""

    def __init__(self, likelihood: Likelihood, matrix: Values, weights: Values, coef: Values):
        self.inverse_link, self.matrix, self.weights = likelihood.mean, matrix, weights
        self.coef = np.vstack([coef.mean(0), coef])
        self.at_mean = matrix @ self.coef[0]
        self.some, self.some_weights = np.arange(len(weights)), weights
        if len(weights) > SPREAD_ROWS:
            # Evenly through the people in order of their means, whatever the order of their rows.
            order = self.at_mean.argsort()
            places = (np.arange(SPREAD_ROWS) + 0.5) * weights.sum() / SPREAD_ROWS
            self.some = order[weights[order].cumsum().searchsorted(places)]
            self.some_weights = np.ones(SPREAD_ROWS)

    def averages(self, columns: list[int], build: Build, settings: list[ArrayLike]) -> Values:
        """Give setting × draw: the mean outcome, were these columns built from each setting."""
        present, own = self.matrix[:, columns], self.coef[:, columns]
        rest = self.at_mean - np.dot(present, own[0])
        wholes, parts = np.full(len(settings), np.nan), {}
        for at, values in enumerate(settings):
            with suppress(NotEstimable):
                built = build(values)
                wholes[at] = self._average(rest + np.dot(built, own[0]), self.weights)
                parts[at] = built[self.some] if len(built) > 1 else built
        rows = self.matrix[self.some]
        rows[:, columns] = 0

        def by_draws(some: slice) -> Values:
            others = rows @ self.coef[some].T
            found = np.zeros((others.shape[1], len(settings)))
            for at, part in parts.items():
                found[:, at] = self._average(others + np.dot(part, own[some].T), self.some_weights)
            return found

        spread = by_blocks(by_draws, len(self.coef), len(rows))
        return np.asarray((wholes + spread[1:] - spread[0]).T)

    def _average(self, predictor: Values, weights: Values) -> Values:
        return weights @ self.inverse_link(predictor) / weights.sum()


def _contrasts(
    design: Design, name: str, inputs: pd.DataFrame, build: Build
) -> tuple[list[str], list[ArrayLike], float]:
    """Name a column's contrasts, and give their settings after the reference, and its distance."""
    cells, declared = inputs[name], name in design.predictors.declared_factors
    if cells.dtype == "category":
        settings = {tables.label(level): level for level in cells.cat.categories}
    elif declared or not cells.between(cells.min(), cells.max(), "neither").any():
        settings = {tables.label(level): level for level in sorted(cells.unique())}
    elif (steps := design.steps_of(name, inputs)) is not None:
        settings = steps
    else:
        width = _slope_width(cells, build) if design.transforms(name) else TINY * cells.std()
        return ["per unit"], list(_around(cells, width)), width
    first, *others = settings
    return [f"{label} vs {first}" for label in others], list(settings.values()), 1.0


def _slope_width(cells: pd.Series, build: Build) -> float:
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
