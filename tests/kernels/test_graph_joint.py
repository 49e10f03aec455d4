"""Joint-distribution tests: sweeps must leave draws of (parameters, data) where they are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from joint import LIMIT, REPLICATES, bounded, in_each_dtype, largest_z, repeated, stack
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
    scales,
    warp,
)

S, T, KAPPA = 0.5, 0.05, 1.5
# Worse matrices are all but singular to float32. At 1 in 1,000 they are too few to move a z-score.
WORST_CONDITION = 5000

pytestmark = pytest.mark.long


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
        spectrum = np.linalg.eigvalsh(matrix)
        kept.append(matrix[spectrum[:, 0] > spectrum[:, -1] / WORST_CONDITION])
    return np.concatenate(kept)[:REPLICATES]


def normal_columns(rng, covariance, count):
    return np.linalg.cholesky(covariance) @ rng.normal(size=(*covariance.shape[:2], count))


def prior_effects(rng, count, items, kappa):
    """Draw the effects, their covariance and, unless it is given, kappa."""
    learned = rng.gamma(0.5, 2, (REPLICATES, items)) if kappa is None else None
    scale = np.sqrt(learned[:, None] if kappa is None else np.full((1, items), kappa))
    standard = stats.invwishart.rvs(items + 2, np.eye(items), REPLICATES, rng)
    effects = normal_columns(rng, standard, count).mT * scale
    return effects, standard * scale * scale.mT, learned


def copula_z(cluster_sizes, factorise, kappa, dtype="float32"):
    rng = np.random.default_rng(0)
    items, rows = 3, 9
    index = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes) if cluster_sizes else None
    # One binary item, one ordinal with a gap, one without ties that the first cluster skips.
    skipped = cluster_sizes[0] if cluster_sizes else 1
    observed = [np.arange(rows), np.arange(rows - 1), np.arange(skipped, rows)]
    levels = [np.repeat([0, 1], [6, 3]), np.repeat([0, 1, 2], [2, 3, 3]), np.arange(rows - skipped)]

    precision = prior_precisions(rng, items, unit_diagonal=True)
    values = residual = normal_columns(rng, np.linalg.inv(precision), rows)
    effects = covariance = learned = None
    if cluster_sizes:
        effects, covariance, learned = prior_effects(rng, len(cluster_sizes), items, kappa)
        values = residual + effects.mT[..., index]
    level = np.full(values.shape, -1, np.int16)
    for item, (cells, ordered) in enumerate(zip(observed, levels, strict=True)):
        level[:, item, cells] = ordered[values[:, item, cells].argsort().argsort()]

    first = np.where(level[0] < 0, np.nan, level[0]).T
    data = stack([copula_data(first, index, s=S, t=T, kappa=kappa)] * REPLICATES)
    data = data._replace(answers=data.answers._replace(level=level))
    cutpoints = np.zeros(data.answers.knots.shape)
    sweep = rng.integers(10, size=REPLICATES, dtype=np.int32)
    state = CopulaState(residual, precision, effects, covariance, cutpoints, sweep, learned)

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
        if learned is not None:
            variance = np.diagonal(state.cluster_cov, axis1=1, axis2=2)
            parts += [state.kappa, np.log(state.kappa), np.log(variance / state.kappa)]
            parts += bounded(state.effects / np.sqrt(state.kappa[:, None]))
        return parts

    kernel = copula_kernel(clustered=bool(cluster_sizes), factorise=factorise)
    return largest_z(kernel, state, data, statistics, dtype=dtype)


def move_z(update, state, data, statistics, dtype):
    """Test one move alone, since the rest of a sweep would mend a small error in it."""
    block = Block("move", lambda key, state, tuning, data: (update(key, state, data), {}))
    return largest_z(Kernel(None, (block,), None), state, data, statistics, dtype=dtype)


def cluster_means(rng, count, kappa):
    """Draw four items' effects, with their clusters' mean residuals."""
    sizes, precision = np.array([2.0, 1, 3, 1, 5])[:count], 0.8 + np.diag([0.5, 1, 0.3, 0.5])
    effects, _, learned = prior_effects(rng, count, 4, kappa)
    noise = rng.multivariate_normal(np.zeros(4), np.linalg.inv(precision), effects.shape[:2])
    unasked = np.arange(effects[0].size).reshape(count, 4) == 1
    groups = clusters.Clusters(0, sizes, unasked, np.array(6.0), None)
    return effects, noise / np.sqrt(sizes[:, None]), learned, repeated((precision, groups))


def shear_z(kappa, dtype="float32"):
    """The effects have this κ, and the move takes it to be 1."""
    effects, residuals, _, given = cluster_means(np.random.default_rng(0), 5, kappa)
    means = effects + residuals

    def update(key, effects, data):
        keys, (means, precision, groups) = jax.random.split(key), data
        covariance = clusters.draw_covariance(keys[0], effects / kappa**0.5, groups) * kappa
        root = jnp.linalg.cholesky(covariance).T
        return effects + clusters._shear(keys[1], effects, means - effects, root, precision, groups)

    def statistics(effects):
        return bounded(effects, effects.mT @ effects / 5, effects - means)

    return move_z(update, effects, (means, *given), statistics, dtype)


def centred_z(count, dtype="float32"):
    effects, _, kappa, (_, groups) = cluster_means(np.random.default_rng(0), count, None)

    def update(key, kappa, data):
        effects, groups = data
        return kappa / scales._centred(key, effects / jnp.sqrt(kappa), kappa, groups) ** 2

    def statistics(kappa):
        return [kappa, np.log(kappa), *bounded(effects / np.sqrt(kappa[:, None]))]

    return move_z(update, kappa, (effects, groups), statistics, dtype)


def noncentred_z(dtype="float32"):
    effects, residuals, kappa, given = cluster_means(np.random.default_rng(0), 3, None)
    standard = effects / np.sqrt(kappa[:, None])

    def update(key, state, data):
        return scales._noncentred(key, data[0], *state, *data[1:])

    def statistics(state):
        scale, residuals = state
        effects = standard * scale[:, None]
        asked = residuals[:, ~given[1].unasked[0]]
        return [np.log(np.abs(scale)), *bounded(effects**2, asked, effects * residuals)]

    return move_z(update, (np.sqrt(kappa), residuals), (standard, *given), statistics, dtype)


def latent_z(counts, dtype="float32"):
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

    def update(key, values, data):
        keys = jax.random.split(key, 4)
        uniform, refresh = jax.random.uniform(keys[0], (2, rows))
        normal, coins = jax.random.normal(keys[1], warp.KNOTS + 1), jax.random.uniform(keys[2], 2)
        noise = latent.Noise(uniform, refresh < 0.1, warp.Noise(normal, *coins))
        return latent.move(values, *data, jax.random.randint(keys[3], (), 0, 2), noise)[0]

    def statistics(values):
        # In float32, neighbours can tie.
        order = np.lexsort((level[:, 2:], values[:, 2:])) + 2
        assert (np.diff(np.take_along_axis(level, order, 1)) >= 0).all()
        residual = values - mean
        gaps = np.diff(np.sort(values[:, 2:]))
        gaps = np.maximum(gaps, 1e-6)
        return [np.log(gaps), residual[:, :3], (residual**2).mean(1), (residual * mean).mean(1)]

    return move_z(update, values, (mean, answers), statistics, dtype)


def gaussian_z(adaptive, factorise, dtype="float32"):
    rng = np.random.default_rng(0)
    items, rows = 3, 7
    precision = prior_precisions(rng, items, adaptive=adaptive)
    rate = np.ones(REPLICATES)
    if not adaptive:
        rate = rng.exponential(1 / gaussian.SINGLE_RATE_PRIOR, REPLICATES)
        precision /= rate[:, None, None]
    values = normal_columns(rng, np.linalg.inv(precision), rows)
    # On nearly collinear rows a chain reaches singular matrices. Choosing by the data is exact.
    complete = values[..., 2:] - values[..., 2:].mean(2, keepdims=True)
    usable = np.linalg.cond(complete @ complete.mT) < 1000
    values, precision, rate = values[usable], precision[usable], rate[usable]
    missing = np.zeros((items, rows), bool)
    missing[[0, 1, 2], [0, 0, 1]] = True
    data = stack([gaussian_data(np.where(missing, np.nan, v).T, s=S, t=T) for v in values])
    state = GaussianState(
        precision, np.zeros((len(values), items)), values * (np.arange(rows) < 2), rate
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
    return largest_z(kernel, state, data, statistics, dtype=dtype)


FEW, MANY = (3, 6), (2, 1, 3, 3)


@pytest.mark.parametrize(
    ("cluster_sizes", "factorise", "kappa", "dtype"),
    [
        pytest.param(FEW, False, None, "float32", id="fewer clusters than items"),
        pytest.param(MANY, True, None, "float32", id="more clusters than items"),
        *(
            pytest.param(*case, marks=pytest.mark.slow, id=name)
            for name, case in {
                "no clusters": ((), True, None, "float32"),
                "few clusters, fixed kappa": (FEW, True, KAPPA, "float32"),
                "many clusters, fixed kappa": (MANY, True, KAPPA, "float32"),
                "few clusters, float64": (FEW, True, None, "float64"),
                "many clusters, fixed kappa, float64": (MANY, False, KAPPA, "float64"),
            }.items()
        ),
    ],
)
def test_copula_kernel_keeps_the_joint_distribution(cluster_sizes, factorise, kappa, dtype):
    assert copula_z(cluster_sizes, factorise, kappa, dtype) < LIMIT


@in_each_dtype
def test_shears_keep_the_joint_distribution_under_the_right_prior_alone(dtype):
    assert shear_z(1.0, dtype) < LIMIT < shear_z(1 / 1.5, dtype)


@in_each_dtype
def test_moves_of_kappa_keep_the_joint_distribution(dtype):
    assert centred_z(2, dtype) < LIMIT
    assert centred_z(5, dtype) < LIMIT
    assert noncentred_z(dtype) < LIMIT


@in_each_dtype
@pytest.mark.parametrize("counts", [[20, 3], [9, 2, 12], [1, 2] * 8], ids=str)
def test_latent_moves_keep_their_conditional(counts, dtype):
    assert latent_z(counts, dtype) < LIMIT


@in_each_dtype
@pytest.mark.parametrize(("adaptive", "factorise"), [(True, True), (True, False), (False, True)])
def test_gaussian_kernel_keeps_the_joint_distribution(adaptive, factorise, dtype):
    assert gaussian_z(adaptive, factorise, dtype) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(("kappa", "least"), [(KAPPA, 2 * LIMIT), (None, LIMIT)])
def test_copula_kernel_that_ignores_the_effects_prior_when_rescaling_fails(plant, kappa, least):
    """A learned kappa's own moves mend much of the error."""
    plant(scales, "draw_scale_prior", lambda *_: clusters.ScalePrior(*jnp.zeros((3, 3))))
    assert copula_z(FEW, True, kappa) > least


def test_centred_move_that_lacks_kappas_jacobian_fails(plant):
    right = scales._kappa_prior
    plant(scales, "_kappa_prior", lambda kappa: right(kappa)._replace(power=-0.5))
    assert centred_z(2) > 2 * LIMIT


def test_noncentred_move_that_ignores_the_links_between_items_fails(plant):
    right = scales._noncentred
    plant(scales, "_noncentred", lambda *given: right(*given[:4], given[4] * jnp.eye(4), given[5]))
    assert noncentred_z() > 2 * LIMIT


def test_latent_moves_whose_warp_miscounts_its_jacobian_fail(plant):
    right = warp._draw_stretch

    def wrong(gram, linear, counts, noise):
        return right(gram, linear, counts + (counts > 0), noise)

    plant(warp, "_draw_stretch", wrong)
    assert latent_z([9, 2, 12]) > 2 * LIMIT


def test_gaussian_kernel_whose_metropolis_steps_use_the_wrong_prior_fails(plant):
    right = column.collapsed_metropolis
    plant(
        column,
        "collapsed_metropolis",
        lambda current, noise, prior: right(current, noise, prior._replace(s=0.0)),
    )
    assert gaussian_z(True, True) > 2 * LIMIT
