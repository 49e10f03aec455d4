"""The model of survival in intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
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
    require_known,
)
from jaxbayes.formulas import Design, Predictors, covariate_text
from jaxbayes.formulas.priors import Priors, checked_priors, find_coordinates
from jaxbayes.model import Model, Problem, Simulation
from jaxbayes.models.survival import data, features, simulation
from jaxbayes.models.survival.fit import SurvivalFit
from jaxbayes.run.job import Job
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes.starter import PERSON, Columns
from jaxbayes.variables import Variable
from jaxbayes_kernels import Kernel
from jaxbayes_kernels import survival as kernels

NUMPYRO = "discrete-hmc-gibbs"
CENSORING = "fraction", "end", "start"
EXPECTED_FEATURES = 10


@dataclass(frozen=True, kw_only=True)
class DiscreteSurvival(Model[SurvivalFit]):
    """A cloglog continuation ratio model, with a Bayesian lasso and inclusion indicators.

    Attributes:
        time, event: The columns of follow-up time, and of whether it ended in the event.
        event_value: The value that is the event, unless it is 1, true or yes.
        id: The column that names the patients.
        cuts: The ends of the intervals. Without them, times are interval numbers from 1.
        features: The columns to select among. By default, every other numeric one.
        adjust: A formula of covariates that are always in, such as "~ age + C(stage)".
        inclusion: Each feature's prior probability. By default it is learned, expecting ten.
        censoring: How much of their last interval the censored survived: the observed
            "fraction" (the default with `cuts`), all to its "end" (without), or none ("start").
        ordered_baseline: Forces the baseline hazard to rise, as the source study does.
        drop_near_constant, max_correlation, top_variance: Screen the features first.
        baseline_sd: The prior sd of each interval's log cumulative hazard.
        penalty_prior: The shape and rate of the gamma prior on λ.
        adjust_priors: By term, the (mean, sd) of a normal prior in the user's units.
    """

    samplers: ClassVar = "tuned", NUMPYRO
    fit_type: ClassVar = SurvivalFit
    further_tables: ClassVar = ("features",)

    time: str = "time"
    event: str = "event"
    event_value: Any = None
    id: str | None = None
    cuts: Sequence[float] | None = None
    features: Sequence[str] | None = field(default=None, repr=False)
    adjust: str | None = None
    inclusion: float | None = None
    censoring: str | None = None
    ordered_baseline: bool = False
    drop_near_constant: bool = False
    max_correlation: float | None = None
    top_variance: int | None = None
    baseline_sd: float = math.sqrt(10)
    penalty_prior: Sequence[float] = (0.1, 0.1)
    adjust_priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.cuts is not None:
            self._set(cuts=_checked_cuts(self.cuts))
        censoring = self.censoring or ("end" if self.cuts is None else "fraction")
        if require_known(censoring, CENSORING, "censoring") == "fraction" and self.cuts is None:
            raise InputError('censoring="fraction" needs `cuts`, and times within their intervals.')
        for name in ("inclusion", "max_correlation"):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), 0, 1)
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
        column_names("The model", self.used_columns())

    @property
    def numpyro_model(self) -> Callable[[Any], None]:
        """The model as a NumPyro function of `numpyro_data(table)`."""
        from jaxbayes_kernels.survival.numpyro_model import survival_model

        return survival_model(self.ordered_baseline)

    @property
    def numpyro_start(self) -> Callable[[Any, Any], dict[str, Any]]:
        """A function of a key and the data that gives each site a starting value."""
        from jaxbayes_kernels.survival.numpyro_model import survival_start

        return survival_start(self.ordered_baseline)

    def numpyro_data(self, table: tables.TableLike) -> Any:
        """Check a table and turn it into the argument of `numpyro_model`."""
        return self.prepare(self.read(table)).job.data

    @property
    def adjust_text(self) -> str:
        """The right-hand side of `adjust`."""
        return covariate_text("adjust", self.adjust or "1")

    def covariates(self) -> list[str]:
        """Name the columns that `adjust` reads."""
        return list(Predictors.parse(self.adjust_text).columns.values())

    def used_columns(self) -> list[str]:
        own = [*filter(None, [self.id]), self.time, self.event]
        return [*own, *self.covariates(), *(self.features or ())]

    def measured_columns(self) -> list[str]:
        return [*self.covariates(), *(self.features or ())]

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        patient = columns.take(f"^({PERSON})")
        time = columns.need("time|days|months|years|follow", "the time", columns.numeric())
        event = columns.take("event|status|died|dea(d|th)") or columns.need(
            "", "the event", columns.binary()
        )
        return {
            "id": patient,
            "time": time,
            "event": event,
            "cuts": data.even_cuts(tables.numbers(columns.table[time])),
        }

    def fingerprint(self, table: pd.DataFrame) -> str:
        clinical = tables.fingerprint_columns(table, [self.time, self.event, *self.covariates()])
        return tables.fingerprint([tables.matrix(table, self.features or ()).ravel()], clinical)

    def join(self, table: tables.TableLike, second: Any) -> pd.DataFrame:
        """Put a second table or an array of features beside the patients' rows."""
        return features.join(self.read(table), second, self.id)[0]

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
        return [1, max(1, size / EXPECTED_FEATURES)] if self.inclusion is None else [self.inclusion]

    def prepare(self, table: pd.DataFrame, settings: Settings = DEFAULTS) -> Problem:
        if self.id is not None:
            tables.column(table, self.id)
        follow_up = data.read_follow_up(self, table)
        model, ignored = self, list[str]()
        if self.features is None:
            names, ignored = features.default_names(table, self.used_columns())
            model = replace(self, features=names)
        survived, struck = data.exposure(self, follow_up)
        if not struck.any():
            raise InputError(f"No patient has the event{' before the last cut' * bool(self.cuts)}.")
        chosen = features.read_features(model, table, follow_up.kept)
        design, matrix = Design.fit(self.adjust_text, table, follow_up.kept)
        adjustment, aliased = self._adjustment(design, matrix)
        size = len(chosen.names)
        given = self.baseline_sd, self.penalty_prior, self.inclusion_prior(size)
        priors = kernels.Priors._make(np.array(each, float) for each in given)
        arrays: Any = chosen.standard, adjustment, survived, struck, priors

        variables = {"baseline": Variable(("interval",)), "log_lik": Variable()}
        if len(design.names) > 1:
            variables["adjust_coef"] = Variable(("adjust_term",))
        if size:
            variables |= {
                "penalty": Variable(),
                "model_size": Variable(),
                **({"inclusion_rate": Variable()} if self.inclusion is None else {}),
                "coef": Variable(("feature",), gate="included"),
                "included": Variable(("feature",), indicator=True),
            }
        coords = {
            "interval": range(1, len(struck) + 1),
            "adjust_term": design.names[1:],
            "feature": chosen.names,
        }
        late = int(follow_up.event.sum() - struck.sum())
        notes = [
            f"{len(matrix):,} patients with {struck.sum():,.0f} events in {len(struck)} intervals "
            f"were analysed, with {size:,} features to select among.",
            *[f"{late:,} more events came after the last cut, and count as survival to it."]
            * bool(late),
        ]
        kernel = self._sampler(size, variables, settings)
        return Problem(
            model=model,
            job=Job(kernel, kernels.SurvivalData(*arrays), variables, coords),
            fingerprint=model.fingerprint(table),
            notes=notes + ignored + chosen.notes,
            cautions=follow_up.cautions + chosen.cautions + aliased,
            facts={
                "design": design.fields(),
                "adjust_means": matrix.mean(0)[1:].tolist(),
                "feature_means": chosen.mean.tolist(),
                "feature_sds": chosen.sd.tolist(),
            },
        )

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

    def _adjustment(
        self, design: Design, matrix: tables.Values
    ) -> tuple[kernels.Adjustment, list[str]]:
        centred = (matrix - matrix.mean(0))[:, 1:]
        arrays: Any = centred.T, np.zeros(0), np.zeros(0), np.zeros((0, 0))
        if not centred.size:
            return kernels.Adjustment(*arrays), []
        slopes = replace(design, names=design.names[1:], terms=design.terms[1:])
        found = find_coordinates(slopes, centred, np.ones(len(matrix)), None, self.adjust_priors)
        arrays = (centred @ found.to_coef).T, found.prior_mean, found.prior_sd, found.to_coef
        return kernels.Adjustment(*arrays), found.cautions

    def _sampler(self, size: int, variables: dict[str, Variable], settings: Settings) -> Kernel:
        if settings.sampler != NUMPYRO:
            expected = size * self.inclusion if self.inclusion else 2 * EXPECTED_FEATURES
            return kernels.survival_kernel(kernels.room_for(expected, size), self.ordered_baseline)
        from jaxbayes_kernels.numpyro_samplers import Sites, numpyro_kernel

        return numpyro_kernel(
            self.numpyro_model,
            Sites(tuple(variables)),
            discrete=size > 0,
            warmup=settings.warmup,
            start=self.numpyro_start,
        )


def _checked_cuts(cuts: Any) -> tuple[float, ...]:
    if np.ndim(cuts) != 1 or not 0 < len(cuts) <= data.MOST_INTERVALS:
        raise InputError(f"cuts must list from 1 to {data.MOST_INTERVALS} times, not {cuts!r}.")
    for cut in cuts:
        require_between("Each of cuts", cut, 0, math.inf)
    if any(later <= earlier for earlier, later in pairwise(cuts)):
        raise InputError(f"cuts must rise, and {list(cuts)} do not.")
    return tuple(map(float, cuts))
