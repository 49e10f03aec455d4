"""Trials that compile side by side, which takes most of their time, and are timed one by one."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from threading import Barrier, Lock
from typing import NamedTuple

import jax
import psutil

from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Turn

CARD, CORE, CORES = "card", "one core", "cores"


class Trial(NamedTuple):
    """A measurement, the place that it runs on, and what names it among the results."""

    place: str
    label: Result
    measure: Callable[[Turn], Result]


def in_turns(trials: Sequence[Trial]) -> Iterator[Result]:
    """Give each trial a process. The card's host gets half the cores, and the CPU's trials half."""
    if not trials:
        return
    context = multiprocessing.get_context("spawn")
    with (
        context.Manager() as manager,
        ProcessPoolExecutor(len(trials), context, max_tasks_per_child=1) as pool,
    ):
        compiled, card, cpu = manager.Barrier(len(trials)), manager.Lock(), manager.Lock()
        running = [
            pool.submit(_run, trial, compiled, card if trial.place == CARD else cpu)
            for trial in trials
        ]
        yield from (each.result() for each in as_completed(running))


def _run(trial: Trial, compiled: Barrier, lock: Lock) -> Result:
    # The processes share the card.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_enable_compilation_cache", False)
    if trial.place != CARD:
        jax.config.update("jax_platforms", "cpu")
    cores, arrived = sorted(os.sched_getaffinity(0)), []
    half = len(cores) // 2
    own = {CARD: cores[:half] or cores, CORES: cores[half:], CORE: cores[-1:]}[trial.place]

    @contextmanager
    def turn() -> Iterator[None]:
        arrived.append(compiled.wait())
        _pin(own)
        with lock:
            yield

    label = trial.label | {"place": trial.place, "cores": len(own)}
    try:
        # JAX sizes its pool of threads by the cores that it starts on.
        _pin(own)
        jax.local_devices()
        _pin(cores)
        return label | trial.measure(turn)
    # One failure should not cost the other trials their figures.
    except Exception as error:
        return label | {"error": f"{type(error).__name__}: {error}"}
    finally:
        if not arrived:
            compiled.wait()


def _pin(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)
