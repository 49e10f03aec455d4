import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import jaxbayes as jb

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Most of the suite's time is compiling, so its processes share what they compile."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        # The workers fill the cores, and idle BLAS threads would spin on them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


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


@pytest.fixture(scope="session")
def assert_same_posterior():
    """Compare two fits' means within 4.5 Monte Carlo standard errors."""

    def check(one, other, variable="partial_corr"):
        import arviz as az

        posteriors = [fit.idata["posterior"].dataset[[variable]] for fit in (one, other)]
        with np.errstate(invalid="ignore"):
            variance = sum(az.mcse(each)[variable] ** 2 for each in posteriors)
        means = [each[variable].astype(float).mean(("chain", "draw")) for each in posteriors]
        gap = abs(means[0] - means[1])
        assert gap.size == means[0].size
        assert (gap <= 4.5 * variance.fillna(0) ** 0.5).all(), gap / variance**0.5

    return check


@pytest.fixture(scope="session")
def assert_matches_reference(shared):
    """Compare means with another program's, within 4.5 combined Monte Carlo standard errors."""

    def check(summary, name, rename=str):
        reference = pd.read_csv(shared / f"reference/{name}.csv", index_col=0).rename(rename)
        reference = reference[reference.index.notna()]
        ours = summary.loc[reference.index]
        error = np.sqrt(reference.mcse_mean**2 + ours.sd**2 / ours.ess_bulk)
        z = (ours["mean"] - reference["mean"]) / error
        assert (z.abs() < 4.5).all(), z[z.abs() >= 4.5]

    return check
