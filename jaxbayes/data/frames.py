"""Frames of any library and dtype, as pandas frames of its plain dtypes."""

import sys
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from jaxbayes.data.names import REPEAT, respellings
from jaxbayes.errors import InputError, listing

ENCODED_TEXT = pa.string_view(), pa.binary_view(), pa.binary(), pa.large_binary()


def plain_frame(data: object) -> pd.DataFrame:
    """Give a frame with distinct column names, all text. The user's own is never changed."""
    frame = _as_pandas(data)
    if frame.columns.dtype != "str" or frame.columns.hasnans:
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        names = pd.Series(frame.columns)
        copies = names + " [repeat " + (names.groupby(names).cumcount() + 1).astype(str) + "]"
        frame = frame.set_axis(names.mask(names.duplicated(keep=False), copies), axis="columns")
    if frame.empty:
        raise InputError("The table has no rows.")
    special = pd.ArrowDtype, pd.SparseDtype, pd.PeriodDtype, np.dtypes.Float16DType
    unusual = frame.columns[[type(dtype) in special for dtype in frame.dtypes.tolist()]]
    return with_columns(frame, {name: _plain(frame[name]) for name in unusual})


def refuse_repeated(columns: pd.Index, used: Collection[str] | None = None) -> None:
    """Refuse a name that several columns had, if it is among those used: by default, all."""
    copies = {own: REPEAT.sub("", own) for own in columns[columns.str.contains(REPEAT.pattern)]}
    if copies and used is not None:
        absent = {*used} - {*columns}
        meant = {*absent, *respellings([*{*copies.values()}], absent)}
        copies = {own: name for own, name in copies.items() if own in used or name in meant}
    if copies:
        raise InputError(
            f"Several columns are named {listing(dict.fromkeys(copies.values()))}. Give each its "
            f"own name, in the table's first row. If that row is a title, remove it or give "
            f"skip_rows."
        )


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table. One that pandas wrote says itself what its dtypes were."""
    if table.schema.pandas_metadata is None:
        table = pa.table(list(map(_convertible, table.columns)), table.column_names)
    return table.to_pandas(date_as_object=False, types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


def with_columns(table: pd.DataFrame, columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Replace some columns, in a time that does not grow with the square of their number."""
    if not columns:
        return table
    arrays = {name: getattr(cells, "array", cells) for name, cells in columns.items()}
    changed = pd.DataFrame(arrays, table.index, copy=False)
    joined = pd.concat([table.drop(columns=list(columns)), changed], axis=1)[table.columns]
    joined.attrs = table.attrs
    return joined


def _as_pandas(data: object) -> pd.DataFrame:
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        # Arrow has neither type.
        data = data.with_columns(
            polars.col(polars.Int128, polars.UInt128).cast(polars.Decimal(38, 0)),
            polars.col(polars.Object).map_elements(str, polars.String),
        )
    if not isinstance(data, pd.DataFrame | pd.Series) and hasattr(data, "__arrow_c_stream__"):
        return from_arrow(pa.table(data))
    # Asked of the type, since a pandas frame gives its columns as attributes.
    frame = convert(data) if (convert := getattr(type(data), "to_pandas", None)) else data
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"The data must be a pandas or polars frame or a path, not {type(data).__name__}."
        )
    return frame


def _plain(cells: pd.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    return from_arrow(pa.table({"cells": pa.array(cells)}))["cells"]


def _convertible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_dictionary(kind):
        text = pa.types.is_string_view(kind.value_type)
        values = pa.large_string() if text else kind.value_type
        column = column.cast(pa.dictionary(pa.int32(), values, kind.ordered))
        # Unordered, its order is that of the rows, and must not choose a reference level.
        return column if kind.ordered else _convertible(column.cast(values))
    if pa.types.is_decimal(kind):
        numbers = (text := column.cast(pa.large_string())).cast(pa.float64())
        return text if kind.scale == 0 and _too_long(numbers) else numbers
    if kind in (pa.null(), pa.float16()):
        return column.cast(pa.float64())
    # With a gap, pandas would make floats of them, which cannot tell long ids apart.
    long = pa.types.is_integer(kind) and column.null_count and _too_long(column)
    return column.cast(pa.large_string()) if long or kind in ENCODED_TEXT else column


def _too_long(numbers: pa.ChunkedArray) -> bool:
    return bool((pc.max(numbers).as_py() or 0) >= 2**53)
