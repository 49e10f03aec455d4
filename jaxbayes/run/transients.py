"""Telling chains that were still approaching the posterior from chains that were in another mode.

Either makes the early draws differ from the later ones, but only the first may be dropped.
"""

import numpy as np

from jaxbayes.run.diagnostics import Draws

# A draw is remote if it lies beyond these quantiles of the later draws by a share of their range.
EDGES, MARGIN = (0.02, 0.98), 0.25
# The share of the early draws that may be remote for no reason, beyond that of the later ones.
STRAY_SHARE = 0.005
# An approach closes in: the ranks of its distances fall with time at least this closely.
CLOSING_IN = -0.5
# The first part of an approach lies further out than the later draws, by this ratio of squares.
OPENING, FURTHER = 8, 1.5


def only_approaching(early: Draws, late: Draws) -> bool:
    """Say whether chain × draw × entry began away from the later draws, and just closed in."""
    entries = [
        (early[..., at].astype(float), late[..., at].astype(float)) for at in range(late.shape[-1])
    ]
    return any(_began_away(*pair) for pair in entries) and not any(
        _dwelt(*pair) for pair in entries
    )


def _began_away(early: Draws, late: Draws) -> bool:
    opening = early[:, : max(1, early.shape[1] // OPENING)]
    return bool(np.square(opening - late.mean()).mean() > FURTHER * late.var())


def _dwelt(early: Draws, late: Draws) -> bool:
    """Say whether chains stayed where the later draws never go, or went there after arriving."""
    low, lower, centre, upper, high = np.quantile(late, [EDGES[0], 0.25, 0.5, 0.75, EDGES[1]])

    def remote(draws: Draws) -> Draws:
        return np.asarray(np.maximum(low - draws, draws - high) > MARGIN * (high - low))

    stray = remote(early)
    for chain, flags in zip(early, stray, strict=True):
        arrival = np.argmax(np.append((lower <= chain) & (chain <= upper), True))
        if arrival < 3 or _trend(abs(chain[:arrival] - centre)) < CLOSING_IN:
            flags[:arrival] = False
    return bool(stray.mean() > remote(late).mean() + STRAY_SHARE)


def _trend(values: Draws) -> float:
    """Give the rank correlation with time, in which ties count as no fall."""
    ranks = values.argsort(kind="stable").argsort()
    return float(np.corrcoef(ranks, np.arange(len(values)))[0, 1])
