"""The coefficients' priors, and coordinates in which the posterior is well scaled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from jaxbayes.errors import InputError, listing, number_pairs, require_between, require_known
from jaxbayes.formulas.design import Design
from jaxbayes.tables import Values

type Priors = Mapping[str, Sequence[float]]

SLAB_ROWS = 16_384


@dataclass(frozen=True)
class DefaultPrior:
    """Normal priors for terms that have none of their own. The defaults suit a logit.

    Attributes:
        centre: The mean and sd of the linear predictor at the terms' means.
        slope_sd: The sd of each slope, per sd of its term.
        row_information: Roughly a row's information about its linear predictor.
    """

    centre: Sequence[float] = (0.0, 2.5)
    slope_sd: float = 2.5
    row_information: float = 0.2


REGRESSION_PRIOR = DefaultPrior()


@dataclass(frozen=True)
class Coordinates:
    """Positions with independent normal priors, under which the design is nearly orthogonal.

    All of this is found in float64, so float32 can then sample collinear or badly scaled terms.

    Attributes:
        to_coef: Maps a position to the coefficients in the user's units.
        aliased: Terms that are exact combinations of each other.
    """

    to_coef: Values
    prior_mean: Values
    prior_sd: Values
    aliased: list[str]

    @property
    def cautions(self) -> list[str]:
        """Warn of terms that the data cannot tell apart."""
        return [
            f"The terms {listing(self.aliased, 12)} are exact combinations of each other, so only "
            f"the prior tells their effects apart. Consider leaving one out."
        ] * bool(self.aliased)


def checked_priors(name: str, priors: Any) -> dict[str, tuple[float, float]]:
    """Check a mapping from terms to (mean, sd)."""
    pairs = number_pairs(name, priors, "terms to (mean, sd)")
    for term, (mean, sd) in pairs.items():
        require_between(f"The prior mean of {term}", mean, -1e12, 1e12)
        require_between(f"The prior sd of {term}", sd, 1e-30, 1e12)
    return pairs


def find_coordinates(
    design: Design,
    matrix: Values,
    weights: Values,
    prior_sd: float | None,
    priors: Priors,
    default: DefaultPrior = REGRESSION_PRIOR,
) -> Coordinates:
    """Set up one design's coefficients, given the number of people in each row."""
    size, people = len(design.names), weights.sum()
    if not size:
        raise InputError(
            f"The formula {design.text!r} has no term. For an intercept alone, write 1."
        )
    is_intercept = np.array([term == "1" for term in design.terms])
    if (constant := (matrix.min(0) == matrix.max(0)) & ~is_intercept).any():
        raise InputError(
            f"The term {listing(np.array(design.names)[constant].tolist())} is the same in every "
            f"row used, so its effect cannot be told. Leave it out, or merge the levels concerned."
        )
    means = weights @ matrix / people
    centres = means * ~is_intercept
    scatter = np.zeros((size, size))
    for start in range(0, len(matrix), SLAB_ROWS):
        slab = matrix[start : start + SLAB_ROWS] - centres
        scatter += (slab.T * weights[start : start + SLAB_ROWS]) @ slab
    sds = np.where(is_intercept, 1, np.sqrt(np.diag(scatter) / max(people - 1, 1)))

    # Row j of `views` is the combination of coefficients that has the j-th normal prior.
    views, prior_means, prior_sds = np.eye(size), np.zeros(size), default.slope_sd / sds
    if prior_sd is None:
        views[is_intercept] = means
        prior_means[is_intercept], prior_sds[is_intercept] = default.centre
    else:
        prior_sds[:] = prior_sd
    for term, (mean, sd) in priors.items():
        require_known(
            term, dict.fromkeys([*design.names, *filter("1".__ne__, design.terms)]), "term"
        )
        chosen = np.array([term in pair for pair in zip(design.names, design.terms, strict=True)])
        views[chosen], prior_means[chosen], prior_sds[chosen] = np.eye(size)[chosen], mean, sd

    standardise = np.diag(1 / sds)
    if is_intercept.any():
        standardise[is_intercept] -= centres / sds
    else:
        scatter += people * np.outer(means, means)
    gram = scatter / np.outer(sds, sds)
    prior_root = views @ standardise / prior_sds[:, None]
    precision = default.row_information * gram + prior_root.T @ prior_root
    factor = np.linalg.cholesky(precision + np.diag(1e-12 * np.diag(precision)))
    whiten = solve_triangular(factor, np.eye(size), lower=True).T
    turn, strengths, axes = np.linalg.svd(prior_root @ whiten)
    strengths = np.maximum(strengths, 1e-15)

    spectrum, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))
    aliased = (np.linalg.norm(vectors[:, spectrum < 1e-11], axis=1) > 1e-4) & (len(matrix) > size)
    return Coordinates(
        to_coef=standardise @ whiten @ axes.T,
        prior_mean=turn.T @ (prior_means / prior_sds) / strengths,
        prior_sd=1 / strengths,
        aliased=np.array(design.names)[aliased].tolist(),
    )
