"""What a fitted model of survival tells."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import TableLike, Values
from jaxbayes.errors import InputError, require_between
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.survival import assessment, prediction, replication, report, selection
from jaxbayes.models.survival.data import FollowUp, read_follow_up
from jaxbayes.results.intervals import describe
from jaxbayes.results.loo import Loo

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LISTED = 1000


class SurvivalFit(Fit):
    """A fitted `DiscreteSurvival`. Effects of features are per sd, and intervals 95% HDIs.

    Methods that take a table of patients take their `features` apart too, as `fit` does.
    """

    title = "Survival and feature selection"
    table_names = "features", "selected", "selection_rules", "coefficients", "baseline"
    has_loo = True
    exhibits, findings, methods = report.exhibits, report.findings, report.methods
    replicate = replication.replicate

    def features(self, prob: float = 0.95, epsilon: float = selection.EPSILON) -> pd.DataFrame:
        """Give each feature's inclusion probability, coefficient and hazard ratio, in their order.

        The Bayes factors are for being included, for |β| > `epsilon`, and for the coefficient
        γβ exceeding that. Where an indicator never switched, `bound` is set and they are bounds.
        """
        if (prob, epsilon) == (0.95, selection.EPSILON):
            return self._evidence.copy()
        return selection.evidence(self, prob, epsilon)

    def select(self, rule: str = "probability", threshold: float | None = None) -> pd.DataFrame:
        """List the features that a rule selects, the likeliest first.

        The rules are "probability" (above 0.5), "fdr" (an expected false share of at most 0.1),
        "bayes_factor", "bayes_factor_beta" and "bayes_factor_coef" (above 5), and "interval" (the
        95% one excludes zero). `expected_fdr` is that of the list down to each row, and in
        `attrs` that of the whole list.
        """
        return selection.select(self, rule, threshold)

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the coefficients of `adjust` in their own units, with their hazard ratios."""
        names = self.design.names[1:]
        draws = self.draws("adjust_coef") if names else np.zeros((2, 0))
        return selection.with_ratios(describe(draws, prob).set_axis(pd.Index(names, name="term")))

    def baseline(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the chance of the event in each interval, for an average patient still at risk."""
        table = describe(-np.expm1(-np.exp(self.draws("baseline"))), prob)
        table.insert(0, "time", self.interval_ends)
        return table.set_axis(pd.Index(self.coords["interval"], name="interval"))

    def predict(self, table: TableLike, features: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Give each patient's hazard in each interval and survival to its end (`time`), with bands.

        `risk` is the log of their hazard over an average patient's.
        """
        require_between("prob", prob, 0, 1)
        patients = self._patients(table, features, [self.model.time, self.model.event])
        return prediction.predict(self, patients, prob)

    def concordance(self, table: TableLike, features: Any = None) -> float:
        """Give Harrell's index of the predicted risks: 0.5 is chance and 1 is perfect."""
        follow_up, risk, _ = self.against_outcomes(table, features)
        return assessment.concordance(follow_up.time, follow_up.event, risk)

    def brier(self, table: TableLike, features: Any = None) -> pd.Series:
        """Give the Brier score at each interval's end. It is NaN beyond everyone's follow-up."""
        follow_up, _, survival = self.against_outcomes(table, features)
        ends = self.interval_ends
        scores = assessment.brier(
            follow_up.time, follow_up.event, survival, ends, not self.model.cuts
        )
        return pd.Series(scores, pd.Index(ends, name="time"), name="brier")

    def loo(self) -> Loo:
        return self._loo

    def overview(self, among: Sequence[Fit]) -> dict[str, Any]:
        chosen = self.select()
        return {
            "model_size": self._evidence.inclusion.sum(),
            "selected": len(chosen),
            "expected_fdr": chosen.attrs["expected_fdr"],
        }

    def plot_inclusion(self) -> "Figure":
        """Draw every feature's inclusion probability, and name the highest."""
        from jaxbayes.models.survival import plots

        return plots.inclusion(self)

    def plot_forest(self) -> "Figure":
        """Draw the hazard ratios of the covariates and of the likeliest features."""
        from jaxbayes.models.survival import plots

        return plots.hazard_ratios(self)

    def plot_survival(
        self, table: TableLike = None, features: Any = None, groups: int = 3
    ) -> "Figure":
        """Draw predicted survival over Kaplan-Meier curves, by group of risk."""
        from jaxbayes.models.survival import plots

        patients = self.require_data("This plot") if table is None else table
        return plots.survival(self, *self.against_outcomes(patients, features), groups)

    def against_outcomes(self, table: TableLike, features: Any) -> tuple[FollowUp, Values, Values]:
        """Give patients' follow-up beside their predicted risks and survival."""
        patients = self._patients(table, features)
        follow_up = read_follow_up(self.model, patients)
        risk, survival = prediction.mean_survival(self, patients)
        if (lacking := np.isnan(risk) & follow_up.kept).any():
            raise InputError(
                f"A feature that the fit uses is missing in {tables.rows_named(lacking)}."
            )
        return follow_up, risk[follow_up.kept], survival[follow_up.kept]

    @cached_property
    def design(self) -> Design:
        """The design of `adjust`, with an intercept that the baseline stands in for."""
        return Design(**self.facts["design"])

    @cached_property
    def interval_ends(self) -> Values:
        """The time at which each interval ends."""
        return np.array(self.model.cuts or self.coords["interval"], float)

    @cached_property
    def sparse_coef(self) -> Any:
        """The features' coefficients as a sparse draw × feature array."""
        if "feature" not in self.coords:
            return sparse.csr_array((self.run.chains * self.run.draws, 0))
        coef = self.draws("coef")
        cells = np.divmod(np.flatnonzero(self.draws("included") != 0), coef.shape[1])
        return sparse.csr_array((coef[cells].astype(float), cells), coef.shape)

    @cached_property
    def _evidence(self) -> pd.DataFrame:
        return selection.evidence(self, 0.95, selection.EPSILON)

    @cached_property
    def _loo(self) -> Loo:
        return prediction.leave_one_out(self, self.require_data("LOO"))

    def _listed(self, name: str) -> NDArray[np.intp]:
        if self.variables[name].dims != ("feature",):
            return super()._listed(name)
        return np.sort(
            np.argsort(-self._evidence.inclusion.to_numpy(), kind="stable")[:MOST_LISTED]
        )

    def _patients(
        self, table: TableLike, features: Any, unused: Sequence[str] = ()
    ) -> pd.DataFrame:
        joined = table if features is None else self.model.join(table, features)
        return self.model.read_new(joined, unused)
