"""The source study's simulation: how well each rule finds ten true effects among a thousand."""

import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxbayes.data.reading import as_frame
from jaxbayes.errors import FitWarning
from jaxbayes.models.base.model import fit_many
from jaxbayes.models.survival import DiscreteSurvival, SurvivalFit
from jaxbayes.models.survival.selection import RULES
from jaxbayes.models.survival.simulation import BALANCED_CUTS
from jaxbayes.run.layout import MOST_LANES

DESIGNS = {"balanced": BALANCED_CUTS, "unbalanced": (0.25, 0.5, 0.75, 1)}


def experiment(
    rates: Sequence[float], features: Path | None, replicates: int, seed: int, max_draws: int
) -> pd.DataFrame:
    """Average each rule's figures over data sets, for each design and θ. A θ of 0 is learned."""
    given, rows = 1000 if features is None else as_frame(features), []
    for (design, cuts), rate in itertools.product(DESIGNS.items(), rates):
        model = DiscreteSurvival(cuts=cuts, inclusion=rate or None, censoring="start")
        labels = {"design": design, "θ": f"{rate:g}" if rate else "learned"}
        for seeds in itertools.batched(range(seed, seed + replicates), MOST_LANES):
            simulated = (model.simulate(features=given, seed=each) for each in seeds)
            tables, truths = zip(*simulated, strict=True)
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                fits = fit_many(model, tables, seed=seeds[0], max_draws=max_draws, progress=False)
            for (fit, truth), rule in itertools.product(zip(fits, truths, strict=True), RULES):
                figures = accuracy(fit, rule, truth.included.to_series() > 0)
                rows.append({**labels, "rule": rule, **figures, "converged": fit.converged})
    return pd.DataFrame(rows).groupby(["design", "θ", "rule"], sort=False, as_index=False).mean()


def accuracy(fit: SurvivalFit, rule: str, true: pd.Series) -> dict[str, float]:
    """Score one selection. Selecting nothing has an FDR of 0, and no PPV."""
    chosen = true.index.isin(fit.select(rule).index)
    flags = pd.Series(chosen, true.index)
    return {
        "TPR": flags[true].mean(),
        "TNR": (~flags[~true]).mean(),
        "PPV": true[chosen].mean(),
        "NPV": (~true[~chosen]).mean(),
        "FDR": (~true[chosen]).sum() / max(chosen.sum(), 1),
    }
