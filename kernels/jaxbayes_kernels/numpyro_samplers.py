"""Any NumPyro model as a kernel: under NumPyro's own samplers, or as a smooth target.

A model here is a function of one argument, the data.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers
from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_feasible
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from jaxbayes_kernels.contract import DIVERGING, Block, Info, Kernel, Record
from jaxbayes_kernels.draws.keys import standard_key
from jaxbayes_kernels.smooth.target import Position, Target

type NumPyroFunction = Callable[[Any], Any]
type Start = Callable[[PRNGKeyArray, Any], dict[str, Array]]

WARMUP = 500


class Sites(NamedTuple):
    """The sites whose draws are kept, and those kept only as running means."""

    kept: tuple[str, ...]
    averaged: tuple[str, ...] = ()

    def record(self, values: dict[str, Array]) -> Record:
        """Pick them from all sites' values."""
        averages = {stored_name(name): jnp.asarray(values[name], float) for name in self.averaged}
        return Record(
            {stored_name(name): jnp.asarray(values[name]) for name in self.kept}, averages
        )


@lru_cache(maxsize=32)
def numpyro_kernel(
    model: NumPyroFunction,
    sites: Sites,
    *,
    discrete: bool = False,
    warmup: int | None = None,
    dense_mass: bool = False,
    start: Start | None = None,
    target_accept: float = 0.8,
) -> Kernel:
    """Run NUTS, within Gibbs updates of the discrete sites if there are any.

    Each chain adapts by itself for `warmup` sweeps, so the run must use that number. `start` draws
    a value for every latent site.
    """

    sweeps = WARMUP if warmup is None else warmup

    def begin(key: PRNGKeyArray, data: Any) -> tuple[Any, Any]:
        # A NumPyro sampler holds what its `init` traced, so each trace needs one of its own. Where
        # the starting state goes unused, the compiler drops the work.
        nuts = NUTS(model, dense_mass=dense_mass, target_accept_prob=target_accept)
        sampler = DiscreteHMCGibbs(nuts) if discrete else nuts
        first = None if start is None else unconstrained(model, data, start(key, data))
        return sampler, sampler.init(standard_key(key), sweeps, first, (data,), {})

    def update(key: PRNGKeyArray, state: Any, tuning: Any, data: Any) -> tuple[Any, Info]:
        return begin(key, data)[0].sample(_with_keys(state, standard_key(key)), (data,), {}), {}

    def record(state: Any, data: Any) -> Record:
        sampler, _ = begin(jax.random.key(0), data)
        kept, averages = sites.record(sampler.postprocess_fn((data,), {})(state.z))
        return Record(
            kept | {DIVERGING: (state.hmc_state if discrete else state).diverging}, averages
        )

    name = "discrete-hmc-gibbs" if discrete else "nuts"
    blocks = (Block(name, update),)
    return Kernel(
        lambda key, data: begin(key, data)[1],
        blocks,
        record,
        warmup=sweeps,
        name=name,
        shorten=_shorten,
    )


@lru_cache(maxsize=32)
def numpyro_target(model: NumPyroFunction, sites: Sites) -> Target:
    """Describe a model without discrete sites for the tuned sampler, its data being `shared`."""

    def log_joint(position: Position, data: Any) -> Array:
        return jnp.asarray(
            -potential_energy(model, (data,), {}, flat_start(model, data)[1](position))
        )

    def record(position: Position, data: Any) -> Record:
        free = flat_start(model, data)[1](position)
        return sites.record(constrain_fn(model, (data,), {}, free, return_deterministic=True))

    return Target(lambda position, rows: jnp.zeros_like(rows), log_joint, record)


def flat_start(model: NumPyroFunction, data: Any) -> tuple[Position, Callable[[Position], Any]]:
    """Return the origin of the unconstrained space as a vector, and the map back to sites."""
    latent = {
        name: site["value"] for name, site in trace_sites(model, data).items() if is_latent(site)
    }
    return ravel_pytree(unconstrain_fn(model, (data,), {}, latent))


def sample(name: str, distribution: Any) -> Array:
    """Declare a latent site, and type its value as an array."""
    return jnp.asarray(numpyro.sample(name, distribution))


def unconstrained(model: NumPyroFunction, data: Any, values: dict[str, Array]) -> dict[str, Array]:
    """Put the values of all latent sites in the form from which NumPyro's samplers start."""
    discrete = {name: value for name, value in values.items() if value.dtype.kind != "f"}
    continuous = {name: value for name, value in values.items() if name not in discrete}
    return discrete | unconstrain_fn(handlers.condition(model, discrete), (data,), {}, continuous)


def trace_sites(model: NumPyroFunction, data: Any) -> dict[str, Any]:
    """Run a model once, at a point in its support."""
    feasible = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
    return dict(handlers.trace(feasible).get_trace(data))


def stored_name(name: str) -> str:
    """Name a site in results. netCDF reserves the slash that `scope` puts in names."""
    return name.replace("/", ".")


def is_latent(site: dict[str, Any]) -> bool:
    """Say whether a traced site is to be sampled."""
    return bool(site["type"] == "sample" and not site["is_observed"])


def is_observed(site: dict[str, Any]) -> bool:
    """Say whether a traced site holds data. A `factor` counts as observed, but holds none."""
    return bool(site.get("is_observed") and jnp.size(site["value"]))


def _shorten(factor: float, tuning: Any, states: Any) -> tuple[Any, Any]:
    """Scale the adapted step, wherever this version of NumPyro nests it."""

    def scaled(path: Any, leaf: Any) -> Any:
        return factor * leaf if jax.tree_util.keystr(path).endswith(".step_size") else leaf

    return tuning, jax.tree.map_with_path(scaled, states)


def _with_keys(state: Any, key: PRNGKeyArray) -> Any:
    """Replace the keys that NumPyro carries, which chains with one start would otherwise share."""
    leaves, structure = jax.tree.flatten(state)
    fresh = [
        jax.random.fold_in(key, number) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
        for number, leaf in enumerate(leaves)
    ]
    return jax.tree.unflatten(structure, fresh)
