"""The groups of rows that a formula's factors form, and its steps, such as I(age > 65)."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray

from jaxbayes.data.formulas import grammar
from jaxbayes.data.formulas.coding import Evaluated
from jaxbayes.data.formulas.evaluation import Evaluation
from jaxbayes.data.formulas.grammar import Call, Chain, Column, Node, spell
from jaxbayes.data.formulas.standardising import BLOCK_ROWS
from jaxbayes.data.formulas.terms import Factor, Term
from jaxbayes.data.formulas.values import Labels, Value, numbers
from jaxbayes.data.tables import Positions

OPPOSITES = {">": "<=", ">=": "<", "==": "!=", "<=": ">", "<": ">=", "!=": "=="}


def groupings(terms: Sequence[Term], values: Evaluated) -> list[Positions]:
    """Number the rows by the levels of each factor, and by the cells of each interaction of them.

    A column of two values counts as a factor, and so does a set of dummies. Groupings that are the
    same come once.
    """
    levels = {factor.name: levels_of(value) for factor, value in values.items()}
    levels |= _dummy_sets(
        {name: codes for name, codes in levels.items() if codes is not None and codes.max() == 1}
    )

    def every() -> Iterator[Positions]:
        for term in terms:
            if own := [codes for each in term if (codes := levels[each.name]) is not None]:
                yield from own
                yield cells_of(own)

    return list({hash(codes.tobytes()): codes for codes in every()}.values())


def cells_of(groupings: Sequence[Positions]) -> Positions:
    """Number the rows by their combination of levels."""
    return reduce(lambda cells, codes: _numbered(cells * len(codes) + codes), groupings)


def _dummy_sets(flags: dict[str, Positions]) -> dict[str, Positions]:
    """Give the levels of the factor that some two-valued columns spell, its reference among them.

    Each pair of those has an empty cell, and together they have one more cell than columns.
    """
    if len(flags) < 2:
        return {}
    from scipy.sparse.csgraph import connected_components

    matrix, names = np.array(list(flags.values()), bool), np.array(list(flags))
    both = np.zeros((len(flags), len(flags)))
    for at in range(0, matrix.shape[1], BLOCK_ROWS):
        both += (block := matrix[:, at : at + BLOCK_ROWS].astype(float)) @ block.T
    ones = np.diag(both)
    # Every column is 0 in the first row, so that cell is never empty.
    count, member = connected_components((both == 0) | (both == ones) | (both == ones[:, None]))
    found: dict[str, Positions] = {}
    for own in (names[member == number].tolist() for number in range(count)):
        if (cells := cells_of([flags[name] for name in own])).max() == len(own):
            found |= dict.fromkeys(own, cells)
    return found


def levels_of(value: Value) -> Positions | None:
    """Number the rows by the value of a factor, unless that is continuous."""
    if isinstance(value, Labels):
        return _numbered(value.codes)
    if not isinstance(value, np.ndarray | BooleanArray):
        return None
    values = numbers(value)
    if len(np.unique(values[:100])) > 2:
        return None
    differs = values != values[0]
    other = values[differs.argmax()]
    return differs.astype(np.intp) if (values == other).sum() == differs.sum() else None


def steps_of(column: str, factors: list[Factor], evaluate: Evaluation) -> dict[str, float] | None:
    """Name each step and give a value on it, lowest first, if a column enters only by steps.

    The names are the formula's own words, since a report quotes no row's value.
    """
    steps, levels = {}, []
    unexplored = [factor.node for factor in reversed(factors)]
    while unexplored:
        if (node := unexplored.pop()) == Column(column):
            return None
        names = grammar.columns_in(node)
        own = names == [column] and not (isinstance(node, Call) and node.function == "I")
        if own and (codes := levels_of(value := evaluate(node))) is not None:
            steps[node] = value
            levels.append(codes)
        elif column in names:
            unexplored += reversed(grammar.parts(node))
    cells = pd.Series(numbers(evaluate(Column(column))))
    lowest = cells[cells.groupby(cells_of(levels)).idxmin()].sort_values()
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


def _numbered(values: Positions) -> Positions:
    """Number values in the order of their first rows, which no recoding changes."""
    return np.asarray(pd.factorize(values)[0])
