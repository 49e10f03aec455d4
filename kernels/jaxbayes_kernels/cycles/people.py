"""What follows for each person from draws of the population, and for each cycle from those.

People outside a fit are drawn from a cut distribution (Plummer 2015), and the probabilities of the
counts are Rao-Blackwellised.
"""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import erfc
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from jaxbayes_kernels.cycles import poisson, skiptrack
from jaxbayes_kernels.cycles.model import Population, SkipTrackData, SkipTrackState, predicted
from jaxbayes_kernels.cycles.poisson import PoissonData, PoissonState
from jaxbayes_kernels.draws import open_uniform, standard_normal
from jaxbayes_kernels.following import follow

type PeopleDraws = Float[Array, "draw slab 2 person"]


def mean_probabilities(
    conditional: Callable[..., Array], used: Array, people: Array, shared: PyTree, *slab: PyTree
) -> Float[Array, "count cycle"]:
    """Average one slab's conditional probabilities of the counts over the first `used` draws."""

    def one(draw: ArrayLike) -> Array:
        return conditional(*jax.tree.map(lambda leaf: leaf[draw], (people, shared)), *slab)

    zeros = jnp.zeros_like(jax.eval_shape(one, 0))
    return jnp.asarray(lax.fori_loop(0, used, lambda draw, total: total + one(draw), zeros) / used)


def skiptrack_people(
    key: PRNGKeyArray, populations: Population, data: SkipTrackData, sweeps: ArrayLike
) -> PeopleDraws:
    """Draw each person's level and precision, once for each draw of the population."""

    def sweep(key: PRNGKeyArray, state: SkipTrackState, shared: Population) -> SkipTrackState:
        skip_key, level_key, precision_key = jax.random.split(key, 3)
        state, _ = skiptrack.update_skips(skip_key, state._replace(population=shared), None, data)
        centre = predicted(data.mean, shared.mean)
        normal = standard_normal(open_uniform(level_key, centre.shape, centre.dtype))
        departure, data_precision = state.stats.average - centre, data.slabs.size * state.precision
        standard = skiptrack.standard_levels(departure, data_precision, shared.subject_sd, normal)
        state = state._replace(level=centre + shared.subject_sd * standard)
        return skiptrack.draw_precisions(precision_key, state, data)

    first = skiptrack.init(key, data)
    return follow(key, sweep, first, populations, sweeps, lambda state: jnp.stack(state[1:3], 1))


@cache
def poisson_people(counts: int) -> Callable[..., PeopleDraws]:
    """Build the sampler of each person's rate and propensity, once for each entry of `draws`."""

    def draw(key: PRNGKeyArray, draws: Array, data: PoissonData, sweeps: ArrayLike) -> PeopleDraws:
        def sweep(key: PRNGKeyArray, state: PoissonState, _: Array) -> PoissonState:
            return poisson.poisson_kernel(counts).step(key, state, (), data)[0]

        return follow(key, sweep, poisson.init(key, data), draws, sweeps, poisson.parameters)

    return draw


def lognormal_survival(
    level: Float[Array, "person draw"],
    precision: Float[Array, "person draw"],
    skip_prob: Float[Array, "draw count"],
    log_days: Float[Array, " point"],
) -> Float[Array, "person count point"]:
    """Give the joint chance of each count and of a true cycle longer than each point."""

    def one(person: tuple[Array, Array]) -> Array:
        standard = (log_days - person[0][:, None]) * jnp.sqrt(person[1] / 2)[:, None]
        return skip_prob.T @ erfc(standard) / (2 * len(skip_prob))

    return jnp.asarray(lax.map(one, (level, precision)))
