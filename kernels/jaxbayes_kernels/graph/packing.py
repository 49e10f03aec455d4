"""Turn NumPy arrays of answers into the graph kernels' data, on the host and in float64."""

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxbayes_kernels.graph.clusters import Clusters
from jaxbayes_kernels.graph.column import Shrinkage
from jaxbayes_kernels.graph.copula import CopulaData
from jaxbayes_kernels.graph.gaussian import Gaps, GaussianData
from jaxbayes_kernels.graph.latent import Answers
from jaxbayes_kernels.graph.warp import KNOTS
from jaxbayes_kernels.shapes import Values, bucket

# Where an item has more levels than knots, the knots span this many sd on each side.
KNOT_RANGE = 2.3
SMALLEST_GAP_BUCKET = 1024


def copula_data(
    values: NDArray[np.floating],
    cluster: NDArray[np.integer] | None = None,
    *,
    s: float,
    t: float,
    kappa: float | None = None,
    df: float | None = None,
) -> CopulaData:
    """Rank the answers for `copula_kernel`.

    Args:
        values: Row × item, NaN where missing. Each item needs two distinct answers.
        cluster: Numbers the rows' clusters from 0, with none unused.
        s: The shape of the gamma prior on each link's Laplace rate.
        t: Its rate.
        kappa: The scale of the inverse Wishart prior on the covariance of the clusters' effects.
            By default, each item's is learned.
        df: That prior's degrees of freedom. By default, two more than the items.

    Example:
        >>> answers = np.random.default_rng(0).integers(5, size=(200, 3)).astype(float)
        >>> data = copula_data(answers, np.arange(200) % 4, s=0.01, t=0.01)
    """
    ranked = [_rank(item) for item in values.T]
    answers = jax.tree.map(lambda *each: np.stack(each), *(item for item, _ in ranked))
    unexplained = np.array([share for _, share in ranked])
    clusters = None
    if cluster is not None:
        asked = np.zeros((cluster.max() + 1, values.shape[1]), bool)
        np.logical_or.at(asked, cluster, ~np.isnan(values))
        df = values.shape[1] + 2 if df is None else df
        sizes = np.bincount(cluster).astype(float)
        fixed = None if kappa is None else np.array(kappa, float)
        clusters = Clusters._make([cluster.astype(np.uint32), sizes, ~asked, *_scalars(df), fixed])
    return CopulaData._make([answers, unexplained, Shrinkage._make(_scalars(s, t)), clusters])


def gaussian_data(values: NDArray[np.floating], *, s: float, t: float) -> GaussianData:
    """Reduce the complete rows to their sufficient statistics, for `gaussian_kernel`.

    Args:
        values: Standardised row × item, NaN where missing.
        s: The shape of the gamma prior on each entry's Laplace rate.
        t: Its rate.

    Example:
        >>> data = gaussian_data(np.random.default_rng(0).normal(size=(200, 3)), s=0.01, t=0.01)
    """
    has_gap = np.isnan(values).any(1)
    complete = values[~has_gap]
    mean = complete.sum(0) / max(len(complete), 1)
    centred = complete - mean
    gaps = None
    if count := int(has_gap.sum()):
        # Padding lets tables of one shape share compiled code, whatever their number of gaps.
        size = min(len(values), bucket(count, least=SMALLEST_GAP_BUCKET))
        padded = np.pad(values[has_gap].T, ((0, 0), (0, size - count)))
        gaps = Gaps._make([np.nan_to_num(padded), np.isnan(padded), np.arange(size) < count])
    rows, prior = _scalars(len(values), len(complete)), Shrinkage._make(_scalars(s, t))
    return GaussianData._make([*rows, mean, centred.T @ centred, gaps, prior])


def _scalars(*numbers: float) -> list[Values]:
    return [np.array(number, float) for number in numbers]


def _rank(item: NDArray[np.floating]) -> tuple[Answers, float]:
    """Return one item's `Answers`, and its fraction of missing information."""
    observed = ~np.isnan(item)
    level = np.full(len(item), -1, np.int16 if len(item) < 2**15 else np.int32)
    _, level[observed], counts = np.unique(item[observed], return_inverse=True, return_counts=True)
    through = np.cumsum(counts)
    cuts = ndtri(through[:-1] / through[-1])
    knots = np.arange(len(cuts))
    if len(cuts) > KNOTS:
        low, high = np.clip(cuts[[0, -1]], -KNOT_RANGE, KNOT_RANGE)
        grid = np.linspace(low, high, KNOTS)
        knots = np.unique(np.abs(cuts[:, None] - grid).argmin(0))
    knots = np.pad(knots, (0, KNOTS - len(knots)), mode="edge").astype(np.int32)
    piece_counts = np.diff(through[knots], prepend=0, append=through[-1]).astype(float)
    density_steps = np.diff(np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi), prepend=0, append=0)
    explained = (density_steps**2 / counts).sum() * through[-1] * observed.mean()
    return Answers._make([level, len(counts) == 2, knots, piece_counts]), max(1 - explained, 0)
