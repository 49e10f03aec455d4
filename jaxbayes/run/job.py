"""What goes into a run, and what comes out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pandas as pd
from jaxtyping import PyTree

from jaxbayes.run.checkpoint import Checkpoint, Saved
from jaxbayes.run.settings import Settings
from jaxbayes.run.variables import Coords, Draws, Variable
from jaxbayes_kernels import Kernel, Pilot

type Stop = Literal["converged", "draws", "max_draws", "divergences", "interrupted"]


@dataclass(frozen=True)
class Job:
    """A kernel with its data, the names of what it records, and the precision that suits it.

    Attributes:
        sweep_seconds: About what one chain's sweep takes on a CPU core, from the sizes alone.
            Where that is little, a run goes on past convergence, to steady its intervals.
        steady_ess: A tail ESS that the run goes on to, whatever that takes.
    """

    kernel: Kernel | Pilot
    data: PyTree
    variables: Mapping[str, Variable]
    coords: Coords = field(default_factory=dict)
    dtype: str = "float32"
    sweep_seconds: float = math.inf
    steady_ess: float = 0


class Extension(NamedTuple):
    """How an earlier run came by its draws; see `RunInfo`."""

    thin: int = 1
    drifted: int = 0
    halvings: int = 0


@dataclass(frozen=True)
class Task[JobType: Job]:
    """A job with its settings.

    Attributes:
        identity: What a checkpoint must share with this task. It converts to JSON.
        saved: The point to resume from.
    """

    job: JobType
    settings: Settings
    identity: Mapping[str, object] = field(default_factory=dict)
    checkpoint: Checkpoint | None = None
    saved: Saved | None = None
    extension: Extension | None = None


@dataclass(frozen=True)
class Timing:
    """Seconds spent, and sweeps of each chain with warm-up included.

    `warmup` includes setting up the chains, and `diagnostics` the checks of convergence and the
    making of results from the draws. A resumed run counts its earlier parts too.
    """

    compile: float
    warmup: float
    sampling: float
    diagnostics: float
    sweeps: int


@dataclass(frozen=True)
class RunInfo:
    """The settings that a run resolved, and why it stopped.

    Attributes:
        draws: Those kept.
        requested: The settings `sampler` and `warmup`, as they were given.
        drifted: The sweeps at the end of warm-up that had begun as draws.
        halvings: How often the sampler halved its step and started again, after divergences.
    """

    sampler: str
    chains: int
    warmup: int
    draws: int
    thin: int
    seed: int
    dtype: str
    devices: list[str]
    stop: Stop
    requested: dict[str, str | int | None] = field(default_factory=dict)
    drifted: int = 0
    halvings: int = 0


@dataclass(frozen=True)
class Outcome:
    """Draws as chain × draw × entry, running means, and the rule's table on monitored entries.

    Attributes:
        thinned: The variables that have `most_draws`, in the shapes that the kernel gave them.
        saved: The point from which the run could go on, unless that is too large to hold.
    """

    draws: Draws
    thinned: Draws
    averages: Draws
    diagnostics: pd.DataFrame
    timing: Timing
    info: RunInfo
    saved: Saved | None
