"""Telling chains that were still approaching the posterior from chains that were in another mode.

Either makes the early draws differ from the later ones, but only the first may be dropped.
"""

import numpy as np

# A draw is remote if it lies beyond these quantiles of the later draws by a share of their range.
EDGES, MARGIN = (0.02, 0.98), 0.25
# The share of the early draws that may be remote for no reason, beyond that of the later ones.
STRAY_SHARE = 0.005
# An approach closes in: its distances fall with time, in rank and from its first third to its last.
TREND, CLOSER = -0.5, 0.5
# The first part of an approach lies further out than the later draws, by this ratio of squares.
OPENING, FURTHER = 8, 1.5


def only_approaching(early: np.ndarray, late: np.ndarray) -> bool:
    """Say whether chain × draw × entry began away from the later draws, and just closed in."""
    entries = [
        (early[..., at].astype(float), late[..., at].astype(float)) for at in range(late.shape[-1])
    ]
    return any(_began_away(*pair) for pair in entries) and not any(
        _dwelt(*pair) for pair in entries
    )


def _began_away(early: np.ndarray, late: np.ndarray) -> bool:
    opening = early[:, : max(1, early.shape[1] // OPENING)]
    return bool(np.square(opening - late.mean()).mean() > FURTHER * late.var())


def _dwelt(early: np.ndarray, late: np.ndarray) -> bool:
    """Say whether chains stayed where the later draws never go, or went there after arriving."""
    low, lower, centre, upper, high = np.quantile(late, [EDGES[0], 0.25, 0.5, 0.75, EDGES[1]])

    def remote(draws: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(low - draws, draws - high) > MARGIN * (high - low))

    stray = remote(early)
    for chain, flags in zip(early, stray, strict=True):
        arrival = np.argmax(np.append((lower <= chain) & (chain <= upper), True))
        if arrival < 3 or _closes_in(abs(chain[:arrival] - centre)):
            flags[:arrival] = False
    return bool(stray.mean() > remote(late).mean() + STRAY_SHARE)


def _closes_in(distances: np.ndarray) -> bool:
    ranks = distances.argsort(kind="stable").argsort()
    first, _, last = map(np.median, np.array_split(distances, 3))
    return bool(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < TREND and last < CLOSER * first)
