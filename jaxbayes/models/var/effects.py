"""Tables of the lagged effects, of the networks, and of how people differ."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind, typed
from jaxbayes.data.reading import open_table
from jaxbayes.data.tables import Flags
from jaxbayes.errors import InputError, listing
from jaxbayes.results.intervals import describe_signed
from jaxbayes.run.variables import Coords

type Floats = NDArray[np.floating]

MODE_BINS = 256
STATIONARITY_DRAWS = 200
SQUARINGS = 12
# A column of numbers with more values than this is a measure, and not a set of groups.
MOST_GROUPS = 6


def summarised(draws: Floats, prob: float, axes: Coords) -> pd.DataFrame:
    """Describe draw × some axes as one row for each cell, labelled in columns."""
    flat = draws.reshape(len(draws), -1)
    labels = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    order = [name for name in ("subject", "contrast", "from", "to", "lag") if name in axes]
    return labels[order].join(describe_signed(flat, prob))


def modes(draws: Floats) -> Floats:
    """Find the peak of each entry's kernel density, by Silverman's bandwidth."""
    from scipy.ndimage import gaussian_filter1d

    flat = draws.reshape(len(draws), -1)
    lowest, lower, upper, highest = np.quantile(flat, [0, 0.25, 0.75, 1], axis=0)
    width = np.maximum(highest - lowest, 1e-30) / MODE_BINS
    bins = ((flat - lowest) / width).astype(int).clip(max=MODE_BINS - 1)
    bandwidth = 0.9 * np.minimum(flat.std(0), (upper - lower) / 1.34) * len(flat) ** -0.2 / width
    peaks = [
        gaussian_filter1d(np.bincount(own, minlength=MODE_BINS) * 1.0, max(sd, 0.5)).argmax()
        for own, sd in zip(bins.T, bandwidth, strict=True)
    ]
    return np.reshape(lowest + width * (np.array(peaks) + 0.5), draws.shape[1:])


def partial_correlations(covariance: Floats, series: Sequence[str], prob: float) -> pd.DataFrame:
    """Describe the network of the draws of a covariance matrix, each pair once."""
    precision = np.linalg.inv(covariance.astype(float))
    scale = np.diagonal(precision, 0, 1, 2) ** -0.5
    partial = -precision * scale[:, None] * scale[..., None]
    table = summarised(partial, prob, {"from": series, "to": series})
    return table[np.triu(np.ones(precision.shape[1:], bool), 1).ravel()].reset_index(drop=True)


def companion(coef: Floats) -> Floats:
    """Turn anything × lag × to × from into the matrices that advance the lagged values a step."""
    *leading, lags, series, _ = coef.shape
    matrix = np.zeros((*leading, lags * series, lags * series), coef.dtype)
    matrix[..., :series, :] = side_by_side(coef)
    matrix[..., series:, :-series] = np.eye((lags - 1) * series)
    return matrix


def side_by_side(coef: Floats) -> Floats:
    """Turn anything × lag × to × from into anything × to × lagged."""
    return coef.swapaxes(-2, -3).reshape(*coef.shape[:-3], coef.shape[-1], -1)


def stationary_share(subject_coef: Floats) -> Floats:
    """Give the share of each person's draws under which shocks die out."""
    draws = subject_coef[:: max(1, len(subject_coef) // STATIONARITY_DRAWS)]
    return np.mean([_dies_out(companion(draw).astype(float)) for draw in draws], 0)


def _dies_out(power: Floats) -> Flags:
    """A power with a norm under 1 proves it, and comes far quicker than the eigenvalues."""
    settled, pending = np.zeros(len(power), bool), np.arange(len(power))
    for _ in range(SQUARINGS):
        norm = np.linalg.norm(power, axis=(1, 2))
        settled[pending[norm < 1]] = True
        unsure = (norm >= 1) & (norm < 1e30)
        power, pending = power[unsure] @ power[unsure], pending[unsure]
    return settled


def by_person(table: pd.DataFrame, subject: str, name: str) -> pd.Series:
    """Give each person's value of a column, which must not change within them."""
    person, labels = tables.identities(table[subject])
    kinds = {name: Kind.COVARIATE}
    column = tables.column(typed(open_table(table, kinds), kinds), name)
    cells = column[person >= 0].groupby(person[person >= 0])
    if (varies := cells.nunique() > 1).any():
        people = (labels[at] for at in varies.index[varies])
        raise InputError(f"{name!r} changes within a person, for {listing(people)}.")
    return cells.first().rename(labels.__getitem__)


def contrasts(by: object, subjects: Sequence[object]) -> dict[str, Floats]:
    """Weight the subjects to compare each group with the first, or for the slope on a measure."""
    if not isinstance(by, Mapping | pd.Series):
        raise InputError("Group by the name of a column, or by a mapping from subjects to groups.")
    groups = pd.Series(by).rename(tables.label).reindex(tables.labels(subjects))
    if groups.nunique() < 2:
        raise InputError("The fitted people must fall into at least two groups.")
    if groups.dtype.kind in "iuf" and groups.nunique() > MOST_GROUPS:
        centred = (groups - groups.mean()).fillna(0)
        return {"per unit": (centred / (centred**2).sum()).to_numpy()}
    codes, levels = pd.factorize(groups, sort=True)
    shares = ((codes == at) / (codes == at).sum() for at in range(len(levels)))
    (first, reference), *others = dict(zip(tables.labels(levels), shares, strict=True)).items()
    return {f"{name} - {first}": share - reference for name, share in others}
