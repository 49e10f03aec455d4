"""The model of survival in intervals."""

import math
import re
from dataclasses import dataclass, replace
from typing import ClassVar, Self, Unpack

import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.suggesting import Columns
from jaxbayes.data.tables import TableLike
from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.survival import data, features, problem, simulation
from jaxbayes.models.survival.features import FeatureTable
from jaxbayes.models.survival.fit import SurvivalFit
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.run.settings import SettingKeywords, Settings, shows_settings

TIME = "time|days|months|years|follow"


@dataclass(frozen=True, kw_only=True)
class DiscreteSurvival(SurvivalSpec, Model[SurvivalFit]):
    """A cloglog continuation ratio model, with a Bayesian lasso and inclusion indicators.

    Attributes:
        time, event: The columns of follow-up time, and of whether it ended in the event.
        event_value: The value that is the event, unless it is 1, true or yes.
        id: The column that names the patients.
        cuts: The ends of the intervals. Without them, times are interval numbers from 1.
        features: The columns to select among. By default, every other numeric one.
        adjust: A formula of covariates that are always in, such as "~ age + C(stage)".
        inclusion: Each feature's prior probability, or the two shapes of a beta prior on it. By
            default it is learned, expecting one feature in eleven and at most ten in all.
        censoring: How much of their last interval the censored survived: the observed
            "fraction" (the default with `cuts`), all to its "end" (without), or none ("start").
        ordered_baseline: Forces the baseline hazard to rise, as the source study does.
        drop_near_constant, max_correlation, top_variance: Screen the features first.
        baseline_sd: The prior sd of each interval's log cumulative hazard.
        penalty_prior: The shape and rate of the gamma prior on λ.
        adjust_priors: By term, the (mean, sd) of a normal prior in the user's units.

    Example:
        model = jb.DiscreteSurvival(id="patient", cuts=[0.3, 0.7, 1.7], adjust="~ age")
        model.fit(model.simulate(400, 200).table, seed=1).select()
    """

    fit_type: ClassVar = SurvivalFit

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        if self.features is not None:
            return self, []
        for name in self.kinds():
            tables.column(table, name)
        names, notes = features.default_names(table, self.used_columns())
        return replace(self, features=names), notes

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        patient = columns.take("", columns.identifiers())
        others = [name for name in columns.free if not re.search(TIME, name, re.IGNORECASE)]
        event = columns.take("event|status|died|dea(d|th)", others) or columns.need(
            "", "the event", columns.binary()
        )
        # Where there are several times, each stands beside its event.
        place = columns.table.columns.get_loc
        nearest = sorted(columns.numeric(), key=lambda name: abs(place(name) - place(event)))
        time = columns.need(TIME, "the time", nearest)
        return {
            "id": patient,
            "time": time,
            "event": event,
            "cuts": data.even_cuts(columns.without_codes(time)),
            "features": columns.measures() if columns.identifiers() else None,
        }

    def fingerprint(self, table: pd.DataFrame) -> str:
        clinical = tables.fingerprint_columns(table, [self.time, self.event, *self.covariates()])
        return tables.fingerprint([tables.matrix(table, self.features or ()).ravel()], clinical)

    def join(self, table: TableLike, second: FeatureTable) -> pd.DataFrame:
        """Put features beside the patients' rows.

        Args:
            table: The patients.
            second: A table of features, matched on `id`, or an array in the patients' order.

        Example:
            fit = jb.load("fit.nc", data=model.join("patients.csv", "genes.csv"))
        """
        return features.join(self, table, second, [self.time, self.event])[0]

    @shows_settings
    def fit(
        self,
        data: TableLike | None = None,
        features: FeatureTable | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> SurvivalFit:
        """Sample the posterior. By default, run until the chains converge.

        Args:
            data: A pandas or polars frame, or the path of a file.
            features: A second table, matched on `id`, or an array in the order of the rows.
            settings: How to run; `jaxbayes.run.settings.Settings` describes each.

        Example:
            fit = model.fit("patients.csv", features="genes.csv", seed=1)
        """
        model, table = self.with_tables(data, features=features)
        return super(DiscreteSurvival, model).fit(table, **settings)

    def with_tables(self, data: TableLike, **further: TableLike) -> tuple[Self, TableLike]:
        if further.get("features") is None:
            return self, data
        table, names = features.join(self, data, further["features"])
        own = [name for name in names if name not in self.covariates()]
        return replace(self, features=own) if self.features is None else self, table

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)

    def simulate(
        self,
        rows: int = 417,
        features: int | FeatureTable = 1000,
        *,
        effects: int = 10,
        size: float = math.log(2),
        censoring_rate: float = 0.2676,
        seed: int = 0,
    ) -> Simulation:
        """Simulate the source study's exponential times.

        Args:
            rows: The number of patients.
            features: Their number, in blocks correlated 0.4 to 0.75, or a table or array of real
                ones.
            effects: How many of them matter.
            size: The effects alternate between this and its negative, per sd.
            censoring_rate: That of the exponential times of censoring.
            seed: That of the random numbers.

        Example:
            table, truth = jb.DiscreteSurvival().simulate(400, 200, effects=4)
        """
        return simulation.simulate(self, rows, features, effects, size, censoring_rate, seed)
