"""Files of results: JSON with the date, the hardware, the versions and a list of results."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxbayes.data.storage import replacing
from jaxbayes.errors import InputError
from jaxbayes_bench.results import Record, Result


def collect(results: Iterable[Result], path: Path | None) -> Record:
    """Write results as they come, so that an interruption loses none."""
    record = blank()
    for result in results:
        print("Measured {workload} {size}: {sampler}".format(**result), file=sys.stderr)
        record["results"].append(result)
        write(record, path)
    return record


def blank() -> Record:
    """Describe this machine, from a process that then lets go of any GPU."""
    from jaxbayes_bench import machine

    return machine.in_fresh_process(machine.blank_record)


def write(record: Mapping[str, object], path: Path | None) -> None:
    """Write a record, if there is a path."""
    if path is not None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read(path: Path) -> Record:
    """Open a file that one of the timing commands wrote."""
    try:
        record: Record = json.loads(path.read_bytes())
        named = ({"workload", "sampler"} <= set(each) for each in record["results"])
        if record["hardware"] and all(named):
            return record
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} does not hold the timings of jaxbayes-bench.")
