"""Both models of cycles for NUTS: their own NumPyro functions, with the counts summed out."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, PyTree
from numpyro import handlers

from jaxbayes.models.cycles import PoissonSkipTrack, SkipTrack
from jaxbayes_bench.numpyro_peer import Sites, Written
from jaxbayes_kernels.cycles import poisson
from jaxbayes_kernels.cycles.model import SkipTrackData, adjusted, log_weight

type Data = SkipTrackData | poisson.PoissonData
# `(values, data) -> ` count × cycle log weights, and what the log-likelihood has besides.
type Weigh = Callable[[Sites, PyTree, int], tuple[Array, Array]]


def summed(model: SkipTrack | PoissonSkipTrack) -> Written:
    """Sum the counts out of the likelihood, and draw them afterwards given all else."""
    weigh: Weigh = _lognormal if isinstance(model, SkipTrack) else _poisson
    whole, whole_start = model.numpyro_model, model.numpyro_start

    def run(given: Sites, data: Data) -> Sites:
        sites = handlers.trace(handlers.substitute(whole, given)).get_trace(data)
        return {name: site["value"] for name, site in sites.items()}

    def marginal(data: Data) -> None:
        with handlers.block(hide=["skips", "lengths"]):
            values = run({"skips": jnp.zeros_like(data.slabs.owner[0])}, data)
        weights, rest = weigh(values, data, model.counts)
        numpyro.factor("summed", jax.nn.logsumexp(weights, 0).sum() + rest)

    def start(key: Array, data: Data) -> Sites:
        assert whole_start is not None
        return {name: each for name, each in whole_start(key, data).items() if name != "skips"}

    def complete(key: Array, values: Sites, data: Data) -> Sites:
        below = jax.nn.softmax(weigh(values, data, model.counts)[0], 0).cumsum(0)[:-1]
        skips = (below < jax.random.uniform(key, below.shape[1:])).sum(0)
        counted = "total_skips", "subject_skips"
        given = {name: values[name] for name in values.keys() - counted}
        return run(given | {"skips": skips}, data)

    return Written(marginal, start, complete)


def _lognormal(values: Sites, data: SkipTrackData, counts: int) -> tuple[Array, Array]:
    owner, precision = data.slabs.owner[0], values["precision"]
    residual = adjusted(data.log_length, data.within, values["mean"])[0] - values["level"][0, owner]
    weigh = log_weight(residual, precision[0, owner], jnp.log(values["skip_prob"]))
    return weigh(jnp.arange(counts)[:, None]), (data.slabs.size * jnp.log(precision)).sum() / 2


def _poisson(values: Sites, data: poisson.PoissonData, counts: int) -> tuple[Array, Array]:
    logs = (jnp.log(values[name])[0, data.slabs.owner[0]] for name in ("rate", "propensity"))
    weigh = poisson.log_weight(data.length[0], *logs)
    normaliser = poisson.normaliser(values["propensity"], counts)
    return weigh(jnp.arange(counts)[:, None]), -(data.slabs.size * jnp.log(normaliser)).sum()
