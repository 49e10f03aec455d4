"""Model formulas that are safe to take from a file, and designs that can be saved."""

from jaxbayes.data.formulas.design import Design
from jaxbayes.data.formulas.syntax import (
    Predictors,
    columns_of,
    covariate_text,
    expand_dot,
    formula_kinds,
    split_formula,
)

__all__ = [
    "Design",
    "Predictors",
    "columns_of",
    "covariate_text",
    "expand_dot",
    "formula_kinds",
    "split_formula",
]
