"""Any NumPyro model as a kernel: under NumPyro's own samplers, or as a smooth target.

The samplers are NUTS and, for discrete sites, HMC within Gibbs. A model here is a function of one
argument, the data.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, NotRequired, TypedDict

import jax
import jax.numpy as jnp
import numpyro
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpyro import handlers
from numpyro.distributions import Distribution
from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_feasible
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn
from numpyro.primitives import CondIndepStackFrame

from jaxbayes_kernels.contract import DIVERGING, Block, Info, Kernel, Record, Untuned
from jaxbayes_kernels.draws.keys import standard_key
from jaxbayes_kernels.smooth.target import Position, Target

type NumPyroFunction[Data] = Callable[[Data], object]
type SiteValues = dict[str, Array]
type Start[Data] = Callable[[PRNGKeyArray, Data], SiteValues]
type Trace = dict[str, Site]

WARMUP = 500


class Site(TypedDict):
    """The keys that are read of a site in NumPyro's trace. Which are there depends on `type`."""

    type: str
    name: str
    value: Array
    fn: Distribution
    args: tuple[int | None, ...]
    kwargs: Mapping[str, object]
    is_observed: bool
    cond_indep_stack: list[CondIndepStackFrame]
    # Not NumPyro's: a handler that masks `fn`, and so may widen it, leaves its shape here.
    own_batch_shape: NotRequired[tuple[int, ...]]


class Sites(NamedTuple):
    """The sites whose draws are kept, and those kept only as running means."""

    kept: tuple[str, ...]
    averaged: tuple[str, ...] = ()

    def record(self, values: SiteValues) -> Record:
        """Pick them from all sites' values."""
        draws = {stored_name(name): jnp.asarray(values[name]) for name in self.kept}
        averages = {stored_name(name): jnp.asarray(values[name], float) for name in self.averaged}
        return Record(draws, averages)


@lru_cache(maxsize=32)
def numpyro_kernel[Data](
    model: NumPyroFunction[Data],
    sites: Sites,
    *,
    discrete: bool = False,
    warmup: int | None = None,
    dense_mass: bool = False,
    start: Start[Data] | None = None,
    target_accept: float = 0.8,
) -> Kernel[PyTree, Data, Untuned]:
    """Run NumPyro's NUTS as a kernel. Its state is NumPyro's own.

    Args:
        model: A NumPyro function of the data.
        sites: Those to record.
        discrete: Whether there are discrete sites, to update by `DiscreteHMCGibbs`.
        warmup: Each chain adapts by itself for so many sweeps, so the run must use that number.
            By default 500.
        dense_mass: Whether to learn a dense mass matrix.
        start: `(key, data)` to a value for every latent site. By default, NumPyro chooses.
        target_accept: The acceptance rate to which the step is adapted.

    Example:
        kernel = numpyro_kernel(model, Sites(("slope", "sigma")))
        draws = jaxbayes_kernels.sample(jax.random.key(0), kernel, data).draws
    """
    sweeps = WARMUP if warmup is None else warmup

    def begin(key: PRNGKeyArray, data: Data) -> tuple[NUTS | DiscreteHMCGibbs, PyTree]:
        # A NumPyro sampler holds what its `init` traced, so each trace needs one of its own. Where
        # the starting state goes unused, the compiler drops the work.
        nuts = NUTS(model, dense_mass=dense_mass, target_accept_prob=target_accept)
        sampler = DiscreteHMCGibbs(nuts) if discrete else nuts
        first = None if start is None else unconstrained(model, data, start(key, data))
        return sampler, sampler.init(standard_key(key), sweeps, first, (data,), {})

    def update(key: PRNGKeyArray, state: PyTree, _: Untuned, data: Data) -> tuple[PyTree, Info]:
        return begin(key, data)[0].sample(_with_keys(state, standard_key(key)), (data,), {}), {}

    def init(key: PRNGKeyArray, data: Data) -> PyTree:
        return begin(key, data)[1]

    def record(state: PyTree, data: Data) -> Record:
        sampler, _ = begin(jax.random.key(0), data)
        kept, averages = sites.record(sampler.postprocess_fn((data,), {})(state.z))
        diverging = (state.hmc_state if discrete else state).diverging
        return Record(kept | {DIVERGING: diverging}, averages)

    name = "discrete-hmc-gibbs" if discrete else "nuts"
    return Kernel(init, (Block(name, update),), record, warmup=sweeps, name=name, shorten=_shorten)


@lru_cache(maxsize=32)
def numpyro_target[Data](model: NumPyroFunction[Data], sites: Sites) -> Target[Array, Data]:
    """Describe a model for the smooth samplers. Its data are `shared`, and no row has a term.

    Args:
        model: A NumPyro function of the data, without discrete sites.
        sites: Those to record.
    """

    def log_joint(position: Position, data: Data) -> Array:
        free = flat_start(model, data)[1](position)
        return jnp.asarray(-potential_energy(model, (data,), {}, free))

    def record(position: Position, data: Data) -> Record:
        free = flat_start(model, data)[1](position)
        return sites.record(constrain_fn(model, (data,), {}, free, return_deterministic=True))

    return Target(lambda position, rows: jnp.zeros_like(rows), log_joint, record)


def flat_start(model: NumPyroFunction, data: PyTree) -> tuple[Position, Callable[[Array], PyTree]]:
    """Return the origin of the unconstrained space as a vector, and the map back to sites."""
    return ravel_pytree(unconstrain_fn(model, (data,), {}, latent_values(trace_sites(model, data))))


def sample(name: str, distribution: Distribution) -> Array:
    """Declare a latent site, and type its value as an array."""
    return jnp.asarray(numpyro.sample(name, distribution))


def unconstrained[Data](model: NumPyroFunction[Data], data: Data, values: SiteValues) -> SiteValues:
    """Put the values of all latent sites in the form from which NumPyro's samplers start."""
    discrete = {name: value for name, value in values.items() if value.dtype.kind != "f"}
    continuous = {name: value for name, value in values.items() if name not in discrete}
    return discrete | unconstrain_fn(handlers.condition(model, discrete), (data,), {}, continuous)


def trace_sites[Data](model: NumPyroFunction[Data], data: Data) -> Trace:
    """Run a model once, at a point in its support."""
    feasible = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
    return dict(handlers.trace(feasible).get_trace(data))


def latent_values(trace: Trace) -> SiteValues:
    """Give the values of the sites that are to be sampled."""
    return {name: site["value"] for name, site in trace.items() if is_latent(site)}


def stored_name(name: str) -> str:
    """Name a site in results. netCDF reserves the slash that `scope` puts in names."""
    return name.replace("/", ".")


def is_latent(site: Site) -> bool:
    """Say whether a traced site is to be sampled."""
    return site["type"] == "sample" and not site["is_observed"]


def is_observed(site: Site) -> bool:
    """Say whether a traced site holds data. A `factor` counts as observed, but holds none."""
    return bool(site.get("is_observed") and jnp.size(site["value"]))


def _shorten(factor: float, tuning: Untuned, states: PyTree) -> tuple[Untuned, PyTree]:
    """Scale the adapted step, wherever this version of NumPyro nests it."""

    def scaled(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
        return factor * leaf if jax.tree_util.keystr(path).endswith(".step_size") else leaf

    return tuning, jax.tree.map_with_path(scaled, states)


def _with_keys(state: PyTree, key: PRNGKeyArray) -> PyTree:
    """Replace the keys that NumPyro carries, which chains with one start would otherwise share."""
    leaves, structure = jax.tree.flatten(state)
    fresh = [
        jax.random.fold_in(key, number) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
        for number, leaf in enumerate(leaves)
    ]
    return jax.tree.unflatten(structure, fresh)
