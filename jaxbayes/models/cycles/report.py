"""The words, tables and plots of a report on cycles."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data.formulas.priors import slopes_in_words
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.intervals import ESTIMATE, describe
from jaxbayes.results.numbers import chances, worded

if TYPE_CHECKING:
    from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit

PERCENT = {"percent": "mean", "percent_low": "hdi_low", "percent_high": "hdi_high"}
MEANINGS = {"mean": ("longer", "shorter"), "regularity": ("more regular", "less regular")}
# From this `penalty_sd` up, the penalty does nothing.
UNPENALISED = 1000
SKIPS = (
    "A recorded length was taken to span from 1 to {} true cycles, since periods may go unlogged."
)


def exhibits(fit: "CycleFit") -> list[Table | Plot]:
    """List what both models show. Results by person and by cycle are only written as files."""
    shown: list[Table | Plot] = [
        Table("cycles", fit.cycles),
        Table("subjects", fit.subjects),
        Plot(
            "subjects",
            fit.plot_subjects,
            "Length and regularity",
            "Each point is a person, with skips allowed for. Lower means more regular.",
        ),
    ]
    if fit.data is None:
        return shown
    return [
        *shown,
        Plot(
            "lengths",
            fit.plot_lengths,
            "Recorded lengths",
            "Each length is coloured by the likeliest number of periods that went unlogged in it.",
        ),
        Plot("history", fit.plot_history, personal=True),
    ]


def coefficient_exhibits(fit: "SkipTrackFit") -> list[Table | Plot]:
    """List the tables of SkipTrack's population."""

    def changes(table: pd.DataFrame) -> pd.DataFrame:
        slopes = _slopes(table).rename(index={"mean": "length"}, level=0)
        return worded(slopes, "Change, %").assign(
            **{"Chance of a rise": chances(slopes.p_positive)}
        )

    def skips() -> pd.DataFrame:
        table = describe(fit.draws("skip_prob"), 0.95)
        return table.rename_axis("skips")

    has_slopes = len(fit.coefficients()) > 2
    return [
        Table(
            "coefficients",
            fit.coefficients,
            "What goes with length and regularity",
            "The change for one more unit of the term, or for a level against its reference, with "
            "the other terms held fixed. Regularity is the precision of log length.",
            changes if has_slopes else None,
        ),
        Table(
            "skips",
            skips,
            "How often periods go unlogged",
            "The share of recorded lengths that hide each number of periods.",
            lambda table: worded(100 * table, "Per cent"),
        ),
    ]


def findings(fit: "CycleFit") -> list[str]:
    """State the main results."""
    p_skip, subjects = fit.idata["cycles"]["p_skip"].to_numpy(), fit.subjects()
    low, middle, high = subjects.length.quantile([0.05, 0.5, 0.95])
    skips = describe(fit.draws("total_skips")[:, None], 0.95)[ESTIMATE].iloc[0]
    total = "{:,.0f} ({:,.0f} to {:,.0f})".format(*skips)
    return [
        f"About {total} periods went unlogged. {(p_skip > 0.5).sum():,} of the "
        f"{np.isfinite(p_skip).sum():,} recorded lengths probably hide one or more; for "
        f"{(abs(p_skip - 0.5) < 0.4).sum():,} the chance lies between 10% and 90%.",
        f"The middle person's typical cycle lasts {middle:.1f} days and varies by "
        f"{subjects.variability.median():.1f}. For nine people in ten it lasts {low:.1f} to "
        f"{high:.1f}.",
    ]


def coefficient_findings(fit: "SkipTrackFit") -> list[str]:
    """Name the covariates whose effects are clear."""
    slopes = _slopes(fit.coefficients())
    return [
        f"Terms whose whole 95% interval points to {word} cycles: {', '.join(terms)}."
        for part, words in MEANINGS.items()
        for word, clear in zip(words, (slopes.hdi_low > 0, slopes.hdi_high < 0), strict=True)
        if (terms := [term for own, term in slopes.index[clear] if own == part])
    ]


def skiptrack_methods(fit: "SkipTrackFit") -> str:
    """Describe SkipTrack and its priors."""
    model = fit.model
    normal = "normal with mean {:.3g} and sd {:g}".format
    weights = ", ".join(f"{weight:g}" for weight in model.kernel_priors.skip_prob)
    return (
        f"Cycle lengths were modelled by SkipTrack, after Duttweiler's R package skipTrack. "
        f"{SKIPS.format(model.counts)} Log true lengths were normal, with a mean ({model.mean}) "
        f"plus a normal effect for each person, and a gamma precision for each person whose log "
        f"mean was linear ({model.regularity}). At the covariates' means, the prior was "
        f"{normal(*model.mean_prior)} for the first predictor and "
        f"{normal(*model.regularity_prior)} for the second. Slopes had "
        f"{slopes_in_words(model.slope_sd, fit.former_priors)}. The sd between people was half-normal "
        f"with scale {model.subject_sd_scale:g}, and the log of the gamma's rate "
        f"{normal(*model.log_phi_prior)}. The probabilities of the numbers of cycles were "
        f"Dirichlet({weights}), with the first above {model.least_unskipped:g}."
    )


def poisson_methods(fit: "PoissonFit") -> str:
    """Describe the Poisson model and its priors."""
    kappa, g, a, b = fit.hyperparameters.values()
    source = "given" if fit.model.hyperparameters else "estimated by maximum marginal likelihood"
    if not fit.model.hyperparameters and fit.model.penalty_sd < UNPENALISED:
        source += (
            f", with a normal penalty of sd {fit.model.penalty_sd:g} on the logs of the first, "
            f"third and fourth"
        )
    return (
        f"Cycle lengths were modelled after Li et al. (2022). {SKIPS.format(fit.model.counts)} "
        f"True lengths were Poisson with a Gamma({kappa:.4g}, {g:.4g}) rate for each person, and "
        f"the number of skips was truncated geometric with a Beta({a:.3g}, {b:.3g}) propensity for "
        f"each person. These four figures were {source}, and intervals take them as known."
    )


def _slopes(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*PERCENT, "p_positive"]].dropna().rename(columns=PERCENT)
