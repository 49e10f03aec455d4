"""Finding indices that are out of range, for which JAX silently gives the last entry."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun
from jaxtyping import Array, PyTree
from numpy.typing import NDArray
from numpyro import handlers

from jaxbayes.data.tables import Flags
from jaxbayes.models.custom.data import Arrays, Call
from jaxbayes.models.custom.masks import unmasked
from jaxbayes_kernels.numpyro_samplers import Site, SiteValues

# By site, an array with an entry for each term of its density.
type Terms = dict[str, np.ndarray]

MOST_SIZES = 8
# What a user's function raises on data that do not suit it.
FAILURES = ValueError, TypeError, LookupError
# The other is any number that no entry is likely to hold, and that suits a scale or a probability.
FILLINGS = {"nan": np.nan, "other": 0.7317}


class Lookups(NamedTuple):
    """By site, flags on the terms of its density.

    Attributes:
        absent: Those that look up an entry that is not there, for the sites that have any.
        undefined: Those that are NaN in any case.
    """

    absent: dict[str, Flags]
    undefined: dict[str, Flags]


def look_up(call: Call, arrays: Arrays, values: SiteValues, masks: bool = True) -> Lookups:
    """Check the density at `values`. A negative index in the data is absent too."""
    plain, absent = _absent(call, arrays, values, masks)
    sizes = sorted({size for value in values.values() for size in np.shape(value)} - {0})

    def moved(array: NDArray[np.integer], by: int) -> tuple[Terms, Terms]:
        other = np.where(array < 0, array.astype(int) + by, array)
        return _absent(*call.swapped(arrays, array, other), values, masks)

    for array in call.inputs(arrays):
        if array.dtype.kind != "i" or not (array < 0).any():
            continue
        # A negative index is absent far below 0, and is the same after one turn around its axis.
        # A function that sizes its sites by the array may fail on either, and then tells nothing.
        with suppress(*FAILURES):
            below = moved(array, -2 * max(sizes, default=1) - 2)[1]
            for size in sizes[:MOST_SIZES] if any(map(np.any, below.values())) else ():
                turned = moved(array, size)[0]
                for name in plain.keys() & below.keys() & turned.keys():
                    absent[name] |= below[name] & np.isclose(turned[name], plain[name], 1e-6, 0)
    return Lookups(
        {name: flags for name, flags in absent.items() if flags.any()},
        {name: np.isnan(own) for name, own in plain.items()},
    )


def has_lookups(call: Call, arrays: Arrays, values: SiteValues) -> bool:
    """Say whether the density looks anything up. If not, there is nothing to compile or check."""
    steps = _steps(_program(call, True, arrays, values)[0])
    return any(step.primitive in (lax.gather_p, lax.dynamic_slice_p) for step in steps)


def _absent(call: Call, arrays: Arrays, values: SiteValues, masks: bool) -> tuple[Terms, Terms]:
    """Give each site's terms, and flags on those that depend on an entry out of range."""
    plain, marked = jax.device_get(_terms(call, masks, "nan", arrays, values))
    absent = {name: np.isnan(marked[name]) & ~np.isnan(plain[name]) for name in plain}
    if any(map(np.any, absent.values())):
        # An entry that is multiplied by zero, as padding is, may well be absent.
        same, other = jax.device_get(_terms(call, masks, "other", arrays, values))
        for name in plain:
            absent[name] &= ~np.isclose(other[name], same[name], 1e-6, 0)
    return plain, absent


def _program(
    call: Call, masks: bool, arrays: Arrays, values: SiteValues
) -> tuple[ClosedJaxpr, PyTree]:
    """Trace each site's terms of the log density."""

    def terms(arrays: Arrays, values: SiteValues) -> SiteValues:
        model = handlers.substitute(handlers.seed(call, 0), values)
        return {
            name: (site["fn"] if masks else unmasked(site["fn"])).log_prob(site["value"])
            for name, site in handlers.trace(model).get_trace(arrays).items()
            if site["type"] == "sample" and not _oversized(site)
        }

    with numpyro.validation_enabled(False):
        return jax.make_jaxpr(terms, return_shape=True)(arrays, values)


@jax.jit(static_argnums=(0, 1, 2))
def _terms(
    call: Call, masks: bool, filling: str, arrays: Arrays, values: SiteValues
) -> tuple[Terms, Terms]:
    """Give the terms as JAX computes them, and as they are with a filling for absent entries."""
    program, shapes = _program(call, masks, arrays, values)
    inputs = jax.tree.leaves((arrays, values))
    plain, strict = (
        jax.tree.unflatten(jax.tree.structure(shapes), jaxpr_as_fun(each)(*inputs))
        for each in (program, _strict(FILLINGS[filling], program))
    )
    return plain, strict


def _oversized(site: Site) -> bool:
    """A site that is sized by the units at hand still holds the values of all the fitted ones."""
    sizes = zip(jnp.shape(site["value"])[::-1], site["fn"].shape()[::-1], strict=False)
    return any(had > size > 1 for had, size in sizes)


def _steps(part: object) -> Iterator[JaxprEqn]:
    for program in part if type(part) is tuple else [part]:
        for step in getattr(program, "eqns", ()):
            yield step
            for inner in step.params.values():
                yield from _steps(inner)


def _strict(filling: float, part: Any) -> Any:
    """Rewrite the look-ups of a program, and of those within its loops and branches."""
    if type(part) is tuple:
        return tuple(_strict(filling, each) for each in part)
    if not hasattr(part, "eqns"):
        return part
    return part.replace(eqns=[_strict_step(filling, step) for step in part.eqns])


def _strict_step(filling: float, step: JaxprEqn) -> JaxprEqn:
    marker = _marker(filling, step)
    if marker is not None and step.primitive is lax.dynamic_slice_p:
        return _as_step(partial(_strict_slice, step.params["slice_sizes"], marker), step)
    if marker is not None and step.primitive is lax.gather_p:
        # A function that clips, or gives a filling of its own, expects absent entries.
        own = step.params["fill_value"]
        clips = step.params["mode"] == lax.GatherScatterMode.CLIP
        if clips or (own is not None and abs(own) < 2**30):
            return step
        fill = {"mode": lax.GatherScatterMode.FILL_OR_DROP, "fill_value": marker}
        return step.replace(params=step.params | fill)
    return step.replace(params={name: _strict(filling, own) for name, own in step.params.items()})


def _marker(filling: float, step: JaxprEqn) -> float | None:
    """Mark an absent entry. One that is an index in turn must be out of range in turn."""
    dtype = getattr(step.outvars[0].aval, "dtype", bool) if step.outvars else bool
    kind = getattr(dtype, "kind", None)
    return filling if kind == "f" else np.iinfo(dtype).max // 2 if kind == "i" else None


def _strict_slice(sizes: tuple[int, ...], marker: float, operand: Array, *starts: Array) -> Array:
    beyond = [at + size > end for at, size, end in zip(starts, sizes, operand.shape, strict=True)]
    part = lax.dynamic_slice(operand, starts, sizes)
    return jnp.where(jnp.any(jnp.array(beyond)), jnp.asarray(marker, part.dtype), part)


def _as_step(function: Callable[..., Array], step: JaxprEqn) -> JaxprEqn:
    (own,) = jax.make_jaxpr(jax.jit(function))(*(each.aval for each in step.invars)).eqns
    return own.replace(invars=step.invars, outvars=step.outvars)
