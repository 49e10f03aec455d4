"""Applying what the user declared: missing codes, and the order of labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.declarations import ALL, THROUGH, ByColumn, Declarations
from jaxbayes.data.frames import with_columns
from jaxbayes.data.names import IDENTIFIER
from jaxbayes.data.value_labels import as_labels
from jaxbayes.errors import InputError, listing

MOST_NOTED = 20


def coded_cells(table: pd.DataFrame, declared: Declarations) -> dict[str, tables.Flags]:
    """Flag the cells that hold a missing code, in the columns that have any."""
    names = [name for name in table if ALL in declared.missing or name in declared.missing]
    found = {}
    for name in _possibly_coded(table[names], declared):
        cells, codes = table[name], declared.missing_in(name)
        if name not in declared.missing and IDENTIFIER.search(name):
            # Patient 99 is a patient, if there are higher numbers.
            top = pd.to_numeric(cells, "coerce").max()
            codes = {code for code in codes if not (code.isdecimal() and int(code) < top)}
        numbers = _numbers(codes)
        if cells.dtype.kind in "iuf":
            flags = cells.isin(numbers).to_numpy(bool) | _in_ranges(cells, codes)
        else:
            positions, spelled = tables.distinct(cells)
            text = pd.Series(spelled, dtype=str)
            as_numbers = pd.to_numeric(text.str.replace(",", "."), "coerce")
            coded = text.str.casefold().isin(codes) | as_numbers.isin(numbers)
            labels = declared.value_labels.get(name, {})
            code_of = pd.to_numeric(text.map({own: code for code, own in labels.items()}), "coerce")
            coded |= _in_ranges(code_of.fillna(as_numbers), codes)
            flags = np.append(coded, False)[positions]
        if flags.any():
            found[name] = flags
    return found


def without_codes(table: pd.DataFrame, declared: Declarations) -> tuple[pd.DataFrame, list[str]]:
    """Make gaps of the declared codes, and say how many there were."""
    if not (coded := coded_cells(table, declared) if declared.missing else {}):
        return table, []
    counts = {name: int(flags.sum()) for name, flags in coded.items()}
    listed = ", ".join(f"{name} ({count:,})" for name, count in list(counts.items())[:MOST_NOTED])
    more = " and more" if len(counts) > MOST_NOTED else ""
    note = f"{sum(counts.values()):,} declared missing codes were read as gaps, in {listed}{more}."
    blanked = {name: _blanked(table[name], flags) for name, flags in coded.items()}
    return with_columns(table, blanked), [note]


def scales_by_column(table: pd.DataFrame, ordered: object, declared: Declarations) -> ByColumn:
    """Check the user's `ordered`, and give each scale to the columns that mostly hold it."""
    scales = ordered.values() if isinstance(ordered, Mapping) else ordered
    if not np.iterable(scales) or not all(
        isinstance(scale, list | tuple)
        and len({name.casefold() for name in tables.labels(scale)}) == len(scale) > 1
        for scale in scales
    ):
        raise InputError(
            'ordered lists distinct labels from lowest to highest: by column, as in {"pain": '
            '["no", "mild", "severe"]}, or for all, as in [["never", "sometimes", "often"]].'
        )
    if isinstance(ordered, Mapping):
        return {str(name): tables.labels(scale) for name, scale in ordered.items()}
    listed, found = list(map(tables.labels, scales)), {}
    for name, dtype in table.dtypes.items() if listed else ():
        if dtype.kind not in "biufM" or name in declared.value_labels:
            shares = [(_ranks(table[name], each, declared).dropna() >= 0).mean() for each in listed]
            if np.nan_to_num(shares).max() > 0.5:
                found[name] = listed[np.argmax(shares)]
    return found


def in_order(table: pd.DataFrame, declared: Declarations) -> tuple[pd.DataFrame, list[str]]:
    """Make ordered categories of the columns that have a scale."""
    changed = {}
    for name, scale in declared.ordered.items():
        if name not in table or table[name].dtype == pd.CategoricalDtype(scale, ordered=True):
            continue
        ranks = _ranks(cells := table[name], scale, declared)
        if (unknown := (ranks < 0).to_numpy()).any():
            raise InputError(
                f"Column {name!r} holds {listing(cells[unknown].unique().tolist())} "
                f"({tables.rows_named(unknown)}), which its order {listing(scale, 12)} lacks. "
                f"Correct those cells, add them to the order, or declare them missing."
            )
        changed[name] = pd.Categorical.from_codes(ranks.fillna(-1).astype(int), scale, ordered=True)
    notes = [f"Read as ordered labels: {listing(changed, 12)}."] if changed else []
    return with_columns(table, changed), notes


def kept_as_real(table: pd.DataFrame, used: Collection[str]) -> Declarations:
    """Exempt the columns that still hold a missing code, having been computed after reading."""
    declared = Declarations.of(table)
    holding = coded_cells(table.filter(used), declared) if declared.missing else {}
    missing = {name: codes for name, codes in declared.missing.items() if name not in holding}
    real = dict.fromkeys(holding, missing[ALL]) if ALL in missing else {}
    return replace(declared, missing=missing) | Declarations(real=real)


def _possibly_coded(table: pd.DataFrame, declared: Declarations) -> list[str]:
    """Pass over most columns of a wide table in one step."""
    numeric = table.select_dtypes("number")
    codes = _numbers({code for own in declared.missing.values() for code in own})
    if THROUGH in "".join(declared.missing.get(ALL, ())):
        return list(table)
    clean = set(numeric.columns[~numeric.isin(codes).any()]) - declared.value_labels.keys()
    clean -= {name for name, own in declared.missing.items() if THROUGH in "".join(own)}
    return [name for name in table if name not in clean]


def _in_ranges(numbers: pd.Series, codes: set[str]) -> tables.Flags:
    flags = np.zeros(len(numbers), bool)
    for ends in (code.split(THROUGH, 1) for code in codes if THROUGH in code):
        low, high = pd.to_numeric(ends, "coerce")
        flags |= numbers.between(low, high).to_numpy(bool, na_value=False)
    return flags


def _numbers(codes: set[str]) -> list[float]:
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=str), "coerce").dropna()
    return tables.in_both_precisions(numbers.tolist())


def _blanked(cells: pd.Series, flags: tables.Flags) -> pd.Series:
    if cells.dtype == "category":
        return cells.cat.remove_categories(cells[flags].unique().tolist())
    if cells.dtype.kind in "iu" and cells.max() > 2**53:
        cells = cells.convert_dtypes()
    return cells.mask(flags)


def _ranks(cells: pd.Series, scale: Sequence[str], declared: Declarations) -> pd.Series:
    """Place each cell on a scale, whatever its case: NaN for a gap, and -1 if it is not there."""
    known = dict.fromkeys((gap.casefold() for gap in tables.GAP_SPELLINGS), np.nan)
    if labels := declared.value_labels.get(str(cells.name)):
        cells = as_labels(cells, labels)
        known |= {labels.get(name, name).casefold(): rank for rank, name in enumerate(scale)}
    known |= {name.casefold(): rank for rank, name in enumerate(scale)}
    positions, names = tables.distinct(cells)
    ranks = np.array([*(known.get(name.casefold(), -1) for name in names), np.nan])
    return pd.Series(ranks[positions])
