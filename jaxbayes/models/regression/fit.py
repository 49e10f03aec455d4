"""The plots, tables and words of a regression's report."""

import re
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from jaxbayes.data.formulas.priors import Prior, slopes_in_words
from jaxbayes.models.regression.estimates import RATIOS, RegressionEstimates
from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.intervals import exponentiated
from jaxbayes.results.numbers import chances, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASIS = re.compile(r"\b(poly|ns|bs|cr)\(")
MOST_NAMED = 12
RATIO_TABLES = [f"{name}s" for name in RATIOS]
WITHOUT_ROWS = "Checks of fit are left out, since this saved fit does not hold its rows."
CAPTIONS = {
    "forest": "Each is for one more unit of the term, or for a level against its reference, with "
    "the other terms held fixed. Above {neutral} means a higher {mean}.{caption}",
    "marginal_effects": "How far each covariate moves the {mean}, in {unit}, averaged over the "
    "people analysed.",
    "calibration": "People are grouped in tenths by fitted risk. Points near the line mean that "
    "the fitted risks match what was observed. Bars are 95% intervals.",
    "roc": "An area of 0.5 is chance and 1 is perfect. It is measured on the people fitted, so "
    "expect somewhat less in new people.",
    "fit_statistics": "DIC and the leave-one-out score compare models of the same rows.",
    "coefficients": "On the scale of the link, in the covariates' own units.",
}
STATISTICS = {
    "n": ("Observations", ",.0f"),
    "mcfadden_r2": ("McFadden's R²", ".3f"),
    "adjusted_r2": ("Adjusted R²", ".3f"),
    "rmse": ("Root mean square error of the {mean}s", ".3f"),
    "dic": ("DIC (lower is better)", ",.1f"),
    "elpd_loo": ("Leave-one-out log score (higher is better)", ",.1f"),
    "se_loo": ("Its standard error", ",.1f"),
    "p_loo": ("Effective number of parameters", ".1f"),
    "unreliable_loo": ("Observations too influential for that score", ",.0f"),
}


class RegressionFit(RegressionEstimates):
    """A fitted `BinaryRegression` or `BivariateLogistic`."""

    table_names = *RATIO_TABLES, "marginal_effects", "fit_statistics", "coefficients"

    @property
    def title(self) -> str:
        """That of the likelihood: one class of fit serves them all."""
        return self.likelihood.wording.title

    def plot_forest(self) -> "Figure":
        """Draw the ratios, or under the probit link the coefficients, with their intervals."""
        from jaxbayes.report.plotting import forest

        ratios = bool(self.likelihood.ratio)
        table = self._effects.clip(1e-12, 1e12) if ratios else self._effects
        return forest(self.converged, table, f"{self._measure} (95% interval)", ratios)

    def plot_calibration(self) -> "Figure":
        """Draw the observed share of events against the fitted risk, by tenths of the people."""
        from jaxbayes.models.regression.plots import calibration

        return calibration(self.converged, self.model.outcomes, self.sample, self.assessment.means)

    def plot_roc(self) -> "Figure":
        """Draw the ROC curve of the fitted risks, with the area under it."""
        from jaxbayes.models.regression.plots import roc

        return roc(self.converged, self.model.outcomes, self.sample, self.assessment.means)

    def exhibits(self) -> list[Exhibit]:
        words, ratio, measure = self.likelihood.wording, self.likelihood.ratio, self._measure
        shown: list[Exhibit] = []
        if len(self._effects):
            shown.append(Plot("forest", self.plot_forest, f"{measure}s"))
        if len(self._effects) and ratio:
            make, title = partial(self._ratios, ratio), f"{measure}s in figures"
            shown.append(Table(f"{ratio}s", make, title, for_reader=self._worded_ratios))
        if self.data is not None:
            shown += self._exhibits_of_rows()
        reader = partial(worded, heading="Coefficient")
        shown.append(Table("coefficients", self.coefficients, "Coefficients", for_reader=reader))
        blanks = words._asdict() | {"neutral": 1 if ratio else 0}
        return [replace(own, caption=CAPTIONS.get(own.name, "").format(**blanks)) for own in shown]

    def findings(self) -> list[str]:
        table, designs, mean = self._effects, self.facts.designs, self.likelihood.wording.mean
        caveat = "Its effects are associations, and need not be causes."
        sentences = [f"The model is {self.model.formula}. {caveat}"]
        if any(map(BASIS.search, table.index)):
            sentences.append(
                f"A single coefficient of a spline or polynomial has no meaning by itself. The "
                f"changes in {mean} give each covariate's average effect."
            )
        if max(designs[0].factor_counts.values()) > 1:
            sentences.append(
                "A term that also enters an interaction has its stated effect only where the other "
                "part is zero, or at its reference level."
            )
        # Only the first formula bears on the means.
        table = table.iloc[: len(table) - sum(len(design.names) for design in designs[1:])]
        neutral = 1 if self.likelihood.ratio else 0
        for word, clear in ("higher", table.hdi_low > neutral), ("lower", table.hdi_high < neutral):
            if terms := [name for name in table.index[clear] if not BASIS.search(name)]:
                more = f", and {len(terms) - MOST_NAMED} more" if terms[MOST_NAMED:] else ""
                sentences.append(
                    f"Terms whose whole 95% interval points to a {word} {mean}: "
                    f"{', '.join(terms[:MOST_NAMED])}{more}."
                )
        sentences += [
            f"The reference level of {name} is {levels[0]}."
            for design in designs
            for name, levels in design.levels.items()
            if name not in design.predictors.declared_factors
        ]
        if self.data is None:
            sentences.append(WITHOUT_ROWS)
        return list(dict.fromkeys(sentences))

    def methods(self) -> str:
        model, slopes = self.model, slopes_in_words(Prior.slope_sd, self.former_priors)
        sentences = [
            self.likelihood.wording.methods.format_map(vars(model)),
            f"The slopes had {slopes}. The linear predictor at the terms' means had a normal prior "
            f"with sd 2.5."
            if model.prior_sd is None
            else f"Each coefficient had a normal prior with mean 0 and sd {model.prior_sd:g}.",
        ]
        own = [
            f"{name.removesuffix('priors').replace('_', ' ')}{term}, mean {mean:g} and sd {sd:g}"
            for name in model.formulas.values()
            for term, (mean, sd) in getattr(model, name).items()
        ]
        if own:
            sentences.append(f"These had normal priors of their own: {'; '.join(own)}.")
        if self.likelihood.ratio:
            sentences.append("Ratios are the exponentials of the coefficients' figures.")
        return " ".join(sentences)

    @property
    def _measure(self) -> str:
        return (self.likelihood.ratio or "coefficient").replace("_", " ").capitalize()

    @cached_property
    def _effects(self) -> pd.DataFrame:
        """The effects in the measure that suits the link, under one label for each row."""
        table = self._coefficients(0.95, intercepts=False)
        if self.likelihood.ratio:
            table = exponentiated(table).assign(p_positive=table.p_positive)
        keys = table.index.to_frame().to_numpy()
        labels = [": ".join(key).removesuffix(": Intercept") for key in keys]
        return table.set_axis(pd.Index(labels, name="term"))

    def _exhibits_of_rows(self) -> list[Exhibit]:
        words = self.likelihood.wording
        effects = Table(
            "marginal_effects",
            self.marginal_effects,
            f"Changes in {words.mean}",
            for_reader=lambda table: worded(words.scale * table, words.unit.capitalize()),
        )
        calibration = Plot("calibration", self.plot_calibration, "Calibration")
        roc = Plot("roc", self.plot_roc, "Discrimination")
        plots = [calibration, roc] if self.likelihood.of_events else []
        make, reader = lambda: self.fit_statistics().to_frame(), self._worded_statistics
        return [effects, *plots, Table("fit_statistics", make, "Fit", for_reader=reader)]

    def _worded_ratios(self, _: pd.DataFrame) -> pd.DataFrame:
        table = worded(self._effects, self._measure, ratios=True)
        return table.assign(**{"Probability above 1": chances(self._effects.p_positive)})

    def _worded_statistics(self, figures: pd.DataFrame) -> pd.DataFrame:
        rows = [
            (label.format(mean=self.likelihood.wording.mean), format(figures.value[key], style))
            for key, (label, style) in STATISTICS.items()
        ]
        return pd.DataFrame(rows, columns=["Statistic", "Value"])
