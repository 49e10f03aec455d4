"""The numbers that a fitted VAR gives."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError, require_between, require_count, require_known, warn_of
from jaxbayes.models.base import Fit
from jaxbayes.models.var import backtesting, effects, prediction, replication
from jaxbayes.models.var.effects import Floats
from jaxbayes.models.var.history import History, VarDraws, read_history
from jaxbayes.models.var.problem import VarFacts
from jaxbayes.models.var.spec import EFFECT, Rival, VarSpec
from jaxbayes.results.checking import Replicated
from jaxbayes.results.coefficients import coefficient_table
from jaxbayes.results.intervals import describe, excludes
from jaxbayes.run.settings import SettingKeywords, shows_settings
from jaxbayes.run.variables import Coords

NETWORKS = {"temporal": "coef", "contemporaneous": "noise_cov", "between": "mean_cov"}
MOST_STEPS = 1000


class VarEstimates(Fit):
    """The tables and forecasts of a `VarFit`."""

    model: VarSpec
    facts: VarFacts

    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each of the population's lagged effects, and its `spread` (sd) between people.

        Args:
            prob: The share of the posterior within each interval.

        Example:
            fit.effects().query("hdi_low > 0")
        """
        coef = self.draws("coef")
        table = effects.summarised(coef, prob, self._effect_axes)
        table.insert(3, "mode", effects.modes(coef).ravel())
        sd = describe(self.draws("coef_sd").reshape(len(coef), -1), prob)
        return table.assign(spread=sd["mean"], spread_low=sd.hdi_low, spread_high=sd.hdi_high)

    def subject_effects(self, subject: object = None, prob: float = 0.95) -> pd.DataFrame:
        """Give people's own lagged effects.

        Args:
            subject: One person's label. By default, everyone is listed.
            prob: The share of the posterior within each interval.
        """
        draws, labels = self.subject_draws("subject_coef"), self.subject_labels
        if subject is not None:
            at = tables.locate(subject, labels, "subject")
            draws, labels = draws[:, at], [labels[at]]
        return effects.summarised(draws, prob, {"subject": labels, **self._effect_axes})

    def subjects(self) -> pd.DataFrame:
        """Give each person's number of entries, and the share of stationary draws."""
        return self._subjects.copy()

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the effect of one unit of each covariate on each series.

        Args:
            prob: The share of the posterior within each interval.
        """
        terms = self.facts.design.names[1:]
        draws = self.draws("covariate_coef") if terms else None
        return coefficient_table(draws, terms, prob, series=self.series).reset_index()

    def network(
        self, kind: str = "temporal", subject: object = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """List the links of a network.

        Args:
            kind: "temporal" has the lagged effects. "contemporaneous" and "between" have partial
                correlations: of the noise, and of people's means.
            subject: Whose temporal network to give. By default, the population's.
            prob: The share of the posterior within each interval.

        Example:
            fit.network("contemporaneous")
        """
        variable = NETWORKS[require_known(kind, NETWORKS, "network")]
        if kind == "temporal":
            return self.effects(prob) if subject is None else self.subject_effects(subject, prob)
        if subject is not None:
            raise InputError("Only the temporal network differs between people.")
        if variable not in self.variables:
            raise InputError("The between-person network needs subject_means=True.")
        return effects.partial_correlations(self.draws(variable), self.series, prob)

    def compare_groups(self, by: str | Mapping | pd.Series, prob: float = 0.95) -> pd.DataFrame:
        """Give each group's average effects less the first group's, among the people fitted.

        People are shrunk to one population, so differences err towards zero.

        Args:
            by: A column, or a mapping from subjects. A measure such as age gives slopes per unit.
            prob: The share of the posterior within each interval.

        Example:
            fit.compare_groups("arm")
        """
        if isinstance(by, str):
            table = self.require_data("Grouping by a column")
            by = effects.by_person(table, self.model.subject, by)
        weights = effects.contrasts(by, self.subject_labels)
        draws = self.subject_draws("subject_coef")
        found = np.array(list(weights.values()), draws.dtype) @ draws.reshape(*draws.shape[:2], -1)
        return effects.summarised(found, prob, {"contrast": list(weights), **self._effect_axes})

    def predict(self, table: TableLike, steps: int = 1, prob: float = 0.95) -> pd.DataFrame:
        """Forecast past each person's last observed entry, on the original scale.

        People who were fitted keep their own effects and means; others' are inferred.

        Args:
            table: People's histories. With covariates, it has a row for each future time too.
            steps: How many entries to forecast.
            prob: The share of the forecast within each central interval.

        Example:
            fit.predict(table, steps=3)
        """
        table = self.model.read_new(table)
        require_count("steps", steps, 1, MOST_STEPS)
        require_between("prob", prob, 0, 1)
        history = self.history(table, steps)
        warn_of(history.cautions)
        return prediction.predict(history, self.arrays, steps, prob, table[self.model.time])

    @shows_settings
    def backtest(
        self,
        table: TableLike | None = None,
        holdout: int = 5,
        rivals: Mapping[str, Rival] | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> pd.DataFrame:
        """Run `HierarchicalVAR.backtest`, which fits again.

        Args:
            table: By default, the fitted one.
            holdout, rivals: As there.
            settings: Those of `fit`. The seed is by default this fit's.
        """
        table = self.require_data("A backtest") if table is None else table
        settings.setdefault("seed", self.run.seed)
        return self.model.backtest(table, holdout, rivals, **settings)

    def aic(self, longest: int) -> dict[str, float]:
        """Give the AIC, and the number of entries that it rests on.

        Args:
            longest: The most lags among the fits to compare. It uses the entries that those can.
        """
        return backtesting.aic(self.history(self.require_data("AIC")), self.arrays, longest)

    def overview(self, among: Sequence[Fit]) -> dict[str, object]:
        longest = max(fit.model.lags for fit in among if isinstance(fit, VarEstimates))
        return {**self.aic(longest), "clear_effects": excludes(self.effects()).sum()}

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        if prior:
            raise InputError(
                "Under the prior many diaries explode, so it cannot usefully be simulated."
            )
        return replication.replicate(self.history(table), self.arrays.kept, seed)

    def subject_draws(self, name: str) -> Floats:
        """Pool the thinned draws that are kept of each person.

        Args:
            name: "subject_coef", "subject_mean", or a variable that was kept with them.
        """
        group = self.idata["subject_posterior"].dataset
        draws = group[require_known(name, map(str, group.data_vars), "variable")].to_numpy()
        return draws.reshape(-1, *draws.shape[2:])

    def history(self, table: pd.DataFrame, beyond: int = 0) -> History:
        """Put a table that the model has read on this fit's scale; see `read_history`."""
        scalings = self.idata["subjects"].dataset["scaling"].to_numpy()
        return read_history(self.model, self.facts, self.subject_labels, scalings, table, beyond)

    @property
    def arrays(self) -> VarDraws:
        """All the draws, as forecasts take them."""
        kept = map(str, self.idata["subject_posterior"])
        population = {name: self.draws(name) for name in self._arrays}
        return VarDraws(population, {name: self.subject_draws(name) for name in kept})

    @property
    def series(self) -> list[str]:
        """Name the series."""
        return self.model.names

    @cached_property
    def subject_labels(self) -> list[int | str]:
        """Name the people who were fitted."""
        return self.idata["subjects"].indexes["subject"].tolist()

    @property
    def _effect_axes(self) -> Coords:
        return {axis: self.coords[axis] for axis in EFFECT}

    @cached_property
    def _subjects(self) -> pd.DataFrame:
        share = effects.stationary_share(self.subject_draws("subject_coef"))
        return self.idata["subjects"].dataset["entries"].to_dataframe().assign(stationary=share)
