"""Predictive checks: does the fitted table look like the ones that the model would produce?"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc, ndtri

KINDS = "posterior", "prior"
REPLICATES = 200
# A statistic stands out if fewer replicates than this lie on one side of it.
UNUSUAL = 0.01
# A model does not suit its data if chance would this seldom make so many statistics stand out, or
# take one so far out. The latter allows for the error of an sd that the replicates' ends imply.
SELDOM, SELDOM_SO_FAR, SD_ERROR = 0.02, 0.005, 1.15
NAMED = 3


class ModelCheck(NamedTuple):
    """Whether the model reproduces the data, which is None if that is unknown, and why in words."""

    suits: bool | None
    text: str


class Replicated(NamedTuple):
    """Some statistics of the fitted table, and replicate × statistic for simulated ones."""

    observed: pd.Series
    simulated: pd.DataFrame


def observed_first(figures: Mapping[str, ArrayLike] | Iterable[Mapping[str, float]]) -> Replicated:
    """Collect statistics by column or by row: first the fitted table's, then simulated ones."""
    found = pd.DataFrame(figures, dtype=float)
    found = found.loc[:, found.iloc[0].notna()].rename_axis(columns="statistic")
    return Replicated(found.iloc[0], found.iloc[1:])


def tabulate(found: Replicated) -> pd.DataFrame:
    """Set each statistic beside its replicates; see `Fit.check`."""
    observed, simulated = found
    low, median, high = simulated.quantile([0.025, 0.5, 0.975]).to_numpy()
    at_least, at_most = (
        side.sum() / simulated.count() for side in (simulated >= observed, simulated <= observed)
    )
    columns = {"observed": observed, "median": median, "low": low, "high": high}
    return pd.DataFrame(columns).assign(
        p_above=(1 + at_least - at_most) / 2, unusual=np.minimum(at_least, at_most) < UNUSUAL
    )


def least_usual_first(table: pd.DataFrame) -> pd.DataFrame:
    """Order a check's statistics by how far each lies from its replicates."""
    distance = (table.observed - table["median"]).abs() / (table.high - table.low)
    return table.iloc[np.argsort(-distance.fillna(0).to_numpy(), kind="stable")]


def conclude(table: pd.DataFrame) -> ModelCheck:
    """Judge the table of a posterior check as a whole."""
    unusual = least_usual_first(table[table.unusual])
    apart = unusual.observed - unusual["median"]
    reach = unusual.high.where(apart > 0, unusual.low) - unusual["median"]
    limit = SD_ERROR * ndtri(SELDOM_SO_FAR / max(len(table), 1)) / ndtri(0.025)
    far = (reach != 0) & (apart / reach > limit)
    by_chance = bdtrc(len(unusual) - 1, len(table), 2 * UNUSUAL)
    count = f"{len(unusual):,} of {len(table):,} predictive checks"
    if by_chance < SELDOM or far.any():
        return ModelCheck(
            False,
            f"The model does not suit the data in some ways: it fails {count}, most clearly "
            f"{'; '.join(unusual.index[:NAMED])}. Estimates and intervals that rest on these "
            f"features may mislead.",
        )
    if len(unusual):
        return ModelCheck(True, f"The model misses {count}, which chance could explain.")
    return ModelCheck(True, f"The model passes all {len(table):,} predictive checks.")
