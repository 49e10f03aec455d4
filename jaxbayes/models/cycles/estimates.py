"""The numbers that a fitted model of cycles gives."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np
import pandas as pd

from jaxbayes.data.tables import TableLike
from jaxbayes.errors import require_between, warn_of
from jaxbayes.models.base import Fit
from jaxbayes.models.cycles import forecasts, prediction, replication
from jaxbayes.models.cycles.data import Records, read_records
from jaxbayes.models.cycles.forecasts import Forecaster, PopulationDraws
from jaxbayes.models.cycles.prediction import DaysElapsed, Tabulate
from jaxbayes.models.cycles.problem import PoissonFacts, SkipTrackFacts, SkipTrackProblem
from jaxbayes.models.cycles.spec import CycleSpec, PoissonSpec, SkipTrackSpec
from jaxbayes.results.checking import REPLICATES, Replicated
from jaxbayes.results.coefficients import coefficient_table
from jaxbayes.results.intervals import exponentiated

# A posterior whose mean is nearer its bound than this many sds is shaped by the bound.
CLEARANCE = 2
PERCENT = {"percent": "mean", "percent_low": "hdi_low", "percent_high": "hdi_high"}


class CycleEstimates(Fit):
    """What both models of cycles give. Intervals are 95% HDIs."""

    model: CycleSpec

    def cycles(self) -> pd.DataFrame:
        """Give each input row's chance of hiding a period, its likeliest count, and that one's.

        With the fitted rows at hand, also its length, and that over the count. Rows without a
        usable length get NaN.

        Example:
            fit.cycles().query("p_skip > 0.5")
        """
        table = self.idata["cycles"].to_dataset().to_pandas().astype(float)
        people = pd.Series(self.subjects().index).reindex(table.pop("person"))
        table.insert(0, "subject", people.to_numpy())
        if self.data is None:
            return table.rename_axis(None)
        table.insert(1, "length", self.records.length)
        table["corrected_length"] = table.length / table["count"]
        return table.set_axis(self.data.index)

    def subjects(self) -> pd.DataFrame:
        """Give each person's typical true length and its variability (an sd), in days."""
        return self.idata["subjects"].to_dataset().to_pandas()

    def predict(
        self, table: TableLike, days_elapsed: DaysElapsed = 0, prob: float = 0.95
    ) -> pd.DataFrame:
        """Predict each person's next recorded and next true length, from their history.

        `p_missed` is the chance that a period came in the days elapsed, and `p_skip` that the next
        recorded length hides one.

        Args:
            table: People's histories. They need not have been fitted.
            days_elapsed: The days since the last period that passed with none logged: one number,
                one for each subject by label, or a column's name.
            prob: The share within each interval, which is central.

        Example:
            fit.predict(history, days_elapsed=35)
        """
        require_between("prob", prob, 0, 1)
        return self._forecast(partial(prediction.summarise, prob), table, days_elapsed)

    def next_cycle(self, table: TableLike, days_elapsed: DaysElapsed = 0) -> pd.DataFrame:
        """Give the distributions behind `predict`: each day's probability, by subject.

        Args:
            table, days_elapsed: As for `predict`.

        Example:
            fit.next_cycle(history, days_elapsed=35)["true"].unstack(fill_value=0)
        """
        return self._forecast(prediction.by_day, table, days_elapsed)

    def overview(self, among: Sequence[Fit]) -> dict[str, object]:
        middle = self.subjects()[["length", "variability"]].median().add_prefix("median_")
        return {"total_skips": self.draws("total_skips").mean(dtype=float), **middle}

    @cached_property
    def records(self) -> Records:
        """The fitted rows' people and lengths."""
        return read_records(self.model, self.require_data("Showing the lengths"))

    @abstractmethod
    def _forecaster(self, table: pd.DataFrame, records: Records) -> Forecaster:
        """Learn about the people of a table, in order to predict their next cycles."""

    def _forecast(self, tabulate: Tabulate, data: TableLike, days: DaysElapsed) -> pd.DataFrame:
        table = self.model.read_new(data)
        records = read_records(self.model, table, everyone=True)
        warn_of(records.cautions)
        elapsed = prediction.read_elapsed(days, table, records)
        forecaster = self._forecaster(table, records)
        return prediction.in_batches(tabulate, elapsed, forecaster, self.model.max_skips)


class SkipTrackEstimates(CycleEstimates):
    """The numbers of a fitted `SkipTrack`."""

    model: SkipTrackSpec
    facts: SkipTrackFacts

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give both sets of coefficients in the user's units, and slopes as per cent change.

        That is the change in typical length for the mean, and in precision for regularity.

        Args:
            prob: The share of the posterior within each interval.

        Example:
            fit.coefficients().loc["mean", "percent"]
        """
        parts = {}
        for part, design in zip(("mean", "regularity"), self.facts.designs, strict=True):
            table = parts[part] = coefficient_table(self.draws(f"{part}_coef"), design.names, prob)
            table[list(PERCENT)] = 100 * (exponentiated(table).to_numpy() - 1)
            table.iloc[0, -len(PERCENT) :] = np.nan
        return pd.concat(parts, names=["part", "term"])

    def objections(self) -> list[str]:
        unskipped, bound = self.draws("skip_prob")[:, 0], self.model.least_unskipped
        found = super().objections()
        if bound and unskipped.mean() - bound < CLEARANCE * unskipped.std():
            found.append(
                f"the share of lengths without a skip presses on its lower bound of {bound:g}, so "
                f"the data do not settle how long one cycle is. There may be too few cycles. If "
                f"most periods really went unlogged, lower least_unskipped."
            )
        return found

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        designs, usable = self.facts.designs, self.records.usable
        matrices = [each.rows(table, usable) for each in designs]
        population = self._population(REPLICATES)
        if prior:
            problem = cast(SkipTrackProblem, self.model.numpyro_problem(table))
            population = replication.prior_draws(problem, designs, seed)
        lengths = replication.lognormal(matrices, usable, population)
        return replication.replicate(self.records, lengths, seed)

    def _forecaster(self, table: pd.DataFrame, records: Records) -> Forecaster:
        population = self._population(forecasts.draw_count(records))
        priors, people = self.model.kernel_priors, self.idata["subjects"].sizes["subject"]
        return forecasts.lognormal(table, records, self.facts, priors, population, people)

    def _population(self, count: int) -> PopulationDraws:
        chosen = np.resize(self.spread_draws(count), count)
        return PopulationDraws._make(self.draws(name)[chosen] for name in PopulationDraws._fields)


class PoissonEstimates(CycleEstimates):
    """The numbers of a fitted `PoissonSkipTrack`."""

    model: PoissonSpec
    facts: PoissonFacts

    @property
    def hyperparameters(self) -> dict[str, float]:
        """κ and g of the rates' gamma prior, and a and b of the propensities' beta prior."""
        return dict(zip(("kappa", "g", "a", "b"), self.facts.hyperparameters, strict=True))

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        lengths = replication.poisson(self.facts.hyperparameters, self.model.counts)
        return replication.replicate(self.records, lengths, seed)

    def _forecaster(self, table: pd.DataFrame, records: Records) -> Forecaster:
        return forecasts.poisson(records, self.facts, self.model.counts)
