"""The two models of cycle lengths."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, covariate_text
from jaxbayes.data.formulas.kinds import formula_kinds
from jaxbayes.data.names import PERSON
from jaxbayes.data.suggesting import Columns
from jaxbayes.errors import (
    InputError,
    column_names,
    number_pair,
    require_between,
    require_count,
)
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.numpyro_backend import DISCRETE, Definition, NumPyroBacked
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.cycles import problem, simulation
from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit
from jaxbayes.run.settings import Settings
from jaxbayes_kernels.cycles.model import Priors

MOST_SKIPS = 30


@dataclass(frozen=True, kw_only=True)
class CycleModel[FitType: CycleFit](NumPyroBacked, Model[FitType]):
    """What both models read.

    Attributes:
        length: The column of lengths in days. It is "length" unless `start` is given.
        start: A column of the dates on which periods began, in any order.
        subject: The column that says whose cycle a row is.
        cycle: With dates, a running number whose jumps are breaks in the record, not skips.
        within: With dates, one or more columns whose changes are such breaks.
        max_skips: The most periods that one length can hide.
    """

    samplers: ClassVar = "tuned", DISCRETE
    process: ClassVar[str]

    length: str | None = None
    start: str | None = None
    subject: str = "subject"
    cycle: str | None = None
    within: str | Sequence[str] = ()
    max_skips: int = 10

    def __post_init__(self) -> None:
        require_count("max_skips", self.max_skips, 0, MOST_SKIPS)
        self._set(within=column_names("within", self.within), max_skips=int(self.max_skips))
        if self.start is None:
            self._set(length=self.length or "length")
            if self.cycle or self.within:
                raise InputError(
                    "`cycle` and `within` mark breaks between dates, and need `start`."
                )
        elif self.length is not None:
            raise InputError("Give either `length` or `start`, not both.")
        column_names("The model", [*self._own_columns(), *self.covariates()])

    @property
    def counts(self) -> int:
        """The most cycles that one length can span."""
        return self.max_skips + 1

    def predictor_texts(self) -> list[str]:
        """Give the right-hand sides of the formulas for the mean and for regularity."""
        return ["1", "1"]

    def covariates(self) -> list[str]:
        """Name the columns that the formulas read."""
        return columns_of(*self.predictor_texts())

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        subject, length = (
            columns.need(PERSON, "the subject"),
            columns.take("length|days", columns.numeric()),
        )
        if length is None and (start := columns.take("start|date|began|onset")):
            return {
                "subject": subject,
                "start": start,
                "cycle": columns.take("cycle", columns.numeric()),
            }
        return {
            "subject": subject,
            "length": length or columns.need("", "the length", columns.numeric()),
        }

    def kinds(self) -> dict[str, Kind]:
        subject, length_or_start = self._own_columns()
        own = {subject: Kind.ID, length_or_start: Kind.DATE if self.start else Kind.NUMBER}
        own |= dict.fromkeys(filter(None, [self.cycle]), Kind.NUMBER)
        return own | dict.fromkeys(self.within, Kind.LABEL) | formula_kinds(*self.predictor_texts())

    def measured_kinds(self) -> dict[str, Kind]:
        return {name: kind for name, kind in self.kinds().items() if name != self.cycle}

    def simulate(
        self,
        people: int = 100,
        cycles: float | Sequence[int] = 7,
        *,
        process: str | None = None,
        skip_prob: Sequence[float] = (0.75, 0.2, 0.05),
        mean_coef: Mapping[str, float] | None = None,
        regularity_coef: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate lengths in whole days; `cycles` is their mean number, or each person's.

        `process` is "skiptrack", "poisson", or a "mixture" that neither model describes; by
        default, this model's. Coefficients that are not given are drawn.
        """
        given = mean_coef or {}, regularity_coef or {}
        return simulation.simulate(
            self, people, cycles, process or self.process, skip_prob, given, seed
        )

    def _own_columns(self) -> list[str]:
        return [self.subject, str(self.start or self.length)]


@dataclass(frozen=True, kw_only=True)
class SkipTrack(CycleModel[SkipTrackFit]):
    """Log-normal cycle lengths, with covariates on their mean and on their regularity.

    Attributes:
        mean: A formula such as "~ age + stress". Its covariates may vary by cycle.
        regularity: The same for log precision. Its covariates are constant within a person.
        mean_prior, regularity_prior: The mean and sd of each predictor at the covariates' means.
        slope_sd: The scale of the slopes' prior, which is a regression's.
        subject_sd_scale: The scale of the half-normal prior on `subject_sd`.
        log_phi_prior: The mean and sd of log φ.
        skip_prior: Dirichlet weights for 0 to `max_skips` skips. By default 5, 1, 1, ...
        least_unskipped: The probability of no skip is held above this.
    """

    fit_type: ClassVar = SkipTrackFit
    process: ClassVar = "skiptrack"

    mean: str = "~ 1"
    regularity: str = "~ 1"
    mean_prior: Sequence[float] = (math.log(30), 1.0)
    regularity_prior: Sequence[float] = (5.5, 2.0)
    slope_sd: float = 1.0
    subject_sd_scale: float = 0.5
    log_phi_prior: Sequence[float] = (math.log(0.01), 2.0)
    skip_prior: Sequence[float] | None = None
    least_unskipped: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean_prior", "regularity_prior", "log_phi_prior"):
            self._set(**{name: number_pair(name, getattr(self, name), "a mean and an sd")})
        for name in ("slope_sd", "subject_sd_scale"):
            require_between(name, getattr(self, name), 1e-6, 1e6)
        require_between("least_unskipped", self.least_unskipped, -1e-300, 1)
        if self.skip_prior is not None:
            if np.shape(self.skip_prior) != (self.counts,):
                raise InputError(
                    f"skip_prior needs {self.counts} weights: for 0 to max_skips skips."
                )
            for weight in self.skip_prior:
                require_between("Each weight of skip_prior", weight, 0, 1e9)
            self._set(skip_prior=tuple(map(float, self.skip_prior)))

    def _definition(self) -> Definition:
        from jaxbayes_kernels.cycles.numpyro_model import skiptrack_model, skiptrack_start

        return Definition(skiptrack_model, skiptrack_start)

    @property
    def kernel_priors(self) -> Priors:
        """The priors of all but the coefficients."""
        weights = self.skip_prior or [5, *[1] * self.max_skips]
        given = self.subject_sd_scale, self.log_phi_prior, weights, self.least_unskipped
        return Priors._make(np.array(each, float) for each in given)

    def predictor_texts(self) -> list[str]:
        return [covariate_text(name, getattr(self, name)) for name in ("mean", "regularity")]

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.lognormal(self, table, settings)


@dataclass(frozen=True, kw_only=True)
class PoissonSkipTrack(CycleModel[PoissonFit]):
    """Poisson cycle lengths, with a rate and a propensity to skip for each person.

    Attributes:
        hyperparameters: (κ, g, a, b): rates are Gamma(κ, g) and propensities Beta(a, b). By
            default they are estimated by maximum marginal likelihood.
        penalty_sd: The sd of a normal penalty on the logs of κ, a and b in that estimate, which
            keeps a few people from seeming all alike. 1000 gives the study's plain estimate.
    """

    fit_type: ClassVar = PoissonFit
    process: ClassVar = "poisson"

    hyperparameters: Sequence[float] | None = None
    penalty_sd: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("penalty_sd", self.penalty_sd, 1e-3, 1e12)
        if self.hyperparameters is not None:
            if np.shape(self.hyperparameters) != (4,):
                raise InputError("hyperparameters must be four numbers: κ, g, a and b.")
            for value in self.hyperparameters:
                require_between("Each of hyperparameters", value, 0, 1e6)
            self._set(hyperparameters=tuple(map(float, self.hyperparameters)))

    def _definition(self) -> Definition:
        from jaxbayes_kernels.cycles.numpyro_model import poisson_model, poisson_start

        return Definition(poisson_model(self.counts), poisson_start(self.counts))

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.counted(self, table, settings)
