"""Drawing the parameters of people outside a fit, given its draws of their population.

The people do not inform the population, so the target is a cut distribution (Plummer 2015).
"""

from collections.abc import Callable

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

FEWEST_SWEEPS, MOST_SWEEPS = 3, 300
# The burn-in is this many times the sweeps of a draw.
BURN_IN_FACTOR = 10


def sweeps_a_draw(*needs: float) -> int:
    """Give the sweeps in which a person's chain catches up with a new draw of the population.

    It lags by about the variance of those draws, which falls with the number of people fitted.

    Args:
        needs: The sweeps that each cause of lag calls for.
    """
    return int(np.clip(max(needs), FEWEST_SWEEPS, MOST_SWEEPS))


def follow[State, Population, Kept](
    key: PRNGKeyArray,
    sweep: Callable[[PRNGKeyArray, State, Population], State],
    state: State,
    populations: Population,
    sweeps: ArrayLike,
    keep: Callable[[State], Kept],
) -> Kept:
    """Run a chain under each draw of the population in turn, and stack what is kept of it.

    Args:
        key: That of the whole chain.
        sweep: `(key, state, population) -> state`.
        state: The first one.
        populations: The draws, along the first axis of each leaf.
        sweeps: How many under each draw. The first gets `BURN_IN_FACTOR` times as many.
        keep: `state -> arrays`, after each draw's sweeps.

    Example:
        def sweep(key, state, mean):
            return mean + jax.random.normal(key)

        follow(jax.random.key(0), sweep, jnp.zeros(()), jnp.arange(100.0), 3, lambda state: state)
    """

    def advance(state: State, inputs: tuple[Array, Population, ArrayLike]) -> tuple[State, Kept]:
        key, shared, sweeps = inputs
        state = lax.fori_loop(
            0, sweeps, lambda at, state: sweep(jax.random.fold_in(key, at), state, shared), state
        )
        return state, keep(state)

    draws = len(jax.tree.leaves(populations)[0])
    each = sweeps * np.where(np.arange(draws), 1, BURN_IN_FACTOR)
    return lax.scan(advance, state, (jax.random.split(key, draws), populations, each))[1]
