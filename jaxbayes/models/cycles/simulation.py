"""Simulated tracking data with known skips."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.simulation import simulate_coefficients, simulate_covariates
from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, require_between, require_count, require_known
from jaxbayes.models.base import Simulation
from jaxbayes.models.cycles.spec import CycleSpec

PROCESSES = "skiptrack", "poisson", "mixture"
MOST_CYCLES = 10**8
# The mean and about the sd of the predictors of log length and of log precision.
PREDICTORS = (np.log(30), 0.06), (5.5, 0.5)
SUBJECT_SD, PHI = 0.13, 0.01
KAPPA, SKIP_SHAPES = 180, (2, 20)
LUTEAL_SHARE = 0.45


def simulate(
    model: CycleSpec,
    people: int,
    cycles: float | Sequence[int],
    process: str,
    skip_prob: Sequence[float],
    given: Sequence[Mapping[str, float]],
    seed: int,
) -> Simulation:
    """Simulate a table; see `CycleModel.simulate`."""
    require_known(process, PROCESSES, "process")
    require_count("people", people, 1, MOST_CYCLES)
    require_count("seed", seed, 0)
    rng = np.random.default_rng(seed)
    sizes, chances = _sizes(rng, people, cycles), _chances(skip_prob, model.counts)
    person = np.repeat(np.arange(people), sizes)
    texts = model.predictor_texts()
    by_person = simulate_covariates(rng, texts[1:], people).iloc[person].reset_index(drop=True)
    table = simulate_covariates(rng, texts[:1], len(person)).assign(**by_person)
    built = [Design.learn(text, table)[:2] for text in texts]
    coefs = [
        simulate_coefficients(rng, *design, *scale, own)
        for design, scale, own in zip(built, PREDICTORS, given, strict=True)
    ]
    mean, mean_precision = (np.exp(each[1] @ coef) for each, coef in zip(built, coefs, strict=True))
    truth: dict[str, object] = {"mean_coef": ("mean_term", coefs[0])}

    if process == "poisson":
        expected = mean * rng.gamma(KAPPA, 1 / KAPPA, people)[person]
        propensity = rng.beta(*SKIP_SHAPES, people)
        count = draw_counts(rng, propensity[:, None] ** np.arange(model.counts), person)
        length = rng.poisson(count * expected).astype(float)
        truth |= {
            "subject_rate": ("subject", np.bincount(person, expected) / sizes),
            "subject_skip": ("subject", propensity),
        }
    else:
        expected = mean * rng.lognormal(0, SUBJECT_SD, people)[person]
        precision = rng.gamma(mean_precision[sizes.cumsum() - 1] * PHI, 1 / PHI)[person]
        if process == "skiptrack":
            count = 1 + rng.choice(model.counts, len(person), p=chances)
            length = count * expected * rng.lognormal(0, np.minimum(precision**-0.5, 1))
        else:
            # People differ in forgetting, and a length adds up separate cycles, each skewed.
            count = draw_counts(rng, rng.gamma(5 * chances, size=(people, model.counts)), person)
            shape = precision * (1 - LUTEAL_SHARE) ** 2 / 4
            varying = rng.gamma(count * shape, (1 - LUTEAL_SHARE) / shape)
            length = expected * (count * LUTEAL_SHARE + varying)
        truth |= {
            "regularity_coef": ("regularity_term", coefs[1]),
            "subject_sd": SUBJECT_SD,
            "phi": PHI,
            "skip_prob": ("count", chances),
        }
    truth |= {
        "typical_length": ("subject", np.exp(np.bincount(person, np.log(expected)) / sizes)),
        "cycle_count": ("row", count),
    }
    coords = {
        "mean_term": built[0][0].names,
        "regularity_term": built[1][0].names,
        "count": range(1, model.counts + 1),
        "subject": range(1, people + 1),
    }
    table.insert(0, model.subject, person + 1)
    days = np.maximum(length.round(), 1).astype(int)
    if model.start is None:
        table.insert(1, model.outcome, days)
    else:
        table = _with_dates(model, table, days)
    return Simulation(table, xr.Dataset(truth, coords))


def _sizes(rng: np.random.Generator, people: int, cycles: float | Sequence[int]) -> Positions:
    if not np.ndim(cycles):
        require_between("cycles", cycles, 0, MOST_CYCLES / people + 1)
        return np.maximum(rng.poisson(cycles, people), 1)
    sizes = np.asarray(cycles)
    if sizes.shape != (people,) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise InputError(
            f"cycles must be a mean, or {people} whole numbers from 1: one for each person."
        )
    require_count("The total of cycles", sizes.sum(), 1, MOST_CYCLES)
    return sizes


def _chances(skip_prob: Sequence[float], counts: int) -> Values:
    """Fit the probabilities of no skip, one skip and so on to the model's `max_skips`."""
    if np.ndim(skip_prob) != 1 or not len(skip_prob):
        raise InputError("skip_prob lists the probabilities of no skip, one skip and so on.")
    for place, chance in enumerate(skip_prob):
        require_between("Each of skip_prob", chance, -1e-300 if place else 0, 1 + 1e-9)
    chances = np.append(skip_prob, np.zeros(counts))[:counts]
    return np.asarray(chances / chances.sum())


def draw_counts(rng: np.random.Generator, weights: Values, person: Positions) -> Positions:
    """Draw the cycles that each length spans, from its owner's row of weights."""
    below = weights.cumsum(1)
    drawn = rng.random(len(person)) * below[person, -1]
    return 1 + sum((column[person] < drawn for column in below.T[:-1]), np.zeros_like(person))


def _with_dates(model: CycleSpec, table: pd.DataFrame, days: Positions) -> pd.DataFrame:
    """Date each cycle's start, and add each person's last start below them all."""
    ends = pd.Series(days).groupby(table[model.subject]).cumsum()
    last = ~table[model.subject].duplicated(keep="last")
    dated = pd.concat([table, table[last]], ignore_index=True)
    offsets = pd.to_timedelta(np.append(ends - days, ends[last]), "D")
    dated.insert(1, model.outcome, pd.Timestamp("2020-01-01") + offsets)
    numbers = dated.groupby(model.subject).cumcount() + 1
    numbered = {model.cycle: numbers} if model.cycle else {}
    return dated.assign(**dict.fromkeys(model.within, 1), **numbered)
