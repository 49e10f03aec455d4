"""The numbers that a fitted model of survival gives."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxbayes.data.tables import Positions, TableLike, Values, rows_named
from jaxbayes.errors import InputError, require_between, require_known
from jaxbayes.models.base import Fit
from jaxbayes.models.survival import assessment, prediction, replication, selection
from jaxbayes.models.survival.data import read_follow_up
from jaxbayes.models.survival.features import FeatureTable, join
from jaxbayes.models.survival.problem import SurvivalFacts
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.results.checking import REPLICATES, Replicated
from jaxbayes.results.coefficients import coefficient_table
from jaxbayes.results.intervals import FIGURES, describe
from jaxbayes.results.loo import Loo

MOST_LISTED, MOST_DRAWS = 1000, 2000


class SurvivalEstimates(Fit):
    """The methods of `SurvivalFit` that give numbers."""

    has_loo = True

    model: SurvivalSpec
    facts: SurvivalFacts

    def features(self, prob: float = 0.95, epsilon: float = selection.EPSILON) -> pd.DataFrame:
        """Give each feature's inclusion probability, coefficient and hazard ratio, in their order.

        The Bayes factors are for being included, for |β| > `epsilon`, and for the coefficient
        γβ exceeding that. Where an indicator never switched, `bound` is set and they are bounds.

        Args:
            prob: The share of the posterior within each interval.
            epsilon: The largest effect per sd that is negligible.

        Example:
            fit.features().nlargest(10, "inclusion")
        """
        if (prob, epsilon) == (0.95, selection.EPSILON):
            return self._evidence.copy()
        return self._weigh(prob, epsilon)

    def select(self, rule: str = "probability", threshold: float | None = None) -> pd.DataFrame:
        """List the features that a rule selects, the likeliest first.

        `expected_fdr` is that of the list down to each row, and in `attrs` that of the whole list.

        Args:
            rule: "probability" (above 0.5), "fdr" (an expected false share of at most 0.1),
                "bayes_factor", "bayes_factor_beta" or "bayes_factor_coef" (above 5), or "interval"
                (the 95% one excludes zero).
            threshold: The figure to use in place of the rule's own.

        Example:
            fit.select("fdr", 0.05)
        """
        default = selection.RULES[require_known(rule, selection.RULES, "rule")]
        threshold = default if threshold is None else threshold
        require_between("threshold", threshold, 0, np.inf if rule.startswith("bayes") else 1)
        table = self.features(threshold) if rule == "interval" else self.features()
        return selection.select(table, rule, threshold)

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the coefficients of `adjust` in their own units, with their hazard ratios.

        Args:
            prob: The share of the posterior within each interval.
        """
        terms = self.facts.design.names[1:]
        table = coefficient_table(self.draws("adjust_coef") if terms else None, terms, prob)
        return selection.with_ratios(table[FIGURES])

    def baseline(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the chance of the event in each interval, for an average patient still at risk.

        Args:
            prob: The share of the posterior within each interval.
        """
        table = describe(-np.expm1(-np.exp(self.draws("baseline"))), prob)
        table.insert(0, "time", self.interval_ends)
        return table.set_axis(pd.Index(self.coords["interval"], name="interval"))

    def predict(
        self, table: TableLike, features: FeatureTable | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Give each patient's hazard in each interval and survival to its end (`time`), with bands.

        `risk` is the log of their hazard over an average patient's.

        Args:
            table: The patients.
            features: Their features, if those are apart, as for `fit`.
            prob: The share of the posterior within each interval.

        Example:
            fit.predict(new_patients).survival.unstack("interval")
        """
        require_between("prob", prob, 0, 1)
        model, intervals = self.model, self.coords["interval"]
        patients = self._patients(table, features, [model.time, model.event])
        result = prediction.predict(self._parameters(), patients, prob)
        result.insert(0, "time", np.tile(self.interval_ends, len(patients)))
        rows = patients[model.id] if model.id in patients else patients.index.to_series(name="row")
        axes = [rows.repeat(len(intervals)), np.tile(intervals, len(rows))]
        return result.set_axis(pd.MultiIndex.from_arrays(axes, names=[rows.name, "interval"]))

    def concordance(self, table: TableLike, features: FeatureTable | None = None) -> float:
        """Give Harrell's index of the predicted risks: 0.5 is chance and 1 is perfect.

        Args:
            table: The patients.
            features: Their features, if those are apart, as for `fit`.
        """
        follow_up, risk, _ = self._outcomes(table, features)
        return assessment.concordance(follow_up.time, follow_up.event, risk)

    def brier(self, table: TableLike, features: FeatureTable | None = None) -> pd.Series:
        """Give the Brier score at each interval's end. It is NaN beyond everyone's follow-up.

        Args:
            table: The patients.
            features: Their features, if those are apart, as for `fit`.
        """
        follow_up, _, survival = self._outcomes(table, features)
        ends, closed = self.interval_ends, not self.model.cuts
        scores = assessment.brier(follow_up.time, follow_up.event, survival, ends, closed)
        return pd.Series(scores, pd.Index(ends, name="time"), name="brier")

    def loo(self) -> Loo:
        return self._loo

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        few = None if prior else self._parameters(REPLICATES)
        return replication.replicate(self.model, table, self._parameters(), few, seed)

    def overview(self, among: Sequence[Fit]) -> dict[str, object]:
        chosen, size = self.select(), self._evidence.inclusion.sum()
        false_share = chosen.attrs["expected_fdr"]
        return {"model_size": size, "selected": len(chosen), "expected_fdr": false_share}

    @cached_property
    def interval_ends(self) -> Values:
        """The time at which each interval ends."""
        return np.array(self.model.cuts or self.coords["interval"], float)

    @cached_property
    def _coef(self) -> csr_array:
        """The features' coefficients as draw × feature."""
        if "feature" not in self.coords:
            return csr_array((self.run.chains * self.run.draws, 0))
        coef = self.draws("coef")
        cells = np.divmod(np.flatnonzero(self.draws("included") != 0), coef.shape[1])
        return csr_array((coef[cells].astype(float), cells), coef.shape)

    @cached_property
    def _evidence(self) -> pd.DataFrame:
        return self._weigh(0.95, selection.EPSILON)

    @cached_property
    def _loo(self) -> Loo:
        return prediction.leave_one_out(self.model, self._parameters(), self.require_data("LOO"))

    def _weigh(self, prob: float, epsilon: float) -> pd.DataFrame:
        names = self.coords.get("feature", [])
        penalty = self.draws("penalty").astype(float) if names else np.zeros(self._coef.shape[0])
        table = selection.evidence(self.model, self._coef, penalty, prob, epsilon)
        return table.set_axis(pd.Index(names, name="feature"))

    def _parameters(self, count: int = MOST_DRAWS) -> prediction.Parameters:
        chosen, names = self.spread_draws(count), self.coords.get("feature", [])
        baseline, adjust = self.draws("baseline")[chosen], np.zeros((len(chosen), 0))
        if "adjust_term" in self.coords:
            adjust = self.draws("adjust_coef")[chosen]
        return prediction.Parameters(baseline, adjust, self._coef[chosen], names, self.facts)

    def _outcomes(self, table: TableLike, features: FeatureTable | None) -> assessment.Outcomes:
        patients = self._patients(table, features)
        follow_up = read_follow_up(self.model, patients)
        risk, survival = prediction.mean_survival(self._parameters(), patients)
        if (lacking := np.isnan(risk) & follow_up.kept).any():
            raise InputError(f"A feature that the fit uses is missing in {rows_named(lacking)}.")
        return follow_up, risk[follow_up.kept], survival[follow_up.kept]

    def _listed(self, name: str) -> Positions:
        if self.variables[name].dims != ("feature",):
            return super()._listed(name)
        likeliest = np.argsort(-self._evidence.inclusion.to_numpy(), kind="stable")
        return np.sort(likeliest[:MOST_LISTED])

    def _patients(
        self, table: TableLike, features: FeatureTable | None, unused: Sequence[str] = ()
    ) -> pd.DataFrame:
        if features is not None:
            table = join(self.model, table, features, [self.model.time, self.model.event])[0]
        return self.model.read_new(table, unused)
