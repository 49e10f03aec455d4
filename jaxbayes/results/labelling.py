"""From a run's flat arrays to ArviZ's groups."""

from collections.abc import Mapping

import xarray as xr

from jaxbayes.run.job import Job, Outcome, RunInfo
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.contract import DIVERGING


def expanded(job: Job, outcome: Outcome) -> Draws:
    """Give each variable its own axes. The outcome lets go of it, to lower the peak of memory."""
    return {
        name: variable.expand(outcome.draws.pop(name), job.coords)
        for name, variable in job.variables.items()
        if name in outcome.draws
    }


def groups(job: Job, outcome: Outcome, draws: Draws) -> dict[str, xr.Dataset]:
    """Label the reported draws, and any divergences and running means."""

    def dataset(arrays: Draws, leading: Mapping[str, range]) -> xr.Dataset:
        dims = {name: job.variables[name].dims for name in arrays}
        labelled = {name: ((*leading, *dims[name]), arrays[name]) for name in arrays}
        used = {dim: list(job.coords[dim]) for name in arrays for dim in dims[name]}
        return xr.Dataset(labelled, {**leading, **used}, {"inference_library": "jaxbayes"})

    sample = {"chain": range(outcome.info.chains), "draw": range(outcome.info.draws)}
    found = {"posterior": dataset(draws, sample)}
    if DIVERGING in outcome.draws:
        flags = ("chain", "draw"), outcome.draws[DIVERGING][..., 0]
        found["sample_stats"] = xr.Dataset({DIVERGING: flags}, sample)
    if outcome.averages:
        found["posterior_means"] = dataset(outcome.averages, {})
    return found


def run_notes(run: RunInfo) -> list[str]:
    """Say how a run left its usual course."""
    notes = []
    if run.halvings:
        notes.append(
            f"Trajectories diverged, so sampling started again, with 1/{2**run.halvings} of the "
            f"step that warm-up had found."
        )
    if run.drifted:
        notes.append(
            f"The chains were still approaching the posterior after warm-up, so the draws of their "
            f"next {run.drifted:,} sweeps were dropped too."
        )
    return notes
