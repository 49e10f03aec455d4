"""Workloads of the hierarchical VAR."""

from functools import partial

import pandas as pd

from jaxbayes.models.var import HierarchicalVAR
from jaxbayes_bench.measure import slowest_quantity
from jaxbayes_bench.numpyro_peer import numpyro_peer
from jaxbayes_bench.workload import Size, Workload

MONITORED = "coef", "coef_sd", "noise_cov", "mean", "mean_cov", "initial_cov"
DRAWS = 10_000


def diaries(
    means: bool, missing: float, size: Size, seed: int
) -> tuple[HierarchicalVAR, pd.DataFrame]:
    """Simulate diaries for the source study's model, or for ours with person means."""
    model = HierarchicalVAR(subject_means=means, standardize=means)
    return model, model.simulate(*size, missing=missing, seed=seed).table


AXES, STUDY_SIZES = ("people", "days", "series"), ((25, 26, 3), (15, 90, 6))
NUTS = (numpyro_peer(MONITORED, dense_mass=False, most_draws=4000),)
WORKLOADS = (
    Workload("var", AXES, STUDY_SIZES, partial(diaries, False, 0), slowest_quantity, NUTS, DRAWS),
    Workload(
        "var-means", AXES, STUDY_SIZES, partial(diaries, True, 0), slowest_quantity, NUTS, DRAWS
    ),
    Workload("var-gaps", AXES, ((200, 100, 20),), partial(diaries, True, 0.3), slowest_quantity),
)
