"""The result of fitting any model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self, Unpack

import pandas as pd
import xarray as xr

from jaxbayes.data.storage import Location, require_kind, write_bytes
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError, require_count, require_known, warn_of
from jaxbayes.models.base.fitting import longer_task
from jaxbayes.models.base.specification import Facts, Problem, Specification
from jaxbayes.report.exhibits import Exhibit, Plot, Table, check_exhibits
from jaxbayes.results import checking, labelling
from jaxbayes.results.loo import Loo
from jaxbayes.results.posterior import Posterior
from jaxbayes.run.checkpoint import Saved
from jaxbayes.run.job import Outcome, Task
from jaxbayes.run.runner import run_together
from jaxbayes.run.settings import ExtendKeywords

# Plotting, the page and saving are imported on use: a fit need not wait for their libraries.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbayes.results.saving import Origin

FORMER_PRIORS = "former_priors"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Posterior, ABC):
    """A posterior with its model, and all that follows from the two.

    A family's subclass annotates `model` and `facts` with its own types.

    Attributes:
        data: The table that was fitted. A loaded fit may lack it.
        former_priors: Whether it was saved by a release whose default priors were others.
        resumable: Where the chains stood at the end, or the checkpoint that holds it, or None.
    """

    # All that `exhibits` may tabulate, so that a job can check its folder before it samples.
    table_names: ClassVar[tuple[str, ...]] = ()
    has_loo: ClassVar[bool] = False

    model: Specification
    facts: Facts
    fingerprint: str
    data: pd.DataFrame | None
    former_priors: bool = False
    resumable: Saved | Location | None = None
    _checks: dict[tuple[str, int], checking.Replicated] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, task: Task[Problem], outcome: Outcome) -> Self:
        """Label the outcome of a task, and warn if it has not converged."""
        problem, began = task.job, time.perf_counter()
        draws = problem.in_user_units(labelling.expanded(problem, outcome))
        groups = labelling.groups(problem, outcome, draws)
        idata = xr.DataTree.from_dict({**groups, **problem.further_groups(outcome.thinned)})
        summarising = outcome.timing.diagnostics + time.perf_counter() - began
        fit = cls(
            model=problem.model,
            idata=idata,
            variables=problem.variables,
            diagnostics=outcome.diagnostics,
            timing=replace(outcome.timing, diagnostics=summarising),
            run=outcome.info,
            notes=(*problem.notes, *map(str, problem.cautions), *labelling.run_notes(outcome.info)),
            facts=problem.facts,
            fingerprint=problem.fingerprint,
            data=problem.table,
            resumable=outcome.saved or task.settings.checkpoint,
        )
        if not fit.converged:
            warn_of([fit.verdict])
        return fit

    @property
    @abstractmethod
    def title(self) -> str:
        """The report's heading. Only fits of one title can be compared."""

    @abstractmethod
    def predict(self, table: TableLike) -> pd.DataFrame:
        """Predict for each row of a table."""

    @abstractmethod
    def exhibits(self) -> list[Exhibit]:
        """List the family's tables and plots in the order of the report."""

    @abstractmethod
    def findings(self) -> list[str]:
        """State the main results in a few sentences."""

    @abstractmethod
    def methods(self) -> str:
        """Describe the model and its priors, with sources."""

    @abstractmethod
    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> checking.Replicated:
        """Give statistics of the fitted table, and of tables simulated like it."""

    def check(self, kind: str = "posterior", seed: int = 0) -> pd.DataFrame:
        """Compare statistics of the fitted table with those of tables that the model simulates.

        `low` to `high` holds 95% of the simulated values, and `p_above` is the share above the
        observed one. It is `unusual` if under 1% lie on one side.

        Args:
            kind: "posterior", or "prior" where the family allows it.
            seed: That of the simulated tables.

        Example:
            fit.check().query("unusual")
        """
        return checking.tabulate(self._replicated(kind, seed))

    def plot_check(self, kind: str = "posterior", seed: int = 0) -> "Figure":
        """Draw the least usual statistics of `check` over their simulated values."""
        from jaxbayes.report.plotting import checks

        return checks(self.converged, self._replicated(kind, seed), kind)

    @cached_property
    def model_check(self) -> checking.ModelCheck:
        """What `check` says as a whole: whether the model `suits` the data, and a `text`."""
        if self.data is None:
            return checking.ModelCheck(
                None, "The model was not checked against the data, which this saved fit lacks."
            )
        return checking.conclude(self.check())

    def all_exhibits(self) -> list[Exhibit]:
        """List the family's tables and plots, and then the model check if it can be made."""
        if self.model_check.suits is None:
            return self.exhibits()
        return [*self.exhibits(), *check_exhibits(self.check, self.plot_check)]

    def loo(self) -> Loo:
        """Estimate how well the model predicts each row when that row is left out."""
        raise InputError(f"A {type(self.model).__name__} has no likelihood by row to compare on.")

    def overview(self, among: Sequence["Fit"]) -> dict[str, object]:
        """Give a few figures by which to tell this fit from some variants of it."""
        return {}

    def extend(self, draws: int, **settings: Unpack[ExtendKeywords]) -> Self:
        """Return the fit that this run would have made with more draws.

        The chains go on from where they stopped. A loaded or very large fit does not hold that
        point, and retraces its steps unless it has a `checkpoint`.

        Args:
            draws: How many more for each chain.
            settings: `checkpoint`, `devices`, `distributed`, `memory_gb` or `progress`.

        Example:
            longer = fit.extend(1000)
        """
        self._warn_of_former_priors("The extended fit")
        require_count("draws", draws, 1, 10**9)
        for name in settings:
            require_known(name, ExtendKeywords.__annotations__, "setting of extend")
        table = self.require_data("Adding draws")
        task = longer_task(self.model, table, self, self.resumable, draws, settings)
        return self.of(task, run_together([task])[0])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Make every table that the command line writes and the report shows."""
        return {name: table.copy() for name, table in self._tables.items()}

    def plots(self) -> dict[str, "Figure"]:
        """Draw every plot that the report shows, and any of one person's record."""
        plots = {each.name: each.make() for each in self.all_exhibits() if isinstance(each, Plot)}
        return plots | {"traces": self.plot_traces()}

    def plot_traces(self, count: int = 4) -> "Figure":
        """Draw the chains of the quantities that are furthest from converging."""
        from jaxbayes.report.plotting import traces

        return traces(self, count)

    def report(self, path: Location) -> None:
        """Write one HTML file, at a path or URL, that needs nothing else to display."""
        require_kind(path, "a web page", (".html", ".htm"), b"<!doctype html>")
        write_bytes(path, self.to_html().encode())

    def to_html(self) -> str:
        """Give the content of the report."""
        from jaxbayes.report import page

        words = page.Words(self.title, self.model_check, self.findings(), self.methods())
        return page.render(self, words, self.all_exhibits(), self._tables)

    def save(self, path: Location, include_data: bool = False) -> None:
        """Write the fit as netCDF, for `jb.load`.

        Args:
            path: A path or URL that ends in .nc.
            include_data: Whether the file holds the columns that were fitted.
        """
        from jaxbayes.results import netcdf, saving

        require_kind(path, "a netCDF file", (".nc",), netcdf.SIGNATURE)
        write_bytes(path, saving.encode(self, self.origin(include_data)))

    def origin(self, include_data: bool = False) -> "Origin":
        """Give what a saved fit holds beside its posterior."""
        from jaxbayes.results import saving

        model = {"name": type(self.model).__name__, **self.model.arguments()}
        facts = saving.converter().unstructure(self.facts)
        if self.former_priors:
            facts[FORMER_PRIORS] = True
        rows = None
        if include_data:
            rows = self.require_data("include_data=True")[self.model.used_columns()]
        return saving.Origin(model, facts, self.fingerprint, rows)

    def require_data(self, purpose: str) -> pd.DataFrame:
        """Return the fitted table, or say how to supply it."""
        if self.data is None:
            raise InputError(
                f"{purpose} needs the rows that were fitted, which this saved fit does not hold. "
                f"Open it with jb.load(path, data=table)."
            )
        return self.data

    def __repr__(self) -> str:
        run = self.run
        thinned = f", one in {run.thin} kept" if run.thin > 1 else ""
        heading = (
            f"{type(self.model).__name__} fit: {run.sampler}, {run.chains} chains of "
            f"{run.draws:,} draws{thinned}, after {run.warmup:,} of warm-up (seed {run.seed})"
        )
        return "\n".join([heading, self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        from jaxbayes.report import page

        return page.notebook_html(self, repr(self).partition("\n")[0])

    def _warn_of_former_priors(self, subject: str) -> None:
        if self.former_priors:
            warn_of([f"{subject} has today's default priors, and not those of the saved fit."])

    def _replicated(self, kind: str, seed: int) -> checking.Replicated:
        require_count("seed", seed, 0)
        if kind == "prior":
            self._warn_of_former_priors("This check")
        key = require_known(kind, checking.KINDS, "kind of check"), seed
        if key not in self._checks:
            self._checks[key] = self.replicate(self.require_data("A check"), kind == "prior", seed)
        return self._checks[key]

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {each.name: each.make() for each in self.all_exhibits() if isinstance(each, Table)}
