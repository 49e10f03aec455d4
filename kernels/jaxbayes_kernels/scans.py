"""Scans of accept-or-reject decisions, taken in fewer sequential steps to the same result.

A loop whose end depends on the data makes an accelerator wait for the host in every round.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxbayes_kernels.platforms import active_platform

# On an accelerator: the rounds between two tests for the end, and the proposals evaluated at once.
ROUNDS_A_TEST, WINDOW = 4, 32


def fixed_point(decide: Callable[[Array], Array], start: Array) -> Array:
    """Take all decisions at once, again and again, until none changes.

    If each depends only on those before it, that is the result of taking them in turn. Each round
    then settles at least one more, which bounds the rounds even if two of them round differently.
    """
    rounds = ROUNDS_A_TEST if active_platform().accelerated else 1

    def repeat(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        new, left = carry
        for _ in range(rounds):
            old, new = new, decide(new)
        return new, jnp.where((new != old).any(), left - rounds, 0)

    return lax.while_loop(lambda carry: carry[1] > 0, repeat, (start, jnp.int32(len(start))))[0]


def in_turn[State, Proposal](
    propose: Callable[[Array, State], tuple[Array, Proposal]],
    apply: Callable[[State, Array, Proposal], State],
    count: Array,
    state: State,
) -> State:
    """Accept or reject proposals 0 to `count` - 1 in order, each from the state before it.

    `propose(turn, state)` gives `(accept, proposal)`, and `apply(state, accept, proposal)` the next
    state. An accelerator evaluates many proposals at once, and skips to the first that is accepted.
    """

    if not active_platform().accelerated:
        return lax.fori_loop(
            0, count, lambda turn, state: apply(state, *propose(turn, state)), state
        )

    def skip_ahead(carry: tuple[Array, State]) -> tuple[Array, State]:
        first, state = carry
        turns = first + jnp.arange(WINDOW, dtype=count.dtype)
        accept, proposals = jax.vmap(propose, (0, None))(jnp.minimum(turns, count - 1), state)
        accept &= turns < count
        at = accept.at[-1].set(True).argmax()
        return turns[at] + 1, apply(
            state, accept[at], jax.tree.map(lambda leaf: leaf[at], proposals)
        )

    return lax.while_loop(lambda carry: carry[0] < count, skip_ahead, (0 * count, state))[1]
