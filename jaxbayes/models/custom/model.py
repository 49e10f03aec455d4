"""The wrapper around a user's model function."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data.columns import to_remember
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.remembering import COLUMNS, Reading, fitted_columns, refuse_new_codes, with_spans
from jaxbayes.data.screening.codes import refuse_likely_codes
from jaxbayes.data.screening.summaries import refuse_summaries
from jaxbayes.errors import InputError, listing, require_between
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.custom import binding, data, drawing
from jaxbayes.models.custom.fit import NumPyroFit
from jaxbayes.models.custom.sites import check_sites, label_sites, repeats_of, shown
from jaxbayes.run import program
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes_kernels import Kernel, Pilot
from jaxbayes_kernels import numpyro_samplers as backend
from jaxbayes_kernels.numpyro_samplers import stored_name
from jaxbayes_kernels.smooth import SmoothData, smooth_sampler

# The tuned sampler holds a dense matrix over the parameters.
MOST_TUNED_PARAMETERS = 2000
# A guess at a trajectory's cost, high enough that an unknown model runs on to at most 4,000 draws.
SWEEP_SECONDS, VALUE_SECONDS = 2.5e-4, 1e-7


@dataclass(frozen=True)
class NumPyroModel(Model[NumPyroFit]):
    """Any NumPyro model function, with the runner's stopping rule, report and saving.

    `fit` takes a mapping of the function's arguments, a tuple of them, or a table whose columns
    are named like them. It runs NUTS, within `DiscreteHMCGibbs` if there are discrete sites.

    Attributes:
        dense_mass: Whether NUTS learns the correlations between parameters.
        target_accept: NUTS's acceptance rate. Raise it if trajectories diverge.
    """

    samplers: ClassVar = "nuts", "discrete-hmc-gibbs", "tuned", "chees"
    fit_type: ClassVar = NumPyroFit
    reads_tables: ClassVar = False

    function: Callable[..., Any]
    _: KW_ONLY
    dense_mass: bool = False
    target_accept: float = 0.8
    # As for a `TableSpecification`, if it was fitted to a table.
    reading: Reading = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"NumPyroModel takes a model function, not {self.function!r}.")
        require_between("target_accept", self.target_accept, 0, 1)

    @property
    def numpyro_model(self) -> Callable[..., Any]:
        """The user's function."""
        return self.function

    def read(self, given: Any) -> data.Arguments:
        if isinstance(self.function, _Absent):
            self.function()
        return data.read_arguments(self.function, given, self.reading)

    def read_new(self, given: Any, unused: Collection[str] = ()) -> data.Arguments:
        """Read inputs to predict for, and check any table's columns but the `unused`."""
        if isinstance(arguments := self.read(given), data.FromTable):
            kinds = data.column_kinds(fitted_columns(self.reading, arguments.columns))
            refuse_new_codes(arguments.table, kinds, self.reading, unused)
        return arguments

    def _checked(self, arguments: Any) -> tuple[Self, list[str]]:
        """Check a table's values. Give the model that remembers its reading, and the notes."""
        if not isinstance(arguments, data.FromTable):
            return replace(self, reading={}), []
        table, kinds = arguments.table, data.column_kinds(arguments.columns)
        refuse_summaries(table)
        refuse_likely_codes(table, kinds)
        reading = to_remember(table, kinds).fields() | {COLUMNS: arguments.columns}
        model = replace(self, reading=with_spans(reading, table, kinds))
        return model, Declarations.of(table).notes

    def arguments(self) -> dict[str, Any]:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return {
            "function": name,
            "dense_mass": self.dense_mass,
            "target_accept": self.target_accept,
        } | ({"reading": self.reading} if self.reading else {})

    def identity(self) -> Any:
        code = getattr(self.function, "__code__", None)
        numbers = code and [each for each in code.co_consts if isinstance(each, int | float)]
        return super().identity(), code and (code.co_code.hex(), code.co_names, numbers)

    @classmethod
    def restore(cls, arguments: dict[str, Any], supplied: Any) -> Self:
        function = supplied.function if isinstance(supplied, cls) else supplied
        absent = _Absent(arguments.pop("function"))
        return cls(function or absent, **arguments)

    def used_columns(self) -> list[str]:
        raise InputError(
            "A NumPyroModel's data are its function's arguments, and cannot be saved with it."
        )

    def fingerprint(self, arguments: Any) -> str:
        return data.fingerprint(arguments)

    def prepare(self, arguments: Any, settings: Settings = DEFAULTS) -> Problem:
        model, read = self._checked(arguments)
        dtype = settings.precision("float64" if settings.platform.has_float64 else "float32")
        with program.on_host(dtype):
            call, arrays, unknown = binding.bind_with_masks(self.function, arguments)
            trace = check_sites(call, arrays)
            sites, variables, coords = label_sites(trace, unknown)
            kernel, packed = self._sampler(call, arrays, trace, sites, settings)
        observed = {name: site for name, site in trace.items() if backend.is_observed(site)}
        counts = ", ".join(_counted(name, site) for name, site in observed.items())
        notes = [f"Observed values: {counts or 'none'}."]
        if unknown:
            notes.append(
                f"Left out of the results, as they need masked values: {listing(unknown)}."
            )
        if sites.averaged:
            notes.append(f"Only the means of {listing(sites.averaged)} are kept, for their size.")
        values = sum(np.size(site["value"]) for site in trace.values()) + sum(map(np.size, arrays))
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
            facts={
                "observed": list(observed),
                "shapes": {name: list(shown(site).shape) for name, site in observed.items()},
                "repeats": {
                    name: own for name, site in observed.items() if (own := repeats_of(site))
                },
                "inputs": data.outline_inputs(self.function, arguments),
            },
        )

    def simulate(self, inputs: Any = None, *, seed: int = 0) -> Simulation:
        """Draw from the prior. The table holds the sites that are observed, given these inputs.

        Pass the data as for `fit`: the observed values are used for their shapes alone.
        """
        call, arrays = binding.bind(self.function, self.read(inputs))
        with program.on_host("float64"):
            given = backend.trace_sites(call, arrays)
            drawn = drawing.draw(drawing.Plan(call), jax.random.key(seed), {}, arrays)
        _, variables, _ = label_sites(given)
        values = {
            stored_name(name): np.asarray(site["value"])
            for name, site in drawn.items()
            if site["type"] != "plate"
        }
        outcomes = (stored_name(name) for name, site in given.items() if backend.is_observed(site))
        table = pd.DataFrame({name: pd.Series(values[name].ravel()) for name in outcomes})
        return Simulation(
            table, xr.Dataset({name: (each.dims, values[name]) for name, each in variables.items()})
        )

    def _sampler(
        self,
        call: data.Call,
        arrays: list[Any],
        trace: dict[str, Any],
        sites: backend.Sites,
        settings: Settings,
    ) -> tuple[Kernel | Pilot, Any]:
        discrete: Sequence[str] = [
            name
            for name, site in trace.items()
            if backend.is_latent(site) and site["fn"].support.is_discrete
        ]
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
            dense_mass=bool(self.dense_mass),
            target_accept=self.target_accept,
        )
        return kernel, arrays


def _counted(name: str, site: dict[str, Any]) -> str:
    flags = shown(site)
    return f"{flags.sum():,} of {name}" + ("" if flags.all() else f" ({(~flags).sum():,} masked)")


class _Absent:
    """Stands for the function of a loaded fit that was not given it again."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self) -> None:
        raise InputError(
            f"A saved fit holds no code. Open it with jb.load(path, model={self.__name__})."
        )
