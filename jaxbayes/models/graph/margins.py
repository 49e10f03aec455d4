"""How each item's answers map to its latent scale and back, given a draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes.data.privacy import FEWEST_ROWS, mean_of
from jaxbayes.data.tables import Positions, Values
from jaxbayes_kernels.graph.warp import KNOTS

# The sampler records every cutpoint of an item with up to this many levels.
MOST_DISCRETE_LEVELS = KNOTS + 1
# Finer items are binned, several rows to a bin, so that a saved fit holds nobody's own value.
MOST_BINS = 200


@dataclass(frozen=True)
class Margin:
    """The distribution of one item's answers, in bins that are single levels where it can.

    Attributes:
        tops: A discrete item's levels. For another, the midpoints between bins.
        typical: The mean answer in each bin.
        scores: The normal quantile of the share of answers below each boundary between bins.
        knot_scores: The same at the boundaries whose cutpoints the sampler records.
        categories: The labels of an ordered categorical item, whose answers are positions in it.
        levels: The number of distinct answers. Saved fits of formats 1 and 2 lack it.
    """

    tops: Values
    typical: Values
    scores: Values
    knot_scores: Values
    categories: list[str] | None
    levels: int | None = None

    @classmethod
    def of(cls, answers: Values, knots: NDArray[np.integer], categories: list[str] | None) -> Self:
        """Describe an item, given the levels after which the sampler has its knots."""
        ordered = np.sort(answers[~np.isnan(answers)])
        levels, counts = np.unique(ordered, return_counts=True)
        through = counts.cumsum()
        scores = ndtri(through[:-1] / len(ordered))
        kept, tops, typical = np.arange(len(scores)), levels, levels
        if len(levels) > MOST_DISCRETE_LEVELS:
            kept = _boundaries(scores, through)
            typical = np.array([mean_of(own) for own in np.split(ordered, through[kept])])
            tops = np.append((levels[kept] + levels[kept + 1]) / 2, typical[-1])
        return cls(tops, typical, scores[kept], scores[np.unique(knots)], categories, len(levels))

    @property
    def discrete(self) -> bool:
        """Whether the item has few enough levels to predict a probability for each."""
        return (self.levels or len(self.tops)) <= MOST_DISCRETE_LEVELS

    def bins(self, answers: Values) -> Positions:
        """Find each answer's bin. One beyond the fitted range counts as the most extreme."""
        return np.searchsorted(self.tops[:-1], answers)

    def edges(self, cutpoints: NDArray[np.floating]) -> Values:
        """Bound the bins on the latent scale, interpolating between one draw's cutpoints."""
        scores, knots = self.scores, self.knot_scores
        inner = scores + np.interp(scores, knots, cutpoints[: len(knots)] - knots)
        return np.concatenate([[-np.inf], inner, [np.inf]])


def nearest_given(values: Values, answers: Values) -> Values:
    """Move values to the nearest of an item's answers, which a bin's mean need not be among."""
    levels = np.unique(answers[~np.isnan(answers)])
    return levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, values)]


def _boundaries(scores: Values, through: Positions) -> Positions:
    """Choose the levels after which a bin ends, given the rows up to and including each."""
    candidates = np.arange(len(scores))
    if len(scores) >= MOST_BINS:
        grid = np.linspace(scores[0], scores[-1], MOST_BINS - 1)
        candidates = np.unique(scores.searchsorted(grid).clip(max=len(scores) - 1))
    kept, binned = [], 0
    for level in candidates:
        if binned + FEWEST_ROWS <= through[level] <= through[-1] - FEWEST_ROWS:
            kept.append(level)
            binned = through[level]
    return np.array(kept, np.intp)
