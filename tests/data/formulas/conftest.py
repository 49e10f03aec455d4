from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb
from jaxbayes.data.formulas import Design


@pytest.fixture
def patients():
    return pd.read_csv(Path(__file__).with_name("patients.csv"))


@pytest.fixture(scope="session")
def learn():
    """Give the design and matrix of some predictors, from a table that is read as a model does."""

    def of(predictors, table):
        return Design.learn(predictors, jb.BinaryRegression(f"y ~ {predictors}").read(table))[:2]

    return of


@pytest.fixture(scope="session")
def assert_sums():
    """Compare a matrix with another program's, of which each column is kept as a weighted sum."""

    def check(matrix, expected):
        sums = np.sqrt(np.arange(1, len(matrix) + 1)) @ matrix
        np.testing.assert_allclose(sums, expected, rtol=1e-9, atol=1e-9)

    return check
