"""One run's course: warm up, sample, and stop when the answer is good.

It decides on one piece of work at a time, so that it can be saved between any two, and so that
several runs can advance in step.
"""

import math
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes.errors import InputError, warn_of
from jaxbayes.run import layout
from jaxbayes.run.chains import Chains, Work
from jaxbayes.run.checkpoint import Saved
from jaxbayes.run.job import Extension, Outcome, RunInfo, Stop, Task, Timing
from jaxbayes.run.steadying import Steadying
from jaxbayes.run.store import Store, ThinnedStore, affordable_draws, affordable_thinned_draws
from jaxbayes.run.variables import Draws, Variable
from jaxbayes.run.verdict import Judge, passes
from jaxbayes_kernels import Record
from jaxbayes_kernels.contract import DIVERGING

FIRST_CHECK_DRAWS = 1000
FIRST_CHECK_CHAIN_DRAWS = 20
CHECK_GROWTH = 1.2
GAP_GROWTH_SWEEPS = 10
# A sweep holds its state, the next one and temporaries of like size.
STATE_COPIES = 4
# A call should end within about this many seconds, or a signal would have to wait.
CALL_SECONDS, FIRST_CALL_SWEEPS, CALL_GROWTH = 2.0, 16, 16
MOST_HELD_BYTES = 2**28
MOST_HALVINGS = 3


class Schedule:
    """Build and use this inside `program.numerics`."""

    def __init__(self, task: Task) -> None:
        self.task, self.settings = task, task.settings
        job, settings, hosts = task.job, task.settings, task.settings.hosts
        self.seconds = dict.fromkeys(("compile", "warmup", "sampling", "diagnostics"), 0.0)
        devices = settings.find_devices()
        seed = secrets.randbits(31) if settings.seed is None else int(settings.seed)
        count = int(settings.chains or layout.default_chains(devices, hosts.count))
        seed, count = hosts.votes([seed, count])[0]
        dtype, state = settings.precision(job.dtype), task.saved and task.saved.state
        began = time.perf_counter()
        chains = self.chains = Chains(
            job.kernel, job.data, count, seed, dtype, devices, hosts, state
        )
        self.seconds["warmup"] = time.perf_counter() - began - chains.compile_seconds

        self.batch = chains.kernel.batch or 1
        self.warmup = (
            chains.kernel.warmup if settings.warmup is None else self._in_sweeps(settings.warmup)
        )
        self.phases = chains.kernel.phases(self.warmup)
        thin, drifted, self.halvings = task.extension or Extension()
        self.since = self.first_since = drifted // thin * thin
        self.last_sweep = self.since + thin * self._in_sweeps(settings.draws or settings.max_draws)
        self.variables = {DIVERGING: Variable(headline=False), **job.variables}
        draw_values = sum(leaf.size for leaf in chains.layout.record.draws.values())
        self.steadying = Steadying.of(job, settings, count, self.batch, draw_values)
        self._allocate(thin)
        widths = {name: draws.shape[-1] for name, draws in self.store.draws().items()}
        self.judge = Judge(self.variables, widths)
        self.first_check = self._in_sweeps(max(FIRST_CHECK_DRAWS // count, FIRST_CHECK_CHAIN_DRAWS))
        self.check = self.first_check
        self.phases_done = self.saved_sweeps = 0
        self.pace = FIRST_CALL_SWEEPS
        self.status: tuple[str, int, int] = "Warming up", 0, self.warmup
        self.stop: Stop | None = None
        self._phase, self._table = "Sampling", pd.DataFrame()

    def start(self) -> None:
        """Draw the chains' starting points, or take up the saved ones."""
        saved = self.task.saved
        with self._timed("warmup"):
            self.chains.start(saved and saved.state)
        if saved:
            header = saved.state["header"]
            self.check, self.phases_done = header["check"], header["phases_done"]
            self.halvings, self.since = header["halvings"], max(header["since"], self.since)
            self.seconds = {
                name: spent + header["seconds"][name] for name, spent in self.seconds.items()
            }
            self.store.restore(saved.state)
            self.thinned.restore(saved.state)
            for piece in saved.draws:
                self.store.restore_draws(piece)
                self.thinned.restore_draws(piece)
            self.saved_sweeps = self.store.sweeps

    def next_work(self) -> Work | None:
        """Make whatever decision is due, and say what to run next. None ends the run."""
        chains = self.chains
        while self.phases_done < len(self.phases):
            share, end = self.phases[self.phases_done]
            if (left := end - chains.sweep) > 0:
                self.status = "Warming up", chains.sweep, self.warmup
                # A gap that followed the pace would make the draws depend on the clock.
                gap = int(np.clip(chains.sweep // GAP_GROWTH_SWEEPS, 1, chains.kernel.adapt_gap))
                most = gap if chains.adapts_on_host else self.pace
                return Work(1, min(left, chains.layout.chunk_sweeps, most), True)
            self.phases_done += 1
            with self._timed("warmup"):
                chains.revise(share)
                if share == 1:
                    chains.end_warm_up()
                    if self.halvings:
                        self._start_again()
        store = self.store
        while store.sweeps >= (target := self._target()):
            with self._timed("diagnostics"):
                if self._judge():
                    return None
        self.status = self._phase, store.sweeps, target
        if store.sweeps == self.since > 0:
            store.split()
        if store.records == store.capacity:
            store.halve()
        records = min(
            -(-(target - store.sweeps) // store.thin),
            store.capacity - store.records,
            chains.layout.chunk_records,
            max(1, min(chains.layout.chunk_sweeps, self.pace) // store.thin),
        )
        return Work(records, store.thin, False)

    def keep(self, work: Work, chunk: Record, seconds: float) -> None:
        """Take in the result of some work, which took so long on the slowest host."""
        store, sweeps = self.store, work.records * work.thin
        self.seconds["warmup" if work.adapting else "sampling"] += seconds
        self.pace = max(
            1, min(int(sweeps * CALL_SECONDS / seconds), CALL_GROWTH * max(sweeps, self.pace))
        )
        if work.adapting:
            return
        with self._timed("sampling"):
            if (
                _diverged(chunk.draws)
                and self.chains.kernel.shorten
                and self.halvings < MOST_HALVINGS
            ):
                self.halvings += 1
                self._start_again()
            else:
                made = store.sweeps + store.thin * np.arange(1, work.records + 1)
                self.thinned.append(chunk.draws, made)
                store.append(chunk)

    def save(self) -> None:
        """Add to the checkpoint, if there is one."""
        if self.task.checkpoint:
            began = time.monotonic()
            self.task.checkpoint.save(self._snapshot(self.saved_sweeps), began)
            self.saved_sweeps = self.store.sweeps

    def interrupt(self) -> None:
        """End the run with the draws so far."""
        self.stop, self.since = "interrupted", 0
        self._table = self.judge.examine(self.store.draws())

    def outcome(self) -> Outcome:
        """Collect the result of a run that has ended."""
        assert self.stop is not None
        chains, store, settings, draws = self.chains, self.store, self.settings, self._draws()
        # What is held to extend the fit doubles its memory, so large fits do without.
        held = layout.tree_bytes((store.draws(), self.thinned.draws(0)))
        held += chains.count * layout.tree_bytes(chains.layout.state)
        saved = self._snapshot(0) if held < MOST_HELD_BYTES and self.stop != "interrupted" else None
        info = RunInfo(
            sampler=chains.kernel.name,
            chains=chains.count,
            warmup=(self.warmup + self.since) * self.batch,
            draws=next(iter(draws.values())).shape[1],
            thin=store.thin,
            seed=int(chains.seed),
            dtype=chains.dtype,
            devices=chains.device_names(),
            stop=self.stop,
            requested={
                "sampler": settings.sampler,
                "warmup": settings.warmup and int(settings.warmup),
            },
            drifted=self.since,
            halvings=self.halvings,
        )
        timing = Timing(**self._all_seconds(), sweeps=chains.sweep)
        return Outcome(
            draws,
            self.thinned.draws(self.since),
            store.averages(self.since),
            self._table,
            timing,
            info,
            saved,
        )

    def _in_sweeps(self, draws: int) -> int:
        return self.chains.kernel.sweeps(int(draws))

    def _target(self) -> int:
        if self.store.sweeps < self.since:
            return self.since
        return self.last_sweep if self.settings.draws else min(self.check, self.last_sweep)

    def _draws(self) -> Draws:
        # A batch of draws may overshoot the number asked for.
        return {
            name: kept[:, : self.settings.draws]
            for name, kept in self.store.draws(self.since).items()
        }

    def _start_again(self) -> None:
        """Sample anew from the end of warm-up, so that it does not matter when this was decided."""
        self.chains.start_again(self.warmup, 0.5**self.halvings)
        self.store.clear()
        self.thinned.clear()
        self.check, self.since, self.saved_sweeps = self.first_check, self.first_since, 0

    def _judge(self) -> bool:
        """Apply the rule at a check, and say whether the run is over."""
        store = self.store
        if self.settings.draws or _diverged(self._draws()):
            self.stop = "draws" if self.settings.draws else "divergences"
            self._table = self.judge.examine(self._draws())
            return True
        following, at_end = math.ceil(self.check * CHECK_GROWTH), self.check >= self.last_sweep
        if (since := self._passing_since()) is not None:
            self.since, ess = since, self._table.ess_tail.min()
            enough = self.settings.hosts.votes(self.steadying.sweeps(store.sweeps, ess))[0]
            if at_end or enough <= store.sweeps:
                self.stop = "converged"
                return True
            self._phase, following = "Converged; steadying the intervals", enough
        elif at_end:
            self.stop, self._table = "max_draws", self.judge.examine(self._draws())
            return True
        self.check = following
        return False

    def _passing_since(self) -> int | None:
        """Find the sweep after which the draws pass: the present one, or the end of an approach."""
        store, judge, agree = self.store, self.judge, self.settings.hosts.votes
        for since in sorted({self.since, store.mark(self.since)}):
            draws = store.draws(since)
            table = judge.screen(draws)
            passed = passes(table) and passes(table := judge.examine(draws))
            if passed and since > self.since:
                passed = judge.may_drop(self._draws(), next(iter(draws.values())).shape[1])
            if all(agree(passed)):
                self._table = table
                return since
            if since == self.since:
                lowest = table[["ess_bulk", "ess_tail"]].min(axis=None)
                self._phase = f"Sampling (ESS {lowest:.0f}, R-hat {table.r_hat.max():.3f})"
        return None

    def _allocate(self, least_thin: int) -> None:
        chains, shapes, wanted = self.chains, self.chains.layout.record, self.settings.draws
        wide = {
            name: leaf for name, leaf in shapes.draws.items() if self.variables[name].most_draws
        }
        whole = {name: leaf for name, leaf in shapes.draws.items() if name not in wide}
        most = min((self.variables[name].most_draws or 0 for name in wide), default=0)
        wide_records = affordable_thinned_draws(layout.tree_bytes(wide) or 1, chains.count, most)
        # The result holds the draws once more, in their full shape.
        draw_bytes = layout.tree_bytes(whole) // self.batch + sum(
            math.prod(self.variables[name].shape(self.task.job.coords)) * leaf.dtype.itemsize
            for name, leaf in whole.items()
        )
        other_bytes = STATE_COPIES * layout.tree_bytes(chains.layout.state)
        other_bytes += wide_records * layout.tree_bytes(wide)
        wanted = wanted and wanted + self.since // least_thin * self.batch
        records = self._in_sweeps(
            affordable_draws(
                draw_bytes,
                other_bytes,
                chains.count,
                wanted,
                self.settings.memory_gb,
                self.steadying.capacity,
            )
        )
        thin = -(-self.last_sweep // records) if wanted else 1
        if wanted and thin > least_thin:
            size = wanted * chains.count * draw_bytes / 1e9
            need = f"{wanted} draws of each chain need {size:.2g} GB"
            if self.task.extension:
                raise InputError(f"{need}. Raise memory_gb.")
            warn_of([f"{need}, so one in {thin} is kept. Raise memory_gb to keep more."])
        capacity = records if wanted else records + records % 2
        self.store = Store(shapes._replace(draws=whole), chains.count, capacity, self.batch, thin)
        self.thinned = ThinnedStore(wide, chains.count, wide_records)

    def _snapshot(self, after: int) -> Saved:
        """Describe the run as it stands, with the draws made after so many sweeps."""
        chains = self.chains
        header = {
            "identity": self.task.identity,
            "resolved": {"seed": int(chains.seed), "chains": chains.count, "dtype": chains.dtype},
            "check": self.check,
            "phases_done": self.phases_done,
            "halvings": self.halvings,
            "since": self.since,
            "seconds": self._all_seconds(),
        }
        state = (
            {"header": header} | chains.snapshot() | self.store.snapshot() | self.thinned.snapshot()
        )
        return Saved(state, [self.store.draws_after(after) | self.thinned.draws_after(after)])

    def _all_seconds(self) -> dict[str, float]:
        return self.seconds | {"compile": self.seconds["compile"] + self.chains.compile_seconds}

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.perf_counter() - self.chains.compile_seconds
        yield
        self.seconds[name] += time.perf_counter() - self.chains.compile_seconds - began


def _diverged(draws: Mapping[str, ArrayLike]) -> bool:
    return DIVERGING in draws and bool(np.any(draws[DIVERGING]))
