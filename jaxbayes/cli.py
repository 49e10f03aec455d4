"""The `jaxbayes` command. Heavy imports wait until a command runs."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from jaxbayes.errors import FitWarning, InputError, SamplingError

FAILED, BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 1, 2, 3, 130

# Tracebacks with local variables would print rows of the data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Fit Bayesian models for health research."""


@app.command()
def fit(
    config: Annotated[Path, typer.Argument(help="A TOML file: data, model and run settings.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    data: Annotated[
        Path | None, typer.Option(help="A table to use in place of the config's.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace results in that folder.")] = False,
) -> None:
    """Fit a model, and write its draws, tables and report.

    Exits with 0 if it converged, 3 if it did not, and 2 on bad input.
    """
    from jaxbayes.config import read_config
    from jaxbayes.results import check_folder, write_results

    with plain_messages():
        job = read_config(config, data)
        check_folder(out, force)
        _cache_compiled_code()
        result = job.model.fit(job.table, **job.settings)
        write_results(result, out)
    typer.echo(f"{result}\nReport: {out / 'report.html'}")
    if not result.converged:
        raise typer.Exit(INTERRUPTED if result.run.stop == "interrupted" else NOT_CONVERGED)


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
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
