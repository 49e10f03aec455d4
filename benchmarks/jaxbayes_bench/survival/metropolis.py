"""Single-site Metropolis for survival without `adjust`, carrying the linear predictor."""

from functools import partial
from importlib.metadata import version

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array, lax

from jaxbayes.models.survival import DiscreteSurvival
from jaxbayes_bench.jax_peer import time_chains
from jaxbayes_bench.numpyro_peer import Sites
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Peer, PeerRun
from jaxbayes_kernels.survival.kernel import init
from jaxbayes_kernels.survival.model import SurvivalData, SurvivalState, likelihood, listed, named
from jaxbayes_kernels.survival.selection import draw_shrinkage

type Pair = tuple[Array, Array]

# Its sweeps are cheaper than ours, and worth less.
WARMUP, DRAWS_FOR_OURS = 200, 3
# The random walks' sd, in standard errors as the number of events implies them, and their rounds.
STEP, WALKS = 3.0, 2


def _coefficients(
    key: Array, state: SurvivalState, proposed: Array, log_ratio: Array, data: SurvivalData
) -> SurvivalState:
    """Offer each proposal in turn. `log_ratio` is all of its ratio but the likelihood's."""
    terms, change = likelihood(state.free_baseline, state.adjust, data), proposed - state.coef
    threshold = -jax.random.exponential(key, change.shape) - log_ratio
    # Most features are out and are proposed to stay out, which needs no likelihood.
    order, count = listed(change != 0)

    def offer(turn: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (taken, predictor, log_lik), feature = carry, order[turn]
        moved = predictor + change[feature] * data.features[feature]
        new = terms(moved).sum()
        accept = new - log_lik > threshold[feature]
        return (
            taken.at[feature].set(accept),
            jnp.where(accept, moved, predictor),
            jnp.where(accept, new, log_lik),
        )

    predictor = state.linear_predictor
    start = jnp.zeros(change.shape, bool), predictor, terms(predictor).sum()
    taken, predictor, _ = lax.fori_loop(0, count, offer, start)
    return state._replace(coef=jnp.where(taken, proposed, state.coef), linear_predictor=predictor)


def _baseline(key: Array, state: SurvivalState, data: SurvivalData) -> SurvivalState:
    def log_density(baseline: Array) -> Array:
        prior = -((baseline / data.priors.baseline_sd) ** 2).sum() / 2
        return prior + likelihood(baseline, state.adjust, data)(state.linear_predictor).sum()

    def offer(carry: Pair, inputs: Pair) -> tuple[Pair, None]:
        (baseline, old), (step, threshold) = carry, inputs
        new = log_density(baseline + step)
        accept = new - old > threshold
        return (baseline + accept * step, jnp.where(accept, new, old)), None

    keys, baseline = jax.random.split(key), state.free_baseline
    steps = STEP * jax.random.normal(keys[0], baseline.shape) / jnp.sqrt(1 + data.event.sum(1))
    inputs = jnp.diag(steps), -jax.random.exponential(keys[1], baseline.shape)
    (baseline, _), _ = lax.scan(offer, (baseline, log_density(baseline)), inputs)
    return state._replace(free_baseline=baseline)


def _sweep(key: Array, state: SurvivalState, data: SurvivalData) -> SurvivalState:
    keys, shape = jax.random.split(key, 5), state.coef.shape
    included = jax.random.bernoulli(keys[0], state.inclusion_rate, shape)
    prior = included * jax.random.laplace(keys[1], shape)
    state = _coefficients(keys[2], state, prior / state.penalty, jnp.zeros(shape), data)

    def walk(state: SurvivalState, keys: Array) -> tuple[SurvivalState, None]:
        steps = STEP * jax.random.normal(keys[0], shape) / jnp.sqrt(data.event.sum())
        proposed = state.coef + (state.coef != 0) * steps
        log_ratio = state.penalty * (abs(state.coef) - abs(proposed))
        state = _coefficients(keys[1], state, proposed, log_ratio, data)
        return _baseline(keys[2], state, data), None

    state = lax.scan(walk, state, jax.random.split(keys[3], (WALKS, 3)))[0]
    return draw_shrinkage(keys[4], state, data)


def _chain(model: DiscreteSurvival, length: int, key: Array, data: SurvivalData) -> Sites:
    def step(state: SurvivalState, key: Array) -> tuple[SurvivalState, Sites]:
        state = _sweep(key, state, data)
        return state, named(state, data, False)

    first, rest = jax.random.split(key)
    draws = lax.scan(step, init(first, data, False), jax.random.split(rest, WARMUP + length))[1]
    return {name: each[WARMUP:] for name, each in draws.items()}


def _measure(model: DiscreteSurvival, table: pd.DataFrame, run: PeerRun) -> Result:
    return time_chains(_chain, DRAWS_FOR_OURS * run.draws, model, table, run)


METROPOLIS = Peer("Single-site Metropolis", partial(version, "jax"), _measure)
