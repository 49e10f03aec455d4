"""The ways round sequential steps change no result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes_kernels import Platform, scans
from jaxbayes_kernels.draws.keys import THREEFRY
from jaxbayes_kernels.shapes import bucket
from jaxbayes_kernels.survival import selection
from jaxbayes_kernels.survival.model import likelihood


def on_both_paths(function, *arguments):
    results, compiled = [], jax.jit(function)
    for accelerated in (False, True):
        with Platform(jax.default_backend(), accelerated).active():
            results.append(compiled(*arguments))
    return results


@pytest.mark.parametrize("count", [0, 1, 32, 100])
def test_offers_are_judged_in_turn(count):
    offers = np.random.default_rng(count).normal(np.arange(100) / 40).astype("float32")
    records = np.unique(np.maximum.accumulate(np.append(np.float32(-9), offers[:count])))

    def judge(turn, state):
        return jnp.asarray(offers)[turn] > state[0], jnp.asarray(offers)[turn]

    def apply(state, accept, offer):
        return jnp.where(accept, offer, state[0]), state[1] + accept

    inputs = jnp.int32(count), (jnp.float32(-9), jnp.int32(0))
    for best, accepted in on_both_paths(
        lambda *given: scans.in_turn(judge, apply, *given), *inputs
    ):
        assert (best, accepted) == (records[-1], len(records) - 1)


def test_a_fixed_point_is_the_result_of_deciding_in_turn():
    def unlike_the_last(flags):
        return jnp.append(True, ~flags[:-1])

    for flags in on_both_paths(
        lambda start: scans.fixed_point(unlike_the_last, start), np.zeros(23, bool)
    ):
        assert flags.tolist() == [at % 2 == 0 for at in range(23)]


def test_a_fixed_point_ends_even_if_its_decisions_never_settle():
    for flags in on_both_paths(
        lambda start: scans.fixed_point(lambda old: ~old, start), np.zeros(8, bool)
    ):
        assert not flags.any()


def test_an_accelerators_births_and_deaths_are_those_of_a_cpu():
    model = jb.DiscreteSurvival(inclusion=0.2)
    job = model.prepare(model.simulate(60, 150, seed=1).table)

    def moved(key, data):
        state = job.kernel.init(key, data)
        terms = likelihood(state.free_baseline, state.adjust, data)
        return state.coef, selection.birth_death(
            key, state, terms, job.kernel.init_tuning(data), data
        ).coef

    with jax.enable_x64(True):
        (start, one), (_, other) = jax.device_get(on_both_paths(moved, jax.random.key(0), job.data))
    assert ((start == 0) != (one == 0)).sum() > 5
    np.testing.assert_allclose(one, other, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_generator_gives_jaxs_own_numbers(dtype):
    @jax.jit(static_argnums=0)
    def draw(impl, seed):
        key = jax.random.fold_in(jax.random.key(seed, impl=impl), np.uint32(2**32 - 5))
        return jax.random.uniform(jax.random.split(key, (2, 3))[1, 2], (3, 7), dtype)

    with jax.enable_x64(dtype == "float64"):
        for seed in np.uint32([0, 7, 2**32 - 1]):
            np.testing.assert_array_equal(draw(THREEFRY, seed), draw("threefry2x32", seed))


@given(st.integers(1, 10**7), st.sampled_from([1, 4, 8]))
def test_a_bucket_holds_its_size_with_little_to_spare(size, steps):
    room = bucket(size, steps)
    assert size <= room < size * (1 + 1 / steps) and bucket(room, steps) == room
