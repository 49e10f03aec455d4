"""Items that a graph cannot be fitted to, or only with difficulty."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing

SCREENED_ROWS = 256
# Patterns rarer than this under independence are taken to be built into the questionnaire.
LOG_CHANCE = -20.0
COLLINEAR = 1e-10


def require_variation(values: Values, items: list[str], cluster: Positions | None) -> None:
    """Refuse items that are empty, constant, or constant within every cluster."""
    frame = pd.DataFrame(values, columns=items, copy=False)
    faults = {
        "has no answers": frame.isna().all(),
        "has one answer throughout": frame.min() == frame.max(),
    }
    if cluster is not None:
        groups = frame.groupby(cluster)
        faults["is constant within every cluster"] = ~(groups.min() < groups.max()).any()
    for fault, flags in faults.items():
        if flags.any():
            raise InputError(
                f"Column {listing(flags.index[flags])} {fault}, so it says nothing about how items "
                f"relate. Remove it, or leave it out of `columns`."
            )


def check_ordered_pairs(values: Values, items: list[str]) -> list[str]:
    """Refuse an item that repeats another, and name pairs that no two rows put in opposite order.

    The ranks of such a pair are likeliest at a latent correlation of ±1.
    """
    cautions = []
    for first, second, sign in _screen_pairs(values):
        pair = values[:, [first, second]] * [1, sign]
        pair = pair[~np.isnan(pair).any(1)]
        if len(pair) < 2 or (np.diff(pair[np.lexsort(pair.T[::-1]), 1]) < 0).any():
            continue
        margins = [np.unique(answers, return_counts=True)[1] for answers in pair.T]
        joint = np.unique(pair, axis=0, return_counts=True)[1]
        # The hypergeometric probability of this two-way table.
        log_chance = sum(gammaln(counts + 1).sum() for counts in margins)
        if log_chance - gammaln(joint + 1).sum() - gammaln(len(pair) + 1) > LOG_CHANCE:
            continue
        names = f"{items[first]!r} and {items[second]!r}"
        if len(joint) == len(margins[0]) == len(margins[1]):
            raise InputError(
                f"Columns {names} are the same item: one is a copy or a recoding of the other. "
                f"Remove one, or leave it out of `columns`."
            )
        cautions.append(
            f"The answers to {names} never contradict each other, as when one is derived from the "
            f"other or asked only after it. Their link will be near {sign:+d}, may hide their "
            f"other links, and will be slow to converge. Consider leaving one out."
        )
    return cautions


def dependent_columns(values: Values, items: list[str]) -> list[str]:
    """Name the items that take part in an exact linear relation, such as parts and their total."""
    missing = np.isnan(values)
    # With gaps, look among the best-answered items, as many as leave enough complete rows.
    order = missing.sum(0).argsort(kind="stable")
    complete = ~np.logical_or.accumulate(missing[:, order], axis=1)
    width = int((complete.sum(0) >= np.arange(len(items)) + 12).sum())
    if width < 2:
        return []
    block = values[complete[:, width - 1]][:, order[:width]]
    varied = np.ptp(block, axis=0) > 0
    if varied.sum() < 2:
        return []
    spectrum, vectors = np.linalg.eigh(np.corrcoef(block[:, varied].T))
    involved = np.linalg.norm(vectors[:, spectrum < COLLINEAR], axis=1) > 1e-4
    return [items[position] for position in np.sort(order[:width][varied][involved])]


def condition_number(scores: Values) -> float:
    """Measure how near standardised columns are to collinear."""
    filled = np.nan_to_num(scores)
    scatter = filled.T @ filled
    scale = np.sqrt(np.diag(scatter))
    spectrum = np.linalg.eigvalsh(scatter / np.outer(scale, scale))
    return float(spectrum[-1] / max(spectrum[0], 1e-300))


def _screen_pairs(values: Values) -> list[tuple[int, int, int]]:
    """List the pairs, with a sign, whose order agrees on a sample of each item's rows."""
    candidates = []
    for first, answers in enumerate(values.T[:-1]):
        ranked = answers.argsort()[: np.count_nonzero(~np.isnan(answers))]
        # Both ends are always in, since that is where a rare answer is.
        ends = ranked[: SCREENED_ROWS // 4], ranked[-SCREENED_ROWS // 4 :]
        rows = np.concatenate([ends[0], ranked[:: 1 + 2 * len(ranked) // SCREENED_ROWS], ends[1]])
        rows = rows[answers[rows].argsort()]
        starts = np.unique(answers[rows], return_index=True)[1]
        for sign in (1, -1):
            others = sign * values[rows, first + 1 :]
            highest = np.fmax.accumulate(np.fmax.reduceat(others, starts))
            agree = ~(highest[:-1] > np.fmin.reduceat(others, starts)[1:]).any(0)
            candidates += [(first, first + 1 + int(later), sign) for later in np.flatnonzero(agree)]
    return candidates
