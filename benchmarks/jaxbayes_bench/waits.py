"""The whole wait of a user: each figure is a new process, from its start to its last file."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from jaxbayes_bench.machine import in_fresh_process
from jaxbayes_bench.numpyro_peer import NumPyroSampler
from jaxbayes_bench.results import Result
from jaxbayes_bench.workload import Case

LEAST_TIMEOUT = 20.0
# The most of NumPyro's cold wait that our first fit should take, and a later one.
COLD_SHARE, WARM_SHARE = 0.7, 0.4


class Wait(NamedTuple):
    """A process's seconds to its saved answer and to its end, and any figures that it gave."""

    answered: float
    ended: float
    figures: Result


def measure_waits(case: Case, peers: bool) -> Result:
    """Time Python, each command, and NumPyro on one CSV file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, rows = in_fresh_process(_write_inputs, case, folder)
        config, table, saved = folder / "job.toml", folder / "table.csv", folder / "cold/fit.nc"
        ours = _python(folder / "cache 1", "ours", case.workload.name, config)
        again = _python(folder / "cache 1", "ours", "", config)
        waits = {"python": ours.answered, "python, warm": again.answered}
        asking = case.workload.asking
        commands = {
            "init": ["init", model, table],
            "fit": ["fit", config, "--out", saved.parent],
            "fit, warm": ["fit", config, "--out", folder / "warm"],
            "predict": ["predict", saved, table, "--out", folder / "new.csv", *asking],
            "report": ["report", saved, "--data", table, "--out", folder / "report.html"],
        }
        for label, arguments in commands.items():
            waits[label] = _run(folder / "cache 2", "jaxbayes", *arguments)[2]
        result = case.label() | {"sampler": "jaxbayes", "waits": waits} | ours.figures
        for peer in case.workload.peers if peers else ():
            if isinstance(sampler := peer.measure, NumPyroSampler) and rows <= sampler.most_rows:
                # Past this, we have met both targets.
                limits = waits["fit"] / COLD_SHARE, waits["fit, warm"] / WARM_SHARE
                theirs = _peer_waits(sampler, config, max(LEAST_TIMEOUT, *limits))
                result["numpyro"] = {"sampler": peer.name, **theirs}
    return result


def _peer_waits(peer: NumPyroSampler, config: Path, timeout: float) -> dict[str, float | str]:
    cache, described = config.with_name("cache 3"), config.with_name("peer.pickle")
    described.write_bytes(pickle.dumps(peer))
    try:
        cold = _python(cache, "numpyro", described, config, timeout=timeout)
    except subprocess.TimeoutExpired:
        return {"over": timeout}
    except ChildProcessError as error:
        return {"failed": str(error)}
    warm = _python(cache, "numpyro", described, config)
    first = {"python": cold.answered, "plotted": cold.ended}
    return {**first, "python, warm": warm.answered, "plotted, warm": warm.ended}


def _write_inputs(case: Case, folder: Path) -> tuple[str, int]:
    model, table = case.build()
    table.to_csv(folder / "table.csv", index=False, float_format="%.6g")
    arguments = {"name": type(model).__name__, **model.arguments()}
    lines = [
        f"model.{name} = {json.dumps(value)}"
        for name, value in arguments.items()
        if value not in (None, {})
    ]
    text = "\n".join(['data.path = "table.csv"', f"run.seed = {case.seed}", *lines])
    (folder / "job.toml").write_text(text, encoding="utf-8")
    return str(arguments["name"]), len(table)


def _python(cache: Path, *arguments: object, timeout: float | None = None) -> Wait:
    printed, began, seconds = _run(cache, "jaxbayes_bench.cold", *arguments, timeout=timeout)
    answered, figures = json.loads(printed.splitlines()[-1])
    return Wait(answered - began, seconds, figures)


def _run(
    cache: Path, module: str, *arguments: object, timeout: float | None = None
) -> tuple[str, float, float]:
    """Return what a module prints, when it began and how long it took."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command, began = [sys.executable, "-m", module, *map(str, arguments)], time.time()
    answer = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=timeout, check=False
    )
    if answer.returncode not in (0, 3):
        raise ChildProcessError(
            f"{module} {arguments[0]} ended with {answer.returncode}: {answer.stderr[-1000:]}"
        )
    return answer.stdout, began, time.time() - began
