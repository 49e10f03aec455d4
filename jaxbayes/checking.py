"""Predictive checks: does the fitted table look like the ones that the model would produce?"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbayes.report.exhibits import Plot, Table, chances

if TYPE_CHECKING:
    from jaxbayes.fit import Fit

KINDS = "posterior", "prior"
REPLICATES = 200
# A statistic stands out if fewer replicates than this lie on one side of it.
UNUSUAL = 0.01


class Replicated(NamedTuple):
    """Some statistics of the fitted table, and replicate × statistic for simulated ones."""

    observed: pd.Series
    simulated: pd.DataFrame


def observed_first(figures: Any) -> Replicated:
    """Collect statistics by column or by row: first the fitted table's, then simulated ones."""
    found = pd.DataFrame(figures, dtype=float)
    found = found.loc[:, found.iloc[0].notna()].rename_axis(columns="statistic")
    return Replicated(found.iloc[0], found.iloc[1:])


def tabulate(found: Replicated) -> pd.DataFrame:
    """Set each statistic beside its replicates; see `Fit.check`."""
    observed, simulated = found
    low, median, high = simulated.quantile([0.025, 0.5, 0.975]).to_numpy()
    at_least, at_most = (
        side.sum() / simulated.count() for side in (simulated >= observed, simulated <= observed)
    )
    columns = {"observed": observed, "median": median, "low": low, "high": high}
    return pd.DataFrame(columns).assign(
        p_above=(1 + at_least - at_most) / 2, unusual=np.minimum(at_least, at_most) < UNUSUAL
    )


def least_usual_first(table: pd.DataFrame) -> pd.DataFrame:
    """Order a check's statistics by how far each lies from its replicates."""
    distance = (table.observed - table["median"]).abs() / (table.high - table.low)
    return table.iloc[np.argsort(-distance.fillna(0).to_numpy(), kind="stable")]


def exhibits(fit: "Fit") -> list[Table | Plot]:
    """List the posterior check's plot and table."""

    def worded(table: pd.DataFrame) -> pd.DataFrame:
        table = least_usual_first(table)
        return pd.DataFrame(
            {
                "Statistic": table.index,
                "Observed": [f"{value:z.3g}" for value in table.observed],
                "Simulated (95%)": [
                    f"{low:z.3g} to {high:z.3g}"
                    for low, high in zip(table.low, table.high, strict=True)
                ],
                "Simulated higher": chances(table.p_above),
            }
        )

    return [
        Plot(
            "checks",
            fit.plot_check,
            "Does the model reproduce the data?",
            "Bars are tables simulated from the fit, and the line is the real one. A red line lies "
            "outside nearly all of them: the model misses that feature. The least usual come "
            "first.",
        ),
        Table(
            "checks",
            fit.check,
            "Every check",
            "In a large table, even a trifling misfit stands out.",
            worded,
        ),
    ]
