"""The folder that `jaxbayes fit` writes."""

import json
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from jaxbayes.errors import InputError
from jaxbayes.files import replacing
from jaxbayes.fit import Fit
from jaxbayes.saving import describe_fit
from jaxbayes.tables import write_csv

PACKAGES = "jaxbayes", "jax", "jaxlib", "numpy", "scipy", "pandas", "xarray", "arviz"


def versions() -> dict[str, str]:
    """Name the software that a result depends on."""
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def check_folder(folder: Path, force: bool) -> None:
    """Before any work, make sure that results can be written and will replace nothing unasked."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error}") from error
    if not force and any(
        not path.name.startswith(".") and path.suffix in (".nc", ".csv", ".html", ".json")
        for path in folder.iterdir()
    ):
        raise InputError(
            f"{folder} already holds results or tables that this run might replace. Choose "
            f"another --out, or pass --force."
        )


def write_results(fit: Fit, folder: Path) -> None:
    """Write the fit first, so that a later failure loses no draws, and `run.json` last."""
    record = folder / "run.json"
    record.unlink(missing_ok=True)
    fit.save(folder / "fit.nc")
    for name, table in {"summary": fit.summary(), **fit.tables()}.items():
        with replacing(folder / f"{name}.csv") as partial:
            write_csv(table, partial)
    fit.report(folder / "report.html")
    facts = {
        "converged": fit.converged,
        "verdict": fit.verdict,
        **describe_fit(fit),
        "versions": versions(),
    }
    with replacing(record) as partial:
        partial.write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
