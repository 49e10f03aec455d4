"""The two regression models."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, expand_dot, split_formula
from jaxbayes.data.formulas.kinds import formula_kinds
from jaxbayes.data.formulas.priors import Priors, checked_priors
from jaxbayes.data.suggesting import Columns, in_formula
from jaxbayes.errors import InputError, listing, require_between, require_known
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.numpyro_backend import NUTS, Definition, NumPyroBacked
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.regression import data, problem, simulation
from jaxbayes.models.regression.fit import RegressionFit
from jaxbayes.run.settings import Settings
from jaxbayes_kernels.regression import regression_model

LINKS = "logit", "probit", "cloglog"
MOST_SUGGESTED = 8


@dataclass(frozen=True)
class Regression(NumPyroBacked, Model[RegressionFit]):
    """What both regressions share."""

    samplers: ClassVar = "tuned", "chees", NUTS
    fit_type: ClassVar = RegressionFit
    formulas: ClassVar[tuple[str, ...]] = ("formula",)

    formula: str
    _: KW_ONLY
    weights: str | None = None
    event: Any = field(default=None, hash=False)
    prior_sd: float | None = None
    priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.prior_sd is not None:
            require_between("prior_sd", self.prior_sd, 1e-30, 1e12)
            self._set(prior_sd=float(self.prior_sd))
        self._set(priors=checked_priors("priors", self.priors))
        if isinstance(self.event, Mapping):
            named = {
                require_known(name, self.outcomes, "outcome"): tables.label(value)
                for name, value in self.event.items()
            }
            self._set(event=named)
        elif self.event is not None:
            self._set(event=tables.label(self.event))
        for text in self.predictor_texts():
            used = columns_of(text)
            if both := [name for name in self.outcomes if name in used]:
                raise InputError(f"{listing(both)} cannot be both an outcome and a predictor.")

    @property
    @abstractmethod
    def likelihood(self) -> str:
        """Name the kernel's likelihood."""

    @abstractmethod
    def _count_columns(self) -> list[str]:
        """Name the columns that say who had the outcomes."""

    @abstractmethod
    def _outcomes(self, table: pd.DataFrame) -> data.Outcomes: ...

    @property
    def outcomes(self) -> list[str]:
        """Name the outcomes."""
        return split_formula(self.formula)[0]

    def _definition(self) -> Definition:
        return Definition(regression_model(self.likelihood))

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        """Guess the arguments for a table."""
        outcomes = [
            columns.need(
                r"^y\d?$|outcome|event|died|death|case",
                "an outcome of 0 and 1",
                columns.binary(),
            )
            for _ in cls.formulas
        ]
        return {"formula": f"{in_formula(outcomes)} ~ {_suggested_terms(columns)}"}

    def predictor_texts(self) -> list[str]:
        """Give the right-hand side of each formula."""
        return [split_formula(getattr(self, name))[1] for name in self.formulas]

    def term_priors(self) -> list[Priors]:
        """Give the user's own priors on the terms of each formula."""
        return [self.priors]

    def kinds(self) -> dict[str, Kind]:
        counted = self._count_columns() != self.outcomes
        kinds = dict.fromkeys(self._count_columns(), Kind.NUMBER if counted else Kind.OUTCOME)
        kinds |= dict.fromkeys(filter(None, [self.weights]), Kind.NUMBER)
        named = formula_kinds(*self.predictor_texts())
        return kinds | {name: named[name] for name in named if name not in kinds}

    def read_sample(self, table: pd.DataFrame) -> data.Sample:
        """Read the observations, as yet without designs."""
        return data.read_sample(table, self._outcomes(table), self.weights, self.predictor_texts())

    def _build(self, table: pd.DataFrame, settings: Settings) -> Problem:
        return problem.build(self, table, settings)

    def outcome_columns(self) -> list[str]:
        """Name the columns that prediction does not need."""
        return [*self._count_columns(), *filter(None, [self.weights])]

    def _events(self) -> list[Any]:
        return [
            self.event.get(name) if isinstance(self.event, Mapping) else self.event
            for name in self.outcomes
        ]

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        taken = self.outcome_columns()
        others = [name for name in table.columns if name and name not in taken]
        formulas = {name: getattr(self, name) for name in self.formulas}
        expanded: dict[str, Any] = {
            name: expand_dot(text, others) for name, text in formulas.items()
        }
        return self if expanded == formulas else replace(self, **expanded), []

    def simulate(
        self,
        rows: int = 2000,
        *,
        coef: Mapping[str, Any] | None = None,
        covariates: tables.TableLike | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Simulate outcomes for given covariates, or for standard normal ones.

        `coef` sets true coefficients by name; for two outcomes, under each outcome's name and
        under "association". The others are drawn.
        """
        return simulation.simulate(self, rows, coef or {}, covariates, seed)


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
    def likelihood(self) -> str:
        return self.link

    def _count_columns(self) -> list[str]:
        return [*self.outcomes, *filter(None, [self.trials])]

    def _outcomes(self, table: pd.DataFrame) -> data.Outcomes:
        if self.trials is None:
            return data.single_outcomes(table, self.outcomes, self._events())
        return data.events_of_trials(table, self.outcomes[0], self.trials)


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
    """

    formulas: ClassVar = "formula", "association"

    _: KW_ONLY
    association: str = "~ 1"
    counts: Sequence[str] | None = None
    association_priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.counts is not None:
            if (
                not isinstance(self.counts, list | tuple)
                or len(set(map(str, self.counts))) != 4
                or len(self.counts) != 4
            ):
                raise InputError(
                    "counts must name four columns: both, first only, second only and neither."
                )
            self._set(counts=tuple(map(str, self.counts)))
        if len(set(self.outcomes)) != 2 or len(self.outcomes) != 2:
            raise InputError('The formula needs two outcomes, as in "y1 + y2 ~ x".')
        if split_formula(self.association)[0]:
            raise InputError('association has no outcome of its own: write it as "~ x".')
        self._set(association_priors=checked_priors("association_priors", self.association_priors))
        super().__post_init__()

    @classmethod
    def suggest(cls, columns: Columns) -> dict[str, Any]:
        if len(columns.binary()) >= 2 or len(counts := columns.counts()) < 4:
            return super().suggest(columns)
        # A column that describes the groups, such as age, often rises in even steps.
        cells = sorted(counts, key=lambda name: columns.table[name].diff().nunique() < 2)[:4]
        columns.remove(cells)
        return {"formula": f"~ {_suggested_terms(columns)}", "counts": cells}

    @property
    def likelihood(self) -> str:
        return "bivariate"

    @property
    def outcomes(self) -> list[str]:
        return super().outcomes or (["y1", "y2"] if self.counts else [])

    def term_priors(self) -> list[Priors]:
        return [self.priors, self.association_priors]

    def _count_columns(self) -> list[str]:
        return list(self.counts or self.outcomes)

    def _outcomes(self, table: pd.DataFrame) -> data.Outcomes:
        if self.counts is None:
            return data.single_outcomes(table, self.outcomes, self._events())
        return data.cell_counts(table, self.outcomes, self.counts)


def _suggested_terms(columns: Columns) -> str:
    mostly_there = [name for name in columns.measures() if columns.table[name].isna().mean() < 0.2]
    return " + ".join(map(columns.term, mostly_there[:MOST_SUGGESTED])) or "1"
