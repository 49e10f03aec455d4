import pytest

import jaxbayes as jb


@pytest.fixture(scope="session")
def survival():
    return jb.DiscreteSurvival(cuts=[0.09, 0.32, 0.67, 1.7], id="patient", adjust="~ age")


@pytest.fixture(scope="session")
def cohort(survival):
    """Tests share this shape, and so its compiled code."""
    return survival.simulate(300, 200, effects=4, seed=1)


@pytest.fixture(scope="session")
def cohort_fit(survival, cohort):
    return survival.fit(cohort.table, seed=1)
