"""What a fitted regression tells."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas import Design
from jaxbayes.errors import InputError, require_between
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.regression import assessment, effects, prediction, replication, report
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.results.intervals import exponentiated
from jaxbayes.results.loo import Loo

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The most put the ends of an interval within about 0.02 sd.
OUTPUT_DRAWS = 1000, 32_000


class RegressionFit(Fit):
    """A fitted `BinaryRegression` or `BivariateLogistic`. Intervals are 95% HDIs by default."""

    title = "Binary regression"
    table_names = (
        "odds_ratios",
        "hazard_ratios",
        "marginal_effects",
        "fit_statistics",
        "coefficients",
    )
    has_loo = True
    exhibits, findings, methods = report.exhibits, report.findings, report.methods
    replicate = replication.replicate

    @cached_property
    def designs(self) -> list[Design]:
        """The design of the outcomes, then that of any association."""
        return [Design(**fields) for fields in self.facts["designs"]]

    def coefficient_draws(self, most: int) -> list[Values]:
        """Give draw × term for each linear predictor, thinned to at most this many draws."""
        chosen = self.spread_draws(most)
        coef = self.draws("coef")[chosen]
        return (
            [coef]
            if coef.ndim == 2
            else [coef[:, 0], coef[:, 1], self.draws("association_coef")[chosen]]
        )

    def affordable_draws(self, count: int) -> list[Values]:
        """Give `coefficient_draws` for an output that can afford about so many."""
        return self.coefficient_draws(int(np.clip(count, *OUTPUT_DRAWS)))

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the coefficients in the user's units, with the probability that each is positive."""
        names = self.designs[0].names
        index = pd.Index(names, name="term")
        if len(self.designs) == 2:
            pairs = [(outcome, name) for outcome in self.model.outcomes for name in names]
            pairs += [("association", name) for name in self.designs[1].names]
            index = pd.MultiIndex.from_tuples(pairs, names=["outcome", "term"])
        table = self.summary(prob)[["mean", "sd", "hdi_low", "hdi_high"]].set_axis(index)
        table.attrs = {}
        return table.assign(p_positive=(np.hstack(self.coefficient_draws(10**9)) > 0).mean(0))

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """Give exp of each coefficient's mean and interval, under the logit link.

        For the association, the intercept is the odds ratio between the outcomes where its
        covariates are zero, and each other term multiplies that.
        """
        return self._ratios("odds_ratio", ("logit", "bivariate"), prob)

    def hazard_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """Give exp of each coefficient's mean and interval, under the cloglog link."""
        return self._ratios("hazard_ratio", ("cloglog",), prob)

    def marginal_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each covariate's average effect on the risk, through all the terms that use it.

        That is a slope for a number, and a difference from the reference for each other level of
        a factor, a two-valued column or a step such as I(age > 65).
        One that needs a column left out of the design is NaN.
        """
        return effects.marginal_effects(
            self, self.require_data("A marginal effect"), self.sample, prob
        )

    def fit_statistics(self) -> pd.Series:
        """Give McFadden's R² and its adjusted form, the RMSE of the fitted risks, DIC and LOO."""
        return assessment.statistics(self.sample, self.assessment)

    def loo(self) -> Loo:
        return self.assessment.loo

    def predict(self, table: tables.TableLike, prob: float = 0.95) -> pd.DataFrame:
        """Give each row's risk: its mean, sd and interval. A row that lacks a covariate gets NaN.

        For two outcomes these figures stand under each margin, each of the four cells, each
        conditional risk, and the odds ratio.
        """
        require_between("prob", prob, 0, 1)
        rows = self.model.read_new(table, self.model.outcome_columns())
        return prediction.predict(self, rows, prob)

    def plot_forest(self) -> "Figure":
        """Draw the ratios, or under the probit link the coefficients, with their intervals."""
        from jaxbayes.models.regression import plots

        return plots.coefficients(self)

    def plot_calibration(self) -> "Figure":
        """Draw the observed share of events against the fitted risk, by tenths of the people."""
        from jaxbayes.models.regression import plots

        return plots.calibration(self)

    def plot_roc(self) -> "Figure":
        """Draw the ROC curve of the fitted risks, with the area under it."""
        from jaxbayes.models.regression import plots

        return plots.roc(self)

    @cached_property
    def sample(self) -> Sample:
        """The fitted observations and their design matrices."""
        table = self.require_data("Judging the fit")
        sample: Sample = self.model.read_sample(table)
        matrices = [design.rows(table, sample.kept) for design in self.designs]
        return replace(sample, designs=self.designs, matrices=matrices)

    @cached_property
    def assessment(self) -> assessment.Assessment:
        """What one pass over the fitted rows and the draws gives."""
        return assessment.assess(self, self.sample)

    def _ratios(self, name: str, likelihoods: tuple[str, ...], prob: float) -> pd.DataFrame:
        if self.model.likelihood not in likelihoods:
            raise InputError(
                f"There is no {name.replace('_', ' ')} under this model; it needs the "
                f"{likelihoods[0]} link. marginal_effects() suits every link."
            )
        table = self.coefficients(prob)
        parts = table.index.get_level_values(0)
        shown = (table.index.get_level_values("term") != "Intercept") | (parts == "association")
        ratios = exponentiated(table[shown])
        return ratios.rename(columns={"mean": name}).assign(p_above_one=table.p_positive[shown])
