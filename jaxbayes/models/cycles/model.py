"""The two models of cycle lengths."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.errors import (
    InputError,
    column_names,
    number_pair,
    require_between,
    require_count,
)
from jaxbayes.formulas import Design, Predictors, covariate_text
from jaxbayes.formulas.priors import DefaultPrior, find_coordinates
from jaxbayes.model import Model, Problem, Simulation
from jaxbayes.models.cycles import checks, hyperparameters, packing, people, simulation
from jaxbayes.models.cycles.data import Records, read_records
from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit
from jaxbayes.run.job import Job
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes.starter import PERSON, Columns
from jaxbayes.variables import Variable
from jaxbayes_kernels import Kernel
from jaxbayes_kernels.cycles import poisson, skiptrack

NUMPYRO = "discrete-hmc-gibbs"
MOST_SKIPS = 30
MOST_MONITORED_PEOPLE = 100
SKIP_VARIABLES = {
    "total_skips": Variable(),
    "subject_skips": Variable(("watched_subject",)),
    "people": Variable(headline=False, most_draws=people.MOST_DRAWS),
}


@dataclass(frozen=True, kw_only=True)
class CycleModel[FitType: CycleFit](Model[FitType]):
    """What both models read.

    Attributes:
        length: The column of lengths in days. It is "length" unless `start` is given.
        start: A column of the dates on which periods began, in any order.
        subject: The column that says whose cycle a row is.
        cycle: With dates, a running number whose jumps are breaks in the record, not skips.
        within: With dates, one or more columns whose changes are such breaks.
        max_skips: The most periods that one length can hide.
    """

    samplers: ClassVar = "tuned", NUMPYRO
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
    @abstractmethod
    def numpyro_model(self) -> Callable[[Any], None]:
        """The model as a NumPyro function of `numpyro_data(table)`."""

    @property
    @abstractmethod
    def numpyro_start(self) -> Callable[[Any, Any], dict[str, Any]]:
        """A function of a key and the data that gives each site a value in the right mode."""

    def numpyro_data(self, table: tables.TableLike) -> Any:
        """Check a table and turn it into the argument of `numpyro_model`."""
        return self.prepare(self.read(table), Settings(sampler=NUMPYRO)).job.data

    @property
    def counts(self) -> int:
        """The most cycles that one length can span."""
        return self.max_skips + 1

    def predictor_texts(self) -> list[str]:
        """Give the right-hand sides of the formulas for the mean and for regularity."""
        return ["1", "1"]

    def covariates(self) -> list[str]:
        """Name the columns that the formulas read."""
        parsed = map(Predictors.parse, self.predictor_texts())
        return list(dict.fromkeys(name for each in parsed for name in each.columns.values()))

    def measured_columns(self) -> list[str]:
        return [*filter(None, [self.length]), *self.covariates()]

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

    def used_columns(self) -> list[str]:
        return list(
            dict.fromkeys(
                [
                    *self._own_columns(),
                    *filter(None, [self.cycle]),
                    *self.within,
                    *self.covariates(),
                ]
            )
        )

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

    def _layout(self, records: Records, settings: Settings) -> packing.Layout:
        return packing.Layout(records, self.counts, in_slabs=settings.sampler != NUMPYRO)

    def _sampler(
        self, tuned: Kernel, variables: Mapping[str, Variable], settings: Settings
    ) -> Kernel:
        if settings.sampler != NUMPYRO:
            return tuned
        from jaxbayes_kernels.numpyro_samplers import Sites, numpyro_kernel

        return numpyro_kernel(
            self.numpyro_model,
            Sites(tuple(variables)),
            discrete=self.max_skips > 0,
            warmup=settings.warmup,
            start=self.numpyro_start,
        )


@dataclass(frozen=True, kw_only=True)
class SkipTrack(CycleModel[SkipTrackFit]):
    """Log-normal cycle lengths, with covariates on their mean and on their regularity.

    Attributes:
        mean: A formula such as "~ age + stress". Its covariates may vary by cycle.
        regularity: The same for log precision. Its covariates are constant within a person.
        mean_prior, regularity_prior: The mean and sd of each predictor at the covariates' means.
        slope_sd: The prior sd of each slope, per sd of its term.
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

    @property
    def numpyro_model(self) -> Callable[[Any], None]:
        from jaxbayes_kernels.cycles.numpyro_models import skiptrack_model

        return skiptrack_model

    @property
    def numpyro_start(self) -> Callable[[Any, Any], dict[str, Any]]:
        from jaxbayes_kernels.cycles.numpyro_models import skiptrack_start

        return skiptrack_start

    @property
    def kernel_priors(self) -> skiptrack.Priors:
        """The priors of all but the coefficients."""
        weights = self.skip_prior or [5, *[1] * self.max_skips]
        given = self.subject_sd_scale, self.log_phi_prior, weights, self.least_unskipped
        return skiptrack.Priors._make(np.array(each, float) for each in given)

    def predictor_texts(self) -> list[str]:
        return [covariate_text(name, getattr(self, name)) for name in ("mean", "regularity")]

    def prepare(self, table: pd.DataFrame, settings: Settings = DEFAULTS) -> Problem:
        records = read_records(self, table)
        cautions = records.cautions + checks.check_lengths(records)
        length, notes = checks.spread_identical(records)
        designs = [Design.fit(text, table, records.usable) for text in self.predictor_texts()]
        coordinates = [
            find_coordinates(
                design,
                matrix[records.kept[records.usable]],
                np.ones(len(length)),
                None,
                {},
                DefaultPrior(centre, self.slope_sd, row_information=1),
            )
            for (design, matrix), centre in zip(
                designs, (self.mean_prior, self.regularity_prior), strict=True
            )
        ]
        layout = self._layout(records, settings)
        data = packing.skiptrack_data(layout, length, designs, coordinates, self.kernel_priors)
        variables = {
            "mean_coef": Variable(("mean_term",)),
            "regularity_coef": Variable(("regularity_term",)),
            "subject_sd": Variable(),
            "phi": Variable(),
            "skip_prob": Variable(("count",)),
            **SKIP_VARIABLES,
            "shared": SKIP_VARIABLES["people"],
        }
        coords = {
            "mean_term": designs[0][0].names,
            "regularity_term": designs[1][0].names,
            "count": range(1, self.counts + 1),
            "watched_subject": layout.labels(layout.watched),
        }
        kernel = self._sampler(skiptrack.skiptrack_kernel(), variables, settings)
        return Problem(
            model=self,
            job=Job(kernel, data, variables, coords),
            fingerprint=self.fingerprint(table),
            notes=records.notes + notes,
            cautions=cautions + [caution for each in coordinates for caution in each.cautions],
            facts={"designs": [each[0].fields() for each in designs], "typical": layout.typical},
            to_groups=partial(
                people.summarise,
                layout,
                skiptrack.conditional_counts,
                (data.log_length, data.within),
                lambda level, precision: {
                    "length": np.exp(level),
                    "variability": np.exp(level) / np.sqrt(precision),
                },
            ),
        )


@dataclass(frozen=True, kw_only=True)
class PoissonSkipTrack(CycleModel[PoissonFit]):
    """Poisson cycle lengths, with a rate and a propensity to skip for each person.

    Attributes:
        hyperparameters: (κ, g, a, b): rates are Gamma(κ, g) and propensities Beta(a, b). By
            default they are estimated by maximum marginal likelihood.
    """

    fit_type: ClassVar = PoissonFit
    process: ClassVar = "poisson"

    hyperparameters: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyperparameters is not None:
            if np.shape(self.hyperparameters) != (4,):
                raise InputError("hyperparameters must be four numbers: κ, g, a and b.")
            for value in self.hyperparameters:
                require_between("Each of hyperparameters", value, 0, 1e6)
            self._set(hyperparameters=tuple(map(float, self.hyperparameters)))

    @property
    def numpyro_model(self) -> Callable[[Any], None]:
        from jaxbayes_kernels.cycles.numpyro_models import poisson_model

        return poisson_model(self.counts)

    @property
    def numpyro_start(self) -> Callable[[Any, Any], dict[str, Any]]:
        from jaxbayes_kernels.cycles.numpyro_models import poisson_start

        return poisson_start(self.counts)

    def prepare(self, table: pd.DataFrame, settings: Settings = DEFAULTS) -> Problem:
        records = read_records(self, table)
        tables.whole_numbers(
            records.length, self._own_columns()[1], "whole days for a Poisson model"
        )
        cautions = records.cautions + checks.check_lengths(records)
        layout = self._layout(records, settings)
        values, note = hyperparameters.settle(self.hyperparameters, layout, self.counts)
        data = packing.poisson_data(layout, values)
        each = Variable(("subject",), most_monitored=MOST_MONITORED_PEOPLE)
        variables = {"subject_rate": each, "subject_skip": each, **SKIP_VARIABLES}
        coords = {
            "subject": layout.labels(layout.shown),
            "watched_subject": layout.labels(layout.watched),
        }
        sampled = [
            f"The posterior holds the draws of {len(layout.shown):,} people; subjects() covers all."
        ] * (len(layout.shown) < layout.people)
        kernel = self._sampler(poisson.poisson_kernel(self.counts), variables, settings)
        return Problem(
            model=self,
            job=Job(kernel, data, variables, coords),
            fingerprint=self.fingerprint(table),
            notes=[*records.notes, note, *sampled],
            cautions=cautions,
            facts={"hyperparameters": list(values), "typical": layout.typical},
            to_groups=partial(
                people.summarise,
                layout,
                poisson.conditional_counts(self.counts),
                (data.length,),
                lambda rate, skip: {"length": rate, "variability": np.sqrt(rate), "skip": skip},
            ),
        )
