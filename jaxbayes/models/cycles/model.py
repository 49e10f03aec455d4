"""The two models of cycle lengths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from jaxbayes.data.names import PERSON
from jaxbayes.data.suggesting import Columns
from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.cycles import problem, simulation
from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit
from jaxbayes.models.cycles.spec import CycleSpec, PoissonSpec, SkipTrackSpec
from jaxbayes.run.settings import Settings


@dataclass(frozen=True, kw_only=True)
class CycleModel[FitType: CycleFit](CycleSpec, Model[FitType]):
    """What both models read.

    Attributes:
        length: The column of lengths in days. It is "length" unless `start` is given.
        start: A column of the dates on which periods began, in any order.
        subject: The column that says whose cycle a row is.
        cycle: With dates, a running number whose jumps are breaks in the record, not skips.
        within: With dates, one or more columns whose changes are such breaks.
        max_skips: The most periods that one length can hide.
    """

    process: ClassVar[str]

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        subject = columns.need(PERSON, "the subject")
        length = columns.take("length|days", columns.numeric())
        if length is None and (start := columns.take("start|date|began|onset")):
            cycle = columns.take("cycle", columns.numeric())
            return {"subject": subject, "start": start, "cycle": cycle}
        length = length or columns.need("", "the length", columns.numeric())
        return {"subject": subject, "length": length}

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
        """Simulate lengths in whole days, with the truth behind them.

        Args:
            people: How many people.
            cycles: Their mean number of recorded lengths, or each person's.
            process: "skiptrack", "poisson", or a "mixture" that neither model describes. By
                default, this model's.
            skip_prob: The probabilities of no skip, one skip and so on. "poisson" ignores them.
            mean_coef: Coefficients of log length, by name. Those not given are drawn.
            regularity_coef: The same for log precision.
            seed: That of the simulation.

        Example:
            table, truth = jb.SkipTrack(mean="~ age").simulate(300, mean_coef={"age": 0.02})
        """
        process, given = process or self.process, (mean_coef or {}, regularity_coef or {})
        return simulation.simulate(self, people, cycles, process, skip_prob, given, seed)


@dataclass(frozen=True, kw_only=True)
class SkipTrack(SkipTrackSpec, CycleModel[SkipTrackFit]):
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

    Example:
        fit = jb.SkipTrack(mean="~ age + stress", regularity="~ age").fit("cycles.csv", seed=1)
        fit.coefficients()
    """

    fit_type: ClassVar = SkipTrackFit
    process: ClassVar = "skiptrack"

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.skiptrack_problem(self, table, settings)


@dataclass(frozen=True, kw_only=True)
class PoissonSkipTrack(PoissonSpec, CycleModel[PoissonFit]):
    """Poisson cycle lengths, with a rate and a propensity to skip for each person.

    Attributes:
        hyperparameters: (κ, g, a, b): rates are Gamma(κ, g) and propensities Beta(a, b). By
            default they are estimated by maximum marginal likelihood.
        penalty_sd: The sd of a normal penalty on the logs of κ, a and b in that estimate, which
            keeps a few people from seeming all alike. 1000 gives the study's plain estimate.

    Example:
        fit = jb.PoissonSkipTrack(start="began").fit("periods.csv", seed=1)
        fit.subjects()
    """

    fit_type: ClassVar = PoissonFit
    process: ClassVar = "poisson"

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.poisson_problem(self, table, settings)
