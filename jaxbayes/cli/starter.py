"""A first config for a table: each family's guess at its columns, and the rest as comments."""

import dataclasses
import inspect
import re
import textwrap
from contextlib import suppress

import pandas as pd

from jaxbayes.cli.config import Section
from jaxbayes.data import wording
from jaxbayes.data.declarations import Declarations, as_toml, toml
from jaxbayes.data.names import REPEAT
from jaxbayes.data.reading import read_table
from jaxbayes.data.screening.codes import likely_codes
from jaxbayes.data.suggesting import Columns
from jaxbayes.errors import InputError
from jaxbayes.models.base import TableSpecification

MOST_LISTED = 60


def starter_config(kind: type[TableSpecification], table: pd.DataFrame, source: Section) -> str:
    """Write the config of a model for a table, which the `source` keys read."""
    suggested = kind.suggest(Columns(table))
    guessed = {name: value for name, value in suggested.items() if value is not None}
    lines = [f"# The table has {len(table):,} rows, and these {table.shape[1]:,} columns:"]
    lines += [f"#   {toml(name)}: {_describe(table[name])}" for name in table.columns[:MOST_LISTED]]
    if table.shape[1] > MOST_LISTED:
        lines.append("#   ...")
    if any(map(REPEAT.search, table.columns)):
        lines.append("# Columns that share a name are not used. To use one, give it its own name.")
    lines += ["", "[data]", *(f"{name} = {toml(value)}" for name, value in source.items())]
    lines += [
        *_missing_lines(kind, guessed, table),
        '# ordered = [["never", "sometimes", "often"]]    # labels from lowest to highest',
        "",
        "[model]",
        f'name = "{kind.__name__}"',
        "# These are guesses from the columns: check each.",
    ]
    meanings = _meanings(kind)
    for name, value in guessed.items():
        lines += [*_comment(meanings.pop(name, "")), f"{name} = {toml(value)}"]
    lines += ["", "# The other arguments:"]
    last = None
    for field in dataclasses.fields(kind):
        if field.name not in (*guessed, "reading"):
            meaning = meanings.get(field.name, "")
            default = "..." if field.default in (None, dataclasses.MISSING) else toml(field.default)
            lines += _comment(meaning) if meaning != last else []
            lines.append(f"#   {field.name} = {default}")
            last = meaning
    return "\n".join([*lines, "", "[run]", "seed = 1", ""])


def _missing_lines(
    kind: type[TableSpecification], guessed: Section, table: pd.DataFrame
) -> list[str]:
    """Declare the values that the guessed model would refuse as likely missing codes."""
    found = dict(Declarations.of(table).doubtful)
    # Whatever else is wrong with the table or the guesses is for `fit` to say.
    with suppress(InputError):
        model = kind(**guessed)
        for name, cells in table.filter(model.kinds()).items():
            if cells.dtype == "str" and (marks := wording.placeholders(cells)):
                found[name] = [*found.get(name, ()), *marks]
        if model.kinds().keys() & found.keys():
            table = read_table(table, real=found)
        model = model.with_defaults(model.read(table))[0]
        found |= likely_codes(model.read(table), model.measured_kinds())
    if not found:
        return ["# missing = [-99]                                # codes that mean no answer"]
    return [
        "# These values look like codes for no answer. Move any true ones to real = { ... }.",
        f"missing = {as_toml(found)}",
    ]


def _describe(cells: pd.Series) -> str:
    gaps, distinct = cells.isna().sum(), cells.nunique()
    numbers = cells.dtype.kind in "iuf" and distinct
    kind = f"numbers from {cells.min():g} to {cells.max():g}" if numbers else "labels or dates"
    return f"{kind}, {distinct:,} distinct" + (f", {gaps:,} missing" if gaps else "")


def _meanings(kind: type[TableSpecification]) -> dict[str, str]:
    """Read what each argument means from the docstrings of a model and its bases."""
    entry = re.compile(r"^    ([\w, ]+): (.*(?:\n {8}.*)*)", re.MULTILINE)
    return {
        name: " ".join(text.split())
        for base in reversed(kind.__mro__)
        for names, text in entry.findall(inspect.cleandoc(base.__doc__ or ""))
        for name in names.split(", ")
    }


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 98, initial_indent="# ", subsequent_indent="# ")
