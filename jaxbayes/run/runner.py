"""Warm up, sample, and stop when the answer is good."""

import math
import secrets
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.errors import FitWarning
from jaxbayes.run import layout, program
from jaxbayes.run.chains import Chains
from jaxbayes.run.progress import Show, progress_bar
from jaxbayes.run.settings import Settings
from jaxbayes.run.store import Store, ThinnedStore, affordable_draws, affordable_thinned_draws
from jaxbayes.run.verdict import Judge, passes
from jaxbayes.variables import Coords, Variable
from jaxbayes_kernels import Kernel, Pilot, Record
from jaxbayes_kernels.contract import DIVERGING

type Stop = Literal["converged", "draws", "max_draws", "interrupted"]

FIRST_CHECK_DRAWS = 1000
FIRST_CHECK_CHAIN_DRAWS = 20
CHECK_GROWTH = 1.2
WARMUP_PHASES = 4
# A sweep holds its state, the next one and temporaries of like size.
STATE_COPIES = 4


@dataclass(frozen=True)
class Job:
    """A kernel with its data, the names of what it records, and the precision that suits it."""

    kernel: Kernel | Pilot
    data: Any
    variables: Mapping[str, Variable]
    coords: Coords = field(default_factory=dict)
    dtype: str = "float32"


@dataclass(frozen=True)
class Timing:
    """Seconds spent, and sweeps of each chain with warm-up included.

    `warmup` includes setting up the chains, and `diagnostics` the checks of convergence and the
    making of results from the draws.
    """

    compile: float
    warmup: float
    sampling: float
    diagnostics: float
    sweeps: int


@dataclass(frozen=True)
class RunInfo:
    """The settings that a run resolved, and why it stopped. `draws` counts those kept."""

    sampler: str
    chains: int
    warmup: int
    draws: int
    thin: int
    seed: int
    dtype: str
    devices: list[str]
    stop: Stop


@dataclass(frozen=True)
class Outcome:
    """Draws as chain × draw × entry, running means, and the rule's table on monitored entries.

    `thinned` holds the variables that have `most_draws`, in the shapes that the kernel gave them.
    """

    draws: dict[str, NDArray[Any]]
    thinned: dict[str, NDArray[Any]]
    averages: dict[str, NDArray[Any]]
    diagnostics: pd.DataFrame
    timing: Timing
    info: RunInfo


def run(job: Job, settings: Settings) -> Outcome:
    """Run a kernel. Ctrl-C after the first draws returns those, as an interrupted run."""
    devices = settings.find_devices()
    dtype = settings.precision(job.dtype)
    seed = secrets.randbits(31) if settings.seed is None else int(settings.seed)
    count = int(settings.chains or layout.default_chains(devices))
    began = time.perf_counter()
    with program.numerics(dtype, settings.platform), progress_bar(settings.progress) as show:
        show("Compiling")
        chains = Chains(job.kernel, job.data, count, seed, dtype, devices)
        with chains.pool:
            return _Sampler(job, settings, chains).run(show, began)


class _Sampler:
    def __init__(self, job: Job, settings: Settings, chains: Chains) -> None:
        self.job, self.settings, self.chains = job, settings, chains
        self.batch = chains.kernel.batch or 1
        asked = settings.warmup
        self.warmup = chains.kernel.warmup if asked is None else -(-int(asked) // self.batch)
        self.last_sweep = -(-int(settings.draws or settings.max_draws) // self.batch)
        self.variables = {DIVERGING: Variable(headline=False), **job.variables}
        shapes = chains.layout.record
        wide = {
            name: leaf for name, leaf in shapes.draws.items() if self.variables[name].most_draws
        }
        most = min((self.variables[name].most_draws or 0 for name in wide), default=0)
        records = affordable_thinned_draws(layout.tree_bytes(wide) or 1, chains.count, most)
        self.thinned = ThinnedStore(wide, chains.count, records)
        whole = {name: leaf for name, leaf in shapes.draws.items() if name not in wide}
        self.store = self._allocate(shapes._replace(draws=whole), records * layout.tree_bytes(wide))
        widths = {name: draws.shape[-1] for name, draws in self.store.draws().items()}
        self.judge = Judge(self.variables, widths)
        self.phase = "Sampling"
        self.sampling_seconds = 0.0

    def _allocate(self, shapes: Record, thinned_bytes: int) -> Store:
        chains, wanted = self.chains, self.settings.draws
        # The result holds the draws once more, in their full shape.
        draw_bytes = layout.tree_bytes(shapes.draws) // self.batch + sum(
            math.prod(self.variables[name].shape(self.job.coords)) * leaf.dtype.itemsize
            for name, leaf in shapes.draws.items()
        )
        other_bytes = STATE_COPIES * layout.tree_bytes(chains.layout.state) + thinned_bytes
        draws = affordable_draws(
            draw_bytes, other_bytes, chains.count, wanted, self.settings.memory_gb
        )
        records = -(-draws // self.batch)
        if wanted is None:
            return Store(shapes, chains.count, records + records % 2, self.batch, 1)
        thin = -(-self.last_sweep // records)
        if thin > 1:
            warnings.warn(
                f"{wanted} draws of each chain need {wanted * chains.count * draw_bytes / 1e9:.2g} "
                f"GB, so one in {thin} is kept. Raise memory_gb to keep more.",
                FitWarning,
                stacklevel=5,
            )
        return Store(shapes, chains.count, records, self.batch, thin)

    def run(self, show: Show, began: float) -> Outcome:
        chains, store = self.chains, self.store
        chains.start()
        self._warm_up(show)
        warmed = time.perf_counter()
        stop: Stop
        try:
            stop, since, table = self._sample(show)
        except KeyboardInterrupt:
            if not store.records:
                raise
            show("Interrupted: keeping the draws so far")
            stop, since, table = "interrupted", 0, self.judge.examine(store.draws())
        # A batch of draws may overshoot the number asked for.
        draws = {name: kept[:, : self.settings.draws] for name, kept in store.draws(since).items()}
        timing = Timing(
            compile=chains.compile_seconds,
            warmup=warmed - began - chains.compile_seconds,
            sampling=self.sampling_seconds,
            diagnostics=time.perf_counter() - warmed - self.sampling_seconds,
            sweeps=chains.sweep,
        )
        info = RunInfo(
            sampler=chains.kernel.name,
            chains=chains.count,
            warmup=(self.warmup + since) * self.batch,
            draws=next(iter(draws.values())).shape[1],
            thin=store.thin,
            seed=int(chains.seed),
            dtype=chains.dtype,
            devices=sorted({f"{device.device_kind} {device.id}" for device in chains.devices}),
            stop=stop,
        )
        return Outcome(draws, self.thinned.draws(since), store.averages(since), table, timing, info)

    def _warm_up(self, show: Show) -> None:
        chains = self.chains
        phases = WARMUP_PHASES if chains.kernel.revise else 1
        for phase in range(1, phases + 1):
            while (left := self.warmup * phase // phases - chains.sweep) > 0:
                show("Warming up", chains.sweep, self.warmup)
                chains.warm_up(left)
            if chains.kernel.revise:
                chains.revise(phase / phases)

    def _sample(self, show: Show) -> tuple[Stop, int, pd.DataFrame]:
        """Return why sampling ended, the sweeps that became warm-up, and the rule's table."""
        store, judge = self.store, self.judge
        if self.settings.draws:
            self._sample_to(self.last_sweep, show)
            draws = {name: kept[:, : self.settings.draws] for name, kept in store.draws().items()}
            return "draws", 0, judge.examine(draws)
        first = max(FIRST_CHECK_DRAWS // self.chains.count, FIRST_CHECK_CHAIN_DRAWS)
        check = -(-first // self.batch)
        while True:
            self._sample_to(min(check, self.last_sweep), show)
            # If only the later draws pass, the earlier ones were still drifting.
            for since in sorted({0, store.mark()}):
                table = judge.screen(store.draws(since))
                if passes(table) and passes(table := judge.examine(store.draws(since))):
                    return "converged", since, table
                if not since:
                    lowest = table[["ess_bulk", "ess_tail"]].min(axis=None)
                    self.phase = f"Sampling (ESS {lowest:.0f}, R-hat {table.r_hat.max():.3f})"
            if check >= self.last_sweep:
                table = judge.examine(store.draws())
                return "converged" if passes(table) else "max_draws", 0, table
            check = math.ceil(check * CHECK_GROWTH)

    def _sample_to(self, sweeps: int, show: Show) -> None:
        store, plan = self.store, self.chains.layout
        while store.sweeps < sweeps:
            show(self.phase, store.sweeps, sweeps)
            if store.records == store.room:
                store.halve()
            records = min(
                -(-(sweeps - store.sweeps) // store.thin),
                store.room - store.records,
                plan.chunk_records,
                max(1, plan.chunk_sweeps // store.thin),
            )
            began = time.perf_counter()
            chunk = self.chains.advance(records, store.thin)
            self.thinned.append(chunk.draws, store.sweeps + store.thin * np.arange(1, records + 1))
            store.append(chunk)
            self.sampling_seconds += time.perf_counter() - began
