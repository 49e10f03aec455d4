"""What a fitted VAR tells."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import TableLike, Values
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.var import assessment, effects, prediction, replication, report
from jaxbayes.results.intervals import describe, excludes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NETWORKS = {"temporal": "coef", "contemporaneous": "noise_cov", "between": "mean_cov"}


class VarFit(Fit):
    """A fitted `HierarchicalVAR`. Effects are on the modelled scale, and intervals 95% HDIs."""

    title = "Lagged effects in diaries"
    table_names = (
        "effects",
        "contemporaneous",
        "between",
        "subject_effects",
        "subjects",
        "coefficients",
    )
    exhibits, findings, methods = report.exhibits, report.findings, report.methods
    replicate = replication.replicate

    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each of the population's lagged effects, and its `spread` (sd) between people."""
        coef = self.draws("coef")
        table = effects.summarised(coef, prob, self.effect_axes)
        table.insert(3, "mode", effects.modes(coef).ravel())
        spread, _, low, high = (
            describe(self.draws("coef_sd").reshape(len(coef), -1), prob).to_numpy().T
        )
        return table.assign(spread=spread, spread_low=low, spread_high=high)

    def subject_effects(self, subject: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Give everyone's own lagged effects, or one person's."""
        draws, labels = self.subject_draws("subject_coef"), self.subject_labels
        if subject is not None:
            at = tables.locate(subject, labels, "subject")
            draws, labels = draws[:, at], [labels[at]]
        return effects.summarised(draws, prob, {"subject": labels, **self.effect_axes})

    def subjects(self) -> pd.DataFrame:
        """Give each person's number of entries, and the share of stationary draws."""
        return self._subjects.copy()

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the effect of one unit of each covariate on each series."""
        axes = {"series": self.series, "term": self.design.names[1:]}
        return effects.summarised(
            self.draws("covariate_coef") if axes["term"] else np.zeros((2, 0)), prob, axes
        )

    def network(
        self, kind: str = "temporal", subject: Any = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """List the links of the "temporal", "contemporaneous" or "between" network.

        The first are lagged effects, of the population or of one `subject`. The others are partial
        correlations: of the noise, and of people's means.
        """
        variable = NETWORKS[require_known(kind, NETWORKS, "network")]
        if kind == "temporal":
            return self.effects(prob) if subject is None else self.subject_effects(subject, prob)
        if subject is not None:
            raise InputError("Only the temporal network differs between people.")
        if variable not in self.variables:
            raise InputError("The between-person network needs subject_means=True.")
        return effects.partial_correlations(self, variable, prob)

    def compare_groups(self, by: Any, prob: float = 0.95) -> pd.DataFrame:
        """Give each group's average effects less the first group's, among the people fitted.

        `by` is a column or a mapping from subjects. A measure such as age gives slopes per unit.
        People are shrunk to one population, so differences err towards zero.
        """
        return effects.compare_groups(self, by, prob)

    def predict(self, table: TableLike, steps: int = 1, prob: float = 0.95) -> pd.DataFrame:
        """Forecast `steps` entries past each person's last observed one, on the original scale.

        People who were fitted keep their own effects and means; others' are inferred from their
        history in `table`. Intervals are central.
        """
        return prediction.predict(self, self.model.read_new(table), steps, prob)

    def backtest(self, table: TableLike = None, holdout: int = 5, **settings: Any) -> pd.DataFrame:
        """Run `HierarchicalVAR.backtest`, which fits again; by default on the fitted table."""
        table = self.require_data("A backtest") if table is None else table
        return self.model.backtest(table, holdout, **{"seed": self.run.seed} | settings)

    def plot_network(self, kind: str = "temporal", subject: Any = None) -> "Figure":
        """Draw the links whose intervals exclude zero; for one person, all large ones."""
        from jaxbayes.models.var import plots

        return plots.network(self, self.network(kind, subject), directed=kind == "temporal")

    def plot_effects(self) -> "Figure":
        """Draw the population's effects as a heat map."""
        from jaxbayes.models.var import plots

        return plots.matrix(self, "coef", "Effect")

    def plot_spread(self) -> "Figure":
        """Draw how much each effect differs between people, as a heat map."""
        from jaxbayes.models.var import plots

        return plots.matrix(self, "coef_sd", "Sd between people")

    def plot_forecast(
        self, subject: Any = None, steps: int = 5, table: TableLike = None
    ) -> "Figure":
        """Draw a fan chart of one person's next entries; by default, of the longest diary."""
        from jaxbayes.models.var import plots

        history = self.require_data("A fan chart") if table is None else self.model.read_new(table)
        return plots.forecast(self, history, subject, steps)

    def overview(self, among: Sequence[Fit]) -> dict[str, Any]:
        table = self.effects()
        return assessment.aic(self, max(fit.model.lags for fit in among)) | {
            "clear_effects": excludes(table).sum()
        }

    def subject_draws(self, name: str) -> Values:
        """Pool the thinned draws of `subject_coef`, `subject_mean`, or what was kept with them."""
        group = self.idata["subject_posterior"].dataset
        draws = group[require_known(name, map(str, group.data_vars), "variable")].to_numpy()
        return draws.reshape(-1, *draws.shape[2:])

    @property
    def series(self) -> list[str]:
        """Name the series."""
        return list(self.coords["to"])

    @property
    def effect_axes(self) -> dict[str, Any]:
        """Label the axes of `coef`."""
        return {axis: self.coords[axis] for axis in self.variables["coef"].dims}

    @cached_property
    def subject_labels(self) -> list[Any]:
        """Name the people who were fitted."""
        return self.idata["subjects"].indexes["subject"].tolist()

    @cached_property
    def design(self) -> Design:
        """The design of the covariates, with an intercept that the means stand in for."""
        return Design(**self.facts["design"])

    @cached_property
    def _subjects(self) -> pd.DataFrame:
        entries = self.idata["subjects"].dataset["entries"].to_series()
        return entries.to_frame().assign(stationary=effects.stationary_share(self))
