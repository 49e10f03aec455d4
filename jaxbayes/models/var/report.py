"""The words, tables and plots of a report on diaries."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.data.formulas.priors import slopes_in_words
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.intervals import excludes
from jaxbayes.results.numbers import estimate, rounded, worded

if TYPE_CHECKING:
    from jaxbayes.models.var.fit import VarFit

NETWORKS = {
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
}
SCALES = {True: "its pooled mean and sd", "subject": "each person's mean and sd"}
MOSTLY = 0.9


def exhibits(fit: "VarFit") -> list[Table | Plot]:
    """List the tables and plots. Results by person are only written as files."""
    kinds = [*NETWORKS][: 1 if len(fit.series) == 1 else 2 + fit.model.subject_means]
    shown: list[Table | Plot] = [
        *(Plot(kind, partial(fit.plot_network, kind), *NETWORKS[kind]) for kind in kinds),
        Plot(
            "effects", fit.plot_effects, "All lagged effects", "Each column's effect on each row."
        ),
        Plot(
            "spread",
            fit.plot_spread,
            "How much people differ",
            "Most people's own effect lies within two of these sds of the population's.",
        ),
        Table(
            "effects",
            fit.effects,
            "Lagged effects in figures",
            "The largest first. Each is the change that follows one more unit, on the modelled "
            "scale.",
            _effects_worded,
        ),
        *(Table(kind, partial(fit.network, kind)) for kind in kinds[1:]),
        Table("subject_effects", fit.subject_effects),
        Table("subjects", fit.subjects),
    ]
    if "covariate_coef" in fit.variables:
        shown.append(
            Table(
                "coefficients",
                fit.coefficients,
                "Covariates",
                "The immediate change in each series, on the modelled scale, for one more unit.",
                lambda table: worded(table.set_index(["series", "term"]), "Effect"),
            )
        )
    elif fit.data is not None:
        shown.append(Plot("forecast", fit.plot_forecast, personal=True))
    return shown


def findings(fit: "VarFit") -> list[str]:
    """State the main results."""
    table, unsteady = fit.effects(), (fit.subjects().stationary < MOSTLY).sum()
    clear = table[excludes(table)].sort_values("mean", key=abs)[::-1]
    own = clear["from"] == clear.to
    sentences = [
        f"{len(clear)} of the {len(table)} lagged effects have a 95% interval that excludes zero, "
        f"{own.sum()} of them a series' effect on itself. They predict, and need not be causes."
    ]
    if (~own).any():
        links = [
            f"{row['from']} on {row['to']} ({rounded(row['mean'], 2)})"
            for row in clear[~own].head(5).to_dict("records")
        ]
        sentences.append(f"The largest between series: {', '.join(links)}.")
    if unsteady:
        sentences.append(
            f"For {unsteady:,} people, over {1 - MOSTLY:.0%} of the draws are not stationary. "
            "Their diaries may drift, and their long forecasts are unreliable."
        )
    return sentences


def methods(fit: "VarFit") -> str:
    """Describe the model and its priors."""
    model, priors = fit.model, fit.model.kernel_priors
    logged = [name for name, flag in zip(fit.series, model.logged, strict=True) if flag]
    offset = f" after adding {model.log_offset:g}" * bool(model.log_offset)
    scaled = model.scales_priors and not fit.former_priors
    sentences = [
        f"The diaries were modelled by a hierarchical vector autoregression of order {model.lags}, "
        f"after Lu, Zheng, Cleveland, Burton and Madigan (2018, PLoS ONE 13: e0208082).",
        f"Logs were taken of {', '.join(logged)}{offset}." * bool(logged),
        "Each person's linear trend was removed." * model.detrend,
        f"Each series was scaled by {SCALES.get(model.standardize)}." * bool(model.standardize),
        "The population's effects had a doubly adaptive elastic-net prior, with Gamma({:g}, {:g}) "
        "on each squared lasso rate and Gamma({:g}, {:g}) on each ridge precision. Each person's "
        "effects were normal about them, with half-t sds (df {:g}, scale {:g}). The precision of "
        "the "
        "noise was Wishart (df {:g}, scale {:g}).".format(
            *priors.lasso, *priors.ridge, *priors.spread, *priors.noise
        ),
        (
            "Each person's means were multivariate normal, and so were a run's first entries about "
            "them, with inverse Wishart covariances (df {:g}, scale {:g}). The population's means "
            "had "
            "prior sd {:g}.".format(*priors.covariance, model.location_sd)
        )
        * model.subject_means,
        "The scale of the means' inverse Wishart was learned for each series, under a half-normal "
        "prior on its square root." * (scaled and model.subject_means),
        f"The effects of covariates ({model.covariates}) had "
        f"{slopes_in_words(model.location_sd, fit.former_priors)}." * bool(model.covariates),
        "The priors were in units of each series' sd within people"
        + ", but those of the means in units of its total sd, about its pooled mean"
        * model.subject_means
        + "."
        if scaled
        else "The priors were on the modelled scale.",
        "Missing values were taken as missing at random, and drawn in the model.",
    ]
    return " ".join(filter(None, sentences))


def _effects_worded(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values("mean", key=abs, ascending=False).set_index(["from", "to", "lag"])
    spread = table[["spread", "spread_low", "spread_high"]].set_axis(
        ["mean", "hdi_low", "hdi_high"], axis=1
    )
    mode = [rounded(value, 2, ()) for value in table["mode"]]
    return worded(table, "Mean").assign(Mode=mode, **{"Sd between people": estimate(spread, 2)})
