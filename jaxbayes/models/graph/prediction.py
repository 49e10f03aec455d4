"""Prediction of one item from the others, and imputation."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from jaxbayes.data import tables
from jaxbayes.errors import InputError, listing
from jaxbayes.models.graph.data import MISSING_CLUSTER, Survey, read_survey
from jaxbayes.models.graph.margins import Margin, Values, nearest_given
from jaxbayes.parallel import in_parallel
from jaxbayes.results.intervals import central_shares
from jaxbayes.run import program
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.graph import complete
from jaxbayes_kernels.shapes import bucket

if TYPE_CHECKING:
    from jaxbayes.models.graph.fit import GraphFit

type Rows = NDArray[np.intp]

PREDICTION_DRAWS = 250
FIRST_SWEEPS, LATER_SWEEPS = 60, 2
SMALLEST_BATCH, LARGEST_BATCH = 64, 1024
NEW_CLUSTER = -1
MOST_ROOT_STEPS, ROOT_TOLERANCE = 30, 1e-5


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

    def batch(rows: Rows) -> pd.DataFrame:
        centres, spreads = [], []
        for _, mean, residual, precision in latent.complete(rows, draws, LATER_SWEEPS, target):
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
        return part.set_axis(rows)

    parts = in_parallel(batch, latent.batches(np.arange(len(table))))
    return pd.concat(parts).sort_index().set_axis(table.index)


def impute(fit: "GraphFit", table: pd.DataFrame, count: int, seed: int) -> list[pd.DataFrame]:
    """Fill the gaps under `count` posterior draws; see `GraphFit.impute`."""
    latent = LatentRows(fit, table, seed)
    values = latent.survey.values
    missing = np.isnan(values)
    filled = np.repeat(values[None], count, 0)

    def fill(rows: Rows) -> None:
        for copy, done in enumerate(latent.complete(rows, fit.spread_draws(count), FIRST_SWEEPS)):
            answers = latent.to_answers(done.draw, done.mean + done.residual)
            filled[copy, rows] = np.where(missing[rows], answers.T, values[rows])

    in_parallel(fill, latent.batches(np.flatnonzero(missing.any(1))))
    for position in np.flatnonzero(missing.any(0)) if fit.margins else ():
        filled[..., position] = nearest_given(filled[..., position], values[:, position])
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
        self.fit, self.seed = fit, seed
        column = fit.model.cluster_column
        self.survey = read_survey(
            table, fit.items, column, fit.model.valid, fit.facts["categories"]
        )
        self.cluster = np.full(len(table), NEW_CLUSTER)
        if self.survey.cluster is not None:
            known = fit.coords["cluster"]
            unnamed = known.index(MISSING_CLUSTER) if MISSING_CLUSTER in known else NEW_CLUSTER
            self.cluster = np.nan_to_num(tables.find(table[column], known), nan=unnamed).astype(int)
        self.bins = None if fit.margins is None else _bins(self.survey, fit.margins)

    def batches(self, rows: Rows) -> list[Rows]:
        """Split rows so that memory is bounded and each batch has one latent covariance."""
        is_new = self.cluster[rows] == NEW_CLUSTER
        return [
            alike[start : start + LARGEST_BATCH]
            for alike in (rows[~is_new], rows[is_new])
            for start in range(0, len(alike), LARGEST_BATCH)
        ]

    def complete(
        self, rows: Rows, draws: Rows, sweeps: int, unread: int | None = None
    ) -> Iterator[_Completed]:
        """Draw the rows' latent values under each posterior draw, starting from the last.

        Those of an `unread` item need not be drawn.
        """
        fit, dtype = self.fit, self.fit.run.dtype
        width = bucket(len(rows), least=SMALLEST_BATCH)
        residual: Any = np.zeros((len(fit.items), width), dtype)
        move, seeds = (
            program.host_call(_complete, dtype),
            np.random.default_rng([self.seed, rows[0]]),
        )
        bounds_under, gaps = self._bounds(rows), np.isnan(self.survey.values[rows]).any(0)
        exact = self.bins is None and set(np.flatnonzero(gaps)) <= {unread}
        for number, draw in enumerate(draws):
            mean, precision = self.population(draw, self.cluster[rows])
            if exact:
                yield _Completed(
                    draw, mean, np.where(gaps[:, None], 0, bounds_under(draw)[0]), precision
                )
                continue
            bounds = np.zeros((2, *residual.shape), dtype)
            bounds[..., : len(rows)] = bounds_under(draw) - mean
            count = 0 if self.bins is None else sweeps if number else FIRST_SWEEPS
            seed = seeds.integers(2**32, dtype=np.uint32)
            residual = move(seed, residual, precision.astype(dtype), *bounds, np.int32(count))
            yield _Completed(draw, mean, residual[:, : len(rows)], precision)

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

    def _bounds(self, rows: Rows) -> Callable[[int], Values]:
        """Build the function from a draw to (lower, upper) × item × row. Gaps are unbounded."""
        fit, values = self.fit, np.ascontiguousarray(self.survey.values[rows].T)
        missing, margins = np.isnan(values), fit.margins
        if margins is None or self.bins is None:
            ends = np.where(missing, np.array([-np.inf, np.inf])[:, None, None], values)
            return lambda draw: (
                (ends - fit.draws("mean")[draw, :, None]) / fit.draws("sd")[draw, :, None]
            )
        firsts = np.cumsum([0, *(len(margin.tops) + 1 for margin in margins[:-1])])
        lower = self.bins[:, rows] + firsts[:, None]
        at = np.array([np.where(missing, 0, lower), np.where(missing, -1, lower + 1)])
        return lambda draw: np.concatenate(
            list(map(Margin.edges, margins, fit.draws("cutpoint")[draw]))
        )[at]

    def population(self, draw: int, cluster: Rows) -> tuple[Values, Values]:
        """Return the rows' latent means and their precision. A new cluster's effect is unknown."""
        fit = self.fit
        precision = 2 * np.eye(len(fit.items)) - fit.draws("partial_corr")[draw]
        covariance, origin = np.linalg.inv(precision), np.zeros((len(precision), 1))
        if self.survey.cluster is None:
            scale = np.diag(covariance) ** -0.5
            return origin, precision / np.outer(scale, scale)
        between = fit.draws("cluster_cov")[draw]
        scale = np.sqrt((1 - np.diag(between).astype(float)) / np.diag(covariance))
        if cluster[0] == NEW_CLUSTER:
            return origin, np.linalg.inv(covariance * np.outer(scale, scale) + between)
        return fit.draws("cluster_effect")[draw, cluster].T, precision / np.outer(scale, scale)


def _complete(seed: Any, *arguments: Any) -> Any:
    return complete(derive_key(seed), *arguments)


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
        name: typical[(below[:, 1:-1] < share).sum(1)]
        for name, share in central_shares(prob).items()
    }
    return pd.DataFrame({"mean": np.diff(below) @ typical, **quantiles})


def _normal_summary(centres: Values, spreads: Values, prob: float) -> pd.DataFrame:
    summary = {"mean": centres.mean(0)}
    for name, share in central_shares(prob).items():
        # A mixture's quantile lies among those of its parts.
        each = centres + spreads * ndtri(share)
        low, high = each.min(0), each.max(0)
        point = centres.mean(0) + ndtri(share) * np.sqrt(centres.var(0) + np.mean(spreads**2))
        for _ in range(MOST_ROOT_STEPS):
            scores = (point - centres) / spreads
            excess = ndtr(scores).mean(0) - share
            if abs(excess).max() < ROOT_TOLERANCE:
                break
            low, high = np.where(excess > 0, low, point), np.where(excess > 0, point, high)
            density = (np.exp(-(scores**2) / 2) / spreads).mean(0) / np.sqrt(2 * np.pi)
            newton = point - excess / (density + 1e-300)
            point = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        summary[name] = point
    return pd.DataFrame(summary)


def _like(cells: pd.Series, filled: Values, fit: "GraphFit") -> Any:
    """Give a filled column the type of the original."""
    if categories := fit.facts["categories"].get(cells.name):
        known = cells.cat.categories if cells.dtype == "category" else categories
        return pd.Categorical.from_codes(filled.astype(int), known, ordered=True)
    keeps_type = fit.margins is not None and cells.dtype.kind in "biuf"
    return pd.Series(filled).astype(cells.dtype if keeps_type else float).array
