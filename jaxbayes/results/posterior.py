"""Labelled draws, with the verdict on them and their summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbayes.errors import require_known
from jaxbayes.results.intervals import describe
from jaxbayes.results.numbers import rounded
from jaxbayes.run import verdict as rule
from jaxbayes.run.diagnostics import diagnose
from jaxbayes.run.job import RunInfo, Timing
from jaxbayes.run.variables import Coords, Draws, Variable
from jaxbayes_kernels.contract import DIVERGING

PERSON_AXES = {"subject", "watched_subject"}
ADVICE = {
    "draws": "Fit again without `draws` to run until it converges, or extend this fit.",
    "max_draws": "Raise `max_draws`, and check the notes on the data for a cause.",
    "interrupted": "The run was interrupted; fit again and let it finish.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Posterior:
    """The part of a fit that needs no model.

    Attributes:
        idata: The draws, in ArviZ's schema.
        diagnostics: ESS and R-hat of each monitored entry, by variable and position.
        run: The settings that the run resolved, its seed among them.
        notes: What was done to the data, in sentences.
    """

    idata: xr.DataTree
    variables: Mapping[str, Variable]
    diagnostics: pd.DataFrame
    timing: Timing
    run: RunInfo
    notes: Sequence[str]
    _summaries: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    def objections(self) -> list[str]:
        """Give reasons not to trust the draws that a longer run would not remove."""
        if "sample_stats" not in self.idata:
            return []
        flags = self.idata["sample_stats"][DIVERGING].to_numpy()
        if not flags.any():
            return []
        shortened = ", even with a shorter step" if self.run.halvings else ""
        return [
            f"{flags.sum():,} of {flags.size:,} draws came from trajectories that diverged"
            f"{shortened}, so the chains may miss a narrow part of the posterior. Tighter priors, "
            f"or a non-centred form of a hierarchical model, usually mend that."
        ]

    @cached_property
    def converged(self) -> bool:
        """Whether every monitored quantity has enough effective draws, and the chains agree."""
        return rule.passes(self.diagnostics) and not self.objections()

    @cached_property
    def verdict(self) -> str:
        """Say whether the chains converged and, if not, why and what to do."""
        table = self.diagnostics
        ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
        if objections := self.objections():
            return f"Not converged: {' '.join(objections)} Do not rely on these results."
        flags = table.index.isin(
            [name for name, each in self.variables.items() if each.indicator], 0
        )
        if self.converged:
            error = f" Probabilities have a Monte Carlo error under {rule.PROBABILITY_ERROR}."
            return (
                f"Converged: all {(~flags).sum():,} monitored quantities have at least "
                f"{max(ess[~flags].min(), rule.LEAST_ESS):,.0f} effective draws, and the chains "
                f"agree.{error if flags.any() else ''}"
            )
        worst = table.shortfall.argmax()
        (name, entry), figures = table.index[worst], table.iloc[worst]
        if figures.drift:
            lack = f"a drift of {figures.drift:.2f} sd between the halves of the run"
        elif flags[worst]:
            error = rounded(
                rule.PROBABILITY_ERROR * figures.shortfall**0.5, 3, [rule.PROBABILITY_ERROR]
            )
            lack = f"a Monte Carlo error of {error} (at most {rule.PROBABILITY_ERROR} is needed)"
        else:
            lack = f"{np.floor(ess.iloc[worst]):.0f} effective draws ({rule.LEAST_ESS} are needed)"
        reason = (
            f"{self.run.draws} draws of each chain are too few to judge"
            if np.isnan(ess.iloc[worst])
            else f"{(table.shortfall > 1).sum():,} of {len(table):,} monitored quantities fall "
            f"short. The worst is {self.entry_name(name, entry)}, "
            f"with {lack} and R-hat {rounded(figures.r_hat, 3, [rule.R_HAT_LIMIT])}"
        )
        return f"Not converged: {reason}. Do not rely on these results. {ADVICE[self.run.stop]}"

    @cached_property
    def coords(self) -> Coords:
        """The labels along each axis of the posterior."""
        return {str(dim): index.tolist() for dim, index in self.idata["posterior"].indexes.items()}

    def draws(self, name: str) -> np.ndarray:
        """Return a variable's draws with the chains pooled along the first axis."""
        values = self._arrays[require_known(name, self._arrays, "variable")]
        return values.reshape(-1, *values.shape[2:])

    def spread_draws(self, count: int) -> NDArray[np.intp]:
        """Choose at most `count` of the pooled draws, as far apart as they can be."""
        total = self.run.chains * self.run.draws
        count = min(count, total)
        return ((np.arange(count) + 0.5) * total / count).astype(np.intp)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the headline variables: mean, sd, HDI, ESS, R-hat, and whether each converged.

        A symmetric matrix is listed once. `attrs` holds the verdict and the notes on the data.

        Args:
            prob: The share of the posterior within each interval.
        """
        if prob not in self._summaries:
            names = [name for name in self.idata["posterior"] if self.variables[name].headline]
            self._summaries[prob] = pd.concat([self._summarise(name, prob) for name in names])
        table = self._summaries[prob].copy()
        table.attrs = {"verdict": self.verdict, "notes": list(self.notes)}
        return table

    def entry_name(self, name: str, entry: int) -> str:
        """Name one entry of a variable, but not the person whom it describes."""
        if PERSON_AXES.intersection(self.variables[name].dims):
            return f"{name} of one person"
        return str(self.variables[name].labels(name, self.coords)[entry])

    @cached_property
    def _arrays(self) -> Draws:
        posterior = self.idata["posterior"].dataset
        return {str(name): each.to_numpy() for name, each in posterior.data_vars.items()}

    def _listed(self, name: str) -> NDArray[np.intp]:
        """Choose the entries of a variable that the summary lists."""
        return np.arange(len(self.variables[name].positions(self.coords)))

    def _summarise(self, name: str, prob: float) -> pd.DataFrame:
        variable, entries = self.variables[name], self._listed(name)
        positions = variable.positions(self.coords)[entries]
        pooled = self.draws(name).reshape(self.run.chains * self.run.draws, -1)
        judged = self.diagnostics[self.diagnostics.index.isin([name], 0)].droplevel(0)
        checks = judged
        if not np.array_equal(judged.index, entries):
            figures = diagnose(pooled.reshape(self.run.chains, self.run.draws, -1), positions)
            checks = rule.assess(
                figures, self.run.chains, len(self.diagnostics), variable.indicator
            )
        table = describe(pooled, prob, positions)
        for figure in ("ess_bulk", "ess_tail", "r_hat"):
            table[figure] = checks[figure].to_numpy()
        shortfall = (
            judged.shortfall.reindex(entries, fill_value=0) if variable.gate else checks.shortfall
        )
        table["converged"] = shortfall.to_numpy() <= 1
        return table.set_axis(
            pd.Index(variable.labels(name, self.coords)[entries], name="quantity")
        )
