"""The one rule that both stops a run and says whether it converged."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtri, stdtrit

from jaxbayes.run.diagnostics import KINDS, compared_groups, diagnose
from jaxbayes.run.transients import only_approaching
from jaxbayes.run.variables import Draws, Variable
from jaxbayes_kernels.shapes import Values

LEAST_ESS = 400
R_HAT_LIMIT = 1.01
# In sds, between the halves of the run.
DRIFT_LIMIT = 0.1
# The shares of converged runs that each test may fail by chance.
R_HAT_ALARMS, DRIFT_ALARMS = 0.04, 0.01
WATCHED = 48
PROBABILITY_ERROR = 0.025
# The Monte Carlo error of a rarer indicator's mean is at most about that mean.
RARE = PROBABILITY_ERROR / 2


def r_hat_limit(ess: Values, chains: int, quantities: int) -> Values:
    """Widen 1.01 to what the worst of this many converged quantities reaches by chance."""
    groups = len(np.unique(compared_groups(chains)))
    extreme = chdtri(groups - 1, R_HAT_ALARMS / (len(KINDS) * quantities)) * groups / (groups - 1)
    return np.maximum(R_HAT_LIMIT, np.sqrt(1 + extreme / np.maximum(ess, LEAST_ESS)))


def drift_limit(error: Values, chains: int, quantities: int) -> Values | float:
    """Give the drift that the worst of this many converged quantities reaches by chance."""
    if chains == 1:
        return np.inf
    return -stdtrit(chains - 1, DRIFT_ALARMS / (2 * len(KINDS) * quantities)) * error


def assess(
    figures: pd.DataFrame, chains: int, quantities: int, indicator: bool = False
) -> pd.DataFrame:
    """Apply the rule to diagnostics. A `shortfall` above 1 fails, by roughly that factor.

    `drift` is 0 unless it is past its limit.
    """
    if indicator:
        needs = [(figures.sd / PROBABILITY_ERROR) ** 2 / figures.ess_bulk]
        least_drift = 2 * PROBABILITY_ERROR / np.maximum(figures.sd, 1e-10)
    else:
        needs = [LEAST_ESS / figures.ess_bulk, LEAST_ESS / figures.ess_tail]
        needs += [
            (figures[f"r_hat_{kind}"] - 1)
            / (r_hat_limit(figures[f"ess_{kind}"], chains, quantities) - 1)
            for kind in KINDS
        ]
        least_drift = DRIFT_LIMIT
    drifts, errors = (
        np.abs([figures[f"{name}_{kind}"] for kind in KINDS]) for name in ("drift", "drift_error")
    )
    excesses = drifts / np.maximum(drift_limit(errors, chains, quantities), np.array(least_drift))
    shortfall = np.max([*needs, *excesses], 0)
    return figures[["ess_bulk", "ess_tail"]].assign(
        r_hat=np.maximum(figures.r_hat_bulk, figures.r_hat_folded),
        drift=np.where(excesses > 1, drifts, 0).max(0),
        shortfall=np.where(figures.constant, 0, np.where(np.isnan(shortfall), np.inf, shortfall)),
    )


class Judge:
    """Applies the rule to the monitored entries of a run's draws."""

    def __init__(self, variables: Mapping[str, Variable], widths: Mapping[str, int]) -> None:
        self.variables = variables
        chosen = {name: variables[name].monitored(width) for name, width in widths.items()}
        self.monitored = {name: entries for name, entries in chosen.items() if len(entries)}
        self.quantities = sum(
            len(entries)
            for name, entries in self.monitored.items()
            if not (variables[name].indicator or variables[name].gate)
        )
        self._watched = {
            name: entries[:: max(1, len(entries) // WATCHED)]
            for name, entries in self.monitored.items()
        }

    def screen(self, draws: Draws) -> pd.DataFrame:
        """Assess only the entries that did worst so far. While they fail, so does the whole."""
        return self._assess(draws, self._watched)

    def examine(self, draws: Draws) -> pd.DataFrame:
        """Assess every monitored entry."""
        table = self._assess(draws, self.monitored)
        worst = table.shortfall.nlargest(4 * WATCHED).index.to_frame(index=False)
        self._watched = {
            str(name): rows.entry.to_numpy() for name, rows in worst.groupby("variable")
        }
        return table

    def may_drop(self, draws: Draws, kept: int) -> bool:
        """Say whether what fails in these draws is only the approach to the last so many."""
        table = self.examine(draws)
        worst = table.shortfall[table.shortfall > 1].nlargest(WATCHED).index
        if worst.empty:
            return False
        failing = np.stack([draws[name][..., entry] for name, entry in worst], -1)
        return only_approaching(failing[:, :-kept], failing[:, -kept:])

    def _assess(self, draws: Draws, entries: Mapping[str, NDArray[np.intp]]) -> pd.DataFrame:
        chains = len(next(iter(draws.values())))
        tables = {
            name: assess(
                diagnose(draws[name], self._eligible(name, chosen, draws)),
                chains,
                len(self.monitored[name]) if self.variables[name].indicator else self.quantities,
                self.variables[name].indicator,
            )
            for name, chosen in entries.items()
        }
        return pd.concat(tables, names=["variable", "entry"])

    def _eligible(self, name: str, entries: NDArray[np.intp], draws: Draws) -> NDArray[np.intp]:
        variable = self.variables[name]
        if not (variable.indicator or variable.gate):
            return entries
        flags = draws[variable.gate or name]
        few = 8 * len(entries) < flags.shape[-1]
        shares = flags[..., entries].mean((0, 1)) if few else flags.mean((0, 1))[entries]
        return entries[shares > (0.5 if variable.gate else RARE)]


def passes(table: pd.DataFrame) -> bool:
    """Say whether every assessed entry meets the rule."""
    return bool((table.shortfall <= 1).all())
