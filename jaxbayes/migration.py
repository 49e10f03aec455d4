"""Bringing the fits of earlier formats up to the present one. Their draws are never touched."""

from typing import Any

import numpy as np
import xarray as xr


def migrate(header: dict[str, Any], own: xr.Dataset, tree: xr.DataTree) -> tuple[Any, xr.Dataset]:
    """Give a file's header and its own group as this release would have written them."""
    if own.attrs["format"] == 1:
        _spell_out_priors(header["model"], header["facts"], tree["posterior"])
        own = own.assign(drift=("monitored", np.zeros(own.sizes["monitored"])))
    return header, own


def _spell_out_priors(model: dict[str, Any], facts: dict[str, Any], posterior: Any) -> None:
    """Format 1 left some priors to defaults that have changed, so say what they were."""
    if model["name"] == "DiscreteSurvival" and model["inclusion"] is None:
        model["inclusion"] = [1, max(1, posterior.sizes.get("feature", 0) / 10)]
    if model["name"] == "PoissonSkipTrack":
        model["penalty_sd"] = 1000
    if "design" in facts or "designs" in facts:
        facts["former_priors"] = True
