"""Rank-normalised R-hat, effective sample sizes and drift, for thousands of quantities at once.

The first two are ArviZ's estimators, and are tested against it. ArviZ loops over the quantities,
which for a large graph takes about as long as sampling it.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from jaxbayes.parallel import by_blocks
from jaxbayes.run.layout import MANY_CHAINS, start_numbers

# Draws are judged by their ranks, and by those of their distances from the median.
KINDS = "bulk", "folded"
BY_KIND = "ess", "r_hat", "drift", "drift_error"
COLUMNS = [*(f"{name}_{kind}" for kind in KINDS for name in BY_KIND), "ess_tail", "sd", "constant"]
FEWEST_DRAWS = 8
TAIL = 0.05


def diagnose(draws: np.ndarray, entries: NDArray[np.intp]) -> pd.DataFrame:
    """Diagnose some entries of chain × draw × entry. With too few draws the figures are NaN."""
    if draws.shape[1] < FEWEST_DRAWS or not len(entries):
        return pd.DataFrame(np.nan, entries, COLUMNS).assign(constant=False)
    figures = by_blocks(
        lambda some: _diagnose_block(draws[..., entries[some]]), len(entries), draws[..., 0].size
    )
    return pd.DataFrame(figures, entries, COLUMNS).astype({"constant": bool})


def compared_groups(chains: int) -> NDArray[np.integer]:
    """Assign each half chain to the group whose mean R-hat compares with the others'."""
    return start_numbers(chains).repeat(2) if chains >= MANY_CHAINS else np.arange(2 * chains)


def _diagnose_block(draws: np.ndarray) -> np.ndarray:
    chains, length, entries = draws.shape
    half = length // 2
    by_entry = np.moveaxis(draws, -1, 0)
    values = np.stack([by_entry[..., :half], by_entry[..., -half:]], 2).reshape(entries, -1)
    values = np.ascontiguousarray(values, np.result_type(values, np.float32))
    shape = entries, 2 * chains, half
    scores, ordered = _normal_scores(values)
    size = ordered.shape[1]
    median = (ordered[:, size // 2, None].astype(float) + ordered[:, size // 2 - 1, None]) / 2
    folded = _normal_scores(np.abs(values - median).astype(values.dtype))[0].reshape(shape)
    tails = [
        _ess(
            (values <= ordered[:, int(share * (size - 1)), None]).reshape(shape).astype(np.float32)
        )
        for share in (TAIL, 1 - TAIL)
    ]
    scores = scores.reshape(shape)
    constant = ordered[:, 0] == ordered[:, -1]
    figures = [each for own in (scores, folded) for each in (_ess(own), _r_hat(own), *_drift(own))]
    return np.column_stack([*figures, np.minimum(*tails), values.std(1, dtype=float), constant])


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's normal scores, with ties at their average rank, and the sorted rows."""
    size = values.shape[1]
    order = values.argsort(axis=1) + size * np.arange(len(values))[:, None]
    ordered = values.take(order)
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=values.size)
    by_half_rank = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4)).astype(np.float32)
    scores = np.empty(values.size, np.float32)
    scores[order.ravel()] = by_half_rank[2 * (firsts % size) + ties - 1].repeat(ties)
    return scores.reshape(values.shape), ordered


def _r_hat(halves: np.ndarray) -> np.ndarray:
    """Compare half chains or, where many chains share starting points, the groups that do."""
    chains, length = halves.shape[1] // 2, halves.shape[2]
    groups = compared_groups(chains)
    pooled = [halves[:, groups == group].reshape(len(halves), -1) for group in np.unique(groups)]
    between = np.var([group.mean(1, dtype=float) for group in pooled], 0, ddof=1)
    within = np.mean([group.var(1, ddof=1) for group in pooled], 0)
    floor = 1 if chains >= MANY_CHAINS else 1 - 1 / length
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(between < 1e-20, floor, floor + between / within) ** 0.5


def _drift(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean change from a chain's first half to its second in sds, and its standard error.

    That comes from the differences between chains, since a drift would lower an ESS and so excuse
    itself. A lone chain has none.
    """
    means, sds = halves.mean(2, dtype=float), np.maximum(halves.std((1, 2)), 1e-10)
    changes = (means[:, 1::2] - means[:, ::2]) / sds[:, None]
    chains = changes.shape[1]
    return changes.mean(1), changes.std(1) / np.sqrt(max(chains - 1, 1))


def _ess(halves: np.ndarray) -> np.ndarray:
    """Estimate by Geyer's initial monotone sequence."""
    entries, count, length = halves.shape
    size = count * length
    means = halves.mean(2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = fft.irfft(power, padded)[:, :length].astype(float) / length
    total = covariance[:, :1] + means.var(1, ddof=1)
    varies = total > 1e-12
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / np.where(varies, total, 1)
    correlation[:, 0] = 1
    lags = 2 * ((length - 1) // 2)
    even = correlation[:, :lags:2]
    pairs = even + correlation[:, 1:lags:2]
    running = np.logical_and.accumulate(pairs > 0, axis=1)
    running[:, -1] = False
    next_even = even[np.arange(entries), running.sum(1)]
    time = 2 * (np.minimum.accumulate(pairs, 1) * running).sum(1) - 1 + np.maximum(next_even, 0)
    return np.where(varies[:, 0], size / np.maximum(time, 1 / np.log10(size)), size)
