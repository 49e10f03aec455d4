"""Turn NumPy arrays of diary entries into the VAR kernel's data."""

import numpy as np
from numpy.typing import NDArray

from jaxbayes_kernels.shapes import Positions, Values
from jaxbayes_kernels.var.model import Diary, Moments, Priors, Units, VarData

# What a page costs beyond its rows, in rows.
PAGE_OVERHEAD = 24


def var_data(
    values: Values,
    person: Positions,
    place: Positions,
    priors: Priors,
    *,
    lags: int,
    means: bool,
    covariates: Values | None = None,
    units: Units | None = None,
) -> VarData:
    """Reduce diaries to each person's cross-products, and keep the rows if any has a gap.

    Args:
        values: Row × series, with NaN for gaps, in order of person and time.
        person: Whose each row is, numbered from 0 with none unused.
        place: How many rows come before each in its run of evenly spaced times.
        priors: On the scale of `values`. Numbers and lists will do.
        lags: As for `var_kernel`.
        means: Whether each person has means of their own, as for `var_kernel`.
        covariates: Row × term, without an intercept.
        units: How the draws are reported. By default, on the scale of `values`.

    Example:
        person, place = np.divmod(np.arange(1000), 50)
        priors = Priors((1, 1), (1, 1), (3, 0.2), (4, 1), (4, 1), location_sd=10)
        data = var_data(values, person, place, priors, lags=1, means=True)  # values is 1000 × 3
    """
    (rows, series), priors = values.shape, Priors._make(np.array(each, float) for each in priors)
    covariates = np.zeros((rows, 0)) if covariates is None else covariates
    units = units or Units._make([np.zeros(series), np.ones(series), np.eye(covariates.shape[1])])
    data, _ = pack(values, person, place, covariates, lags, means, priors)
    return data._replace(diary=data.diary if np.isnan(values).any() else None, units=units)


def pack(
    values: Values,
    person: Positions,
    place: Positions,
    covariates: Values,
    lags: int,
    means: bool,
    priors: Priors,
    page_rows: int | None = None,
) -> tuple[VarData, tuple[Positions, Positions]]:
    """Give the data with all its rows, and the page and the slot of each row.

    Pages hold about `page_rows`; by default, the number that is least work.
    """
    sizes, missing, modelled = np.bincount(person), np.isnan(values), place >= lags
    starts = sizes.cumsum() - sizes
    totals, seen = (
        np.add.reduceat(each, starts, dtype=float) for each in (np.nan_to_num(values), ~missing)
    )
    offset = totals / np.maximum(seen, 1) if means else np.zeros_like(totals)
    values = np.nan_to_num(values - offset[person])

    def products(columns: list[Values], rows: NDArray[np.bool_]) -> Values:
        stacked = np.column_stack([*columns, rows]) * rows[:, None]
        return np.array([own.T @ own for own in np.split(stacked, starts[1:])])

    lagged = [np.roll(values, lag, 0) for lag in range(lags + 1)]
    moments = products([*lagged, covariates], modelled), products([values], ~modelled)

    choices = np.array([page_rows] if page_rows else [*sizes, *2 ** np.arange(2, 12)])
    lengths = (lags + 1) * np.unique(-(-choices // (lags + 1)))
    distinct, counts = np.unique(sizes, return_counts=True)
    work = -(-distinct // lengths[:, None]) @ counts * (lengths + PAGE_OVERHEAD)
    length = int(lengths[work.argmin()])
    pages = -(-sizes // length)
    page, slot = np.divmod(np.arange(len(person)) - starts[person], length)
    page += (pages.cumsum() - pages)[person]

    def paged[Cell: np.generic](rows: NDArray[Cell]) -> NDArray[Cell]:
        result = np.zeros((pages.sum(), *rows.shape[1:], length), rows.dtype)
        result[page, ..., slot] = rows
        return result

    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), pages)
    kinds = paged(1.0 * modelled), paged(1.0 * ~modelled)
    diary = Diary._make([paged(values), paged(missing), paged(covariates), *kinds, owner])
    return VarData._make([Moments._make(moments), diary, offset, priors, None]), (page, slot)
