"""Prediction of one item from the others, and imputation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from jaxbayes import tables
from jaxbayes.errors import InputError, listing
from jaxbayes.models.graph.data import Survey, read_survey
from jaxbayes.models.graph.margins import Margin, Values
from jaxbayes.run import program
from jaxbayes_kernels.graph import complete

if TYPE_CHECKING:
    from jaxbayes.models.graph.fit import GraphFit

type Rows = NDArray[np.intp]

PREDICTION_DRAWS = 250
FIRST_SWEEPS, LATER_SWEEPS = 60, 2
SMALLEST_BATCH, LARGEST_BATCH = 64, 4096
NEW_CLUSTER = -1


class _Completed(NamedTuple):
    """Latent rows under one posterior draw, as item × row."""

    draw: int
    mean: Values
    residual: Values
    precision: Values


def predict(
    fit: "GraphFit", table: pd.DataFrame, item: str, prob: float, seed: int
) -> pd.DataFrame:
    """Predict an item for each row; see `GraphFit.predict`."""
    target = fit.items.index(item)
    # The item is blanked before anything reads it, so a row's own answer cannot leak in.
    latent = LatentRows(fit, table.assign(**{item: np.nan}), seed)
    draws = fit.spread_draws(PREDICTION_DRAWS)
    parts = []
    for rows in latent.batches(np.arange(len(table))):
        centres, spreads = [], []
        for _, mean, residual, precision in latent.complete(rows, draws, LATER_SWEEPS):
            own = precision[target, target]
            centres.append(mean[target] + residual[target] - precision[target] @ residual / own)
            spreads.append([own**-0.5])
        mixture = np.array(centres), np.array(spreads)
        if fit.margins is None:
            location, scale = (fit.draws(name)[draws, target, None] for name in ("mean", "sd"))
            part = _normal_summary(location + scale * mixture[0], scale * mixture[1], prob)
        else:
            cutpoints = fit.draws("cutpoint")[draws, target]
            part = _binned_summary(fit.margins[target], cutpoints, *mixture, prob)
        parts.append(part.set_axis(rows))
    return pd.concat(parts).sort_index().set_axis(table.index)


def impute(fit: "GraphFit", table: pd.DataFrame, count: int, seed: int) -> list[pd.DataFrame]:
    """Fill the gaps under `count` posterior draws; see `GraphFit.impute`."""
    latent = LatentRows(fit, table, seed)
    values = latent.survey.values
    missing = np.isnan(values)
    filled = np.repeat(values[None], count, 0)
    for rows in latent.batches(np.flatnonzero(missing.any(1))):
        for copy, done in enumerate(latent.complete(rows, fit.spread_draws(count), FIRST_SWEEPS)):
            answers = latent.to_answers(done.draw, done.mean + done.residual)
            filled[copy, rows] = np.where(missing[rows], answers.T, values[rows])
    gappy = [
        (position, name) for position, name in enumerate(fit.items) if missing[:, position].any()
    ]
    return [
        table.assign(
            **{name: _like(table[name], copy[:, position], fit) for position, name in gappy}
        )
        for copy in filled
    ]


def answers(fit: "GraphFit", table: pd.DataFrame) -> pd.DataFrame:
    """Read a table's items as numbers, the way that the fit read its own."""
    survey = read_survey(table, fit.items, None, fit.model.valid, fit.facts["categories"])
    return pd.DataFrame(survey.values, columns=fit.items)


class LatentRows:
    """A table's rows on the latent scale, in units of each item's total sd."""

    def __init__(self, fit: "GraphFit", table: pd.DataFrame, seed: int) -> None:
        self.fit, self.rng = fit, np.random.default_rng(seed)
        column = fit.model.cluster_column
        self.survey = read_survey(
            table, fit.items, column, fit.model.valid, fit.facts["categories"]
        )
        self.cluster = np.full(len(table), NEW_CLUSTER)
        if self.survey.cluster is not None:
            self.cluster = pd.Index(fit.coords["cluster"]).get_indexer(
                self.survey.cluster.astype(object)
            )
        self.bins = None if fit.margins is None else _bins(self.survey, fit.margins)

    def batches(self, rows: Rows) -> Iterator[Rows]:
        """Split rows so that memory is bounded and each batch has one latent covariance."""
        is_new = self.cluster[rows] == NEW_CLUSTER
        for alike in (rows[~is_new], rows[is_new]):
            for start in range(0, len(alike), LARGEST_BATCH):
                yield alike[start : start + LARGEST_BATCH]

    def complete(self, rows: Rows, draws: Rows, sweeps: int) -> Iterator[_Completed]:
        """Draw the rows' latent values under each posterior draw, starting from the last."""
        fit, dtype = self.fit, self.fit.run.dtype
        width = max(SMALLEST_BATCH, 1 << (len(rows) - 1).bit_length())
        missing = np.isnan(self.survey.values[rows]).T
        residual: Any = np.zeros((len(fit.items), width), dtype)
        for number, draw in enumerate(draws):
            mean, precision = self.population(draw, self.cluster[rows])
            bounds = np.zeros((2, *residual.shape), dtype)
            lower, upper = self._bounds(draw, rows)
            bounds[0, :, : len(rows)] = np.where(missing, -np.inf, lower - mean)
            bounds[1, :, : len(rows)] = np.where(missing, np.inf, upper - mean)
            count = 0 if self.bins is None else sweeps if number else FIRST_SWEEPS
            with program.numerics(dtype, jax.default_backend()):
                key = program.derive_key(self.rng.integers(2**31))
                residual = complete(
                    key, residual, precision.astype(dtype), *bounds, np.int32(count)
                )
            yield _Completed(draw, mean, np.asarray(residual)[:, : len(rows)], precision)

    def to_answers(self, draw: int, latent: Values) -> Values:
        """Map item × row latent values to the items' own scales."""
        fit = self.fit
        if fit.margins is None:
            return np.asarray(
                fit.draws("mean")[draw, :, None] + fit.draws("sd")[draw, :, None] * latent
            )
        cutpoints = fit.draws("cutpoint")[draw]
        return np.array(
            [
                np.take(margin.typical, margin.edges(cuts)[1:-1].searchsorted(values))
                for margin, cuts, values in zip(fit.margins, cutpoints, latent, strict=True)
            ]
        )

    def _bounds(self, draw: int, rows: Rows) -> tuple[Values, Values]:
        fit = self.fit
        if fit.margins is None or self.bins is None:
            exact = ((self.survey.values[rows] - fit.draws("mean")[draw]) / fit.draws("sd")[draw]).T
            return exact, exact
        edges = list(map(Margin.edges, fit.margins, fit.draws("cutpoint")[draw]))
        bins = self.bins[:, rows] + np.cumsum([0, *map(len, edges[:-1])])[:, None]
        flat = np.concatenate(edges)
        return flat[bins], flat[bins + 1]

    def population(self, draw: int, cluster: Rows) -> tuple[Values, Values]:
        """Return the rows' latent means and their precision. A new cluster's effect is unknown."""
        fit = self.fit
        covariance = np.linalg.inv(2 * np.eye(len(fit.items)) - fit.draws("partial_corr")[draw])
        between = (
            np.zeros_like(covariance)
            if self.survey.cluster is None
            else fit.draws("cluster_cov")[draw]
        )
        scale = np.sqrt((1 - np.diag(between).astype(float)) / np.diag(covariance))
        covariance *= np.outer(scale, scale)
        if cluster[0] == NEW_CLUSTER:
            return np.zeros((len(scale), 1)), np.linalg.inv(covariance + between)
        return fit.draws("cluster_effect")[draw, cluster].T, np.linalg.inv(covariance)


def _bins(survey: Survey, margins: list[Margin]) -> NDArray[np.intp]:
    for name, answers, margin in zip(survey.items, survey.values.T, margins, strict=True):
        unseen = ~np.isnan(answers) & ~np.isin(answers, margin.tops)
        if margin.discrete and unseen.any():
            new, seen = (
                _level_names(margin, np.unique(each)) for each in (answers[unseen], margin.tops)
            )
            raise InputError(
                f"Column {name!r} holds {listing(new)} ({tables.rows_named(unseen)}), which nobody "
                f"in the fit answered; it saw {listing(seen, 12)}. Recode or blank those cells."
            )
    return np.array(list(map(Margin.bins, margins, survey.values.T)))


def _level_names(margin: Margin, levels: Any) -> list[str]:
    if margin.categories:
        return [margin.categories[int(level)] for level in levels]
    return tables.labels(levels)


def _binned_summary(
    margin: Margin, cutpoints: Values, centres: Values, spreads: Values, prob: float
) -> pd.DataFrame:
    below: Any = sum(
        ndtr((margin.edges(cuts) - centre[:, None]) / spread)
        for cuts, centre, spread in zip(cutpoints, centres, spreads, strict=True)
    )
    below /= len(centres)
    if margin.discrete:
        return pd.DataFrame(
            np.diff(below), columns=[f"p_{name}" for name in _level_names(margin, margin.tops)]
        )
    typical = np.array(margin.typical)
    quantiles = {
        name: typical[(below[:, 1:-1] < share).sum(1)] for name, share in _shares(prob).items()
    }
    return pd.DataFrame({"mean": np.diff(below) @ typical, **quantiles})


def _normal_summary(centres: Values, spreads: Values, prob: float) -> pd.DataFrame:
    summary = {"mean": centres.mean(0)}
    for name, share in _shares(prob).items():
        # A mixture's quantile lies among those of its parts.
        each = centres + spreads * ndtri(share)
        low, high = each.min(0), each.max(0)
        for _ in range(12):
            middle = (low + high) / 2
            above = ndtr((middle - centres) / spreads).mean(0) > share
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        summary[name] = (low + high) / 2
    return pd.DataFrame(summary)


def _shares(prob: float) -> dict[str, float]:
    return {"median": 0.5, "low": (1 - prob) / 2, "high": (1 + prob) / 2}


def _like(cells: pd.Series, filled: Values, fit: "GraphFit") -> Any:
    """Give a filled column the type of the original."""
    if categories := fit.facts["categories"].get(cells.name):
        known = cells.cat.categories if cells.dtype == "category" else categories
        return pd.Categorical.from_codes(filled.astype(int), known, ordered=True)
    keeps_type = fit.margins is not None and cells.dtype.kind in "biuf"
    return pd.Series(filled).astype(cells.dtype if keeps_type else float).array
