"""The data, the state, and the cross-products through which each person enters the likelihood.

Those are its sufficient statistics. The axis `lagged` has each series at each lag, lag by lag.
Values are stored less each person's `offset`, so that their cross-products keep their digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbayes_kernels.draws import inverse, normal_from_precision

type Pages = Float[Array, "page series time"]
type Coefficients = Float[Array, "series lagged"]
type Pair = Float[Array, "2"] | Sequence[float]
type Matrix = Float[Array, "series series"]


class Diary(NamedTuple):
    """Each person's runs end to end, cut into pages. A row is `modelled`, `first`, or padding."""

    values: Pages
    missing: Bool[Array, "page series time"]
    covariates: Float[Array, "page term time"]
    modelled: Float[Array, "page time"]
    first: Float[Array, "page time"]
    owner: Int[Array, " page"]


class Moments(NamedTuple):
    """Cross-products of (values, lagged, covariates, 1), and of (values, 1) in first rows."""

    modelled: Float[Array, "person column column"]
    first: Float[Array, "person series+1 series+1"]


class Priors(NamedTuple):
    """The hyperparameters, in the data's own units but for those of the means.

    Attributes:
        lasso, ridge: The shape and rate of the gamma priors on λ₁² and λ₂.
        spread: The degrees of freedom and scale of the half-t prior on `coef_sd`.
        noise: Those of the noise's Wishart precision.
        covariance: Those of the inverse Wisharts of first entries and of the means.
        location_sd: The prior sd of the population's means, and of the covariates' effects.
        total_sd: For each series, the unit of the priors of its means.
    """

    lasso: Pair
    ridge: Pair
    spread: Pair
    noise: Pair
    covariance: Pair
    location_sd: Float[Array, ""] | float
    total_sd: Float[Array, " series"] | float = 1.0


class Units(NamedTuple):
    """A reported value is `centre` + `sd` × the data's. `to_coef` unwhitens covariates' effects."""

    centre: Float[Array, " series"]
    sd: Float[Array, " series"]
    to_coef: Float[Array, "reported_term term"]


class VarData(NamedTuple):
    """`diary` is None if nothing is missing, and `offset` is zero without person means.

    Only `recorded` needs `units`.
    """

    moments: Moments
    diary: Diary | None
    offset: Float[Array, "person series"]
    priors: Priors
    units: Units | None = None


class Population(NamedTuple):
    """What all people share. The three matrices are precisions."""

    coef: Coefficients
    coef_sd: Coefficients
    covariate_coef: Float[Array, "series term"]
    mean: Float[Array, " series"]
    noise: Matrix
    between: Matrix
    initial: Matrix


class Shrinkage(NamedTuple):
    """Each coefficient's λ₁, the 1/τ that makes its Laplace prior normal, and its λ₂."""

    lasso: Coefficients
    inverse_tau: Coefficients
    ridge: Coefficients


class VarState(NamedTuple):
    """`values` and `moments` are None if nothing is missing.

    The inverse Wishart prior of the means' covariance has the scale diag(`between_scale`²).
    """

    population: Population
    shrinkage: Shrinkage
    subject_coef: Float[Array, "person series lagged"]
    subject_mean: Float[Array, "person series"]
    values: Pages | None
    moments: Moments | None
    between_scale: Float[Array, " series"]


class Centred(NamedTuple):
    """Cross-products of targets (less means and covariates) and lagged values (less means)."""

    targets: Float[Array, "person series series"]
    mixed: Float[Array, "person series lagged"]
    lagged: Float[Array, "person lagged lagged"]


def shifted(pages: Array, lag: int) -> Array:
    """Give each row the one `lag` before it, or after it if `lag` is negative."""
    if lag > 0:
        return jnp.concatenate([jnp.roll(pages[..., -lag:], 1, 0), pages[..., :-lag]], -1)
    return jnp.concatenate([pages[..., -lag:], jnp.roll(pages[..., :-lag], -1, 0)], -1)


def lagged_values(values: Pages, lags: int) -> Float[Array, "page lagged time"]:
    """Give each row the values of those before it."""
    return jnp.concatenate([shifted(values, lag) for lag in range(1, lags + 1)], 1)


def moments_of(values: Pages, diary: Diary, lags: int, people: int) -> Moments:
    """Form each person's cross-products."""

    def products(columns: list[Array], rows: Array) -> Array:
        stacked = jnp.concatenate([*columns, rows[:, None]], 1) * rows[:, None]
        return jax.ops.segment_sum(stacked @ stacked.mT, diary.owner, people, True)

    return Moments(
        products([values, lagged_values(values, lags), diary.covariates], diary.modelled),
        products([values], diary.first),
    )


def current_moments(state: VarState, data: VarData) -> Moments:
    """Take the cross-products of the completed values."""
    return data.moments if state.moments is None else state.moments


def recentred(products: Array, centre: Float[Array, "person column"]) -> Array:
    """Move cross-products that end in a column of ones to a centre, and drop that column."""
    half = products[:, :-1, -1] - products[:, -1:, -1] * centre / 2
    outer = half[:, :, None] * centre[:, None]
    return products[:, :-1, :-1] - outer - outer.mT


def centred(moments: Moments, subject_mean: Array, covariate_coef: Array) -> Centred:
    """Take the means and the covariates' effects out of the cross-products."""
    series, terms = covariate_coef.shape
    width = moments.modelled.shape[-1] - terms - 1
    centre = jnp.pad(jnp.tile(subject_mean, width // series), [(0, 0), (0, terms)])
    products = recentred(moments.modelled, centre)
    rows = products[:, :series]
    targets = rows[..., :series]
    if terms:
        rows -= covariate_coef @ products[:, width:]
        targets = rows[..., :series] - rows[..., width:] @ covariate_coef.T
    return Centred(targets, rows[..., series:width], products[:, series:width, series:width])


def current_centred(state: VarState, data: VarData) -> Centred:
    """Centre the cross-products of the completed values at the state's means and effects."""
    moments = current_moments(state, data)
    return centred(moments, state.subject_mean, state.population.covariate_coef)


def small_product(left: Array, right: Array) -> Array:
    """Multiply stacks of matrices. Tiny ones are quicker elementwise than through a library."""
    if left.shape[-1] > 8:
        return left @ right
    outers = (left[..., at, None] * right[..., None, at, :] for at in range(left.shape[-1]))
    return jnp.asarray(sum(outers))


def normal_step(precision: Array, gradient: Array, normal: Array) -> Array:
    """Draw a change from the normal that has this precision, and this gradient at no change."""
    return normal_from_precision(precision, gradient, normal, jnp.zeros_like(gradient))


def residual_scatter(products: Centred, subject_coef: Array) -> Matrix:
    """Add up the outer products of everyone's residuals."""
    half = products.mixed - small_product(subject_coef, products.lagged) / 2
    explained = jnp.einsum("nrj,nsj->rs", half, subject_coef)
    return products.targets.sum(0) - explained - explained.T


def recorded(
    shared: Population, subject_coef: Array, subject_mean: Array, data: VarData, means: bool
) -> dict[str, Array]:
    """Name what either sampler records. What forecasts need is also kept with the people."""
    assert data.units is not None
    series, (centre, sd, to_coef) = len(shared.noise), data.units

    def by_lag(coef: Array) -> Array:
        return coef.reshape(*coef.shape[:-1], -1, series).swapaxes(-2, -3) * (sd[:, None] / sd)

    matrices = {"noise_cov": shared.noise}
    if means:
        matrices |= {"mean_cov": shared.between, "initial_cov": shared.initial}
    covariances = jax.vmap(inverse)(jnp.stack(list(matrices.values()))) * jnp.outer(sd, sd)
    draws = {"coef": by_lag(shared.coef), "coef_sd": by_lag(shared.coef_sd)}
    draws |= dict(zip(matrices, covariances[:, *jnp.triu_indices(series)], strict=True))
    thinned = {"subject_coef": by_lag(subject_coef), "kept_noise_cov": covariances[0]}
    if means:
        draws["mean"] = centre + sd * shared.mean
        thinned["subject_mean"] = centre + sd * (subject_mean + data.offset)
        thinned["kept_initial_cov"] = covariances[2]
    if shared.covariate_coef.size:
        per_unit = sd[:, None] * (shared.covariate_coef[:, None] * to_coef).sum(-1)
        draws["covariate_coef"] = thinned["kept_covariate_coef"] = per_unit
    return draws | thinned
