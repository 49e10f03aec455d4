"""Saved fits: netCDF in ArviZ's schema, with one more group and no pickle."""

import io
import json
from dataclasses import asdict
from functools import cache
from typing import NamedTuple, get_origin

import numpy as np
import pandas as pd
import xarray as xr
from cattrs.preconf.json import JsonConverter, make_converter
from numpy.typing import NDArray

from jaxbayes.data.storage import Location
from jaxbayes.errors import InputError
from jaxbayes.results import netcdf
from jaxbayes.results.migration import Json, migrate
from jaxbayes.results.posterior import Posterior
from jaxbayes.run.job import RunInfo, Timing
from jaxbayes.run.variables import Variable
from jaxbayes.version import __version__

FORMAT = 3
FIRST_SEALED_FORMAT = 3
GROUP = "jaxbayes"
FIGURES = ["ess_bulk", "ess_tail", "r_hat", "drift", "shortfall"]


class Origin(NamedTuple):
    """What a file says of where its draws came from, as plain values.

    Attributes:
        model: The model's "name", and its arguments.
        rows: The columns that were fitted, if the file is to hold them.
    """

    model: Json
    facts: dict[str, object]
    fingerprint: str
    rows: pd.DataFrame | None = None


@cache
def converter() -> JsonConverter:
    """Give the converter between typed records and plain values. Defaults are left unsaid."""
    made = make_converter(omit_if_default=True)
    made.register_unstructure_hook_func(_is_array, np.ndarray.tolist)
    made.register_structure_hook_func(_is_array, lambda plain, _: np.array(plain))
    return made


def describe_run(posterior: Posterior) -> dict[str, object]:
    """Give the resolved settings, the timings and the notes as plain values."""
    return {
        "run": asdict(posterior.run),
        "timing": asdict(posterior.timing),
        "notes": list(posterior.notes),
    }


def encode(posterior: Posterior, origin: Origin) -> bytes:
    """Give the content of a fit's file."""
    header = {
        "model": origin.model,
        **describe_run(posterior),
        "variables": {name: asdict(variable) for name, variable in posterior.variables.items()},
        "facts": origin.facts,
        "fingerprint": origin.fingerprint,
    }
    arrays = {
        name: ("monitored", cells.to_numpy())
        for name, cells in posterior.diagnostics.reset_index().items()
    }
    if (rows := origin.rows) is not None:
        # Parquet needs one type in a column. The model reads such a column as text anyway.
        rows = rows.astype({name: "string" for name in rows if rows[name].dtype == object})
        arrays["data"] = "byte", np.frombuffer(rows.to_parquet(), np.uint8)
    tree = posterior.idata.copy()
    attrs = {"format": FORMAT, "version": __version__, "header": json.dumps(header)}
    tree[GROUP] = xr.Dataset(arrays, attrs=attrs)
    mostly_zeros = {
        name: {"zlib": True, "complevel": 1, "shuffle": False}
        for name, variable in posterior.variables.items()
        if variable.indicator or variable.gate
    }
    return netcdf.encode(tree, encoding={"/posterior": mostly_zeros})


def read(path: Location) -> tuple[Posterior, Origin]:
    """Undo `encode`, for a file of any format so far."""
    try:
        tree, sealed = netcdf.read(path)
    except OSError as error:
        raise InputError(f"Cannot open {path} as a saved fit: {error}") from error
    if GROUP not in tree.children:
        raise InputError(f"{path} is a netCDF file, but not a fit saved by jaxbayes.")
    with netcdf.blaming_damage(path):
        own = tree[GROUP].to_dataset()
        if own.attrs["format"] > FORMAT:
            raise InputError(
                f"{path} was saved by jaxbayes {own.attrs['version']}. Upgrade to open it."
            )
        if own.attrs["format"] >= FIRST_SEALED_FORMAT and not sealed:
            raise netcdf.damaged(path, "it lacks its checksum, as when another program changes it")
        header, own = migrate(json.loads(own.attrs["header"]), own, tree)
        table = pd.read_parquet(io.BytesIO(own["data"].values.tobytes())) if "data" in own else None
        diagnostics = pd.DataFrame({name: own[name] for name in ("variable", "entry", *FIGURES)})
        if not diagnostics.variable.isin(header["variables"]).all():
            raise netcdf.damaged(path, "its diagnostics are of unknown variables")
    posterior = Posterior(
        idata=tree.drop_nodes(GROUP),
        variables=converter().structure(header["variables"], dict[str, Variable]),
        diagnostics=diagnostics.set_index(["variable", "entry"]),
        timing=Timing(**header["timing"]),
        run=RunInfo(**header["run"]),
        notes=tuple(header["notes"]),
    )
    return posterior, Origin(header["model"], header["facts"], header["fingerprint"], table)


def _is_array(kind: object) -> bool:
    return (get_origin(kind) or kind) in (np.ndarray, NDArray)
