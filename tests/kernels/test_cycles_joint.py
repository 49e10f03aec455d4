from operator import itemgetter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint import LIMIT, REPLICATES, bounded, categorical, in_each_dtype, largest_z, repeated
from scipy import integrate, special, stats

from jaxbayes_kernels.cycles import (
    histograms,
    hyperparameters,
    model,
    modes,
    poisson,
    regularity,
    skiptrack,
    slabs,
    tuning,
)

SIZES = np.array([2, 1, 2, 2, 1, 2, 1, 2, 1, 2, 1])
PERSON = np.repeat(np.arange(len(SIZES)), SIZES)
PACKING = slabs.pack(PERSON, len(SIZES), 8)
COUNTS = 3

pytestmark = pytest.mark.long


def in_slabs(place, values, padding=0.0):
    return np.moveaxis(place(values.T, padding), 1, 0)


def by_person(values):
    return values @ (PERSON[:, None] == np.arange(len(SIZES))) * 1.0


def real(values):
    return values.reshape(len(values), -1)[:, PACKING.person_at]


def skiptrack_z(dtype="float32"):
    rng = np.random.default_rng(0)
    designs = [np.column_stack([np.ones(len(SIZES)), rng.normal(size=len(SIZES))]) for _ in "ab"]
    within = rng.normal(size=len(PERSON))
    within = np.outer(within - (by_person(within) / SIZES)[PERSON], [0, 1])
    priors = model.Priors(0.4, np.array([-3, 0.7]), np.array([3.0, 2, 1]), 0.5)
    means, sds = np.array([[3.4, 0], [4, 0]]), np.array([[0.3, 0.2], [0.7, 0.4]])

    mean, gamma = rng.normal(means, sds, (REPLICATES, 2, 2)).swapaxes(0, 1)
    log_phi = rng.normal(*priors.log_phi, (REPLICATES, 1))
    subject_sd = abs(rng.normal(0, priors.subject_sd, REPLICATES))
    skip_prob = rng.dirichlet(priors.skip_prob, 3 * REPLICATES)
    skip_prob = skip_prob[skip_prob[:, 0] > priors.least_unskipped][:REPLICATES]
    level = rng.normal(mean @ designs[0].T, subject_sd[:, None])
    precision = rng.gamma(np.exp(gamma @ designs[1].T + log_phi), np.exp(-log_phi))
    skips = categorical(rng, skip_prob[:, None].repeat(len(PERSON), 1))
    log_true = rng.normal(level[:, PERSON] + mean @ within.T, precision[:, PERSON] ** -0.5)
    log_length = log_true + np.log1p(skips)

    linear = [
        model.Linear(PACKING.people(design), *prior, np.eye(2), np.eye(2)[0])
        for design, *prior in zip(designs, means, sds, strict=True)
    ]
    fixed = PACKING.slabs, 0, PACKING.cycles(within), *linear, priors, 0, 0
    data = repeated(skiptrack.SkipTrackData(*fixed))
    data = data._replace(log_length=in_slabs(PACKING.cycles, log_length))
    totals = in_slabs(PACKING.people, by_person(skips))
    state = skiptrack.SkipTrackState(
        skiptrack.Population(mean, np.hstack([gamma, log_phi]), subject_sd, skip_prob),
        in_slabs(PACKING.people, level),
        in_slabs(PACKING.people, precision, 1.0),
        model.SufficientStatistics(
            data.log_length, totals, totals, totals, np.zeros((REPLICATES, 2, COUNTS))
        ),
        repeated(np.diag([6.0, 9, 3])),
    )
    # Below about 1e-30 the kernel's precisions are floored.
    usable = precision.min(1) > 1e-12

    def statistics(state):
        shared, level, precision = state.population, real(state.level), real(state.precision)
        return [
            *bounded(
                (shared.mean - means[0]) / sds[0],
                shared.regularity - [4, 0, -3],
                3 * shared.subject_sd,
                3 * shared.skip_prob,
                (level - shared.mean @ designs[0].T) / shared.subject_sd[:, None],
                np.log(precision) - shared.regularity[:, :2] @ designs[1].T,
                3 * (level - by_person(observed) / SIZES),
            ),
            real(state.stats.skips),
        ]

    state, data = jax.tree.map(lambda leaf: leaf[usable], (state, data))
    # Tuning that suits a few other replicates is poor for these, and must be right all the same.
    few, one = (jax.tree.map(itemgetter(at), each) for at, each in ((slice(20), state), (0, data)))
    tuned = tuning.revised(1, tuning.untuned(one), few, one)
    tuned = tuning.Tuning(
        np.False_,
        2,
        tuned.laplace._replace(share=0.5),
        (tuned.histograms[0]._replace(share=0.5), tuned.histograms[1]),
    )
    state, data = jax.tree.map(lambda leaf: leaf[20:], (state, data))
    observed = log_length[usable][20:]
    return largest_z(skiptrack.skiptrack_kernel(), state, data, statistics, tuned, dtype)


def poisson_z(dtype="float32"):
    rng = np.random.default_rng(0)
    kappa, g, a, b = given_values = poisson.Hyperparameters(8.0, 0.25, 1.5, 2.0)
    rate = rng.gamma(kappa, 1 / g, (REPLICATES, len(SIZES)))
    propensity = rng.beta(a, b, rate.shape)
    skips = categorical(rng, propensity[:, PERSON, None] ** np.arange(COUNTS))
    length = rng.poisson((1 + skips) * rate[:, PERSON]) * 1.0
    usable = length.min(1) > 0
    data = repeated(poisson.PoissonData(PACKING.slabs, 0, 0, given_values, 0, 0, 0))._replace(
        length=in_slabs(PACKING.cycles, length, 30.0),
        days=in_slabs(PACKING.people, by_person(length)),
    )
    state = poisson.PoissonState(
        *(in_slabs(PACKING.people, each, 0.5) for each in (rate, propensity, by_person(skips)))
    )

    def statistics(state):
        rate, propensity, skips = map(real, state)
        fitted = by_person(length[usable]) / (SIZES + skips) - rate
        return [*bounded(rate / 10 - 3, 4 * propensity - 2, fitted / 4), skips, skips * propensity]

    state, data = jax.tree.map(lambda leaf: leaf[usable], (state, data))
    return largest_z(poisson.poisson_kernel(COUNTS), state, data, statistics, dtype=dtype)


@in_each_dtype
@pytest.mark.parametrize("z", [skiptrack_z, poisson_z])
def test_kernel_keeps_the_joint_distribution(z, dtype):
    assert PACKING.slabs.size.shape == (2, 6), "the test must cover slabs and their padding"
    assert z(dtype) < LIMIT


@pytest.mark.parametrize(
    ("module", "name", "z"),
    [(histograms, "propose", skiptrack_z), (modes, "directed_jump", poisson_z)],
)
def test_kernel_whose_jumps_lack_their_hastings_ratio_fails(plant, module, name, z):
    right = getattr(module, name)
    plant(module, name, lambda *arguments: (*right(*arguments)[:-1], 0))
    assert z() > 2 * LIMIT


@given(st.lists(st.integers(0, 40), min_size=1, max_size=60), st.integers(1, 50), st.randoms())
def test_slabs_hold_every_cycle_once_under_its_owner(sizes, capacity, random):
    person = np.repeat(np.arange(len(sizes)), sizes)
    random.shuffle(person)
    (owner, size), cycle_at, person_at = slabs.pack(person, len(sizes), capacity)
    assert size.ravel()[person_at].tolist() == sizes and size.sum() == len(person)
    slab, place = np.divmod(cycle_at, owner.shape[1])
    assert (slab * size.shape[1] + owner[slab, place] == person_at[person]).all()
    assert (owner < size.shape[1]).sum() == len(set(cycle_at)) == len(person)
    assert (np.diff(owner) >= 0).all()


@pytest.mark.parametrize("shape", [1e-3, 0.7, 2.5, 40, 1e5])
def test_the_marginal_keeps_its_digits_in_float32(shape):
    half, rate, squares = 3.5, shape / 250, 0.013
    exact = special.gammaln(shape + half) - special.gammaln(shape) + shape * np.log(rate)
    exact -= (shape + half) * np.log(rate + squares)
    found = regularity.log_marginal(*map(jax.numpy.float32, (shape, rate, half, squares)))
    assert found == pytest.approx(exact, abs=1e-5)


def test_the_poisson_marginal_likelihood_matches_adaptive_quadrature():
    lengths, spans = np.array([27.0, 31, 44, 62]), np.arange(1, COUNTS + 1)

    def exact(kappa, g, a, b):
        rate = np.linspace(5, 70, 2000)
        chances = stats.poisson.pmf(lengths[:, None, None], rate[:, None] * spans)
        prior = stats.gamma.pdf(rate, kappa, scale=1 / g)

        def given_propensity(propensity):
            weights = propensity ** (spans - 1)
            return np.trapezoid(prior * (chances @ weights / weights.sum()).prod(0), rate)

        total = integrate.quad(given_propensity, 0, 1, weight="alg", wvar=(a - 1, b - 1), epsabs=0)
        return np.log(total[0]) - special.betaln(a, b)

    cases = np.array([(180, 6, 2, 20), (40, 1.5, 0.1, 3)])
    with jax.enable_x64(True):
        marginal = jax.jit(hyperparameters.log_marginal, static_argnums=3)
        found = [float(marginal(each, lengths, np.ones((1, 4)), COUNTS)[0]) for each in cases]
    assert found[1] - found[0] == pytest.approx(exact(*cases[1]) - exact(*cases[0]), abs=1e-4)
