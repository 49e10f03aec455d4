"""The `jaxbayes` command. Heavy imports wait until a command runs."""

import atexit
import gc
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from jaxbayes.data.storage import Location, require_free
from jaxbayes.errors import FitWarning, InputError, SamplingError
from jaxbayes.models import MODELS

FAILED, BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 1, 2, 3, 130

# Tracebacks with local variables would print rows of the data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Force = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]
Saved = Annotated[str, typer.Argument(help="A saved fit, such as results/fit.nc.")]
Table = Annotated[str, typer.Option(help="The .csv or .parquet file to write.")]
Reading = Annotated[
    Path | None, typer.Option(help="A config whose data keys say how to read files.")
]


@app.callback()
def main() -> None:
    """Fit Bayesian models for health research."""
    # Imports and tracing make millions of lasting objects, which Python would otherwise keep
    # scanning, and at its exit for most of a second.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


@app.command()
def fit(
    config: Annotated[Path, typer.Argument(help="A TOML file: data, model and run settings.")],
    out: Annotated[str, typer.Option(help="The folder or URL for the results.")],
    data: Annotated[
        Path | None, typer.Option(help="A table to use in place of the config's.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace results in that folder.")] = False,
    checkpoint: Annotated[bool, typer.Option(help="Save as it goes, in order to resume.")] = True,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Share the chains among several processes.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(help="The first process's host:port. By default, the cluster's.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="How many processes there are.")] = None,
    process: Annotated[int | None, typer.Option(help="This one's number, from 0.")] = None,
) -> None:
    """Fit a model, and write its draws, tables and report. Run again, it resumes.

    Exits with 0 if it converged, 3 if it did not, and 2 on bad input.
    """
    from jaxbayes.cli.batch import run_job, was_interrupted
    from jaxbayes.cli.config import named_files, read_variants
    from jaxbayes.run.hosts import ALONE, join_cluster

    with plain_messages():
        if not distributed and (coordinator, processes, process) != (None, None, None):
            raise InputError("--coordinator, --processes and --process need --distributed.")
        hosts = join_cluster(coordinator, processes, process) if distributed else ALONE
        configs = read_variants(config, data)
        inputs = [*named_files(config), *filter(None, [data])]
        _cache_compiled_code()
        with _log_lines(hosts.number == 0):
            fits = run_job(configs, out, force, checkpoint, distributed, inputs)
    for name, result in fits.items() if hosts.number == 0 else ():
        report = "/".join(filter(None, [out.removesuffix("/"), name, "report.html"]))
        heading = f"{name}: " if name else ""
        typer.echo(f"{heading}{result}\n{result.model_check.text}\nReport: {report}")
    if was_interrupted(configs, fits):
        raise typer.Exit(INTERRUPTED)
    if not all(result.converged for result in fits.values()):
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def init(
    model: Annotated[str, typer.Argument(help=", ".join(list(MODELS)[:-1]))],
    data: Annotated[Path, typer.Argument(help="The table.")],
    out: Annotated[Path | None, typer.Option(help="The config. By default it is printed.")] = None,
    separator: Annotated[str | None, typer.Option(help="Between the fields of a CSV file.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1252.")] = None,
    skip_rows: Annotated[int | None, typer.Option(help="Lines above the header.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    force: Force = False,
) -> None:
    """Write a commented config, guessed from a table's columns."""
    from jaxbayes.cli import commands

    marks = {"separator": separator, "decimal": decimal, "encoding": encoding}
    keys = marks | {"skip_rows": skip_rows, "sheet": sheet}
    with _writing(force, [out], [data]):
        text = commands.init(model, data, out, keys)
    next_step = f"Check the guesses in {out}, then run: jaxbayes fit {out} --out results"
    typer.echo(text if out is None else next_step)


@app.command()
def simulate(
    config: Annotated[Path, typer.Argument(help="Its model simulates the table.")],
    out: Table,
    truth: Annotated[str | None, typer.Option(help="A netCDF file for the true values.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default, the config's or 0.")] = None,
    force: Force = False,
) -> None:
    """Simulate a table that a config's model can fit."""
    from jaxbayes.cli import commands

    with _writing(force, [out, truth], [], config):
        commands.simulate(config, out, truth, seed)


@app.command()
def predict(
    fit: Saved,
    data: Annotated[Path, typer.Argument(help="The rows to predict, or people's histories.")],
    out: Table,
    config: Reading = None,
    item: Annotated[str | None, typer.Option(help="Graphs: the item. By default, each.")] = None,
    days_elapsed: Annotated[str | None, typer.Option(help="Cycles: a number or a column.")] = None,
    features: Annotated[Path | None, typer.Option(help="Survival: a second table.")] = None,
    steps: Annotated[int | None, typer.Option(help="Diaries: how far to forecast.")] = None,
    force: Force = False,
) -> None:
    """Predict from a saved fit."""
    from jaxbayes.cli import commands

    days = int(days_elapsed) if days_elapsed and days_elapsed.isdecimal() else days_elapsed
    options = {"item": item, "days_elapsed": days, "features": features, "steps": steps}
    with _writing(force, [out], [fit, data, features], config):
        _cache_compiled_code()
        commands.predict(fit, data, out, config, options)


@app.command()
def report(
    fit: Saved,
    out: Annotated[str, typer.Option(help="The HTML file.")],
    data: Annotated[Path | None, typer.Option(help="The fitted table, for checks of fit.")] = None,
    config: Reading = None,
    force: Force = False,
) -> None:
    """Write the report of a saved fit."""
    from jaxbayes.cli import commands

    with _writing(force, [out], [fit, data], config):
        _cache_compiled_code()
        commands.report(fit, data, out, config)


@app.command()
def devices() -> None:
    """Say what a fit will run on, and how to use an accelerator that is idle."""
    from jaxbayes.cli.devices import describe_devices

    with plain_messages():
        typer.echo("\n".join(describe_devices()))


@contextmanager
def _writing(
    force: bool,
    outputs: list[Location | None],
    inputs: list[Location | None],
    config: Path | None = None,
) -> Iterator[None]:
    from jaxbayes.cli.config import named_files

    with plain_messages():
        read = [*filter(None, inputs), *named_files(config)]
        require_free([each for each in outputs if each is not None], read, force)
        yield


@contextmanager
def _log_lines(wanted: bool) -> Iterator[None]:
    log, handler = logging.getLogger("jaxbayes"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO if wanted else logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print warnings and expected errors as single messages, and exit with the error's code."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: typer.echo(f"Warning: {message}", err=True)
            warnings.filterwarnings("ignore", "Not converged", FitWarning)
            yield
    except (InputError, SamplingError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from error


def _cache_compiled_code() -> None:
    import jax
    from platformdirs import user_cache_dir

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", user_cache_dir("jaxbayes"))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
