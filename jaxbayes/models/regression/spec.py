"""The arguments that all regressions share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, expand_dot, formula_kinds, split_formula
from jaxbayes.data.formulas.priors import Priors, checked_priors
from jaxbayes.errors import InputError, listing, require_between, require_known
from jaxbayes.models.base.numpyro_backend import NUTS, Definition, NumPyroBacked
from jaxbayes.models.regression.data import Sample, read_sample
from jaxbayes.models.regression.likelihood import Likelihood
from jaxbayes_kernels.regression import regression_model


@dataclass(frozen=True)
class RegressionSpec(NumPyroBacked):
    """Formulas with their priors. A subclass adds its own arguments, and makes its likelihood."""

    samplers: ClassVar = "tuned", "chees", NUTS
    # The arguments that hold formulas, each with the one that holds its terms' priors.
    formulas: ClassVar[Mapping[str, str]] = {"formula": "priors"}

    formula: str
    _: KW_ONLY
    weights: str | None = None
    # Any value that a column can hold, or one for each outcome. Each is kept as its label.
    event: Any = field(default=None, hash=False)
    prior_sd: float | None = None
    priors: Priors = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.prior_sd is not None:
            require_between("prior_sd", self.prior_sd, 1e-30, 1e12)
            self._set(prior_sd=float(self.prior_sd))
        for name in self.formulas.values():
            self._set(**{name: checked_priors(name, getattr(self, name))})
        if isinstance(self.event, Mapping):
            for name in self.event:
                require_known(name, self.outcomes, "outcome")
            self._set(event={name: tables.label(value) for name, value in self.event.items()})
        elif self.event is not None:
            self._set(event=tables.label(self.event))
        for text in self.predictor_texts():
            used = columns_of(text)
            if both := [name for name in self.outcomes if name in used]:
                raise InputError(f"{listing(both)} cannot be both an outcome and a predictor.")

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood:
        """The distribution of the outcomes."""

    @property
    def outcomes(self) -> list[str]:
        """Name the outcomes."""
        return split_formula(self.formula)[0]

    def predictor_texts(self) -> list[str]:
        """Give the right-hand side of each formula."""
        return [split_formula(getattr(self, name))[1] for name in self.formulas]

    def outcome_columns(self) -> list[str]:
        """Name the columns that prediction does not need."""
        return [*self.likelihood.kinds(), *filter(None, [self.weights])]

    def kinds(self) -> dict[str, Kind]:
        kinds = self.likelihood.kinds() | dict.fromkeys(filter(None, [self.weights]), Kind.NUMBER)
        named = formula_kinds(*self.predictor_texts())
        return kinds | {name: named[name] for name in named if name not in kinds}

    def read_sample(self, table: pd.DataFrame) -> Sample:
        """Read the observations, as yet without designs."""
        return read_sample(table, self.likelihood.read(table), self.weights, self.predictor_texts())

    def with_defaults(self, table: pd.DataFrame) -> tuple[Self, list[str]]:
        taken = self.outcome_columns()
        others = [name for name in table.columns if name and name not in taken]
        formulas = {name: getattr(self, name) for name in self.formulas}
        expanded: dict[str, Any] = {name: expand_dot(formulas[name], others) for name in formulas}
        return self if expanded == formulas else replace(self, **expanded), []

    def _definition(self) -> Definition:
        return Definition(regression_model(self.likelihood.name))
