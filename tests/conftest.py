import math
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import settings
from scipy import stats
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli
from jaxbayes.run import compiled

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Most of the suite's time is compiling, so its processes share what they compile."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    # The workers fill the cores, and idle BLAS threads would spin on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
    # Tests far apart share shapes, and some count what is compiled.
    compiled.MOST_SHAPES.update(run=math.inf, output=math.inf)


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("the real tables in ../shared are absent")


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def model():
    return jb.CopulaGraph(cluster="school")


@pytest.fixture(scope="session")
def simulation(model):
    """Most tests use tables of this shape, so that they share its compiled code."""
    return model.simulate(600, 6, clusters=4, seed=3)


@pytest.fixture
def survey(simulation):
    return simulation.table.copy()


@pytest.fixture(scope="session")
def fit(model, simulation):
    return model.fit(simulation.table, seed=1)


@pytest.fixture
def compiles():
    """List the compilations that happen during a test."""
    events = []

    def listen(event, seconds, **details):
        events.extend([details] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def full_disk():
    """Let no file grow past a size. Python ignores the signal, so the write itself fails."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit(room):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return limit


def figures_with_errors(values):
    """Give the mean and sd of chain × draw × entry, each with its Monte Carlo standard error."""
    by_entry = np.moveaxis(values, -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = [np.nan_to_num(array_stats.mcse(by_entry, method=name)) for name in ("mean", "sd")]
    return np.array([values.mean((0, 1)), values.std((0, 1))]), np.array(errors)


def shares_below(values, cuts):
    """Give the share of each entry's draws up to each cut, and its effective sample size."""
    below = np.moveaxis(values, -1, 0) <= cuts[..., None, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        ess = array_stats.ess(below.astype(float), method="mean")
    return below.mean((-2, -1)), np.minimum(np.nan_to_num(ess, nan=np.inf), below[0, 0].size)


def _z(first, second, error):
    return abs(first - second) / np.maximum(error, 1e-300)


def chains_of(fit, variable):
    """Give a variable's draws as chain × draw × entry."""
    draws = variable(fit) if callable(variable) else fit.draws(variable)
    return draws.reshape(fit.run.chains, fit.run.draws, -1).astype(float)


@pytest.fixture(scope="session")
def assert_same_posterior():
    """Compare two fits' means, sds and quantiles within 4.5 Monte Carlo standard errors.

    A variable is a name, or a function from a fit to draws. For the second fit it is `twin`, or
    else the entries with the same labels.
    """

    def check(one, other, variable="partial_corr", twin=None):
        def relabelled(fit):
            labels = one.idata["posterior"][variable].isel(chain=0, draw=0, drop=True).coords
            return fit.idata["posterior"][variable].sel(labels).to_numpy()

        both = chains_of(one, variable), chains_of(other, twin or relabelled)
        assert both[0].shape[-1] == both[1].shape[-1]
        (first, first_error), (second, second_error) = map(figures_with_errors, both)
        error = np.hypot(first_error, second_error)
        assert (abs(first - second) <= 4.5 * error + 1e-12).all(), np.nanmax(
            _z(first, second, error)
        )
        # A quantile is compared by the share of draws below it, which ties cannot upset.
        cuts = np.mean([np.quantile(each, [0.05, 0.5, 0.95], (0, 1)) for each in both], 0)
        (first, first_ess), (second, second_ess) = (shares_below(each, cuts) for each in both)
        share = (first + second) / 2
        error = np.sqrt(share * (1 - share) * (1 / first_ess + 1 / second_ess))
        assert (abs(first - second) <= 4.5 * error).all(), np.nanmax(_z(first, second, error))

    return check


@pytest.fixture(scope="session")
def assert_matches_reference(shared):
    """Compare means and sds with another program's, within 4.5 Monte Carlo standard errors.

    The references have no quantiles. An sd's error is that of a mean times √(kurtosis - 1) / 2,
    and `kurtosis` gives it for rows that are far from normal.
    """

    def check(summary, name, rename=str, kurtosis=None):
        reference = pd.read_csv(shared / f"reference/{name}.csv", index_col=0).rename(rename)
        reference = reference[reference.index.notna()]
        ours = summary.loc[reference.index]
        error = np.sqrt(reference.mcse_mean**2 + ours.sd**2 / ours.ess_bulk)
        z = (ours["mean"] - reference["mean"]) / error
        assert (z.abs() < 4.5).all(), z[z.abs() >= 4.5]
        tails = pd.Series(kurtosis, dtype=float).reindex(reference.index).fillna(3).clip(lower=3)
        ess = ours.filter(like="ess_").min(axis=1)
        error = np.sqrt((tails - 1) / 4 * (reference.mcse_mean**2 + ours.sd**2 / ess))
        z = (ours.sd - reference.sd) / error
        assert (z.abs() < 4.5).all(), z[z.abs() >= 4.5]

    return check


@pytest.fixture(scope="session")
def kurtosis():
    """Give that of each row of a fit's summary."""

    def of(fit):
        rows = {}
        for name in fit.idata["posterior"]:
            variable = fit.variables[name]
            draws = chains_of(fit, name)[..., variable.positions(fit.coords)]
            apart = draws - draws.mean((0, 1))
            figures = (apart**4).mean((0, 1)) / np.maximum(apart.var((0, 1)) ** 2, 1e-300)
            rows |= zip(variable.labels(name, fit.coords), figures, strict=True)
        return rows

    return of


@pytest.fixture(scope="session")
def assert_covers():
    """Check that 95% intervals held the truth as often as they should, quantity by quantity.

    It takes one table of intervals and true values for each simulated data set.
    """

    def check(tables):
        hits = pd.DataFrame(
            [each.truth.between(each.hdi_low, each.hdi_high).to_numpy() for each in tables],
            columns=tables[0].index,
        )
        low, high = stats.binom.interval(1 - 1e-3 / hits.shape[1], len(hits), 0.95)
        assert hits.sum().between(low, high).all(), hits.mean()
        overall = hits.mean(axis=1)
        assert abs(overall.mean() - 0.95) < 3.5 * overall.sem(), hits.mean()

    return check


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "_cache_compiled_code", lambda: None)
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return invoke
