"""What a sweep costs on the card: its time, and its launches."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from jaxbayes.run import program
from jaxbayes.run.chains import Chains
from jaxbayes.run.settings import Settings
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Case, Turn
from jaxbayes_kernels import platforms

PLAIN = "XLA's defaults"
# This makes a whole loop one CUDA graph, so that its rounds do not wait for the host.
LOOPS = {"xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE"}
OPTIONS: dict[str, dict[str, str | int]] = {
    PLAIN: {},
    "No autotuning": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
    "Command buffers": LOOPS | {"xla_gpu_graph_min_graph_size": 1},
}
SECONDS, MOST_SWEEPS, LONGEST_LISTED = 0.3, 100, 40


def time_sweep(case: Case, count: int, options: str, turn: Turn) -> Result:
    """Time one sweep of so many chains, after a short warm-up."""
    (model, table), devices = case.build(), jax.local_devices()[:1]
    job = model.prepare(table, Settings(devices=devices))
    with (
        mock.patch.dict(platforms.COMPILER_OPTIONS, gpu=OPTIONS[options]),
        program.numerics(job.dtype, devices[0]),
    ):
        chains = Chains(job.kernel, job.data, count, case.seed, job.dtype, devices)

        def seconds_each(sweeps: int, adapting: bool) -> float:
            began = time.perf_counter()
            chains.advance(1, sweeps, adapting)
            return (time.perf_counter() - began) / sweeps

        with chains.pool:
            chains.start()
            seconds = seconds_each(1, True)
            with turn():
                for adapting in (True, True, False):
                    sweeps = int(np.clip(SECONDS / seconds, 1, MOST_SWEEPS))
                    seconds = seconds_each(sweeps, adapting)
                launches = _profile(lambda: seconds_each(1, False)) if options == PLAIN else {}
    return Result(compile=chains.compile_seconds, ms_per_sweep=1e3 * seconds) | launches


def _profile(work: Callable[[], object]) -> Result:
    """Count what the card runs. The profiler turns command buffers off, and so sees each launch."""
    counts: Counter[str] = Counter()
    microseconds: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    lines = (line for plane in profile.planes if "GPU" in plane.name for line in plane.lines)
    for event in (event for line in lines for event in line.events):
        stats = dict(event.stats)
        name = f"{event.name[:50]} {str(stats.get('name', ''))[-90:]}"
        counts[name] += 1
        microseconds[name] += round(event.duration_ns / 1e3)
    longest = [(name, counts[name], own) for name, own in microseconds.most_common(LONGEST_LISTED)]
    return {"launches": counts.total(), "busy_ms": microseconds.total() / 1e3, "longest": longest}
