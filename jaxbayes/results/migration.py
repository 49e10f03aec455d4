"""Bringing the fits of earlier formats up to the present one. Their draws are never touched."""

import re
from typing import Any

import numpy as np
import xarray as xr

type Json = dict[str, Any]

# The arguments that hold formulas, with how the names of their priors and axes begin.
FORMULAS = {"formula": "", "covariates": ""} | {
    name: f"{name}_" for name in ("association", "adjust", "mean", "regularity")
}
# Formats 1 and 2 quoted rows in these notes.
QUOTING_NOTES = {
    r"^Lengths of .*? days \(rows? .*?\)": "Some lengths",
    r"^The labels .* differ only in case": "Some labels differ only in case",
    r"(?<=were read as real): .*(?=\. If they are codes)": "",
}


def migrate(header: Json, own: xr.Dataset, tree: xr.DataTree) -> tuple[Json, xr.Dataset]:
    """Give a file's header and its own group as this release would have written them."""
    if own.attrs["format"] == 1:
        _spell_out_priors(header["model"], header["facts"], tree.children["posterior"])
        own = own.assign(drift=("monitored", np.zeros(own.sizes["monitored"])))
    if own.attrs["format"] < 3:
        _respell_formulas(header, tree)
        for quoting, plain in QUOTING_NOTES.items():
            header["notes"] = [re.sub(quoting, plain, note) for note in header["notes"]]
        if header["model"]["name"] != "NumPyroModel":
            header["model"]["reading"] = {"as_stored": True}
    return header, own


def _respell_formulas(header: Json, tree: xr.DataTree) -> None:
    """Formulas are now read as in R, so write each as what it meant when it was fitted."""
    from jaxbayes.data.formulas.former import respelled

    model, facts = header["model"], header["facts"]
    designs = facts.get("designs", [facts["design"]] if "design" in facts else [])
    for name, design in zip([name for name in FORMULAS if name in model], designs, strict=False):
        today, renamed = respelled(design)
        if today["text"] != design["text"]:
            model[name] = model[name].rstrip().removesuffix(design["text"]) + today["text"]
            header["notes"].append(
                f"When this was fitted, {design['text']!r} meant what is now written "
                f"{today['text']!r}. The fit keeps that meaning."
            )
        prefix = FORMULAS[name]
        if priors := model.get(f"{prefix}priors"):
            model[f"{prefix}priors"] = {renamed(term): prior for term, prior in priors.items()}
        if (axis := f"{prefix}term") in (coords := tree["posterior"].coords):
            coords[axis] = list(map(renamed, coords[axis].values.tolist()))
        design.update(today)


def _spell_out_priors(model: Json, facts: Json, posterior: xr.DataTree) -> None:
    """Format 1 left some priors to defaults that have changed, so say what they were."""
    if model["name"] == "DiscreteSurvival" and model["inclusion"] is None:
        model["inclusion"] = [1, max(1, posterior.sizes.get("feature", 0) / 10)]
    if model["name"] == "PoissonSkipTrack":
        model["penalty_sd"] = 1000
    if "design" in facts or "designs" in facts:
        facts["former_priors"] = True
