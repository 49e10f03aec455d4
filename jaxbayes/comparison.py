"""Comparing fits by how well they predict rows that were left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from jaxbayes.errors import InputError
from jaxbayes.fit import Fit

UNRELIABLE_K = 0.7
# Below this variance of a row's log-likelihood its importance weights are within 1% of full
# efficiency, and Pareto smoothing changes nothing that shows.
EVEN_VARIANCE = 0.01
FEWEST_SMOOTHED = 100


@dataclass(frozen=True)
class Loo:
    """PSIS leave-one-out cross-validation, and the deviance information criterion.

    Attributes:
        pointwise: For each distinct observation, its `row` in the table, how many people it
            stands for (`weight`), the `elpd` of one of them, and `pareto_k`. That is NaN where the
            importance weights are too even to need smoothing.
        observations: A hash of the outcomes, which is equal for fits that can be compared.
    """

    elpd: float
    se: float
    p_loo: float
    dic: float
    p_dic: float
    pointwise: pd.DataFrame = field(repr=False)
    observations: str = field(repr=False)

    @classmethod
    def from_terms(
        cls, pointwise: pd.DataFrame, within: Any, mean: Any, at_mean: Any, observations: str
    ) -> Self:
        """Add up the observations' lppd, mean log-likelihood, and log-likelihood at the mean."""
        weights, elpd = pointwise.weight.to_numpy(), pointwise.elpd.to_numpy()
        p_dic = float(2 * weights @ (at_mean - mean))
        return cls(
            elpd=float(weights @ elpd),
            se=error_of_sum(elpd, weights),
            p_loo=float(weights @ (within - elpd)),
            dic=2 * p_dic - 2 * float(weights @ at_mean),
            p_dic=p_dic,
            pointwise=pointwise,
            observations=observations,
        )

    @property
    def unreliable(self) -> int:
        """Count the observations with Pareto k above 0.7, whose estimates cannot be trusted."""
        return int((self.pointwise.pareto_k > UNRELIABLE_K).sum())


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Set fits of one family side by side.

    Regressions and survival models of the same rows are ranked by LOO, best first, with DIC beside
    it. `elpd_diff` is the distance from the best, and `se_diff` its standard error.
    """
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(fit, Fit) for fit in fits.values())
    ):
        raise InputError(
            'compare takes two or more named fits, as in {"logit": one, "probit": other}.'
        )
    if len({fit.title for fit in fits.values()}) > 1:
        raise InputError(
            "These fits are of different families, and have no likelihood by row in common."
        )
    if not any(fit.has_loo for fit in fits.values()):
        return _overviews(fits)
    loos = {name: fit.loo() for name, fit in fits.items()}
    ranked = sorted(loos, key=lambda name: -loos[name].elpd)
    best = loos[ranked[0]]
    rows = {}
    for name in ranked:
        loo = loos[name]
        if loo.observations != best.observations:
            sizes = (f"{each.pointwise.weight.sum():,.0f}" for each in (best, loo))
            raise InputError(
                f"{ranked[0]!r} and {name!r} were fitted to different rows or outcomes "
                f"({' and '.join(sizes)} observations). Fit both to one table, without the rows "
                f"that miss a covariate of either."
            )
        gaps = (loo.pointwise.elpd - best.pointwise.elpd).to_numpy()
        rows[name] = {
            "elpd_loo": loo.elpd,
            "se": loo.se,
            "elpd_diff": loo.elpd - best.elpd,
            "se_diff": error_of_sum(gaps, loo.pointwise.weight.to_numpy()),
            "p_loo": loo.p_loo,
            "dic": loo.dic,
            "dic_diff": loo.dic - min(each.dic for each in loos.values()),
            "unreliable": loo.unreliable,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model").join(_overviews(fits))


def side_by_side(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Compare fits if they are of the same rows, and otherwise list their own figures."""
    if not all(fit.has_loo for fit in fits.values()):
        return compare(fits)
    loos = [fit.loo() for fit in fits.values()]
    if len({loo.observations for loo in loos}) == 1:
        return compare(fits)
    own = [(loo.pointwise.weight.sum(), loo.elpd, loo.se) for loo in loos]
    table = _overviews(fits)
    return pd.DataFrame(own, table.index, ["observations", "elpd_loo", "se"]).join(table)


def smoothed(terms: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give each row's PSIS elpd and Pareto k, from row × draw log-likelihoods."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        log_weights, shape = array_stats.psislw(terms, r_eff=1, axis=-1)
    return logsumexp(log_weights + terms, 1), shape


def _overviews(fits: Mapping[str, Fit]) -> pd.DataFrame:
    among = list(fits.values())
    rows = [fit.overview(among) | {"converged": fit.converged} for fit in among]
    return pd.DataFrame(rows, pd.Index(list(fits), name="model"))


def error_of_sum(terms: NDArray[Any], weights: NDArray[Any]) -> float:
    """Give the standard error of a sum over people, where each term stands for several."""
    return float(np.sqrt(weights @ (terms - np.average(terms, weights=weights)) ** 2))
