"""Joint-distribution tests of the smooth sampler's kernels, on a skewed posterior."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from jaxbayes_kernels import Platform
from jaxbayes_kernels.regression import Coefficients, Rows, regression_target
from jaxbayes_kernels.smooth import SmoothData, chees, independence
from jaxbayes_kernels.smooth.laplace import find_laplace
from jaxbayes_kernels.smooth.target import LaplaceData, sum_over_blocks

TARGET = regression_target("logit")
REPLICATES, LIMIT = 20_000, 4.5


def largest_z(start, kernel):
    rng = np.random.default_rng(0)
    design, truth = rng.normal(size=(2, 16)), 3 * rng.normal(size=(REPLICATES, 2))
    signs = np.where(rng.random((REPLICATES, 16)) < expit(truth @ design), 1.0, -1.0)

    def run(key, position, signs):
        prior = Coefficients(jnp.zeros(2), jnp.full(2, 3.0), {})
        smooth = SmoothData(Rows((design,), (signs,)), jnp.ones(16), prior, jnp.zeros(2))
        data = LaplaceData(smooth, find_laplace(TARGET, smooth)[0])
        state, tuning = start(
            jnp.linalg.solve(data.laplace.root, position - data.laplace.centre), data
        )
        sweep = lambda state, key: (kernel.step(key, state, tuning, data)[0], None)  # noqa: E731
        state = jax.lax.scan(sweep, state, jax.random.split(key, 4))[0]
        return kernel.record(state, data).draws["position"].reshape(-1, 2)[-2:]

    moved = np.asarray(
        jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), REPLICATES), truth, signs)
    )

    def statistics(position):
        fit = np.log(expit(signs * (position @ design))).sum(1)
        return np.column_stack([position, position**2, fit, np.abs(position).prod(1)])

    assert (moved != truth[:, None].astype("float32")).mean() > 0.9
    changes = np.hstack([statistics(each) - statistics(truth) for each in moved.swapaxes(0, 1)])
    return np.abs(changes.mean(0) / stats.sem(changes)).max()


def independence_z():
    def start(white, data):
        pairs, log_weights = independence.weigh(TARGET, white[None], data)
        return independence.IndependenceState(
            jnp.zeros((128, 2)), pairs[0], log_weights[0], white
        ), ()

    return largest_z(start, independence.independence_kernel(TARGET))


def chees_z():
    fixed = chees._fresh_tuning(np.eye(2, dtype="float32"), 0.9)

    def start(white, data):
        def density(white):
            return chees.log_density(TARGET, data.laplace.centre + data.laplace.root @ white, data)

        tuning = fixed._replace(root=data.laplace.root)
        return chees.CheesState(
            chees.hmc.init(white, density), white, jnp.array(False), jnp.int32(0)
        ), tuning

    return largest_z(start, chees.chees_kernel(TARGET))


@pytest.mark.parametrize("z", [independence_z, chees_z])
def test_kernel_keeps_the_joint_distribution(z):
    assert z() < LIMIT


def test_independence_kernel_that_accepts_every_pair_fails(monkeypatch):
    monkeypatch.setattr(
        independence, "_accept_reject", lambda weights, uniform: jnp.arange(1, len(weights))
    )
    assert independence_z() > 2 * LIMIT


def test_hmc_kernel_with_a_slightly_wrong_density_fails(monkeypatch):
    right = chees.log_density
    monkeypatch.setattr(chees, "log_density", lambda *arguments: 0.8 * right(*arguments))
    assert chees_z() > 2 * LIMIT


@pytest.mark.parametrize("seed", range(3))
def test_decisions_taken_at_once_equal_those_taken_in_turn(seed):
    rng = np.random.default_rng(seed)
    log_weights, uniform = 2 * rng.normal(size=65), rng.random(64)
    expected = [0]
    for number in range(1, 65):
        accepted = np.log(uniform[number - 1]) < log_weights[number] - log_weights[expected[-1]]
        expected.append(number if accepted else expected[-1])
    assert independence._accept_reject(jnp.array(log_weights), uniform).tolist() == expected[1:]


@pytest.mark.parametrize("accelerated", [True, False])
@pytest.mark.parametrize("rows", [16, 1024, 512 * 70])
def test_blocks_cover_each_row_once(rows, accelerated):
    with Platform(jax.default_backend(), accelerated).active():
        assert sum_over_blocks(jnp.sum, jnp.arange(rows)) == rows * (rows - 1) // 2
