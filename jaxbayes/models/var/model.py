"""The hierarchical vector autoregression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes.data.choosing import follows_schedule
from jaxbayes.data.names import PERSON
from jaxbayes.data.suggesting import Columns
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError
from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.var import backtesting, data, problem, simulation
from jaxbayes.models.var.fit import VarFit
from jaxbayes.models.var.spec import Rival, VarSpec
from jaxbayes.run.settings import SettingKeywords, Settings, shows_settings

# How the columns that place an entry in time are named, from the coarsest to the finest.
CLOCKS = "period|wave|burst|phase", "week", "date|day", "beep|prompt|occasion|entry|time"


@dataclass(frozen=True, kw_only=True)
class HierarchicalVAR(VarSpec, Model[VarFit]):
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

    Example:
        model = jb.HierarchicalVAR(series=["mood", "stress"], time="day")
        fit = model.fit("diaries.csv", seed=1)
    """

    fit_type: ClassVar = VarFit

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        subject = columns.need(PERSON, "the subject")
        clocks = (columns.take(f"^({name})([\\W_].*)?$") for name in CLOCKS)
        *within, time = [*filter(None, clocks)] or [columns.need("", "the time")]
        table, measures = columns.table, columns.measures()
        schedule = table[subject], [table[name] for name in (*within, time)]
        series = [name for name in measures if not follows_schedule(table[name], *schedule)]
        return {"subject": subject, "time": time, "within": within or None, "series": series}

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        if self.series:
            return self, []
        series, notes = data.default_series(self, table)
        return replace(self, series=series), notes

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)

    @shows_settings
    def backtest(
        self,
        table: TableLike,
        holdout: int = 5,
        rivals: Mapping[str, Rival] | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> pd.DataFrame:
        """Fit without each person's last entries, and score the forecasts of those.

        The result has MSE, 95% coverage and interval width by series and horizon, and "all" of
        each. Beside it stands the MSE of a least-squares VAR for each person.

        Args:
            table: The diaries.
            holdout: How many entries of each person to hold out.
            rivals: Further methods to compare with, by name. Each is a function from one
                person's lagged values and targets to (1, lagged) × series coefficients.
            settings: Those of `fit`.

        Example:
            model.backtest(table, holdout=5, seed=1).loc["all", "all"]
        """
        model, table = self._with_table(table)
        rivals = {"least_squares": backtesting.least_squares, **(rivals or {})}
        fit, cells = model._forecast_held_out(table, holdout, rivals, settings)
        scores = backtesting.scores(cells, rivals)
        scores.attrs = {"converged": fit.converged}
        return scores

    @shows_settings
    def choose_lags(
        self,
        table: TableLike,
        lags: Iterable[int] = (1, 2, 3),
        holdout: int = 5,
        **settings: Unpack[SettingKeywords],
    ) -> pd.DataFrame:
        """Compare orders by AIC and by forecasts of held-out entries, each on the same entries.

        Args:
            table: The diaries.
            lags: The orders to fit.
            holdout: As for `backtest`.
            settings: Those of `fit`.

        Example:
            model.choose_lags(table, lags=(1, 2), seed=1).forecast_score.idxmin()
        """
        model, table = self._with_table(table)
        models, rows = {order: replace(model, lags=order) for order in lags}, {}
        if not models:
            raise InputError("lags must list at least one order.")
        for order, model in models.items():
            fit, cells = model._forecast_held_out(table, holdout, {}, settings)
            figures = fit.aic(max(models)) | backtesting.overall_scores(cells)
            rows[order] = figures | {"converged": fit.converged}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("lags")

    def simulate(
        self,
        people: int = 25,
        length: int | Sequence[int] = 26,
        series: int = 3,
        *,
        coef: ArrayLike | None = None,
        coef_sd: float | None = None,
        missing: float = 0.0,
        runs: int = 1,
        seed: int = 0,
    ) -> Simulation:
        """Simulate stationary diaries. The truth is on the table's own scale.

        Args:
            people: How many keep a diary.
            length: The entries in a run: one number, or one for each person.
            series: How many there are, unless the model or `coef` says.
            coef: Lag × to × from. By default 0.3 on the first diagonal, and a few cross effects.
            coef_sd: The sd of each effect between people. By default 0.1, or less for many.
            missing: The share of the entries that are empty.
            runs: How many each person has. Several need a model with `within`.
            seed: That of the table.

        Example:
            table, truth = jb.HierarchicalVAR().simulate(people=40, length=50, missing=0.2)
        """
        return simulation.simulate(self, people, length, series, coef, coef_sd, missing, runs, seed)

    def _with_table(self, data: TableLike) -> tuple[Self, pd.DataFrame]:
        table = self.read(data)
        model = self.with_defaults(table)[0]
        return model, model.read_new(table)

    def _forecast_held_out(
        self,
        table: pd.DataFrame,
        holdout: int,
        rivals: Mapping[str, Rival],
        settings: SettingKeywords,
    ) -> tuple[VarFit, pd.DataFrame]:
        split = backtesting.hold_out(self, table, holdout)
        fit = self.fit(split.training, **settings)
        history = fit.history(split.training, int(split.horizon.max()))
        return fit, backtesting.forecasts(split, history, fit.arrays, rivals)
