"""Fitting one model to a table, or many."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, Unpack, cast

import pandas as pd
import xarray as xr

from jaxbayes.data.storage import located
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError, listing, warn_of
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.fitting import batches, new_task
from jaxbayes.models.base.specification import Problem, Specification
from jaxbayes.run.holding import Hold, holding
from jaxbayes.run.job import Task
from jaxbayes.run.runner import run_together
from jaxbayes.run.settings import SettingKeywords, Settings, shows_settings


class Simulation(NamedTuple):
    """A simulated table, and the true value of each of the model's variables."""

    table: pd.DataFrame
    truth: xr.Dataset


@dataclass(frozen=True, kw_only=True)
class Model[FitType: Fit](Specification):
    """A specification that can be fitted. `fit_type` is the class of its fits."""

    fit_type: ClassVar[type[Fit]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Or this would show only after sampling, and lose the draws.
        if lacking := getattr(vars(cls).get("fit_type"), "__abstractmethods__", None):
            raise TypeError(f"{cls.fit_type.__name__} must define {listing(sorted(lacking))}.")

    @abstractmethod
    def simulate(self, *, seed: int = 0) -> Simulation:
        """Simulate a table that this model can fit."""

    @shows_settings
    def fit(self, data: TableLike | None = None, **settings: Unpack[SettingKeywords]) -> FitType:
        """Sample the posterior. By default, run until the chains converge.

        Args:
            data: A pandas or polars frame, or the path of a file.
            settings: How to run; `jaxbayes.run.settings.Settings` describes each.

        Example:
            fit = jb.BinaryRegression("died ~ age + sex").fit("patients.csv", seed=1)
        """
        checked = Settings.from_keywords(settings)
        with holding(checked.checkpoint, checked.hosts) as hold:
            return cast(FitType, _fit_together([new_task(self, self.read(data), checked, hold)])[0])


@shows_settings
def fit_many(
    models: Model | Mapping[str, Model],
    data: TableLike | Sequence[TableLike] | Mapping[str, TableLike],
    **settings: Unpack[SettingKeywords],
) -> Any:
    """Fit several named models to one table, one model to several tables, or each to its own.

    Replicates of one shape run in one vmapped call where that is faster: on an accelerator, or if
    they are tiny.

    Args:
        models: A model, or several by name.
        data: A table, or several by name or in a list. The fits come back in the same form.
        settings: Those of `fit`. A `checkpoint` gets a folder for each fit.

    Example:
        fits = jb.fit_many({"logit": one, "probit": other}, table, seed=1)
    """
    checked = Settings.from_keywords(settings)
    tables: Mapping | None = None
    if isinstance(data, list | tuple):
        tables = dict(enumerate(data))
    elif isinstance(data, Mapping) and not _is_one_table(models, data):
        tables = data
    names = list(models if isinstance(models, Mapping) else tables or ())
    if not names or (tables is not None and set(tables) != set(names)):
        raise InputError(
            'fit_many takes named models, as in {"logit": one, "probit": other}, or several '
            "tables, or both under the same names."
        )

    def each(hold: Hold) -> Iterator[Task[Problem]]:
        for name in names:
            model = models[name] if isinstance(models, Mapping) else models
            if not isinstance(model, Model):
                raise InputError(
                    f"fit_many needs a model for {name!r}, not {type(model).__name__}."
                )
            folder = checked.checkpoint and located(checked.checkpoint) / folder_name(name)
            try:
                yield new_task(
                    model,
                    model.read(data if tables is None else tables[name]),
                    replace(checked, checkpoint=folder),
                    hold,
                )
            except InputError as error:
                error.args = (f"In {name!r}: {error}",)
                raise

    # Every table is checked first, so that a late mistake costs no fit.
    fits: list[Fit] = []
    with holding(checked.checkpoint, checked.hosts) as hold:
        for batch in batches(list(each(hold))):
            try:
                fits += _fit_together(batch)
            except KeyboardInterrupt:
                if not fits:
                    raise
                break
            if any(fit.run.stop == "interrupted" for fit in fits):
                break
    if len(fits) < len(names):
        warn_of([f"Interrupted before {listing(names[len(fits) :])}."])
    in_list = isinstance(data, list | tuple) and not isinstance(models, Mapping)
    return fits if in_list else dict(zip(names, fits, strict=False))


def folder_name(name: object) -> str:
    """Name the checkpoint of one of many fits, whatever its own name holds."""
    return sha256(str(name).encode()).hexdigest()[:16]


def _is_one_table(models: object, data: Mapping[str, object]) -> bool:
    """Tell a `NumPyroModel`'s arguments by name from tables by name."""
    first = next(iter(models.values()), None) if isinstance(models, Mapping) else models
    tables = all(isinstance(each, Mapping | pd.DataFrame) for each in data.values())
    return not (getattr(first, "reads_tables", True) or tables)


def _fit_together(tasks: list[Task[Problem]]) -> list[Fit]:
    return [
        cast(Model, task.job.model).fit_type.of(task, outcome)
        for task, outcome in zip(tasks, run_together(tasks), strict=True)
    ]
