"""What SkipTrack's kernel learns from its chains in warm-up, on the host."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike

from jaxbayes_kernels.cycles.histograms import Grid, Histograms, blank, build
from jaxbayes_kernels.cycles.model import SkipTrackData, SkipTrackState, adjusted, predicted
from jaxbayes_kernels.cycles.regularity import Laplace
from jaxbayes_kernels.shapes import Values

# The other moves need no tuning, and so free a chain wherever these would stick.
HISTOGRAM_SHARE, OVERRELAXED_SHARE = 0.92, 0.88
# Past this sd of log φ its posterior is skewed, and both kinds of move are often rejected.
NEAR_NORMAL, SKEWED_SHARE, MOST_MOVES = 0.4, 0.5, 5


class Tuning(NamedTuple):
    """Regularity makes so many `moves` a sweep, and while `greedy` takes any step uphill.

    `histograms` is None for very many people.
    """

    greedy: ArrayLike
    moves: ArrayLike
    laplace: Laplace
    histograms: tuple[Grid, Histograms] | None


def untuned(data: SkipTrackData) -> Tuning:
    """Be greedy, and use neither the Laplace approximation nor the histograms."""
    size, dtype = len(data.regularity.unit) + 1, data.guess.dtype
    identity = np.eye(size, dtype=dtype)
    laplace = Laplace._make([0 * identity[0], identity, identity, np.zeros((), dtype)])
    return Tuning(np.True_, np.int32(1), laplace, blank(data.slabs))


def revised(
    share: float, tuning: Tuning, states: SkipTrackState, data: SkipTrackData
) -> Tuning | None:
    """Stop being greedy halfway through warm-up, and tune at its end."""
    if share < 1:
        return tuning._replace(greedy=np.False_) if share == 0.5 else None
    shared = jax.tree.map(lambda leaf: np.mean(leaf, 0, dtype=float), states.population)
    factor = np.linalg.cholesky(np.mean(states.information, 0, dtype=float))
    inverse_factor = np.linalg.inv(factor)
    skewed = np.linalg.norm(inverse_factor[:, -1]) > NEAR_NORMAL
    moves, overrelaxed = (MOST_MOVES, SKEWED_SHARE) if skewed else (1, OVERRELAXED_SHARE)
    laplace = Laplace._make([shared.regularity, factor, inverse_factor, overrelaxed])
    tuning = tuning._replace(moves=np.int32(moves), laplace=laplace)
    if tuning.histograms is None or len(shared.skip_prob) == 1:
        return tuning

    def log_likelihood(residual: Values, log_precision: Values) -> Values:
        densities = (
            chance * np.exp(-np.exp(log_precision) / 2 * (residual - np.log(count)) ** 2)
            for count, chance in enumerate(shared.skip_prob, 1)
        )
        return np.log(sum(densities) + 1e-300) + log_precision / 2

    def log_prior(level: Values, log_precision: Values) -> Values:
        centre, rate = predicted(data.mean, shared.mean), np.exp(shared.regularity[-1])
        shape = rate * np.exp(predicted(data.regularity, shared.regularity[:-1]))
        distance = (level - centre[..., None]) / shared.subject_sd
        return shape[..., None] * log_precision - rate * np.exp(log_precision) - distance**2 / 2

    real = np.asarray(data.slabs.size) > 0
    seen = np.asarray(states.level)[:, real], np.log(states.precision[:, real])
    log_length = np.asarray(adjusted(data.log_length, data.within, shared.mean))
    built = build(data.slabs, log_length, seen, log_likelihood, log_prior, HISTOGRAM_SHARE)
    return tuning._replace(histograms=built)
