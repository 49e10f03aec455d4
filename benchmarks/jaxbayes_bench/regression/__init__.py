"""Workloads of the regression models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxbayes.models.regression import BinaryRegression, BivariateLogistic
from jaxbayes_bench.effective import slowest_quantity
from jaxbayes_bench.numpyro_peer import NumPyroPeer
from jaxbayes_bench.regression.peers import NUTPIE, RSTANARM
from jaxbayes_bench.workload import Size, Workload, calling

# Long enough that warm-up and set-up are a small part of our time.
DRAWS = 20_000


def registry(likelihood: str, size: Size, seed: int) -> tuple[Any, pd.DataFrame]:
    """Simulate correlated, unscaled covariates: measurements, years, costs and yes/no flags."""
    rows, terms = size
    rng = np.random.default_rng(seed)
    common = rng.normal(size=rows)
    kinds = (
        lambda z: 50 + 15 * z,
        lambda z: 1.0 * (z > 0),
        lambda z: (2010 + 4 * z).round(),
        lambda z: 1.0 * (z > 1),
        lambda z: 900 * np.exp(z / 2),
    )
    columns, values = [f"x{number}" for number in range(terms - 1)], np.empty((terms - 1, rows))
    for number, column in enumerate(values):
        column[:] = kinds[number % 5](0.5 * common + 0.87 * rng.normal(size=rows))
    predictors = " + ".join(columns) or "1"
    model: Any = (
        BivariateLogistic(f"y1 + y2 ~ {predictors}")
        if likelihood == "bivariate"
        else BinaryRegression(f"y ~ {predictors}", link=likelihood)
    )
    return model, model.simulate(
        covariates=pd.DataFrame(values.T, columns=columns, copy=False), seed=seed
    ).table


def separated(size: Size, seed: int) -> tuple[BinaryRegression, pd.DataFrame]:
    """Simulate the likes of Heinze and Schemper's endometrial table, where NV implies HG."""
    (rows,), rng = size, np.random.default_rng(seed)
    covariates = pd.DataFrame(
        {
            "NV": 1 * (np.arange(rows) % 6 == 0),
            "PI": rng.gamma(3, 6, rows),
            "EH": rng.gamma(6, 0.28, rows),
        }
    )
    model = BinaryRegression("HG ~ NV + PI + EH")
    coef = {"Intercept": 4.5, "NV": 30, "PI": -0.04, "EH": -3}
    return model, model.simulate(covariates=covariates, coef=coef, seed=seed).table


def rare(bivariate: bool, size: Size, seed: int) -> tuple[Any, pd.DataFrame]:
    """Simulate an outcome of about one in twenty, at sites of very unequal sizes."""
    (rows, sites), rng = size, np.random.default_rng(seed)
    shares = 1 / np.arange(1, sites + 1)
    covariates = pd.DataFrame(
        {
            "site": np.char.add(
                "site ", rng.choice(sites, rows, p=shares / shares.sum()).astype(str)
            ),
            "age": rng.gamma(20, 3, rows).round(),
            "dose": rng.lognormal(0, 1, rows),
        }
    )
    predictors, coef = "site + age + log(dose)", {"Intercept": -4.8, "age": 0.03}
    model: Any = BinaryRegression(f"y ~ {predictors}")
    if bivariate:
        model = BivariateLogistic(f"y1 + y2 ~ {predictors}", association="~ log(dose)")
    given: Any = {"y1": coef} if bivariate else coef
    return model, model.simulate(covariates=covariates, coef=given, seed=seed).table


NUTS = NumPyroPeer(["coef", "association_coef"])
# A large table's whitened posterior is nearly round: a dense mass matrix only costs warm-up there.
DIAGONAL_NUTS = replace(NUTS, dense_mass=False, warmup=200, warmup_depth=5, most_draws=3000)
PEERS = DIAGONAL_NUTS, NUTPIE, RSTANARM
OUTPUTS = (
    calling("coefficients")
    | calling("marginal_effects")
    | calling("loo")
    | calling("predict", with_table=True)
)
WORKLOADS = (
    *(
        Workload(
            name,
            ("rows", "terms"),
            ((17_600, 11),),
            partial(registry, name),
            slowest_quantity,
            PEERS[:2] if name == "bivariate" else PEERS,
            DRAWS,
            OUTPUTS,
        )
        for name in ("logit", "probit", "cloglog", "bivariate")
    ),
    Workload(
        "separated",
        ("rows",),
        ((79,),),
        separated,
        slowest_quantity,
        (NUTS, *PEERS[1:]),
        DRAWS,
        OUTPUTS,
    ),
)
UNTUNED = tuple(
    Workload(
        name,
        ("rows", "sites"),
        sizes,
        partial(rare, both),
        slowest_quantity,
        (NUTS,),
        None,
        OUTPUTS,
    )
    for name, sizes, both in (
        ("rare", ((800, 4), (200_000, 25)), False),
        ("rare-pairs", ((1200, 3), (60_000, 8)), True),
    )
)
