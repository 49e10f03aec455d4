"""What formulas take their columns for."""

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.data.formulas.terms import DOT


def formula_kinds(*texts: str) -> dict[str, Kind]:
    """Give the kind of each column that the right-hand sides of some formulas read."""
    kinds: dict[str, Kind] = {}
    for text in texts:
        predictors = Predictors.parse(text)
        for name in predictors.columns:
            other = Kind.OPERAND if name in predictors.operands else Kind.COVARIATE
            if kinds.get(name, Kind.LABEL) is Kind.LABEL:
                kinds[name] = Kind.LABEL if name in predictors.label_columns else other
    # A dot's columns are not known until there is a table.
    kinds.pop(DOT.name, None)
    return kinds
