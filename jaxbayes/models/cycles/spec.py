"""The arguments of the two models of cycle lengths, and their checks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, covariate_text, formula_kinds
from jaxbayes.errors import InputError, column_names, number_pair, require_between, require_count
from jaxbayes.models.base.numpyro_backend import DISCRETE, Definition, NumPyroBacked
from jaxbayes_kernels.cycles import Priors

MOST_SKIPS = 30


@dataclass(frozen=True, kw_only=True)
class CycleSpec(NumPyroBacked):
    """The arguments that both models take."""

    samplers: ClassVar = "tuned", DISCRETE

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
        column_names("The model", [self.subject, self.outcome, *self.covariates()])

    @property
    def counts(self) -> int:
        """The most cycles that one length can span."""
        return self.max_skips + 1

    @property
    def outcome(self) -> str:
        """The column of lengths, or of the dates that give them."""
        return str(self.start or self.length)

    def predictor_texts(self) -> list[str]:
        """Give the right-hand sides of the formulas for the mean and for regularity."""
        return ["1", "1"]

    def covariates(self) -> list[str]:
        """Name the columns that the formulas read."""
        return columns_of(*self.predictor_texts())

    def kinds(self) -> dict[str, Kind]:
        own = {self.subject: Kind.ID, self.outcome: Kind.DATE if self.start else Kind.NUMBER}
        own |= dict.fromkeys(filter(None, [self.cycle]), Kind.NUMBER)
        return own | dict.fromkeys(self.within, Kind.LABEL) | formula_kinds(*self.predictor_texts())

    def measured_kinds(self) -> dict[str, Kind]:
        return {name: kind for name, kind in self.kinds().items() if name != self.cycle}


@dataclass(frozen=True, kw_only=True)
class SkipTrackSpec(CycleSpec):
    """The arguments of `SkipTrack`."""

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


@dataclass(frozen=True, kw_only=True)
class PoissonSpec(CycleSpec):
    """The arguments of `PoissonSkipTrack`."""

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
