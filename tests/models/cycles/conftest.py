import pytest

import jaxbayes as jb


@pytest.fixture(scope="session")
def skiptrack():
    return jb.SkipTrack(mean="~ stress + C(pill)", regularity="~ age")


@pytest.fixture(scope="session")
def tracked(skiptrack):
    """Large enough to fill two slabs. Tests share its shape, and so its compiled code."""
    return skiptrack.simulate(
        1100, 8, mean_coef={"stress": 0.03}, regularity_coef={"age": 0.4}, seed=2
    )


@pytest.fixture(scope="session")
def tracked_fit(skiptrack, tracked):
    return skiptrack.fit(tracked.table, seed=1)


@pytest.fixture(scope="session")
def poisson_tracked():
    return jb.PoissonSkipTrack().simulate(500, 8, seed=2)


@pytest.fixture(scope="session")
def poisson_fit(poisson_tracked):
    return jb.PoissonSkipTrack().fit(poisson_tracked.table, seed=1)
