"""How well a regression fits: LOO, DIC and the classical statistics, in one pass over the rows."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import xlogy

from jaxbayes import tables
from jaxbayes.comparison import EVEN_VARIANCE, FEWEST_SMOOTHED, Loo, smoothed
from jaxbayes.models.regression.data import CELL_SIGNS, Sample, Values
from jaxbayes.models.regression.prediction import linear_predictors, log_probability, slabs
from jaxbayes.run import program
from jaxbayes_kernels.regression import LIKELIHOODS, by_predictor

if TYPE_CHECKING:
    from jaxbayes.models.regression.fit import RegressionFit

MOST_DRAWS, FEWEST_DRAWS, WORK = 4000, 1000, 10**8


@dataclass(frozen=True)
class Assessment:
    """LOO, the log-likelihood at the posterior mean, and outcome × observation fitted risks."""

    loo: Loo
    log_likelihood: float
    risks: Values


def assess(fit: "RegressionFit", sample: Sample) -> Assessment:
    """Go through the observations in slabs, so that draws × rows is never held."""
    likelihood, weights = fit.model.likelihood, sample.weights
    coefficients = fit.coefficient_draws(
        int(np.clip(WORK // len(weights), FEWEST_DRAWS, MOST_DRAWS))
    )
    means = [draws.mean(0, keepdims=True) for draws in coefficients]
    at_mean = log_probability(
        likelihood,
        [each[sample.row, 0] for each in linear_predictors(sample.matrices, means, slice(None))],
        list(sample.signs),
    )
    parts, shapes = [], []
    for rows in slabs(len(weights), len(coefficients[0])):
        predictors = linear_predictors(sample.matrices, coefficients, sample.row[rows])
        signs = sample.signs[:, rows, None].astype(float)
        with program.on_host("float64"):
            figures = np.array(_moments(likelihood, predictors, signs, at_mean[rows, None]))
        shape = np.full(figures.shape[1], np.nan)
        if (uneven := ~(figures[3] < EVEN_VARIANCE)).any() and len(
            coefficients[0]
        ) >= FEWEST_SMOOTHED:
            terms = log_probability(
                likelihood, [each[uneven] for each in predictors], list(signs[:, uneven])
            )
            figures[0, uneven], shape[uneven] = smoothed(terms)
        parts.append(figures)
        shapes.append(shape)
    elpd, within, mean, _, *risks = np.concatenate(parts, 1)
    pointwise = pd.DataFrame(
        {
            "row": sample.table_row,
            "weight": weights,
            "elpd": elpd,
            "pareto_k": np.concatenate(shapes),
        }
    )
    observations = tables.fingerprint([sample.table_row, weights, *sample.signs], None)
    loo = Loo.from_terms(pointwise, within, mean, at_mean, observations)
    return Assessment(loo, float(weights @ at_mean), np.array(risks))


def statistics(sample: Sample, assessment: Assessment) -> pd.Series:
    """List the figures of `RegressionFit.fit_statistics`."""
    loo, people = assessment.loo, sample.weights.sum()
    slopes = sum(term != "1" for design in by_predictor(sample.designs) for term in design.terms)
    r2 = 1 - assessment.log_likelihood / _null_log_likelihood(sample)
    errors = (sample.signs > 0) - assessment.risks
    figures = {
        "n": people,
        "log_likelihood": assessment.log_likelihood,
        "mcfadden_r2": r2,
        "adjusted_r2": 1 - (1 - r2) * (people - 1) / (people - slopes - 1)
        if people > slopes + 1
        else np.nan,
        "rmse": np.sqrt(np.average(errors**2, weights=(sample.signs != 0) * sample.weights)),
        "dic": loo.dic,
        "p_dic": loo.p_dic,
        "elpd_loo": loo.elpd,
        "se_loo": loo.se,
        "p_loo": loo.p_loo,
        "unreliable_loo": loo.unreliable,
    }
    return pd.Series(figures, name="value").rename_axis("statistic")


@partial(jax.jit, static_argnums=0)
def _moments(likelihood: str, predictors: list[Any], signs: Any, at_mean: Any) -> Any:
    """Give each row's plain importance-sampling elpd, lppd, mean, variance and risks."""
    gain = LIKELIHOODS[likelihood](predictors, list(signs)) - at_mean
    ratio, centre = jnp.exp(gain), at_mean[:, 0]
    within = jnp.log(ratio.mean(1)) + centre
    if len(signs) == 1:
        risks = [jnp.where(signs[0, :, 0] > 0, jnp.exp(within), -jnp.expm1(within))]
    else:
        risks = [jax.nn.sigmoid(margin).mean(1) for margin in predictors[:2]]
    return centre - jnp.log((1 / ratio).mean(1)), within, centre + gain.mean(1), gain.var(1), *risks


def _null_log_likelihood(sample: Sample) -> float:
    """Maximise the likelihood without covariates. A row with one outcome allows two cells."""
    cells = np.array(CELL_SIGNS if len(sample.signs) == 2 else [(1,), (-1,)])
    counts = pd.Series(sample.weights).groupby(list(sample.signs)).sum()
    allows = (counts.index.to_frame().to_numpy()[:, None] * cells >= 0).all(2)
    shares = np.full(len(cells), 1 / len(cells))
    for _ in range(500):
        shares *= (counts.to_numpy() / (allows @ shares)) @ allows / counts.sum()
    return float(xlogy(counts, allows @ shares).sum())
