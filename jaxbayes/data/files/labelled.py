"""SPSS and Stata files, whose codes have labels."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.declarations import THROUGH, Declarations
from jaxbayes.data.value_labels import names_answers
from jaxbayes.errors import InputError


def read_labelled(path: Path) -> pd.DataFrame:
    """Read the codes, with their labels beside them. What the file declares missing is a gap."""
    import pyreadstat

    read: Callable = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        table, about = read(str(path), dates_as_pandas_datetime=True)
        declared = read(str(path), metadataonly=True, user_missing=True)[1]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    table, by_column = table.infer_objects(), {}
    for name, given in about.variable_value_labels.items():
        own = {tables.label(code): tables.label(text) for code, text in given.items()}
        if about.variable_measure.get(name) == "nominal" and names_answers(own):
            own = {code: code for code in tables.distinct(table[name])[1] if code} | own
        uses = Counter(text.casefold() for text in own.values())
        by_column[name] = {
            code: text if text and uses[text.casefold()] == 1 else f"{text} ({code})".strip()
            for code, text in own.items()
        }
    missing = {
        name: [THROUGH.join(dict.fromkeys(tables.labels([own["lo"], own["hi"]]))) for own in ranges]
        for name, ranges in declared.missing_ranges.items()
    }
    # Stata's labelled .a to .z, as it exports them.
    for name, labels in declared.variable_value_labels.items():
        if declared.readstat_variable_types[name] != "string":
            letters = [code for code in labels if isinstance(code, str)]
            missing.setdefault(name, []).extend(x for code in letters for x in (code, f".{code}"))
    missing = {name: codes for name, codes in missing.items() if codes}
    note = "Values that the file declares missing were read as gaps."
    return Declarations(missing, value_labels=by_column, notes=[note]).on(table)
