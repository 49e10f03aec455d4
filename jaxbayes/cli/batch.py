"""The job behind `jaxbayes fit`: check the folder, fit or resume, and write the results."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import cast

from jaxbayes.cli.config import Config, Section
from jaxbayes.cli.output import OutputFolder
from jaxbayes.data import storage
from jaxbayes.data.storage import Located, Location
from jaxbayes.errors import UnusableCheckpoint
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.model import fit_many, folder_name
from jaxbayes.run.checkpoint import discard, is_checkpoint
from jaxbayes.run.holding import holding
from jaxbayes.run.settings import Settings

CHECKPOINT = "checkpoint"
VARIANT_CHECKPOINT = re.compile(r"[0-9a-f]{16}")


def run_job(
    configs: Mapping[str, Config],
    out: Location,
    force: bool,
    checkpoint: bool,
    distributed: bool,
    inputs: Sequence[Location] = (),
) -> dict[str, Fit]:
    """Fit a config, named "", or its variants. Only the first host uses the folder."""
    out, names = storage.located(out), list(configs)
    saves = out / CHECKPOINT
    own_saves = [saves / folder_name(name) if name else saves for name in names]
    keywords: Section = configs[names[0]].settings | {"distributed": distributed}
    keywords["checkpoint"] = saves if checkpoint else None
    hosts = Settings(**keywords).hosts

    def fit(restarts: int) -> dict[str, Fit]:
        try:
            if names == [""]:
                return {"": configs[""].model.fit(configs[""].table, **keywords)}
            models = {name: each.model for name, each in configs.items()}
            return dict(fit_many(models, {name: configs[name].table for name in names}, **keywords))
        except UnusableCheckpoint as error:
            if not restarts:
                raise
            hosts.by_first(partial(discard, cast(Location, error.folder)))
        return fit(restarts - 1)

    def write() -> None:
        finished = not was_interrupted(configs, fits)
        try:
            folder.write(fits, finished)
        except OSError as error:
            kept = " The checkpoint is kept: mend that, and run again." if checkpoint else ""
            raise OSError(f"{error}{kept}") from error
        # The chains' states can reveal the rows, so they do not outlive the job.
        if finished:
            _discard_all(saves, own_saves, force)

    with ExitStack() as stack:
        hold = stack.enter_context(holding(out, hosts))
        for name in filter(None, names):
            stack.enter_context(holding(out / name, hosts))
        kinds = {name: each.model.fit_type for name, each in configs.items()}
        folder = OutputFolder(out, kinds, inputs, hold)
        hosts.by_first(lambda: folder.check(force, any(map(is_checkpoint, own_saves))))
        fits = fit(len(names) if force else 0)
        hosts.by_first(write)
    return fits


def _discard_all(saves: Located, own: list[Located], force: bool) -> None:
    """Delete a job's checkpoints, and if asked those that other configs left in its folder."""
    others = (path for path in storage.entries(saves) if VARIANT_CHECKPOINT.fullmatch(path.name))
    found = [folder for folder in ([*others, saves] if force else own) if is_checkpoint(folder)]
    for folder in found:
        discard(folder)
    if found:
        storage.remove_if_empty(saves)


def was_interrupted(configs: Mapping[str, Config], fits: Mapping[str, Fit]) -> bool:
    """Say whether Ctrl-C ended a job early."""
    return len(fits) < len(configs) or any(fit.run.stop == "interrupted" for fit in fits.values())
