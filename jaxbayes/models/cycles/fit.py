"""A fitted model of cycles, with its plots and the words and tables of its report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.formulas.priors import slopes_in_words
from jaxbayes.models.cycles.estimates import (
    PERCENT,
    CycleEstimates,
    PoissonEstimates,
    SkipTrackEstimates,
)
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.intervals import ESTIMATE, describe
from jaxbayes.results.numbers import chances, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEANINGS = {"mean": ("longer", "shorter"), "regularity": ("more regular", "less regular")}
# From this `penalty_sd` up, the penalty does nothing.
UNPENALISED = 1000
SKIPS = (
    "A recorded length was taken to span from 1 to {} true cycles, since periods may go unlogged."
)


class CycleFit(CycleEstimates):
    """What both models of cycles show. Results by person and by cycle are only written as files."""

    title = "Menstrual cycles and skipped periods"
    table_names = "cycles", "subjects", "coefficients", "skips"

    def plot_lengths(self) -> "Figure":
        """Draw a histogram of the recorded lengths, by the number of cycles that they span."""
        from jaxbayes.models.cycles import plots

        return plots.lengths(self.cycles()[self.records.kept], self.converged)

    def plot_subjects(self) -> "Figure":
        """Draw each person's variability against their typical length."""
        from jaxbayes.models.cycles import plots

        return plots.subjects(self.subjects(), self.converged)

    def plot_history(self, subject: object = None) -> "Figure":
        """Draw one person's lengths in order.

        Args:
            subject: That person's label. By default, someone with several skips.
        """
        from jaxbayes.models.cycles import plots

        records, cycles = self.records, self.cycles()
        if subject is None:
            skips = np.bincount(records.person[records.kept], cycles.p_skip[records.kept])
            person = int(np.abs(skips - 3).argmin())
        else:
            person = tables.locate(subject, records.subjects, "subject")
        rows = records.order[(records.kept & (records.person == person))[records.order]]
        label, typical = records.subjects[person], self.subjects().iloc[person]
        return plots.history(cycles.iloc[rows], label, typical, self.converged)

    def exhibits(self) -> list[Exhibit]:
        caption = "Each point is a person, with skips allowed for. Lower means more regular."
        shown: list[Exhibit] = [
            Table("cycles", self.cycles),
            Table("subjects", self.subjects),
            Plot("subjects", self.plot_subjects, "Length and regularity", caption),
        ]
        if self.data is not None:
            caption = (
                "Each length is coloured by the likeliest number of periods that went unlogged "
                "in it."
            )
            shown.append(Plot("lengths", self.plot_lengths, "Recorded lengths", caption))
            shown.append(Plot("history", self.plot_history, personal=True))
        return shown

    def findings(self) -> list[str]:
        p_skip, subjects = self.idata["cycles"]["p_skip"].to_numpy(), self.subjects()
        low, middle, high = subjects.length.quantile([0.05, 0.5, 0.95])
        skips = describe(self.draws("total_skips")[:, None], 0.95)[ESTIMATE].iloc[0]
        total = "{:,.0f} ({:,.0f} to {:,.0f})".format(*skips)
        return [
            f"About {total} periods went unlogged. {(p_skip > 0.5).sum():,} of the "
            f"{np.isfinite(p_skip).sum():,} recorded lengths probably hide one or more; for "
            f"{(abs(p_skip - 0.5) < 0.4).sum():,} the chance lies between 10% and 90%.",
            f"The middle person's typical cycle lasts {middle:.1f} days and varies by "
            f"{subjects.variability.median():.1f}. For nine people in ten it lasts {low:.1f} to "
            f"{high:.1f}.",
        ]


class SkipTrackFit(CycleFit, SkipTrackEstimates):
    """A fitted `SkipTrack`."""

    def exhibits(self) -> list[Exhibit]:
        return [
            Table(
                "coefficients",
                self.coefficients,
                "What goes with length and regularity",
                "The change for one more unit of the term, or for a level against its reference, "
                "with the other terms held fixed. Regularity is the precision of log length.",
                _changes if len(self.coefficients()) > 2 else None,
            ),
            Table(
                "skips",
                lambda: describe(self.draws("skip_prob"), 0.95).rename_axis("skips"),
                "How often periods go unlogged",
                "The share of recorded lengths that hide each number of periods.",
                lambda table: worded(100 * table, "Per cent"),
            ),
            *super().exhibits(),
        ]

    def findings(self) -> list[str]:
        slopes = _slopes(self.coefficients())
        return super().findings() + [
            f"Terms whose whole 95% interval points to {word} cycles: {', '.join(terms)}."
            for part, words in MEANINGS.items()
            for word, clear in zip(words, (slopes.hdi_low > 0, slopes.hdi_high < 0), strict=True)
            if (terms := [term for own, term in slopes.index[clear] if own == part])
        ]

    def methods(self) -> str:
        model, normal = self.model, "normal with mean {:.3g} and sd {:g}".format
        weights = ", ".join(f"{weight:g}" for weight in model.kernel_priors.skip_prob)
        return (
            f"Cycle lengths were modelled by SkipTrack, after Duttweiler's R package skipTrack. "
            f"{SKIPS.format(model.counts)} Log true lengths were normal, with a mean "
            f"({model.mean}) plus a normal effect for each person, and a gamma precision for each "
            f"person whose log mean was linear ({model.regularity}). At the covariates' means, the "
            f"prior was {normal(*model.mean_prior)} for the first predictor and "
            f"{normal(*model.regularity_prior)} for the second. Slopes had "
            f"{slopes_in_words(model.slope_sd, self.former_priors)}. The sd between people was "
            f"half-normal with scale {model.subject_sd_scale:g}, and the log of the gamma's rate "
            f"{normal(*model.log_phi_prior)}. The probabilities of the numbers of cycles were "
            f"Dirichlet({weights}), with the first above {model.least_unskipped:g}."
        )


class PoissonFit(CycleFit, PoissonEstimates):
    """A fitted `PoissonSkipTrack`. `subjects()` also gives each person's propensity to skip."""

    def methods(self) -> str:
        model, (kappa, g, a, b) = self.model, self.facts.hyperparameters
        source = "given" if model.hyperparameters else "estimated by maximum marginal likelihood"
        if not model.hyperparameters and model.penalty_sd < UNPENALISED:
            source += (
                f", with a normal penalty of sd {model.penalty_sd:g} on the logs of the first, "
                f"third and fourth"
            )
        return (
            f"Cycle lengths were modelled after Li et al. (2022). {SKIPS.format(model.counts)} "
            f"True lengths were Poisson with a Gamma({kappa:.4g}, {g:.4g}) rate for each person, "
            f"and the number of skips was truncated geometric with a Beta({a:.3g}, {b:.3g}) "
            f"propensity for each person. These four figures were {source}, and intervals take "
            f"them as known."
        )


def _slopes(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*PERCENT, "p_positive"]].dropna().rename(columns=PERCENT)


def _changes(table: pd.DataFrame) -> pd.DataFrame:
    slopes = _slopes(table).rename(index={"mean": "length"}, level=0)
    return worded(slopes, "Change, %").assign(**{"Chance of a rise": chances(slopes.p_positive)})
