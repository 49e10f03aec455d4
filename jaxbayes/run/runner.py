"""Driving runs to their end, alone or in step, with checkpoints and through signals."""

import signal
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

from jaxbayes.run import compiled, program
from jaxbayes.run.chains import Work, advance_together
from jaxbayes.run.job import Job, Outcome, Task
from jaxbayes.run.progress import Show, log, progress_bar
from jaxbayes.run.schedule import Schedule
from jaxbayes.run.settings import Settings
from jaxbayes.run.signals import deferred_signals


def run(job: Job, settings: Settings) -> Outcome:
    """Run a kernel. Ctrl-C after the first draws returns those, as an interrupted run."""
    return run_together([Task(job, settings)])[0]


def run_together(tasks: Sequence[Task]) -> list[Outcome]:
    """Run tasks of one precision. Those that share a program and a step are vmapped together."""
    settings = tasks[0].settings
    with ExitStack() as stack:
        stack.enter_context(
            program.numerics(settings.precision(tasks[0].job.dtype), settings.find_devices()[0])
        )
        show = stack.enter_context(progress_bar(settings.progress))
        show("Compiling")
        job = tasks[0].job
        compiled.make_room("run", (job.kernel, settings.chains, settings.dtype), job.data)
        schedules = [Schedule(task) for task in tasks]
        for schedule in schedules:
            stack.enter_context(schedule.chains.pool)
            schedule.chains.lanes = len(tasks)
            schedule.start()
            if schedule.task.saved and schedule.task.checkpoint:
                log.info(
                    f"Resuming at sweep {schedule.chains.sweep:,}, from "
                    f"{schedule.task.checkpoint.location}"
                )
        # Hosts must stop at the same point, and a checkpoint needs the chains at rest.
        careful = tasks[0].checkpoint is not None or settings.distributed
        try:
            with deferred_signals(careful) as signals:
                _drive(schedules, show, signals)
        except KeyboardInterrupt:
            if not all(schedule.store.records for schedule in schedules):
                raise
            show("Interrupted: keeping the draws so far")
            for schedule in schedules:
                if schedule.stop is None:
                    schedule.interrupt()
        return [schedule.outcome() for schedule in schedules]


def _drive(schedules: list[Schedule], show: Show, signals: list[int]) -> None:
    hosts = schedules[0].settings.hosts
    while running := [each for each in schedules if each.stop is None]:
        steps: dict[tuple[Work, object], list[Schedule]] = defaultdict(list)
        for schedule in running:
            if work := schedule.next_work():
                steps[work, schedule.chains.signature()].append(schedule)
            else:
                schedule.save()
        for (work, _), together in steps.items():
            show(*together[0].status)
            chains = [schedule.chains for schedule in together]
            began = time.perf_counter() - chains[0].compile_seconds
            chunks = advance_together(chains, work)
            spent = time.perf_counter() - chains[0].compile_seconds - began
            checkpoint = together[0].task.checkpoint
            own = spent, bool(checkpoint and checkpoint.is_due()), signals
            times, dues, by_host = zip(*hosts.votes(own), strict=True)
            received = set().union(*by_host)
            for schedule, chunk in zip(together, chunks, strict=True):
                schedule.keep(work, chunk, max(times))
            if received or dues[0]:
                for schedule in running if received else together:
                    schedule.save()
            if signal.SIGTERM in received:
                log.info("Stopped on SIGTERM." + (" Run again to resume." if checkpoint else ""))
                raise SystemExit(128 + signal.SIGTERM)
            if received:
                raise KeyboardInterrupt
    if hosts.count == 1 and signal.SIGTERM in signals:
        raise SystemExit(128 + signal.SIGTERM)
