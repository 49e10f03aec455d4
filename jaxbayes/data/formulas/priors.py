"""The prior of a formula's coefficients, and coordinates in which the posterior is well scaled.

The default prior is a function of the linear predictor alone, so no coding of the design moves it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from jaxbayes.data.formulas.design import Design
from jaxbayes.data.formulas.levels import groupings
from jaxbayes.data.formulas.standardising import Standardised, triangular_root
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError, listing, number_pairs, require_between, require_known

type Priors = Mapping[str, Sequence[float]]

MOST_NAMED = 12


@dataclass(frozen=True)
class Prior:
    """Normal priors on the coefficients of one formula. The defaults suit a logit.

    Attributes:
        own: By term or coefficient, a mean and sd in the user's units.
        raw_sd: If given, the sd of every other coefficient, in place of the default prior.
        centre: The mean and sd of the linear predictor at the columns' means. With None, the model
            has an intercept of its own, and the coordinates are those of the centred slopes.
        slope_sd: The sd of each whitened slope, and of each level's distance from the centre.
        row_information: Roughly a row's information about its linear predictor.
    """

    own: Priors = field(default_factory=dict)
    raw_sd: float | None = None
    centre: Sequence[float] | None = (0.0, 2.5)
    slope_sd: float = 2.5
    row_information: float = 0.2


class Coordinates(NamedTuple):
    """Positions with independent normal priors, under which the design is nearly orthogonal.

    All of this is found in float64, so float32 can then sample collinear or badly scaled terms.

    Attributes:
        to_coef: Maps a position to the coefficients in the user's units.
    """

    to_coef: Values
    prior_mean: Values
    prior_sd: Values


class LinearPredictor(NamedTuple):
    """A formula bound to a table and a prior, with what the user should know of its columns."""

    design: Design
    matrix: Values
    coordinates: Coordinates
    notes: list[str]
    cautions: list[str]


def checked_priors(name: str, priors: object) -> dict[str, tuple[float, float]]:
    """Check a mapping from terms to (mean, sd)."""
    pairs = number_pairs(name, priors, "terms to (mean, sd)")
    for term, (mean, sd) in pairs.items():
        require_between(f"The prior mean of {term}", mean, -1e12, 1e12)
        require_between(f"The prior sd of {term}", sd, 1e-30, 1e12)
    return pairs


def slopes_in_words(sd: float, former: bool) -> str:
    """Describe the default prior of a fit's slopes, for its methods."""
    if former:
        return f"independent normal priors with mean 0 and sd {sd:g} per sd of each term"
    return (
        f"a normal prior with mean 0 and sd {sd:g} on the whitened design (a g-prior), times one "
        f"with that sd on each factor level's distance from the mean linear predictor"
    )


def linear_predictor(
    text: str, table: pd.DataFrame, kept: Flags, prior: Prior, weights: Values | None = None
) -> LinearPredictor:
    """Build a formula's design on the `kept` rows, each of which stands for `weights` people.

    A column under the default prior is left out if it is aliased: a combination of earlier ones.

    Args:
        text: The right-hand side of a formula.
        table: A table whose columns have been read as `formula_kinds` says.
        kept: Flags the rows to use, which have no gaps.
        prior: The prior of the coefficients.
        weights: One for each kept row. By default, 1.

    Example:
        own = linear_predictor("age + sex", table, np.ones(len(table), bool), Prior())
        predictor = own.matrix @ own.coordinates.to_coef @ position
    """
    design, matrix, factors = Design.learn(text, table, kept, weights)
    weights = np.ones(len(matrix)) if weights is None else weights
    if not design.names:
        raise InputError(f"The formula {text!r} has no term. For an intercept alone, write 1.")
    is_intercept = np.array([term == "1" for term in design.terms])
    _require_variation(design, matrix if weights.all() else matrix[weights > 0])
    own_mean, own_sd = _own_priors(design, prior, is_intercept)
    default = np.isnan(own_sd)
    if default.sum() > weights.sum():
        raise InputError(
            f"The formula has {default.sum():,} coefficients for {weights.sum():,.0f} rows. Leave "
            f"terms out, or give them priors: for a regression, `prior_sd` or `priors`."
        )
    columns = Standardised(matrix, weights, is_intercept)
    left_out = columns.dependent(default | is_intercept)
    present = ~np.isin(np.arange(len(default)), list(left_out))
    notes, cautions = _left_out_in_words(design, left_out)
    aliased = columns.dependent(present) if not default.all() and len(matrix) > len(default) else {}
    if aliased:
        cautions.append(
            f"Only the prior tells these effects apart: {_combinations(design, aliased)}. "
            f"Consider leaving them out."
        )

    # Each row of `root` combines the standardised coefficients, and has a unit normal prior.
    by_level = columns.level_means(groupings(design.predictors.terms, factors))
    root = np.vstack([columns.root, by_level]) / prior.slope_sd
    root = np.vstack([root * ~is_intercept, is_intercept / (prior.centre or (0, 1))[1]])
    target = root[:, is_intercept].sum(1) * (prior.centre or (0, 1))[0]
    # The part of those rows that bears on the default columns is their prior given the others.
    rotation = np.linalg.qr(root[:, default & present])[0].T
    root = np.vstack([rotation @ root, columns.to_coef[~default] / own_sd[~default, None]])
    target = np.concatenate([rotation @ target, (own_mean / own_sd)[~default]])

    data_root = np.sqrt(prior.row_information * weights.sum()) * columns.root
    sampled = present & ~(is_intercept & (prior.centre is None))
    to_standard, *normal = _whiten(root[:, sampled], target, data_root[:, sampled])
    coordinates = Coordinates(columns.to_coef[np.ix_(sampled, sampled)] @ to_standard, *normal)
    matrix = matrix[:, present] if left_out else matrix
    return LinearPredictor(design.without(left_out), matrix, coordinates, notes, cautions)


def _require_variation(design: Design, matrix: Values) -> None:
    """Refuse a term that never varies. A part of one, as an empty cell is, can be left out."""
    varies = pd.Series(matrix.min(0) < matrix.max(0)).groupby(design.terms).any()
    mains = {term for term, factors in design.factor_counts.items() if factors == 1} - {"1"}
    if constant := [term for term in varies.index[~varies] if term in mains]:
        raise InputError(
            f"The term {listing(constant)} is the same in every row used, so its effect cannot be "
            f"told. Leave it out."
        )


def _own_priors(design: Design, prior: Prior, is_intercept: Flags) -> tuple[Values, Values]:
    """Give each column's own prior mean and sd, the latter NaN where it has the default."""
    mean, sd = np.zeros(len(is_intercept)), np.full(len(is_intercept), prior.raw_sd or np.nan)
    names, terms = np.array(design.names), np.array(design.terms)
    known = [*names[~is_intercept | (prior.centre is not None)], *terms[~is_intercept]]
    for term, pair in prior.own.items():
        require_known(term, dict.fromkeys(map(str, known)), "term")
        chosen = (names == term) | (terms == term)
        mean[chosen], sd[chosen] = pair
    return mean, sd


def _whiten(prior_root: Values, target: Values, data_root: Values) -> tuple[Values, Values, Values]:
    """Find axes that whiten the likely posterior, and along which the prior is independent."""
    size = prior_root.shape[1]
    if not size:
        return np.zeros((0, 0)), np.zeros(0), np.zeros(0)
    whiten = solve_triangular(triangular_root(np.vstack([data_root, prior_root])), np.eye(size))
    rotation, singular, axes = np.linalg.svd(prior_root @ whiten, full_matrices=False)
    singular = np.maximum(singular, 1e-15)
    return whiten @ axes.T, rotation.T @ target / singular, 1 / singular


def _left_out_in_words(
    design: Design, left_out: Mapping[int, Values]
) -> tuple[list[str], list[str]]:
    """Give notes and cautions. A column that a spline's basis can spare is no cause for alarm."""
    terms = np.array(design.terms)
    spare = {
        at: weights
        for at, weights in left_out.items()
        if set(terms[_parts(weights)]) - {"1"} == {terms[at]}
        and design.factor_counts[terms[at]] == 1
    }
    notes, cautions = [], []
    if spare:
        names = listing(design.names[at] for at in spare)
        notes.append(f"Left out, since the rest of its term implies it: {names}.")
    if lost := {at: weights for at, weights in left_out.items() if at not in spare}:
        cautions.append(
            f"Left out of the formula: {_combinations(design, lost)}. An empty cell of an "
            f"interaction has this result. Those other terms take in its effect, so they lose "
            f"their usual meaning, and predictions and contrasts that would need it are refused."
        )
    return notes, cautions


def _combinations(design: Design, dependent: Mapping[int, Values]) -> str:
    names = np.array(design.names)
    phrases = [
        f"{design.names[at]!r}, an exact combination of {listing(names[_parts(weights)].tolist())}"
        if weights.any()
        else f"{design.names[at]!r}, zero in every row"
        for at, weights in islice(dependent.items(), MOST_NAMED)
    ]
    more = len(dependent) - len(phrases)
    return "; ".join(phrases) + (f"; and {more:,} more" if more else "")


def _parts(weights: Values) -> Flags:
    return np.asarray(abs(weights) > 1e-9 * abs(weights).max())
