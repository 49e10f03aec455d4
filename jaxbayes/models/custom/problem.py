"""From a model function and its arguments to the job of sampling it."""

from dataclasses import dataclass, field, replace

import jax.numpy as jnp
import numpy as np

from jaxbayes.data.columns import to_remember
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.remembering import COLUMNS, with_spans
from jaxbayes.data.screening.codes import refuse_likely_codes
from jaxbayes.data.screening.summaries import refuse_summaries
from jaxbayes.errors import InputError, listing
from jaxbayes.models.base import Facts, Problem
from jaxbayes.models.custom import binding, data
from jaxbayes.models.custom.data import Arguments, Arrays, Call, Outline
from jaxbayes.models.custom.sites import check_sites, is_discrete, label_sites, repeats_of, shown
from jaxbayes.models.custom.spec import NumPyroSpec
from jaxbayes.run import program
from jaxbayes.run.settings import Settings
from jaxbayes_kernels import Kernel, Pilot
from jaxbayes_kernels import numpyro_samplers as backend
from jaxbayes_kernels.numpyro_samplers import Site, Sites, Trace
from jaxbayes_kernels.smooth import SmoothData, smooth_sampler

# The tuned sampler holds a dense matrix over the parameters.
MOST_TUNED_PARAMETERS = 2000
# A guess at a trajectory's cost, high enough that an unknown model runs on to at most 4,000 draws.
SWEEP_SECONDS, VALUE_SECONDS = 2.5e-4, 1e-7


@dataclass(frozen=True)
class NumPyroFacts(Facts):
    """The fitted outcomes and inputs, in outline. Saved formats 1 and 2 have only `observed`.

    Attributes:
        observed: The names of the observed sites.
        shapes: The shape of each.
        repeats: For those that have any, the axes along which the distribution is the same.
        inputs: The arrays among the function's arguments.
    """

    observed: list[str]
    shapes: dict[str, list[int]] = field(default_factory=dict)
    repeats: dict[str, list[int]] = field(default_factory=dict)
    inputs: dict[str, Outline] = field(default_factory=dict)


def build(model: NumPyroSpec, arguments: Arguments, settings: Settings) -> Problem:
    """Check the function on its arguments, and choose its sampler."""
    model, read = _screened(model, arguments)
    dtype = settings.precision("float64" if settings.platform.has_float64 else "float32")
    with program.on_host(dtype):
        call, arrays, unknown = binding.bind_with_masks(model.function, arguments)
        trace = check_sites(call, arrays)
        sites, variables, coords = label_sites(trace, unknown)
        kernel, packed = _sampler(model, call, arrays, trace, sites, settings)
    observed = {name: site for name, site in trace.items() if backend.is_observed(site)}
    counts = ", ".join(_counted(name, site) for name, site in observed.items())
    notes = [f"Observed values: {counts or 'none'}."]
    if unknown:
        notes.append(f"Left out of the results, as they need masked values: {listing(unknown)}.")
    if sites.averaged:
        notes.append(f"Only the means of {listing(sites.averaged)} are kept, for their size.")
    values = sum(np.size(site["value"]) for site in trace.values()) + sum(map(np.size, arrays))
    facts = NumPyroFacts(
        list(observed),
        {name: list(shown(site).shape) for name, site in observed.items()},
        {name: own for name, site in observed.items() if (own := repeats_of(site))},
        data.outline_inputs(model.function, arguments),
    )
    return Problem(
        kernel,
        packed,
        variables,
        coords,
        dtype,
        SWEEP_SECONDS + VALUE_SECONDS * values,
        model=model,
        fingerprint=data.fingerprint(arguments),
        notes=notes + read,
        facts=facts,
    )


def _screened(model: NumPyroSpec, arguments: Arguments) -> tuple[NumPyroSpec, list[str]]:
    """Check a table's values. Give the model that remembers its reading, and the notes."""
    if not isinstance(arguments, data.FromTable):
        return replace(model, reading={}), []
    table, kinds = arguments.table, data.column_kinds(arguments.columns)
    refuse_summaries(table)
    refuse_likely_codes(table, kinds)
    reading = to_remember(table, kinds).fields() | {COLUMNS: arguments.columns}
    return replace(model, reading=with_spans(reading, table, kinds)), Declarations.of(table).notes


def _sampler(
    model: NumPyroSpec, call: Call, arrays: Arrays, trace: Trace, sites: Sites, settings: Settings
) -> tuple[Kernel | Pilot, Arrays | SmoothData]:
    discrete = [name for name, site in trace.items() if is_discrete(site)]
    if discrete and settings.sampler not in ("auto", "discrete-hmc-gibbs"):
        raise InputError(
            f'The sites {listing(discrete)} are discrete: use sampler="discrete-hmc-gibbs".'
        )
    if not discrete and settings.sampler == "discrete-hmc-gibbs":
        raise InputError('This model has no discrete site: use sampler="nuts".')
    if settings.sampler in ("tuned", "chees"):
        start = np.asarray(backend.flat_start(call, arrays)[0])
        if len(start) > MOST_TUNED_PARAMETERS:
            raise InputError(
                f'This sampler takes up to {MOST_TUNED_PARAMETERS:,} parameters. Use "nuts".'
            )
        target, no_rows = backend.numpyro_target(call, sites), jnp.zeros(1)
        pilot = smooth_sampler(target, always_hmc=settings.sampler == "chees")
        return pilot, SmoothData(no_rows, no_rows, arrays, jnp.asarray(start))
    kernel = backend.numpyro_kernel(
        call,
        sites,
        discrete=bool(discrete),
        warmup=settings.warmup,
        dense_mass=bool(model.dense_mass),
        target_accept=model.target_accept,
    )
    return kernel, arrays


def _counted(name: str, site: Site) -> str:
    flags = shown(site)
    return f"{flags.sum():,} of {name}" + ("" if flags.all() else f" ({(~flags).sum():,} masked)")
