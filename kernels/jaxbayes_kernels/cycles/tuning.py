"""What SkipTrack's kernel learns from its chains in warm-up, on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbayes_kernels.cycles import atlas
from jaxbayes_kernels.cycles.model import SkipTrackData, SkipTrackState, adjusted, predicted
from jaxbayes_kernels.cycles.regularity import Anchor

# The other moves need no tuning, and so free a chain wherever these would stick.
MAPPED_SHARE, REFLECTED_SHARE = 0.92, 0.88
# Past this sd of log φ its posterior is skewed, and both kinds of move are often refused.
NEAR_NORMAL, SKEWED_SHARE, MOST_MOVES = 0.4, 0.5, 5


class Tuning(NamedTuple):
    """Regularity makes so many `moves` a sweep, and while `climbing` takes any step uphill.

    `atlas` is None for very many people.
    """

    climbing: Any
    moves: Any
    anchor: Anchor
    atlas: tuple[atlas.Grid, atlas.Maps] | None


def untuned(data: SkipTrackData) -> Tuning:
    """Climb, and use neither the anchor nor the maps."""
    size, dtype = len(data.regularity.unit) + 1, data.guess.dtype
    identity = np.eye(size, dtype=dtype)
    anchor = Anchor._make([0 * identity[0], identity, identity, np.zeros((), dtype)])
    return Tuning(np.True_, np.int32(1), anchor, atlas.blank(data.slabs))


def revised(
    share: float, tuning: Tuning, states: SkipTrackState, data: SkipTrackData
) -> Tuning | None:
    """Stop climbing halfway through warm-up, and tune at its end."""
    if share < 1:
        return tuning._replace(climbing=np.False_) if share == 0.5 else None
    shared = jax.tree.map(lambda leaf: np.mean(leaf, 0, dtype=float), states.population)
    factor = np.linalg.cholesky(np.mean(states.information, 0, dtype=float))
    inverse_factor = np.linalg.inv(factor)
    skewed = np.linalg.norm(inverse_factor[:, -1]) > NEAR_NORMAL
    moves, reflected = (MOST_MOVES, SKEWED_SHARE) if skewed else (1, REFLECTED_SHARE)
    anchor = Anchor._make([shared.regularity, factor, inverse_factor, reflected])
    tuning = tuning._replace(moves=np.int32(moves), anchor=anchor)
    if tuning.atlas is None or len(shared.skip_prob) == 1:
        return tuning

    def log_likelihood(residual: Any, log_precision: Any) -> Any:
        densities = (
            chance * np.exp(-np.exp(log_precision) / 2 * (residual - np.log(count)) ** 2)
            for count, chance in enumerate(shared.skip_prob, 1)
        )
        return np.log(sum(densities) + 1e-300) + log_precision / 2

    def log_prior(level: Any, log_precision: Any) -> Any:
        centre, rate = predicted(data.mean, shared.mean), np.exp(shared.regularity[-1])
        shape = rate * np.exp(predicted(data.regularity, shared.regularity[:-1]))
        distance = (level - centre[..., None]) / shared.subject_sd
        return shape[..., None] * log_precision - rate * np.exp(log_precision) - distance**2 / 2

    real = np.asarray(data.slabs.size) > 0
    seen = np.asarray(states.level)[:, real], np.log(states.precision[:, real])
    log_length = np.asarray(adjusted(data.log_length, data.within, shared.mean))
    maps = atlas.survey(data.slabs, log_length, seen, log_likelihood, log_prior, MAPPED_SHARE)
    return tuning._replace(atlas=maps)
