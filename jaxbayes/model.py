"""What every model has in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbayes.errors import InputError, require_known, warn_of
from jaxbayes.fit import Fit
from jaxbayes.run.runner import Job, Outcome, run
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes.tables import TableLike, as_frame, fingerprint_columns
from jaxbayes_kernels.contract import DIVERGING


class Simulation(NamedTuple):
    """A simulated table, and the true value of each of the model's variables."""

    table: pd.DataFrame
    truth: xr.Dataset


@dataclass(frozen=True)
class Problem:
    """A model bound to a checked table.

    Attributes:
        model: The model, with whatever it left to the table filled in.
        notes: What was done to the data, in sentences.
        cautions: Notes that are also warnings.
        facts: What the fit needs to predict without the rows. It must convert to JSON.
        to_user_units: Maps all recorded draws to those reported. Diagnostics come from the former,
            so it may only rescale a monitored variable or compute it more precisely.
        to_groups: Maps the draws of the thinned variables to further groups of `idata`.
    """

    model: "Model[Any]"
    job: Job
    fingerprint: str
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    to_user_units: Callable[[dict[str, NDArray[Any]]], dict[str, NDArray[Any]]] = dict
    to_groups: Callable[[dict[str, Any]], dict[str, Any]] = dict


@dataclass(frozen=True, kw_only=True)
class Model[FitType: Fit](ABC):
    """An immutable description of a model. Its fields must convert to JSON."""

    samplers: ClassVar[tuple[str, ...]]
    fit_type: ClassVar[type[Any]]
    # The keywords of `fit` that take a table. A config names their files under [data].
    further_tables: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def prepare(self, table: Any, /, settings: Settings = DEFAULTS) -> Problem:
        """Check a table and turn it into a job. Nothing is compiled."""

    @abstractmethod
    def used_columns(self) -> list[str]:
        """Name the columns that a prepared model reads."""

    @abstractmethod
    def simulate(self, *, seed: int = 0) -> Simulation:
        """Simulate a table that this model can fit."""

    def fingerprint(self, table: Any, /) -> str:
        """Hash the values that the model reads, however the table stores them."""
        return fingerprint_columns(table, self.used_columns())

    def read(self, data: Any, /) -> Any:
        """Take in what the user passed as data. Later changes to theirs do not reach this."""
        return as_frame(data)

    def arguments(self) -> dict[str, Any]:
        """Give the arguments that build this model again."""
        return asdict(self)

    @classmethod
    def restore(cls, arguments: dict[str, Any], supplied: Any) -> Self:
        """Build a saved model again. `supplied` is what the user passed to `load` as `model`."""
        if supplied is not None:
            raise InputError(f"A saved {cls.__name__} holds its own model: leave `model` out.")
        return cls(**arguments)

    def _set(self, **values: Any) -> None:
        """Put checked arguments in their standard form, while the model is being built."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _require_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")

    def fit(self, data: TableLike = None, **settings: Any) -> FitType:
        """Fit a pandas or polars frame, or a file. By default, run until the chains converge.

        The keywords are `chains`, `warmup`, `draws`, `max_draws`, `seed`, `sampler`, `dtype`,
        `devices`, `memory_gb` and `progress`; `jaxbayes.run.settings.Settings` describes them.
        """
        checked = Settings.from_keywords(settings)
        require_known(checked.sampler, ("auto", *self.samplers), "sampler")
        table = self.read(data)
        problem = self.prepare(table, checked)
        warn_of(problem.cautions)
        outcome = run(problem.job, checked)
        divergences = _divergences(outcome)
        warn_of(divergences)
        began = time.perf_counter()
        idata = _inference_data(problem, outcome)
        summarising = outcome.timing.diagnostics + time.perf_counter() - began
        fit: FitType = self.fit_type(
            model=problem.model,
            idata=idata,
            variables=problem.job.variables,
            diagnostics=outcome.diagnostics,
            timing=replace(outcome.timing, diagnostics=summarising),
            run=outcome.info,
            notes=(*problem.notes, *problem.cautions, *divergences),
            facts=problem.facts,
            fingerprint=problem.fingerprint,
            data=table,
        )
        if not fit.converged:
            warn_of([fit.verdict])
        return fit


def _divergences(outcome: Outcome) -> list[str]:
    flags = outcome.draws.get(DIVERGING)
    if flags is None or not flags.any():
        return []
    return [
        f"{flags.sum():,} of {flags.size:,} draws came from trajectories that diverged, so the "
        f"chains may have missed a narrow part of the posterior. Tighter priors, a non-centred "
        f"form or smaller steps usually help."
    ]


def _inference_data(problem: Problem, outcome: Outcome) -> xr.DataTree:
    variables, coords = problem.job.variables, problem.job.coords

    def dataset(arrays: Mapping[str, NDArray[Any]], leading: dict[str, range]) -> xr.Dataset:
        labelled = {name: ((*leading, *variables[name].dims), arrays[name]) for name in arrays}
        used = {dim: list(coords[dim]) for name in arrays for dim in variables[name].dims}
        return xr.Dataset(labelled, leading | used, {"inference_library": "jaxbayes"})

    # Each recorded array is let go once it is expanded, which lowers the peak of memory.
    draws = problem.to_user_units(
        {
            name: variable.expand(outcome.draws.pop(name), coords)
            for name, variable in variables.items()
            if name in outcome.draws
        }
    )
    sample = {"chain": range(outcome.info.chains), "draw": range(outcome.info.draws)}
    groups = {"posterior": dataset(draws, sample)}
    if DIVERGING in outcome.draws:
        flags = ("chain", "draw"), outcome.draws[DIVERGING][..., 0]
        groups["sample_stats"] = xr.Dataset({DIVERGING: flags}, sample)
    if outcome.averages:
        groups["posterior_means"] = dataset(outcome.averages, {})
    return xr.DataTree.from_dict(groups | problem.to_groups(outcome.thinned))
