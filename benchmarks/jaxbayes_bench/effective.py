"""The measure of effective draws, and whether two samplers' draws have one posterior."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxbayes.data.tables import Positions
from jaxbayes.models.base.fit import Fit
from jaxbayes.run.diagnostics import diagnose
from jaxbayes_bench.results import Moments, Result

# By site, chain × draw × entry.
type Draws = Mapping[str, np.ndarray]

AGREES, PEER_STICKS = "agrees", "peer sticks"
# Chains in different modes fall far below this, and so few draws leave Monte Carlo error unknown.
FEWEST_EFFECTIVE = 100
FALSE_ALARMS = 0.01


def smaller_ess(figures: pd.DataFrame) -> pd.Series:
    """Take the smaller of each quantity's bulk and tail ESS."""
    return figures[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)


def slowest_quantity(fit: Fit) -> float:
    """Take the least ESS among the quantities that are monitored by it."""
    return float(smaller_ess(_monitored(fit)).min())


def judged(draws: Draws) -> dict[str, Positions]:
    """Choose a peer's entries whose ESS counts: no indicators, nor coefficients mostly out."""
    entries = {name: np.arange(each.shape[-1]) for name, each in draws.items()}
    if entries.pop("included", None) is not None:
        entries["coef"] = np.flatnonzero(draws["included"].mean((0, 1)) > 0.5)
    return {name: chosen for name, chosen in entries.items() if len(chosen)}


def peer_figures(draws: Draws, compiling: float, running: float) -> Result:
    """Measure a peer's draws as we measure ours."""
    figures = pd.concat({name: diagnose(draws[name], at) for name, at in judged(draws).items()})
    ess, (chains, length) = float(smaller_ess(figures).min()), next(iter(draws.values())).shape[:2]
    return {
        "run": {"chains": chains, "draws": length},
        "seconds": {"compile": compiling, "running": running},
        "ess": ess,
        "ess_per_second": ess / running,
        "moments": _moments(draws, figures),
    }


def fit_moments(fit: Fit) -> Moments:
    """Describe a fit's monitored quantities, in the order in which a kernel records them."""
    figures, shape = _monitored(fit), (fit.run.chains, fit.run.draws, -1)
    draws = {
        name: fit.draws(name).reshape(shape)[..., fit.variables[name].positions(fit.coords)]
        for name in figures.index.unique(0)
    }
    return _moments(draws, figures)


def agreement(ours: Result, peer: Result) -> Result:
    """Compare means and spreads by their Monte Carlo errors, allowing for how many there are."""
    our, their = pd.DataFrame(ours["moments"]).T.align(pd.DataFrame(peer["moments"]).T, "inner")
    # A short run may never see a rare count, and then its own sd is no guide to its error.
    error = np.maximum(our.sd, their.sd) * np.sqrt(1 / our.ess + 1 / their.ess)
    z = abs(our["mean"] - their["mean"]) / np.maximum(error, 1e-12)
    largest, limit = float(z.max()), float(-ndtri(FALSE_ALARMS / (2 * len(z))))
    verdict = AGREES if largest <= limit else "disagrees"
    for result, words in ((peer, PEER_STICKS), (ours, "ours sticks")):
        if not result["ess"] >= FEWEST_EFFECTIVE:
            verdict = words
    return {"agreement": verdict, "largest_z": largest, "z_limit": limit, "furthest": z.idxmax()}


def _monitored(fit: Fit) -> pd.DataFrame:
    indicators = [name for name, variable in fit.variables.items() if variable.indicator]
    return fit.diagnostics.drop(indicators, errors="ignore")


def _moments(draws: Draws, figures: pd.DataFrame) -> Moments:
    moments: Moments = {}
    for name in figures.index.unique(0):
        own = figures.loc[name]
        values = draws[name][..., own.index.to_numpy()]
        offsets = values - values.mean((0, 1), dtype=float).astype(np.float32)
        # The second term averages to zero, and carries the error of the mean into a skewed spread.
        distances = abs(offsets) - np.sign(offsets).mean((0, 1)) * offsets
        spread_ess = diagnose(distances, np.arange(len(own))).ess_bulk
        for kind, each, ess in (("mean", values, own.ess_bulk), ("spread", distances, spread_ess)):
            # Ranks overstate what antithetic draws tell about the mean of a skewed quantity.
            ess = np.minimum(ess.to_numpy(), each[..., 0].size)
            columns = own.index, each.mean((0, 1), dtype=float), each.std((0, 1), dtype=float), ess
            for entry, mean, sd, effective in zip(*columns, strict=True):
                moments[f"{kind} of {name}[{entry}]"] = {"mean": mean, "sd": sd, "ess": effective}
    return moments
