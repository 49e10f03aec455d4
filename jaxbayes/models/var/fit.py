"""A fitted VAR, with its plots and the words of its report."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.formulas.priors import slopes_in_words
from jaxbayes.data.tables import TableLike
from jaxbayes.models.var.data import one_person
from jaxbayes.models.var.estimates import NETWORKS, VarEstimates
from jaxbayes.models.var.prediction import forecast
from jaxbayes.models.var.spec import VarSpec
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.intervals import ESTIMATE, excludes
from jaxbayes.results.numbers import estimate, rounded, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The title and the caption of each exhibit.
WORDS = {
    "temporal": (
        "What follows what",
        "An arrow means that one series predicts another's next entry, allowing for the rest; a "
        "loop, that it carries over. Only links whose 95% interval excludes zero are drawn.",
    ),
    "contemporaneous": (
        "What goes together at one time",
        "Partial correlations within an entry, beyond what earlier entries predict.",
    ),
    "between": (
        "What goes together across people",
        "Partial correlations between people's average levels.",
    ),
    "effects": ("All lagged effects", "Each column's effect on each row."),
    "spread": (
        "How much people differ",
        "Most people's own effect lies within two of these sds of the population's.",
    ),
    "figures": (
        "Lagged effects in figures",
        "The largest first. Each is the change that follows one more unit, on the modelled scale.",
    ),
    "terms": (
        "Covariates",
        "The immediate change in each series, on the modelled scale, for one more unit.",
    ),
}
SCALES = {True: "its pooled mean and sd", "subject": "each person's mean and sd"}
MOSTLY = 0.9


class VarFit(VarEstimates):
    """A fitted `HierarchicalVAR`. Effects are on the modelled scale, and intervals 95% HDIs."""

    title = "Lagged effects in diaries"
    table_names = "effects", *list(NETWORKS)[1:], "subject_effects", "subjects", "coefficients"

    def plot_network(self, kind: str = "temporal", subject: object = None) -> "Figure":
        """Draw the links whose intervals exclude zero; for one person, all large ones.

        Args:
            kind, subject: As for `network`.
        """
        from jaxbayes.models.var.plots import network

        links = self.network(kind, subject)
        return network(self.converged, links, self.series, self.model.lags, kind == "temporal")

    def plot_effects(self) -> "Figure":
        """Draw the population's effects as a heat map."""
        from jaxbayes.models.var.plots import matrix

        return matrix(self.converged, self.draws("coef"), self.series, "Effect", signed=True)

    def plot_spread(self) -> "Figure":
        """Draw how much each effect differs between people, as a heat map."""
        from jaxbayes.models.var.plots import matrix

        return matrix(self.converged, self.draws("coef_sd"), self.series, "Sd between people")

    def plot_forecast(
        self, subject: object = None, steps: int = 5, table: TableLike | None = None
    ) -> "Figure":
        """Draw a fan chart of one person's next entries.

        Args:
            subject: The person's label. By default, that of the longest diary.
            steps: How many entries to forecast.
            table: As for `predict`. By default, the fitted one.
        """
        from jaxbayes.models.var.plots import BANDS, fan_chart

        table = self.require_data("A fan chart") if table is None else self.model.read_new(table)
        label, rows = one_person(self.model, table, subject)
        history = self.history(rows, steps)
        origin = len(history.values) - 1 - steps
        past = history.entries.values[origin - history.entries.place[origin] : origin + 1]
        bands = forecast(history, self.arrays, np.array([origin]), steps, list(BANDS))[:, 0]
        return fan_chart(self.converged, past, bands, self.series, label)

    def exhibits(self) -> list[Exhibit]:
        """List the tables and plots. Results by person are only written as files."""
        kinds = [*NETWORKS][: 1 if len(self.series) == 1 else 2 + self.model.subject_means]
        shown: list[Exhibit] = [
            *(Plot(kind, partial(self.plot_network, kind), *WORDS[kind]) for kind in kinds),
            Plot("effects", self.plot_effects, *WORDS["effects"]),
            Plot("spread", self.plot_spread, *WORDS["spread"]),
            Table("effects", self.effects, *WORDS["figures"], _effects_worded),
            *(Table(kind, partial(self.network, kind)) for kind in kinds[1:]),
            Table("subject_effects", self.subject_effects),
            Table("subjects", self.subjects),
        ]
        if "covariate_coef" in self.variables:
            shown.append(Table("coefficients", self.coefficients, *WORDS["terms"], _terms_worded))
        elif self.data is not None:
            shown.append(Plot("forecast", self.plot_forecast, personal=True))
        return shown

    def findings(self) -> list[str]:
        table, unsteady = self.effects(), (self.subjects().stationary < MOSTLY).sum()
        clear = table[excludes(table)].sort_values("mean", key=abs)[::-1]
        own = clear["from"] == clear.to
        sentences = [
            f"{len(clear)} of the {len(table)} lagged effects have a 95% interval that excludes "
            f"zero, {own.sum()} of them a series' effect on itself. They predict, and need not be "
            "causes."
        ]
        if (~own).any():
            links = [
                f"{row['from']} on {row['to']} ({rounded(row['mean'], 2)})"
                for row in clear[~own].head(5).to_dict("records")
            ]
            sentences.append(f"The largest between series: {', '.join(links)}.")
        if unsteady:
            sentences.append(
                f"For {unsteady:,} people, over {1 - MOSTLY:.0%} of the draws are not "
                "stationary. Their diaries may drift, and their long forecasts are unreliable."
            )
        return sentences

    def methods(self) -> str:
        return " ".join([*_preparation(self.model), *_priors(self.model, self.former_priors)])


def _preparation(model: VarSpec) -> Iterator[str]:
    yield (
        f"The diaries were modelled by a hierarchical vector autoregression of order {model.lags}, "
        f"after Lu, Zheng, Cleveland, Burton and Madigan (2018, PLoS ONE 13: e0208082)."
    )
    if model.logged.any():
        offset = f" after adding {model.log_offset:g}" if model.log_offset else ""
        yield f"Logs were taken of {', '.join(np.array(model.names)[model.logged])}{offset}."
    if model.detrend:
        yield "Each person's linear trend was removed."
    if model.standardize:
        yield f"Each series was scaled by {SCALES[model.standardize]}."


def _priors(model: VarSpec, former: bool) -> Iterator[str]:
    priors, scaled = model.kernel_priors, model.scales_priors and not former
    yield (
        "The population's effects had a doubly adaptive elastic-net prior, with Gamma({:g}, {:g}) "
        "on each squared lasso rate and Gamma({:g}, {:g}) on each ridge precision. Each person's "
        "effects were normal about them, with half-t sds (df {:g}, scale {:g}). The precision of "
        "the noise was Wishart (df {:g}, scale {:g})."
    ).format(*priors.lasso, *priors.ridge, *priors.spread, *priors.noise)
    if model.subject_means:
        yield (
            "Each person's means were multivariate normal, and so were a run's first entries about "
            "them, with inverse Wishart covariances (df {:g}, scale {:g}). The population's means "
            "had prior sd {:g}."
        ).format(*priors.covariance, model.location_sd)
    if model.subject_means and scaled:
        yield (
            "The scale of the means' inverse Wishart was learned for each series, under a "
            "half-normal prior on its square root."
        )
    if model.covariates:
        slopes = slopes_in_words(model.location_sd, former)
        yield f"The effects of covariates ({model.covariates}) had {slopes}."
    units = "in units of each series' sd within people" if scaled else "on the modelled scale"
    if model.subject_means and scaled:
        units += ", but those of the means in units of its total sd, about its pooled mean"
    yield f"The priors were {units}."
    yield "Missing values were taken as missing at random, and drawn in the model."


def _terms_worded(table: pd.DataFrame) -> pd.DataFrame:
    return worded(table.set_index(["series", "term"]), "Effect")


def _effects_worded(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values("mean", key=abs, ascending=False).set_index(["from", "to", "lag"])
    spread = table[["spread", "spread_low", "spread_high"]].set_axis(ESTIMATE, axis=1)
    mode = [rounded(value, 2, ()) for value in table["mode"]]
    return worded(table, "Mean").assign(Mode=mode, **{"Sd between people": estimate(spread, 2)})
