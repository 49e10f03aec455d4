"""What a fit of a user's own model tells."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import privacy
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.custom import binding
from jaxbayes.models.custom.prediction import UNITS, Draws, Predictor
from jaxbayes.models.custom.sites import shown
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.checking import REPLICATES, ModelCheck, Replicated, observed_first
from jaxbayes.results.intervals import describe
from jaxbayes.results.numbers import estimate
from jaxbayes.run import program
from jaxbayes_kernels.draws.keys import derive_key, standard_key
from jaxbayes_kernels.numpyro_samplers import trace_sites

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWS, FEWEST_DRAWS, MOST_VALUES = 4000, 200, 5 * 10**7
MOST_PLOTTED = 60
STATISTICS: dict[str, Any] = {
    "mean": partial(np.mean, axis=1),
    "sd": partial(np.std, axis=1),
    "lowest": privacy.lowest,
    "highest": privacy.highest,
}


class NumPyroFit(Fit):
    """A fitted `NumPyroModel`."""

    title = "NumPyro model"

    def predict(
        self, table: Any, prob: float = 0.95, seed: int = 0, *, units: str | None = None
    ) -> pd.DataFrame:
        """Summarise the posterior predictive draws of each observed site, by site and position.

        Pass the inputs as for `fit`. Outcomes among them are ignored. Sites and further entries
        that the fit did not have are drawn from their prior. If a latent site has a value for each
        row, `units` says whether the rows are "new" ones or begin with the "fitted" ones.
        """
        if units is not None:
            require_known(units, UNITS, "kind of units")
        predictions = partial(Predictor.predictions, units=units)
        arguments = self.model.read_new(table, self.facts["observed"])
        drawn = self._simulate(arguments, MOST_DRAWS, seed, predictions)
        if not drawn:
            raise InputError("The model has no observed site to predict.")
        parts = {name: _described(values, prob) for name, values in drawn.items()}
        return pd.concat(parts, names=["site", "position"])

    def replicate(self, table: Any, prior: bool, seed: int) -> Replicated:
        with program.on_host(self.run.dtype):
            sites = trace_sites(*binding.bind_with_masks(self.model.function, table)[:2])

        figures: dict[str, Any] = {}
        replicates = self._simulate(table, REPLICATES, seed, Predictor.replicates, prior)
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

    def _simulate(
        self,
        arguments: Any,
        most: int,
        seed: int,
        method: Callable[..., Draws],
        prior: bool = False,
    ) -> Draws:
        with program.on_host(self.run.dtype):
            predictor = Predictor(self.model.function, arguments, self.facts)
            width = predictor.width + sum(map(np.size, jax.tree.leaves(arguments)))
            chosen = self.spread_draws(int(np.clip(MOST_VALUES // width, FEWEST_DRAWS, most)))
            draws = {
                str(name): self.draws(str(name))[chosen]
                for name in self.idata["posterior"]
                if not prior
            }
            keys = jax.random.split(standard_key(derive_key(seed)), len(chosen))
            return method(predictor, draws, keys)

    def plot_forest(self) -> "Figure":
        """Draw the first 60 entries of the summary, with their intervals."""
        from jaxbayes.report.plotting import forest

        return forest(
            self.converged, self.summary().head(MOST_PLOTTED), "Posterior mean and 95% interval"
        )

    def exhibits(self) -> list[Table | Plot]:
        def worded(summary: pd.DataFrame) -> pd.DataFrame:
            return pd.DataFrame(
                {"Quantity": summary.index, "Estimate (95% interval)": estimate(summary)}
            )

        return [
            Table("summary", self.summary, "Estimates", "Every site that is not observed.", worded),
            Plot(
                "forest",
                self.plot_forest,
                "Intervals",
                f"Up to {MOST_PLOTTED} of them, on one scale.",
            ),
        ]

    def findings(self) -> list[str]:
        return [f"The sites are: {', '.join(map(str, self.idata['posterior']))}."]

    def methods(self) -> str:
        name = self.model.arguments()["function"]
        return f"The model and its priors are those of the NumPyro function {name}."


def _described(draws: NDArray[Any], prob: float) -> pd.DataFrame:
    draws = draws.reshape(len(draws), -1)
    known = ~np.isnan(draws).any(0)
    found = describe(draws[:, known], prob).set_axis(np.flatnonzero(known))
    return found.reindex(range(len(known)))
