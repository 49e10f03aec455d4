"""Prediction of one item from the others, and imputation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Array
from pandas.api.extensions import ExtensionArray
from scipy.special import ndtr, ndtri

from jaxbayes.data import tables
from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.graph.data import NEW_CLUSTER, Survey
from jaxbayes.models.graph.margins import Margin, nearest_given
from jaxbayes.parallel import in_parallel
from jaxbayes.results.intervals import central_shares
from jaxbayes.run import program
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.graph import complete
from jaxbayes_kernels.shapes import bucket

FIRST_SWEEPS, LATER_SWEEPS = 60, 2
SMALLEST_BATCH, LARGEST_BATCH = 64, 1024
MOST_ROOT_STEPS, ROOT_TOLERANCE = 30, 1e-5


@dataclass
class LatentRows:
    """A table's rows on the latent scale, in units of each item's total sd.

    Attributes:
        cluster: Each row's position among the fitted clusters, or `NEW_CLUSTER`.
        margins: None where the items are normal.
        draws: Each variable's, with the chains pooled.
    """

    survey: Survey
    cluster: Positions
    margins: list[Margin] | None
    draws: Draws
    dtype: str
    seed: int

    def __post_init__(self) -> None:
        self.bins = None if self.margins is None else _bins(self.survey, self.margins)

    def batches(self, rows: Positions) -> list[Positions]:
        """Split rows so that memory is bounded and each batch has one latent covariance."""
        is_new = self.cluster[rows] == NEW_CLUSTER
        return [
            alike[start : start + LARGEST_BATCH]
            for alike in (rows[~is_new], rows[is_new])
            for start in range(0, len(alike), LARGEST_BATCH)
        ]

    def complete(
        self, rows: Positions, chosen: Positions, sweeps: int, unread: int | None = None
    ) -> Iterator[tuple[Values, Values, Values]]:
        """Draw the rows' latent values under each chosen draw, starting from the last.

        Yield their means and residuals as item × row, and their precision. The values of an
        `unread` item need not be drawn.
        """
        shape = len(self.survey.items), bucket(len(rows), least=SMALLEST_BATCH)
        residual, move = np.zeros(shape, self.dtype), program.host_call(_complete, self.dtype)
        seeds = np.random.default_rng([self.seed, rows[0]])
        bounds_under, gaps = self._bounds(rows), np.isnan(self.survey.values[rows]).any(0)
        exact = self.bins is None and set(np.flatnonzero(gaps)) <= {unread}
        for number, draw in enumerate(chosen):
            mean, precision = self.population(draw, self.cluster[rows])
            if exact:
                yield mean, np.where(gaps[:, None], 0, bounds_under(draw)[0]), precision
                continue
            bounds = np.zeros((2, *shape), self.dtype)
            bounds[..., : len(rows)] = bounds_under(draw) - mean
            count = 0 if self.bins is None else sweeps if number else FIRST_SWEEPS
            seed = seeds.integers(2**32, dtype=np.uint32)
            residual = move(seed, residual, precision.astype(self.dtype), *bounds, np.int32(count))
            yield mean, residual[:, : len(rows)], precision

    def population(self, draw: int, cluster: Positions) -> tuple[Values, Values]:
        """Return the rows' latent means and their precision. A new cluster's effect is unknown."""
        precision = 2 * np.eye(len(self.survey.items)) - self.draws["partial_corr"][draw]
        covariance, origin = np.linalg.inv(precision), np.zeros((len(precision), 1))
        if self.survey.cluster is None:
            scale = np.diag(covariance) ** -0.5
            return origin, precision / np.outer(scale, scale)
        between = self.draws["cluster_cov"][draw]
        scale = np.sqrt((1 - np.diag(between).astype(float)) / np.diag(covariance))
        if cluster[0] == NEW_CLUSTER:
            return origin, np.linalg.inv(covariance * np.outer(scale, scale) + between)
        return self.draws["cluster_effect"][draw, cluster].T, precision / np.outer(scale, scale)

    def edges(self, draw: int) -> list[Values]:
        """Bound each item's bins on the latent scale, for a copula."""
        return list(map(Margin.edges, self.margins or (), self.draws["cutpoint"][draw]))

    def to_bins(self, draw: int, latent: Values) -> Positions:
        """Find the bins of item × row latent values."""
        parts = zip(self.edges(draw), latent, strict=True)
        return np.array([edges[1:-1].searchsorted(values) for edges, values in parts])

    def to_answers(self, draw: int, latent: Values) -> Values:
        """Map item × row latent values to the items' own scales."""
        if self.margins is None:
            return self.draws["mean"][draw, :, None] + self.draws["sd"][draw, :, None] * latent
        parts = zip(self.margins, self.to_bins(draw, latent), strict=True)
        return np.array([margin.typical[bins] for margin, bins in parts])

    def _bounds(self, rows: Positions) -> Callable[[int], Values]:
        """Build the function from a draw to (lower, upper) × item × row. Gaps are unbounded."""
        values = np.ascontiguousarray(self.survey.values[rows].T)
        missing = np.isnan(values)
        if self.margins is None or self.bins is None:
            ends = np.where(missing, np.array([-np.inf, np.inf])[:, None, None], values)
            mean, sd = self.draws["mean"], self.draws["sd"]
            return lambda draw: (ends - mean[draw, :, None]) / sd[draw, :, None]
        firsts = np.cumsum([0, *(len(margin.tops) + 1 for margin in self.margins[:-1])])
        lower = self.bins[:, rows] + firsts[:, None]
        at = np.array([np.where(missing, 0, lower), np.where(missing, -1, lower + 1)])
        return lambda draw: np.concatenate(self.edges(draw))[at]


def predict(latent: LatentRows, target: int, chosen: Positions, prob: float) -> pd.DataFrame:
    """Predict the item at `target`, which is blank, under the chosen draws."""

    def batch(rows: Positions) -> pd.DataFrame:
        centres, spreads = [], []
        for mean, residual, precision in latent.complete(rows, chosen, LATER_SWEEPS, target):
            own = precision[target, target]
            centres.append(mean[target] + residual[target] - precision[target] @ residual / own)
            spreads.append([own**-0.5])
        mixture = np.array(centres), np.array(spreads)
        if latent.margins is None:
            location, scale = (latent.draws[name][chosen, target, None] for name in ("mean", "sd"))
            part = _normal_summary(location + scale * mixture[0], scale * mixture[1], prob)
        else:
            cutpoints = latent.draws["cutpoint"][chosen, target]
            part = _binned_summary(latent.margins[target], cutpoints, *mixture, prob)
        return part.set_axis(rows)

    parts = in_parallel(batch, latent.batches(np.arange(len(latent.cluster))))
    return pd.concat(parts).sort_index()


def impute(latent: LatentRows, table: pd.DataFrame, chosen: Positions) -> list[pd.DataFrame]:
    """Fill the gaps of the rows' table under each chosen draw."""
    values = latent.survey.values
    missing = np.isnan(values)
    filled = np.repeat(values[None], len(chosen), 0)

    def fill(rows: Positions) -> None:
        for copy, (mean, residual, _) in enumerate(latent.complete(rows, chosen, FIRST_SWEEPS)):
            answers = latent.to_answers(chosen[copy], mean + residual)
            filled[copy, rows] = np.where(missing[rows], answers.T, values[rows])

    in_parallel(fill, latent.batches(np.flatnonzero(missing.any(1))))
    gappy = {latent.survey.items[at]: at for at in np.flatnonzero(missing.any(0))}
    for at in gappy.values() if latent.margins else ():
        filled[..., at] = nearest_given(filled[..., at], values[:, at])
    return [
        table.assign(**{name: _like(table[name], own[at], latent) for name, at in gappy.items()})
        for own in filled.mT
    ]


def _complete(seed: Array, *arguments: Array) -> Array:
    return complete(derive_key(seed), *arguments)


def _bins(survey: Survey, margins: list[Margin]) -> Positions:
    for name, answers, margin in zip(survey.items, survey.values.T, margins, strict=True):
        unseen = ~np.isnan(answers) & ~np.isin(answers, margin.tops)
        if margin.discrete and unseen.any():
            new = _level_names(margin, np.unique(answers[unseen]))
            seen = _level_names(margin, margin.tops)
            raise InputError(
                f"Column {name!r} holds {listing(new)} ({tables.rows_named(unseen)}), which nobody "
                f"in the fit answered; it saw {listing(seen, 12)}. Recode or blank those cells."
            )
    return np.array(list(map(Margin.bins, margins, survey.values.T)))


def _level_names(margin: Margin, levels: Values) -> list[str]:
    if margin.categories:
        return [margin.categories[int(level)] for level in levels]
    return tables.labels(levels)


def _binned_summary(
    margin: Margin, cutpoints: Values, centres: Values, spreads: Values, prob: float
) -> pd.DataFrame:
    below = np.zeros((centres.shape[1], len(margin.tops) + 1))
    for cuts, centre, spread in zip(cutpoints, centres, spreads, strict=True):
        below += ndtr((margin.edges(cuts) - centre[:, None]) / spread)
    below /= len(centres)
    if margin.discrete:
        names = [f"p_{name}" for name in _level_names(margin, margin.tops)]
        return pd.DataFrame(np.diff(below), columns=names)
    summary = {"mean": np.diff(below) @ margin.typical}
    for name, share in central_shares(prob).items():
        summary[name] = margin.typical[(below[:, 1:-1] < share).sum(1)]
    return pd.DataFrame(summary)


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


def _like(cells: pd.Series, filled: Values, latent: LatentRows) -> ExtensionArray:
    """Give a filled column the type of the original."""
    if categories := latent.survey.categories.get(cells.name):
        known = cells.cat.categories if cells.dtype == "category" else categories
        return pd.Categorical.from_codes(filled.astype(int), known, ordered=True)
    keeps_type = latent.margins is not None and cells.dtype.kind in "biuf"
    return pd.Series(filled).astype(cells.dtype if keeps_type else float).array
