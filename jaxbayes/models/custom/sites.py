"""Checking a traced model, and naming the axes of its sites."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.infer import init_to_uniform

from jaxbayes.data.tables import Flags, rows_named
from jaxbayes.errors import InputError
from jaxbayes.models.custom.data import Arrays, Call
from jaxbayes.models.custom.indices import FAILURES, has_lookups, look_up
from jaxbayes.models.custom.masks import counted
from jaxbayes.run.variables import Coords, Variable
from jaxbayes_kernels.contract import DIVERGING
from jaxbayes_kernels.numpyro_samplers import (
    Site,
    Sites,
    Trace,
    is_latent,
    is_observed,
    latent_values,
    stored_name,
    trace_sites,
)

# A deterministic site larger than this is probably one value a row, and is kept as a mean.
LARGEST_KEPT = 10_000
MOST_MONITORED = 2000
RESERVED = "chain", "draw", DIVERGING
FIXED_SUPPORTS = (
    constraints.boolean,
    constraints.nonnegative_integer,
    constraints.positive,
    constraints.nonnegative,
    constraints.unit_interval,
)


def check_sites(call: Call, arrays: Arrays) -> Trace:
    """Trace a model once, and refuse what no sampler here could fit."""
    with explaining():
        trace = trace_sites(call, arrays)
    if not any(map(is_latent, trace.values())):
        raise InputError("The model function has no unobserved numpyro.sample site.")
    for name, site in trace.items():
        with explaining():
            _check_site(name, site)
    with explaining():
        if has_lookups(call, arrays, latent_values(trace)):
            absent = look_up(call, arrays, latent_values(trace_at_random(call, arrays))).absent
            refuse_lookups(
                absent, "Number the units from 0, and give their site an entry for each."
            )
    return trace


@contextmanager
def explaining() -> Iterator[None]:
    """Report the failure of a user's function on some data as bad input."""
    try:
        yield
    except InputError:
        raise
    except FAILURES as error:
        raise InputError(f"The model function fails on this data: {error}") from error


def trace_at_random(call: Call, arrays: Arrays) -> Trace:
    """Run a model once, at a point where no slope is zero and no two units are alike."""
    start = handlers.substitute(handlers.seed(call, 0), substitute_fn=init_to_uniform(radius=0.5))
    with explaining(), numpyro.validation_enabled(False):
        return dict(handlers.trace(start).get_trace(arrays))


def is_discrete(site: Site) -> bool:
    """Say whether a site is to be sampled, and has no gradient."""
    return is_latent(site) and site["fn"].support.is_discrete


def refuse_lookups(absent: dict[str, Flags], mend: str) -> None:
    """Refuse the flagged terms, in which an index points at no entry."""
    for name, flags in absent.items():
        if flags.any():
            raise InputError(
                f"The site {name!r} looks up a unit that is not there in {rows_of(flags)}: an "
                f"index is negative or too large. {mend}"
            )


def rows_of(flags: Flags) -> str:
    """Name the rows of an array that hold a flag."""
    flags = np.atleast_1d(flags)
    return rows_named(flags.reshape(len(flags), -1).any(1))


def shown(site: Site) -> Flags:
    """Flag an observed site's values that are not masked, once for each term of its density."""
    shape = np.broadcast_shapes(site["fn"].shape(), np.shape(site["value"]))
    return np.broadcast_to(counted(site["fn"]), shape)


def repeats_of(site: Site) -> list[int]:
    """Give the sizes of the axes that an observed site's distribution lacks, if any, else 1."""
    own = site.get("own_batch_shape", site["fn"].batch_shape)
    sizes = shown(site).shape[: shown(site).ndim - site["fn"].event_dim]
    padded = (1,) * (len(sizes) - len(own)) + own
    repeats = [size if given == 1 else 1 for size, given in zip(sizes, padded, strict=True)]
    return repeats if padded != sizes else []


def label_sites(
    trace: Trace, unknown: Sequence[str] = ()
) -> tuple[Sites, dict[str, Variable], Coords]:
    """Choose the sites to report. Axes take the names of their plates."""
    kept, averaged, variables = [], [], {}
    coords: dict[str, range] = {}
    for name, site in trace.items():
        reported = is_latent(site) or (site["type"] == "deterministic" and name not in unknown)
        if not reported or not np.size(site["value"]):
            continue
        shape = np.shape(site["value"])
        dims = [f"{stored_name(name)}_dim_{axis}" for axis in range(len(shape))]
        for plate in site["cond_indep_stack"] if is_latent(site) else ():
            dims[plate.dim - site["fn"].event_dim] = stored_name(plate.name)
        coords.update(zip(dims, map(range, shape), strict=True))
        variables[stored_name(name)] = Variable(tuple(dims), most_monitored=MOST_MONITORED)
        if is_latent(site) or np.size(site["value"]) <= LARGEST_KEPT:
            kept.append(name)
        else:
            averaged.append(name)
    return Sites(tuple(kept), tuple(averaged)), variables, coords


def _check_site(name: str, site: Site) -> None:
    if name in RESERVED:
        raise InputError(f"The name {name!r} is taken in a fit's results. Rename that site.")
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise InputError(
            f"The plate {name!r} subsamples, which would not give the exact posterior."
        )
    if is_discrete(site) and not site["fn"].has_enumerate_support:
        raise InputError(
            f"The discrete site {name!r} has no largest value. Bound it, or sum it out."
        )
    if is_observed(site):
        _require_one_term_each(name, site)
        _check_observed(name, site)


def _require_one_term_each(name: str, site: Site) -> None:
    """Refuse broadcasting that counts a value many times. A constant may stand for all rows."""
    value, terms = np.asarray(site["value"]), shown(site)
    if value.size < 2 or (terms.shape == site["fn"].shape() and (value == value.flat[0]).all()):
        return
    places = np.broadcast_to(np.arange(value.size).reshape(value.shape), terms.shape)
    if np.bincount(places[terms]).max(initial=0) > 1:
        raise InputError(
            f"The site {name!r} observes values of shape {value.shape} under a distribution of "
            f"shape {site['fn'].shape()}, so each would count {terms.size // value.size:,} times. "
            f"Give both one shape: with .ravel() for a column or, if you mean the repeats, with "
            f"jnp.broadcast_to."
        )


def _check_observed(name: str, site: Site) -> None:
    distribution, value = site["fn"], site["value"]
    with warnings.catch_warnings(action="ignore"):
        terms = np.asarray(distribution.log_prob(value))
    # Other supports may depend on parameters, and so be met elsewhere than at this point.
    fixed = any(distribution.support is support for support in FIXED_SUPPORTS)
    outside = ~np.asarray(distribution.support(value))
    if not fixed:
        gaps = np.isnan(np.asarray(value, float))
        outside &= gaps.reshape(*gaps.shape[: gaps.ndim - distribution.event_dim], -1).any(-1)
    # Masked values contribute exactly zero, whatever they hold.
    if (bad := np.isnan(terms) | outside & (terms != 0)).any():
        raise InputError(
            f"The site {name!r} has no density in {rows_of(bad)}: "
            f"a value there, or an input to it, is missing or impossible. Remove or mask it."
        )
