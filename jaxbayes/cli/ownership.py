"""Which files in an output folder a job wrote, and may therefore replace or delete.

Each `run.json` lists the SHA-256 of the files written with it. While a job writes, a journal does,
so that a killed job still knows its own. A file that has been changed since is the user's.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from jaxbayes.data import storage
from jaxbayes.data.storage import Located

COMPARISON, RECORD, JOURNAL = "comparison.csv", "run.json", ".jaxbayes-writing.json"
# A record may come from anyone, so it can claim nothing outside its folder.
OUTPUT_PATH = re.compile(r"(\w[\w.=+-]*/)?\w+\.(nc|csv|html|json)")
HEAD_BYTES = 2**14
# Systems and stores differ in what they say of a path that leads through a file, or to a folder.
UNREADABLE: tuple[type[OSError], ...] = FileNotFoundError, FileExistsError, PermissionError
UNREADABLE += NotADirectoryError, IsADirectoryError
# The outputs of releases whose run.json listed no files, each with a pattern of how it begins.
FORMER_OUTPUTS = {
    "fit.nc": rb"\A\x89HDF",
    "report.html": rb'id="verdict" class="verdict',
    "summary.csv": rb"\Aquantity,mean,sd,hdi_low,hdi_high,ess_bulk",
    "checks.csv": rb"\Astatistic,observed,median,low",
    "fit_statistics.csv": rb"\Astatistic,value\s",
    "communities.csv": rb"\Aitem,community\s",
    "items.csv": rb"\Aitem,levels,lowest",
    "selection_rules.csv": rb"\Arule,threshold,selected",
    "cycles.csv": rb"\A.*,p_skip,count,p_count",
    "subjects.csv": rb"\Asubject,(cycles,length,length_sd|entries,stationary)",
} | {
    f"{name}.csv": rb"\A.*,hdi_low,hdi_high"
    for name in (
        *("baseline", "between", "centrality", "cluster_effects", "coefficients"),
        *("contemporaneous", "edges", "effects", "features", "hazard_ratios"),
        *("marginal_effects", "odds_ratios", "selected", "skips", "subject_effects"),
    )
}


def own_files(folder: Located, variants: Collection[str]) -> dict[str, str]:
    """Give the digests of the files that earlier jobs left, by their paths within the folder.

    A folder within it counts if it is one of these variants, or was a variant of those jobs.
    """
    claims = set(_claims(folder, variants))
    paths = {path for path, _ in claims if OUTPUT_PATH.fullmatch(path)}
    found = {path: _digest(folder / path) for path in paths}
    return {path: digest for path, digest in found.items() if digest and (path, digest) in claims}


def read_record(folder: Located) -> dict[str, Any]:
    """Read a folder's `run.json`. It is empty unless jaxbayes wrote it."""
    match _parsed(folder / RECORD):
        case {"versions": {"jaxbayes": str()}, "run": {"stop": str()}} as record:
            return dict(record)
    return {}


def within(variant: str, name: str) -> str:
    """Give the path of a variant's file. The variant "" has the folder itself."""
    return f"{variant}/{name}" if variant else name


def _claims(folder: Located, variants: Collection[str]) -> Iterator[tuple[str, str | None]]:
    yield from map(tuple, _parsed(folder / JOURNAL) or ())
    for name in ("", *(path.name for path in storage.entries(folder))):
        place = folder / name if name else folder
        if not (record := read_record(place)):
            continue
        if "files" not in record:
            record |= _as_listed_now(folder, name)
        is_variant = record.get("variant") == name
        if is_variant:
            yield COMPARISON, record.get("comparison")
        if is_variant or not name or name in variants:
            listed = record["files"] | {RECORD: _digest(place / RECORD)}
            yield from ((within(name, file), digest) for file, digest in listed.items())


def _as_listed_now(folder: Located, name: str) -> dict[str, object]:
    """Complete a record from before files were listed. Those are told by how they begin."""
    listed = {
        file: _digest(path)
        for file, start in FORMER_OUTPUTS.items()
        if re.search(start, _head(path := folder / within(name, file)))
    }
    compared = re.match(rb"model,.*converged\r?\n", head := _head(folder / COMPARISON))
    if name and compared and f"\n{name},".encode() in head:
        return {"files": listed, "variant": name, "comparison": _digest(folder / COMPARISON)}
    return {"files": listed}


def _digest(path: Located) -> str | None:
    with suppress(*UNREADABLE), storage.opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _head(path: Located, size: int = HEAD_BYTES) -> bytes:
    with suppress(*UNREADABLE), storage.opened(path) as file:
        return file.read(size)
    return b""


def _parsed(path: Located) -> Any:
    with suppress(ValueError):
        return json.loads(_head(path, -1))
