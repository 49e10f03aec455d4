"""What a fit of a user's own model tells."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from jaxbayes.data import privacy
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.custom import binding
from jaxbayes.models.custom.data import Arguments
from jaxbayes.models.custom.prediction import UNITS, Predictor
from jaxbayes.models.custom.problem import NumPyroFacts
from jaxbayes.models.custom.sites import shown
from jaxbayes.models.custom.spec import NumPyroSpec
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.checking import REPLICATES, ModelCheck, Replicated, observed_first
from jaxbayes.results.intervals import describe
from jaxbayes.results.numbers import estimate
from jaxbayes.run import program
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.draws.keys import derive_key, standard_key
from jaxbayes_kernels.numpyro_samplers import trace_sites

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWS, FEWEST_DRAWS, MOST_VALUES = 4000, 200, 5 * 10**7
MOST_PLOTTED = 60
STATISTICS: dict[str, Callable[[Values], Values]] = {
    "mean": lambda values: values.mean(1),
    "sd": lambda values: values.std(1),
    "lowest": privacy.lowest,
    "highest": privacy.highest,
}


class NumPyroFit(Fit):
    """A fitted `NumPyroModel`."""

    title = "NumPyro model"

    model: NumPyroSpec
    facts: NumPyroFacts

    def predict(
        self, table: object, prob: float = 0.95, seed: int = 0, *, units: str | None = None
    ) -> pd.DataFrame:
        """Summarise the posterior predictive draws of each observed site, by site and position.

        Sites and further entries that the fit did not have are drawn from their prior.

        Args:
            table: The inputs, as for `fit`. Outcomes among them are ignored.
            prob: The share of the draws within each interval.
            seed: That of the draws.
            units: If a latent site has a value for each row, whether the rows are "new" ones or
                begin with the "fitted" ones.

        Example:
            fit.predict({"days": np.array([365.0])})
        """
        if units is not None:
            require_known(units, UNITS, "kind of units")
        arguments = self.model.read_new(table, self.facts.observed)
        with program.on_host(self.run.dtype):
            predictor = Predictor(self.model.function, arguments, self.facts)
            drawn = predictor.predictions(*self._draws_for(predictor, MOST_DRAWS, seed), units)
        if not drawn:
            raise InputError("The model has no observed site to predict.")
        parts = {name: _described(values, prob) for name, values in drawn.items()}
        return pd.concat(parts, names=["site", "position"])

    def replicate(self, table: Arguments, prior: bool, seed: int) -> Replicated:
        with program.on_host(self.run.dtype):
            sites = trace_sites(*binding.bind_with_masks(self.model.function, table)[:2])
            predictor = Predictor(self.model.function, table, self.facts)
            draws, keys = self._draws_for(predictor, REPLICATES, seed)
            replicates = predictor.replicates({} if prior else draws, keys)
        figures = {}
        for name, drawn in replicates.items():
            flags = shown(sites[name])
            both = np.concatenate([np.broadcast_to(sites[name]["value"], flags.shape)[None], drawn])
            for figure, statistic in STATISTICS.items() if flags.any() else ():
                figures[f"{name}: {figure}"] = statistic(both[:, flags].astype(float))
        if not figures:
            raise InputError("The model has no observed site to check.")
        return observed_first(figures)

    @cached_property
    def model_check(self) -> ModelCheck:
        try:
            return super().model_check
        # A user's distribution need not be able to simulate, and the report must not depend on it.
        except Exception as error:
            reason = error if isinstance(error, InputError) else "It cannot simulate its outcomes."
            return ModelCheck(None, f"There is no check against the data. {reason}")

    def plot_forest(self) -> "Figure":
        """Draw the first 60 entries of the summary, with their intervals."""
        from jaxbayes.report.plotting import forest

        shown = self.summary().head(MOST_PLOTTED)
        return forest(self.converged, shown, "Posterior mean and 95% interval")

    def exhibits(self) -> list[Exhibit]:
        caption = f"Up to {MOST_PLOTTED} of them, on one scale."
        return [
            Table(
                "summary", self.summary, "Estimates", "Every site that is not observed.", _worded
            ),
            Plot("forest", self.plot_forest, "Intervals", caption),
        ]

    def findings(self) -> list[str]:
        return [f"The sites are: {', '.join(map(str, self.idata['posterior']))}."]

    def methods(self) -> str:
        name = self.model.arguments()["function"]
        return f"The model and its priors are those of the NumPyro function {name}."

    def _draws_for(self, predictor: Predictor, most: int, seed: int) -> tuple[Draws, PRNGKeyArray]:
        """Choose as many draws as its inputs leave memory for, and give each a key."""
        chosen = self.spread_draws(int(np.clip(MOST_VALUES // predictor.width, FEWEST_DRAWS, most)))
        draws = {name: self.draws(name)[chosen] for name in self._arrays}
        return draws, jax.random.split(standard_key(derive_key(seed)), len(chosen))


def _worded(summary: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"Quantity": summary.index, "Estimate (95% interval)": estimate(summary)})


def _described(draws: np.ndarray, prob: float) -> pd.DataFrame:
    draws = draws.reshape(len(draws), -1)
    known = ~np.isnan(draws).any(0)
    found = describe(draws[:, known], prob).set_axis(np.flatnonzero(known))
    return found.reindex(range(len(known)))
