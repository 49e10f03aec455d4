"""Simulated surveys with a known graph."""

from collections.abc import Sequence, Sized
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_between, require_count
from jaxbayes.models.base import Simulation
from jaxbayes.models.graph.data import MOST_ITEMS
from jaxbayes.models.graph.spec import GraphSpec

DEFAULT_ITEMS = 12
SCALE_LENGTH = 7
CLUSTER_SD = 0.25
SMALLEST_EIGENVALUE = 0.15
MOST_CELLS = 10**9


def simulate(
    model: GraphSpec,
    rows: int,
    items: int | None,
    missing: float,
    partial_corr: ArrayLike | None,
    seed: int,
    levels: int | Sequence[int] = 0,
    clusters: int = 1,
    cluster_cov: ArrayLike | None = None,
) -> Simulation:
    """Simulate latent normals and cut them into answers; see the models' `simulate`."""
    columns, cluster = model.columns, model.cluster_column
    if items is None:
        sized = partial_corr if isinstance(partial_corr, Sized) else None
        given = DEFAULT_ITEMS if sized is None or isinstance(sized, str) else len(sized)
        items = len(columns or ()) or given
    require_count("items", items, 2, MOST_ITEMS)
    if columns is not None and len(columns) != items:
        raise InputError(f"The model names {len(columns)} columns, so items cannot be {items}.")
    names = list(columns or (f"q{number + 1}" for number in range(items)))
    require_count("rows", rows, 2, MOST_CELLS // items)
    require_count("clusters", clusters, 1, MOST_CELLS // items)
    require_count("seed", seed, 0)
    require_between("missing", missing, -1e-12, 1)
    rng = np.random.default_rng(seed)
    partial = _sparse_graph(rng, items) if partial_corr is None else partial_corr
    precision = -_square("partial_corr", partial, items)
    np.fill_diagonal(precision, 1)
    _root("partial_corr", precision)
    covariance = np.linalg.inv(precision)
    corr = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    latent = rng.normal(size=(rows, items)) @ np.linalg.cholesky(corr).T
    pair = "item", "other_item"
    truth = xr.Dataset(
        {"partial_corr": (pair, 2 * np.eye(items) - precision), "corr": (pair, corr)},
        dict.fromkeys(pair, names),
    )
    table = {}
    if cluster is not None:
        between = CLUSTER_SD**2 * np.eye(items) if cluster_cov is None else cluster_cov
        between = _square("cluster_cov", between, items)
        root = _root("cluster_cov", between)
        effects = rng.normal(size=(clusters, items)) @ root.T
        index = rng.integers(clusters, size=rows)
        latent += effects[index]
        table[cluster] = index + 1
        total_sd = np.sqrt(1 + np.diag(between))
        truth.coords["cluster"] = [str(number + 1) for number in range(clusters)]
        truth["cluster_effect"] = ("cluster", "item"), effects / total_sd
        truth["cluster_cov"] = pair, between / np.outer(total_sd, total_sd)
    for name, values, count in zip(names, latent.T, np.resize(levels, items).tolist(), strict=True):
        table[name] = np.where(rng.random(rows) < missing, np.nan, _answers(rng, values, count))
    return Simulation(pd.DataFrame(table), truth)


def _sparse_graph(rng: np.random.Generator, items: int) -> Values:
    """Chain the items of each scale strongly, and add as many weaker links at random."""
    partial = np.zeros((items, items))
    first, second = np.triu_indices(items, 1)
    weak = rng.choice(len(first), min(items, len(first) // 4), replace=False)
    signs = rng.choice([-1, 1], len(weak))
    partial[first[weak], second[weak]] = signs * rng.uniform(0.05, 0.2, len(weak))
    chained = np.flatnonzero(np.arange(1, items) % SCALE_LENGTH)
    partial[chained, chained + 1] = rng.uniform(0.2, 0.4, len(chained))
    partial += partial.T
    return partial / max(1, np.linalg.eigvalsh(partial)[-1] / (1 - SMALLEST_EIGENVALUE))


def _answers(rng: np.random.Generator, latent: Values, levels: int) -> np.ndarray:
    if levels == 0:
        return latent
    require_count("Each of levels, unless 0,", levels, 2, 1000)
    if levels == 2:
        return latent > np.quantile(latent, 1 - rng.uniform(0.05, 0.5))
    shares = np.cumsum(rng.dirichlet(np.full(levels, 4)))[:-1]
    return np.searchsorted(np.quantile(latent, shares), latent) + 1


def _square(name: str, given: ArrayLike, items: int) -> Values:
    matrix = np.array(given, object)
    if matrix.shape == (items, items) and all(isinstance(cell, Real) for cell in matrix.flat):
        numbers = matrix.astype(float)
        if np.allclose(numbers, numbers.T):
            return numbers
    raise InputError(f"{name} must be a symmetric {items} × {items} matrix of numbers.")


def _root(name: str, matrix: Values) -> NDArray[np.floating]:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError as error:
        raise InputError(f"No normal distribution has this {name}.") from error
