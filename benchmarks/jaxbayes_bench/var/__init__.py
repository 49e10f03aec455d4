"""Workloads of the hierarchical VAR."""

from functools import partial

import numpy as np
import pandas as pd

from jaxbayes.models.var import HierarchicalVAR
from jaxbayes_bench.numpyro_peer import NumPyroSampler
from jaxbayes_bench.outputs import TABLE, Outputs
from jaxbayes_bench.workload import Size, Workload

MONITORED = "coef", "coef_sd", "noise_cov", "mean", "mean_cov", "initial_cov"
DRAWS = 10_000


def diaries(
    means: bool, missing: float, size: Size, seed: int
) -> tuple[HierarchicalVAR, pd.DataFrame]:
    """Simulate diaries for the source study's model, or for ours with person means."""
    model = HierarchicalVAR(subject_means=means, standardize=means)
    return model, model.simulate(*size, missing=missing, seed=seed).table


def unequal(size: Size, seed: int) -> tuple[HierarchicalVAR, pd.DataFrame]:
    """Simulate diaries of very unequal lengths, with 15% gaps, under two lags."""
    (people, days, series), model = size, HierarchicalVAR(lags=2)
    lengths = 3 + np.random.default_rng(seed).geometric(1 / days, people)
    return model, model.simulate(people, lengths.tolist(), series, missing=0.15, seed=seed).table


AXES, STUDY_SIZES = ("people", "days", "series"), ((25, 26, 3), (15, 90, 6))
NUTS = (NumPyroSampler(MONITORED, warmup=300, warmup_depth=6, most_draws=2500).peer(),)
OUTPUTS: Outputs = {"effects": (), "subject_effects": (), "subjects": ()}
OUTPUTS |= {"network": ("contemporaneous",), "predict": (TABLE, 5)}

_workload = partial(Workload, outputs=OUTPUTS)
WORKLOADS = (
    _workload("var", AXES, STUDY_SIZES, partial(diaries, False, 0), NUTS, DRAWS),
    _workload("var-means", AXES, STUDY_SIZES, partial(diaries, True, 0), NUTS, DRAWS),
    _workload("var-gaps", AXES, ((200, 100, 20),), partial(diaries, True, 0.3)),
)
UNTUNED = (_workload("unequal", AXES, ((12, 40, 3), (200, 60, 6)), unequal, NUTS),)
