"""Binding a model function to its data, and hiding the outcomes that are masked.

JAX takes no masked arrays. So they are filled in, and whatever changes with the filling is masked.
"""

import warnings
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbayes.data.tables import Flags
from jaxbayes.errors import InputError
from jaxbayes.models.custom import data, masks
from jaxbayes.models.custom.data import Arguments, Arrays, Call, ModelFunction
from jaxbayes.models.custom.sites import explaining, rows_of, trace_at_random
from jaxbayes_kernels.numpyro_samplers import (
    Trace,
    is_observed,
    trace_sites,
)

NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
    TypeError,
    IndexError,
)


def bind(function: ModelFunction, arguments: Arguments, turn: int = 0) -> tuple[Call, Arrays]:
    """Make the arrays inputs of the compiled code, unless the function needs their values."""
    if _reads_masks(function, arguments):
        return data.split_arrays(function, arguments, traced=False)
    arguments = masks.filled(arguments, turn)
    call, arrays = data.split_arrays(function, arguments)
    with explaining():
        try:
            jax.eval_shape(lambda arrays: (trace_sites(call, arrays), None)[1], arrays)
        except NEEDS_VALUES:
            return data.split_arrays(function, arguments, traced=False)
    return call, arrays


def bind_with_masks(
    function: ModelFunction, arguments: Arguments
) -> tuple[Call, Arrays, list[str]]:
    """Also hide the masked outcomes, and name the deterministic sites that need masked values."""
    call, arrays = bind(function, arguments)
    if not masks.has_masks(arguments) or _reads_masks(function, arguments):
        return call, arrays, []
    hidden, unknown = _follow_masks(function, arguments, as_inputs=bool(arrays))
    return replace(call, masked=tuple(hidden)), [*arrays, *hidden.values()], unknown


def _reads_masks(function: ModelFunction, arguments: Arguments) -> bool:
    """Say whether the function is written for masked arrays, as with y.mask or y.filled(0)."""
    if any(map(np.ma.isMaskedArray, jax.tree.leaves(arguments))):
        try:
            trace_at_random(*data.split_arrays(function, masks.filled(arguments, 0), traced=False))
        except (AttributeError, InputError) as error:
            return isinstance(error, AttributeError)
    return False


def _follow_masks(
    function: ModelFunction, arguments: Arguments, as_inputs: bool
) -> tuple[dict[str, Flags], list[str]]:
    """Find the sites that change with the filling. Refuse a term that does so and still counts."""

    def traced(turn: int) -> Trace:
        filled = masks.filled(arguments, turn)
        return trace_at_random(*data.split_arrays(function, filled, as_inputs))

    first = traced(0)
    values: dict[str, Flags] = {}
    densities: dict[str, Flags] = {}
    for turn in range(1, masks.MOST_FILLINGS):
        for name, site in traced(turn).items():
            if name not in first or np.shape(first[name]["value"]) != np.shape(site["value"]):
                raise InputError(f"The size of {name!r} depends on masked values. Drop those rows.")
            value = first[name]["value"]
            values[name] = _differ(site["value"], value) | values.get(name, False)
            if site["type"] == "sample":
                with warnings.catch_warnings(action="ignore"):
                    terms = site["fn"].log_prob(value), first[name]["fn"].log_prob(value)
                densities[name] = _differ(*terms) | densities.get(name, False)
    changed = {name: site for name, site in first.items() if np.any(values.get(name, False))}
    hidden = {name: values[name] for name, site in changed.items() if is_observed(site)}
    for name, needs in densities.items():
        site = first[name]
        if name in hidden:
            if hidden[name].all():
                raise InputError(
                    f"Every value of {name!r} is masked, or is computed from masked ones. Compute "
                    f"means and the like outside the function."
                )
            masks.require_whole_events(name, site["fn"], hidden[name])
            needs = needs & ~hidden[name].all(masks.event_axes(site["fn"]))
        if needs.any():
            raise InputError(
                f"The site {name!r} needs a masked value in {rows_of(needs)}. Mask its outcome "
                f"there too, or give the missing values a site of their own. Compute means and the "
                f"like outside the function."
            )
    return hidden, [name for name, site in changed.items() if site["type"] == "deterministic"]


def _differ(one: ArrayLike, other: ArrayLike) -> Flags:
    one, other = np.asarray(one, float), np.asarray(other, float)
    return np.asarray((one != other) & ~(np.isnan(one) & np.isnan(other)))
