"""Workloads of the regression models."""

from functools import partial

import numpy as np
import pandas as pd

from jaxbayes.models.regression import BinaryRegression, BivariateLogistic
from jaxbayes_bench.numpyro_peer import NumPyroSampler
from jaxbayes_bench.outputs import TABLE, Outputs
from jaxbayes_bench.regression.peers import NUTPIE, RSTANARM, Regression
from jaxbayes_bench.workload import Peer, Size, Workload

# Long enough that warm-up and set-up are a small part of our time.
DRAWS = 20_000


def registry(likelihood: str, size: Size, seed: int) -> tuple[Regression, pd.DataFrame]:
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
    model = (
        BivariateLogistic(f"y1 + y2 ~ {predictors}")
        if likelihood == "bivariate"
        else BinaryRegression(f"y ~ {predictors}", link=likelihood)
    )
    covariates = pd.DataFrame(values.T, columns=columns, copy=False)
    return model, model.simulate(covariates=covariates, seed=seed).table


def separated(size: Size, seed: int) -> tuple[BinaryRegression, pd.DataFrame]:
    """Simulate the likes of Heinze and Schemper's endometrial table, where NV implies HG."""
    (rows,), rng = size, np.random.default_rng(seed)
    covariates = pd.DataFrame({"PI": rng.gamma(3, 6, rows), "EH": rng.gamma(6, 0.28, rows)})
    covariates.insert(0, "NV", (np.arange(rows) % 6 == 0).astype(int))
    model = BinaryRegression("HG ~ NV + PI + EH")
    coef = {"Intercept": 4.5, "NV": 30, "PI": -0.04, "EH": -3}
    return model, model.simulate(covariates=covariates, coef=coef, seed=seed).table


def rare(bivariate: bool, size: Size, seed: int) -> tuple[Regression, pd.DataFrame]:
    """Simulate an outcome of about one in twenty, at sites of very unequal sizes."""
    (rows, sites), rng = size, np.random.default_rng(seed)
    shares = 1 / np.arange(1, sites + 1)
    site = np.char.add("site ", rng.choice(sites, rows, p=shares / shares.sum()).astype(str))
    age, dose = rng.gamma(20, 3, rows).round(), rng.lognormal(0, 1, rows)
    covariates = pd.DataFrame({"site": site, "age": age, "dose": dose})
    predictors, coef = "site + age + log(dose)", {"Intercept": -4.8, "age": 0.03}
    if bivariate:
        pair = BivariateLogistic(f"y1 + y2 ~ {predictors}", association="~ log(dose)")
        return pair, pair.simulate(covariates=covariates, coef={"y1": coef}, seed=seed).table
    model = BinaryRegression(f"y ~ {predictors}")
    return model, model.simulate(covariates=covariates, coef=coef, seed=seed).table


SITES = "coef", "association_coef"
NUTS = NumPyroSampler(SITES, dense_mass=True).peer()
# A large table's whitened posterior is nearly round: a dense mass matrix only costs warm-up there.
DIAGONAL_NUTS = NumPyroSampler(SITES, warmup=200, warmup_depth=5, most_draws=3000).peer()
PEERS: dict[str, tuple[Peer, ...]]
PEERS = dict.fromkeys(("logit", "probit", "cloglog"), (DIAGONAL_NUTS, NUTPIE, RSTANARM))
PEERS["bivariate"] = DIAGONAL_NUTS, NUTPIE
OUTPUTS: Outputs = {"coefficients": (), "marginal_effects": (), "loo": (), "predict": (TABLE,)}
BY_TERMS, BY_SITES = ("rows", "terms"), ("rows", "sites")

_workload = partial(Workload, outputs=OUTPUTS)
WORKLOADS = (
    *(
        _workload(name, BY_TERMS, ((17_600, 11),), partial(registry, name), peers, DRAWS)
        for name, peers in PEERS.items()
    ),
    _workload("separated", ("rows",), ((79,),), separated, (NUTS, NUTPIE, RSTANARM), DRAWS),
)
UNTUNED = (
    _workload("rare", BY_SITES, ((800, 4), (200_000, 25)), partial(rare, False), (NUTS,)),
    _workload("rare-pairs", BY_SITES, ((1200, 3), (60_000, 8)), partial(rare, True), (NUTS,)),
)
