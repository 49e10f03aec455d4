import pandas as pd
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


@pytest.fixture(scope="session")
def with_future():
    def extend(table, steps):
        last = table.groupby("subject").tail(1)[["subject", "time"]]
        future = [last.assign(time=last.time + step, weekend=1.0) for step in range(1, steps + 1)]
        return pd.concat([table, *future], ignore_index=True)

    return extend
