"""From people's records to the arrays of the kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.priors import Coordinates
from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.cycles.data import Records
from jaxbayes_kernels import cycles
from jaxbayes_kernels.cycles import Covariates, Cycles, Priors, SkipTrackData


class Layout(Cycles):
    """The kept cycles of some records."""

    def __init__(
        self,
        records: Records,
        counts: int,
        padded: Callable[[int], int] | None,
        typical: float | None = None,
    ):
        self.records, kept, people = records, records.kept, len(records.subjects)
        super().__init__(
            records.person[kept], records.length[kept], counts, people, padded, typical
        )

    def by_person(self, matrix: Values) -> tuple[Values, Values, Values]:
        """Split usable row × term into each person's means, each cycle's rest, and last rows."""
        records = self.records
        last = matrix[records.usable.cumsum()[records.last_rows] - 1]
        # Differences from a person's last row are exactly zero for what does not vary.
        change = matrix[records.kept[records.usable]] - last[self.person]
        shift = np.column_stack([self.means(values) for values in change.T])
        return last + shift, change - shift[self.person], last

    def labels(self, people: Positions) -> list[object]:
        """Name some people."""
        return [self.records.subjects[each] for each in people]


def skiptrack_data(
    layout: Layout,
    length: Values,
    designs: Sequence[tuple[Design, Values]],
    coordinates: Sequence[Coordinates],
    priors: Priors,
) -> SkipTrackData:
    """Pack lengths, and the designs of the mean and of regularity over the usable rows."""
    (mean, within, _), (regularity, changing, _) = (layout.by_person(each[1]) for each in designs)
    if (varies := abs(changing) > 1e-9 * abs(regularity).max(0)).any():
        people = layout.labels(np.unique(layout.person[varies.any(1)]))
        raise InputError(
            f"A covariate of regularity must be constant within a person, and "
            f"{listing(np.array(designs[1][0].names)[varies.any(0)].tolist())} changes for "
            f"{listing(people, 3)}. Use each person's first or average value."
        )
    covariates = Covariates(mean, *coordinates[0]), Covariates(regularity, *coordinates[1])
    return cycles.skiptrack_data(layout, *covariates, priors, within, length)
