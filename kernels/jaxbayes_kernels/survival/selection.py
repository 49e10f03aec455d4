"""Moves that change which features are in. The excluded coefficients are integrated out.

They are reversible jumps (Green 1995) with informed proposals (Zanella 2020).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import logsumexp
from jaxtyping import Array, PRNGKeyArray

from jaxbayes_kernels.draws import gamma, open_uniform, standard_normal
from jaxbayes_kernels.scans import in_turn
from jaxbayes_kernels.survival.model import (
    Features,
    LogLikelihood,
    People,
    SurvivalData,
    SurvivalState,
    Tuning,
    baseline_of,
    likelihood,
    listed,
)

# The coefficients, and each person's linear predictor, log-likelihood and its gradient.
type Carried = tuple[Array, ...]
# A feature and its partner, their present coefficients, and what would replace the carried.
type Proposal = tuple[Array, Array, tuple[Array, Array], tuple[Array, ...]]

# Births are proposed between these times as often as they would be accepted: more where the
# proposals, at about this share of the features, cost little beside a pass over all of them.
BIRTH_FACTORS, CHEAP_SHARE = (1.5, 4.0), 0.05
# A score test overrates the best candidate, so swaps weigh candidates more evenly than it would.
TEMPER = 0.7
# A wider proposal than the quadratic approximation's keeps the tails reachable.
SD_INFLATION = 1.15
SMALLEST = 1e-30
RESCALINGS = 8
MOST_PARTNERS, PARTNER_INCLUSION = 32, 0.3
# The log hazard at which an event is as likely as not.
PIVOT = -0.37


def birth_death(
    key: PRNGKeyArray,
    state: SurvivalState,
    log_lik: LogLikelihood,
    tuning: Tuning,
    data: SurvivalData,
) -> SurvivalState:
    """Pass over the features, proposing each included one's death and a sample of births.

    A feature is visited once, so whether it gets a proposal can be drawn beforehand. Each then
    costs one pass over the people. An included partner's coefficient shifts to compensate.
    """
    visit_key, noise_key = jax.random.split(key)
    factor = jnp.clip(CHEAP_SHARE / (tuning.inclusion_estimate.mean() + SMALLEST), *BIRTH_FACTORS)
    chance = jnp.minimum(factor * tuning.inclusion_estimate + state.inclusion_rate, 1)
    proposed = open_uniform(visit_key, chance.shape, chance.dtype) < chance
    visits, count = listed(proposed | (state.coef != 0))
    first, second = open_uniform(noise_key, (2, *chance.shape), chance.dtype)
    information, odds = tuning.information.sum(), _prior_odds(state)

    def propose(turn: Array, carry: Carried) -> tuple[Array, Proposal]:
        coef, predictor, value, gradient = carry
        feature = visits[turn]
        partner = tuning.partner[feature]
        # Read before anything is written, or the compiler copies every coefficient at each visit.
        old_partner, old = lax.optimization_barrier((coef[partner], coef[feature]))
        adding = old == 0
        corr = jnp.where(old_partner == 0, 0, tuning.correlation[feature])
        column = data.features[feature] - corr * data.features[partner]
        precision = (information * (1 - corr**2) + state.penalty**2 / 2) / SD_INFLATION**2

        def mean(gradient: People) -> Array:
            return column @ gradient / (precision * SD_INFLATION**2)

        normal = standard_normal(first[turn])
        new = jnp.where(adding, mean(gradient) + normal * lax.rsqrt(precision), 0)
        moved, new_partner = predictor + (new - old) * column, old_partner - corr * (new - old)
        moved_value, moved_gradient = _value_and_gradient(log_lik, moved)
        squared = jnp.where(adding, normal**2, precision * (old - mean(moved_gradient)) ** 2)
        # The birth's log ratio, but for the likelihood and the partner's prior.
        birth = jnp.log(odds * state.penalty * jnp.sqrt(jnp.pi / 2 / precision) / chance[feature])
        birth += squared / 2 - state.penalty * jnp.abs(new - old)
        gain = (moved_value - value).sum() - state.penalty * (
            jnp.abs(new_partner) - jnp.abs(old_partner)
        )
        accept = jnp.log(second[turn]) < gain + jnp.where(adding, birth, -birth)
        after = new_partner, new, moved, moved_value, moved_gradient
        return accept, (feature, partner, (old_partner, old), after)

    def apply(carry: Carried, accept: Array, proposal: Proposal) -> Carried:
        (coef, *rest), (feature, partner, before, after) = carry, proposal
        partner_coef, new, *kept = (
            jnp.where(accept, *pair) for pair in zip(after, (*before, *rest), strict=True)
        )
        return coef.at[partner].set(partner_coef).at[feature].set(new), *kept

    predictor = state.linear_predictor
    start: Carried = state.coef, predictor, *_value_and_gradient(log_lik, predictor)
    coef, predictor, *_ = in_turn(propose, apply, count, start)
    return state._replace(coef=coef, linear_predictor=predictor)


def with_partners(tuning: Tuning, features: Array) -> Tuning:
    """On the host, pair each feature with the most alike of the few that are often in."""
    count = min((tuning.inclusion_estimate > PARTNER_INCLUSION).sum(), MOST_PARTNERS)
    likely = np.argsort(-tuning.inclusion_estimate)[:count]
    if not len(likely):
        return tuning
    correlations = features @ features[likely].T / (features.shape[1] - 1)
    correlations[likely, np.arange(len(likely))] = 0
    best = np.abs(correlations).argmax(1)
    corr = correlations[np.arange(len(best)), best].clip(-1, 1)
    return tuning._replace(partner=likely[best].astype(np.int32), correlation=corr)


def swap(
    state: SurvivalState,
    key: PRNGKeyArray,
    log_lik: LogLikelihood,
    tuning: Tuning,
    data: SurvivalData,
) -> tuple[SurvivalState, Features]:
    """Propose to pass one included feature's effect to another, chosen by score tests of all.

    Both directions test against the same model without either, so one product with the features
    serves. It also gives each feature's inclusion estimate.
    """
    coef, size = state.coef, len(state.coef)
    uniform = open_uniform(key, (size + 1,), coef.dtype)
    # The two Gumbel-max draws are over disjoint sets of features, so they can share the noise.
    gumbel = -jnp.log(-jnp.log(uniform[:-1]))
    leaving = jnp.argmax(jnp.log(jnp.abs(coef)) + gumbel)
    effect = coef[leaving]
    base = state.linear_predictor - effect * data.features[leaving]
    scores = data.features @ _value_and_gradient(log_lik, base)[1]
    prior_precision = state.penalty**2 / 2
    precision = tuning.information.sum() + prior_precision
    evidence = scores**2 / (2 * precision)

    candidates = jnp.where(coef == 0, TEMPER * evidence, -jnp.inf)
    entering = jnp.argmax(candidates + gumbel)
    own = TEMPER * evidence[leaving]
    back = candidates.at[entering].set(-jnp.inf).at[leaving].set(own)
    hastings = own - logsumexp(back) - candidates[entering] + logsumexp(candidates)
    passed = jnp.where((scores[entering] > 0) == (scores[leaving] > 0), effect, -effect)
    moved = base + passed * data.features[entering]
    gain = (log_lik(moved) - log_lik(state.linear_predictor)).sum() + hastings
    accept = (effect != 0) & (coef[entering] == 0) & (jnp.log(uniform[-1]) < gain)

    odds = _prior_odds(state) * jnp.sqrt(prior_precision / precision)
    estimate = jnp.where(coef == 0, jax.nn.sigmoid(jnp.log(odds) + evidence), 1)
    coef = jnp.where(accept, coef.at[leaving].set(0).at[entering].set(passed), coef)
    predictor = jnp.where(accept, moved, state.linear_predictor)
    return state._replace(coef=coef, linear_predictor=predictor), estimate


def draw_shrinkage(key: PRNGKeyArray, state: SurvivalState, data: SurvivalData) -> SurvivalState:
    """Draw λ, and θ if it is learned."""
    coef, (shape, rate), inclusion = state.coef, data.priors.penalty, data.priors.inclusion
    size = (coef != 0).sum(dtype=coef.dtype)
    shapes = jnp.stack([shape + size, inclusion[0] + size, inclusion[-1] + len(coef) - size])
    drawn = jnp.maximum(gamma(key, shapes, (3,), coef.dtype), SMALLEST)
    if len(inclusion) == 2:
        below_one = 1 - jnp.finfo(coef.dtype).eps
        state = state._replace(inclusion_rate=jnp.minimum(drawn[1] / drawn[1:].sum(), below_one))
    return state._replace(penalty=drawn[0] / (rate + jnp.abs(coef).sum()))


def rescale(
    key: PRNGKeyArray, state: SurvivalState, data: SurvivalData, ordered: bool
) -> SurvivalState:
    """Scale the coefficients against λ, on which they depend strongly: a group move.

    The baseline goes along by a random share, since it spreads out as the features explain more.
    """
    shape, rate = data.priors.penalty

    def moved(logs: Array) -> SurvivalState:
        factor, free = jnp.exp(logs), state.free_baseline
        scaled = PIVOT + factor[1] * (free - PIVOT)
        return state._replace(
            free_baseline=jnp.append(scaled[0], free[1:] + logs[1]) if ordered else scaled,
            coef=factor[0] * state.coef,
            linear_predictor=factor[0] * state.linear_predictor,
            penalty=state.penalty / factor[0],
        )

    def log_density(logs: Array) -> Array:
        there = moved(logs)
        baseline = baseline_of(there.free_baseline, ordered)
        prior = len(baseline) * logs[1] - jnp.square(baseline / data.priors.baseline_sd).sum() / 2
        log_lik = likelihood(baseline, state.adjust, data)
        prior -= shape * logs[0] + rate * there.penalty
        return jnp.append(log_lik(there.linear_predictor), prior)

    def attempt(carry: tuple[Array, Array], uniform: Array) -> tuple[tuple[Array, Array], None]:
        normal, reach, share, test = uniform
        direction = jnp.stack([1, jnp.clip(2 * share - 0.5, 0, 1)])
        logs = carry[0] + standard_normal(normal) * 0.05**reach * direction
        value = log_density(logs)
        accept = jnp.log(test) < (value - carry[1]).sum()
        return (jnp.where(accept, logs, carry[0]), jnp.where(accept, value, carry[1])), None

    origin = jnp.zeros(2, state.linear_predictor.dtype)
    uniforms = open_uniform(key, (RESCALINGS, 4), origin.dtype)
    return moved(lax.scan(attempt, (origin, log_density(origin)), uniforms)[0][0])


def _prior_odds(state: SurvivalState) -> Array:
    return state.inclusion_rate / (1 - state.inclusion_rate)


def _value_and_gradient(log_lik: LogLikelihood, predictor: People) -> tuple[People, People]:
    return lax.optimization_barrier(jax.jvp(log_lik, (predictor,), (jnp.ones_like(predictor),)))
