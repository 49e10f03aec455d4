"""What a family provides to be benchmarked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from jaxbayes.fit import Fit
from jaxbayes.model import Model

type Size = tuple[int, ...]
type Result = dict[str, Any]


@dataclass(frozen=True)
class Peer:
    """Other software for the same job.

    Attributes:
        version: Returns None if the peer is not installed.
        measure: `(model, table, cores) -> figures`, named as our own are.
    """

    name: str
    version: Callable[[], str | None]
    measure: Callable[[Any, pd.DataFrame, int], Result]


@dataclass(frozen=True)
class Workload:
    """A model on simulated tables.

    Attributes:
        axes: What the numbers of a size count.
        sizes: Those run by default.
        build: `(size, seed) -> (model, table)`.
        effective_draws: The measure of a fit's worth.
    """

    name: str
    axes: tuple[str, ...]
    sizes: tuple[Size, ...]
    build: Callable[[Size, int], tuple[Model[Any], pd.DataFrame]]
    effective_draws: Callable[[Fit], float]
    peers: tuple[Peer, ...] = ()
