"""What a family provides to be benchmarked."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from jaxbayes.data.reading import as_frame
from jaxbayes.models.base import Fit, Model
from jaxbayes_bench.effective import slowest_quantity
from jaxbayes_bench.outputs import Outputs
from jaxbayes_bench.results import Result

type Size = tuple[int, ...]
# It is entered once all is compiled, and holds what is timed.
type Turn = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class PeerRun:
    """What a peer is asked for: as much as our own run, on the same cores."""

    chains: int
    draws: int
    cores: int
    seed: int
    turn: Turn = nullcontext


@dataclass(frozen=True)
class Peer[Fitted]:
    """Other software for the same job.

    Attributes:
        version: Returns None if the peer is not installed.
        measure: `(model, table, run) -> figures`, named as our own are.
        contends: Whether it comes near the best peer, and so runs for the scoreboard.
    """

    name: str
    version: Callable[[], str | None]
    measure: Callable[[Fitted, pd.DataFrame, PeerRun], Result]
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
        outputs: The methods of this family's fits to time.
        asking: The options of `jaxbayes predict`.
        shares_posterior: Whether its peers have the same priors, and so must agree with us.
    """

    name: str
    axes: tuple[str, ...]
    sizes: tuple[Size, ...]
    build: Callable[[Size, int], tuple[Model, pd.DataFrame]]
    peers: tuple[Peer, ...] = ()
    draws: int | None = None
    outputs: Outputs = field(default_factory=dict)
    effective_draws: Callable[[Fit], float] = slowest_quantity
    asking: tuple[str, ...] = ()
    shares_posterior: bool = True


@dataclass(frozen=True)
class Case:
    """A workload on one table: simulated at this size, or read from `data`."""

    workload: Workload
    size: Size
    seed: int
    data: Path | None = None

    def build(self) -> tuple[Model, pd.DataFrame]:
        """Make the model and its table."""
        model, table = self.workload.build(self.size, self.seed)
        return model, table if self.data is None else as_frame(self.data)

    def label(self) -> Result:
        """Name the case in results."""
        size = "x".join(map(str, self.size)) if self.data is None else self.data.name
        return {"workload": self.workload.name, "size": size}
