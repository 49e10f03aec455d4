"""From a table to the items and clusters that a graph model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbayes.data import choosing, privacy, tables
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.errors import InputError, listing, require_known
from jaxbayes.models.graph.spec import GraphSpec

MOST_ITEMS = 1000
MISSING_CLUSTER, NEW_CLUSTER = "missing", -1


@dataclass(frozen=True)
class Survey:
    """A table's answers as numbers, in its row order.

    Attributes:
        values: Row × item, NaN where missing. An ordered category is its position.
        categories: The ordered labels of the items that have them.
        cluster: Each row's cluster, or None without a cluster column.
        out_of_range: By item, the number of answers that `valid` made missing.
    """

    items: list[str]
    values: Values
    categories: dict[str, list[str]]
    cluster: pd.Categorical | None
    out_of_range: dict[str, int]

    @property
    def answered(self) -> Flags:
        """Mark the rows with any answer. The others say nothing about any parameter."""
        return ~np.isnan(self.values).all(1)

    def fingerprint(self) -> str:
        """Hash the answers and the clusters."""
        cluster = None if self.cluster is None else self.cluster[self.answered].tolist()
        return tables.fingerprint(self.values[self.answered].T, [self.items, cluster])


@dataclass(frozen=True)
class ItemSummary:
    """An item's range and gaps, where a reader can spot a code such as -99."""

    item: str
    levels: int
    lowest: float | str
    highest: float | str
    answers: int
    missing: int


def choose_items(
    table: pd.DataFrame, columns: Sequence[str] | None, cluster: str | None
) -> tuple[list[str], list[str]]:
    """Name the items: those asked for or, with a note, all but the cluster and the design."""
    if cluster is not None:
        tables.column(table, cluster)
    others = [name for name in table.columns if name != cluster] if columns is None else []
    design = [name for name in others[: 2 * MOST_ITEMS] if choosing.describes_design(table[name])]
    design += [name for name in choosing.exported(table) if name in others and name not in design]
    items = [name for name in columns or others if name not in design]
    if not 2 <= len(items) <= MOST_ITEMS:
        raise InputError(f"A graph takes 2 to {MOST_ITEMS} items, and this one has {len(items)}.")
    chosen = items if columns is None else []
    if suspects := [name for name in chosen if choosing.identifies_rows(table[name])]:
        raise InputError(
            f"Column {listing(suspects)} looks like a row or person number, not an item. Remove "
            f"it, or list the items in `columns`."
        )
    return items, choosing.passed_over(design, "columns")


def read_survey(
    model: GraphSpec, table: pd.DataFrame, categories: Mapping[str, list[str]] | None = None
) -> Survey:
    """Read the items and clusters. New rows pass the `categories` of the fitted ones."""
    items, cluster, valid = list(model.columns or ()), model.cluster_column, model.valid
    for name in valid:
        require_known(name, items, "item for `valid` named")
    if categories is None:
        categories = {
            name: tables.labels(cells.cat.categories)
            for name in items
            if (cells := tables.column(table, name)).dtype == "category" and cells.cat.ordered
        }
    values = np.empty((len(table), len(items)), order="F")
    out_of_range = {}
    for position, name in enumerate(items):
        cells = tables.column(table, name)
        if name in categories and name in valid:
            raise InputError(f"`valid` needs numbers, and {name!r} holds ordered categories.")
        levels = categories.get(name)
        answers = tables.numbers(cells) if levels is None else tables.positions(cells, levels)
        low, high = valid.get(name, (-np.inf, np.inf))
        outside = (answers < low) | (answers > high)
        values[:, position] = np.where(outside, np.nan, answers)
        if outside.any():
            out_of_range[name] = int(outside.sum())
    groups = None if cluster is None else _clusters(tables.column(table, cluster))
    return Survey(items, values, dict(categories), groups, out_of_range)


def find_clusters(cells: pd.Series, known: Sequence[str]) -> Positions:
    """Give each row's position among the fitted clusters, or `NEW_CLUSTER`."""
    unnamed = known.index(MISSING_CLUSTER) if MISSING_CLUSTER in known else NEW_CLUSTER
    return np.nan_to_num(tables.find(cells, known), nan=unnamed).astype(int)


def describe_survey(survey: Survey, cluster: str | None) -> list[str]:
    """Say what was fitted, and what was done to it."""
    answered = survey.answered
    missing = np.isnan(survey.values[answered])
    notes = [f"{len(missing):,} rows and {len(survey.items)} items were analysed."]
    if not answered.all():
        notes.append(f"Rows with no answer at all carry no information: {(~answered).sum():,}.")
    if missing.any():
        notes.append(
            f"{missing.sum():,} answers ({missing.mean():.1%}) are missing, in "
            f"{missing.any(1).sum():,} rows. Those rows were kept, and the model treats the gaps "
            f"as missing at random."
        )
    if survey.out_of_range:
        counts = ", ".join(f"{count:,} in {name}" for name, count in survey.out_of_range.items())
        notes.append(f"Answers outside their valid range were treated as missing: {counts}.")
    if survey.cluster is not None:
        sizes = survey.cluster[answered].remove_unused_categories().value_counts()
        notes.append(
            f'The column "{cluster}" puts the rows into {len(sizes):,} clusters, of '
            f"{sizes.min():,} to {sizes.max():,} rows each."
        )
        if MISSING_CLUSTER in sizes:
            notes.append(
                f'{sizes[MISSING_CLUSTER]:,} rows have no value for "{cluster}"; they form the '
                f'cluster "{MISSING_CLUSTER}".'
            )
    return notes


def describe_items(survey: Survey) -> list[ItemSummary]:
    """Summarise each item, without quoting anyone's own answer."""
    rows = []
    for name, answers in zip(survey.items, survey.values[survey.answered].T, strict=True):
        given, labels = answers[~np.isnan(answers)], survey.categories.get(name)
        ends = float(privacy.lowest(given)), float(privacy.highest(given))
        lowest, highest = (labels[round(end)] if labels else end for end in ends)
        gaps = len(answers) - len(given)
        rows.append(ItemSummary(name, len(np.unique(given)), lowest, highest, len(given), gaps))
    return rows


def _clusters(cells: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(cells, sort=True)
    names = [name or MISSING_CLUSTER for name in tables.labels(distinct)] + [MISSING_CLUSTER]
    merged, categories = pd.factorize(pd.Index(names))
    return pd.Categorical.from_codes(merged[codes], categories)
