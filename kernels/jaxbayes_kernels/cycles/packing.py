"""Turn NumPy arrays of cycle lengths into the kernels' data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbayes_kernels.cycles import slabs
from jaxbayes_kernels.cycles.model import Linear, Priors, SkipTrackData
from jaxbayes_kernels.cycles.poisson import Hyperparameters, PoissonData
from jaxbayes_kernels.shapes import Positions, Values, evenly_spaced

MOST_SHOWN, MOST_WATCHED = 10_000, 12


class Cycles:
    """People's cycles, partitioned into slabs, with a first guess at each person's level.

    Args:
        person: Whose each cycle is, numbered from 0.
        length: Each cycle's length in days.
        counts: The most true cycles that one length can span.
        people: Their number, if the last ones have no cycles.
        padded: Rounds up the slabs' sizes. Without it there is one exact slab.
        typical: The usual length of one true cycle. By default it is estimated.

    Example:
        cycles = Cycles(np.array([0, 0, 1, 1]), np.array([28, 57, 31, 30]), counts=3)
    """

    def __init__(
        self,
        person: Positions,
        length: Values,
        counts: int,
        people: int | None = None,
        padded: Callable[[int], int] | None = None,
        typical: float | None = None,
    ):
        self.person, self.length = person, np.asarray(length, float)
        self.people = int(person.max()) + 1 if people is None else people
        # This quantile is one cycle even if nearly half of the lengths span several.
        self.typical = typical or float(np.quantile(self.length, 0.35))
        slab_cycles = slabs.SLAB_CYCLES if padded else None
        self.packing = slabs.pack(self.person, self.people, slab_cycles, padded or int)
        self.sizes = np.bincount(self.person, minlength=self.people)
        level, multiple = np.log(self.typical), self.length / self.typical
        offsets = np.log(multiple / np.clip(np.round(multiple - 0.1), 1, counts))
        self.guess = self.packing.people(level + self.means(offsets), level)
        # Those whose lengths lie furthest from any multiple of the typical one.
        ambiguous_first = np.argsort(-self.means(offsets**2), kind="stable")
        self.watched = np.sort(ambiguous_first[:MOST_WATCHED])
        self.shown = evenly_spaced(self.people, MOST_SHOWN)

    def means(self, values: Values) -> Values:
        """Average the values of each person's cycles. People without any get 0."""
        return np.bincount(self.person, values, self.people) / np.maximum(self.sizes, 1)


class Covariates(NamedTuple):
    """People's covariates, and the prior of their coefficients.

    Attributes:
        values: Person × term. The first term is the intercept.
        to_coef: Maps the position that is sampled to the coefficients.
        prior_mean, prior_sd: Those of the position's independent normal priors.
    """

    values: Values
    to_coef: Values
    prior_mean: Values
    prior_sd: Values


def skiptrack_data(
    cycles: Cycles,
    mean: Covariates,
    regularity: Covariates,
    priors: Priors,
    within: Values | None = None,
    length: Values | None = None,
) -> SkipTrackData:
    """Pack cycles for `skiptrack_kernel`.

    Args:
        cycles: The lengths and their owners.
        mean: The covariates of a person's mean log length.
        regularity: Those of their log precision.
        priors: Those of all but the coefficients. Numbers and lists will do.
        within: Cycle × term: each cycle's covariates of the mean, less its owner's.
        length: Lengths to model in place of those of `cycles`.

    Example:
        ones = np.ones((cycles.people, 1))
        mean = Covariates(ones, np.eye(1), np.log([30.0]), np.array([1.0]))
        regularity = Covariates(ones, np.eye(1), np.array([5.5]), np.array([2.0]))
        data = skiptrack_data(cycles, mean, regularity, Priors(0.5, (-4.6, 2), (5, 1, 1), 0.5))
    """
    packing = cycles.packing

    def linear(covariates: Covariates) -> Linear:
        values, to_coef, *normal = covariates
        unit = np.linalg.solve(to_coef, np.eye(len(to_coef))[0])
        return Linear._make([packing.people(values @ to_coef), *normal, to_coef, unit])

    length = cycles.length if length is None else length
    logs = packing.cycles(np.log(length), np.log(cycles.typical))
    within = None if within is None or not within.any() else packing.cycles(within @ mean.to_coef)
    parts = linear(mean), linear(regularity), Priors._make(np.array(each, float) for each in priors)
    watched = packing.person_at[cycles.watched]
    return SkipTrackData._make([packing.slabs, logs, within, *parts, cycles.guess, watched])


def poisson_data(cycles: Cycles, hyperparameters: Hyperparameters[float]) -> PoissonData:
    """Pack cycles for `poisson_kernel`.

    Args:
        cycles: The lengths, in whole days, and their owners.
        hyperparameters: The priors of people's rates and propensities.

    Example:
        data = poisson_data(cycles, Hyperparameters(kappa=180, g=6, a=2, b=20))
    """
    packing, fixed = cycles.packing, Hyperparameters(*map(float, hyperparameters))
    length = packing.cycles(cycles.length, cycles.typical)
    days = packing.people(cycles.means(cycles.length) * cycles.sizes)
    shown, watched = packing.person_at[cycles.shown], packing.person_at[cycles.watched]
    return PoissonData._make([packing.slabs, length, days, fixed, cycles.guess, shown, watched])
