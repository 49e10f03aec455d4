"""Design matrices, with all that a new table needs to get the same columns."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from numpy.typing import ArrayLike

from jaxbayes.data import tables
from jaxbayes.data.formulas import coding, functions, grammar
from jaxbayes.data.formulas.coding import Evaluated
from jaxbayes.data.formulas.evaluation import Evaluation
from jaxbayes.data.formulas.factors import State, used_levels
from jaxbayes.data.formulas.inputs import Learned, Levels, learn_inputs, read_inputs, values_of
from jaxbayes.data.formulas.levels import steps_of
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.data.formulas.terms import Factor, term_name
from jaxbayes.data.formulas.values import Basis, Labels, Value, by_row
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError, listing, warn_of

ESTIMABLE_WITHIN = 1e-9
MOST_REPEATS = 10**6


class NotEstimable(InputError):
    """Some rows need a coefficient that the fitted table could not tell."""


@dataclass(frozen=True)
class Design:
    """A formula's predictors, as fitted to a table. Its fields convert to JSON.

    Attributes:
        names: The columns of the matrix.
        terms: The formula's term that each column comes from.
        levels: For each column of labels, its levels, the reference first.
        left_out: Further columns of the formula, each with the weights by which it was a
            combination of the matrix's in every fitted row.
    """

    text: str
    names: list[str]
    terms: list[str]
    levels: Levels
    state: Learned
    left_out: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def learn(
        cls,
        text: str,
        table: pd.DataFrame,
        kept: Flags | None = None,
        weights: Values | None = None,
    ) -> tuple[Self, Values, Evaluated]:
        """Learn the design from the `kept` rows, which have no gaps. Give their matrix and factors.

        With `weights`, the people in each kept row, the centres and knots are those of the people.
        """
        predictors, kept = Predictors.parse(text), _unless_all(kept)
        columns, levels, orders = learn_inputs(predictors, table, kept)
        rows = len(table) if kept is None else int(kept.sum())
        state: Learned = {"transforms": {}, "categories": {}, "orders": orders}
        for name, own in columns.items():
            if isinstance(own, Labels) and own.value_labels:
                state.setdefault("value_labels", {})[name] = own.value_labels
        if weights is not None and weights.max() > 1:
            state["transforms"] = _learned_from_people(predictors, columns, weights)
        evaluation = Evaluation(columns, state["transforms"])
        values = _evaluated(predictors.factors, evaluation, state["categories"], kept)
        matrix, spec = coding.code(predictors.terms, values, rows)
        names = list(spec.column_names)
        by_term = zip(predictors.terms, spec.term_indices.values(), strict=True)
        terms = [term_name(term) for term, places in by_term for _ in places]
        plain = json.loads(json.dumps(state, default=lambda value: value.tolist()))
        return cls(text, names, terms, levels, plain), _finite(matrix, names, kept), values

    def without(self, combinations: Mapping[int, Values]) -> Self:
        """Leave out some columns, given the weights by which each combines the others."""
        kept = [at for at in range(len(self.names)) if at not in combinations]
        return replace(
            self,
            names=[self.names[at] for at in kept],
            terms=[self.terms[at] for at in kept],
            left_out={
                self.names[at]: {self.names[of]: float(weights[of]) for of in weights.nonzero()[0]}
                for at, weights in combinations.items()
            },
        )

    def laid_out(self, coef: Values, names: Sequence[str]) -> Values:
        """Put draw × `names` under this design's columns, with 0 for those that `names` lack.

        A fit of format 1 kept the dependent columns that its formula now leaves out.
        """
        named = pd.DataFrame(coef, columns=names)
        return np.asarray(named.reindex(columns=self.names, fill_value=0))

    @cached_property
    def factor_counts(self) -> dict[str, int]:
        """By term, how many factors it multiplies."""
        return {term_name(term): len(term) or 1 for term in self.predictors.terms}

    @cached_property
    def predictors(self) -> Predictors:
        """The parsed formula. It is checked again here, since it may come from a file."""
        return Predictors.parse(self.text)

    def inputs(self, table: pd.DataFrame, kept: Flags | None = None) -> pd.DataFrame:
        """Read the predictors' columns as numbers and factors, refusing levels it never saw."""
        return read_inputs(self.predictors.columns, self.levels, table, kept)

    def rows(self, table: pd.DataFrame, kept: Flags) -> Values:
        """Build the matrix of a table's `kept` rows, and warn of any beyond a spline's range."""
        inputs = self.inputs(table, kept)
        evaluation = self._evaluation(inputs if kept.all() else inputs[kept])
        matrix = self._matrix(evaluation, int(kept.sum()), _unless_all(kept))
        warn_of(
            f"In {state['beyond']:,} of {len(matrix):,} rows, {call} is beyond the range that it "
            f"was fitted to, and is continued as a straight line."
            for call, state in evaluation.states.items()
            if "beyond" in state
        )
        return matrix

    def all_rows(self, table: pd.DataFrame) -> Values:
        """Build the matrix of a whole table, with NaN in the rows that lack a predictor."""
        gaps = tables.gaps(table, self.predictors.columns)
        if (kept := ~np.any([np.zeros(len(table), bool), *gaps.values()], 0)).all():
            return self.rows(table, kept)
        matrix = np.full((len(table), len(self.names)), np.nan)
        if kept.any():
            matrix[kept] = self.rows(table, kept)
        return matrix

    def parts_with(
        self, column: str, inputs: pd.DataFrame
    ) -> tuple[list[int], Callable[[ArrayLike], Values]]:
        """Locate the matrix's columns that use a table column, with a function to build them.

        That takes the column's new values, or one for all. Rows that are then alike come once.
        """
        spec = self._coded(self._evaluation(inputs.head(1)), 1)[1]
        terms = {
            term: places
            for term, places in zip(self.predictors.terms, spec.term_indices.values(), strict=True)
            if any(column in factor.columns for factor in term)
        }
        names = [spec.column_names[at] for places in terms.values() for at in places]
        factors = {factor for term in terms for factor in term}
        positions = [self.names.index(name) for name in names if name not in self.left_out]
        tied = set(self.left_out).union(*self.left_out.values()).intersection(names)
        alone = all(factor.columns == [column] for factor in factors)

        def build(values: ArrayLike) -> Values:
            rows = inputs.head(1) if alone and not (tied or np.ndim(values)) else inputs
            rows = rows.assign(**{column: pd.Series(values, rows.index, inputs[column].dtype)})
            if tied:
                return self._matrix(self._evaluation(rows), len(rows))[:, positions]
            evaluated = _evaluated(factors, self._evaluation(rows), self.state["categories"])
            return _finite(coding.code_part(spec, terms, evaluated, len(rows)), names)

        return positions, build

    def transforms(self, column: str) -> bool:
        """Say whether a table column enters in any other way than as it is."""
        own = (factor.node for factor in self.predictors.factors if column in factor.columns)
        return any(node != grammar.Column(column) for node in own)

    def steps_of(self, column: str, inputs: pd.DataFrame) -> dict[str, float] | None:
        """Give a value on each step, by name, if a column enters only by steps such as age > 65."""
        return steps_of(column, self.predictors.factors, self._evaluation(inputs))

    def _evaluation(self, inputs: pd.DataFrame) -> Evaluation:
        return Evaluation(values_of(inputs, self.state), deepcopy(self.state["transforms"]))

    def _coded(
        self, evaluation: Evaluation, rows: int, kept: Flags | None = None
    ) -> tuple[Values, ModelSpec]:
        values = _evaluated(self.predictors.factors, evaluation, self.state["categories"], kept)
        matrix, spec = coding.code(self.predictors.terms, values, rows)
        if {*spec.column_names} != {*self.names, *self.left_out}:
            raise InputError(
                f"The formula {self.text!r} no longer gives the fitted coefficients. Fit it again."
            )
        return _finite(matrix, spec.column_names, kept), spec

    def _matrix(self, evaluation: Evaluation, rows: int, kept: Flags | None = None) -> Values:
        """Build the matrix, refusing rows that need a column that was left out."""
        whole, spec = self._coded(evaluation, rows, kept)
        if self.names == list(spec.column_names):
            return whole
        matrix = whole[:, spec.get_column_indices(self.names)]
        extra = whole[:, spec.get_column_indices(list(self.left_out))]
        weights = pd.DataFrame(self.left_out, self.names, dtype=float).fillna(0).to_numpy()
        sizes = abs(extra) + (1 + abs(matrix)) @ abs(weights)
        if (beyond := abs(extra - matrix @ weights) > ESTIMABLE_WITHIN * sizes).any():
            needed = np.array(list(self.left_out))[beyond.any(0)].tolist()
            raise NotEstimable(
                f"The fit cannot estimate {_rows_named(beyond.any(1), kept)}: that needs "
                f"{listing(needed)}, of which the fitted rows said nothing, as of an empty cell of "
                f"an interaction. Leave those rows out, or fit a simpler formula."
            )
        return matrix


def _evaluated(
    factors: Iterable[Factor], evaluation: Evaluation, categories: Levels, kept: Flags | None = None
) -> Evaluated:
    """Evaluate factors. Those of labels keep the categories that they had when first evaluated."""
    values = {}
    for factor in factors:
        name, value = factor.name, evaluation(factor.node)
        if not by_row(value) and not isinstance(value, float):
            raise InputError(f"The formula's {name} is no term: it has no value for each row.")
        if isinstance(value, Labels):
            if (gaps := value.codes < 0).any():
                raise InputError(f"The term {name!r} has no level in {_rows_named(gaps, kept)}.")
            if name not in categories:
                categories[name] = used_levels(value)
            known = value.among(categories[name])
            if len(known.levels) < 2:
                raise InputError(f"The term {name!r} has one level throughout. Leave it out.")
            if (new := known.codes < 0).any():
                raise NotEstimable(
                    f"The factor {name!r} has a level that the fit never saw: "
                    f"{listing(used_levels(replace(value, codes=value.codes[new])))}."
                )
            value = known
        values[factor] = value
    return values


def _learned_from_people(
    predictors: Predictors, columns: Mapping[str, Values | Labels], weights: Values
) -> dict[str, State]:
    """Learn centres and knots from rows that are repeated by their weights."""
    factors = [each for each in predictors.factors if functions.counts_people(each.node)]
    if not factors:
        return {}
    repeats = np.maximum(weights * min(1, MOST_REPEATS / weights.sum()), 1).round()
    rows = np.arange(len(weights)).repeat(repeats.astype(int))

    def repeated(value: Values | Labels) -> Value:
        return replace(value, codes=value.codes[rows]) if isinstance(value, Labels) else value[rows]

    used = {name for each in factors for name in each.columns}
    people = Evaluation({name: repeated(columns[name]) for name in used}, {})
    values = _evaluated(factors, people, {})
    coding.count_columns((term for term in predictors.terms if {*term} <= {*values}), values)
    for value in values.values():
        if isinstance(value, Basis):
            value.build()
    return people.states


def _finite(matrix: Values, names: Sequence[str], kept: Flags | None = None) -> Values:
    if not (finite := np.isfinite(matrix)).all():
        raise InputError(
            f"The term {listing(np.array(names)[~finite.all(0)].tolist())} is not a finite number "
            f"in {_rows_named(~finite.all(1), kept)}."
        )
    return matrix


def _unless_all(kept: Flags | None) -> Flags | None:
    return None if kept is None or kept.all() else kept


def _rows_named(flagged: Flags, kept: Flags | None) -> str:
    """Name some of the kept rows by their place in the table."""
    if kept is not None:
        flagged = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[flagged])
    return tables.rows_named(flagged)
