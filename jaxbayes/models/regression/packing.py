"""From a sample to the sampler's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from jaxbayes.data.formulas.columns import SLAB_ROWS
from jaxbayes.data.formulas.priors import Coordinates
from jaxbayes.models.regression.data import Sample, Values
from jaxbayes.parallel import in_parallel
from jaxbayes_kernels.regression import by_predictor, regression_data
from jaxbayes_kernels.shapes import bucket
from jaxbayes_kernels.smooth import SmoothData, pad_rows


def collapse(sample: Sample) -> tuple[Any, Values]:
    """Choose one of each set of identical observations, with their total weight, and pad them."""
    rng = np.random.default_rng(0)
    # Two random projections tell rows apart as surely as all their columns do.
    keys = sum(
        matrix
        @ (
            rng.normal(size=(matrix.shape[1], 2))
            / np.maximum(matrix.max(0), -matrix.min(0))[:, None]
        )
        for matrix in sample.matrices
    )
    keys = np.asarray(keys)[sample.row] + sample.signs.T @ rng.normal(size=(len(sample.signs), 2))
    chosen, weights, size = np.arange(len(keys)), sample.weights, pad_rows(len(keys))
    # Sizes go in powers of two, so that similar tables share compiled code. Sorting one key shows
    # at a tenth of the cost when too few rows are alike for that.
    if pad_rows(bucket(1 + int(np.count_nonzero(np.diff(np.sort(keys[:, 0])))))) < size:
        kind, distinct = pd.factorize(keys[:, 0] + 1j * keys[:, 1])
        chosen, weights = np.unique(kind, return_index=True)[1], np.bincount(kind, weights)
        size = pad_rows(bucket(len(distinct)))
    return np.pad(chosen, (0, size - len(chosen))), np.pad(weights, (0, size - len(chosen)))


def smooth_data(
    sample: Sample, chosen: Any, weights: Values, coordinates: Sequence[Coordinates], dtype: str
) -> SmoothData:
    """Pack the chosen observations. `coordinates` has one entry for each design."""
    designs = [np.empty((matrix.shape[1], len(chosen)), dtype) for matrix in sample.matrices]

    def fill(start: int) -> None:
        slab = slice(start, start + SLAB_ROWS)
        for design, matrix, own in zip(designs, sample.matrices, coordinates, strict=True):
            design[:, slab] = own.to_coef.T @ matrix[sample.row[chosen[slab]]].T

    in_parallel(fill, range(0, len(chosen), SLAB_ROWS))
    parts = by_predictor(coordinates)
    mean, sd = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("prior_mean", "prior_sd")
    )
    signs = list(sample.signs[:, chosen].astype(float))
    return regression_data(designs, signs, mean, sd, weights, coefficient_maps(coordinates))


def coefficient_maps(coordinates: Sequence[Coordinates]) -> dict[str, Any]:
    """Give the matrices that map a position to each reported variable."""
    whole = block_diag(*(part.to_coef for part in by_predictor(coordinates)))
    if len(coordinates) == 1:
        return {"coef": whole}
    split = 2 * len(coordinates[0].to_coef)
    return {"coef": whole[:split].reshape(2, split // 2, -1), "association_coef": whole[split:]}
