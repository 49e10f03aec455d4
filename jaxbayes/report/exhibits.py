"""The tables and plots that a family offers, made only when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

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
    """A plot, with the words that tell a reader how to read it."""

    name: str
    make: Callable[[], "Figure"]
    title: str
    caption: str


def estimate(table: pd.DataFrame) -> list[str]:
    """Write each row's mean and interval as one phrase."""
    cells = table[["mean", "hdi_low", "hdi_high"]].to_numpy()
    return [
        f"{mean:z.2f} ({low:z.2f} to {high:z.2f})".replace("-", "−") for mean, low, high in cells
    ]
