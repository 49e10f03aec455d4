"""What forecasts and checks start from: a table on a fit's scale, and the fit's draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.models.var.data import Entries, covariate_rows, read_entries, split_runs
from jaxbayes.models.var.problem import VarFacts
from jaxbayes.models.var.scaling import Scaling, find_scaling
from jaxbayes.models.var.spec import VarSpec
from jaxbayes.run.variables import Draws


class VarDraws(NamedTuple):
    """A fit's draws by name, with the chains pooled.

    Attributes:
        population: All draws of what people share.
        kept: The thinned draws of each person's parameters, and some shared ones of those sweeps.
    """

    population: Draws
    kept: Draws


@dataclass(frozen=True)
class History:
    """A table's entries under a fit's scales.

    Attributes:
        fitted_as: Each person's position among those fitted, or -1.
        values: Row × series, on the modelled scale.
        covariates: Row × term, less their fitted means.
    """

    model: VarSpec
    entries: Entries
    fitted_as: Positions
    scaling: Scaling
    values: Values
    covariates: Values
    cautions: list[str]

    def runs(self, rows: Flags | Positions) -> tuple[Entries, Values]:
        """Give some rows and their covariates as they are modelled. `source` is the row here."""
        return split_runs(self.entries.with_values(self.values).take(rows), self.covariates[rows])

    def complete(self, count: int) -> Flags:
        """Flag each row that ends `count` rows without a gap."""
        complete = np.isfinite(self.values).all(1)
        return np.asarray(np.all([np.roll(complete, lag) for lag in range(count)], 0))


def read_history(
    model: VarSpec,
    facts: VarFacts,
    subjects: list[int | str],
    scalings: Values,
    table: pd.DataFrame,
    beyond: int,
) -> History:
    """Read a table with `beyond` empty rows after each run. Fitted `subjects` keep their maps."""
    entries, _, _, cautions = read_entries(model, table, facts.step, beyond)
    fitted_as = tables.find(pd.Series(entries.subjects), subjects).astype(int)
    scaling, known = find_scaling(model, entries, facts.scaling), fitted_as >= 0
    scaling.people[:, known] = scalings[:, fitted_as[known]]
    values = scaling.forward(entries)
    covariates = covariate_rows(facts.design, table, entries) - facts.covariate_means
    return History(model, entries, fitted_as, scaling, values, covariates, cautions)


def lagged(values: Values, lags: int, first: int = 1) -> Values:
    """Set side by side, for each row, `lags` rows of values: from `first` rows back, and before."""
    return np.hstack([np.roll(values, lag, 0) for lag in range(first, first + lags)])


def spaced(draws: Draws, count: int) -> Positions:
    """Choose `count` evenly spaced draws, with repeats if there are fewer."""
    return np.arange(count) * len(draws["noise_cov"]) // count
