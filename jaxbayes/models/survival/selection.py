"""The evidence for each feature, and the rules that select by it."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxbayes.data.tables import Values
from jaxbayes.errors import require_between
from jaxbayes.models.survival.spec import SurvivalSpec
from jaxbayes.results.intervals import describe, excludes, exponentiated

# Each rule, with its default threshold.
RULES = {
    "probability": 0.5,
    "fdr": 0.1,
    "bayes_factor": 5.0,
    "bayes_factor_beta": 5.0,
    "bayes_factor_coef": 5.0,
    "interval": 0.95,
}
EPSILON = 0.1


def evidence(
    model: SurvivalSpec, coef: csr_array, penalty: Values, prob: float, epsilon: float
) -> pd.DataFrame:
    """Tabulate each column of draw × feature; see `SurvivalFit.features`."""
    require_between("epsilon", epsilon, 0, np.inf)
    draws, size = coef.shape
    included = (coef != 0).astype(float)
    inclusion, mean = included.sum(0) / draws, coef.sum(0) / draws
    sd = np.sqrt(np.maximum((coef**2).sum(0) - draws * mean**2, 0) / max(draws - 1, 1))
    figures = {"inclusion": inclusion, "mean": mean, "sd": sd, "hdi_low": 0.0, "hdi_high": 0.0}
    table = pd.DataFrame(figures)
    # The interval of any other feature is the single point 0.
    wide = np.flatnonzero(inclusion > 0.9 * (1 - prob))
    table.iloc[wide, 3:5] = describe(coef[:, wide].toarray(), prob).to_numpy()[:, 2:]
    table = with_ratios(table)

    large = (abs(coef) > epsilon).sum(0) / draws
    # An excluded β follows its Laplace prior.
    tail = np.exp(-epsilon * penalty)
    shape, rate = model.penalty_prior
    weights, prior_large = model.inclusion_prior(size), (rate / (rate + epsilon)) ** shape
    prior_included = weights[0] / (sum(weights) if len(weights) == 2 else 1)
    for name, posterior, prior in (
        ("bayes_factor", inclusion, prior_included),
        ("bayes_factor_beta", large + (tail.sum() - tail @ included) / draws, prior_large),
        ("bayes_factor_coef", large, prior_included * prior_large),
    ):
        bounded = np.clip(posterior, 1 / (draws + 1), draws / (draws + 1))
        table[name] = bounded / (1 - bounded) * (1 - prior) / prior
    return table.assign(bound=(inclusion % 1 == 0) | (large % 1 == 0))


def with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Add the exponentials of coefficients' means and intervals."""
    ratio, low, high = exponentiated(table).to_numpy().T
    return table.assign(hazard_ratio=ratio, ratio_low=low, ratio_high=high)


def select(table: pd.DataFrame, rule: str, threshold: float) -> pd.DataFrame:
    """Apply a rule to the table of `evidence`; see `SurvivalFit.select`."""
    table = table.sort_values("inclusion", ascending=False, kind="stable")
    if rule == "fdr":
        chosen = _false_share(table) <= threshold
    elif rule == "interval":
        chosen = excludes(table)
    else:
        chosen = table["inclusion" if rule == "probability" else rule] > threshold
        # A feature that was never in has only an upper bound, which is no evidence for it.
        chosen &= table.inclusion > 0
        if rule == "bayes_factor_coef":
            chosen &= ~table.bound | (table.inclusion > 0.5)
    table = table[chosen].assign(expected_fdr=_false_share)
    expected = (1 - table.inclusion).mean() if len(table) else 0.0
    table.attrs = {"rule": rule, "threshold": threshold, "expected_fdr": expected}
    return table


def _false_share(table: pd.DataFrame) -> pd.Series:
    return (1 - table.inclusion).expanding().mean()
