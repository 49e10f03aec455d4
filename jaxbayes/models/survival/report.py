"""The words, tables and plots of a report on survival."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.data.formulas.priors import Prior, slopes_in_words
from jaxbayes.models.survival import selection
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.numbers import chances, estimate, places_for, rounded, worded

if TYPE_CHECKING:
    from jaxbayes.models.survival.fit import SurvivalFit

FEWEST_SHOWN, MOST_SHOWN = 15, 60
RULES = {
    "probability": "Inclusion probability above 0.5",
    "fdr": "Expected false share at most 10%",
    "bayes_factor": "Bayes factor for inclusion above 5",
    "bayes_factor_beta": "Bayes factor for |β| > 0.1 above 5",
    "bayes_factor_coef": "Bayes factor for |γβ| > 0.1 above 5",
    "interval": "95% interval excludes zero",
}
CENSORING = {
    "fraction": "the observed share of their last interval",
    "end": "all of their last interval",
    "start": "none of their last interval",
}


def likeliest(fit: "SurvivalFit") -> pd.DataFrame:
    """Take the selected features, and enough of the next to show what they stand out from."""
    table = fit.features()
    return table.nlargest(
        min(max((table.inclusion > 0.5).sum(), FEWEST_SHOWN), MOST_SHOWN), "inclusion"
    )


def ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Take hazard ratios under the names of a mean and its interval."""
    return table[["hazard_ratio", "ratio_low", "ratio_high"]].set_axis(
        ["mean", "hdi_low", "hdi_high"], axis=1
    )


def exhibits(fit: "SurvivalFit") -> list[Table | Plot]:
    """List the tables and plots. One needs the fitted rows."""
    has_features, has_covariates = "feature" in fit.coords, "adjust_term" in fit.coords
    shown: list[Table | Plot] = []
    if has_features:
        shown += [
            Plot(
                "inclusion",
                fit.plot_inclusion,
                "Which features matter",
                "The probability that each feature has an effect, allowing for the others. "
                "Features that are much alike share their probability.",
            ),
            Table(
                "features",
                fit.features,
                "The likeliest features",
                "Hazard ratios are per sd, and average over the chance of no effect. The Bayes "
                "factor is how far the data raised the odds of inclusion.",
                lambda _: _features_worded(likeliest(fit)),
            ),
            Table("selected", fit.select),
            Table(
                "selection_rules",
                partial(selection.compare_rules, fit),
                "What each rule would select",
                "Among many features, a Bayes factor of 5 can leave most of those chosen false.",
                lambda table: pd.DataFrame(
                    {
                        "Rule": table.index.map(RULES),
                        "Features": table.selected.to_numpy(),
                        "Expected false": chances(table.expected_fdr),
                    }
                ),
            ),
        ]
    if has_features or has_covariates:
        caption = "Above 1 means earlier events. Covariates are in their own units."
        shown.append(Plot("forest", fit.plot_forest, "Hazard ratios", caption))
    if has_covariates:
        shown.append(
            Table(
                "coefficients",
                fit.coefficients,
                "Covariates",
                "For one more unit of the term, or for a level against its reference.",
                lambda table: worded(ratios(table), "Hazard ratio", ratios=True),
            )
        )
    if fit.data is not None:
        shown.append(
            Plot(
                "survival",
                fit.plot_survival,
                "Predicted and observed survival",
                "Patients are grouped by predicted risk. Lines are Kaplan-Meier curves, and "
                "circles the mean predictions. These patients were fitted, so expect the groups to "
                "lie closer together in new ones.",
            )
        )
    baseline = Table(
        "baseline",
        fit.baseline,
        "Baseline hazard",
        "The chance of the event in each interval, for an average patient who reaches it.",
        lambda table: worded(
            100 * table.set_index(table.time.map("{:g}".format).rename("up to time")), "Per cent"
        ),
    )
    return [*shown, baseline]


def findings(fit: "SurvivalFit") -> list[str]:
    """State the main results."""
    if "feature" not in fit.coords:
        return ["There were no features to select among."]
    chosen, table = fit.select(), fit.features()
    sentences = [
        f"The model expects {table.inclusion.sum():.1f} of the {len(table):,} features to have an "
        "effect."
    ]
    if chosen.empty:
        best = table.inclusion.idxmax()
        return [
            *sentences,
            f"None is more likely in than out. The likeliest is {best}, at "
            f"{chances([table.inclusion[best]])[0]}.",
        ]
    more = f", and {len(chosen) - 12} more" * (len(chosen) > 12)
    return [
        *sentences,
        f"More likely in than out: {', '.join(chosen.index[:12])}{more}. The "
        f"share of these expected to be false is {chances([chosen.attrs['expected_fdr']])[0]}.",
    ]


def methods(fit: "SurvivalFit") -> str:
    """Describe the model and its priors."""
    model, size = fit.model, len(fit.coords.get("feature", []))
    cuts = f", cut at {', '.join(f'{cut:g}' for cut in model.cuts)}" if model.cuts else ""
    rising = ", and these were forced to rise" * model.ordered_baseline
    rate = "was {:g}" if len(model.inclusion_prior(size)) == 1 else "had a Beta({:g}, {:g}) prior"
    lasso = (
        " Features were standardised, and each had an inclusion indicator and a Laplace "
        "coefficient "
        "whose rate was Gamma({:g}, {:g}).".format(*model.penalty_prior)
        + f" The probability of inclusion {rate.format(*model.inclusion_prior(size))}."
    )
    own = "; ".join(
        f"{term}, mean {mean:g} and sd {sd:g}" for term, (mean, sd) in model.adjust_priors.items()
    )
    adjust = (
        f" The covariates ({model.adjust}) were always in, with "
        f"{slopes_in_words(Prior.slope_sd, fit.former_priors)}{f', but for {own}' * bool(own)}."
    )
    return (
        f"Survival was modelled in {len(fit.interval_ends)} intervals{cuts}, by a forward "
        "continuation ratio model with the complementary log-log link, after Seffernick and "
        "Archer (2024, PLoS ONE 19: e0300638). Censored patients were taken to survive "
        f"{CENSORING[model.censoring]}. Each interval's log cumulative hazard had a normal prior "
        "with sd "
        f"{model.baseline_sd:.3g}{rising}.{lasso * bool(size)}{adjust * bool(model.covariates())}"
    )


def _features_worded(table: pd.DataFrame) -> pd.DataFrame:
    signs = table.inclusion.map({0: "under ", 1: "over "}).fillna("")
    return pd.DataFrame(
        {
            "Feature": table.index,
            "Inclusion": chances(table.inclusion),
            "Hazard ratio (95% interval)": estimate(ratios(table), 2, ratios=True),
            "Bayes factor": [
                sign + rounded(factor, places_for(factor, 2), (1, selection.RULES["bayes_factor"]))
                for sign, factor in zip(signs, table.bayes_factor, strict=True)
            ],
        }
    )
