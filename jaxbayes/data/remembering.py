"""What a fit keeps of how its table was read, and the reading of new tables by it."""

from collections.abc import Collection, Mapping
from typing import cast

import pandas as pd

from jaxbayes.data.columns import SPELLED, Kind, Kinds
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.reading import open_table
from jaxbayes.data.screening.codes import refuse_likely_codes
from jaxbayes.data.screening.spans import Span
from jaxbayes.data.tables import TableLike
from jaxbayes.data.value_labels import in_fitted_codes

# The fields of some `Declarations`, and these. The spans stay out of what a frame carries.
type Reading = Mapping[str, object]
SPANS, COLUMNS = "spans", "columns"
MEASURED = Kind.NUMBER, Kind.ORDERED, Kind.COVARIATE, Kind.OPERAND


def remembered(reading: Reading) -> Declarations:
    """Give what was declared of the fitted table."""
    return Declarations().having({key: reading[key] for key in reading.keys() - {SPANS, COLUMNS}})


def fitted_columns(reading: Reading, otherwise: list[str]) -> list[str]:
    """Name the columns that a fit took, for a model whose arguments do not name them."""
    return cast(list[str], reading.get(COLUMNS, otherwise))


def with_spans(reading: Reading, table: pd.DataFrame, kinds: Kinds) -> Reading:
    """Add where the measured columns of a typed table lie."""
    return {**reading, SPANS: Span.of(table, _measured(kinds)).packed()}


def open_as_fitted(data: TableLike, kinds: Kinds | None, reading: Reading) -> pd.DataFrame:
    """Open a table under a fit's declarations, if there are any, and with the fit's codes."""
    declared = remembered(reading)
    spelled = None if kinds is None else [name for name in kinds if kinds[name] in SPELLED]
    table = open_table(data, kinds or (), spelled, declared)
    by_code = declared.value_labels.keys() - declared.text
    return in_fitted_codes(table, {name: declared.value_labels[name] for name in sorted(by_code)})


def refuse_new_codes(
    table: pd.DataFrame, kinds: Kinds, reading: Reading, unused: Collection[str] = ()
) -> None:
    """Refuse likely codes in a new typed table. `kinds` are those that `with_spans` was given."""
    names, fitted = _measured(kinds), None
    # Earlier formats have no spans, and a model that was changed since has other columns.
    if SPANS in reading and len((spans := Span.unpacked(str(reading[SPANS]))).low) == len(names):
        fitted = names, spans
    refuse_likely_codes(table, {name: kinds[name] for name in kinds if name not in unused}, fitted)


def _measured(kinds: Kinds) -> list[str]:
    return [name for name, kind in kinds.items() if kind in MEASURED]
