"""The hardware that a benchmark runs on, and processes to run it in."""

import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import jax
import psutil

from jaxbayes.cli.output import versions
from jaxbayes.errors import InputError, require_count
from jaxbayes.parallel import usable_cores
from jaxbayes_bench.results import Record


@contextmanager
def on_cores(cores: int | None) -> Iterator[None]:
    """Keep this process and those that it starts, peers included, to so many cores."""
    if cores is None:
        yield
        return
    require_count("--cores", cores, 1, usable_cores())
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("Choosing cores needs Linux.")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def in_fresh_process[Value](function: Callable[..., Value], *arguments: object) -> Value:
    """Call a function where nothing is compiled yet and no memory has been used."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """Return the most memory that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def blank_record() -> Record:
    """Name the hardware and software. This starts JAX, which may claim a GPU's memory."""
    cpu_info = Path("/proc/cpuinfo")
    named = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    hardware: dict[str, object] = {
        "cpu": named[1] if named else platform.processor(),
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "devices": [device.device_kind for device in jax.local_devices()],
        "system": f"{platform.system()} {platform.machine()}",
    }
    return Record(date=date.today().isoformat(), hardware=hardware, versions=versions(), results=[])
