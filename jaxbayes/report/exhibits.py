"""The tables and plots that a family offers, made only when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.results.checking import least_usual_first
from jaxbayes.results.numbers import chances, places_for, rounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """A table. `for_reader` words it for the report; without that it is only written as a file."""

    name: str
    make: Callable[[], pd.DataFrame]
    title: str = ""
    caption: str = ""
    for_reader: Callable[[pd.DataFrame], pd.DataFrame] | None = None


@dataclass(frozen=True)
class Plot:
    """A plot, with the words that tell a reader how to read it.

    One that is `personal` shows a person's own rows, so no report holds it.
    """

    name: str
    make: Callable[[], "Figure"]
    title: str = ""
    caption: str = ""
    personal: bool = False


type Exhibit = Table | Plot


def check_exhibits(
    check: Callable[[], pd.DataFrame], plot: Callable[[], "Figure"]
) -> list[Exhibit]:
    """List the posterior check's plot and table."""

    def worded(table: pd.DataFrame) -> pd.DataFrame:
        table = least_usual_first(table)
        observed, simulated = [], []
        for value, low, high in table[["observed", "low", "high"]].to_numpy():
            places = places_for(high - low or abs(value), 2)
            observed.append(rounded(value, places, (low, high)))
            simulated.append(" to ".join(rounded(end, places, [value]) for end in (low, high)))
        return pd.DataFrame(
            {
                "Statistic": table.index,
                "Observed": observed,
                "Simulated (95%)": simulated,
                "Simulated higher": chances(table.p_above),
            }
        )

    return [
        Plot(
            "checks",
            plot,
            "Does the model reproduce the data?",
            "Bars are tables simulated from the fit, and the line is the real one. A red line lies "
            "outside nearly all of them: the model misses that feature. The least usual come "
            "first.",
        ),
        Table(
            "checks",
            check,
            "Every check",
            "In a large table, even a trifling misfit stands out.",
            worded,
        ),
    ]
