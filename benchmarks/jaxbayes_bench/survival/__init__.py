"""Workloads of the model of survival."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbayes.models.survival import DiscreteSurvival
from jaxbayes.models.survival.simulation import BALANCED_CUTS
from jaxbayes_bench.jags import Arrays, Jags
from jaxbayes_bench.numpyro_peer import NumPyroSampler
from jaxbayes_bench.outputs import TABLE, Outputs
from jaxbayes_bench.survival.metropolis import METROPOLIS
from jaxbayes_bench.workload import Size, Workload

MONITORED = "baseline", "log_lik", "model_size", "penalty", "coef", "included"


def study(inclusion: float | None, size: Size, seed: int) -> tuple[DiscreteSurvival, pd.DataFrame]:
    """Simulate the source study's balanced design."""
    model = DiscreteSurvival(cuts=BALANCED_CUTS, inclusion=inclusion)
    return model, model.simulate(*size, seed=seed).table


def cohort(size: Size, seed: int) -> tuple[DiscreteSurvival, pd.DataFrame]:
    """Simulate heavy censoring, ten intervals, two covariates and four modest effects."""
    cuts = np.geomspace(0.03, 1.5, 10).round(2).tolist()
    model = DiscreteSurvival(id="patient", cuts=cuts, adjust="~ age + C(stage)")
    return model, model.simulate(*size, effects=4, size=0.5, censoring_rate=1.5, seed=seed).table


def _jags_inputs(model: DiscreteSurvival, table: pd.DataFrame) -> tuple[Arrays, Arrays]:
    data = model.numpyro_data(table)
    interval, patient = np.nonzero(data.event)
    size, patients = data.features.shape
    given = {
        "x": data.features.T,
        "survived": data.survived.T,
        "interval": interval + 1,
        "patient": patient + 1,
        "zero": np.zeros(patients),
        "one": np.ones(len(patient)),
        "size": size,
        "intervals": len(data.event),
        "rate": model.inclusion,
        "penalty_prior": model.penalty_prior,
    }
    life_table = np.log((data.event.sum(1) + 0.5) / (data.survived.sum(1) + 1))
    return given, {"baseline": life_table, "penalty": 6, "included": np.zeros(size)}


GIBBS = NumPyroSampler(MONITORED, discrete=True, warmup=100, most_draws=300).peer(contends=False)
JAGS = Jags(Path(__file__).with_name("survival.jags"), _jags_inputs, MONITORED, 30, 60).peer()
PEERS = METROPOLIS, GIBBS, JAGS
AXES = "patients", "features"
OUTPUTS: Outputs = {"features": (), "select": ("fdr",), "loo": ()}
OUTPUTS |= dict.fromkeys(("predict", "concordance", "brier"), (TABLE,))

_workload = partial(Workload, outputs=OUTPUTS)
WORKLOADS = (
    _workload("survival", AXES, ((417, 1000),), partial(study, 0.1), PEERS, 2500),
    _workload("genome", AXES, ((417, 54_675),), partial(study, None)),
)
UNTUNED = (_workload("cohort", AXES, ((150, 60), (2000, 1500)), cohort, (GIBBS,)),)
