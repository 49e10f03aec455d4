"""Timing fits and the blocks of their sweeps. Each call needs a process of its own."""

import time
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import cast

import jax
from jax import lax
from jaxtyping import Array, PyTree

from jaxbayes.errors import FitWarning
from jaxbayes.run import program
from jaxbayes.run.chains import Chains
from jaxbayes.run.job import Job, RunInfo
from jaxbayes.run.settings import SettingKeywords, Settings
from jaxbayes_bench.effective import fit_moments
from jaxbayes_bench.machine import peak_megabytes
from jaxbayes_bench.outputs import time_outputs
from jaxbayes_bench.results import Result, Run
from jaxbayes_bench.workload import Case, Peer, PeerRun, Turn
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.program import over_chains

BLOCK_SECONDS = 0.3
SETTLING_SWEEPS = 50


def measure(
    case: Case,
    settings: SettingKeywords,
    blocks: bool,
    outputs: bool = False,
    moments: bool = False,
    turn: Turn = nullcontext,
) -> Result:
    """Fit once, from a cold compiler, and report time, effective draws and memory."""
    _cold_compiler()
    warnings.simplefilter("ignore", FitWarning)
    imported = peak_megabytes()
    model, table = case.build()
    quiet = settings | {"progress": False, "seed": case.seed}
    with turn():
        began = time.perf_counter()
        fit = model.fit(table, **quiet)
        total, timing = time.perf_counter() - began, fit.timing
    # All that is neither compiling nor judging counts, checking the table included.
    running = total - timing.compile - timing.diagnostics
    ess = case.workload.effective_draws(fit)
    # A sweep of the independence sampler gives a batch of draws.
    batch = max(1, round((fit.run.warmup + fit.run.draws * fit.run.thin) / timing.sweeps))
    sweeps = timing.sweeps - fit.run.warmup // batch + fit.run.drifted
    device_bytes = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    result = case.label() | {
        "sampler": "jaxbayes",
        "seed": case.seed,
        "run": cast(Run, asdict(fit.run)),
        "converged": fit.converged,
        "seconds": asdict(timing) | {"running": running, "total": total},
        "ms_per_sweep": 1e3 * timing.sampling / (fit.run.chains * sweeps),
        "ess": ess,
        "ess_per_second": ess / running,
        "peak_mb": peak_megabytes(),
        "added_mb": peak_megabytes() - imported,
        "device_peak_mb": device_bytes and device_bytes / 1e6,
    }
    if moments:
        result["moments"] = fit_moments(fit)
    if outputs:
        result["outputs"] = time_outputs(fit, table, case.workload.outputs)
    if blocks:
        result["block_ms"] = _time_blocks(model.prepare(table, Settings(**settings)), fit.run)
    return result


def measure_each(cases: Sequence[Case], settings: SettingKeywords, blocks: bool) -> list[Result]:
    """Fit several tables for a race, in one process so that they share compiled code."""
    _cold_compiler()
    results = []
    for case in cases:
        model, table = case.build()
        # Setting up may compile too, which a fit's own timing cannot tell apart.
        with warnings.catch_warnings(action="ignore"):
            model.prepare(model.read(table))
        compared = bool(case.workload.peers) and case.workload.shares_posterior
        results.append(measure(case, settings, blocks, moments=compared))
    return results


def measure_peer(cases: Sequence[Case], peer: Peer, runs: Sequence[PeerRun]) -> list[Result]:
    """Run a peer on the same tables."""
    _cold_compiler()
    return [peer.measure(*case.build(), run) for case, run in zip(cases, runs, strict=True)]


def _cold_compiler() -> None:
    jax.config.update("jax_enable_compilation_cache", False)


def _time_blocks(job: Job, run: RunInfo) -> dict[str, float]:
    """Time each block alone on one group of settled chains, in ms for one chain."""
    devices = jax.local_devices()
    with program.numerics(run.dtype, devices[0]):
        chains = Chains(job.kernel, job.data, run.chains, run.seed, run.dtype, devices)
        with chains.pool:
            chains.start()
            chains.advance(1, min(SETTLING_SWEEPS, chains.kernel.warmup))

        def repeat(
            index: int, chain: Array, state: PyTree, count: Array, *shared: PyTree
        ) -> PyTree:
            def once(number: Array, state: PyTree) -> PyTree:
                # Or the compiler would lift work on what this block leaves alone out of the loop.
                state, inputs = lax.optimization_barrier((state, shared))
                key = derive_key(run.seed, chain, number)
                return chains.kernel.run_block(index, key, state, *inputs)[0]

            return lax.fori_loop(0, count, once, state)

        times = {}
        own, shared = (chains.numbers[0], chains.states[0]), (chains.tuning, chains.data(0))
        for index, block in enumerate(chains.kernel.blocks):
            loop = chains.platform.jit(partial(over_chains, partial(repeat, index)))
            jax.block_until_ready(loop(own, 1, *shared))
            count, seconds = 1, 0.0
            while seconds < BLOCK_SECONDS:
                count, began = 2 * count, time.perf_counter()
                jax.block_until_ready(loop(own, count, *shared))
                seconds = time.perf_counter() - began
            times[block.name] = 1e3 * seconds / (count * chains.layout.group_size)
    return times
