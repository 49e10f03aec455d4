"""Running peers that live in another interpreter."""

import os
import shutil
import subprocess
from pathlib import Path


def probe(command: list[str]) -> str | None:
    """Return what a command prints, or None if it is absent or fails."""
    if not shutil.which(command[0]):
        return None
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else None


def r_version(package: str) -> str | None:
    """Return an R package's version, or None if it is not installed."""
    return probe(["Rscript", "-e", f'cat(format(packageVersion("{package}")))'])


def run_script(interpreter: str, script: Path, arguments: list[object], cores: int) -> list[float]:
    """Run a peer's script, and return the numbers on its last line."""
    command = [interpreter, str(script), *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": str(cores)}
    answer = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if answer.returncode:
        raise ChildProcessError(f"{script.name} failed: {answer.stderr[-1000:]}")
    return [float(word) for word in answer.stdout.strip().splitlines()[-1].split()]
