"""TOML configs: a table, a model and the settings of its run."""

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbayes.errors import InputError, require_known
from jaxbayes.model import Model
from jaxbayes.models import MODELS, model_type
from jaxbayes.run.settings import Settings
from jaxbayes.tables import read_table


@dataclass(frozen=True)
class Config:
    """A checked config, with its table read or simulated."""

    model: Model[Any]
    table: pd.DataFrame
    settings: dict[str, Any]


def read_config(path: Path, data: Path | None = None) -> Config:
    """Read a config. `data` takes the place of the table that it names."""
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    for name, section in sections.items():
        require_known(name, ("data", "model", "run"), "config section")
        if not isinstance(section, dict):
            raise InputError(f"In {path}, {name} must be a section, headed [{name}].")
    source, arguments, settings = (sections.get(name, {}) for name in ("data", "model", "run"))
    if "name" not in arguments:
        raise InputError(f"{path} needs a name under [model], one of: {', '.join(MODELS)}.")
    if arguments["name"] == "NumPyroModel":
        raise InputError("A config runs no code, so fit a NumPyroModel from Python.")
    model = _call(model_type(str(arguments.pop("name"))), arguments, "[model]")
    Settings.from_keywords(settings)

    simulation, named = source.pop("simulate", None), source.pop("path", None)
    further = {name: source.pop(name) for name in model.further_tables if name in source}
    if data is None and (simulation is None) == (named is None):
        raise InputError(f"{path} needs either a path under [data] or a [data.simulate] section.")
    if data is None and simulation is not None:
        return Config(model, _call(model.simulate, simulation, "[data.simulate]").table, settings)

    def read(file: Path) -> Any:
        return _call(read_table, source | {"path": file}, "[data]")

    settings |= {name: read(path.parent / str(file)) for name, file in further.items()}
    return Config(model, read(data or path.parent / str(named)), settings)


def _call(function: Callable[..., Any], arguments: Any, section: str) -> Any:
    if not isinstance(arguments, dict):
        raise InputError(f"{section} must be a section of the config.")
    parameters = inspect.signature(function).parameters
    for name in arguments:
        require_known(name, parameters, f"{section} key")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"{section} needs a {name}.")
    return function(**arguments)
