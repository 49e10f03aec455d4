"""A design's standardised columns: their second moments, dependencies and means by level."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.parallel import in_parallel

BLOCK_ROWS = 16_384
# A column is a combination of others if they leave less than this share of its size unexplained.
ROUNDING = 1e-11
GROUPINGS_A_PASS, BLOCKS_AT_ONCE = 64, 16


class Standardised:
    """The columns (x - centre) / scale, which are centred only if there is an intercept.

    Attributes:
        root: Upper triangular, with rootᵀ root their weighted second moment. It comes from QR, as
            a sum of squares could not tell the powers of a calendar year apart.
        to_coef: Maps their coefficients to those of the matrix.
    """

    def __init__(self, matrix: Values, weights: Values, is_intercept: Flags) -> None:
        self.matrix, self.shares, self.is_intercept = matrix, weights / weights.sum(), is_intercept
        self.centres = self.shares @ matrix * (is_intercept.any() & ~is_intercept)
        self._blocks = [slice(at, at + BLOCK_ROWS) for at in range(0, len(matrix), BLOCK_ROWS)]

        def factor(rows: slice) -> Values:
            return triangular_root((matrix[rows] - self.centres) * np.sqrt(self.shares[rows, None]))

        parts = in_parallel(factor, self._blocks)
        root = parts[0] if len(parts) == 1 else triangular_root(np.vstack(parts))
        spread = np.linalg.norm(root, axis=0)
        noise = ROUNDING * np.hypot(spread, self.centres)
        self.scales = np.where(spread > noise, spread, 1)
        self.root = np.where(spread > noise, root / self.scales, 0)
        self._noise = noise / self.scales
        self.to_coef = np.eye(len(is_intercept)) / self.scales
        self.to_coef[is_intercept] -= self.centres / self.scales

    def dependent(self, among: Flags) -> dict[int, Values]:
        """Find the aliased columns: those that combine earlier ones, with weights in raw units."""
        kept = np.flatnonzero(among)
        root, found = triangular_root(self.root[:, kept]), {}
        while (lost := np.abs(np.diag(root)) <= self._noise[kept]).any():
            at = lost.argmax()
            column, weights = int(kept[at]), np.zeros(len(among))
            weights[kept[:at]] = solve_triangular(root[:at, :at], root[:at, at])
            found[column] = (
                self.to_coef @ np.where(abs(weights) > ROUNDING, weights, 0) * self.scales[column]
                + self.is_intercept * self.centres[column]
            )
            root = qr_delete(np.eye(len(root)), root, at, which="col", check_finite=False)[1][:-1]
            kept = np.delete(kept, at)
        return found

    def level_means(self, groupings: Sequence[Positions]) -> Values:
        """Give level × column: the mean in each level of each grouping, less the overall mean."""
        means = [np.zeros((0, len(self.scales)))]
        for some in batched(groupings, GROUPINGS_A_PASS):
            levels = [np.arange(codes.max() + 1)[:, None] for codes in some]
            # A few blocks at a time, as each gives level × column.
            total = np.zeros((sum(map(len, levels)), 1 + len(self.scales)))
            for blocks in batched(self._blocks, BLOCKS_AT_ONCE):
                total += sum(in_parallel(partial(self._level_sums, some, levels), blocks))
            sums, sizes = total[:, 1:], total[:, 0]
            apart = sums[sizes > 0] / sizes[sizes > 0, None] - sums.sum(0) / len(some)
            means.append(apart / self.scales)
        return np.vstack(means)

    def _level_sums(
        self, groupings: Sequence[Positions], levels: list[Positions], rows: slice
    ) -> Values:
        flags = [codes[rows] == own for codes, own in zip(groupings, levels, strict=True)]
        members = self.shares[rows] * np.vstack(flags)
        return np.column_stack([members.sum(1), members @ (self.matrix[rows] - self.centres)])


def triangular_root(matrix: Values) -> Values:
    """Give the square R of a QR decomposition."""
    size = matrix.shape[1]
    root = np.linalg.qr(matrix, mode="r")
    return np.pad(root, [(0, size - len(root)), (0, 0)])
