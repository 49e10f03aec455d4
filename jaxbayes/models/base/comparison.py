"""Fits of one family side by side."""

from collections.abc import Mapping

import pandas as pd

from jaxbayes.errors import InputError
from jaxbayes.models.base.fit import Fit
from jaxbayes.results.loo import error_of_sum


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Set fits of one family side by side.

    Regressions and survival models of the same rows are ranked by LOO, best first, with DIC beside
    it. `elpd_diff` is the distance from the best, and `se_diff` its standard error.

    Args:
        fits: Two or more, by name.

    Example:
        jb.compare(jb.fit_many({"logit": one, "probit": other}, table))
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


def _overviews(fits: Mapping[str, Fit]) -> pd.DataFrame:
    among = list(fits.values())
    rows = [fit.overview(among) | {"converged": fit.converged} for fit in among]
    return pd.DataFrame(rows, pd.Index(list(fits), name="model"))
