"""From runs of entries to the arrays of the kernel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbayes import tables
from jaxbayes.formulas import Design
from jaxbayes.models.var.data import Entries, Positions
from jaxbayes.tables import Values
from jaxbayes_kernels.var import Diary, Moments, Priors, VarData

# What a page costs beyond its rows, in rows.
PAGE_OVERHEAD = 24


@dataclass(frozen=True)
class Packed:
    """The kernel's data, and the page and place of each row."""

    data: VarData
    cells: tuple[Positions, Positions]


def covariate_rows(design: Design, table: pd.DataFrame, entries: Entries) -> Values:
    """Give row × term without the intercept. A gap takes the value of a run that has just one."""
    known = ~np.any(
        [
            *tables.gaps(table, design.predictors.columns.values()).values(),
            np.zeros(len(table), bool),
        ],
        0,
    )
    matrix = np.full((len(table) + 1, len(design.names) - 1), np.nan)
    if matrix.size and known.any():
        matrix[:-1][known] = design.matrix(design.inputs(table, known), known)[:, 1:]
    rows = pd.DataFrame(matrix[entries.source])
    for name, cells in rows.items():
        for groups in (entries.person, entries.run):
            lowest, highest = (cells.groupby(groups).transform(end) for end in ("min", "max"))
            # One steady run proves nothing: a weekend flag is steady from Monday to Friday.
            if not (lowest < highest).any():
                rows[name] = rows[name].fillna(lowest)
    return rows.to_numpy()


def split_runs(entries: Entries, covariates: Values) -> tuple[Entries, Values]:
    """Start a new run wherever a covariate is unknown, and trim the empty ends."""
    starts = (entries.place == 0) | np.isnan(covariates).any(1)
    entries = replace(entries, run=starts.cumsum())
    kept = entries.spanned()
    return entries.take(kept), np.nan_to_num(covariates[kept])


def pack(
    entries: Entries, values: Values, covariates: Values, lags: int, means: bool, priors: Priors
) -> Packed:
    """Pack rows on the modelled scale. Every person must have some."""
    people, person = len(entries.subjects), entries.person
    offset = means * np.nan_to_num(pd.DataFrame(values).groupby(person).mean().to_numpy())
    missing, values = np.isnan(values), np.nan_to_num(values - offset[person])
    modelled = entries.place >= lags
    sizes = np.bincount(person)
    starts = sizes.cumsum() - sizes

    def products(columns: list[Values], rows: Any) -> Values:
        stacked = np.column_stack([*columns, rows]) * rows[:, None]
        return np.array([own.T @ own for own in np.split(stacked, starts[1:])])

    lagged = [np.roll(values, lag, 0) for lag in range(lags + 1)]
    moments: Any = products([*lagged, covariates], modelled), products([values], ~modelled)

    lengths = (lags + 1) * np.unique(-(-np.append(sizes, 2 ** np.arange(2, 12)) // (lags + 1)))[
        :, None
    ]
    distinct, counts = np.unique(sizes, return_counts=True)
    length = int(
        lengths[(-(-distinct // lengths) * (lengths + PAGE_OVERHEAD) @ counts).argmin(), 0]
    )
    pages = -(-sizes // length)
    page, place = np.divmod(np.arange(len(person)) - starts[person], length)
    page += (pages.cumsum() - pages)[person]

    def paged(rows: Any) -> Any:
        result = np.zeros((pages.sum(), *rows.shape[1:], length), rows.dtype)
        result[page, ..., place] = rows
        return result

    arrays = values, missing, covariates, 1.0 * modelled, 1.0 * ~modelled
    diary = Diary._make([*map(paged, arrays), np.repeat(np.arange(people, dtype=np.int32), pages)])
    return Packed(VarData(Moments(*moments), diary, offset, priors), (page, place))
