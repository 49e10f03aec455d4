"""What every model has in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbayes.errors import FitWarning, require_known
from jaxbayes.fit import Fit
from jaxbayes.run.runner import Job, Outcome, run
from jaxbayes.run.settings import Settings
from jaxbayes.tables import TableLike, as_frame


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
        to_user_units: Increasing maps from recorded draws to reported ones, by variable.
    """

    model: "Model[Any]"
    job: Job
    fingerprint: str
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    to_user_units: Mapping[str, Callable[[NDArray[Any]], NDArray[Any]]] = field(
        default_factory=dict
    )


@dataclass(frozen=True, kw_only=True)
class Model[FitType: Fit](ABC):
    """An immutable description of a model. Its fields must convert to JSON."""

    samplers: ClassVar[tuple[str, ...]]
    fit_type: ClassVar[type[Any]]

    @abstractmethod
    def prepare(self, table: pd.DataFrame, sampler: str = "auto") -> Problem:
        """Check a table and turn it into a job. Nothing is compiled."""

    @abstractmethod
    def used_columns(self) -> list[str]:
        """Name the columns that a prepared model reads."""

    @abstractmethod
    def fingerprint(self, table: pd.DataFrame) -> str:
        """Hash the values that the model reads, however the table stores them."""

    @abstractmethod
    def simulate(self, *, seed: int = 0) -> Simulation:
        """Simulate a table that this model can fit."""

    def fit(self, data: TableLike, **settings: Any) -> FitType:
        """Fit a pandas or polars frame, or a file. By default, run until the chains converge.

        The keywords are `chains`, `warmup`, `draws`, `max_draws`, `seed`, `sampler`, `dtype`,
        `devices`, `memory_gb` and `progress`; `jaxbayes.run.settings.Settings` describes them.
        """
        checked = Settings.from_keywords(settings)
        require_known(checked.sampler, ("auto", *self.samplers), "sampler")
        table = as_frame(data).copy()
        problem = self.prepare(table, checked.sampler)
        for caution in problem.cautions:
            warnings.warn(caution, FitWarning, stacklevel=2)
        outcome = run(problem.job, checked)
        fit: FitType = self.fit_type(
            model=problem.model,
            idata=_inference_data(problem, outcome),
            variables=problem.job.variables,
            diagnostics=outcome.diagnostics,
            timing=outcome.timing,
            run=outcome.info,
            notes=(*problem.notes, *problem.cautions),
            facts=problem.facts,
            fingerprint=problem.fingerprint,
            data=table,
        )
        if not fit.converged:
            warnings.warn(fit.verdict, FitWarning, stacklevel=2)
        return fit


def _inference_data(problem: Problem, outcome: Outcome) -> xr.DataTree:
    variables, coords = problem.job.variables, problem.job.coords

    def dataset(arrays: Mapping[str, NDArray[Any]], leading: dict[str, range]) -> xr.Dataset:
        labelled = {name: ((*leading, *variables[name].dims), arrays[name]) for name in arrays}
        used = {dim: list(coords[dim]) for name in arrays for dim in variables[name].dims}
        return xr.Dataset(labelled, leading | used, {"inference_library": "jaxbayes"})

    # Each recorded array is let go once it is expanded, which lowers the peak of memory.
    draws = {
        name: problem.to_user_units.get(name, lambda same: same)(
            variable.expand(outcome.draws.pop(name), coords)
        )
        for name, variable in variables.items()
        if name in outcome.draws
    }
    sample = {"chain": range(outcome.info.chains), "draw": range(outcome.info.draws)}
    groups = {"posterior": dataset(draws, sample)}
    if outcome.averages:
        groups["posterior_means"] = dataset(outcome.averages, {})
    return xr.DataTree.from_dict(groups)
