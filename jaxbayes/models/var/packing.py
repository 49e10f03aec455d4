"""From runs of entries to the arrays of the kernel."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import Values
from jaxbayes.models.var.data import Entries
from jaxbayes_kernels.shapes import bucket
from jaxbayes_kernels.var import VarData

FEWEST_PLACES = 16


def covariate_rows(design: Design, table: pd.DataFrame, entries: Entries) -> Values:
    """Give row × term without the intercept. A gap takes the value of a run that has just one."""
    matrix = np.pad(design.all_rows(table)[:, 1:], [(0, 1), (0, 0)], constant_values=np.nan)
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


def rows_per_value(entries: Entries) -> float:
    """Give the most rows that anyone has for each observed value of a series."""
    shares = pd.DataFrame(np.isfinite(entries.values)).groupby(entries.person).mean().to_numpy()
    return float(1 / max(shares.min(), 1e-9))


def padded(values: Any, axis: int = 0, mode: Any = "constant") -> Any:
    """Lengthen an axis to a size that other tables share, and so their compiled code."""
    widths = [(0, 0)] * values.ndim
    widths[axis] = 0, bucket(values.shape[axis], least=FEWEST_PLACES) - values.shape[axis]
    return np.pad(values, widths, mode)


def with_padding(data: VarData) -> VarData:
    """Add empty people and pages."""
    assert data.diary is not None
    moments, diary, offset = jax.tree.map(padded, (data.moments, data.diary, data.offset))
    return VarData(
        moments, diary._replace(owner=padded(data.diary.owner, mode="edge")), offset, data.priors
    )
