"""Measuring sections of the scoreboard, and putting them among its earlier results."""

from collections.abc import Sequence
from pathlib import Path

from jaxbayes.errors import InputError, require_known
from jaxbayes_bench import records
from jaxbayes_bench.results import Record, Result, without_moments
from jaxbayes_bench.scoreboard.sections import SECTIONS, SEED
from jaxbayes_bench.suite import WORKLOADS

RESULTS, UNFINISHED = "results.json", "unfinished.json"


def update(folder: Path, sections: Sequence[str], workloads: Sequence[str]) -> Record:
    """Measure these sections and workloads, or all. A section is replaced once it is complete."""
    chosen = [require_known(name, WORKLOADS, "workload") for name in workloads or WORKLOADS]
    names = [require_known(name, SECTIONS, "section") for name in sections or SECTIONS]
    path, record = folder / RESULTS, records.blank()
    if path.exists():
        earlier = records.read(path)
        if earlier["hardware"] != record["hardware"]:
            raise InputError(f"{path} is from other hardware. Choose another --out, or delete it.")
        release: Result = {"release": earlier["versions"]["jaxbayes"]}
        record["results"] = [release | each for each in earlier["results"]]
    for name in names:
        results = map(without_moments, SECTIONS[name](SEED, chosen))
        labelled = (each | {"section": name} for each in results)
        new = records.collect(labelled, folder / UNFINISHED)["results"]
        kept = [
            each
            for each in record["results"]
            if each.get("section") != name or (workloads and each["workload"] not in chosen)
        ]
        record["results"] = kept + new
        records.write(record, path)
        (folder / UNFINISHED).unlink(missing_ok=True)
    return record
