"""Measuring sections of the scoreboard, and putting them among its earlier results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxbayes.errors import InputError, require_known
from jaxbayes_bench import records
from jaxbayes_bench.scoreboard.sections import SECTIONS, SEED

RESULTS, UNFINISHED = "results.json", "unfinished.json"


def update(folder: Path, sections: Sequence[str]) -> dict[str, Any]:
    """Measure these sections, or all. Each replaces its earlier results once it is complete."""
    names = [require_known(name, SECTIONS, "section") for name in sections or SECTIONS]
    path, record = folder / RESULTS, records.blank()
    if path.exists():
        earlier = records.read(path)
        if earlier["hardware"] != record["hardware"]:
            raise InputError(f"{path} is from other hardware. Choose another --out, or delete it.")
        record["results"] = earlier["results"]
    for name in names:
        labelled = (
            {key: each[key] for key in each if key != "moments"} | {"section": name}
            for each in SECTIONS[name](SEED)
        )
        new = records.collect(labelled, folder / UNFINISHED)["results"]
        kept = [each for each in record["results"] if each.get("section") != name]
        record["results"] = kept + new
        records.write(record, path)
        (folder / UNFINISHED).unlink()
    return record
