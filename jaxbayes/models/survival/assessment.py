"""How well predictions match what happened, allowing for censoring."""

import numpy as np

from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError
from jaxbayes.models.survival.data import FollowUp

# Patients' follow-up, their predicted risks, and their predicted patient × interval survival.
type Outcomes = tuple[FollowUp, Values, Values]

BLOCK = 1024


def concordance(time: Values, event: Flags, risk: Values) -> float:
    """Give Harrell's index: of pairs whose order is known, the share that risk orders rightly.

    Equal risks count as half. Someone censored at the time of another's event outlived them.
    """
    order = np.lexsort((~event, time))
    time, event, risk = time[order], event[order], risk[order]
    # Each event is compared with everyone after the last event at its time.
    events = np.flatnonzero(event)
    first = events[np.searchsorted(time[events], time[events], "right") - 1] + 1
    right = 0.0
    for block in np.unique(first // BLOCK):
        own, end = first // BLOCK == block, (block + 1) * BLOCK
        mine, near, far = risk[events[own]], risk[end - BLOCK : end], np.sort(risk[end:])
        later = np.arange(end - BLOCK, end)[: len(near)] >= first[own, None]
        right += (later * (1 + np.sign(mine[:, None] - near))).sum() / 2
        right += (far.searchsorted(mine, "left") + far.searchsorted(mine, "right")).sum() / 2
    if not (pairs := (len(time) - first).sum()):
        raise InputError("Concordance needs an event, and someone who outlived it.")
    return float(right / pairs)


def kaplan_meier(time: Values, ended: Flags, first: Flags | None = None) -> tuple[Values, Values]:
    """Give the times from 0 and survival after each. At a tie, those flagged `first` have left."""
    times, at = np.unique(time, return_inverse=True)
    leaving, ends = np.bincount(at), np.bincount(at, ended)
    at_risk = leaving[::-1].cumsum()[::-1] - (0 if first is None else np.bincount(at, first))
    return np.append(0, times), np.append(1, np.cumprod(1 - ends / np.maximum(at_risk, 1)))


def brier(time: Values, event: Flags, survival: Values, ends: Values, closed: bool) -> Values:
    """Give the mean squared error of row × interval survival, weighted for censoring (Graf's).

    An interval holds its end if it is `closed`.
    """
    times, uncensored = kaplan_meier(time, ~event, event)

    def followed_until(moment: Values) -> Values:
        return np.asarray(np.maximum(uncensored[np.searchsorted(times[1:], moment)], 1e-300))

    died = event[:, None] & (time[:, None] <= ends if closed else time[:, None] < ends)
    alive = (time[:, None] >= ends) & ~died
    weights = died / followed_until(time)[:, None] + alive / followed_until(ends)
    scores = (weights * (alive - survival) ** 2).mean(0)
    return np.where(np.isclose(weights.mean(0), 1), scores, np.nan)
