"""Cluster effects and their covariance.

The effects (cluster × item) have a matrix-t prior (Dawid 1981). That is a normal mixture over an
item × item covariance, and equally over a cluster × cluster one. Conditioning on the larger of the
two pins the effects to their own span, so every move here mixes over the smaller.

Everything here is standardised: each item is in units of its own √kappa, so the prior's scale is I.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbayes_kernels import draws
from jaxbayes_kernels.graph.column import Scalar

type Effects = Float[Array, "cluster item"]

# Odd, so that the rounds' overrelaxed steps do not cancel.
ROUNDS = 5
RELAXATION = -0.97
MOST_SHEARS, SHEAR_RELAXATION = 40, -0.5


class Clusters(NamedTuple):
    """The grouping of rows, and the effects' covariance prior, InverseWishart(df, diag(kappa)).

    `unasked` marks the items that nobody in a cluster answered. `kappa` is None where each item's
    is learned.
    """

    member_of: Int[Array, " row"]
    sizes: Float[Array, " cluster"]
    unasked: Bool[Array, "cluster item"]
    df: Scalar
    kappa: Scalar | None


class ScalePrior(NamedTuple):
    """How the prior of an item's effects responds when they are multiplied by √w."""

    power: Array
    linear: Array
    inverse: Array

    def log_ratio(self, w: Array) -> Array:
        """Return the change in the log prior, its Jacobian included."""
        return self.power * jnp.log(w) - (self.linear * (w - 1) + self.inverse * (1 / w - 1)) / 2


def draw_covariance(key: PRNGKeyArray, effects: Effects, clusters: Clusters) -> Array:
    """Draw the item × item covariance of the effects."""
    bartlett = _bartletts(key, clusters, effects.shape[1], 1)[0]
    root = _covariance_root(effects, bartlett)
    return root.T @ root


def draw_scale_prior(key: PRNGKeyArray, effects: Effects, clusters: Clusters) -> ScalePrior:
    """Draw the mixing covariance, given which each item's effects can be rescaled by themselves."""
    vectors = _short_vectors(effects)
    bartlett = _bartletts(key, clusters, vectors.shape[1], 1)[0]
    whiten = jnp.linalg.inv(_covariance_root(vectors, bartlett))
    zeros = jnp.zeros_like(effects[0])
    if _has_few_clusters(effects):
        return ScalePrior(zeros + len(effects) / 2, jnp.square(vectors @ whiten).sum(1), zeros)
    return ScalePrior(zeros - clusters.df / 2, zeros, jnp.square(whiten).sum(1))


def update(
    key: PRNGKeyArray,
    effects: Effects,
    residual_means: Effects,
    precision: Array,
    clusters: Clusters,
) -> tuple[Effects, Effects]:
    """Move the effects given each cluster's mean residual, and return both.

    The latent values stay as they are, but for a common shift of each item, and for unasked items,
    whose values follow their effect.
    """
    bartlett_key, normal_key, common_key, shear_key = jax.random.split(key, 4)
    few = _has_few_clusters(effects)
    vectors, residuals = _short_vectors(effects), _short_vectors(residual_means)
    unasked = _short_vectors(clusters.unasked)
    # Rotate the long axis so that the data's precision along it is diagonal.
    if few:
        long_precision, rotation = jnp.linalg.eigh(precision)
        short_precision = jnp.diag(clusters.sizes)
    else:
        long_precision, short_precision = clusters.sizes, precision

    def one_round(
        carry: tuple[Array, Array], noise: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (vectors, residuals), (bartlett, normal) = carry, noise
        root = _covariance_root(vectors, bartlett)
        whiten = jnp.linalg.inv(root)
        vectors = _redraw_unasked(vectors, whiten @ whiten.T, unasked, normal[0])
        eigenvalues, basis = jnp.linalg.eigh(root @ short_precision @ root.T)
        colour = basis.T @ root
        # Not through the eigenvalues: beside a large scale, those of a tiny one are rounded away.
        gradients = precision @ residuals if few else residuals * clusters.sizes[:, None]
        white = jnp.stack([vectors @ (whiten @ basis), gradients @ (short_precision @ colour.T)])
        white = rotation.T @ white if few else white
        information = jnp.maximum(jnp.outer(long_precision, eigenvalues), 0)
        change = _overrelax(white[0], white[1], information, normal[1]) @ colour
        change = rotation @ change if few else change
        return (vectors + change, residuals - change), None

    bartletts = _bartletts(bartlett_key, clusters, vectors.shape[1], ROUNDS + 1)
    normals = jax.random.normal(normal_key, (ROUNDS, 2, *vectors.shape), effects.dtype)
    (vectors, residuals), _ = lax.scan(one_round, (vectors, residuals), (bartletts[1:], normals))
    if not few:
        root = _covariance_root(vectors, bartletts[0])
        change = _shear(shear_key, vectors, residuals, root, precision, clusters)
        vectors, residuals = vectors + change, residuals - change
    effects, residual_means = (vectors.T, residuals.T) if few else (vectors, residuals)
    return _redraw_common_shift(common_key, effects, clusters), residual_means


def _has_few_clusters(effects: Effects) -> bool:
    return effects.shape[0] < effects.shape[1]


def _short_vectors(effects: Effects) -> Array:
    """Lay the effects out as rows that are independent given the smaller covariance."""
    return effects.T if _has_few_clusters(effects) else effects


def _bartletts(key: PRNGKeyArray, clusters: Clusters, size: int, count: int) -> Array:
    return draws.bartlett_factors(key, clusters.df + len(clusters.sizes), size, count)


def _covariance_root(vectors: Array, bartlett: Array) -> Array:
    """Draw G, where GᵀG is the covariance of the rows of `vectors` given those rows."""
    # QR, since a sum of squares would round the prior away beside one large effect.
    ridge = jnp.eye(vectors.shape[1], dtype=vectors.dtype)
    scale_root = jnp.linalg.qr(jnp.concatenate([vectors, ridge]), mode="r")
    return draws.inverse_wishart_root(scale_root, bartlett)


def _overrelax(effects: Array, gradients: Array, precision: Array, normal: Array) -> Array:
    """Give the change in independent N(0, 1) effects from their log-likelihood's derivatives."""
    share = precision / (1 + precision)
    deviation = (effects - gradients) / (1 + precision)
    fresh = normal * lax.rsqrt(1 + precision)
    return draws.overrelax(deviation, fresh, RELAXATION * share) - deviation


def _shear(
    key: PRNGKeyArray,
    effects: Effects,
    residuals: Effects,
    root: Array,
    precision: Array,
    clusters: Clusters,
) -> Effects:
    """Redraw the covariance's triangular root row by row, and return the change in the effects.

    This is a non-centred move. Among many small clusters the covariance is nearly singular, and
    the effects would otherwise hold its axes still.
    """
    (order_key, normal_key), items = jax.random.split(key), len(root)
    order = draws.open_uniform(order_key, (items,), root.dtype).argsort()
    triangle = jnp.linalg.qr(root[:, order], mode="r")
    whiten = solve_triangular(triangle, jnp.eye(items, dtype=root.dtype))
    standard = effects[:, order] @ whiten
    # A row gains multiples of the later ones, which are still as they were.
    rows = triangle[:, order.argsort()]
    weighted, projected = standard.T * clusters.sizes, rows @ precision
    gram, information = weighted @ standard, projected @ rows.T

    def redraw(
        carry: tuple[Array, Array], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        (whiten, gradients), (row, normal) = carry, inputs
        later, own = (jnp.arange(items) > row).astype(root.dtype), whiten[:, row]
        step_precision = gram[row, row] * information * jnp.outer(later, later)
        step_precision += (own @ own) * jnp.eye(items)
        gradient = later * (gradients[row] + own @ whiten)
        conditional = step_precision, gradient, normal, 0 * gradient
        step = later * draws.normal_from_precision(*conditional, SHEAR_RELAXATION)
        gradients -= jnp.outer(gram[row], information @ step)
        return (whiten - jnp.outer(own, step), gradients), step

    count = min(items - 1, MOST_SHEARS)
    inputs = jnp.arange(count), jax.random.normal(normal_key, (count, items), root.dtype)
    steps = lax.scan(redraw, (whiten, weighted @ residuals @ projected.T), inputs)[1]
    return standard[:, :count] @ (steps @ rows)


def _redraw_unasked(vectors: Array, precision: Array, unasked: Array, normal: Array) -> Array:
    """Draw from the prior the effects that no answer bears on."""

    def redraw(position: Array, vectors: Array) -> Array:
        own = precision[position, position]
        step = normal[:, position] * lax.rsqrt(own) - vectors @ precision[position] / own
        return vectors.at[:, position].add(jnp.where(unasked[:, position], step, 0))

    return lax.fori_loop(0, jnp.where(unasked.any(), len(precision), 0), redraw, vectors)


def _redraw_common_shift(key: PRNGKeyArray, effects: Effects, clusters: Clusters) -> Effects:
    """Draw the mean over clusters, which ranks cannot see, from its t prior given the contrasts."""
    count, items = effects.shape
    normal_key, gamma_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (count + items,), effects.dtype)
    chi_square = 2 * draws.gamma(gamma_key, (clusters.df + count - items) / 2, (), effects.dtype)
    contrasts = effects - effects.mean(0)
    common = normal[:count] @ contrasts + normal[count:]
    return contrasts + common * lax.rsqrt(count * chi_square)
