"""Events simulated among the patients who were at risk, for the predictive checks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.tables import Values
from jaxbayes.models.survival.data import exposure, read_follow_up
from jaxbayes.models.survival.prediction import mean_survival, over_hazards
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    from jaxbayes.models.survival.fit import SurvivalFit

MOST_CELLS, MOST_PERIODS = 50_000, 6
THIRDS = "low", "middle", "high"


def replicate(fit: "SurvivalFit", table: pd.DataFrame, prior: bool, seed: int) -> Replicated:
    """Count events by period, and by third of fitted risk early and late.

    Hazards that are not proportional show as a surplus in one corner and a lack in another.
    """
    rng, follow_up = np.random.default_rng(seed), read_follow_up(fit.model, table)
    survived, struck = exposure(fit.model, follow_up)
    chosen = evenly_spaced(survived.shape[1], MOST_CELLS // len(survived))
    patients, survived, struck = (
        table[follow_up.kept].iloc[chosen],
        survived.T[chosen],
        struck.T[chosen],
    )
    if prior:
        hazard = _prior_hazards(fit, table, chosen, rng)
    else:
        hazard = over_hazards(lambda *parts: parts[2], fit, patients, REPLICATES).transpose(2, 0, 1)
    events = np.concatenate(
        [struck[None], rng.exponential(size=hazard.shape) < hazard * (survived + struck)]
    )

    figures = {
        f"Events in interval {own[0] + 1}{f' to {own[-1] + 1}' * (len(own) > 1)}": events[
            ..., own
        ].sum((1, 2))
        for own in np.array_split(np.arange(struck.shape[1]), min(struck.shape[1], MOST_PERIODS))
    }
    risk, through = mean_survival(fit, patients)[0], struck.sum(0).cumsum()
    third = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3]), risk)
    early = through - struck.sum(0) / 2 < through[-1] / 2
    for at in np.unique(third) if np.ptp(risk) else ():
        for name, period in (("Early", early), ("Late", ~early)):
            figures[f"{name} events at {THIRDS[at]} risk"] = events[:, third == at][
                ..., period
            ].sum((1, 2))
    return observed_first(figures)


def _prior_hazards(
    fit: "SurvivalFit", table: pd.DataFrame, chosen: np.ndarray, rng: np.random.Generator
) -> Values:
    data = fit.model.numpyro_data(table)
    (sd, (shape, rate), inclusion), adjustment = data.priors, data.adjustment
    size = REPLICATES, len(data.features)
    chance = (
        rng.beta(inclusion[0], inclusion[1], (REPLICATES, 1)) if len(inclusion) == 2 else inclusion
    )
    coef = (
        (rng.random(size) < chance)
        * rng.laplace(size=size)
        / rng.gamma(shape, 1 / rate, (REPLICATES, 1)).clip(1e-30)
    )
    adjust = rng.normal(
        adjustment.prior_mean, adjustment.prior_sd, (REPLICATES, len(adjustment.design))
    )
    risk = coef @ data.features[:, chosen] + adjust @ adjustment.design[:, chosen]
    baseline = rng.normal(0, sd, (REPLICATES, 1, len(data.struck)))
    baseline = np.sort(baseline) if fit.model.ordered_baseline else baseline
    return np.asarray(np.exp(np.minimum(risk[..., None] + baseline, 100)))
