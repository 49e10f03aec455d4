"""A model's arguments, and the problem that they make of a table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from jaxbayes.data.reading import as_frame
from jaxbayes.data.tables import TableLike, fingerprint_columns
from jaxbayes.errors import InputError
from jaxbayes.run.job import Job
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes.run.variables import Draws


@dataclass(frozen=True)
class Facts:
    """What a fit needs in order to predict without the rows. It is saved as JSON.

    A family adds its own fields: plain values, NumPy arrays, and dataclasses of those.
    """


@dataclass(frozen=True, kw_only=True)
class Problem(Job):
    """A model bound to a checked table: the runner's job, and what makes a fit of its draws.

    Attributes:
        model: The model, with whatever it left to the table filled in.
        notes: What was done to the data, in sentences.
        cautions: Notes that are also warnings.
        table: The table, with its columns as the model read them.
    """

    model: "Specification"
    fingerprint: str
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()
    facts: Facts = field(default_factory=Facts)
    table: pd.DataFrame | None = None

    def in_user_units(self, draws: Draws) -> Draws:
        """Turn all recorded draws into those reported.

        Diagnostics come from the former, so this may only rescale a monitored variable or compute
        it more precisely.
        """
        return draws

    def further_groups(self, thinned: Draws) -> Mapping[str, xr.Dataset]:
        """Make further groups of `idata` from the variables that have `most_draws`."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Specification(ABC):
    """All that a fit knows of its model. It is immutable, and its fields convert to JSON."""

    samplers: ClassVar[tuple[str, ...]] = ("tuned",)
    reads_tables: ClassVar[bool] = True
    # The keywords of `fit` that take a table. A config names their files under [data].
    further_tables: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def prepare(self, table: TableLike, /, settings: Settings = DEFAULTS) -> Problem:
        """Check a table and turn it into a job. Nothing is compiled."""

    @abstractmethod
    def used_columns(self) -> list[str]:
        """Name the columns that a prepared model reads."""

    def fingerprint(self, table: pd.DataFrame, /) -> str:
        """Hash the values that the model reads, however the table stores them."""
        return fingerprint_columns(table, self.used_columns())

    def read(self, data: TableLike, /) -> pd.DataFrame:
        """Take in what the user passed as data. Later changes to theirs do not reach this."""
        return as_frame(data)

    def arguments(self) -> dict[str, object]:
        """Give the arguments that build this model again."""
        return asdict(self)

    def with_tables(self, data: TableLike, **further: TableLike) -> tuple[Self, TableLike]:
        """Join any `further_tables` to the data, and give the model that reads the result."""
        return self, data

    def identity(self) -> object:
        """Give what a checkpoint must share with this model. It converts to JSON."""
        return type(self).__name__, self.arguments()

    @classmethod
    def restore(cls, arguments: dict[str, Any], supplied: object) -> Self:
        """Build a saved model again. `supplied` is what the user passed to `load` as `model`."""
        if supplied is not None:
            raise InputError(f"A saved {cls.__name__} holds its own model: leave `model` out.")
        return cls(**arguments)

    def _set(self, **values: object) -> None:
        """Put checked arguments in their standard form, while the model is being built."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _require_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
