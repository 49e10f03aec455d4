"""The regression models: the arguments of each, and the likelihood that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data.formulas import Design, expand_dot, split_formula
from jaxbayes.data.formulas.priors import Priors
from jaxbayes.data.formulas.simulation import simulate_coefficients, simulate_covariates
from jaxbayes.data.suggesting import Columns, in_formula
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError, require_count, require_known
from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.regression import problem
from jaxbayes.models.regression.binary import Binomial, Bivariate
from jaxbayes.models.regression.fit import RegressionFit
from jaxbayes.models.regression.spec import RegressionSpec
from jaxbayes.run.settings import Settings

# Each with what the exponential of a coefficient is under it.
LINKS = {"logit": "odds_ratio", "probit": None, "cloglog": "hazard_ratio"}
MOST_SUGGESTED = 8
DOT_COLUMNS = [f"x{number}" for number in range(1, 6)]
# About that of each linear predictor.
SIMULATED_SD = 0.8


@dataclass(frozen=True)
class Regression(RegressionSpec, Model[RegressionFit]):
    """A regression that can be fitted and simulated."""

    fit_type: ClassVar = RegressionFit

    def simulate(
        self,
        rows: int = 2000,
        *,
        coef: Mapping[str, object] | None = None,
        covariates: TableLike | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate a table, and give the true coefficients.

        Args:
            rows: How many, unless `covariates` are given.
            coef: True coefficients by name; for two outcomes, under each outcome's name and under
                "association". The others are drawn.
            covariates: A table to add the outcomes to. By default they are standard normal.
            seed: That of all the draws.

        Example:
            table, truth = jb.BinaryRegression("died ~ age").simulate(500, coef={"age": 0.4})
        """
        require_count("rows", rows, 2, 10**8)
        require_count("seed", seed, 0)
        rng, likelihood = np.random.default_rng(seed), self.likelihood
        if covariates is None:
            texts = [expand_dot(text, DOT_COLUMNS) for text in self.predictor_texts()]
            table = simulate_covariates(rng, texts, rows)
        else:
            table = self.read(covariates, self.outcome_columns())
        texts = [expand_dot(text, table.columns) for text in self.predictor_texts()]
        designs, matrices = zip(*(Design.learn(text, table)[:2] for text in texts), strict=True)
        given = likelihood.split_given(coef or {})
        parts = zip(likelihood.kernel.designs, likelihood.simulated_means, given, strict=True)
        true = [
            simulate_coefficients(rng, designs[at], matrices[at], mean, SIMULATED_SD, own)
            for at, mean, own in parts
        ]
        predictors = likelihood.linear_predictors(matrices, true, slice(None))
        drawn = likelihood.simulate(rng, [each[:, None] for each in predictors])
        columns = dict.fromkeys(filter(None, [self.weights]), 1)
        table = table.assign(**columns | {name: each[:, 0] for name, each in drawn.items()})
        named, axes = likelihood.by_variable(np.hstack(true), designs), likelihood.axes(designs)
        truth = {name: xr.DataArray(named[name], own, list(own)) for name, own in axes.items()}
        return Simulation(table, xr.Dataset(truth))

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)


@dataclass(frozen=True)
class BinaryRegression(Regression):
    """Logit, probit or complementary log-log regression.

    Attributes:
        formula: Such as "died ~ age + sex * C(stage)".
        link: "logit", "probit" or "cloglog".
        weights: A column that counts the people whom each row stands for.
        trials: A column of trials. The outcome then counts the events among them.
        event: The outcome's value that is the event, unless it is 1, true or yes.
        prior_sd: Puts N(0, prior_sd²) on every raw coefficient in place of the default prior.
        priors: By term or coefficient, the (mean, sd) of a normal prior in the user's units.

    Example:
        model = jb.BinaryRegression("died ~ age + C(stage)", link="cloglog")
        model.fit("patients.csv", seed=1).hazard_ratios()
    """

    _: KW_ONLY
    link: str = "logit"
    trials: str | None = None

    def __post_init__(self) -> None:
        require_known(self.link, LINKS, "link")
        if len(self.outcomes) != 1:
            raise InputError(
                'The formula needs one outcome, as in "y ~ x"; for two, use BivariateLogistic.'
            )
        if self.trials is not None and self.event is not None:
            raise InputError("With `trials` the outcome counts events, so leave `event` out.")
        super().__post_init__()

    @property
    def likelihood(self) -> Binomial:
        counted = [] if self.trials is None else [*self.outcomes, self.trials]
        return Binomial(self.link, self.outcomes, LINKS[self.link], self.event, counted)

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        return {"formula": _suggested_formula(columns, outcomes=1)}


@dataclass(frozen=True)
class BivariateLogistic(Regression):
    """Two logistic regressions, and a third for the log odds ratio between their outcomes.

    Attributes:
        formula: Such as "breathless + wheeze ~ age". Both margins have these predictors.
        association: The predictors of the log odds ratio.
        counts: Four columns that count people with both outcomes, the first only, the second only
            and neither. The formula's outcomes are then just names, and may be left out.
        event: As for `BinaryRegression`: one value, or one for each outcome by name.
        weights, prior_sd, priors: As for `BinaryRegression`. `priors` apply to both margins.
        association_priors: The same for the log odds ratio.

    Example:
        model = jb.BivariateLogistic("breathless + wheeze ~ age", association="~ age")
        model.fit("miners.csv", seed=1).odds_ratios()
    """

    formulas: ClassVar = {"formula": "priors", "association": "association_priors"}

    _: KW_ONLY
    association: str = "~ 1"
    counts: Sequence[str] | None = None
    association_priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.counts is not None:
            named = self.counts if isinstance(self.counts, list | tuple) else ()
            if len(named) != 4 or len(set(map(str, named))) != 4:
                raise InputError(
                    "counts must name four columns: both, first only, second only and neither."
                )
            self._set(counts=tuple(map(str, self.counts)))
        if len(set(self.outcomes)) != 2 or len(self.outcomes) != 2:
            raise InputError('The formula needs two outcomes, as in "y1 + y2 ~ x".')
        if split_formula(self.association)[0]:
            raise InputError('association has no outcome of its own: write it as "~ x".')
        super().__post_init__()

    @property
    def outcomes(self) -> list[str]:
        return super().outcomes or (["y1", "y2"] if self.counts else [])

    @property
    def likelihood(self) -> Bivariate:
        return Bivariate("bivariate", self.outcomes, "odds_ratio", self.event, self.counts or ())

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, object]:
        """Guess the arguments for a table."""
        if len(columns.binary()) >= 2 or len(counts := columns.counts()) < 4:
            return {"formula": _suggested_formula(columns, outcomes=2)}
        # A column that describes the groups, such as age, often rises in even steps.
        cells = sorted(counts, key=lambda name: columns.table[name].diff().nunique() < 2)[:4]
        columns.remove(cells)
        return {"formula": _suggested_formula(columns, outcomes=0).lstrip(), "counts": cells}


def _suggested_formula(columns: Columns, outcomes: int) -> str:
    usual, wanted = r"^y\d?$|outcome|event|died|death|case", "an outcome of 0 and 1"
    left = in_formula([columns.need(usual, wanted, columns.binary()) for _ in range(outcomes)])
    mostly_there = [name for name in columns.measures() if columns.table[name].isna().mean() < 0.2]
    return f"{left} ~ {' + '.join(map(columns.term, mostly_there[:MOST_SUGGESTED])) or '1'}"
