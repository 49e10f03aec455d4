"""From a table of lengths or of start dates to people and their cycles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxbayes.data import dates, tables
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import Caution, InputError, listing
from jaxbayes.models.cycles.spec import CycleSpec

# Nearly all true cycles are shorter than this.
LONG_CYCLE = 45
YEAR = 365
SHORT_CYCLE = 10
TYPICAL_DAYS = 10, 120
# Fewer lengths than this are often equal by chance, and do no harm.
FEWEST_IDENTICAL = 5


@dataclass(frozen=True)
class Records:
    """What each row of a table says.

    Attributes:
        person: Each row's position among `subjects`, or -1.
        length: NaN where the row has none.
        order: The rows in the order of time, or of the table if it has no dates.
        usable: The rows that have a person and every covariate.
        kept: Those of them that have a length for the model to explain.
    """

    person: Positions
    subjects: Sequence[object]
    length: Values
    order: Positions
    usable: Flags
    kept: Flags
    notes: list[str]
    cautions: list[str]

    @cached_property
    def last_rows(self) -> Positions:
        """Each person's last usable row, whose covariates stand for their next cycle's."""
        last, rows = np.zeros(len(self.subjects), np.intp), self.order[self.usable[self.order]]
        np.maximum.at(last, self.person[rows], np.arange(len(rows)))
        return rows[last]


def read_records(model: CycleSpec, table: pd.DataFrame, everyone: bool = False) -> Records:
    """Read a table. With `everyone`, people who have no length yet stay among the subjects."""
    gaps = tables.gaps(table, [model.subject, *model.covariates()])
    person, subjects = tables.identities(tables.column(table, model.subject))
    notes: list[str] = []
    if model.start is None:
        length, order = _lengths(table, model.outcome), np.arange(len(table))
        gaps[model.outcome] = np.isnan(length) & (not everyone)
    else:
        length, order, notes = _between_starts(model, table, person)
        gaps[model.start] = ~np.isin(np.arange(len(table)), order) & (person >= 0)
    usable = tables.complete_rows(gaps)
    cautions = tables.left_out(gaps, usable)

    limit = LONG_CYCLE * (model.max_skips + 1)
    broken = usable & (length > max(limit, YEAR))
    kept = usable & np.isfinite(length) & ~broken
    for beyond, outcome in (
        (broken, "They were left out as breaks in the record"),
        (
            kept & (length > limit),
            "They count as very long cycles, which make a person irregular",
        ),
    ):
        if beyond.any():
            cautions.append(
                Caution(
                    f"Lengths that are more than max_skips={model.max_skips} can explain: "
                    f"{beyond.sum():,}. {outcome}. To count them as skips, raise max_skips."
                ).naming(
                    f"They are {listing(map(int, length[beyond]), 3)} days "
                    f"({tables.rows_named(beyond)})."
                )
            )
    if not (everyone or kept.any()):
        raise InputError(
            "The table has no cycle: that takes a length, or two start dates in a row."
        )

    present = np.bincount(person[usable if everyone else kept], minlength=len(subjects)) > 0
    notes.insert(0, f"{kept.sum():,} cycles of {present.sum():,} people were analysed.")
    if absent := (~present).sum():
        notes.append(f"People left out for having no usable cycle: {absent:,}.")
    person = np.append(np.where(present, present.cumsum() - 1, -1), -1)[person]
    names = [name for name, here in zip(subjects, present, strict=True) if here]
    return Records(person, names, length, order, usable & (person >= 0), kept, notes, cautions)


def check_lengths(records: Records) -> list[str]:
    """Refuse lengths that are not in days, and warn of those too short to be cycles."""
    if not TYPICAL_DAYS[0] < (median := np.median(records.length[records.kept])) < TYPICAL_DAYS[1]:
        raise InputError(
            f"The median length is {median:g}, which is no menstrual cycle in days. Give lengths "
            f"in days, or one row for the first day of each period."
        )
    short = records.kept & (records.length < SHORT_CYCLE)
    caution = Caution(
        f"Lengths under {SHORT_CYCLE} days, which count as true cycles: {short.sum():,}. If one "
        f"period was logged twice, join them to their neighbours."
    ).naming(
        f"They are {listing(map(tables.label, records.length[short]), 3)} days "
        f"({tables.rows_named(short)})."
    )
    return [caution] if short.any() else []


def spread_identical(records: Records) -> tuple[Values, list[str]]:
    """Spread over their day the lengths of people who never vary, as on the pill.

    Their precision would be infinite, and would drag the prior of everyone else's with it.
    """
    length, person = records.length[records.kept], records.person[records.kept]
    people = len(records.subjects)
    shortest, sizes = np.full(people, np.inf), np.bincount(person, minlength=people)
    np.minimum.at(shortest, person, length)
    remainders = np.bincount(person, length % shortest[person], people)
    identical = (remainders == 0) & (sizes >= FEWEST_IDENTICAL)
    rows = np.flatnonzero(identical[person])
    rank = pd.Series(length[rows]).groupby(person[rows]).rank(method="first").to_numpy()
    length[rows] += np.minimum(length[rows], 1) * ((rank - 0.5) / sizes[person[rows]] - 0.5)
    note = (
        f"{identical.sum():,} people always logged the same length, or multiples of it. Their "
        f"lengths were spread evenly over the day to which they had been rounded."
    )
    return length, [note] if identical.any() else []


def _lengths(table: pd.DataFrame, name: str) -> Values:
    length = tables.numbers(tables.column(table, name), "For dates, give `start`.")
    if (impossible := length <= 0).any():
        raise InputError(
            f"Column {name!r} holds {listing(map(tables.label, length[impossible]), 3)} "
            f"({tables.rows_named(impossible)}), and a cycle lasts at least a day. Correct them, "
            "or leave missing cells empty."
        )
    return length


def _between_starts(
    model: CycleSpec, table: pd.DataFrame, person: Positions
) -> tuple[Values, Positions, list[str]]:
    """Give each start the days until the next, unless the record breaks between them."""
    cells = tables.column(table, model.outcome)
    day = np.floor(dates.days(cells))
    dated = np.flatnonzero(np.isfinite(day) & (person >= 0))
    # Complex numbers sort by both parts, and unlike lexsort quickly if the rows are in order.
    order = dated[np.argsort(person[dated] + 1j * day[dated], kind="stable")]
    this, following = order[:-1], order[1:]
    same = person[this] == person[following]
    if (repeated := same & (day[this] == day[following])).any():
        rows = np.isin(np.arange(len(table)), [this[repeated], following[repeated]])
        raise InputError(
            f"A person has the same date in {model.start!r} twice ({tables.rows_named(rows)}). "
            f"Keep one row for each period."
        )
    if cells.dtype.kind != "M" and same.any() and np.median(np.diff(day[order])[same]) > YEAR:
        raise InputError(
            f"Column {model.start!r} seems to hold {dates.form_of(day)}: as days, most of its "
            f"starts would be over a year apart. Write dates as 2024-03-31, or count days."
        )
    markers = [*filter(None, [model.cycle]), *model.within]
    for name, gap in tables.gaps(table, markers).items():
        if (gap := gap & np.isfinite(day) & (person >= 0)).any():
            raise InputError(
                f"Column {name!r} marks breaks, and is empty in {tables.rows_named(gap)}."
            )
    joined = same.copy()
    for name in model.within:
        group = tables.identities(table[name])[0]
        joined &= group[this] == group[following]
    if model.cycle is not None:
        number = tables.numbers(table[model.cycle])
        joined &= number[following] == number[this] + 1
    notes = ["A row's length runs from its start to the next, so a person's last row has none."]
    if markers:
        notes.append(f"{(same & ~joined).sum():,} spans cross a marked break, and are no cycles.")
    # Numbered cycles show their own gaps.
    if model.cycle is None and len(dated) < (person >= 0).sum():
        crossing = joined & _cross_undated(day, person, this, following, model.outcome)
        joined &= ~crossing
        notes.append(
            f"Spans that cross a period with no date, and are no cycles: {crossing.sum()}."
        )
    length = np.full(len(table), np.nan)
    length[this[joined]] = (day[following] - day[this])[joined]
    return length, order, notes


def _cross_undated(
    day: Values, person: Positions, this: Positions, following: Positions, name: str
) -> Flags:
    """Flag the spans in which a period with no date fell, as the order of the rows shows."""
    undated, same = np.isnan(day) & (person >= 0), person[this] == person[following]
    forward = following > this
    usual = forward == (forward[same].sum() >= same.sum() / 2)
    # In a shuffled table, a few dates are in order by chance.
    shuffled = (same & ~usual).sum() > 0.1 * same.sum()
    unknown = undated & np.isin(person, person[this[same & (shuffled | ~usual)]])
    # Sorting a whole table by date leaves its blanks at one end, away from their people.
    if np.count_nonzero(np.diff(person[person >= 0])) > person.max():
        dated = np.flatnonzero(np.isfinite(day))
        outside = np.ones(len(day), bool)
        outside[dated.min(initial=len(day)) : dated.max(initial=0)] = False
        unknown |= undated & outside & np.isin(person, person[this[same]])
    if unknown.any():
        raise InputError(
            f"Column {name!r} is empty in {tables.rows_named(unknown)}, and the order of the rows "
            f"does not show when that period fell, so two cycles could count as one. Give its "
            f"date, put the rows in order of person and time, or number the periods as `cycle`. "
            f"If there was no period, remove the row."
        )
    before = pd.Series(undated).groupby(person).cumsum().to_numpy()
    return np.asarray(before[this] != before[following])
