"""TOML configs: a table, a model, the settings of its run, and any variants."""

import inspect
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbayes.data.reading import open_table, read_table, require_declared_columns
from jaxbayes.errors import InputError, require_known
from jaxbayes.models import MODELS, model_type
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.run.settings import Settings

SECTIONS = "data", "model", "run", "variants"
# A variant's name is that of its folder.
VARIANT_NAME = re.compile(r"\w[\w.=+-]{0,63}")
# Someone else's config must not choose where a run sends its state.
COMMAND_LINE_ONLY = {"checkpoint": "--out", "distributed": "--distributed"}
READING_KEYS = list(inspect.signature(read_table).parameters)[1:]


@dataclass(frozen=True)
class Config:
    """A checked config, with its table read or simulated."""

    model: Model[Any]
    table: pd.DataFrame
    settings: dict[str, Any]


def read_config(path: Path, data: Path | None = None) -> Config:
    """Read a config without its variants. `data` takes the place of the table that it names."""
    return _read(path, data, with_variants=False)[""]


def read_variants(path: Path, data: Path | None = None) -> dict[str, Config]:
    """Read each variant of a config by name; if it has none, the config itself under ""."""
    return _read(path, data, with_variants=True)


def read_simulation(path: Path, seed: int | None) -> Simulation:
    """Simulate from a config's model, with the arguments of its [data.simulate] if it has one."""
    source, arguments = _sections(path)[:2]
    model, given = (
        _call(_model_type(path, arguments), arguments, "[model]"),
        source.get("simulate", {}),
    )
    chosen = given | {"seed": seed} if seed is not None and isinstance(given, dict) else given
    return _call(model.simulate, chosen, "[data.simulate]")


def reading_keys(path: Path | None) -> dict[str, Any]:
    """Take from a config's [data] the keys that say how to read a file."""
    source = _sections(path)[0] if path else {}
    return {name: value for name, value in source.items() if name in READING_KEYS}


def named_files(path: Path | None) -> list[Path]:
    """List a config and whatever in it may name a table, so that no command replaces those."""
    if path is None:
        return []
    source, _, _, variants = _sections(path)
    names = [*source.values(), *(own.get("data") for own in variants.values() if type(own) is dict)]
    return [path, *(path.parent / name for name in names if isinstance(name, str))]


def _sections(path: Path) -> list[dict[str, Any]]:
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    for name, section in sections.items():
        require_known(name, SECTIONS, "config section")
        if not isinstance(section, dict):
            raise InputError(f"In {path}, {name} must be a section, headed [{name}].")
    return [sections.get(name, {}) for name in SECTIONS]


def _model_type(path: Path, arguments: dict[str, Any]) -> Any:
    """Take the model's name out of its arguments."""
    if "reading" in arguments:
        raise InputError("The keys that say how to read a table go under [data].")
    if "name" not in arguments:
        raise InputError(f"{path} needs a name under [model], one of: {', '.join(MODELS)}.")
    if arguments["name"] == "NumPyroModel":
        raise InputError("A config runs no code, so fit a NumPyroModel from Python.")
    return model_type(str(arguments.pop("name")))


def _read(path: Path, data: Path | None, with_variants: bool) -> dict[str, Config]:
    source, arguments, settings, variants = _sections(path)
    kind = _model_type(path, arguments)
    for name in COMMAND_LINE_ONLY.keys() & settings.keys():
        raise InputError(f"A config cannot set {name}: the option {COMMAND_LINE_ONLY[name]} does.")
    Settings.from_keywords(settings)
    variants = _checked(variants) if with_variants and variants else {"": {}}
    files = {name: own.pop("data", None) for name, own in variants.items()}
    models = {
        name: _call(kind, arguments | own, f"[variants.{name}]" if name else "[model]")
        for name, own in variants.items()
    }

    simulation, named = source.pop("simulate", None), source.pop("path", None)
    further = {name: source.pop(name) for name in kind.further_tables if name in source}

    for name in source:
        require_known(name, READING_KEYS, "[data] key")
    labels = [name for model in models.values() for name in model.label_columns()]

    @cache
    def read(file: Path | None) -> Any:
        if file is not None:
            table = open_table(file, labels=labels, **source)
            require_declared_columns(source, table, *others.values())
            return table
        if (simulation is None) == (named is None):
            raise InputError(
                f"{path} needs either a path under [data] or a [data.simulate] section."
            )
        if simulation is None:
            return read(path.parent / str(named))
        return read_simulation(path, None).table

    others = {
        name: open_table(path.parent / str(file), labels=labels, **source)
        for name, file in further.items()
    }
    configs = {}
    for name, file in files.items():
        model, table = models[name].with_tables(
            read(path.parent / str(file) if file else data), **others
        )
        configs[name] = Config(model, table, settings)
    return configs


def _checked(variants: dict[str, Any]) -> dict[str, dict[str, Any]]:
    for name, own in variants.items():
        if (
            not VARIANT_NAME.fullmatch(name)
            or not isinstance(own, dict)
            or name.lower() in ("checkpoint", "comparison.csv")
        ):
            raise InputError(
                f"{name!r} cannot be a variant. Each is a section such as [variants.probit], whose "
                f"name has only letters, digits and . = + - _"
            )
    if len(variants) < 2 or len(set(map(str.casefold, variants))) < len(variants):
        raise InputError(
            "[variants] needs two or more sections, whose names differ in more than case."
        )
    return variants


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
