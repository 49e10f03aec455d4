"""Taking a formula's columns from a table, as numbers or as labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import AS_FACTOR
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.formulas.factors import State, used_levels
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.data.formulas.values import Labels, Value, places_among
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError

type Levels = dict[str, list[str]]


class Learned(TypedDict):
    """What a formula learned from the fitted table.

    Attributes:
        transforms: By call, its centres, scales or knots.
        categories: By factor, its levels.
        orders: By ordered column, all its levels, used or not. Formats 1 and 2 lack this.
        value_labels: By column of an SPSS or Stata file, the label of each code.
    """

    transforms: dict[str, State]
    categories: Levels
    orders: NotRequired[Levels]
    value_labels: NotRequired[dict[str, Mapping[str, str]]]


def learn_inputs(
    predictors: Predictors, table: pd.DataFrame, kept: Flags | None
) -> tuple[dict[str, Values | Labels], Levels, Levels]:
    """Read the `kept` rows. Also give the levels that they use, and all of each ordered column."""
    columns: dict[str, Values | Labels] = {}
    levels, orders, labelled = {}, {}, Declarations.of(table).value_labels
    for name in predictors.columns:
        cells = tables.column(table, name)
        if not _is_factor(cells, name, predictors):
            values = tables.numbers(cells, AS_FACTOR)
            columns[name] = values if kept is None else values[kept]
            continue
        labels = replace(_labels(cells), value_labels=labelled.get(name, {}))
        labels = labels if kept is None else replace(labels, codes=labels.codes[kept])
        levels[name] = used_levels(labels)
        if len(levels[name]) < 2:
            raise InputError(
                f"Column {name!r} has one level throughout. Leave it out of the formula."
            )
        if labels.ordered:
            orders[name] = labels.levels
        columns[name] = labels if labels.ordered else labels.among(levels[name])
    return columns, levels, orders


def read_inputs(
    names: list[str], levels: Levels, table: pd.DataFrame, kept: Flags | None
) -> pd.DataFrame:
    """Read columns as numbers and categoricals, refusing a new level in the `kept` rows."""

    def read(name: str) -> object:
        cells = tables.column(table, name)
        if name not in levels:
            return tables.numbers(cells, AS_FACTOR)
        cells = cells if kept is None or kept.all() else cells.convert_dtypes().where(kept)
        # This table may write TRUE where the fitted one had True.
        spelled = tables.distinct(cells)[1]
        respelled = dict(zip(places_among(spelled, levels[name]).tolist(), spelled, strict=True))
        known = [respelled.get(at, level) for at, level in enumerate(levels[name])]
        codes = np.nan_to_num(tables.positions(cells, known), nan=-1).astype(np.intp)
        return pd.Categorical.from_codes(codes, levels[name])

    return pd.DataFrame({name: read(name) for name in names}, range(len(table)), copy=False)


def values_of(inputs: pd.DataFrame, state: Learned) -> dict[str, Value]:
    """Give what `read_inputs` read as the values of a formula, by the `state` of its design."""
    orders, labelled = state.get("orders", {}), state.get("value_labels", {})

    def value(name: str, cells: pd.Series) -> Value:
        if cells.dtype != "category":
            return np.asarray(cells.to_numpy(float))
        labels = Labels(cells.cat.codes.to_numpy(np.intp), cells.cat.categories.tolist())
        labels = replace(labels, value_labels=labelled.get(name, {}))
        return replace(labels.among(orders[name]), ordered=True) if name in orders else labels

    return {name: value(name, cells) for name, cells in inputs.items()}


def _is_factor(cells: pd.Series, name: str, predictors: Predictors) -> bool:
    """Text is a factor, unless it is mostly numbers: those have a stray cell to report."""
    if cells.dtype == "category" or name in predictors.label_columns:
        return True
    if cells.dtype.kind in "biufmM":
        return False
    return name in predictors.declared_factors or not tables.mostly_numbers(cells)


def _labels(cells: pd.Series) -> Labels:
    """Code a column by its categories, or else by its labels in sorted order."""
    if cells.dtype == "category":
        labels = Labels(cells.cat.codes.to_numpy(), tables.labels(cells.cat.categories))
        levels = list(dict.fromkeys(filter(None, labels.levels)))
        return replace(labels.among(levels), ordered=bool(cells.cat.ordered))
    codes, distinct = pd.factorize(cells)
    labels = Labels(codes, tables.labels(distinct))
    return labels.among(tables.in_order({*labels.levels} - {""}))
