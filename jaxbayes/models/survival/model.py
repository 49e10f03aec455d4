"""The model of survival in intervals."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, covariate_text
from jaxbayes.data.formulas.kinds import formula_kinds
from jaxbayes.data.formulas.priors import Priors, checked_priors
from jaxbayes.data.suggesting import Columns
from jaxbayes.errors import (
    InputError,
    column_names,
    number_pair,
    require_between,
    require_count,
    require_known,
)
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.numpyro_backend import DISCRETE, Definition, NumPyroBacked
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.survival import data, features, problem, simulation
from jaxbayes.models.survival.fit import SurvivalFit
from jaxbayes.run.settings import Settings

TIME = "time|days|months|years|follow"
CENSORING = "fraction", "end", "start"
# Under even odds, a few real covariates would carry every column of noise in with them.
EXPECTED_FEATURES, LEAST_ODDS_AGAINST = 10, 10


@dataclass(frozen=True, kw_only=True)
class DiscreteSurvival(NumPyroBacked, Model[SurvivalFit]):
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
    """

    samplers: ClassVar = "tuned", DISCRETE
    fit_type: ClassVar = SurvivalFit
    further_tables: ClassVar = ("features",)

    time: str = "time"
    event: str = "event"
    event_value: Any = None
    id: str | None = None
    cuts: Sequence[float] | None = None
    features: Sequence[str] | None = field(default=None, repr=False)
    adjust: str | None = None
    inclusion: float | Sequence[float] | None = None
    censoring: str | None = None
    ordered_baseline: bool = False
    drop_near_constant: bool = False
    max_correlation: float | None = None
    top_variance: int | None = None
    baseline_sd: float = math.sqrt(10)
    penalty_prior: Sequence[float] = (8.0, 2.0)
    adjust_priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.cuts is not None:
            self._set(cuts=_checked_cuts(self.cuts))
        censoring = self.censoring or ("end" if self.cuts is None else "fraction")
        if require_known(censoring, CENSORING, "censoring") == "fraction" and self.cuts is None:
            raise InputError('censoring="fraction" needs `cuts`, and times within their intervals.')
        if isinstance(self.inclusion, list | tuple):
            self._set(inclusion=number_pair("inclusion", self.inclusion, "a beta's shapes", 0))
        elif self.inclusion is not None:
            require_between("inclusion", self.inclusion, 0, 1)
        if self.max_correlation is not None:
            require_between("max_correlation", self.max_correlation, 0, 1)
        if self.top_variance is not None:
            require_count("top_variance", self.top_variance, 1)
        require_between("baseline_sd", self.baseline_sd, 1e-6, 1e3)
        self._require_flags("ordered_baseline", "drop_near_constant")
        self._set(
            censoring=censoring,
            event_value=None if self.event_value is None else tables.label(self.event_value),
            features=None if self.features is None else column_names("features", self.features),
            penalty_prior=number_pair("penalty_prior", self.penalty_prior, "a shape and a rate", 0),
            adjust_priors=checked_priors("adjust_priors", self.adjust_priors),
        )
        own = [*filter(None, [self.id]), self.time, self.event]
        column_names("The model", [*own, *self.covariates(), *(self.features or ())])

    def _definition(self) -> Definition:
        from jaxbayes_kernels.survival.numpyro_model import survival_model, survival_start

        ordered = self.ordered_baseline
        return Definition(survival_model(ordered), survival_start(ordered))

    @property
    def adjust_text(self) -> str:
        """The right-hand side of `adjust`."""
        return covariate_text("adjust", self.adjust or "1")

    def covariates(self) -> list[str]:
        """Name the columns that `adjust` reads."""
        return columns_of(self.adjust_text)

    def kinds(self) -> dict[str, Kind]:
        own = dict.fromkeys(filter(None, [self.id]), Kind.ID)
        own |= {self.time: Kind.NUMBER, self.event: Kind.OUTCOME}
        own |= formula_kinds(self.adjust_text)
        return own | dict.fromkeys(self.features or (), Kind.NUMBER)

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        if self.features is not None:
            return self, []
        for name in self.kinds():
            tables.column(table, name)
        names, notes = features.default_names(table, self.used_columns())
        return replace(self, features=names), notes

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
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

    def join(self, table: tables.TableLike, second: Any) -> pd.DataFrame:
        """Put a second table or an array of features beside the patients' rows."""
        return features.join(self.read(table, [self.time, self.event]), second, self.id)[0]

    def fit(
        self, data: tables.TableLike = None, features: Any = None, **settings: Any
    ) -> SurvivalFit:
        """Fit as any model does. `features` may be a second table, matched on `id`, or an array."""
        model, table = self.with_tables(data, features=features)
        return super(DiscreteSurvival, model).fit(table, **settings)

    def with_tables(self, data: Any, **further: Any) -> tuple["DiscreteSurvival", Any]:
        if further.get("features") is None:
            return self, data
        table, names = features.join(self.read(data), further["features"], self.id)
        own = [name for name in names if name not in self.covariates()]
        return replace(self, features=own) if self.features is None else self, table

    def inclusion_prior(self, size: int) -> list[float]:
        """Give the fixed θ, or the shapes of its beta prior among so many features."""
        if self.inclusion is None:
            return [1, max(LEAST_ODDS_AGAINST, size / EXPECTED_FEATURES)]
        return np.ravel(self.inclusion).tolist()

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)

    def simulate(
        self,
        rows: int = 417,
        features: Any = 1000,
        *,
        effects: int = 10,
        size: float = math.log(2),
        censoring_rate: float = 0.2676,
        seed: int = 0,
    ) -> Simulation:
        """Simulate the source study's exponential times, with `effects` features that matter.

        `features` is their number, in blocks correlated 0.4 to 0.75, or a table or array of real
        ones. The effects alternate between `size` and -`size` per sd.
        """
        return simulation.simulate(self, rows, features, effects, size, censoring_rate, seed)


def _checked_cuts(cuts: Any) -> tuple[float, ...]:
    if np.ndim(cuts) != 1 or not 0 < len(cuts) <= data.MOST_INTERVALS:
        raise InputError(f"cuts must list from 1 to {data.MOST_INTERVALS} times, not {cuts!r}.")
    for cut in cuts:
        require_between("Each of cuts", cut, 0, math.inf)
    if any(later <= earlier for earlier, later in pairwise(cuts)):
        raise InputError(f"cuts must rise, and {list(cuts)} do not.")
    return tuple(map(float, cuts))
