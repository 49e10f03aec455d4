"""Poisson SkipTrack's hyperparameters, by maximum marginal likelihood under a weak penalty.

This is empirical Bayes. The Gauss quadrature of the propensities follows Golub and Welsch (1969).
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float

from jaxbayes_kernels.cycles.poisson import Hyperparameters, log_weight, normaliser

# The position, the optimiser's state, the last gain and the steps taken.
type Search = tuple[Array, optax.OptState, Array | float, Array | int]

START = Hyperparameters(180.0, 6.0, 2.0, 20.0)
# Among few people the likelihood alone often peaks where all are alike, and their intervals then
# have no width. The penalty draws κ, a and b towards these, under which people differ widely.
CENTRE = np.array([50.0, 1.0, 10.0])
# Within this factor of the start, in logs, the likelihood is as good as at infinite concentration.
LOG_BOUND = 6.0
RATE_NODES = np.linspace(-7, 7, 57)
PROPENSITY_NODES = 16
MOST_STEPS = 100
# The gain in log-likelihood below which a step ends the search.
TOLERANCE = 1e-4


def log_marginal(
    hyperparameters: Hyperparameters[Array],
    lengths: Float[Array, " length"],
    frequencies: Float[Array, "person length"],
    counts: int,
) -> Float[Array, " person"]:
    """Integrate out each person's rate and propensity, given how often they logged each length.

    The nodes follow the priors, so that they serve however narrow those become. The result lacks
    a term that depends on the lengths alone.
    """
    kappa, g, a, b = hyperparameters
    offset = RATE_NODES / jnp.sqrt(kappa)
    rate_weights = jax.nn.log_softmax(kappa * (offset - jnp.expm1(offset)))
    propensity, propensity_weights = beta_quadrature(a, b)
    level = jnp.log(kappa / g) + offset[:, None]
    weigh = log_weight(lengths[:, None, None], level, jnp.log(propensity))
    table = logsumexp(weigh(np.arange(counts)[:, None, None, None]), 0)
    table -= jnp.log(normaliser(propensity, counts))
    weights = rate_weights[:, None] + propensity_weights
    return logsumexp(frequencies @ table.reshape(len(lengths), -1) + weights.ravel(), 1)


def beta_quadrature(a: Array, b: Array) -> tuple[Array, Array]:
    """Give the nodes and log weights of the Gauss rule for Beta(a, b), by Golub and Welsch."""
    order = np.arange(1, PROPENSITY_NODES)
    total = 2 * order + a + b
    # The terms of the distribution's continued fraction, from which its Jacobi matrix follows.
    odd = jnp.append(a / (a + b), (order + a) * (order + a + b - 1) / (total * (total - 1)))
    even = order * (order + b - 1) / ((total - 1) * (total - 2))
    beside = jnp.sqrt(odd[:-1] * even)
    matrix = jnp.diag(odd + jnp.append(0, even)) + jnp.diag(beside, 1) + jnp.diag(beside, -1)
    nodes, vectors = jnp.linalg.eigh(matrix)
    return jnp.clip(nodes, 1e-30, 1), jnp.log(vectors[0] ** 2 + 1e-300)


def maximise(
    counts: int, lengths: Array, frequencies: Array, penalty_sd: Array
) -> Hyperparameters[Array]:
    """Search from `START` by L-BFGS, in the priors' means and concentrations. It needs float64.

    Rows of zeros in `frequencies` are padding. The penalty is normal in the logs of κ, a and b.
    """
    people = frequencies.any(1).sum()

    def decode(free: Array) -> Hyperparameters[Array]:
        kappa, mean, a, b = jnp.exp(LOG_BOUND * jnp.tanh(free / LOG_BOUND))
        g = START.g * kappa / mean**0.1
        return Hyperparameters(START.kappa * kappa, g, START.a * a, START.b * b)

    def loss(free: Array) -> Array:
        values = decode(free)
        standard = jnp.log(jnp.stack([values.kappa, values.a, values.b]) / CENTRE) / penalty_sd
        fit = log_marginal(values, lengths, frequencies, counts).sum()
        return (standard @ standard / 2 - fit) / people

    solver = optax.lbfgs()

    def step(carry: Search) -> Search:
        free, state, _, steps = carry
        value, gradient = optax.value_and_grad_from_state(loss)(free, state=state)
        updates, state = solver.update(
            gradient, state, free, value=value, grad=gradient, value_fn=loss
        )
        gain = (value - optax.tree.get(state, "value")) * people
        return optax.apply_updates(free, updates), state, gain, steps + 1

    def unconverged(carry: Search) -> Array:
        return jnp.asarray((carry[2] > TOLERANCE) & (carry[3] < MOST_STEPS))

    origin = jnp.zeros(4)
    first: Search = origin, solver.init(origin), jnp.inf, 0
    return decode(lax.while_loop(unconverged, step, first)[0])
