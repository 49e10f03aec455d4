"""Workloads of the graph models."""

from functools import partial

import numpy as np
import pandas as pd

from jaxbayes.models.base.fit import Fit
from jaxbayes.models.graph import CopulaGraph, GaussianGraph
from jaxbayes_bench.effective import smaller_ess
from jaxbayes_bench.graph import bdgraph
from jaxbayes_bench.outputs import TABLE, Outputs
from jaxbayes_bench.workload import Size, Workload

# The items of the source study's survey, by their number of levels; 0 is continuous.
STUDY_ITEMS = {0: 5, 5: 19, 2: 81}
STUDY_T = 1e-4


def survey(size: Size, seed: int) -> tuple[CopulaGraph, pd.DataFrame]:
    """Simulate the study's mix of items in 7 schools, with 1 item in 35 asked in 3 schools only."""
    rows, items = size
    mix = np.repeat(list(STUDY_ITEMS), list(STUDY_ITEMS.values()))
    levels = np.random.default_rng(seed).permutation(mix[np.arange(items) * len(mix) // items])
    model = CopulaGraph(cluster="school", t=STUDY_T)
    table = model.simulate(rows, items, levels=levels.tolist(), clusters=7, seed=seed).table
    table.loc[table.school > 3, table.columns[35::35]] = np.nan
    return model, table


def measurements(size: Size, seed: int) -> tuple[GaussianGraph, pd.DataFrame]:
    """Simulate complete normal columns."""
    rows, items = size
    model = GaussianGraph()
    return model, model.simulate(rows, items, seed=seed).table


def clinics(size: Size, seed: int) -> tuple[CopulaGraph, pd.DataFrame]:
    """Simulate mostly continuous items, with 10% gaps, in clusters of about twenty."""
    model, levels = CopulaGraph(cluster="clinic"), [2, 0, 0, 7, 0]
    simulated = model.simulate(*size, levels=levels, clusters=size[0] // 20, missing=0.1, seed=seed)
    return model, simulated.table


def panel(size: Size, seed: int) -> tuple[GaussianGraph, pd.DataFrame]:
    """Simulate normal columns with 2% gaps."""
    return GaussianGraph(), GaussianGraph().simulate(*size, missing=0.02, seed=seed).table


def slow_edges(fit: Fit) -> float:
    """Take the 5th percentile of the edges' ESS."""
    return float(smaller_ess(fit.diagnostics.loc["partial_corr"]).quantile(0.05))


AXES, SIZES = ("rows", "items"), ((500, 20), (2080, 105))
OUTPUTS: Outputs = {"edges": (), "centrality": (), "communities": (), "regress": ("q1",)}
OUTPUTS |= {"impute": (), "predict": (TABLE, "q1"), "risk_profile": (TABLE, "q2")}
CLUSTERED = OUTPUTS | {"cluster_effects": (), "compare_clusters": (1, 2)}

_timed = partial(Workload, effective_draws=slow_edges, shares_posterior=False)
WORKLOADS = (
    _timed("copula", AXES, SIZES, survey, (bdgraph.peer("gcgm"),), outputs=CLUSTERED),
    _timed("gaussian", AXES, SIZES, measurements, (bdgraph.peer("ggm"),), outputs=OUTPUTS),
)
_untuned = partial(Workload, effective_draws=slow_edges, asking=("--item", "q1"))
UNTUNED = (
    _untuned("clinics", AXES, ((300, 8), (3000, 20)), clinics, outputs=CLUSTERED),
    _untuned("panel", AXES, ((150, 10), (12_000, 60)), panel, outputs=OUTPUTS),
)
