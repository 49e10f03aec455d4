"""The job behind `jaxbayes fit`: check the folder, fit or resume, and write the results."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from jaxbayes.comparison import side_by_side
from jaxbayes.config import Config
from jaxbayes.errors import UnusableCheckpoint
from jaxbayes.files import Location, located
from jaxbayes.fit import Fit
from jaxbayes.fitting import fit_many, fit_one, folder_name
from jaxbayes.results import CHECKPOINT, COMPARISON, check_folder, write_results, write_table
from jaxbayes.run.checkpoint import discard
from jaxbayes.run.settings import Settings


def run_job(
    configs: Mapping[str, Config], out: Location, force: bool, checkpoint: bool, distributed: bool
) -> dict[str, Fit]:
    """Fit a config, named "", or its variants. Only the first host uses the folder."""
    out, names = located(out), list(configs)
    keywords: dict[str, Any] = configs[names[0]].settings | {"distributed": distributed}
    keywords["checkpoint"] = out / CHECKPOINT if checkpoint else None
    settings = Settings(**keywords)
    by_first = settings.hosts.by_first
    by_first(lambda: check_folder(out, names, force))

    def fit() -> dict[str, Fit]:
        if names == [""]:
            return {"": fit_one(configs[""].model, configs[""].table, settings)}
        models, tables = (
            {name: getattr(each, part) for name, each in configs.items()}
            for part in ("model", "table")
        )
        return dict(fit_many(models, tables, **keywords))

    def clear() -> None:
        for name in filter(None, names):
            discard(out / CHECKPOINT / folder_name(name))
        discard(out / CHECKPOINT)

    def fit_or_start_again(tries: int) -> dict[str, Fit]:
        try:
            return fit()
        except UnusableCheckpoint as error:
            if not tries:
                raise
            by_first(partial(discard, error.folder))
        return fit_or_start_again(tries - 1)

    fits = fit_or_start_again(len(names) if force else 0)

    def write() -> Any:
        finished = not was_interrupted(configs, fits)
        if names != [""]:
            (out / COMPARISON).unlink(missing_ok=True)
        for name, each in fits.items():
            write_results(each, out / name if name else out)
        if finished and names != [""]:
            write_table(side_by_side(fits), out / COMPARISON)
        # The chains' states can reveal the rows, so they do not outlive the job.
        if finished:
            clear()

    by_first(write)
    return fits


def was_interrupted(configs: Mapping[str, Config], fits: Mapping[str, Fit]) -> bool:
    """Say whether Ctrl-C ended a job early."""
    return len(fits) < len(configs) or any(fit.run.stop == "interrupted" for fit in fits.values())
