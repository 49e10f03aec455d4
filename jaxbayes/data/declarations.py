"""What is known of a table beyond its cells. A frame carries it, and a fit remembers it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from jaxbayes.data.tables import GAP_SPELLINGS, labels
from jaxbayes.errors import InputError

KEY = "jaxbayes"
# Stands for every column, and in `real` for every value.
ALL = "*"
# Joins the ends of a range of missing values, as in SPSS.
THROUGH = " thru "
ADVICE = "pass it to jb.read_table or set it under [data] in the config"

type ByColumn = dict[str, list[str]]


@dataclass(frozen=True)
class Declarations:
    """How a table is read. Its fields convert to JSON.

    Attributes:
        missing, real: Values that mean no answer, and values that only seem to.
        ordered: Labels from lowest to highest.
        value_labels: What an SPSS or Stata file calls each code.
        shown: The columns whose codes were replaced by those labels.
        day_first: The order of dates such as 01/02/2024, where the column does not tell.
        numeric, text: Columns that could have been either, by what a fit found them to be.
        as_stored: For a fit saved before columns had kinds, whose codes and numbers stay as such.
        marks: The decimal marks that the file shows, or None if the table was never text.
        decimal: The decimal mark, if the user gave it.
        doubtful: Spellings such as NA that could be labels or gaps.
        notes: What was done to the table, in sentences that hold counts and no row's value.
    """

    missing: ByColumn = field(default_factory=dict)
    real: ByColumn = field(default_factory=dict)
    ordered: ByColumn = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    shown: list[str] = field(default_factory=list)
    day_first: bool | None = None
    numeric: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    as_stored: bool = False
    marks: str | None = None
    decimal: str | None = None
    doubtful: ByColumn = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Give what a frame carries."""
        return cls(**json.loads(table.attrs.get(KEY, "{}")))

    def on(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a frame that carries this. As text it costs nothing when pandas copies `attrs`."""
        table = table.copy(deep=False)
        fields = self.fields()
        others = {name: value for name, value in table.attrs.items() if name != KEY}
        table.attrs = others | {KEY: json.dumps(fields)} if fields else others
        return table

    def fields(self) -> dict[str, object]:
        """Give the fields that say something."""
        blank = vars(Declarations())
        return {name: value for name, value in vars(self).items() if value != blank[name]}

    def having(self, fields: Mapping[str, Any]) -> Self:
        """Replace some fields, given by name."""
        return replace(self, **fields)

    def __or__(self, later: "Declarations") -> Self:
        """Join two. Codes and notes add up, and otherwise the later holds."""
        joined = later.fields()
        for name in ("missing", "real"):
            ours, theirs = getattr(self, name), getattr(later, name)
            joined[name] = {
                key: _once([*ours.get(key, ()), *theirs.get(key, ())]) for key in ours | theirs
            }
        for name in ("ordered", "value_labels", "doubtful"):
            joined[name] = getattr(self, name) | getattr(later, name)
        joined["notes"] = _once([*self.notes, *later.notes])
        return self.having(joined)

    def noting(self, *notes: str) -> Self:
        """Add notes."""
        return self | Declarations(notes=list(notes))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Follow columns to their new names."""
        changes = {
            part: {names.get(name, name): own for name, own in getattr(self, part).items()}
            for part in ("missing", "real", "ordered", "value_labels", "doubtful")
        }
        return self.having(changes)

    def missing_in(self, name: str) -> set[str]:
        """Give a column's missing codes, in lower case. What is said of it by name prevails."""
        real = self._spelled(self.real.get(name, ()), name)
        general = set() if ALL in real else self._spelled(self.missing.get(ALL, ()), name)
        return (general - real) | self._spelled(self.missing.get(name, ()), name)

    def is_real(self, name: str, value: str) -> bool:
        """Say whether a value was declared real in a column."""
        real = self._spelled([*self.real.get(name, ()), *self.real.get(ALL, ())], name)
        return value.casefold() in real or (ALL in real and value not in GAP_SPELLINGS)

    def _spelled(self, values: Iterable[str], name: str) -> set[str]:
        """Give some values of a column, each by its code and by its label."""
        given = {value.casefold() for value in values}
        labelled = self.value_labels.get(name, {}).items()
        pairs = ({code.casefold(), text.casefold()} for code, text in labelled)
        return given.union(*(pair for pair in pairs if pair & given))


def by_column(key: str, given: object) -> ByColumn:
    """Check the user's `missing` or `real`: values for all columns, or values by column."""
    named = given if isinstance(given, Mapping) else {ALL: given}
    if any(isinstance(values, Mapping) for values in named.values()):
        raise InputError(f'{key} lists values, as in [-99], or by column, as in {{"age": [999]}}.')
    listed = {
        str(name): [ALL] if values is True and key == "real" else labels(values)
        for name, values in named.items()
        if values is not None
    }
    return {name: values for name, values in listed.items() if values}


def as_toml(values: ByColumn) -> str:
    """Write values by column as a config has them."""

    def written(value: str) -> str:
        is_number = value.removeprefix("-").replace(".", "", 1).isdecimal() and value[0] != "0"
        return value if is_number else toml(value)

    pairs = (f"{toml(name)} = [{', '.join(map(written, own))}]" for name, own in values.items())
    return f"{{ {', '.join(pairs)} }}"


def toml(value: object) -> str:
    """Write a number, a text or a list of them as a config has it."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _once(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
