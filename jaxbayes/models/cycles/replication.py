"""Records simulated for new people like the fitted ones, for the predictive checks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaincc, betainccinv

from jaxbayes.data.tables import Values
from jaxbayes.models.cycles.simulation import draw_counts
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

if TYPE_CHECKING:
    from jaxbayes.models.cycles.fit import CycleFit, PoissonFit, SkipTrackFit

# From a generator, a replicate's number, some table rows and their people, to those rows' lengths.
type Lengths = Callable[[np.random.Generator, int, Any, Any], Values]

MOST_PEOPLE = 1500


def replicate(fit: "CycleFit", lengths: Lengths, seed: int) -> Replicated:
    """Compare the spread of lengths overall, within people and between them."""
    records, rng = fit.records, np.random.default_rng(seed)
    chosen = records.kept & np.isin(
        records.person, evenly_spaced(len(records.subjects), MOST_PEOPLE)
    )
    rows = records.order[chosen[records.order]]
    rows = rows[np.argsort(records.person[rows], kind="stable")]
    person = np.unique(records.person[rows], return_inverse=True)[1]
    same = np.diff(person) == 0

    def statistics(length: Values) -> dict[str, float]:
        change = np.abs(np.diff(length))[same]
        middle = np.bincount(person, np.log(length)) / np.bincount(person)
        shares = {
            "under 24": length < 24,
            "of 24 to 35": (length >= 24) & (length <= 35),
            "over 45": length > 45,
            "over 75": length > 75,
        }
        return {
            "Median length": np.median(length),
            **{f"Share {name} days": flags.mean() for name, flags in shares.items()},
            "Share within 2 days of the one before": (change <= 2).mean()
            if len(change)
            else np.nan,
            "Sd of people's mean log length": middle.std(),
        }

    simulated = (
        np.clip(lengths(rng, at, rows, person).round(), 1, 1e6) for at in range(REPLICATES)
    )
    return observed_first(list(map(statistics, [records.length[rows].round().clip(1), *simulated])))


def lognormal(fit: "SkipTrackFit", table: pd.DataFrame, prior: bool, seed: int) -> Lengths:
    """Build SkipTrack's simulator, under its posterior or its prior."""
    usable = fit.records.usable
    mean_matrix, steady_matrix = (each.rows(table, usable) for each in fit.designs)
    chosen, place = np.resize(fit.spread_draws(REPLICATES), REPLICATES), usable.cumsum() - 1
    names = "mean_coef", "regularity_coef", "subject_sd", "phi", "skip_prob"
    draws = (
        _prior(fit, table, seed)
        if prior
        else [fit.draws(name)[chosen].astype(float) for name in names]
    )

    def lengths(rng: np.random.Generator, at: int, rows: Any, person: Any) -> Values:
        mean, steady, subject_sd, phi, skip_prob = (each[at] for each in draws)
        firsts = rows[np.searchsorted(person, np.arange(person[-1] + 1))]
        precision = rng.gamma(np.exp(steady_matrix[place[firsts]] @ steady) * phi, 1 / phi) + 1e-30
        level = mean_matrix[place[rows]] @ mean + rng.normal(0, subject_sd, len(firsts))[person]
        count = draw_counts(rng, skip_prob[None], 0 * person)
        return np.asarray(
            count * np.exp(rng.normal(level, precision[person] ** -0.5).clip(-20, 20))
        )

    return lengths


def poisson(fit: "PoissonFit") -> Lengths:
    """Build the Poisson simulator. With its hyperparameters fixed, prior and posterior agree."""
    kappa, g, a, b = fit.hyperparameters.values()

    def lengths(rng: np.random.Generator, at: int, rows: Any, person: Any) -> Values:
        people = person[-1] + 1
        count = draw_counts(rng, rng.beta(a, b, (people, 1)) ** np.arange(fit.model.counts), person)
        return np.asarray(1.0 * rng.poisson(count * rng.gamma(kappa, 1 / g, people)[person]))

    return lengths


def _prior(fit: "SkipTrackFit", table: pd.DataFrame, seed: int) -> list[Values]:
    rng, problem = np.random.default_rng([seed, 1]), fit.model.numpyro_problem(table)
    data = problem.data
    priors, weights = data.priors, data.priors.skip_prob
    coefs = [
        rng.normal(each.prior_mean, each.prior_sd, (REPLICATES, len(each.unit))) @ each.to_coef.T
        for each in (data.mean, data.regularity)
    ]
    parts = zip(fit.designs, coefs, problem.facts["designs"], strict=True)
    coefs = [design.laid_out(coef, today["names"]) for design, coef, today in parts]
    skip_prob = np.ones((REPLICATES, 1))
    if len(weights) > 1:
        shapes = weights[0], weights[1:].sum()
        room = betaincc(*shapes, priors.least_unskipped)
        unskipped = betainccinv(*shapes, room * rng.random((REPLICATES, 1)))
        skip_prob = np.hstack([unskipped, (1 - unskipped) * rng.dirichlet(weights[1:], REPLICATES)])
    spread = abs(rng.normal(0, priors.subject_sd, REPLICATES))
    return [
        *coefs,
        spread,
        rng.lognormal(priors.log_phi[0], priors.log_phi[1], REPLICATES),
        skip_prob,
    ]
