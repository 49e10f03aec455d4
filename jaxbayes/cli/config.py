"""TOML configs: a table, a model, the settings of its run, and any variants."""

import inspect
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from jaxbayes.data.files.formats import ReadOptions
from jaxbayes.data.reading import open_table, require_declared_columns
from jaxbayes.errors import InputError, require_known
from jaxbayes.models import MODELS, model_type
from jaxbayes.models.base import Fit, Model, Simulation, TableSpecification
from jaxbayes.run.settings import Settings

# A variant's name is that of its folder.
VARIANT_NAME = re.compile(r"\w[\w.=+-]{0,63}")
# Someone else's config must not choose where a run sends its state.
COMMAND_LINE_ONLY = {"checkpoint": "--out", "distributed": "--distributed"}
READING_KEYS = list(vars(ReadOptions()))

# A table of TOML. Its values are checked by whatever takes them as keywords.
type Section = dict[str, Any]


class Sections(NamedTuple):
    """A config as it is written."""

    data: Section
    model: Section
    run: Section
    variants: Section


@dataclass(frozen=True)
class Config:
    """A checked config, with its table read or simulated."""

    model: Model[Fit]
    table: pd.DataFrame
    settings: Section


def read_config(path: Path, data: Path | None = None) -> Config:
    """Read a config without its variants. `data` takes the place of the table that it names."""
    return _read(path, data, with_variants=False)[""]


def read_variants(path: Path, data: Path | None = None) -> dict[str, Config]:
    """Read each variant of a config by name; if it has none, the config itself under ""."""
    return _read(path, data, with_variants=True)


def read_simulation(path: Path, seed: int | None) -> Simulation:
    """Simulate from a config's model, with the arguments of its [data.simulate] if it has one."""
    source, arguments, _, _ = _sections(path)
    model = _call(_model_type(path, arguments), arguments, "[model]")
    given = source.get("simulate", {})
    chosen = given | {"seed": seed} if seed is not None and isinstance(given, dict) else given
    return _call(model.simulate, chosen, "[data.simulate]")


def reading_keys(path: Path | None) -> Section:
    """Take from a config's [data] the keys that say how to read a file."""
    source = _sections(path).data if path else {}
    return {name: value for name, value in source.items() if name in READING_KEYS}


def named_files(path: Path | None) -> list[Path]:
    """List a config and whatever in it may name a table, so that no command replaces those."""
    if path is None:
        return []
    source, _, _, variants = _sections(path)
    names = [*source.values(), *(own.get("data") for own in variants.values() if type(own) is dict)]
    return [path, *(path.parent / name for name in names if isinstance(name, str))]


def table_model(name: str) -> type[TableSpecification]:
    """Find the class of a model that a config can describe."""
    if not issubclass(kind := model_type(name), TableSpecification):
        raise InputError(f"A config runs no code, so fit a {name} from Python.")
    return kind


def _sections(path: Path) -> Sections:
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    for name, section in sections.items():
        require_known(name, Sections._fields, "config section")
        if not isinstance(section, dict):
            raise InputError(f"In {path}, {name} must be a section, headed [{name}].")
    return Sections(*(sections.get(name, {}) for name in Sections._fields))


def _model_type(path: Path, arguments: Section) -> type[Model[Fit]]:
    """Take the model's name out of its arguments."""
    if "reading" in arguments:
        raise InputError("The keys that say how to read a table go under [data].")
    if "name" not in arguments:
        raise InputError(f"{path} needs a name under [model], one of: {', '.join(MODELS)}.")
    return cast(type[Model[Fit]], table_model(str(arguments.pop("name"))))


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
    options = _call(ReadOptions, source, "[data]")
    specs = (model for model in models.values() if isinstance(model, TableSpecification))
    labels = [name for spec in specs for name in spec.label_columns()]
    opened = partial(open_table, labels=labels, options=options)
    others = {name: opened(path.parent / str(file)) for name, file in further.items()}

    @cache
    def read(file: Path | None) -> pd.DataFrame:
        if file is not None:
            require_declared_columns(options, table := opened(file), *others.values())
            return table
        if (simulation is None) == (named is None):
            raise InputError(
                f"{path} needs either a path under [data] or a [data.simulate] section."
            )
        if simulation is None:
            return read(path.parent / str(named))
        return read_simulation(path, None).table

    tables = {name: read(path.parent / str(file) if file else data) for name, file in files.items()}
    return {
        name: Config(*model.with_tables(tables[name], **others), settings)
        for name, model in models.items()
    }


def _checked(variants: Section) -> dict[str, Section]:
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


def _call[Result](function: Callable[..., Result], arguments: object, section: str) -> Result:
    if not isinstance(arguments, dict):
        raise InputError(f"{section} must be a section of the config.")
    parameters = inspect.signature(function).parameters
    for name in arguments:
        require_known(name, parameters, f"{section} key")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"{section} needs a {name}.")
    return function(**arguments)
