"""A fitted model of survival's plots, and the words and tables of its report."""

from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.data.formulas.priors import Prior, slopes_in_words
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError
from jaxbayes.models.survival import selection
from jaxbayes.models.survival.estimates import SurvivalEstimates
from jaxbayes.models.survival.features import FeatureTable
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.intervals import ESTIMATE
from jaxbayes.results.numbers import chances, estimate, places_for, rounded, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


class SurvivalFit(SurvivalEstimates):
    """A fitted `DiscreteSurvival`. Effects of features are per sd, and intervals 95% HDIs.

    Methods that take a table of patients take their `features` apart too, as `fit` does.
    """

    title = "Survival and feature selection"
    table_names = "features", "selected", "selection_rules", "coefficients", "baseline"

    def plot_inclusion(self) -> "Figure":
        """Draw every feature's inclusion probability, and name the highest."""
        from jaxbayes.models.survival import plots

        return plots.inclusion(self.converged, self.features())

    def plot_forest(self) -> "Figure":
        """Draw the hazard ratios of the covariates and of the likeliest features."""
        from jaxbayes.report.plotting import forest

        features = _ratios(_likeliest(self.features())).add_suffix(" (per sd)", axis=0)
        table = pd.concat([_ratios(self.coefficients()), features])
        if table.empty:
            raise InputError("This fit has no features and no covariates, and so no hazard ratio.")
        return forest(self.converged, table, "Hazard ratio", ratios=True)

    def plot_survival(
        self, table: TableLike | None = None, features: FeatureTable | None = None, groups: int = 3
    ) -> "Figure":
        """Draw predicted survival over Kaplan-Meier curves, by group of risk.

        Args:
            table: The patients. By default, those who were fitted.
            features: Their features, if those are apart, as for `fit`.
            groups: How many groups of about equal size, up to 10.
        """
        from jaxbayes.models.survival import plots

        patients = self.require_data("This plot") if table is None else table
        outcomes = self._outcomes(patients, features)
        return plots.survival(self.converged, outcomes, self.interval_ends, self.model.time, groups)

    def exhibits(self) -> list[Exhibit]:
        has_features, has_covariates = "feature" in self.coords, "adjust_term" in self.coords
        shown: list[Exhibit] = []
        if has_features:
            shown += [
                Plot(
                    "inclusion",
                    self.plot_inclusion,
                    "Which features matter",
                    "The probability that each feature has an effect, allowing for the others. "
                    "Features that are much alike share their probability.",
                ),
                Table(
                    "features",
                    self.features,
                    "The likeliest features",
                    "Hazard ratios are per sd, and average over the chance of no effect. The Bayes "
                    "factor is how far the data raised the odds of inclusion.",
                    _features_for_reader,
                ),
                Table("selected", self.select),
                Table(
                    "selection_rules",
                    self._compare_rules,
                    "What each rule would select",
                    "Among many features, a Bayes factor of 5 can leave most of those chosen "
                    "false.",
                    _rules_for_reader,
                ),
            ]
        if has_features or has_covariates:
            caption = "Above 1 means earlier events. Covariates are in their own units."
            shown.append(Plot("forest", self.plot_forest, "Hazard ratios", caption))
        if has_covariates:
            caption = "For one more unit of the term, or for a level against its reference."
            shown.append(
                Table("coefficients", self.coefficients, "Covariates", caption, _as_ratios)
            )
        if self.data is not None:
            caption = (
                "Patients are grouped by predicted risk. Lines are Kaplan-Meier curves, and "
                "circles the mean predictions. These patients were fitted, so expect the groups to "
                "lie closer together in new ones."
            )
            title = "Predicted and observed survival"
            shown.append(Plot("survival", self.plot_survival, title, caption))
        caption = "The chance of the event in each interval, for an average patient who reaches it."
        return [*shown, Table("baseline", self.baseline, "Baseline hazard", caption, _as_per_cent)]

    def findings(self) -> list[str]:
        if "feature" not in self.coords:
            return ["There were no features to select among."]
        chosen, inclusion = self.select(), self.features().inclusion
        size = f"{inclusion.sum():.1f} of the {len(inclusion):,} features"
        if chosen.empty:
            best = f"{inclusion.idxmax()}, at {chances([inclusion.max()])[0]}"
            selected = f"None is more likely in than out. The likeliest is {best}."
        else:
            more = f", and {len(chosen) - 12} more" if len(chosen) > 12 else ""
            selected = (
                f"More likely in than out: {', '.join(chosen.index[:12])}{more}. The share of "
                f"these expected to be false is {chances([chosen.attrs['expected_fdr']])[0]}."
            )
        return [f"The model expects {size} to have an effect.", selected]

    def methods(self) -> str:
        model = self.model
        cuts = f", cut at {', '.join(f'{cut:g}' for cut in model.cuts)}" if model.cuts else ""
        rising = ", and these were forced to rise" if model.ordered_baseline else ""
        text = (
            f"Survival was modelled in {len(self.interval_ends)} intervals{cuts}, by a forward "
            "continuation ratio model with the complementary log-log link, after Seffernick and "
            "Archer (2024, PLoS ONE 19: e0300638). Censored patients were taken to survive "
            f"{CENSORING[str(model.censoring)]}. Each interval's log cumulative hazard had a "
            f"normal prior with sd {model.baseline_sd:.3g}{rising}."
        )
        if size := len(self.coords.get("feature", [])):
            (shape, rate), inclusion = model.penalty_prior, model.inclusion_prior(size)
            prior = "was {:g}" if len(inclusion) == 1 else "had a Beta({:g}, {:g}) prior"
            text += (
                " Features were standardised, and each had an inclusion indicator and a Laplace "
                f"coefficient whose rate was Gamma({shape:g}, {rate:g}). The probability of "
                f"inclusion {prior.format(*inclusion)}."
            )
        if model.covariates():
            priors = model.adjust_priors.items()
            own = "; ".join(f"{term}, mean {mean:g} and sd {sd:g}" for term, (mean, sd) in priors)
            slopes = slopes_in_words(Prior.slope_sd, self.former_priors)
            exceptions = f", but for {own}" if own else ""
            text += f" The covariates ({model.adjust}) were always in, with {slopes}{exceptions}."
        return text

    def _compare_rules(self) -> pd.DataFrame:
        rows = [{"selected": len(table), **table.attrs} for table in map(self.select, RULES)]
        return pd.DataFrame(rows).set_index("rule")[["threshold", "selected", "expected_fdr"]]


def _likeliest(features: pd.DataFrame) -> pd.DataFrame:
    """Take the selected features, and enough of the next to show what they stand out from."""
    count = min(max((features.inclusion > 0.5).sum(), FEWEST_SHOWN), MOST_SHOWN)
    return features.nlargest(count, "inclusion")


def _ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Take hazard ratios under the names of a mean and its interval."""
    return table[["hazard_ratio", "ratio_low", "ratio_high"]].set_axis(ESTIMATE, axis=1)


def _as_ratios(coefficients: pd.DataFrame) -> pd.DataFrame:
    return worded(_ratios(coefficients), "Hazard ratio", ratios=True)


def _as_per_cent(baseline: pd.DataFrame) -> pd.DataFrame:
    ends = baseline.time.map("{:g}".format).rename("up to time")
    return worded(100 * baseline.set_index(ends), "Per cent")


def _rules_for_reader(table: pd.DataFrame) -> pd.DataFrame:
    rules, counts = table.index.map(RULES), table.selected.to_numpy()
    false_shares = chances(table.expected_fdr)
    return pd.DataFrame({"Rule": rules, "Features": counts, "Expected false": false_shares})


def _features_for_reader(features: pd.DataFrame) -> pd.DataFrame:
    table = _likeliest(features)
    signs = table.inclusion.map({0: "under ", 1: "over "}).fillna("")
    return pd.DataFrame(
        {
            "Feature": table.index,
            "Inclusion": chances(table.inclusion),
            "Hazard ratio (95% interval)": estimate(_ratios(table), 2, ratios=True),
            "Bayes factor": [
                sign + rounded(factor, places_for(factor, 2), (1, selection.RULES["bayes_factor"]))
                for sign, factor in zip(signs, table.bayes_factor, strict=True)
            ],
        }
    )
