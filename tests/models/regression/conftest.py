import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb


@pytest.fixture(scope="session")
def registry():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(
        {
            "age": rng.integers(30, 80, 3000),
            "site": rng.choice(["north", "south", "west"], 3000),
            "bmi": rng.normal(26, 4, 3000),
        }
    )
    coef = {"age": 0.04, "site[T.south]": 0.5, "site[T.west]": -0.3, "bmi": 0.0}
    return jb.BinaryRegression("died ~ age + site + bmi").simulate(covariates=covariates, coef=coef)


@pytest.fixture
def patients(registry):
    return registry.table.copy()


@pytest.fixture(scope="session")
def logit(registry):
    return jb.BinaryRegression("died ~ age + site + bmi").fit(registry.table, draws=1000, seed=1)
