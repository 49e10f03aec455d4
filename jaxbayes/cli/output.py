"""The folder that `jaxbayes fit` writes. It replaces and deletes only what such a job wrote."""

import io
import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version

import pandas as pd

from jaxbayes.cli.ownership import COMPARISON, JOURNAL, RECORD, own_files, read_record, within
from jaxbayes.data import storage
from jaxbayes.data.storage import Located, Location, is_among
from jaxbayes.data.tables import write_csv
from jaxbayes.errors import InputError, listing
from jaxbayes.models.base.comparison import side_by_side
from jaxbayes.models.base.fit import Fit
from jaxbayes.results import saving
from jaxbayes.run.holding import Hold

FIT, REPORT = "fit.nc", "report.html"
PACKAGES = "jaxbayes", "jax", "jaxlib", "numpy", "scipy", "pandas", "xarray", "arviz"


@dataclass(frozen=True)
class OutputFolder:
    """Where a job's results go.

    Attributes:
        kinds: The class of each variant's fit. A config without variants has one, named "".
        inputs: The files that the job reads. They stay, even if an earlier job wrote them.
    """

    path: Located
    kinds: Mapping[str, type[Fit]]
    inputs: Sequence[Location]
    hold: Hold

    def check(self, force: bool, resuming: bool) -> None:
        """Before any work, make sure that the results will replace nothing unasked."""
        own, planned = self._own_files(), list(self._planned())
        self._refuse_others(planned, own)
        if own and not force and (not resuming or self._is_finished(own)):
            raise InputError(
                f"{self.path} already holds results. Choose another --out, or pass --force."
            )
        names = {JOURNAL, *(path.rpartition("/")[2] for path in planned)}
        for variant in {"", *self.kinds}:
            storage.remove_partials(self.path / variant, names.__contains__)

    def write(self, fits: Mapping[str, Fit], finished: bool) -> None:
        """Write the fits first, so that a later failure loses no draws, and the records last."""
        own, written = self._own_files(), dict[str, str]()

        def put(path: str, content: bytes) -> str:
            self.hold.confirm()
            self._refuse_others([path], own)
            written[path] = sha256(content).hexdigest()
            storage.write_bytes(self.path / JOURNAL, _json([*own.items(), *written.items()]))
            storage.write_bytes(self.path / path, content)
            return written[path]

        listed: dict[str, dict[str, str]] = {}
        for variant, fit in fits.items():
            listed[variant] = {FIT: put(within(variant, FIT), saving.encode(fit, fit.origin()))}
            # These would pass for the new fit's if the job got no further.
            for path in own.keys() & {within(variant, RECORD), COMPARISON}:
                storage.remove(self.path / path)
        for variant, fit in fits.items():
            for name, content in _derived(fit):
                listed[variant][name] = put(within(variant, name), content)
        compared = finished and "" not in fits
        comparison = put(COMPARISON, as_csv(side_by_side(fits))) if compared else None
        for variant, fit in fits.items():
            place = {"variant": variant, "comparison": comparison} if variant else {}
            record = _record(fit) | {"files": listed[variant]} | place
            put(within(variant, RECORD), _json(record))
        self._remove_stale(own.keys() - written.keys(), self.kinds.keys() - fits.keys())
        storage.remove(self.path / JOURNAL)

    def _own_files(self) -> dict[str, str]:
        own = own_files(self.path, self.kinds).items()
        return {name: each for name, each in own if not is_among(self.path / name, self.inputs)}

    def _planned(self) -> Iterator[str]:
        for variant, kind in self.kinds.items():
            tables = (f"{name}.csv" for name in ("summary", "checks", *kind.table_names))
            yield from (within(variant, name) for name in (FIT, REPORT, RECORD, *tables))
        if "" not in self.kinds:
            yield COMPARISON

    def _refuse_others(self, paths: Sequence[str], own: Mapping[str, str]) -> None:
        others = [path for path in paths if path not in own and storage.exists(self.path / path)]
        if others:
            raise InputError(
                f"The results would replace {listing(others)} in {self.path}. Even with --force, "
                f"a job spares its inputs, and whatever `jaxbayes fit` did not write there or has "
                f"been changed since. Move or delete that, or choose another --out."
            )

    def _is_finished(self, own: Mapping[str, str]) -> bool:
        return not storage.exists(self.path / JOURNAL) and (
            COMPARISON in own
            or (RECORD in own and read_record(self.path)["run"]["stop"] != "interrupted")
        )

    def _remove_stale(self, paths: set[str], unfitted: set[str]) -> None:
        """Delete earlier results, but for those of variants that Ctrl-C left unfitted."""
        for path in paths:
            if (variant := path.rpartition("/")[0]) not in unfitted:
                storage.remove(self.path / path)
                storage.remove_if_empty(self.path / variant)


def versions() -> dict[str, str]:
    """Name the software that a result depends on."""
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def _derived(fit: Fit) -> Iterator[tuple[str, bytes]]:
    for name, table in {"summary": fit.summary(), **fit.tables()}.items():
        yield f"{name}.csv", as_csv(table)
    yield REPORT, fit.to_html().encode()


def _record(fit: Fit) -> dict[str, object]:
    return {
        "converged": fit.converged,
        "verdict": fit.verdict,
        "model_check": fit.model_check._asdict(),
        "model": fit.origin().model,
        **saving.describe_run(fit),
        "versions": versions(),
    }


def as_csv(table: pd.DataFrame) -> bytes:
    """Give the content of a table's CSV file."""
    write_csv(table, file := io.BytesIO())
    return file.getvalue()


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
