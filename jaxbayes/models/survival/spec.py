"""The arguments of the model of survival in intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar

import numpy as np

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, covariate_text, formula_kinds
from jaxbayes.data.formulas.priors import Priors, checked_priors
from jaxbayes.errors import (
    InputError,
    column_names,
    number_pair,
    require_between,
    require_count,
    require_known,
)
from jaxbayes.models.base.numpyro_backend import DISCRETE, Definition, NumPyroBacked

MOST_INTERVALS = 500
CENSORING = "fraction", "end", "start"
# Under even odds, a few real covariates would carry every column of noise in with them.
EXPECTED_FEATURES, LEAST_ODDS_AGAINST = 10, 10


@dataclass(frozen=True, kw_only=True)
class SurvivalSpec(NumPyroBacked):
    """The arguments of `DiscreteSurvival`."""

    samplers: ClassVar = "tuned", DISCRETE
    further_tables: ClassVar = ("features",)

    time: str = "time"
    event: str = "event"
    event_value: str | float | None = None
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

    def inclusion_prior(self, size: int) -> list[float]:
        """Give the fixed θ, or the shapes of its beta prior among so many features."""
        if self.inclusion is None:
            return [1, max(LEAST_ODDS_AGAINST, size / EXPECTED_FEATURES)]
        return np.ravel(self.inclusion).tolist()


def _checked_cuts(cuts: Sequence[float]) -> tuple[float, ...]:
    if np.ndim(cuts) != 1 or not 0 < len(cuts) <= MOST_INTERVALS:
        raise InputError(f"cuts must list from 1 to {MOST_INTERVALS} times, not {cuts!r}.")
    for cut in cuts:
        require_between("Each of cuts", cut, 0, math.inf)
    if any(later <= earlier for earlier, later in pairwise(cuts)):
        raise InputError(f"cuts must rise, and {list(cuts)} do not.")
    return tuple(map(float, cuts))
