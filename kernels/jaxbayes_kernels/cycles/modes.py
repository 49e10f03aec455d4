"""What both models do to a person: jump between modes, and draw how many cycles each length spans.

The jump is a collapsed Metropolis-Hastings step (van Dyk and Park 2008), with the counts summed
out. A person's `level` is the log of their typical length.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxbayes_kernels.cycles.slabs import People, Slabs, by_cycle, by_person
from jaxbayes_kernels.draws import open_uniform

# From a count, numbered from 0, to the log of its weight in each cycle.
type LogWeight = Callable[[ArrayLike], Array]

# Lengths of 42 and 44 days are two long cycles or four short ones: modes lie these factors apart.
# Small steps serve irregular people, whose counts are loose.
JUMPS = {2: 0.4, 3 / 2: 0.08, 3: 0.04, 4 / 3: 0.12, 1.2: 0.18, 1.1: 0.18}
TOWARDS_CENTRE = 0.8
SMALLEST = 1e-30


def level_jump(uniform: People) -> People:
    """Choose how far each level would jump."""
    edges = np.cumsum(list(JUMPS.values()))[:-1].tolist()
    steps = np.diff(np.log([1, *JUMPS])).tolist()
    passed = (step * (uniform > edge) for step, edge in zip(steps, [0, *edges], strict=True))
    return jnp.asarray(sum(passed))


def directed_jump(size: People, offset: People, uniform: People) -> tuple[People, People]:
    """Aim jumps mostly at a centre that lies `offset` away; give their log Hastings ratios too."""
    step = jnp.where((offset > 0) == (uniform < TOWARDS_CENTRE), size, -size)
    towards, back_towards = offset * step > 0, (step - offset) * step > 0
    odds = math.log(TOWARDS_CENTRE / (1 - TOWARDS_CENTRE))
    return step, odds * (back_towards.astype(size.dtype) - towards)


def jump_and_count(
    weigh: Callable[..., LogWeight],
    counts: int,
    current: Sequence[People],
    proposed: Sequence[People],
    threshold: People,
    uniform: Float[Array, " cycle"],
    slab: Slabs,
) -> tuple[list[People], Float[Array, " cycle"]]:
    """Accept or reject with the counts summed out, then draw the counts, numbered from 0.

    `weigh` takes each cycle's owner's parameters. A person jumps if the log of their cycles'
    total weights gains more than `threshold`.
    """
    if counts == 1:
        return list(current), jnp.zeros_like(uniform)
    pairs = zip(current, proposed, strict=True)
    both = [jnp.stack([by_cycle(each, slab) for each in pair]) for pair in pairs]
    weights, peak = _weights(weigh(*lax.optimization_barrier(both)), counts)
    total = lax.optimization_barrier(sum(weights[1:], weights[0]))
    excess = by_person(peak[1] - peak[0] + jnp.log(total[1] / total[0]), slab) - threshold
    below = (part < uniform * total for part in itertools.accumulate(weights[:-1]))
    count = lax.optimization_barrier(sum(each.astype(peak.dtype) for each in below))
    kept = [jnp.where(excess > 0, new, old) for old, new in zip(current, proposed, strict=True)]
    return kept, jnp.where(by_cycle(excess, slab) > 0, count[1], count[0])


def uniforms(key: PRNGKeyArray, each_person: int, slab: Slabs) -> list[Array]:
    """Draw some uniforms for each person of a slab, and last one for each cycle."""
    people = len(slab.size)
    drawn = open_uniform(key, (each_person * people + len(slab.owner),), slab.size.dtype)
    return jnp.split(drawn, people * np.arange(1, each_person + 1))


def count_probabilities(log_weight: LogWeight, counts: int) -> Float[Array, "count cycle"]:
    """Give each cycle's conditional probability of each count."""
    weights, _ = _weights(log_weight, counts)
    return weights * lax.optimization_barrier(1 / sum(weights[1:], weights[0]))


def _weights(log_weight: LogWeight, counts: int) -> tuple[Array, Array]:
    """Return the weights over the largest, with counts first, and the log of that largest."""
    peak = lax.optimization_barrier(functools.reduce(jnp.maximum, map(log_weight, range(counts))))
    every = np.arange(counts).reshape(-1, *[1] * peak.ndim)
    # The floor keeps out subnormal numbers, and is far below what a uniform can select.
    return lax.optimization_barrier(jnp.exp(jnp.maximum(log_weight(every) - peak, -80))), peak
