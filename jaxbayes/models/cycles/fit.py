"""What a fitted model of cycles tells."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.cycles import forecasts, prediction, replication, report
from jaxbayes.models.cycles.data import Records, read_records
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.checking import Replicated
from jaxbayes.results.intervals import describe_signed, exponentiated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A posterior whose mean is nearer its bound than this many sds is shaped by the bound.
CLEARANCE = 2


class CycleFit(Fit):
    """What both models of cycles give. Intervals are 95% HDIs."""

    title = "Menstrual cycles and skipped periods"
    table_names = "cycles", "subjects", "coefficients", "skips"

    def cycles(self) -> pd.DataFrame:
        """Give each input row's chance of hiding a period, its likeliest count, and that one's.

        With the fitted rows at hand, also its length, and that over the count. Rows without a
        usable length get NaN.
        """
        table = self.idata["cycles"].to_dataset().to_pandas().astype(float)
        people = pd.Series(self.subjects().index).reindex(table.pop("person"))
        table.insert(0, "subject", people.to_numpy())
        if self.data is None:
            return table.rename_axis(None)
        table.insert(1, "length", self.records.length)
        return table.assign(corrected_length=table.length / table["count"]).set_axis(
            self.data.index
        )

    def subjects(self) -> pd.DataFrame:
        """Give each person's typical true length and its variability (an sd), in days."""
        return self.idata["subjects"].to_dataset().to_pandas()

    def predict(
        self, table: tables.TableLike, days_elapsed: Any = 0, prob: float = 0.95
    ) -> pd.DataFrame:
        """Predict each person's next recorded and next true length from their history in `table`.

        They need not have been fitted. `days_elapsed` counts the days since the last period that
        passed with none logged: one number, one for each subject by label, or a column's name.
        `p_missed` is the chance that a period came in those days, and `p_skip` that the next
        recorded length hides one. Intervals are central.
        """
        return prediction.summarise(self, self.model.read_new(table), days_elapsed, prob)

    def next_cycle(self, table: tables.TableLike, days_elapsed: Any = 0) -> pd.DataFrame:
        """Give the distributions behind `predict`: each day's probability, by subject."""
        return prediction.by_day(self, self.model.read_new(table), days_elapsed)

    def plot_lengths(self) -> "Figure":
        """Draw a histogram of the recorded lengths, by the number of cycles that they span."""
        from jaxbayes.models.cycles import plots

        return plots.lengths(self)

    def plot_subjects(self) -> "Figure":
        """Draw each person's variability against their typical length."""
        from jaxbayes.models.cycles import plots

        return plots.subjects(self)

    def plot_history(self, subject: Any = None) -> "Figure":
        """Draw one person's lengths in order. By default, those of someone with several skips."""
        from jaxbayes.models.cycles import plots

        return plots.history(self, subject)

    def overview(self, among: Sequence[Fit]) -> dict[str, Any]:
        middle = self.subjects()[["length", "variability"]].median().add_prefix("median_")
        return {"total_skips": self.draws("total_skips").mean(dtype=float), **middle}

    def exhibits(self) -> list[Table | Plot]:
        return report.exhibits(self)

    def findings(self) -> list[str]:
        return report.findings(self)

    @abstractmethod
    def forecaster(self, table: pd.DataFrame, records: Records) -> forecasts.Forecaster:
        """Learn about the people of a table, in order to predict their next cycles."""

    @cached_property
    def records(self) -> Records:
        """The fitted rows' people and lengths."""
        return read_records(self.model, self.require_data("Showing the lengths"))


class SkipTrackFit(CycleFit):
    """A fitted `SkipTrack`."""

    @cached_property
    def designs(self) -> list[Design]:
        """The designs of the mean and of regularity."""
        return [Design(**fields) for fields in self.facts["designs"]]

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give both sets of coefficients in the user's units, and slopes as per cent change.

        That is the change in typical length for the mean, and in precision for regularity.
        """
        parts = {}
        for part, design in zip(("mean", "regularity"), self.designs, strict=True):
            table = describe_signed(self.draws(f"{part}_coef"), prob)
            percent = 100 * (exponentiated(table.iloc[1:]) - 1)
            percent.columns = ["percent", "percent_low", "percent_high"]
            parts[part] = table.join(percent).set_axis(design.names)
        return pd.concat(parts, names=["part", "term"])

    def objections(self) -> list[str]:
        unskipped, bound = self.draws("skip_prob")[:, 0], self.model.least_unskipped
        return super().objections() + [
            f"the share of lengths without a skip presses on its lower bound of {bound:g}, so the "
            f"data do not settle how long one cycle is. There may be too few cycles. If most "
            f"periods really went unlogged, lower least_unskipped."
        ] * bool(bound and unskipped.mean() - bound < CLEARANCE * unskipped.std())

    def exhibits(self) -> list[Table | Plot]:
        return [*report.coefficient_exhibits(self), *super().exhibits()]

    def findings(self) -> list[str]:
        return [*super().findings(), *report.coefficient_findings(self)]

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        return replication.replicate(self, replication.lognormal(self, table, prior, seed), seed)

    def methods(self) -> str:
        return report.skiptrack_methods(self)

    def forecaster(self, table: pd.DataFrame, records: Records) -> forecasts.Forecaster:
        return forecasts.lognormal(self, table, records)


class PoissonFit(CycleFit):
    """A fitted `PoissonSkipTrack`. `subjects()` also gives each person's propensity to skip."""

    @property
    def hyperparameters(self) -> dict[str, float]:
        """κ and g of the rates' gamma prior, and a and b of the propensities' beta prior."""
        return dict(zip(("kappa", "g", "a", "b"), self.facts["hyperparameters"], strict=True))

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        return replication.replicate(self, replication.poisson(self), seed)

    def methods(self) -> str:
        return report.poisson_methods(self)

    def forecaster(self, table: pd.DataFrame, records: Records) -> forecasts.Forecaster:
        return forecasts.poisson(self, records)
