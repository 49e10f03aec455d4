"""Tables of the lagged effects, of the networks, and of how people differ."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind, typed
from jaxbayes.data.reading import open_table
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing
from jaxbayes.results.intervals import describe_signed

if TYPE_CHECKING:
    from jaxbayes.models.var.fit import VarFit

MODE_BINS = 256
STATIONARITY_DRAWS = 200
SQUARINGS = 12
# A column of numbers with more values than this is a measure, and not a set of groups.
MOST_GROUPS = 6


def summarised(draws: Values, prob: float, axes: Mapping[str, Any]) -> pd.DataFrame:
    """Describe draw × some axes as one row for each cell, labelled in columns."""
    flat = draws.reshape(len(draws), -1)
    labels = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    order = [name for name in ("subject", "contrast", "from", "to", "lag") if name in axes] or list(
        axes
    )
    return labels[order].join(describe_signed(flat, prob))


def modes(draws: Values) -> Values:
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


def partial_correlations(fit: "VarFit", covariance: str, prob: float) -> pd.DataFrame:
    """Describe the network of one of the covariance matrices, each pair once."""
    precision = np.linalg.inv(fit.draws(covariance).astype(float))
    scale = np.diagonal(precision, 0, 1, 2) ** -0.5
    table = summarised(
        -precision * scale[:, None] * scale[..., None],
        prob,
        dict.fromkeys(("from", "to"), fit.series),
    )
    return table[np.triu(np.ones(precision.shape[1:], bool), 1).ravel()].reset_index(drop=True)


def companion(coef: Values) -> Values:
    """Turn anything × lag × to × from into the matrices that advance all sources by a step."""
    *leading, lags, series, _ = coef.shape
    matrix = np.zeros((*leading, lags * series, lags * series), coef.dtype)
    matrix[..., :series, :] = side_by_side(coef)
    matrix[..., series:, :-series] = np.eye((lags - 1) * series)
    return matrix


def side_by_side(coef: Values) -> Values:
    """Turn anything × lag × to × from into anything × to × source."""
    return coef.swapaxes(-2, -3).reshape(*coef.shape[:-3], coef.shape[-1], -1)


def stationary_share(fit: "VarFit") -> Values:
    """Give the share of each person's draws under which shocks die out."""
    draws = fit.subject_draws("subject_coef")
    draws = draws[:: max(1, len(draws) // STATIONARITY_DRAWS)]
    return np.mean([_dies_out(companion(draw).astype(float)) for draw in draws], 0)


def _dies_out(power: Values) -> Any:
    """A power with a norm under 1 proves it, and comes far quicker than the eigenvalues."""
    settled, pending = np.zeros(len(power), bool), np.arange(len(power))
    for _ in range(SQUARINGS):
        norm = np.linalg.norm(power, axis=(1, 2))
        settled[pending[norm < 1]] = True
        unsure = (norm >= 1) & (norm < 1e30)
        power, pending = power[unsure] @ power[unsure], pending[unsure]
    return settled


def compare_groups(fit: "VarFit", by: Any, prob: float) -> pd.DataFrame:
    """Contrast people's effects; see `VarFit.compare_groups`."""
    subjects = tables.labels(fit.subject_labels)
    if isinstance(by, str):
        table = fit.require_data("Grouping by a column")
        person, names = tables.identities(table[fit.model.subject])
        kinds = {by: Kind.COVARIATE}
        column = tables.column(typed(open_table(table, kinds), kinds), by)
        cells = column[person >= 0].groupby(person[person >= 0])
        if (varies := cells.nunique() > 1).any():
            raise InputError(
                f"{by!r} changes within a person, for "
                f"{listing(names[at] for at in varies.index[varies])}."
            )
        by = cells.first().rename(names.__getitem__)
    if not isinstance(by, Mapping | pd.Series):
        raise InputError("Group by the name of a column, or by a mapping from subjects to groups.")
    groups = pd.Series(by).rename(tables.label).reindex(subjects).reset_index(drop=True)
    if groups.nunique() < 2:
        raise InputError("The fitted people must fall into at least two groups.")
    if groups.dtype.kind in "iuf" and groups.nunique() > MOST_GROUPS:
        apart = (groups - groups.mean()).fillna(0)
        weights = {"per unit": apart / (apart**2).sum()}
    else:
        codes, levels = pd.factorize(groups, sort=True)
        shares = {
            name: (codes == at) / (codes == at).sum()
            for at, name in enumerate(tables.labels(levels))
        }
        (first, reference), *others = shares.items()
        weights = {f"{name} - {first}": share - reference for name, share in others}
    draws = fit.subject_draws("subject_coef")
    contrasts = np.array(list(weights.values()), draws.dtype) @ draws.reshape(*draws.shape[:2], -1)
    return summarised(contrasts, prob, {"contrast": list(weights), **fit.effect_axes})
