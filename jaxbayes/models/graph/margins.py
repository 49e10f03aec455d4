"""How each item's answers map to its latent scale and back, given a draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes_kernels.graph.warp import KNOTS

type Values = NDArray[np.float64]

# The sampler records every cutpoint of an item with up to this many levels.
MOST_DISCRETE_LEVELS = KNOTS + 1
# Finer items are binned, which also keeps a saved fit from listing everyone's values.
MOST_BINS = 200


@dataclass(frozen=True)
class Margin:
    """The distribution of one item's answers, in bins that are single levels where it can.

    Attributes:
        tops: The largest answer in each bin.
        typical: The median answer in each bin.
        scores: The normal quantile of the share of answers below each boundary between bins.
        knot_scores: The same at the boundaries whose cutpoints the sampler records.
        categories: The labels of an ordered categorical item, whose answers are positions in it.
    """

    tops: list[float]
    typical: list[float]
    scores: list[float]
    knot_scores: list[float]
    categories: list[str] | None

    @classmethod
    def of(cls, answers: Values, knots: NDArray[np.integer], categories: list[str] | None) -> Self:
        """Describe an item, given the levels after which the sampler has its knots."""
        ordered = np.sort(answers[~np.isnan(answers)])
        through = np.cumsum(np.unique(ordered, return_counts=True)[1])
        scores = ndtri(through[:-1] / len(ordered))
        kept = np.arange(len(scores))
        if len(scores) >= MOST_BINS:
            grid = np.linspace(scores[0], scores[-1], MOST_BINS - 1)
            kept = np.unique(scores.searchsorted(grid).clip(max=len(scores) - 1))
        ends = np.append(through[kept], len(ordered))
        middles = (np.append(0, ends[:-1]) + ends) // 2
        parts = ordered[ends - 1], ordered[middles], scores[kept], scores[np.unique(knots)]
        tops, typical, bin_scores, knot_scores = (part.tolist() for part in parts)
        return cls(tops, typical, bin_scores, knot_scores, categories)

    @property
    def discrete(self) -> bool:
        """Whether the item has few enough levels to predict a probability for each."""
        return len(self.tops) <= MOST_DISCRETE_LEVELS

    @cached_property
    def _scores(self) -> tuple[Values, Values]:
        return np.array(self.scores), np.array(self.knot_scores)

    def bins(self, answers: Values) -> NDArray[np.intp]:
        """Find each answer's bin. One beyond the fitted range counts as the most extreme."""
        return np.searchsorted(self.tops[:-1], answers)

    def edges(self, cutpoints: NDArray[Any]) -> Values:
        """Bound the bins on the latent scale, interpolating between one draw's cutpoints."""
        scores, knots = self._scores
        inner = scores + np.interp(scores, knots, cutpoints[: len(knots)] - knots)
        return np.concatenate([[-np.inf], inner, [np.inf]])
