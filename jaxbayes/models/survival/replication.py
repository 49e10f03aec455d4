"""Events simulated among the patients who were at risk, for the predictive checks."""

import numpy as np
import pandas as pd

from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.survival.data import exposure, read_follow_up
from jaxbayes.models.survival.prediction import Parameters, mean_survival, over_hazards
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

MOST_CELLS, MOST_PERIODS = 50_000, 6
THIRDS = "low", "middle", "high"


def replicate(
    model: SurvivalSpec, table: pd.DataFrame, fitted: Parameters, few: Parameters | None, seed: int
) -> Replicated:
    """Count events by period, and by third of `fitted` risk early and late.

    Each of a `few` draws gives a replicate. Without them, draws of the prior do. Hazards that are
    not proportional show as a surplus in one corner and a lack in another.
    """
    rng, follow_up = np.random.default_rng(seed), read_follow_up(model, table)
    survived, event = exposure(model, follow_up)
    chosen = evenly_spaced(survived.shape[1], MOST_CELLS // len(survived))
    patients = table[follow_up.kept].iloc[chosen]
    survived, event = survived.T[chosen], event.T[chosen]
    if few is None:
        hazard = _prior_hazards(model, table, chosen, rng)
    else:
        hazard = over_hazards(lambda *parts: parts[2], few, patients).transpose(2, 0, 1)
    simulated = rng.exponential(size=hazard.shape) < hazard * (survived + event)
    events, intervals = np.concatenate([event[None], simulated]), event.shape[1]

    figures = {}
    for own in np.array_split(np.arange(intervals), min(intervals, MOST_PERIODS)):
        span = f"{own[0] + 1} to {own[-1] + 1}" if len(own) > 1 else own[0] + 1
        figures[f"Events in interval {span}"] = events[..., own].sum((1, 2))
    risk, through = mean_survival(fitted, patients)[0], event.sum(0).cumsum()
    third = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3]), risk)
    early = through - event.sum(0) / 2 < through[-1] / 2
    for at in np.unique(third) if np.ptp(risk) else ():
        by_interval = events[:, third == at].sum(1)
        for name, period in (("Early", early), ("Late", ~early)):
            figures[f"{name} events at {THIRDS[at]} risk"] = by_interval[:, period].sum(1)
    return observed_first(figures)


def _prior_hazards(
    model: SurvivalSpec, table: pd.DataFrame, chosen: Positions, rng: np.random.Generator
) -> Values:
    data = model.numpyro_data(table)
    sd, (shape, rate), inclusion = data.priors
    design, adjust_mean, adjust_sd, _ = data.adjustment
    size, once = (REPLICATES, len(data.features)), (REPLICATES, 1)
    chance = rng.beta(inclusion[0], inclusion[1], once) if len(inclusion) == 2 else inclusion
    standard = (rng.random(size) < chance) * rng.laplace(size=size)
    coef = standard / rng.gamma(shape, 1 / rate, once).clip(1e-30)
    adjust = rng.normal(adjust_mean, adjust_sd, (REPLICATES, len(design)))
    risk = coef @ data.features[:, chosen] + adjust @ design[:, chosen]
    baseline = rng.normal(0, sd, (REPLICATES, 1, len(data.survived)))
    baseline = np.sort(baseline) if model.ordered_baseline else baseline
    return np.asarray(np.exp(np.minimum(risk[..., None] + baseline, 100)))
