"""The numbers that a fitted regression gives."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from jaxbayes.data.tables import TableLike, Values
from jaxbayes.errors import InputError, require_between
from jaxbayes.models.base import Fit
from jaxbayes.models.regression import assessment, effects, replication
from jaxbayes.models.regression.data import Sample
from jaxbayes.models.regression.likelihood import Likelihood
from jaxbayes.models.regression.problem import RegressionFacts
from jaxbayes.models.regression.spec import RegressionSpec
from jaxbayes.parallel import by_blocks
from jaxbayes.results.checking import REPLICATES, Replicated
from jaxbayes.results.coefficients import coefficient_table
from jaxbayes.results.intervals import FIGURES, exponentiated, row_figures
from jaxbayes.results.loo import Loo

# Each ratio, with the link under which it is the exponential of a coefficient.
RATIOS = {"odds_ratio": "logit", "hazard_ratio": "cloglog"}
# The most put the ends of an interval within about 0.02 sd.
OUTPUT_DRAWS = 1000, 32_000
# A few seconds' worth of rows × quantities × draws to predict, and of terms × draws for effects.
MOST_PREDICTED, MOST_TERM_DRAWS = 320_000_000, 300_000


class RegressionEstimates(Fit):
    """The tables of any regression. Intervals are HDIs."""

    has_loo = True

    model: RegressionSpec
    facts: RegressionFacts

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Give the coefficients in the user's units, with the probability that each is positive.

        Args:
            prob: The share of the posterior within each interval.
        """
        return self._coefficients(prob, intercepts=True)

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """Give exp of each coefficient's mean and interval, under the logit link.

        For the association, the intercept is the odds ratio between the outcomes where its
        covariates are zero, and each other term multiplies that.

        Args:
            prob: The share of the posterior within each interval.

        Example:
            fit.odds_ratios().query("hdi_low > 1")
        """
        return self._ratios("odds_ratio", prob)

    def hazard_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """Give exp of each coefficient's mean and interval, under the cloglog link.

        Args:
            prob: The share of the posterior within each interval.
        """
        return self._ratios("hazard_ratio", prob)

    def marginal_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Give each covariate's average effect on the risk, through all the terms that use it.

        That is a slope for a number, and a difference from the reference for each other level of
        a factor, a two-valued column or a step such as I(age > 65).
        One that needs a column left out of the design is NaN.

        Args:
            prob: The share of the posterior within each interval.

        Example:
            fit.marginal_effects().loc["age", "per unit"]
        """
        table = self.require_data("A marginal effect")
        draws = self._affordable_draws(MOST_TERM_DRAWS // len(self.facts.designs[0].names))
        return effects.marginal_effects(self.model.likelihood, table, self.sample, draws, prob)

    def fit_statistics(self) -> pd.Series:
        """Give McFadden's R² and its adjusted form, the RMSE of the fitted risks, DIC and LOO."""
        return assessment.statistics(self.likelihood, self.sample, self.assessment)

    def loo(self) -> Loo:
        return self.assessment.loo

    def predict(self, table: TableLike, prob: float = 0.95) -> pd.DataFrame:
        """Give each row's risk: its mean, sd and interval. A row that lacks a covariate gets NaN.

        For two outcomes these figures stand under each margin, each of the four cells, each
        conditional risk, and the odds ratio.

        Args:
            table: The covariates, as a frame or the path of a file.
            prob: The share of the posterior within each interval.

        Example:
            fit.predict(pd.DataFrame({"age": [50, 70]}))
        """
        require_between("prob", prob, 0, 1)
        rows = self.model.read_new(table, self.model.outcome_columns())
        matrices = [design.all_rows(rows) for design in self.facts.designs]
        likelihood, names = self.likelihood, self.likelihood.predicted()
        draws = self._affordable_draws(MOST_PREDICTED // max(len(rows) * len(names), 1))

        def summarise(some: slice) -> Values:
            quantities = likelihood.predict(likelihood.linear_predictors(matrices, draws, some))
            return np.hstack([row_figures(each, prob) for each in quantities])

        figures = by_blocks(summarise, len(rows), len(draws[0]))
        figures[np.any([np.isnan(matrix[:, 0]) for matrix in matrices], 0)] = np.nan
        parts = [pd.DataFrame(own, rows.index, FIGURES) for own in np.hsplit(figures, len(names))]
        return likelihood.join(parts, names, axis=1)

    def replicate(self, table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
        rng, posterior = np.random.default_rng(seed), self.coefficient_draws(REPLICATES)
        draws = self._prior_draws(rng, table) if prior else posterior
        means = [each.mean(0) for each in posterior]
        return replication.replicate(rng, self.likelihood, self.sample, draws, means)

    def coefficient_draws(self, most: int) -> list[Values]:
        """Give draw × term for each linear predictor, thinned to at most this many draws."""
        chosen, names = self.spread_draws(most), self.likelihood.axes(self.facts.designs)
        return _by_predictor(self.draws(name)[chosen] for name in names)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The model's likelihood, in the precision of the run."""
        return replace(self.model.likelihood, dtype=self.run.dtype)

    @cached_property
    def sample(self) -> Sample:
        """The fitted observations and their design matrices."""
        table = self.require_data("Judging the fit")
        sample = self.model.read_sample(table)
        matrices = [design.rows(table, sample.kept) for design in self.facts.designs]
        return replace(sample, designs=self.facts.designs, matrices=matrices)

    @cached_property
    def assessment(self) -> assessment.Assessment:
        """What one pass over the fitted rows and the draws gives."""
        return assessment.assess(self.likelihood, self.sample, self.coefficient_draws)

    @cached_property
    def _by_prob(self) -> dict[float, list[pd.DataFrame]]:
        """Each linear predictor's coefficients, for the intervals asked for so far."""
        return {}

    def _affordable_draws(self, count: int) -> list[Values]:
        return self.coefficient_draws(int(np.clip(count, *OUTPUT_DRAWS)))

    def _prior_draws(self, rng: np.random.Generator, table: pd.DataFrame) -> list[Values]:
        problem = self.model.numpyro_problem(table)
        prior, by_predictor = problem.data.shared, self.likelihood.kernel.by_predictor
        position = rng.normal(prior.prior_mean, prior.prior_sd, (REPLICATES, len(prior.prior_sd)))
        draws = _by_predictor(problem.in_user_units({"position": position}).values())
        today = by_predictor(cast(RegressionFacts, problem.facts).designs)
        parts = zip(by_predictor(self.facts.designs), today, draws, strict=True)
        return [fitted.laid_out(coef, design.names) for fitted, design, coef in parts]

    def _coefficients(self, prob: float, intercepts: bool) -> pd.DataFrame:
        """Tabulate all linear predictors, with or without the intercepts of the outcomes' means."""
        if prob not in self._by_prob:
            designs = self.likelihood.kernel.by_predictor(self.facts.designs)
            pairs = zip(self.coefficient_draws(10**9), designs, strict=True)
            self._by_prob[prob] = [coefficient_table(own, each.names, prob) for own, each in pairs]
        parts = [part.copy() for part in self._by_prob[prob]]
        for at in range(0 if intercepts else len(self.model.outcomes)):
            parts[at] = parts[at].drop("Intercept", errors="ignore")
        return self.likelihood.join(parts, self.likelihood.predictor_names(), axis=0)

    def _ratios(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        if self.likelihood.ratio != name:
            raise InputError(
                f"There is no {name.replace('_', ' ')} under this model; it needs the "
                f"{RATIOS[name]} link. marginal_effects() suits every link."
            )
        table = self._coefficients(prob, intercepts=False)
        ratios = exponentiated(table).rename(columns={"mean": name})
        return ratios.assign(p_above_one=table.p_positive)


def _by_predictor(variables: Iterable[Values]) -> list[Values]:
    """Take variables of draw × any outcome × term apart into draw × term."""
    stacks = (each.reshape(len(each), -1, each.shape[-1]) for each in variables)
    return [own for stack in stacks for own in stack.swapaxes(0, 1)]
