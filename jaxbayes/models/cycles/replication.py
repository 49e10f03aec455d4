"""Records simulated for new people like the fitted ones, for the predictive checks."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import betaincc, betainccinv

from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import Flags, Positions, Values
from jaxbayes.models.cycles.data import Records
from jaxbayes.models.cycles.forecasts import PopulationDraws
from jaxbayes.models.cycles.problem import SkipTrackProblem
from jaxbayes.models.cycles.simulation import draw_counts
from jaxbayes.results.checking import REPLICATES, Replicated, observed_first
from jaxbayes_kernels.shapes import evenly_spaced

# From a generator, a replicate's number, some table rows and their people, to those rows' lengths.
type Lengths = Callable[[np.random.Generator, int, Positions, Positions], Values]

MOST_PEOPLE = 1500


def replicate(records: Records, lengths: Lengths, seed: int) -> Replicated:
    """Compare the spread of lengths overall, within people and between them."""
    rng, people = np.random.default_rng(seed), evenly_spaced(len(records.subjects), MOST_PEOPLE)
    chosen = records.kept & np.isin(records.person, people)
    rows = records.order[chosen[records.order]]
    rows = rows[np.argsort(records.person[rows], kind="stable")]
    person = np.unique(records.person[rows], return_inverse=True)[1]
    same = np.diff(person) == 0

    def statistics(length: Values) -> dict[str, float]:
        close = np.abs(np.diff(length))[same] <= 2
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
            "Share within 2 days of the one before": close.mean() if len(close) else np.nan,
            "Sd of people's mean log length": middle.std(),
        }

    simulated = (lengths(rng, at, rows, person).round().clip(1, 1e6) for at in range(REPLICATES))
    return observed_first(list(map(statistics, [records.length[rows].round().clip(1), *simulated])))


def lognormal(matrices: Sequence[Values], usable: Flags, population: PopulationDraws) -> Lengths:
    """Build SkipTrack's simulator, from both designs' matrices over the usable rows."""
    (mean_matrix, regularity_matrix), place = matrices, usable.cumsum() - 1
    draws = [each.astype(float) for each in population]

    def lengths(rng: np.random.Generator, at: int, rows: Positions, person: Positions) -> Values:
        mean, regularity, subject_sd, phi, skip_prob = (each[at] for each in draws)
        firsts = rows[np.searchsorted(person, np.arange(person[-1] + 1))]
        shape = np.exp(regularity_matrix[place[firsts]] @ regularity) * phi
        precision = rng.gamma(shape, 1 / phi) + 1e-30
        level = mean_matrix[place[rows]] @ mean + rng.normal(0, subject_sd, len(firsts))[person]
        count = draw_counts(rng, skip_prob[None], 0 * person)
        return count * np.exp(rng.normal(level, precision[person] ** -0.5).clip(-20, 20))

    return lengths


def poisson(hyperparameters: Sequence[float], counts: int) -> Lengths:
    """Build the Poisson simulator. With its hyperparameters fixed, prior and posterior agree."""
    kappa, g, a, b = hyperparameters

    def lengths(rng: np.random.Generator, at: int, rows: Positions, person: Positions) -> Values:
        people = person[-1] + 1
        count = draw_counts(rng, rng.beta(a, b, (people, 1)) ** np.arange(counts), person)
        return np.asarray(1.0 * rng.poisson(count * rng.gamma(kappa, 1 / g, people)[person]))

    return lengths


def prior_draws(problem: SkipTrackProblem, designs: Sequence[Design], seed: int) -> PopulationDraws:
    """Draw from a problem's prior, with the coefficients laid out as in a fit's `designs`."""
    rng, data = np.random.default_rng([seed, 1]), problem.data
    priors, weights = data.priors, data.priors.skip_prob
    coefs = [
        rng.normal(each.prior_mean, each.prior_sd, (REPLICATES, len(each.unit))) @ each.to_coef.T
        for each in (data.mean, data.regularity)
    ]
    parts = zip(designs, coefs, problem.facts.designs, strict=True)
    mean, regularity = (design.laid_out(coef, today.names) for design, coef, today in parts)
    skip_prob = np.ones((REPLICATES, 1))
    if len(weights) > 1:
        shapes = weights[0], weights[1:].sum()
        mass = betaincc(*shapes, priors.least_unskipped)
        unskipped = betainccinv(*shapes, mass * rng.random((REPLICATES, 1)))
        skip_prob = np.hstack([unskipped, (1 - unskipped) * rng.dirichlet(weights[1:], REPLICATES)])
    subject_sd = abs(rng.normal(0, priors.subject_sd, REPLICATES))
    phi = rng.lognormal(priors.log_phi[0], priors.log_phi[1], REPLICATES)
    return PopulationDraws(mean, regularity, subject_sd, phi, skip_prob)
