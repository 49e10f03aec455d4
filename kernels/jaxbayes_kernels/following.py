"""Drawing the parameters of people outside a fit, given its draws of their population."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import PRNGKeyArray

# The people's chain forgets its start in the first number of sweeps, and catches up with each new
# draw of the population in the second.
SETTLING_SWEEPS, SWEEPS_A_DRAW = 30, 3


def follow(
    key: PRNGKeyArray,
    sweep: Callable[[PRNGKeyArray, Any, Any], Any],
    state: Any,
    populations: Any,
    keep: Callable[[Any], Any],
) -> Any:
    """Run `sweep(key, state, population)` under each draw in turn, and stack what it `keep`s."""

    def advance(state: Any, inputs: Any) -> Any:
        key, shared, sweeps = inputs
        state = lax.fori_loop(
            0, sweeps, lambda at, state: sweep(jax.random.fold_in(key, at), state, shared), state
        )
        return state, keep(state)

    draws = len(jax.tree.leaves(populations)[0])
    sweeps = np.where(np.arange(draws), SWEEPS_A_DRAW, SETTLING_SWEEPS)
    return lax.scan(advance, state, (jax.random.split(key, draws), populations, sweeps))[1]
