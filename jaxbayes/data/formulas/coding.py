"""From evaluated factors to a design's columns. formulaic codes them, and gets no code to run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import psutil
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.parser import types
from formulaic.transforms import C
from formulaic.transforms.contrasts import SumContrasts, TreatmentContrasts
from pandas.arrays import BooleanArray

from jaxbayes.data.formulas.terms import MOST_TERMS, Factor, Term, term_name
from jaxbayes.data.formulas.values import Basis, Labels, Value, numbers
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError

type Evaluated = Mapping[Factor, Value]

# formulaic takes a minute to merge the thousand absent margins of ten factors.
MOST_ABSENT_MARGINS = 128


def code(terms: Sequence[Term], values: Evaluated, rows: int) -> tuple[Values, ModelSpec]:
    """Give a design of full rank, and the specification that names its columns."""
    count = count_columns(terms, values)
    if (needed := 16 * rows * count) > 2**28 and needed > psutil.virtual_memory().available:
        raise InputError(
            f"The formula's {count:,} coefficients for {rows:,} rows need {needed / 2**30:.1f} "
            f"GiB, which is more memory than is free. Fit fewer terms."
        )
    formula = SimpleFormula(list(map(_looked_up, terms)), _ordering="none")
    # A frame is filled by columns, several times faster than formulaic fills an array.
    matrix, spec = _built(ModelSpec(formula, output="pandas", na_action="ignore"), values, rows)
    if matrix.shape[1] != count:
        raise InputError(
            "Two coefficients would have one name, or a level begins with __. Rename that column "
            "or level."
        )
    return matrix, spec


def code_part(spec: ModelSpec, terms: Iterable[Term], values: Evaluated, rows: int) -> Values:
    """Give the columns of some terms, coded as they are beside the others."""
    return _built(spec.subset(list(map(_looked_up, terms))), values, rows)[0]


def count_columns(terms: Iterable[Term], values: Evaluated) -> int:
    """Count a design's columns before any is built, and refuse too many, as a person's id gives."""
    spanned: dict[frozenset[Factor], int] = {}
    for term in terms:
        labelled = [factor for factor in term if _spans_intercept(values[factor])]
        widths = {factor: _width(values[factor]) - (factor in labelled) for factor in term}
        own = math.prod(widths.values())
        # A term also spans its margins: itself without some of its factors of labels.
        margins = (
            frozenset(term).difference(absent)
            for size in range(len(labelled) + 1)
            for absent in combinations(labelled, size)
        )
        before = len(spanned)
        for margin in margins:
            spanned.setdefault(margin, math.prod(map(widths.__getitem__, margin)))
            if len(spanned) > before + MOST_ABSENT_MARGINS:
                raise InputError(f"{term_name(term)!r} crosses too many factors. Cross fewer.")
        if sum(spanned.values()) > MOST_TERMS:
            raise InputError(
                f"The formula gives too many coefficients, {own:,} of them from "
                f"{term_name(term)!r}. The limit is {MOST_TERMS:,}."
            )
    return sum(spanned.values())


def _looked_up(term: Term) -> types.Term:
    factors = [types.Factor(factor.name, eval_method="lookup") for factor in term]
    return types.Term(factors or [types.Factor("1", eval_method="literal")])


def _built(spec: ModelSpec, values: Evaluated, rows: int) -> tuple[Values, ModelSpec]:
    with np.errstate(all="ignore"):
        context = {factor.name: _codable(value, rows) for factor, value in values.items()}
        built = spec.get_model_matrix(pd.DataFrame(index=range(rows)), context)
    return np.asarray(built, float), built.model_spec


def _codable(value: Value, rows: int) -> object:
    numeric = partial(FactorValues, kind="numerical")
    match value:
        case Labels(codes, levels, contrast=(sums, reference)):
            base = levels[0 if reference is None else value.find(reference)]
            contrasts = SumContrasts() if sums else TreatmentContrasts(base)
            return C(pd.Categorical.from_codes(codes, levels), contrasts)
        case BooleanArray():
            sides = {"False": numbers(~value), "True": numbers(value)}
            return numeric(sides, spans_intercept=True, drop_field="False", format_reduced="{name}")
        case Basis(names, build, spans_intercept):
            columns = dict(zip(names, build().T, strict=True))
            return numeric(columns, spans_intercept=spans_intercept, drop_field=names[0])
    return np.broadcast_to(numbers(value), rows)


def _spans_intercept(value: Value) -> bool:
    basis = isinstance(value, Basis) and value.spans_intercept
    return basis or isinstance(value, Labels | BooleanArray)


def _width(value: Value) -> int:
    match value:
        case Labels(levels=names) | Basis(names):
            return len(names)
    return 2 if isinstance(value, BooleanArray) else 1
