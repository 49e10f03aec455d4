"""Columns whose codes have labels, as in SPSS and Stata."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.frames import with_columns
from jaxbayes.data.wording import unanswered, wording
from jaxbayes.errors import InputError


def in_fitted_codes(table: pd.DataFrame, fitted: Mapping[str, dict[str, str]]) -> pd.DataFrame:
    """Recode by label the columns that a fit took as numbers, where this table labels otherwise."""
    if not fitted:
        return table
    declared, changed = Declarations.of(table), {}
    for name, theirs in fitted.items():
        if name not in table or (own := declared.value_labels.get(name, theirs)) == theirs:
            continue
        said, known = ({code: wording(text) for code, text in x.items()} for x in (own, theirs))
        code_of = {text: code for code, text in known.items()}
        if len(code_of) < len(known):
            said, known, code_of = own, theirs, {text: code for code, text in theirs.items()}
        clashes = [
            code
            for code, text in said.items()
            if known.get(code) != text and (code in known or text in code_of)
        ]
        positions, codes = _codes(table[name], own)
        # If no label has moved, one that was reworded matters only where a row has it.
        if not any(code in codes or said[code] in code_of for code in clashes):
            continue
        lost = [bool(code) and said.get(code) not in code_of for code in codes]
        if any(lost):
            rows = tables.rows_named(np.array(lost), positions)
            code = clashes[0]
            raise InputError(
                f"Column {name!r} has other value labels than at fitting: code {code} is "
                f"{own[code]!r}, and was {theirs.get(code, 'unlabelled')!r}. So the fit cannot "
                f"tell what its codes mean in {rows}. Give it the fitted table's codes and labels."
            )
        recoded = pd.Series([*(code and code_of[said[code]] for code in codes), ""], dtype=str)
        changed[name] = as_codes(recoded, {}).take(positions)
    labels = Declarations(value_labels={name: fitted[name] for name in changed})
    return (declared | labels).on(with_columns(table, changed))


def no_answers(labels: Mapping[str, str]) -> list[str]:
    """Pick the value labels that mean no answer."""
    return unanswered([labels[code] for code in tables.in_order(labels)])


def are_categories(cells: pd.Series, labels: Mapping[str, str]) -> bool:
    """Tell categories from a measure that labels only its ends or its missing codes."""
    if not names_answers(labels):
        return False
    seen = [code for code in tables.distinct(cells)[1] if code]
    known = {*labels, *labels.values()}
    return sum(code in known for code in seen) >= 0.75 * len(seen)


def as_labels(cells: pd.Series, labels: Mapping[str, str]) -> pd.Series:
    """Give a column as its labels, in the order of their codes. A code without one is its own."""
    positions, codes = _codes(cells, labels)
    order = tables.in_order(set(codes) - {""})
    ranks = np.append(pd.Index(order).get_indexer(codes), -1)[positions]
    names = [labels.get(code, code) for code in order]
    # An unlabelled 2 beside a code that is labelled "2".
    names = names if len(set(names)) == len(names) else order
    categories = pd.Categorical.from_codes(ranks, names, ordered=True)
    return pd.Series(categories, cells.index, name=cells.name)


def as_codes(cells: pd.Series, labels: Mapping[str, str]) -> pd.Series:
    """Give a column as its codes, whether it holds those or their labels."""
    if cells.dtype.kind in "biufmM":
        return cells
    positions, codes = _codes(cells, labels)
    known = pd.Series([*(code or None for code in codes), None], dtype=str)
    numbers = pd.to_numeric(known, "coerce")
    values = numbers if numbers.count() == known.count() else known
    return values.take(positions).set_axis(cells.index).rename(cells.name)


def _codes(cells: pd.Series, labels: Mapping[str, str]) -> tuple[tables.Positions, list[str]]:
    positions, names = tables.distinct(cells)
    if cells.dtype.kind in "biuf":
        return positions, names
    code_of = {text: code for code, text in labels.items()}
    return positions, [code_of.get(name, name) for name in names]


def names_answers(labels: Mapping[str, str]) -> bool:
    """Say whether at least two labels are answers."""
    return len(labels) - len(no_answers(labels)) >= 2
