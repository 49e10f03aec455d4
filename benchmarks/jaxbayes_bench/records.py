"""Files of results: JSON with the date, the hardware, the versions and a list of results."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxbayes.data.storage import replacing
from jaxbayes.errors import InputError


def collect(results: Iterable[dict[str, Any]], path: Path | None) -> dict[str, Any]:
    """Write results as they come, so that an interruption loses none."""
    record = blank()
    for result in results:
        print("Measured {workload} {size}: {sampler}".format(**result), file=sys.stderr)
        record["results"].append(result)
        write(record, path)
    return record


def blank() -> dict[str, Any]:
    """Describe this machine, from a process that then lets go of any GPU."""
    from jaxbayes_bench import machine

    return machine.in_fresh_process(machine.describe_machine) | {"results": []}


def write(record: dict[str, Any], path: Path | None) -> None:
    """Write a record, if there is a path."""
    if path is not None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read(path: Path) -> dict[str, Any]:
    """Open a file that one of the timing commands wrote."""
    try:
        record = json.loads(path.read_bytes())
        if record["hardware"] and all(
            {"workload", "sampler"} <= set(each) for each in record["results"]
        ):
            return dict(record)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} does not hold the timings of jaxbayes-bench.")
