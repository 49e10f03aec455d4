"""Models that say what each of their columns is, and get them read as that."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self, cast

import pandas as pd

from jaxbayes.data.columns import SPELLED, Kind, to_remember, typed
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.remembering import Reading, open_as_fitted, refuse_new_codes, with_spans
from jaxbayes.data.screening.codes import refuse_likely_codes
from jaxbayes.data.screening.summaries import refuse_summaries
from jaxbayes.data.suggesting import Columns
from jaxbayes.data.tables import TableLike
from jaxbayes.models.base.specification import Problem, Specification
from jaxbayes.run.settings import DEFAULTS, Settings


@dataclass(frozen=True, kw_only=True)
class TableSpecification(Specification):
    """The arguments of a model of a table."""

    # A fit's model keeps here how its table was read, and reads new tables so.
    reading: Reading = field(default_factory=dict, repr=False, compare=False)

    @abstractmethod
    def kinds(self) -> dict[str, Kind]:
        """Say what each column is that the model names."""

    @abstractmethod
    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        """Turn a typed table into a job, once the model names all its columns."""

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table, for `jaxbayes init`."""
        return {}

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        """Name the columns that were left to the table, with notes on those passed over."""
        return self, []

    def measured_kinds(self) -> dict[str, Kind]:
        """Give the `kinds` of the columns in which to look for undeclared missing codes."""
        return self.kinds()

    def used_columns(self) -> list[str]:
        return list(self.kinds())

    def label_columns(self) -> list[str]:
        """Name the columns whose spelling must survive the reading of a file."""
        return [name for name, kind in self.kinds().items() if kind in SPELLED]

    def read(self, data: TableLike, /, unused: Collection[str] = ()) -> pd.DataFrame:
        """Open a table, and read each column as its kind, but for any that are `unused`."""
        table = open_as_fitted(data, kinds := self.kinds(), self.reading)
        return typed(table, {name: kinds[name] for name in kinds if name not in unused})

    def read_new(self, data: TableLike, unused: Collection[str] = ()) -> pd.DataFrame:
        """Read and check a table to predict for."""
        table = self.read(data, unused)
        refuse_new_codes(table, self.measured_kinds(), self.reading, unused)
        return table

    def prepare(self, table: TableLike, /, settings: Settings = DEFAULTS) -> Problem:
        table = self.read(table)
        refuse_summaries(table)
        model, passed_over = self.with_defaults(table)
        table = table if model is self else model.read(table)
        refuse_likely_codes(table, model.measured_kinds())
        model = replace(model, reading=to_remember(table, model.kinds()).fields())
        problem = model._build(table, settings)
        notes = [*problem.notes, *passed_over, *Declarations.of(table).notes]
        model = cast(Self, problem.model)
        model = replace(model, reading=with_spans(model.reading, table, model.measured_kinds()))
        return replace(problem, model=model, notes=notes, table=table)
