"""The words, tables and plots of a regression's report."""

import re
from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.data.formulas.priors import Prior, slopes_in_words
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.numbers import chances, estimate, worded

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

BASIS = re.compile(r"\b(poly|ns|bs|cr)\(")
MEASURES = {"logit": "odds_ratio", "bivariate": "odds_ratio", "cloglog": "hazard_ratio"}
STATISTICS = {
    "n": ("Observations", ",.0f"),
    "mcfadden_r2": ("McFadden's R²", ".3f"),
    "adjusted_r2": ("Adjusted R²", ".3f"),
    "rmse": ("Root mean square error of the risks", ".3f"),
    "dic": ("DIC (lower is better)", ",.1f"),
    "elpd_loo": ("Leave-one-out log score (higher is better)", ",.1f"),
    "se_loo": ("Its standard error", ",.1f"),
    "p_loo": ("Effective number of parameters", ".1f"),
    "unreliable_loo": ("Observations too influential for that score", ",.0f"),
}


def main_effects(fit: "RegressionFit") -> tuple[str, pd.DataFrame]:
    """Name the measure that suits the link, and tabulate it under one label for each row."""
    measure = MEASURES.get(fit.model.likelihood)
    if measure:
        table = getattr(fit, f"{measure}s")().rename(
            columns={measure: "mean", "p_above_one": "p_positive"}
        )
    else:
        table = fit.coefficients().drop("Intercept", errors="ignore")
    labels = [
        ": ".join(key).removesuffix(": Intercept") if isinstance(key, tuple) else key
        for key in table.index
    ]
    return (measure or "coefficient").replace("_", " ").capitalize(), table.set_axis(labels)


def exhibits(fit: "RegressionFit") -> list[Table | Plot]:
    """List a regression's tables and plots. Some need the fitted rows."""
    measure, table = main_effects(fit)
    neutral = "0" if measure == "Coefficient" else "1"
    shown: list[Table | Plot] = []
    if len(table):
        caption = (
            f"Each is for one more unit of the term, or for a level against its reference, with "
            f"the other terms held fixed. Above {neutral} means a higher risk."
        ) + (
            " The association is the odds ratio between the two outcomes, where its own covariates "
            "are zero; its terms multiply that."
        ) * (len(fit.designs) == 2)
        shown.append(Plot("forest", fit.plot_forest, f"{measure}s", caption))
    if len(table) and (name := MEASURES.get(fit.model.likelihood)):
        columns = {
            "Term": table.index,
            f"{measure} (95% interval)": estimate(table, ratios=True),
            "Probability above 1": chances(table.p_positive),
        }
        shown.append(
            Table(
                f"{name}s",
                getattr(fit, f"{name}s"),
                f"{measure}s in figures",
                "",
                lambda _: pd.DataFrame(columns),
            )
        )
    if fit.data is not None:
        shown += [
            Table(
                "marginal_effects",
                fit.marginal_effects,
                "Changes in risk",
                "How far each covariate moves the risk, in percentage points, averaged over the "
                "people analysed.",
                lambda effects: worded(100 * effects, "Percentage points"),
            ),
            Plot(
                "calibration",
                fit.plot_calibration,
                "Calibration",
                "People are grouped in tenths by fitted risk. Points near the line mean that the "
                "fitted risks match what was observed. Bars are 95% intervals.",
            ),
            Plot(
                "roc",
                fit.plot_roc,
                "Discrimination",
                "An area of 0.5 is chance and 1 is perfect. It is measured on the people fitted, "
                "so expect somewhat less in new people.",
            ),
            Table(
                "fit_statistics",
                lambda: fit.fit_statistics().to_frame(),
                "Fit",
                "DIC and the leave-one-out score compare models of the same rows.",
                lambda figures: pd.DataFrame(
                    [
                        (label, format(figures.value[key], style))
                        for key, (label, style) in STATISTICS.items()
                    ],
                    columns=["Statistic", "Value"],
                ),
            ),
        ]
    coefficients = Table(
        "coefficients",
        fit.coefficients,
        "Coefficients",
        "On the scale of the link, in the covariates' own units.",
        lambda table: worded(table, "Coefficient"),
    )
    return [*shown, coefficients]


def findings(fit: "RegressionFit") -> list[str]:
    """State the main results."""
    measure, table = main_effects(fit)
    neutral = int(measure != "Coefficient")
    sentences = [
        f"The model is {fit.model.formula}. Its effects are associations, and need not be causes."
    ]
    if any(map(BASIS.search, table.index)):
        sentences.append(
            "A single coefficient of a spline or polynomial has no meaning by itself. The changes "
            "in risk give each covariate's average effect."
        )
    if max(fit.designs[0].factor_counts.values()) > 1:
        sentences.append(
            "A term that also enters an interaction has its stated effect only where the other "
            "part is zero, or at its reference level."
        )
    table = table.iloc[: len(table) - sum(len(design.names) for design in fit.designs[1:])]
    for word, clear in (("higher", table.hdi_low > neutral), ("lower", table.hdi_high < neutral)):
        terms = [name for name in table.index[clear] if not BASIS.search(name)]
        if terms:
            more = f", and {len(terms) - 12} more" * (len(terms) > 12)
            sentences.append(
                f"Terms whose whole 95% interval points to a {word} risk: "
                f"{', '.join(terms[:12])}{more}."
            )
    for design in fit.designs:
        sentences += [
            f"The reference level of {name} is {levels[0]}."
            for name, levels in design.levels.items()
            if name not in design.predictors.declared_factors
        ]
    if fit.data is None:
        sentences.append("Checks of fit are left out, since this saved fit does not hold its rows.")
    return list(dict.fromkeys(sentences))


def methods(fit: "RegressionFit") -> str:
    """Describe the model and its priors."""
    model = fit.model
    if len(fit.designs) == 2:
        kind = (
            f"The two outcomes were modelled jointly by Bayesian bivariate logistic regression: a "
            f"logistic regression for each ({model.formula}), and a linear model for the log odds "
            f"ratio between them ({model.association})."
        )
    else:
        kind = (
            f"The outcome was modelled by Bayesian binary regression with the {model.link} link "
            f"({model.formula})."
        )
    prior = (
        f"The slopes had {slopes_in_words(Prior.slope_sd, fit.former_priors)}. The linear predictor at the "
        "terms' means had a normal prior with sd 2.5."
        if model.prior_sd is None
        else f"Each coefficient had a normal prior with mean 0 and sd {model.prior_sd:g}."
    )
    own = {
        **model.priors,
        **{
            f"association {term}": pair
            for term, pair in getattr(model, "association_priors", {}).items()
        },
    }
    listed = "; ".join(f"{term}, mean {mean:g} and sd {sd:g}" for term, (mean, sd) in own.items())
    exceptions = f" These had normal priors of their own: {listed}." * bool(own)
    ratios = " Ratios are the exponentials of the coefficients' figures." * (
        model.likelihood in MEASURES
    )
    return f"{kind} {prior}{exceptions}{ratios}"
