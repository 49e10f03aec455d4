"""Joint-distribution tests: sweeps must leave draws of (parameters, data) where they are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from joint import LIMIT, REPLICATES, bounded, largest_z, stack
from scipy import stats

from jaxbayes_kernels import Block, Kernel
from jaxbayes_kernels.graph import (
    CopulaState,
    GaussianState,
    clusters,
    column,
    copula_data,
    copula_kernel,
    gaussian,
    gaussian_data,
    gaussian_kernel,
    latent,
    warp,
)

S, T, KAPPA = 0.5, 0.05, 1.5


def symmetric(entries, diagonal):
    count, size = diagonal.shape
    matrix = np.zeros((count, size, size))
    matrix[:, *np.triu_indices(size, 1)] = entries
    return matrix + matrix.mT + diagonal[:, None] * np.eye(size)


def prior_precisions(rng, items, unit_diagonal=False, adaptive=True):
    """Draw by rejection. Without `adaptive` the matrices are those at rate 1."""
    kept = []
    while sum(map(len, kept)) < REPLICATES:
        shape = 100_000, items * (items - 1) // 2
        rate = rng.gamma(S, 1 / T, shape) if adaptive else np.ones(shape)
        diagonal = rng.exponential(2, (shape[0], items))
        matrix = symmetric(rng.laplace(0, 1 / rate), diagonal**0 if unit_diagonal else diagonal)
        kept.append(matrix[np.linalg.eigvalsh(matrix)[:, 0] > 0])
    return np.concatenate(kept)[:REPLICATES]


def normal_columns(rng, covariance, count):
    return np.linalg.cholesky(covariance) @ rng.normal(size=(*covariance.shape[:2], count))


def copula_z(cluster_sizes, factorise):
    rng = np.random.default_rng(0)
    items, rows = 3, 9
    index = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes) if cluster_sizes else None
    # One binary item, one ordinal with a gap, one without ties that the first cluster skips.
    skipped = cluster_sizes[0] if cluster_sizes else 1
    observed = [np.arange(rows), np.arange(rows - 1), np.arange(skipped, rows)]
    levels = [np.repeat([0, 1], [6, 3]), np.repeat([0, 1, 2], [2, 3, 3]), np.arange(rows - skipped)]

    precision = prior_precisions(rng, items, unit_diagonal=True)
    values = residual = normal_columns(rng, np.linalg.inv(precision), rows)
    effects = covariance = None
    if cluster_sizes:
        covariance = stats.invwishart.rvs(items + 2, KAPPA * np.eye(items), REPLICATES, rng)
        effects = normal_columns(rng, covariance, len(cluster_sizes)).mT
        values = residual + effects.mT[..., index]
    level = np.full(values.shape, -1, np.int16)
    for item, (cells, ordered) in enumerate(zip(observed, levels, strict=True)):
        level[:, item, cells] = ordered[values[:, item, cells].argsort().argsort()]

    first = np.where(level[0] < 0, np.nan, level[0]).T
    data = stack([copula_data(first, index, s=S, t=T, kappa=KAPPA)] * REPLICATES)
    data = data._replace(answers=data.answers._replace(level=level))
    cutpoints = np.zeros(data.answers.knots.shape)
    sweep = rng.integers(10, size=REPLICATES, dtype=np.int32)
    state = CopulaState(residual, precision, effects, covariance, cutpoints, sweep)

    def statistics(state):
        entries = state.precision[:, *np.triu_indices(items, 1)]
        white = np.linalg.cholesky(state.precision).mT @ state.residual
        parts = [
            np.log(np.abs(entries)),
            np.linalg.slogdet(state.precision)[1],
            (white**2).mean(2),
            *bounded(entries, state.residual[..., [0, -1]], white.mean(2)),
            *bounded(np.diff(np.sort(state.residual))[..., [0, 4]]),
        ]
        if cluster_sizes:
            parts += bounded(state.effects, state.cluster_cov, np.diff(state.effects, axis=1))
            parts += bounded(state.effects.mT[..., index[[0, -1]]] * state.residual[..., [0, -1]])
        return parts

    kernel = copula_kernel(clustered=bool(cluster_sizes), factorise=factorise)
    return largest_z(kernel, state, data, statistics)


def shear_z(kappa):
    """The move is told this κ."""
    rng, items, sizes = np.random.default_rng(0), 4, np.array([2.0, 1, 3, 1, 5])
    precision = 0.3 + np.diag([1.0, 2, 0.5, 1])
    covariance = stats.invwishart.rvs(items + 2, KAPPA * np.eye(items), REPLICATES, rng)
    effects = normal_columns(rng, covariance, len(sizes)).mT
    noise = rng.multivariate_normal(np.zeros(items), np.linalg.inv(precision), effects.shape[:2])
    means, groups = (
        effects + noise / np.sqrt(sizes[:, None]),
        clusters.Clusters(0, sizes, 0, 0, kappa),
    )

    def update(key, effects, tuning, means):
        keys, own = jax.random.split(key), groups._replace(df=jnp.array(items + 2.0))
        root = jnp.linalg.cholesky(
            clusters.draw_covariance(keys[0], effects, own._replace(kappa=KAPPA))
        ).T
        return effects + clusters._shear(
            keys[1], effects, means - effects, root, precision, own
        ), {}

    def statistics(effects):
        return bounded(effects, effects.mT @ effects / 5, effects - means)

    return largest_z(Kernel(None, (Block("shear", update),), None), effects, means, statistics)


def latent_z(counts):
    """Test one item's moves alone, since the rest of a sweep would mend a small error in them."""
    rng = np.random.default_rng(0)
    ordered = np.repeat(np.arange(len(counts)), counts)
    rows = len(ordered) + 2
    mean = rng.normal(size=(REPLICATES, rows))
    values = mean + rng.normal(size=mean.shape)
    level = np.pad(ordered[values[:, 2:].argsort().argsort()], ((0, 0), (2, 0)), constant_values=-1)
    answers = copula_data(ordered[:, None].astype(float), s=S, t=T).answers
    answers = stack([jax.tree.map(lambda leaf: leaf[0], answers)] * REPLICATES)._replace(
        level=level
    )

    def update(key, values, tuning, data):
        keys = jax.random.split(key, 4)
        uniform, refresh = jax.random.uniform(keys[0], (2, rows))
        normal, coins = jax.random.normal(keys[1], warp.KNOTS + 1), jax.random.uniform(keys[2], 2)
        noise = latent.Noise(uniform, refresh < 0.1, warp.Noise(normal, *coins))
        return latent.move(values, *data, jax.random.randint(keys[3], (), 0, 2), noise)[0], {}

    def statistics(values):
        assert (np.diff(np.take_along_axis(level, values[:, 2:].argsort() + 2, 1)) >= 0).all()
        residual = values - mean
        gaps = np.diff(np.sort(values[:, 2:]))
        return [np.log(gaps), residual[:, :3], (residual**2).mean(1), (residual * mean).mean(1)]

    kernel = Kernel(None, (Block("latent", update),), None)
    return largest_z(kernel, values, (mean, answers), statistics)


def gaussian_z(adaptive, factorise):
    rng = np.random.default_rng(0)
    items, rows = 3, 7
    precision = prior_precisions(rng, items, adaptive=adaptive)
    rate = np.ones(REPLICATES)
    if not adaptive:
        rate = rng.exponential(1 / gaussian.SINGLE_RATE_PRIOR, REPLICATES)
        precision /= rate[:, None, None]
    values = normal_columns(rng, np.linalg.inv(precision), rows)
    missing = np.zeros((items, rows), bool)
    missing[[0, 1, 2], [0, 0, 1]] = True
    data = stack([gaussian_data(np.where(missing, np.nan, v).T, s=S, t=T) for v in values])
    state = GaussianState(
        precision, np.zeros((REPLICATES, items)), values * (np.arange(rows) < 2), rate
    )

    def statistics(state):
        # The mean has a flat prior, so only its distance from the data has a law.
        scaled = state.precision * state.rate[:, None, None]
        root = np.sqrt(np.diagonal(state.precision, axis1=1, axis2=2))
        parts = [np.log(np.abs(scaled)), np.linalg.slogdet(state.precision)[1]]
        parts += bounded(scaled, (state.mean - values[..., 2:].mean(2)) * root)
        parts += bounded((state.filled[..., :2] - state.mean[..., None]) * root[..., None])
        return parts if adaptive else [*parts, np.log(state.rate)]

    kernel = gaussian_kernel(gaps=True, adaptive=adaptive, factorise=factorise)
    return largest_z(kernel, state, data, statistics)


@pytest.mark.parametrize(
    ("cluster_sizes", "factorise"),
    [
        pytest.param((), True, marks=pytest.mark.slow),
        ((3, 6), False),
        ((2, 1, 3, 3), True),
    ],
    ids=["no clusters", "fewer clusters than items", "more clusters than items"],
)
def test_copula_kernel_keeps_the_joint_distribution(cluster_sizes, factorise):
    assert copula_z(cluster_sizes, factorise) < LIMIT


def test_shears_keep_the_joint_distribution_under_the_right_prior_alone():
    assert shear_z(KAPPA) < LIMIT < shear_z(1.5 * KAPPA)


@pytest.mark.parametrize("counts", [[20, 3], [9, 2, 12], [1, 2] * 8], ids=str)
def test_latent_moves_keep_their_conditional(counts):
    assert latent_z(counts) < LIMIT


@pytest.mark.parametrize(("adaptive", "factorise"), [(True, True), (True, False), (False, True)])
def test_gaussian_kernel_keeps_the_joint_distribution(adaptive, factorise):
    assert gaussian_z(adaptive, factorise) < LIMIT


@pytest.mark.slow
def test_copula_kernel_that_ignores_the_effects_prior_when_rescaling_fails(plant):
    plant(clusters.ScalePrior, "log_ratio", lambda self, w: 0.0)
    assert copula_z((3, 6), True) > 2 * LIMIT


def test_latent_moves_whose_warp_miscounts_its_jacobian_fail(plant):
    right = warp._draw_stretch

    def wrong(gram, pull, counts, noise):
        return right(gram, pull, counts + (counts > 0), noise)

    plant(warp, "_draw_stretch", wrong)
    assert latent_z([9, 2, 12]) > 2 * LIMIT


def test_gaussian_kernel_whose_jumps_use_the_wrong_prior_fails(plant):
    right = column.jump
    plant(
        column, "jump", lambda current, noise, prior: right(current, noise, prior._replace(s=0.0))
    )
    assert gaussian_z(True, True) > 2 * LIMIT
