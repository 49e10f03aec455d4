"""SkipTrack's tuned kernel: a partially collapsed Gibbs sampler (van Dyk and Park 2008).

It overrelaxes the coefficients of the mean (Adler 1981), and interweaves the centred and
non-centred updates of the levels' sd (Yu and Meng 2011). The model is Duttweiler's (2025).
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels.contract import Block, Info, Kernel, Record, Revision
from jaxbayes_kernels.cycles import histograms, modes, regularity
from jaxbayes_kernels.cycles import tuning as tuner
from jaxbayes_kernels.cycles.model import (
    Population,
    SkipTrackData,
    SkipTrackState,
    SufficientStatistics,
    adjusted,
    log_weight,
    named,
    precision_prior,
    predicted,
)
from jaxbayes_kernels.cycles.modes import SMALLEST
from jaxbayes_kernels.cycles.slabs import People, Slabs, by_cycle, by_person, each_slab
from jaxbayes_kernels.cycles.tuning import Tuning
from jaxbayes_kernels.draws import gamma, normal_from_precision, open_uniform, standard_normal

RELAXATION = -0.3
LEVEL_SHARE = 0.5
# In logs: the range of a jump in precision, and how far below its prior mean the two modes part.
PRECISION_JUMPS, IRREGULAR = (1.0, 4.5), 2.0


@cache
def skiptrack_kernel() -> Kernel[SkipTrackState, SkipTrackData, Tuning]:
    """Build SkipTrack's kernel. Until `revise` is called halfway through warm-up, it is greedy.

    Example:
        data = skiptrack_data(cycles, mean, regularity, priors)
        sample(jax.random.key(0), skiptrack_kernel(), data).draws["skip_prob"]
    """
    blocks: tuple[Block[SkipTrackState, SkipTrackData, Tuning], ...] = (
        Block("skips", update_skips),
        Block("levels", update_levels),
        Block("regularity", update_regularity),
        Block("variances", update_variances),
    )

    def revise(
        share: float, tuning: Tuning, states: SkipTrackState, data: SkipTrackData
    ) -> Revision[SkipTrackState, SkipTrackData, Tuning]:
        tuned = tuner.revised(share, tuning, states, data)
        return tuned and (skiptrack_kernel(), tuned, states)

    return Kernel(init, blocks, record, tuner.untuned, revise=revise, warmup=100, name="tuned")


def init(key: PRNGKeyArray, data: SkipTrackData) -> SkipTrackState:
    """Start where typical lengths span one cycle, and disperse all else."""
    dtype, counts = data.guess.dtype, len(data.priors.skip_prob)
    shift, spread, regular, alike, skipping = 2 * open_uniform(key, (5,), dtype) - 1
    level = data.guess + 0.05 * shift
    size, log_precision = data.slabs.size, 5.3 + regular / 2

    skipped = (1 - data.priors.least_unskipped) * (0.3 + 0.2 * skipping) * (counts > 1)
    rest = 0.5 ** jnp.arange(counts - 1, dtype=dtype)
    population = Population(
        data.mean.unit * (level * size).sum() / jnp.maximum(size.sum(), 1),
        jnp.append(data.regularity.unit * log_precision, alike - 4.6),
        0.12 * jnp.exp(spread / 2),
        jnp.append(1 - skipped, skipped * rest / rest.sum()),
    )
    zeros = jnp.zeros_like(level)
    by_count = jnp.zeros((len(level), counts), dtype)
    stats = SufficientStatistics(data.log_length, zeros, zeros, zeros, by_count)
    information = jnp.eye(len(population.regularity), dtype=dtype)
    precision = zeros + jnp.exp(log_precision)
    return SkipTrackState(population, level, precision, stats, information)


def update_skips(
    key: PRNGKeyArray, state: SkipTrackState, tuning: Tuning | None, data: SkipTrackData
) -> tuple[SkipTrackState, Info]:
    """Jump between each person's modes, and draw every count."""
    shared, (grid, own) = state.population, (tuning and tuning.histograms) or (None, None)
    log_prob, counts = jnp.log(shared.skip_prob), len(shared.skip_prob)
    shape, phi = precision_prior(shared, data)

    def update(
        key: Array,
        slab: Slabs,
        log_length: Array,
        within: Array | None,
        own: histograms.Histograms,
        *people: Array,
    ) -> tuple[list[Array], SufficientStatistics]:
        level, precision, centre, shape = people
        kind, size, side, test, choice = modes.uniforms(key, 4, slab)
        # A long length is either a skip, or the mark of an irregular person: modes that differ
        # in precision.
        by_level = kind > 1 - LEVEL_SHARE * (1 - (0 if grid is None else grid.share))
        usual = jnp.log(shape / (phi * precision)) - IRREGULAR
        precision_jump = np.ptp(PRECISION_JUMPS).item() * size + PRECISION_JUMPS[0]
        jump = jnp.where(by_level, modes.level_jump(size), precision_jump)
        step, hastings = modes.directed_jump(jump, jnp.where(by_level, centre - level, usual), side)
        shift, stretch = jnp.where(by_level, step, 0), jnp.where(by_level, 0, step)
        if grid is not None:
            point, place = (level, jnp.log(precision)), kind / jnp.maximum(grid.share, SMALLEST)
            independent = histograms.propose(grid, own, point, jnp.minimum(place, 1), (size, side))
            shift, stretch, hastings = (
                jnp.where(place < 1, *pair)
                for pair in zip(independent, (shift, stretch, hastings), strict=True)
            )
        proposed = level + shift, precision * jnp.exp(stretch)
        gain = shift * (centre - level - shift / 2) / shared.subject_sd**2
        gain += (shape + slab.size / 2) * stretch - phi * (proposed[1] - precision)
        plain = adjusted(log_length, within, shared.mean)
        moved, count = modes.jump_and_count(
            lambda level, precision: log_weight(plain - level, precision, log_prob),
            counts,
            (level, precision),
            proposed,
            jnp.log(test) - gain - hastings,
            choice,
            slab,
        )
        log_true = log_length - jnp.log(1 + count)
        average = by_person(log_true, slab) / jnp.maximum(slab.size, 1)
        scatter = _scatter(slab, log_true, within, average, shared.mean)
        real = jnp.where(slab.owner < len(level), count, -1)
        by_count = (real == np.arange(counts)[:, None]).astype(level.dtype).sum(1)
        return moved, SufficientStatistics(
            log_true, average, scatter, by_person(count, slab), by_count
        )

    keys = jax.random.split(key, len(state.level)) if len(state.level) > 1 else key[None]
    people = state.level, state.precision, predicted(data.mean, shared.mean), shape
    moved, stats = each_slab(update, keys, data.slabs, data.log_length, data.within, own, *people)
    return state._replace(level=moved[0], precision=moved[1], stats=stats), {}


def update_levels(
    key: PRNGKeyArray, state: SkipTrackState, tuning: Tuning, data: SkipTrackData
) -> tuple[SkipTrackState, Info]:
    """Draw β with the levels integrated out, then the levels, then their sd non-centred."""
    shared, stats, linear = state.population, state.stats, data.mean
    terms = len(shared.mean)
    normal = standard_normal(open_uniform(key, (terms + 1 + state.level.size,), state.level.dtype))
    data_precision = data.slabs.size * state.precision
    weighted = (
        linear.design * (data_precision / (1 + data_precision * shared.subject_sd**2))[:, None]
    )
    information = jnp.diag(linear.prior_sd**-2) + jnp.einsum("sap,sbp->ab", weighted, linear.design)
    # Sums of residuals keep their digits over millions of cycles, where sums of levels would not.
    departure = stats.average - predicted(linear, shared.mean)
    gradient = (linear.prior_mean - shared.mean) / linear.prior_sd**2
    gradient += (weighted * departure[:, None]).sum((0, 2))
    if data.within is not None:

        def moments(slab: Slabs, logs: Array, within: Array, *people: Array) -> tuple[Array, Array]:
            average, precision = (by_cycle(each, slab) for each in people)
            residual = adjusted(logs, within, shared.mean) - average
            return (within * precision) @ within.T, (within * precision) @ residual

        cycles = data.slabs, stats.log_true, data.within
        grams, gradients = each_slab(moments, *cycles, stats.average, state.precision)
        information, gradient = information + grams.sum(0), gradient + gradients.sum(0)
    origin = jnp.zeros_like(gradient)
    step = normal_from_precision(information, gradient, normal[:terms], origin, RELAXATION)
    mean = shared.mean + step
    if data.within is not None:
        scatter = each_slab(partial(_scatter, mean=mean), *cycles, stats.average)
        stats = stats._replace(scatter=scatter)

    centre = predicted(linear, mean)
    departure = stats.average - centre
    noise = normal[terms + 1 :].reshape(departure.shape)
    standard = standard_levels(departure, data_precision, shared.subject_sd, noise)
    # A half-normal sd is a normal one whose sign is ignored, and so conjugate here.
    precision = (data_precision * standard**2).sum() + data.priors.subject_sd**-2
    sd = (
        (data_precision * standard * departure).sum() + normal[terms] * jnp.sqrt(precision)
    ) / precision
    shared = shared._replace(mean=mean, subject_sd=jnp.abs(sd))
    return state._replace(population=shared, level=centre + sd * standard, stats=stats), {}


def standard_levels(departure: People, data_precision: People, sd: Array, normal: People) -> People:
    """Draw each person's random effect on their level, in units of `sd`."""
    precision = 1 + data_precision * sd**2
    return (data_precision * sd * departure + normal * jnp.sqrt(precision)) / precision


def update_regularity(
    key: PRNGKeyArray, state: SkipTrackState, tuning: Tuning, data: SkipTrackData
) -> tuple[SkipTrackState, Info]:
    """Move γ and φ with the precisions integrated out, then draw those."""
    shared, linear = state.population, data.regularity
    move_key, gamma_key = jax.random.split(key)
    shape = tuner.MOST_MOVES, len(shared.regularity) + 3
    uniform = open_uniform(move_key, shape, state.level.dtype)
    given = regularity.Given(
        data.slabs.size.ravel() / 2,
        _half_squares(state, data).ravel(),
        linear.design.swapaxes(0, 1).reshape(len(linear.to_coef), -1),
        jnp.append(linear.prior_mean, data.priors.log_phi[0]),
        jnp.append(linear.prior_sd, data.priors.log_phi[1]),
    )
    normal = standard_normal(uniform[:, 3:])

    def one_move(at: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        inputs = carry[0], given, normal[at], uniform[at, :2]
        return jax.lax.cond(
            uniform[at, 2] < tuning.laplace.share,
            lambda: (regularity.overrelaxation(*inputs, tuning.laplace), carry[1]),
            lambda: regularity.fisher_scoring(*inputs, tuning.greedy),
        )

    start = shared.regularity, state.information
    moved, information = jax.lax.fori_loop(0, tuning.moves, one_move, start)
    state = state._replace(population=shared._replace(regularity=moved), information=information)
    return draw_precisions(gamma_key, state, data), {}


def draw_precisions(
    key: PRNGKeyArray, state: SkipTrackState, data: SkipTrackData
) -> SkipTrackState:
    """Draw each person's precision from its gamma conditional."""
    shape, rate = precision_prior(state.population, data)
    shape, rate = shape + data.slabs.size / 2, rate + _half_squares(state, data)
    drawn = gamma(key, shape, shape.shape, shape.dtype)
    return state._replace(precision=jnp.maximum(drawn / rate, SMALLEST))


def update_variances(
    key: PRNGKeyArray, state: SkipTrackState, tuning: Tuning, data: SkipTrackData
) -> tuple[SkipTrackState, Info]:
    """Draw the spread of the levels given those, and the probabilities of the counts."""
    shared, priors, real = state.population, data.priors, data.slabs.size > 0
    weights = priors.skip_prob + state.stats.by_count.sum(0)
    shapes = jnp.append(weights, real.sum() / 2)
    gamma_key, uniform_key = jax.random.split(key)
    drawn = jnp.maximum(gamma(gamma_key, shapes, shapes.shape, weights.dtype), SMALLEST)
    uniform = open_uniform(uniform_key, (3,), weights.dtype)

    squares = (real * (state.level - predicted(data.mean, shared.mean)) ** 2).sum()
    proposal = jnp.sqrt(squares / (2 * drawn[-1]))

    def log_prior(sd: Array) -> Array:
        return jnp.log(sd) - (sd / priors.subject_sd) ** 2 / 2

    accept = jnp.log(uniform[0]) < log_prior(proposal) - log_prior(shared.subject_sd)
    shared = shared._replace(subject_sd=jnp.where(accept, proposal, shared.subject_sd))
    if len(weights) > 1:
        least, gammas = priors.least_unskipped, drawn[:-1]
        skip_prob = _bounded_dirichlet(shared.skip_prob, weights, gammas, least, uniform[1:])
        shared = shared._replace(skip_prob=skip_prob)
    return state._replace(population=shared), {}


def record(state: SkipTrackState, data: SkipTrackData) -> Record:
    """Record the population in the user's units, the skips, and every person."""
    draws = named(state.population, state.level, state.precision, state.stats.skips, data)
    return Record(draws, {})


def _scatter(
    slab: Slabs, log_true: Array, within: Array | None, average: Array, mean: Array
) -> Array:
    return by_person((adjusted(log_true, within, mean) - by_cycle(average, slab)) ** 2, slab)


def _half_squares(state: SkipTrackState, data: SkipTrackData) -> People:
    return (state.stats.scatter + data.slabs.size * (state.stats.average - state.level) ** 2) / 2


def _bounded_dirichlet(
    current: Array, weights: Array, gammas: Array, least: Array, uniform: Array
) -> Array:
    """Move probabilities whose first must exceed `least`, given gammas of shapes `weights`."""
    others, other_weight = gammas[1:].sum(), weights[1:].sum()
    # The share skipped keeps its digits near 0, where one less the share unskipped would not.
    skipped = others / (others + gammas[0])
    skipped = jnp.where(skipped < 1 - least, skipped, current[1:].sum())

    # Where the mode is at the bound, that proposal is rejected. An exponential from it is not.
    slope = (other_weight - 1) / (1 - least) - (weights[0] - 1) / least
    rate = jnp.maximum(slope, 0) + jnp.sqrt(weights.sum())
    proposal = 1 - least + jnp.log(uniform[0]) / rate
    change = proposal - skipped
    gain = (other_weight - 1) * jnp.log1p(change / skipped) - rate * change
    gain += (weights[0] - 1) * jnp.log1p(-change / (1 - skipped))
    skipped = jnp.where((proposal > 0) & (jnp.log(uniform[1]) < gain), proposal, skipped)
    return jnp.append(1 - skipped, jnp.maximum(skipped * (gammas[1:] / others), SMALLEST))
