"""The survival kernel: informed reversible jump between models (Green 1995), and HMC within one.

The model is Seffernick and Archer's (2024). docs/algorithms/survival.md derives each move.
"""

import math
from functools import cache, partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from jaxbayes_kernels.contract import DIVERGING, Block, Info, Kernel, Record, Revision
from jaxbayes_kernels.draws import open_uniform
from jaxbayes_kernels.survival import joint, model, selection
from jaxbayes_kernels.survival.model import LogLikelihood, SurvivalData, SurvivalState, Tuning

SWAPS = 3
# A learned θ and the size of the model are strongly correlated, and need more rounds to mix.
BIRTH_DEATH_ROUNDS = {"fixed": 1, "learned": 3}
TARGET_ACCEPTANCE = 0.8
# Running means forget all but about this share of the warm-up so far.
MEMORY = 0.4
MOST_AT_START, MOST_MOVED = 10, 160


def capacity_for(expected: float, features: int) -> int:
    """Choose how many coefficients HMC moves at a time, for a model of about this size.

    Args:
        expected: About how many features will be included.
        features: How many there are.
    """
    return min(features, MOST_MOVED, 16 * math.ceil((expected + 1.5 * expected**0.5) / 16))


@cache
def survival_kernel(
    capacity: int, ordered: bool = False
) -> Kernel[SurvivalState, SurvivalData, Tuning]:
    """Build the kernel for `SurvivalData`.

    Args:
        capacity: How many coefficients HMC moves at a time; see `capacity_for`. It is 0 without
            features, and grows halfway through warm-up if the model has turned out far larger.
        ordered: Whether the baseline hazard must rise.

    Example:
        >>> kernel = survival_kernel(capacity_for(10, features=1000))
    """

    def log_lik(state: SurvivalState, data: SurvivalData) -> LogLikelihood:
        return model.likelihood(model.baseline_of(state.free_baseline, ordered), state.adjust, data)

    def swaps(
        key: PRNGKeyArray, state: SurvivalState, tuning: Tuning, data: SurvivalData
    ) -> tuple[SurvivalState, Info]:
        swap = partial(selection.swap, log_lik=log_lik(state, data), tuning=tuning, data=data)
        state, estimates = lax.scan(swap, state, jax.random.split(key, SWAPS))
        return state, {"inclusion_estimate": estimates.mean(0)}

    def births_and_deaths(
        key: PRNGKeyArray, state: SurvivalState, tuning: Tuning, data: SurvivalData
    ) -> tuple[SurvivalState, Info]:
        def one_round(state: SurvivalState, keys: PRNGKeyArray) -> tuple[SurvivalState, None]:
            state = selection.birth_death(keys[0], state, log_lik(state, data), tuning, data)
            state = selection.draw_shrinkage(keys[1], state, data)
            return selection.rescale(keys[2], state, data, ordered), None

        rounds = BIRTH_DEATH_ROUNDS["learned" if len(data.priors.inclusion) == 2 else "fixed"]
        return lax.scan(one_round, state, jax.random.split(key, (rounds, 3)))[0], {}

    def hmc(
        key: PRNGKeyArray, state: SurvivalState, tuning: Tuning, data: SurvivalData
    ) -> tuple[SurvivalState, Info]:
        state, acceptance = joint.move(key, state, tuning, data, capacity, ordered)
        cells = joint.cell_information(state, data, ordered)
        return state, {"acceptance": acceptance, "information": cells}

    def init_tuning(data: SurvivalData) -> Tuning:
        state = _empty_model(data, ordered)
        cells = joint.cell_information(state, data, ordered)
        zero = jnp.zeros((), cells.dtype)
        no_partners = state.coef.astype(jnp.int32), state.coef
        return Tuning(state.coef, cells, state.free_baseline, zero - 1, zero, *no_partners)

    def revise(
        share: float, tuning: Tuning, states: SurvivalState, data: SurvivalData
    ) -> Revision[SurvivalState, SurvivalData, Tuning]:
        if not capacity or share not in (0.5, 1):
            return None
        wanted = capacity_for(float((states.coef != 0).sum(1).mean()), len(data.features))
        grows = share == 0.5 and wanted >= 2 * capacity
        kernel = survival_kernel(wanted if grows else capacity, ordered)
        return kernel, selection.with_partners(tuning, data.features), states

    def record(state: SurvivalState, data: SurvivalData) -> Record:
        draws = model.named(state, data, ordered)
        return Record(draws | {DIVERGING: jnp.asarray(state.diverging)}, {})

    selecting = Block("swaps", swaps), Block("birth_death", births_and_deaths)
    return Kernel(
        partial(init, ordered=ordered),
        (*(selecting if capacity else ()), Block("hmc", hmc)),
        record,
        jax.jit(init_tuning),
        adapt,
        revise,
        warmup=200,
        name="tuned",
        adapt_gap=4,
        shorten=_shorten,
    )


def init(key: PRNGKeyArray, data: SurvivalData, ordered: bool) -> SurvivalState:
    """Start near the life table, with a few features in at random."""
    state = _empty_model(data, ordered)
    shapes = state.free_baseline.shape, state.coef.shape, state.coef.shape, ()
    shift, pick, size, scale = map(
        partial(open_uniform, dtype=state.coef.dtype), jax.random.split(key, 4), shapes
    )
    chosen = pick < jnp.minimum(state.inclusion_rate, MOST_AT_START / max(len(pick), 1))
    coef = jnp.where(chosen, 0.3 * (size - 0.5), 0)
    state = state._replace(coef=coef, linear_predictor=coef @ data.features)
    return state._replace(free_baseline=state.free_baseline + shift - 0.5, penalty=2 * 10**scale)


def adapt(tuning: Tuning, states: SurvivalState, infos: Info) -> Tuning:
    """Average what the chains saw, and steer the step towards the target acceptance."""
    weight = 1 / (2 + MEMORY * tuning.sweeps)
    seen = infos.get("inclusion_estimate", states.coef), infos["information"], states.free_baseline
    inclusion, information, baseline = (
        old + weight * (new.mean(0) - old) for old, new in zip(tuning[:3], seen, strict=True)
    )
    surplus = infos["acceptance"].mean() - TARGET_ACCEPTANCE
    log_step = jnp.minimum(tuning.log_step + jnp.sqrt(weight) * surplus, 0)
    return Tuning(inclusion, information, baseline, log_step, tuning.sweeps + 1, *tuning[5:])


def _shorten(factor: float, tuning: Tuning, states: SurvivalState) -> tuple[Tuning, SurvivalState]:
    return tuning._replace(log_step=tuning.log_step + math.log(factor)), states


def _empty_model(data: SurvivalData, ordered: bool) -> SurvivalState:
    events, inclusion = data.event.sum(1), data.priors.inclusion
    free = jnp.log((events + 0.5) / (data.survived.sum(1) + events / 2 + 1))
    if ordered:
        rises = jnp.maximum(jnp.diff(free), 0.2 / len(free))
        free = jnp.append(free.mean() - jnp.cumsum(rises).sum() / len(free), jnp.log(rises))
    return SurvivalState(
        free,
        jnp.zeros_like(data.adjustment.prior_mean),
        jnp.zeros(len(data.features), free.dtype),
        jnp.zeros_like(data.survived[0]),
        jnp.ones((), free.dtype),
        inclusion[0] / (inclusion.sum() if len(inclusion) == 2 else 1),
    )
