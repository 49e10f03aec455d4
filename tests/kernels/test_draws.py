from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxbayes_kernels import draws

COUNT = 100_000
LEVEL = 1e-5
INTERVALS = [
    (-np.inf, np.inf),
    (-1, 2),
    (6, np.inf),
    (10, np.inf),
    (10.5, 10.7),
    (40, np.inf),
    (-np.inf, -40),
    (-6.1, -6),
    (-1e-7, 2e-7),
    (0.01, 0.01001),
    (3, 3.005),
]


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


def assert_follows(sample, distribution):
    assert stats.kstest(np.asarray(sample, float), distribution.cdf).pvalue > LEVEL


def assert_truncated_normal(sample, lower, upper):
    sample = np.asarray(sample, float)
    assert ((lower <= sample) & (sample <= upper)).all()
    if upper - lower < 1e-4:
        assert_follows(sample, stats.uniform(lower, upper - lower))
        return
    exact = stats.truncnorm(lower, upper)
    assert_follows(sample, exact)
    assert abs(sample.mean() - exact.mean()) < 4.5 * stats.sem(sample)


@pytest.mark.parametrize("interval", INTERVALS, ids=str)
def test_truncated_normal_and_its_reflection(interval, dtype):
    lower, upper = (jnp.full(COUNT, end, dtype) for end in interval)
    ends = float(lower[0]), float(upper[0])
    sample = jax.jit(draws.truncated_normal)(jax.random.key(0), lower, upper)
    assert sample.dtype == dtype
    assert_truncated_normal(sample, *ends)

    uniform = jax.random.uniform(jax.random.key(1), (COUNT,), dtype)
    refresh = jnp.arange(COUNT) % 10 == 0
    one_sided = None if interval[1] == np.inf else upper
    moved = jax.jit(draws.antithetic_truncated_normal)(sample, lower, one_sided, uniform, refresh)
    assert_truncated_normal(moved, *ends)
    assert stats.spearmanr(sample, moved).statistic < -0.85


@given(st.floats(-500, 500, width=32), st.floats(0, 100, width=32))
def test_truncated_normal_stays_inside_any_interval(lower, width):
    lower, upper = np.full(50, lower, np.float32), np.full(50, lower + width, np.float32)
    sample = jax.jit(draws.truncated_normal)(jax.random.key(0), lower, upper)
    assert ((lower <= sample) & (sample <= upper)).all()


@pytest.mark.parametrize("concentration", [0.2, 1.0, 1.01, 7.5, 500_000.0])
def test_gamma(concentration, dtype):
    draw = jax.jit(draws.gamma, static_argnums=(2, 3))
    assert_follows(
        draw(jax.random.key(0), concentration, (COUNT,), dtype), stats.gamma(concentration)
    )


def test_gamma_of_an_impossible_concentration_ends():
    assert np.isnan(draws.gamma(jax.random.key(0), jnp.array([np.nan, -1]), (2,), "float32")).all()


@pytest.mark.parametrize(("mean", "shape"), [(1, 1), (0.01, 50), (1e7, 1), (np.inf, 2)])
def test_inverse_gaussian(mean, shape, dtype):
    first, second = draws.open_uniform(jax.random.key(0), (2, COUNT), dtype)
    parameters = (jnp.asarray(value, dtype) for value in (1 / mean, shape))
    sample = draws.inverse_gaussian(*parameters, draws.standard_normal(first), second)
    exact = stats.levy(scale=shape) if mean == np.inf else stats.invgauss(mean / shape, scale=shape)
    assert_follows(sample, exact)


@pytest.mark.parametrize("relaxation", [0.0, -0.85])
@pytest.mark.parametrize("scan", [False, True])
def test_normal_moves_keep_their_distribution(scan, relaxation):
    rng = np.random.default_rng(0)
    precision, mean = np.array([[2, 0.9, 0], [0.9, 1, -0.3], [0, -0.3, 4]]), np.array([1, -2, 0.5])
    current = rng.multivariate_normal(mean, np.linalg.inv(precision), COUNT)
    inputs = [rng.normal(size=current.shape), current, np.full(COUNT, relaxation)]
    move = draws.scan_normal if scan else draws.normal_from_precision
    conditional = partial(move, jnp.asarray(precision), jnp.asarray(precision @ mean))
    moved = jax.vmap(conditional)(*inputs, *[rng.random(COUNT) < 0.5] * scan)
    white = (np.asarray(moved) - mean) @ np.linalg.cholesky(precision)
    for direction in (*np.eye(3), np.ones(3) / 3**0.5):
        assert_follows(white @ direction, stats.norm)
    assert np.corrcoef(current[:, 2], moved[:, 2])[0, 1] < relaxation + 0.2


def test_inverse_wishart():
    scale = np.array([[2, 0.9], [0.9, 1]])
    bartletts = draws.bartlett_factors(jax.random.key(0), jnp.float32(5), 2, COUNT)
    roots = jax.vmap(partial(draws.inverse_wishart_root, np.linalg.cholesky(scale).T))(bartletts)
    exact = stats.invwishart.rvs(5, scale, COUNT, np.random.default_rng(0))
    for ours, theirs in zip(
        (roots.mT @ roots).reshape(-1, 4).T, exact.reshape(-1, 4).T, strict=True
    ):
        assert stats.ks_2samp(ours, theirs).pvalue > LEVEL
