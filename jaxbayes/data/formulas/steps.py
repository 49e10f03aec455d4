"""The steps into which a formula divides a column, as I(age > 65) and cut(age, ...) do."""

import pandas as pd
from pandas.arrays import BooleanArray

from jaxbayes.data.formulas import grammar
from jaxbayes.data.formulas.evaluation import Evaluation
from jaxbayes.data.formulas.grammar import Call, Chain, Column, Node, spell
from jaxbayes.data.formulas.levels import cells_of, levels_of
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.data.formulas.values import Labels, Value, numbers

OPPOSITES = {">": "<=", ">=": "<", "==": "!=", "<=": ">", "<": ">=", "!=": "=="}


def steps_of(column: str, predictors: Predictors, evaluate: Evaluation) -> dict[str, float] | None:
    """Name each step and give a value on it, lowest first, if a column enters only by steps.

    The names are the formula's own words, since a report quotes no row's value.
    """
    steps, groupings = {}, []
    unexplored = [factor.node for factor in reversed(predictors.factors)]
    while unexplored:
        if (node := unexplored.pop()) == Column(column):
            return None
        names = grammar.columns_in(node)
        own = names == [column] and not (isinstance(node, Call) and node.function == "I")
        if own and (codes := levels_of(value := evaluate(node))) is not None:
            steps[node] = value
            groupings.append(codes)
        elif column in names:
            unexplored += reversed(grammar.parts(node))
    cells = pd.Series(numbers(evaluate(Column(column))))
    lowest = cells[cells.groupby(cells_of(groupings)).idxmin()].sort_values()
    return {
        " and ".join(_in_words(node, value, row) for node, value in steps.items()): cell
        for row, cell in lowest.items()
    }


def _in_words(node: Node, value: Value, row: int) -> str:
    match value, node:
        case Labels(codes, levels), _:
            return levels[codes[row]]
        case BooleanArray(), _ if value[row]:
            return spell(node)
        case BooleanArray(), Chain(operands, (sign,)) if sign in OPPOSITES:
            return spell(Chain(operands, (OPPOSITES[sign],)))
        case BooleanArray(), _:
            return f"not {spell(node, grammar.ATOM)}"
    return f"{spell(node)} = {numbers(value)[row]:g}"
