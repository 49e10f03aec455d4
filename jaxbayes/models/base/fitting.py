"""From a model and its table to the runner's task, for a new fit or for more draws of one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from hashlib import sha256

from jaxbayes.data.storage import Location
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError, UnusableCheckpoint, require_known, warn_of
from jaxbayes.models.base.specification import Problem, Specification
from jaxbayes.results.posterior import Posterior
from jaxbayes.run import layout
from jaxbayes.run.checkpoint import Checkpoint, Saved
from jaxbayes.run.holding import Hold
from jaxbayes.run.job import Extension, Task
from jaxbayes.run.settings import ExtendKeywords, Settings
from jaxbayes.version import __version__

# The settings that shape the draws, besides those that a run resolves.
LIMITS = "draws", "max_draws", "memory_gb"
IDENTIFYING = "sampler", "warmup", *LIMITS


def new_task(
    model: Specification, table: TableLike, settings: Settings, hold: Hold | None = None
) -> Task[Problem]:
    """Check a table that the model has read, and take up any checkpoint of the same run."""
    require_known(settings.sampler, ("auto", *model.samplers), "sampler")
    folder = settings.checkpoint
    checkpoint = None if folder is None else Checkpoint(folder, settings.hosts, hold)
    saved = checkpoint.load() if checkpoint else None
    header = saved.state["header"] if saved else {"resolved": {}}
    # What was left to the first run stays as that resolved it, on any hardware.
    left = {key: own for key, own in header["resolved"].items() if getattr(settings, key) is None}
    settings = replace(settings, **left)
    problem = model.prepare(table, settings)
    settings = settings.able_to(problem.dtype)
    identity = {
        "version": __version__,
        "data": problem.fingerprint,
        "model": sha256(_plain(problem.model.identity()).encode()).hexdigest(),
        **json.loads(_plain({name: getattr(settings, name) for name in IDENTIFYING})),
    }
    if saved:
        own = {"seed": settings.seed, "chains": settings.chains, "dtype": settings.precision("")}
        _require_same(identity | own, header["identity"] | header["resolved"], folder)
    if any(other != identity for other in settings.hosts.votes(identity)):
        raise InputError("The hosts differ in their data, model, settings or version of jaxbayes.")
    warn_of(problem.cautions)
    if problem.table is None:
        problem = replace(problem, table=table)
    return Task(problem, settings, identity, checkpoint, saved)


def longer_task(
    model: Specification,
    table: TableLike,
    earlier: Posterior,
    end: Saved | Location | None,
    draws: int,
    keywords: ExtendKeywords,
) -> Task[Problem]:
    """Plan more draws for an earlier run. `end` is where its chains stood, or their checkpoint."""
    run = earlier.run
    same = {"seed": run.seed, "chains": run.chains, "dtype": run.dtype}
    asked = run.requested or {
        "warmup": run.warmup,
        "sampler": run.sampler if run.sampler in model.samplers else "auto",
    }
    anew = {"checkpoint": None, "draws": run.draws + draws}
    task = new_task(model, table, Settings.from_keywords({**keywords, **same, **asked, **anew}))
    saved = end if isinstance(end, Saved) else None
    if not isinstance(end, Saved) and (folder := keywords.get("checkpoint", end)):
        saved = Checkpoint(folder, task.settings.hosts).load()
        if saved:
            header = saved.state["header"]
            ours = {**task.identity, **same, "length": earlier.timing.sweeps}
            theirs = header["identity"] | header["resolved"] | {"length": int(saved.state["sweep"])}
            _require_same({name: ours[name] for name in ours if name not in LIMITS}, theirs, folder)
    return replace(task, saved=saved, extension=Extension(run.thin, run.drifted, run.halvings))


def batches(tasks: Iterable[Task[Problem]]) -> Iterator[list[Task[Problem]]]:
    """Put neighbours of one kernel and shape together, as many as pay."""
    batch: list[Task[Problem]] = []
    kind, capacity = None, 0
    for task in tasks:
        job, settings = task.job, task.settings
        own = job.kernel, settings.precision(job.dtype), layout.shapes(job.data)
        if batch and (own != kind or len(batch) == capacity):
            yield batch
            batch = []
        kind, capacity = own, layout.lanes(job.data, settings.platform)
        batch.append(task)
    yield batch


def _plain(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=lambda number: number.item())


def _require_same(
    ours: Mapping[str, object], theirs: Mapping[str, object], folder: Location | None
) -> None:
    if differing := sorted(name for name in ours if ours[name] != theirs.get(name)):
        raise UnusableCheckpoint(
            f"The checkpoint in {folder} is from another run, which differs in its "
            f"{' and '.join(differing)}. Use another folder, or delete that one to start again.",
            folder,
        )
