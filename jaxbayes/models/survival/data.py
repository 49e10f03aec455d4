"""From a table to each patient's follow-up, interval by interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.outcomes import event_label, refuse_twins_of_event
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.survival.spec import MOST_INTERVALS, SurvivalSpec

MOST_NOTED = 12


@dataclass(frozen=True)
class FollowUp:
    """The `kept` rows' times, and whether each ended in the event."""

    kept: Flags
    time: Values
    event: Flags
    cautions: list[str]
    note: str


def read_follow_up(model: SurvivalSpec, table: pd.DataFrame) -> FollowUp:
    """Read times and events, leaving out rows that lack either or a covariate."""
    time = tables.numbers(tables.column(table, model.time))
    if (negative := time < 0).any():
        rows = tables.rows_named(negative)
        raise InputError(f"Column {model.time!r} holds negative times ({rows}).")
    gaps = tables.gaps(table, [model.time, model.event, *model.covariates()])
    kept = tables.complete_rows(gaps)
    if model.cuts is None:
        _require_interval_numbers(model, time)
    if model.id in table:
        require_distinct(table[model.id], "table")
    event, note = _events(model, table, kept)
    return FollowUp(kept, time[kept], event[kept], tables.left_out(gaps, kept), note)


def require_distinct(ids: pd.Series, where: str) -> None:
    """Refuse a column of patients in which one appears twice."""
    codes, names = tables.identities(ids)
    if (repeated := pd.Series(codes).duplicated(keep=False).to_numpy() & (codes >= 0)).any():
        raise InputError(
            f"In the {where}, patient {names[codes[repeated][0]]!r} appears more than once "
            f"({tables.rows_named(repeated)}). Give each patient one row."
        )


def exposure(model: SurvivalSpec, follow_up: FollowUp) -> tuple[Values, Values]:
    """Give, as interval × patient, the share survived and whether the event came in it."""
    time, event = follow_up.time, follow_up.event
    if model.cuts is None:
        count, last, observed = int(time.max()), time.astype(int) - 1, np.ones_like(time)
    else:
        edges = np.array([0, *model.cuts, np.inf])
        count, last = len(model.cuts), np.searchsorted(model.cuts, time, "right")
        observed = (time - edges[last]) / np.diff(edges)[last]
    share = ~event * (observed if model.censoring == "fraction" else model.censoring == "end")
    interval = np.arange(count)[:, None]
    return (interval < last) + (interval == last) * share * 1.0, (interval == last) * event * 1.0


def even_cuts(time: Values) -> list[float]:
    """Suggest round cuts that part the times into fifths."""
    fifths = np.nanquantile(time, [0.2, 0.4, 0.6, 0.8])
    return sorted({float(f"{cut:.2g}") for cut in fifths if cut})


def _require_interval_numbers(model: SurvivalSpec, time: Values) -> None:
    if (odd := (time < 1) | (time % 1 > 0) | (time > MOST_INTERVALS)).any():
        cuts = ", ".join(f"{cut:g}" for cut in even_cuts(time))
        raise InputError(
            f"Without `cuts`, {model.time!r} must number intervals from 1 to at most "
            f"{MOST_INTERVALS}, and it holds {listing(map(tables.label, time[odd]), 3)} "
            f"({tables.rows_named(odd)}). To group the times, give for instance cuts=[{cuts}]."
        )


def _events(model: SurvivalSpec, table: pd.DataFrame, kept: Flags) -> tuple[Flags, str]:
    """Flag the events, and say which values of the `kept` rows were taken for what."""
    name, value = model.event, None if model.event_value is None else str(model.event_value)
    codes, spelled = tables.distinct(table[name])
    labels = [label.casefold() for label in spelled]
    seen = {*labels} - {""}
    event = event_label(table, name, seen, value)
    if not event or (len(seen) > 1 and event not in seen):
        raise InputError(
            f"Column {name!r} has the values {listing(sorted(seen))}. Which is the event? "
            f"Say so with `event_value`; every other value then counts as censoring."
        )
    refuse_twins_of_event(table, name, event)
    is_event = np.array([label == event for label in labels], bool)
    counts = np.bincount(codes[kept], minlength=len(labels))

    def counted(among: Flags) -> str:
        order = [at for at in np.argsort(-counts, kind="stable") if among[at] and counts[at]]
        listed = ", ".join(f"{spelled[at]} ({counts[at]:,})" for at in order[:MOST_NOTED])
        return f"{listed} and more" if len(order) > MOST_NOTED else listed

    note = (
        f"The event is {name} = {counted(is_event) or f'{event} (0)'}. "
        f"Taken as censoring: {counted(~is_event) or 'no row'}."
    )
    return np.append(is_event, False)[codes], note
