"""What a family provides to be benchmarked."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxbayes.data.reading import as_frame
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.model import Model

if TYPE_CHECKING:
    from jaxbayes_bench.numpyro_peer import NumPyroPeer

type Size = tuple[int, ...]
type Result = dict[str, Any]
type Output = Callable[[Any, pd.DataFrame], object]
# It is entered once all is compiled, and holds what is timed.
type Turn = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class PeerRun:
    """What a peer is asked for: as much as our own run, on the same cores."""

    chains: int
    draws: int
    cores: int
    seed: int
    turn: Turn = nullcontext


@dataclass(frozen=True)
class Peer:
    """Other software for the same job.

    Attributes:
        version: Returns None if the peer is not installed.
        measure: `(model, table, run) -> figures`, named as our own are.
        contends: Whether it comes near the best peer, and so runs for the scoreboard.
    """

    name: str
    version: Callable[[], str | None]
    measure: Callable[[Any, pd.DataFrame, PeerRun], Result]
    contends: bool = True


@dataclass(frozen=True)
class Workload:
    """A model on simulated tables.

    Attributes:
        axes: What the numbers of a size count.
        sizes: Those run by default.
        build: `(size, seed) -> (model, table)`.
        effective_draws: The measure of a fit's worth.
        draws: The default for each chain. Without it a fit runs until it converges.
        outputs: By name, `(fit, table) -> anything` for what this family alone gives.
        asking: The options of `jaxbayes predict`.
        shares_posterior: Whether its peers have the same priors, and so must agree with us.
    """

    name: str
    axes: tuple[str, ...]
    sizes: tuple[Size, ...]
    build: Callable[[Size, int], tuple[Model[Any], pd.DataFrame]]
    effective_draws: Callable[[Fit], float]
    peers: tuple["Peer | NumPyroPeer", ...] = ()
    draws: int | None = None
    outputs: Mapping[str, Output] = field(default_factory=dict)
    asking: tuple[str, ...] = ()
    shares_posterior: bool = True


def calling(method: str, *arguments: Any, with_table: bool = False) -> dict[str, Output]:
    """Name an output that is one of a fit's methods."""
    return {method: partial(_call, method, arguments, with_table)}


def _call(method: str, arguments: Any, with_table: bool, fit: Fit, table: pd.DataFrame) -> object:
    return getattr(fit, method)(*[table] * with_table, *arguments)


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
