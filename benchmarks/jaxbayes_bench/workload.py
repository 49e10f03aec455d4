"""What a family provides to be benchmarked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbayes.fit import Fit
from jaxbayes.model import Model
from jaxbayes.reading import as_frame

type Size = tuple[int, ...]
type Result = dict[str, Any]


@dataclass(frozen=True)
class PeerRun:
    """What a peer is asked for: as much as our own run, on the same cores."""

    chains: int
    draws: int
    cores: int
    seed: int


@dataclass(frozen=True)
class Peer:
    """Other software for the same job.

    Attributes:
        version: Returns None if the peer is not installed.
        measure: `(model, table, run) -> figures`, named as our own are.
    """

    name: str
    version: Callable[[], str | None]
    measure: Callable[[Any, pd.DataFrame, PeerRun], Result]


@dataclass(frozen=True)
class Workload:
    """A model on simulated tables.

    Attributes:
        axes: What the numbers of a size count.
        sizes: Those run by default.
        build: `(size, seed) -> (model, table)`.
        effective_draws: The measure of a fit's worth.
        draws: The default for each chain. Without it a fit runs until it converges.
    """

    name: str
    axes: tuple[str, ...]
    sizes: tuple[Size, ...]
    build: Callable[[Size, int], tuple[Model[Any], pd.DataFrame]]
    effective_draws: Callable[[Fit], float]
    peers: tuple[Peer, ...] = ()
    draws: int | None = None


@dataclass(frozen=True)
class Case:
    """A workload on one table: simulated at this size, or read from `data`."""

    workload: Workload
    size: Size
    seed: int
    data: Path | None = None

    def build(self) -> tuple[Model[Any], pd.DataFrame]:
        """Make the model and its table."""
        model, table = self.workload.build(self.size, self.seed)
        return model, table if self.data is None else as_frame(self.data)

    def label(self) -> dict[str, str]:
        """Name the case in results."""
        size = "x".join(map(str, self.size)) if self.data is None else self.data.name
        return {"workload": self.workload.name, "size": size}
