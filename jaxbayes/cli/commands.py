"""The work of the commands besides `fit`. Each writes one file, and replaces none unasked."""

import inspect
import os
from pathlib import Path

import pandas as pd

from jaxbayes.cli.config import Section, read_simulation, reading_keys, table_model
from jaxbayes.cli.output import as_csv
from jaxbayes.cli.starter import starter_config
from jaxbayes.data.files.formats import ReadOptions
from jaxbayes.data.reading import open_table, read_table
from jaxbayes.data.remembering import remembered
from jaxbayes.data.storage import located, replacing, write_bytes
from jaxbayes.errors import InputError
from jaxbayes.models.base import Fit, TableSpecification
from jaxbayes.models.base.loading import load
from jaxbayes.results import netcdf


def init(model: str, data: Path, out: Path | None, keys: Section) -> str:
    """Write a config for a table, and return its text."""
    kind = table_model(model)
    keys = {name: value for name, value in keys.items() if value is not None}
    path = data.resolve() if out is None else os.path.relpath(data.resolve(), out.resolve().parent)
    text = starter_config(kind, read_table(data, **keys), {"path": str(path), **keys})
    if out is not None:
        with replacing(out) as partial:
            partial.write_text(text, encoding="utf-8")
    return text


def simulate(config: Path, out: str, truth: str | None, seed: int | None) -> None:
    """Write the table that a config's model simulates, and its true parameters."""
    simulation = read_simulation(config, seed)
    _write(simulation.table, out)
    if truth is not None:
        write_bytes(truth, netcdf.encode(simulation.truth))


def predict(saved: str, data: Path, out: str, config: Path | None, options: Section) -> None:
    """Write a saved fit's predictions for a table."""
    fit, keys = load(saved), reading_keys(config)
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() - inspect.signature(fit.predict).parameters.keys():
        option = name.replace("_", "-")
        raise InputError(f"--{option} does not apply to a {type(fit.model).__name__}.")
    if "features" in options:
        options["features"] = _read_for(fit, options["features"], keys)
    table = _read_for(fit, data, keys)
    found = fit.predict(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")), **options)
    names = [": ".join(name) if isinstance(name, tuple) else name for name in found.columns]
    _write(found.set_axis(names, axis=1), out)


def report(saved: str, data: Path | None, out: str, config: Path | None) -> None:
    """Write a saved fit's report. With the fitted table, it includes what needs the rows."""
    fit = load(saved)
    if data is not None:
        fit = load(saved, _read_for(fit, data, reading_keys(config)))
    fit.report(out)


def _read_for(fit: Fit, data: Path, keys: Section) -> pd.DataFrame:
    if not isinstance(fit.model, TableSpecification):
        return read_table(data, **keys)
    labels, declared = fit.model.label_columns(), remembered(fit.model.reading)
    return open_table(data, (), labels, declared, ReadOptions(**keys))


def _write(table: pd.DataFrame, out: str) -> None:
    kind = located(out).suffix.lower()
    if kind == ".csv":
        return write_bytes(out, as_csv(table))
    if kind != ".parquet":
        raise InputError(f"{out} must end in .csv or .parquet.")
    with replacing(out) as partial:
        (table.reset_index() if any(table.index.names) else table).to_parquet(partial)
