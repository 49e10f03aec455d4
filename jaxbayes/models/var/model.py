"""The hierarchical vector autoregression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.choosing import follows_schedule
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
    require_known,
)
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.numpyro_backend import NUTS, Definition, NumPyroBacked
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.var import assessment, data, problem, simulation
from jaxbayes.models.var.fit import VarFit
from jaxbayes.run.settings import Settings
from jaxbayes_kernels.var import Priors

MOST_EFFECTS = 2500


@dataclass(frozen=True, kw_only=True)
class HierarchicalVAR(NumPyroBacked, Model[VarFit]):
    """Each person's own sparse VAR, about that of the population.

    The priors of the means are in units of each series' total sd, and all others in units of its sd
    within people. With neither `standardize` nor `subject_means`, they are in the table's units.

    Attributes:
        series: The columns of the diary. By default, every other one of measurements.
        subject, time: Whose entry a row is, and when: whole numbers or dates.
        within: One or more columns, such as the day, whose changes start a new run.
        covariates: A formula such as "~ weekend".
        standardize: True scales each series by its pooled mean and sd, "subject" by each
            person's, and False not at all.
        subject_means: Whether each person has means of their own, estimated in the model.
        log: True, or the series to take logs of, after adding `log_offset`.
        detrend: Whether to take a straight line out of each person's series.
        average_repeats: Whether to average entries with the same time, which are otherwise refused.
        lasso_prior, ridge_prior: The shape and rate of the gamma priors on λ₁² and λ₂.
        spread_prior: The degrees of freedom and scale of the half-t prior on `coef_sd`.
        noise_prior: For the noise's Wishart precision: the degrees of freedom beyond the number
            of series, and the scale.
        covariance_prior: The same for the inverse Wisharts of first entries and of the means. The
            latter's scale is learned for each series, and this is its prior mean.
        location_sd: The prior sd of the population's means, and the scale of the covariates' prior.
    """

    samplers: ClassVar = "tuned", NUTS
    fit_type: ClassVar = VarFit

    series: Sequence[str] | None = None
    subject: str = "subject"
    time: str = "time"
    within: str | Sequence[str] = ()
    lags: int = 1
    covariates: str | None = None
    standardize: bool | str = True
    subject_means: bool = True
    log: bool | Sequence[str] = False
    log_offset: float = 0.0
    detrend: bool = False
    average_repeats: bool = False
    lasso_prior: Sequence[float] = (0.0005, 0.0005)
    ridge_prior: Sequence[float] = (0.005, 0.005)
    spread_prior: Sequence[float] = (1.0, 0.1)
    noise_prior: Sequence[float] = (1.0, 1.0)
    covariance_prior: Sequence[float] = (2.0, 1.0)
    location_sd: float = 2.5

    def __post_init__(self) -> None:
        require_count("lags", self.lags, 1, 100)
        self._require_flags("subject_means", "detrend", "average_repeats")
        if not isinstance(self.standardize, bool) and self.standardize != "subject":
            raise InputError(
                f'standardize must be true, false or "subject", not {self.standardize!r}.'
            )
        require_between("log_offset", self.log_offset, -1e12, 1e12)
        require_between("location_sd", self.location_sd, 1e-6, 1e12)
        for name in ("lasso", "ridge", "spread", "noise", "covariance"):
            meaning = "a shape and a rate" if name in ("lasso", "ridge") else "df and a scale"
            given = getattr(self, field := f"{name}_prior")
            self._set(
                **{
                    field: number_pair(
                        field, given, meaning, -1 if name in ("noise", "covariance") else 0
                    )
                }
            )
        self._set(
            lags=int(self.lags),
            series=None if self.series is None else column_names("series", self.series),
            within=column_names("within", self.within),
            log=self.log if isinstance(self.log, bool) else column_names("log", self.log),
        )
        column_names("The model", [self.subject, self.time, *self.within, *(self.series or ())])
        column_names("The model", [*self._covariate_columns(), *(self.series or ())])
        if self.series is not None:
            if not 0 < len(self.series) ** 2 * self.lags <= MOST_EFFECTS:
                raise InputError(
                    f"There are {len(self.series):,} series, and series² × lags must be from 1 to "
                    f"{MOST_EFFECTS:,}. List those to model in `series`."
                )
            for name in () if isinstance(self.log, bool) else self.log:
                require_known(name, self.series, "series")

    def _definition(self) -> Definition:
        from jaxbayes_kernels.var.numpyro_model import var_model, var_start

        settings = self.lags, self.subject_means
        return Definition(var_model(*settings), var_start(*settings))

    @property
    def covariate_text(self) -> str:
        """The right-hand side of `covariates`."""
        return covariate_text("covariates", self.covariates or "1")

    @property
    def logged(self) -> tables.Flags:
        """Flag the series whose logs are modelled."""
        series = self.series or ()
        return (
            np.full(len(series), self.log)
            if isinstance(self.log, bool)
            else np.isin(series, self.log)
        )

    @property
    def scales_priors(self) -> bool:
        """Whether the priors follow the series' sds. The study's bare model has them as given."""
        return bool(self.standardize or self.subject_means)

    @property
    def kernel_priors(self) -> Priors:
        """The priors, with whole degrees of freedom."""
        beyond = np.array([len(self.series or ()), 0])
        pairs = self.lasso_prior, self.ridge_prior, self.spread_prior
        wisharts = beyond + self.noise_prior, beyond + self.covariance_prior
        return Priors(*(np.array(each, float) for each in (*pairs, *wisharts, self.location_sd)))

    def kinds(self) -> dict[str, Kind]:
        own = {self.subject: Kind.ID, self.time: Kind.DATE}
        own |= dict.fromkeys(self.within, Kind.PERIOD)
        # A day's number may also be a covariate, and is then read as one.
        return (
            own | formula_kinds(self.covariate_text) | dict.fromkeys(self.series or (), Kind.NUMBER)
        )

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        subject = columns.need(PERSON, "the subject")
        clocks = (
            columns.take(f"^({name})([\\W_].*)?$")
            for name in (
                "period|wave|burst|phase",
                "week",
                "date|day",
                "beep|prompt|occasion|entry|time",
            )
        )
        *within, time = [*filter(None, clocks)] or [columns.need("", "the time")]
        schedule = columns.table[subject], [columns.table[name] for name in (*within, time)]
        series = [
            name
            for name in columns.measures()
            if not follows_schedule(columns.table[name], *schedule)
        ]
        return {
            "subject": subject,
            "time": time,
            "within": within or None,
            "series": series,
        }

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        if self.series:
            return self, []
        series, notes = data.default_series(self, table)
        return replace(self, series=series), notes

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)

    def backtest(
        self,
        table: tables.TableLike,
        holdout: int = 5,
        rivals: Mapping[str, assessment.Rival] | None = None,
        **settings: Any,
    ) -> pd.DataFrame:
        """Fit without each person's last `holdout` entries, and score the forecasts of those.

        The result has MSE, 95% coverage and interval width by series and horizon, and "all" of
        each. Beside it stands the MSE of a least-squares VAR for each person, and of `rivals`: each
        a function from one person's sources and targets to (1, sources) × targets coefficients.
        """
        model, frame = self._with_table(table)
        return assessment.backtest(model, frame, holdout, rivals or {}, settings)

    def choose_lags(
        self,
        table: tables.TableLike,
        lags: Iterable[int] = (1, 2, 3),
        holdout: int = 5,
        **settings: Any,
    ) -> pd.DataFrame:
        """Compare orders by AIC and by forecasts of held-out entries, each on the same entries."""
        model, frame = self._with_table(table)
        models = {order: replace(model, lags=order) for order in lags}
        return assessment.choose_lags(models, frame, holdout, settings)

    def simulate(
        self,
        people: int = 25,
        length: int | Sequence[int] = 26,
        series: int = 3,
        *,
        coef: Any = None,
        coef_sd: float | None = None,
        missing: float = 0.0,
        runs: int = 1,
        seed: int = 0,
    ) -> Simulation:
        """Simulate stationary diaries of `runs` runs, of one `length` or of one for each person.

        `coef` is lag × to × from; by default 0.3 on the first diagonal, and a few cross effects.
        A share `missing` of the entries is empty. The truth is on the table's own scale.
        """
        return simulation.simulate(self, people, length, series, coef, coef_sd, missing, runs, seed)

    def _with_table(self, data: tables.TableLike) -> tuple[Self, pd.DataFrame]:
        table = self.read(data)
        model = self.with_defaults(table)[0]
        return model, model.read_new(table)

    def _covariate_columns(self) -> list[str]:
        return columns_of(self.covariate_text)
