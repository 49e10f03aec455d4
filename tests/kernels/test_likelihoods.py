"""Values and gradients of the regression likelihoods against 400-digit arithmetic."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbayes_kernels.regression import LIKELIHOODS, bivariate

GRID = [-40, -13, -11, -3, -0.25, 0, 1e-3, 2, 9, 40]


def exact(name, point, signs):
    if name == "logit":
        return -mp.log1p(mp.exp(-signs[0] * point[0]))
    if name == "probit":
        return mp.log(mp.ncdf(signs[0] * point[0]))
    if name == "cloglog":
        return mp.log(-mp.expm1(-mp.exp(point[0]))) if signs[0] > 0 else -mp.exp(point[0])
    first, second = (1 / (1 + mp.exp(-value)) for value in point[:2])
    ratio = mp.exp(point[2])
    middle = 1 + (first + second) * (ratio - 1)
    root = mp.sqrt(middle**2 - 4 * ratio * (ratio - 1) * first * second)
    both = first * second if ratio == 1 else (middle - root) / (2 * (ratio - 1))
    cells = {(1, 1): both, (1, -1): first - both, (-1, 1): second - both, (1, 0): first}
    return mp.log((cells | {(-1, -1): 1 - first - second + both, (0, -1): 1 - second})[signs])


def cases(name):
    if name != "bivariate":
        return list(itertools.product([(value,) for value in GRID], [(1,), (-1,)]))
    points = itertools.product(
        [-40, -3, 0, 1.5, 40], [-40, -1, 0, 7, 39], [-40, -2, 0, 1e-4, 5, 40]
    )
    return list(itertools.product(points, [(1, 1), (1, -1), (-1, 1), (-1, -1), (1, 0), (0, -1)]))


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
def test_inverse_links_keep_the_digits_of_small_risks(name):
    with mp.workdps(400):
        expected = [float(mp.exp(exact(name, [mp.mpf(value)], [1]))) for value in GRID]
    found = LIKELIHOODS[name].inverse_link(jnp.array(GRID))
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-37)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_values_and_gradients_out_to_40(name):
    expected = []
    with mp.workdps(400):
        step = mp.mpf(10) ** -60
        for point, signs in cases(name):
            value = exact(name, [mp.mpf(x) for x in point], signs)
            moved = (
                [x + step * (i == axis) for i, x in enumerate(point)] for axis in range(len(point))
            )
            expected.append([value, *((exact(name, each, signs) - value) / step for each in moved)])
    points, signs = zip(*cases(name), strict=True)
    for dtype in ("float32", "float64"):
        with jax.enable_x64(dtype == "float64"):
            function = jax.jit(jax.vmap(jax.value_and_grad(LIKELIHOODS[name].terms)))
            found = np.column_stack(function(jnp.array(points, dtype), jnp.array(signs, dtype)))
        # A predictor of 40 is itself known only to 40 roundings, and probit squares it.
        tolerance = 4000 * np.finfo(dtype).eps
        np.testing.assert_allclose(
            found, np.array(expected, float), rtol=tolerance, atol=tolerance / 10
        )


@given(*[st.floats(-40, 40, width=32, allow_subnormal=False)] * 3)
def test_the_four_cells_add_up_to_their_margins(first, second, log_ratio):
    signs = jnp.array([[1.0, 1, -1, -1], [1, -1, 1, -1]])
    cells = np.exp(jax.jit(bivariate)(jnp.array([first, second, log_ratio]), signs))
    assert cells.sum() == pytest.approx(1, abs=2e-5)
    assert cells[:2].sum() == pytest.approx(1 / (1 + np.exp(-first)), rel=2e-5)
