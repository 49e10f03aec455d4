"""Masks, shapes and units in users' own models."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer.util import log_density
from scipy import stats

import jaxbayes as jb
from jaxbayes.models.custom import binding
from jaxbayes.models.custom.prediction import Predictor

RNG = np.random.default_rng(0)
X, GROUP, GAPS = RNG.normal(size=60), np.arange(60) % 4, np.arange(60) % 3 == 0
Y = X + 3.0 * GROUP + RNG.normal(size=60)
MASKED = np.ma.masked_array(np.where(GAPS, 777.25, Y), GAPS)
FITTED, LEVELS = {"group": GROUP, "x": X, "y": Y}, {"level": 3.0 * np.arange(4)}
DRAWS = 1000


def slope():
    return numpyro.sample("slope", dist.Normal(0, 1))


def line(x, y=None):
    numpyro.sample("y", dist.Normal(slope() * x, 1), obs=y)


def grouped(group, x, groups=4, y=None):
    with numpyro.plate("group", groups):
        level = numpyro.sample("level", dist.Normal(0, 10))
    numpyro.sample("y", dist.Normal(level[group] + x, 1), obs=y)


def level_only(x, y=None):
    numpyro.sample("y", dist.Normal(slope(), 1), obs=y)


def prepare(function, **arguments):
    model = jb.NumPyroModel(function)
    return model.prepare(model.read(arguments))


def log_likelihood(function, **arguments):
    call, arrays, _ = binding.bind_with_masks(function, ((), arguments))
    return log_density(call, (arrays,), {}, {"slope": 0.5})[0] - stats.norm.logpdf(0.5)


def predicted(function, fitted, draws, units=None, **inputs):
    """Predict as a fit to `fitted` would, had every one of its draws been `draws`."""
    predictor = Predictor(function, ((), inputs), prepare(function, **fitted).facts)
    draws = {name: np.tile(values, (DRAWS, 1)) for name, values in draws.items()}
    with jax.enable_x64(True):
        return predictor.predictions(draws, jax.random.split(jax.random.key(0), DRAWS), units)["y"]


def assert_normal(drawn, mean, sd):
    assert stats.kstest(((drawn - mean) / sd).ravel(), "norm").pvalue > 1e-4


@pytest.fixture(scope="module")
def masked_fit():
    return jb.NumPyroModel(level_only).fit(
        {"x": X, "y": MASKED}, sampler="tuned", draws=500, seed=1
    )


def test_masked_values_are_in_neither_posterior_nor_checks_nor_report(masked_fit, tmp_path):
    row, seen = masked_fit.summary().loc["slope"], Y[~GAPS]
    assert abs(row["mean"] - seen.sum() / 41) < 4.5 * row.sd / row.ess_bulk**0.5
    assert abs(row.sd * 41**0.5 - 1) < 4.5 / row.ess_tail**0.5
    checks = masked_fit.check().observed
    assert (checks["y: mean"], checks["y: sd"]) == pytest.approx((seen.mean(), seen.std()))
    assert not np.isin(checks, Y).any() and masked_fit.model_check.suits is False
    assert "Observed values: 40 of y (20 masked)." in masked_fit.notes
    masked_fit.save(tmp_path / "fit.nc")
    assert b"777.25" not in (tmp_path / "fit.nc").read_bytes()
    other = np.ma.masked_array(Y, GAPS)
    assert jb.load(tmp_path / "fit.nc", data={"x": X, "y": other}, model=level_only).data


def test_a_site_without_a_plate_predicts_every_row(masked_fit):
    for inputs, rows in (({"x": X, "y": MASKED}, 60), ({"x": X[:7]}, 7)):
        found = masked_fit.predict(inputs)
        assert len(found) == rows and found["mean"].nunique() == rows
        assert (abs(found["mean"] - Y[~GAPS].sum() / 41) < 4.5 / 1000**0.5).all()
    assert jb.NumPyroModel(level_only).simulate({"x": X, "y": Y}).table.y.nunique() == 60


def in_a_scan(x, y):
    own = slope()
    scan(
        lambda _, row: (None, numpyro.sample("y", dist.Normal(own * row[0], 1), obs=row[1])),
        None,
        (x, y),
    )


def by_its_own_mask(x, y):
    own = slope()
    with handlers.mask(mask=~y.mask):
        numpyro.sample("y", dist.Normal(own * x, 1), obs=y.filled(0))


def as_vectors(x, y):
    outcome = dist.Normal(slope() * x.reshape(-1, 2), 1).to_event(1)
    with numpyro.plate("pair", 30):
        numpyro.sample("y", outcome, obs=y.reshape(-1, 2))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (line, np.ma.masked_invalid(np.where(GAPS, np.nan, X))),
        (lambda x, y: line(x, jnp.log(jnp.exp(jnp.array(y)))), X),
        (lambda x, y: line(x, MASKED), X),
        (by_its_own_mask, X),
        (as_vectors, X),
        (in_a_scan, X),
    ],
)
def test_a_mask_follows_its_values_through_the_function(function, x):
    expected = stats.norm.logpdf(Y, 0.5 * X)[~GAPS].sum()
    assert log_likelihood(function, x=x, y=MASKED) == pytest.approx(expected, rel=1e-5)


def test_a_mask_survives_a_comparison_of_whole_numbers():
    def ones(y):
        numpyro.sample("y", dist.Bernoulli(logits=slope()), obs=y == 1)

    expected = stats.bernoulli.logpmf(GROUP == 1, 1 / (1 + np.exp(-0.5)))[~GAPS].sum()
    assert log_likelihood(ones, y=np.ma.masked_array(GROUP, GAPS)) == pytest.approx(expected)


def test_a_deterministic_site_never_reports_the_filling():
    def with_residuals(x, y):
        numpyro.deterministic("residual", y - x)
        line(x, y)

    problem = prepare(with_residuals, x=X, y=MASKED)
    assert list(problem.variables) == ["slope"] and "'residual'" in problem.notes[1]


def joint(x, y):
    pairs = dist.MultivariateNormal(slope() * jnp.ones(2), jnp.eye(2))
    numpyro.sample("y", pairs, obs=y.reshape(-1, 2))


def plated(x, y):
    own = slope()
    with numpyro.plate("row", 60):
        numpyro.sample("y", dist.Normal(own * x, 1), obs=y)


def one_by_one(x, y):
    level = numpyro.sample("level", dist.Normal(jnp.zeros(4), 1))
    numpyro.sample("y", dist.Normal(jax.lax.map(lambda at: level[at], x), 1), obs=y)


@pytest.mark.parametrize(
    ("function", "x", "y", "message"),
    [
        (line, np.ma.masked_array(X, GAPS), Y, "needs a masked value in rows 1, 4, 7"),
        (lambda x, y: line(y[:-1], y[1:]), X, MASKED, "needs a masked value in rows 1, 4, 7"),
        (lambda x, y: line(x, y - y.mean()), X, MASKED, "Every value of 'y' is masked"),
        (joint, X, MASKED, "part of a joint observation"),
        (line, X, Y[:, None], r"shape \(60, 1\) under a distribution of shape \(60,\)"),
        (line, X[:, None], Y, "each would count 60 times"),
        (plated, X[:, None], Y, r"shape \(60, 60\)"),
        (line, X[:, None], np.ones(60), "each would count 60 times"),
        (lambda x, y: line(x * np.ones((4, 1)), y), X, Y, "jnp.broadcast_to"),
        (line, X[:59], Y, "fails on this data"),
        (lambda x, y: grouped(x, 0, y=y), GROUP + 1, Y, "not there in rows 4, 8, 12"),
        (lambda x, y: grouped(x, 0, y=y), GROUP - 1, Y, "not there in rows 1, 5, 9"),
        (lambda x, y: grouped(x, 0, len(np.unique(x)), y), 2 * GROUP, Y, "not there in rows 3, 4"),
        (one_by_one, GROUP + 1, Y, "not there in rows 4, 8, 12"),
    ],
)
def test_what_would_give_a_wrong_posterior_is_refused(function, x, y, message):
    with pytest.raises(jb.InputError, match=message):
        prepare(function, x=x, y=y)


def padded(x, y):
    with handlers.mask(mask=x < 4):
        level = numpyro.sample("slope", dist.Normal(0, 1).expand([4, 1]))[:, 0]
        numpyro.sample("y", dist.Normal(level[x], 1), obs=y)


def members(x, y):
    """Each row belongs to two units or, where `x` is padded, to one."""
    level = numpyro.sample("slope", dist.Normal(0, 1).expand([4]))
    weights = jnp.stack([jnp.ones(60), GROUP > 0], 1)
    numpyro.sample("y", dist.Normal((weights * level[x]).sum(1), 1), obs=y)


def with_its_own_filling(x, y):
    level = numpyro.sample("slope", dist.Normal(0, 1).expand([4]))
    numpyro.sample("y", dist.Normal(level.at[x].get(mode="fill", fill_value=0), 1), obs=y)


def by_a_counter(x, y):
    line(jax.lax.map(lambda at: x[at], jnp.arange(60)), y)


@pytest.mark.parametrize(
    ("function", "x", "y", "count"),
    [
        (line, X[:3], Y.reshape(20, 3), "60 of y"),
        (line, X[:20, None], Y.reshape(20, 3), "60 of y"),
        (line, X, 0.0, "60 of y"),
        (lambda x, y: grouped((x + 1) % 4, 0, y=y), GROUP - 3, Y, "60 of y"),
        (lambda x, y: line(jnp.interp(x, jnp.arange(3.0), jnp.ones(3)), y), X, Y, "60 of y"),
        (line, X.reshape(20, 3), np.zeros(3), "60 of y"),
        (members, np.column_stack([GROUP, GROUP - 1]), Y, "60 of y"),
        (with_its_own_filling, GROUP + 1, Y, "60 of y"),
        (by_a_counter, X, MASKED, "40 of y (20 masked)"),
        (lambda x, y: grouped(x + 1, 0, y=y), GROUP - 1, Y, "60 of y"),
        (padded, GROUP + 1, Y, r"45 of y (15 masked)"),
    ],
)
def test_sound_broadcasting_and_indexing_fit(function, x, y, count):
    assert prepare(function, x=x, y=y).notes == [f"Observed values: {count}."]


def test_new_units_are_drawn_and_the_fitted_ones_are_kept():
    drawn = predicted(grouped, FITTED, LEVELS, group=np.array([3, 4, 5]), x=np.zeros(3), groups=6)
    assert_normal(drawn, [9, 0, 0], np.sqrt([1, 101, 101]))


@pytest.mark.parametrize("unit", [4, -1])
def test_a_unit_without_an_entry_never_gets_the_last_ones_answer(unit):
    with pytest.raises(jb.InputError, match="not there in row 2"):
        predicted(grouped, FITTED, LEVELS, group=np.array([0, unit, 1]), x=np.zeros(3))


@pytest.mark.parametrize("count", [lambda group: int(group.max()) + 1, lambda g: len(np.unique(g))])
def test_a_negative_code_is_refused_where_the_function_counts_the_units(count):
    def counting(group, x, y=None):
        grouped(group, x, count(group), y)

    with pytest.raises(jb.InputError, match="not there in row 2"):
        predicted(counting, FITTED, LEVELS, group=np.int8([0, -1, 3]), x=np.zeros(3))


def test_rows_that_lack_an_input_are_not_predicted():
    x = np.ma.masked_array([0, 5, np.nan], [False, True, False])
    drawn = predicted(grouped, FITTED, LEVELS, group=np.arange(3), x=x)
    assert np.isnan(drawn.mean(0)).tolist() == [False, True, True]


def test_labels_that_the_function_numbers_itself_are_not_mistaken():
    def counting(group, x, y=None):
        grouped(group, x, len(np.unique(group)), y)

    def numbering(group, x, y=None):
        labels, codes = np.unique(group, return_inverse=True)
        grouped(codes, x, len(labels), y)

    inputs = {"group": np.array([2, 3, 3]), "x": np.zeros(3)}
    assert_normal(predicted(counting, FITTED, LEVELS, **inputs), [6, 9, 9], 1)
    with pytest.raises(jb.InputError, match='units="new"'):
        predicted(numbering, FITTED, LEVELS, **inputs)


def test_values_for_each_row_apply_only_to_the_fitted_rows():
    def rows(x, y=None):
        with numpyro.plate("row", len(x)):
            level = numpyro.sample("level", dist.Normal(0, 10))
            numpyro.sample("y", dist.Normal(level + x, 1), obs=y)

    predict = partial(predicted, rows, {"x": np.zeros(4), "y": Y[:4]}, LEVELS)
    assert_normal(predict(x=np.zeros(4)), LEVELS["level"], 1)
    for x in (np.zeros(3), np.ones(4), np.zeros(6)):
        with pytest.raises(jb.InputError, match="'level' have a value for each row"):
            predict(x=x)
    assert_normal(predict("new", x=np.ones(4)), 1, 101**0.5)
    assert_normal(
        predict("fitted", x=np.zeros(6)), [0, 3, 6, 9, 0, 0], np.sqrt([1] * 4 + [101] * 2)
    )
