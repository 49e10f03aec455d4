"""The kinds of column that a model can ask for, and the one place that reads a column as each."""

from collections.abc import Mapping
from enum import Enum, auto
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from jaxbayes.data import dates, recoding, tables, wording
from jaxbayes.data.declarations import ADVICE, ALL, Declarations, as_toml, toml
from jaxbayes.data.frames import with_columns
from jaxbayes.data.value_labels import are_categories, as_codes, as_labels
from jaxbayes.errors import InputError, listing

# Each language has its own: #VALUE! is #WERT! and #¡VALOR! too.
SPREADSHEET_ERROR = r"#([^ ]+[!?]|NV|N/[BD]|#+)|Err:5[0-9][0-9]"
# How a spreadsheet shows a long id, and saves it as text.
ROUNDED_ID = r"[0-9][.,][0-9]{1,8}[eE]\+[1-9][0-9]"
CURRENCY = r"[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|[CA][AU]D|[SDN][EKO]K|JPY|CNY|INR|kr\.?|Rs\.?"
# Such as 5 mg, <0.1, USD 12, 120/80, 9:30 or Jan-23. More of them than `MOST_DOSES` are no factor.
MEASUREMENT = rf"[<>≤≥~(]?=? ?[-+]?(({CURRENCY}) ?|(?i:{dates.MONTHS})[a-z]*[-/ ])?\.?\d"
BAND, MOST_DOSES = r"\d{1,3} ?(-|–|to) ?\d{1,3}\D*", 12
AS_FACTOR = "To use the column as a factor, write C(...) around it."
NO_ORDER = (
    "Text has no order: declare one as `ordered`, code the answers as numbers, or leave the "
    "column out."
)


class Kind(Enum):
    """What a model takes a column for."""

    ID = auto()  # Whose row it is. Its labels are never saved as declarations.
    LABEL = auto()
    NUMBER = auto()
    ORDERED = auto()  # Numbers, or ordered categories.
    DATE = auto()  # Dates, or counts of days.
    PERIOD = auto()  # Dates if it holds them, and otherwise as it comes: numbers or labels.
    OUTCOME = auto()  # Labels, one of which is the event.
    COVARIATE = auto()  # Numbers or labels, whichever it proves to be.
    OPERAND = auto()  # A covariate in arithmetic, for which labelled codes are numbers.


SPELLED = Kind.ID, Kind.LABEL
UNDECIDED = Kind.ORDERED, Kind.COVARIATE, Kind.OPERAND

type Kinds = Mapping[str, Kind]


def typed(table: pd.DataFrame, kinds: Kinds) -> pd.DataFrame:
    """Read the table's columns as their kinds: to numbers, dates or categories.

    Reading the result again changes nothing, and costs little.
    """
    declared, dtypes = Declarations.of(table), tables.dtypes(table)
    numeric, text, changed, day_first = set(declared.numeric), set(declared.text), {}, None
    for name, kind in kinds.items():
        if name not in dtypes or (kind is Kind.NUMBER and dtypes[name].kind in "biuf"):
            continue
        cells = given = table[name]
        labels = declared.value_labels.get(name)
        if cells.dtype == object and not all(map(is_hashable, cells.head(tables.PROBED_ROWS))):
            raise InputError(f"Column {name!r} holds lists or the like. Give one value in a cell.")
        if declared.as_stored:
            changed[name] = _as_stored(cells, declared)
            continue
        if kind in UNDECIDED and name in numeric:
            kind = Kind.NUMBER
        elif kind in (Kind.COVARIATE, Kind.OPERAND) and name in text:
            kind = Kind.LABEL
        if labels and (name not in declared.ordered or kind is Kind.NUMBER):
            coded = name in numeric or kind in (Kind.NUMBER, Kind.DATE, Kind.PERIOD, Kind.OPERAND)
            measure = kind in UNDECIDED and name not in text and not are_categories(cells, labels)
            cells = as_codes(cells, labels) if coded or measure else as_labels(cells, labels)
        if kind is Kind.DATE or (kind is Kind.PERIOD and dates.are_dates(cells)):
            cells, order = dates.read(cells, declared.day_first)
            day_first = order if day_first is None else day_first
        else:
            cells = _read(cells, kind, declared)
        if cells is not given:
            changed[name] = cells
    return (declared | Declarations(day_first=day_first)).on(with_columns(table, changed))


def to_remember(table: pd.DataFrame, kinds: Kinds) -> Declarations:
    """Give what a fit needs in order to read new tables as it read this typed one."""
    declared = recoding.kept_as_real(table, kinds)
    undecided = {
        name: table[name].dtype
        for name, kind in kinds.items()
        if kind not in (Kind.NUMBER, Kind.DATE) and name in table and not declared.as_stored
    }
    items = {
        name: tables.labels(dtype.categories)
        for name, dtype in undecided.items()
        if kinds[name] is Kind.ORDERED and dtype == "category"
    }

    def used[Own](by_column: dict[str, Own]) -> dict[str, Own]:
        return {name: own for name, own in by_column.items() if name == ALL or name in kinds}

    # Nobody's id is saved.
    ids = {name for name in kinds if kinds[name] is Kind.ID}
    scales, labels = used(declared.ordered) | items, used(declared.value_labels)
    return Declarations(
        missing=used(declared.missing),
        real={name: [ALL] if name in ids else own for name, own in used(declared.real).items()},
        ordered={
            name: scales[name] for name in scales if tables.column(table, name).dtype == "category"
        },
        value_labels={name: own for name, own in labels.items() if name not in ids},
        day_first=declared.day_first,
        decimal=declared.decimal,
        numeric=[name for name, dtype in undecided.items() if dtype.kind in "biuf"],
        text=[name for name, dtype in undecided.items() if dtype == "category"],
        as_stored=declared.as_stored,
    )


def _read(cells: pd.Series, kind: Kind, declared: Declarations) -> pd.Series:
    name, is_category = str(cells.name), cells.dtype == "category"
    if kind in (Kind.COVARIATE, Kind.OPERAND):
        if not is_category and dates.are_dates(cells):
            raise InputError(
                f"Column {name!r} holds dates. Give it as a number, such as the days since the "
                f"study began, or as a factor: write C(...) around it."
            )
        if is_category or not (cells.dtype.kind in "biufm" or tables.mostly_numbers(cells)):
            return _as_factor(cells, declared)
        return _as_numbers(cells, declared, AS_FACTOR)
    if kind is Kind.ORDERED:
        ordered = is_category and cells.cat.ordered
        return cells if ordered else _as_numbers(cells, declared, NO_ORDER)
    if kind is Kind.NUMBER:
        return _as_numbers(cells, declared, "")
    return _as_labels(cells, declared, is_outcome=kind is Kind.OUTCOME)


def _as_numbers(cells: pd.Series, declared: Declarations, advice: str) -> pd.Series:
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype == "category" and cells.cat.ordered:
        advice = "Give its ordered categories as numbers or, for a graph, use CopulaGraph."
    values = tables.numbers(cells, advice, declared.marks or "")
    return pd.Series(values, cells.index, name=cells.name)


def _as_factor(cells: pd.Series, declared: Declarations) -> pd.Series:
    factor = _as_labels(cells, declared)
    levels = pd.Series(factor.cat.categories).astype(str)
    measured = levels.str.match(MEASUREMENT) & ~levels.str.fullmatch(BAND)
    if cells.dtype != "category" and measured.sum() > max(MOST_DOSES, len(levels) / 2):
        raise InputError(
            f"Column {cells.name!r} holds measurements written as text, such as "
            f"{listing(levels[measured], 3)}. Leave only the numbers in its cells. {AS_FACTOR}"
        )
    return factor


def _as_labels(cells: pd.Series, declared: Declarations, is_outcome: bool = False) -> pd.Series:
    name = str(cells.name)
    if cells.dtype.kind == "f":
        digits = np.finfo(getattr(cells.dtype, "numpy_dtype", cells.dtype)).nmant + 1
        if (long := (cells.abs() >= 2**digits).to_numpy(bool, na_value=False)).any():
            raise _rounded_labels(name, tables.rows_named(long))
    if cells.dtype.kind in "biufmM":
        return cells
    is_category = cells.dtype == "category"
    positions, values = (
        (cells.cat.codes.to_numpy(), cells.cat.categories) if is_category else pd.factorize(cells)
    )
    names, gaps = tables.as_text(values), [""]
    if is_outcome:
        gaps = [gap for gap in tables.GAP_SPELLINGS if not (gap and declared.is_real(name, gap))]
    present = np.bincount(positions + 1, minlength=len(names) + 1)[1:] > 0
    _require_clear(names.where(present, ""), positions, name, declared, is_outcome)
    levels = pd.Series(names[~names.isin(gaps)].unique())
    if is_category and len(levels) == len(names):
        return cells
    order = pd.Index(levels if is_category else tables.in_order(levels), dtype=str)
    codes = np.append(order.get_indexer(names), -1)[positions]
    ordered = is_category and cells.cat.ordered
    return pd.Series(pd.Categorical.from_codes(codes, order, ordered), cells.index, name=name)


def _require_clear(
    names: pd.Series, positions: tables.Positions, name: str, declared: Declarations, folded: bool
) -> None:
    """Refuse errors among labels, an NA that could be a gap, and unless `folded`, near twins."""
    rows = partial(tables.rows_named, codes=positions)
    if (errors := names.str.fullmatch(SPREADSHEET_ERROR)).any():
        raise InputError(
            f"Column {name!r} holds the spreadsheet error {listing(names[errors])} "
            f"({rows(errors)}). Correct those cells, or leave them empty."
        )
    if folded:
        return
    if (rounded := names.str.fullmatch(ROUNDED_ID)).any():
        raise _rounded_labels(name, rows(rounded))
    marks = [] if name in declared.text else wording.placeholders(names)
    doubts = [*declared.doubtful.get(name, ()), *marks]
    doubts = [gap for gap in doubts if not declared.is_real(name, gap)]
    if (doubtful := names.isin(doubts)).any():
        values = as_toml({name: names[doubtful].tolist()})
        raise InputError(
            f"Column {name!r} holds {listing(names[doubtful])} ({rows(doubtful)}) among other "
            f"labels, and nothing in the file tells whether that is a label or a gap. Declare "
            f"missing = {values} or real = {values}: {ADVICE}."
        )
    distinct = pd.Series(names[names != ""].unique())
    keys = wording.plain(distinct)
    if keys.is_unique:
        return
    alike = distinct[keys.duplicated(keep=False)].groupby(keys).agg(list)
    if twins := [own for own in alike if not any(declared.is_real(name, each) for each in own)]:
        pairs = "; ".join(" and ".join(map(repr, own)) for own in twins[:6])
        rarest = min(twins[0], key=lambda own: np.append(names == own, False)[positions].sum())
        raise InputError(
            f"Column {name!r} has labels that differ only in case, spacing or punctuation: {pairs} "
            f"({rarest!r} is in {rows(names == rarest)}). Spell each one way or, if they do "
            f"differ, declare real = {{ {toml(name)} = true }}: {ADVICE}."
        )


def _rounded_labels(name: str, rows: str) -> InputError:
    return InputError(
        f"Column {name!r} holds numbers too long to have kept their last digits ({rows}), so "
        f"different labels may have merged. Export or read that column as text."
    )


def _as_stored(cells: pd.Series, declared: Declarations) -> pd.Series:
    """Give a column as the releases that guessed its type did, whose fits know it that way."""
    name = str(cells.name)
    if name in declared.value_labels and name not in declared.ordered:
        return as_codes(cells, declared.value_labels[name])
    if declared.marks is None or cells.dtype != "str":
        return cells
    cells = cells.mask(cells.isin(declared.doubtful.get(name, ())))
    numbers = pd.to_numeric(cells, "coerce")
    return numbers if numbers.count() == cells.count() else cells
