import pytest

import jaxbayes as jb


@pytest.fixture(scope="session")
def var():
    return jb.HierarchicalVAR(covariates="~ weekend")


@pytest.fixture(scope="session")
def diaries(var):
    """Tests share this shape, and so its compiled code. The ends of each diary are kept."""
    simulation = var.simulate(40, 40, coef_sd=0.15, seed=1)
    table = simulation.table
    table.loc[table.time.between(2, 39) & (table.index % 11 == 0), "y2"] = None
    return simulation


@pytest.fixture(scope="session")
def diary_fit(var, diaries):
    return var.fit(diaries.table, seed=1)
