"""The features: which columns they are, a second table of them, and screening."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data import choosing, dates, tables
from jaxbayes.data.declarations import Declarations
from jaxbayes.data.names import DESIGN
from jaxbayes.data.reading import as_frame, open_table
from jaxbayes.data.tables import Flags, Positions, TableLike, Values
from jaxbayes.data.value_labels import are_categories
from jaxbayes.errors import InputError, listing
from jaxbayes.models.survival.data import require_distinct
from jaxbayes.models.survival.spec import SurvivalSpec

type FeatureTable = TableLike | np.ndarray | xr.DataArray

MOST_VALUES = 10**9
# Nearly constant, as in the R package caret: one value is this much more frequent than the next,
# and there are few values.
DOMINANCE, FEW_VALUES = 19, 0.1
SCREEN_BLOCK = 512


@dataclass(frozen=True)
class Features:
    """The features that a fit uses, standardised as feature × patient."""

    names: list[str]
    mean: Values
    sd: Values
    standard: Values
    notes: list[str]
    cautions: list[str]


def default_names(table: pd.DataFrame, taken: Sequence[str]) -> tuple[list[str], list[str]]:
    """Take every other column of measurements, and note the rest. A patient number is queried."""
    labelled, dtypes = Declarations.of(table).value_labels, tables.dtypes(table)
    text = [
        name
        for name, dtype in dtypes.items()
        if (dtype.kind not in "biuf" or name in labelled)
        and name not in taken
        and not _is_numeric(table[name], labelled.get(name, {}))
    ]
    unused = {*taken, *text}
    named = table.columns[table.columns.str.contains(DESIGN.pattern)]
    suspects = dict.fromkeys([*named, *choosing.exported(table)])
    design = [name for name in suspects if name not in unused]
    unused.update(design)
    # Measurements are seldom whole, so few columns get a closer look.
    floats = np.array([dtype.kind == "f" for dtype in dtypes.values()])
    first = table.head(choosing.FEWEST_TO_TELL).iloc[:, floats].to_numpy(float, na_value=np.nan)
    floats[floats] = (first > np.floor(first)).any(0)
    for name in (name for name in table.columns[~floats] if name not in unused):
        if choosing.identifies_rows(cells := table[name], len(dtypes)):
            raise InputError(
                f"Column {name!r} looks like a patient number. If it is one, pass id={name!r}; if "
                f"it is a feature, list the features."
            )
        if dates.are_dates(cells):
            design.append(name)
    unused.update(design)
    notes = [f"Columns that are not numbers were not used: {listing(text)}."] if text else []
    names = [name for name in dtypes if name not in unused]
    return names, [*choosing.passed_over(design, "features"), *notes]


def _is_numeric(cells: pd.Series, labels: Mapping[str, str]) -> bool:
    """Labelled codes are numbers if there are only two, whose distance is then no assumption."""
    return cells.nunique() <= 2 if are_categories(cells, labels) else choosing.holds_numbers(cells)


def join(
    model: SurvivalSpec, data: TableLike, features: FeatureTable, unused: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Read the patients' rows, and put a second table beside them; name its columns too."""
    table, id = model.read(data, unused), model.id
    declared = Declarations.of(table)
    if isinstance(features, np.ndarray):
        if features.ndim != 2 or len(features) != len(table):
            raise InputError(
                f"An array of features needs one row for each of the table's {len(table):,}, in "
                f"the same order, and this one has shape {features.shape}."
            )
        second = pd.DataFrame(features, columns=[f"x{at + 1}" for at in range(features.shape[1])])
    else:
        frame = features.to_pandas() if isinstance(features, xr.DataArray) else features
        ids = [*filter(None, [id])]
        opened = open_table(frame, ids, ids, Declarations(declared.missing, declared.real))
        own, second = Declarations.of(opened), _matched(table, opened, id)
        labels = {name: each for name, each in own.value_labels.items() if name != id}
        declared = own | declared | Declarations(value_labels=labels)
    if len(shared := second.columns.intersection(table.columns)):
        raise InputError(f"Both tables have the column {listing(shared)}. Keep it in one.")
    joined = pd.concat([table, second.set_axis(table.index)], axis=1)
    return declared.on(joined), second.columns.tolist()


def read_features(model: SurvivalSpec, table: pd.DataFrame, kept: Flags) -> Features:
    """Leave out features that have gaps or never vary, then screen and standardise."""
    names = np.array(model.features, object)
    if (size := len(names) * len(table)) > MOST_VALUES:
        raise InputError(f"Patients × features is {size:,}; the limit is {MOST_VALUES:,}.")
    values = tables.matrix(table, names).T.compress(kept, axis=1)
    missing = np.isnan(values)
    if len(names) > 1 and (absent := missing.all(0)).any():
        rows = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[absent])
        raise InputError(
            f"Every feature is missing in {tables.rows_named(rows)}. Remove such patients."
        )
    gaps, constant = missing.any(1), np.ptp(values, axis=1) == 0
    cautions = [
        f"Features that {fault} were left out: {listing(names[flags], 12)}."
        for flags, fault in ((gaps, "have missing values"), (constant, "never vary"))
        if flags.any()
    ]
    usable = ~gaps & ~constant
    names, values = names[usable], values if usable.all() else values[usable]
    mean, sd = values.mean(1), values.std(1, ddof=1 if kept.sum() > 1 else 0)
    values -= mean[:, None]
    values /= sd[:, None]
    chosen = _screen(model, values, sd)
    screened = len(chosen) < len(names)
    notes = [f"Screening kept {len(chosen):,} of {len(names):,} features."] if screened else []
    standard = values[chosen] if screened else values
    return Features(names[chosen].tolist(), mean[chosen], sd[chosen], standard, notes, cautions)


def _matched(table: pd.DataFrame, second: pd.DataFrame, id: str | None) -> pd.DataFrame:
    if id is None:
        raise InputError(
            "A table of features is matched by patient, so name that column with `id`."
        )
    patients = tables.column(table, id)
    columns = second.columns.to_series()
    if id in second:
        ids, second = second[id], second.drop(columns=id)
    elif (tables.find(patients, columns) >= 0).mean() > 0.5:
        # Expression matrices usually have a column for each patient.
        unnamed = (tables.find(patients, columns) == 0).any()
        named = second if unnamed else second.set_index(second.columns[0])
        ids, second = named.columns.to_series(), as_frame(named.T)
    elif isinstance(second.index, pd.RangeIndex) and second.index.name != id:
        raise InputError(f"The table of features has no column {id!r} to match patients by.")
    else:
        ids = second.index.to_series()
    require_distinct(ids, "table of features")
    rows = tables.find(patients, ids)
    if ids.dtype.kind in "iuf" and patients.dtype.kind not in "iuf":
        # The features' ids have lost their spelling, and the patients' have not.
        codes, names = tables.distinct(patients)
        places = pd.Series(np.arange(len(ids)), tables.find(ids, names))
        rows = places[places.index >= 0].reindex(codes).to_numpy()
    if (absent := ~(rows >= 0)).any():
        unmatched = listing(tables.labels(patients[absent].tolist()))
        raise InputError(f"The table of features has no row for the patients {unmatched}.")
    return second.iloc[rows.astype(int)]


def _screen(model: SurvivalSpec, standard: Values, sd: Values) -> Positions:
    """Go down the features by variance, and keep those unlike the ones already kept."""
    order = np.argsort(-sd, kind="stable")
    if model.drop_near_constant:
        order = order[[not _nearly_constant(standard[at]) for at in order]]
    if model.max_correlation is not None:
        limit, kept = model.max_correlation * (standard.shape[1] - 1), order[:0]
        for start in range(0, len(order), SCREEN_BLOCK):
            block = order[start : start + SCREEN_BLOCK]
            block = block[(abs(standard[block] @ standard[kept].T) <= limit).all(1)]
            alike = abs(standard[block] @ standard[block].T) > limit
            keep = np.zeros(len(block), bool)
            for at in range(len(block)):
                keep[at] = not alike[at, keep].any()
            kept = np.append(kept, block[keep])
            if len(kept) >= (model.top_variance or np.inf):
                break
        order = kept
    return np.sort(order[: model.top_variance])


def _nearly_constant(values: Values) -> bool:
    counts = np.sort(np.unique(values, return_counts=True)[1])
    return bool(counts[-1] > DOMINANCE * counts[-2] and len(counts) <= FEW_VALUES * len(values))
