"""Comparing fits by how well they predict rows that were left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.errors import InputError
from jaxbayes.fit import Fit

UNRELIABLE_K = 0.7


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

    @property
    def unreliable(self) -> int:
        """Count the observations with Pareto k above 0.7, whose estimates cannot be trusted."""
        return int((self.pointwise.pareto_k > UNRELIABLE_K).sum())


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits of the same rows by LOO, best first, with DIC beside it.

    `elpd_diff` is the distance from the best, and `se_diff` its standard error.
    """
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(fit, Fit) for fit in fits.values())
    ):
        raise InputError(
            'compare takes two or more named fits, as in {"logit": one, "probit": other}.'
        )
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
            "converged": fits[name].converged,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def error_of_sum(terms: NDArray[Any], weights: NDArray[Any]) -> float:
    """Give the standard error of a sum over people, where each term stands for several."""
    return float(np.sqrt(weights @ (terms - np.average(terms, weights=weights)) ** 2))
