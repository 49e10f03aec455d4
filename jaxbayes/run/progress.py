"""The progress bar, or in its place lines for the log of a job that has no terminal."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

LOG_SECONDS = 30

log = logging.getLogger("jaxbayes")


class Show(Protocol):
    def __call__(self, phase: str, done: int = 0, total: int | None = None) -> None: ...


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Show]:
    """Yield a function that shows the phase, and the sweeps done of those planned so far."""
    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter if wanted is None else wanted
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    last_word, last_time = "", 0.0
    with Progress(*columns, console=console, disable=not shown, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)

        def show(phase: str, done: int = 0, total: int | None = None) -> None:
            nonlocal last_word, last_time
            if shown:
                bar.update(task, description=phase, completed=done, total=total)
                # A phase that reaches its total would otherwise stop the clock for good.
                bar.tasks[0].finished_time = None
            elif wanted is None and (
                not phase.startswith(last_word or "-") or time.monotonic() > last_time + LOG_SECONDS
            ):
                last_word, last_time = phase.split()[0], time.monotonic()
                log.info(phase + (f": sweep {done:,} of {total:,}" if total else ""))

        yield show
