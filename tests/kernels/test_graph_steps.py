import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbayes_kernels.graph import column, copula_data, copula_kernel


@pytest.mark.parametrize("seed", range(3))
def test_collapsed_steps_equal_a_plain_metropolis_scan(seed):
    rng, size, rows, item, s, t = np.random.default_rng(seed), 30, 60.0, 4, 0.01, 1e-3
    links = np.triu(rng.laplace(0, 0.04, (size, size)), 1)
    precision = np.eye(size) + links + links.T
    values = rng.multivariate_normal(np.zeros(size), np.linalg.inv(precision), int(rows))
    scatter = values.T @ values
    with jax.enable_x64(True):
        prior = column.Shrinkage(jnp.asarray(s), jnp.asarray(t))
        noise = column.draw_noise(jax.random.key(seed), size, jnp.asarray(rows), prior)
        noise = jax.device_get(jax.tree.map(lambda leaf: leaf[item], noise))
        taken = column.take(
            item, precision, np.linalg.inv(precision), scatter[item], scatter[item, item], rows
        )
        moved = column.collapsed_metropolis(taken, noise, prior).entries
        moved, taken = jax.device_get((moved, taken))

    def log_weight(matrix, entry):
        density = rows / 2 * np.linalg.slogdet(matrix)[1] - np.sum(scatter * matrix) / 2
        return density - (1 + s - 0.5) * np.log(abs(matrix[item, entry]) + t)

    for entry in np.flatnonzero(taken.others):
        information = scatter[item, item] * taken.rest_inverse[entry, entry]
        reach, uniform = column.PROPOSAL_REACH / np.sqrt(information), noise.proposal[entry]
        root = t**0.5 + abs(uniform) * ((reach + t) ** 0.5 - t**0.5)
        proposal = precision.copy()
        proposal[item, entry] = proposal[entry, item] = np.sign(uniform) * (root**2 - t)
        gain = log_weight(proposal, entry) - log_weight(precision, entry)
        possible = abs(precision[item, entry]) < reach and np.linalg.eigvalsh(proposal)[0] > 0
        if possible and gain > -noise.exponential[entry]:
            precision = proposal
    assert 5 < (moved != taken.entries).sum() < size - 1
    np.testing.assert_allclose(moved, precision[item] * taken.others, atol=1e-12)


def test_cutpoints_part_the_levels_after_a_sweep():
    rng = np.random.default_rng(0)
    cluster = rng.integers(3, size=200)
    values = np.column_stack([rng.integers(levels, size=200) for levels in (2, 5, 40)]).astype(
        float
    )
    values[cluster == 0, 1] = np.nan
    data = jax.device_put(copula_data(values, cluster, s=0.01, t=0.01))
    kernel = copula_kernel(clustered=True)
    state, step = jax.jit(kernel.init)(jax.random.key(0), data), jax.jit(kernel.step)
    for sweep in range(4):
        state, _ = step(jax.random.key(sweep), state, (), data)
        latent = np.asarray(state.residual + state.effects.T[:, cluster])
        for own, level, knots, cuts in zip(
            latent, data.answers.level, data.answers.knots, state.cutpoints, strict=True
        ):
            for knot, cut in zip(knots, cuts, strict=True):
                assert (
                    own[(level >= 0) & (level <= knot)].max() - 1e-5
                    < cut
                    < own[level > knot].min() + 1e-5
                )
