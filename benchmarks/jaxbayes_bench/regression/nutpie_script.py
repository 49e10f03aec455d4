"""Sample a regression with nutpie, in its own environment. Prints compile and run seconds."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


def log_likelihood(likelihood: str, position: "Tensor", data: dict[str, np.ndarray]) -> "Tensor":
    import pytensor.tensor as pt

    signs, size = data["signs"], len(data["margin"])
    predictor = position[:size] @ data["margin"]
    if likelihood == "logit":
        return -pt.softplus(-signs[0] * predictor)
    if likelihood == "probit":
        return pt.log(pt.erfc(-signs[0] * predictor / 2**0.5) / 2)
    if likelihood == "cloglog":
        return pt.where(signs[0] > 0, pt.log1mexp(-pt.exp(predictor)), -pt.exp(predictor))
    first = pt.sigmoid(signs[0] * predictor)
    second = pt.sigmoid(signs[1] * (position[size : 2 * size] @ data["margin"]))
    ratio = pt.exp(signs[0] * signs[1] * (position[2 * size :] @ data["association"]))
    middle, product = 1 + (first + second) * (ratio - 1), ratio * first * second
    return pt.log(2 * product / (middle + pt.sqrt(middle**2 - 4 * (ratio - 1) * product)))


def main(folder: Path, likelihood: str, chains: int, draws: int, cores: int, seed: int) -> None:
    import nutpie
    import pymc as pm

    data = dict(np.load(folder / "data.npz"))
    with pm.Model() as model:
        position = pm.Normal("position", data["prior_mean"], data["prior_sd"])
        terms = data["weights"] * log_likelihood(likelihood, position, data)
        pm.Potential("outcomes", terms.sum())
    began = time.perf_counter()
    compiled = nutpie.compile_pymc_model(model)
    ready = time.perf_counter()
    trace = nutpie.sample(
        compiled, draws=draws, tune=300, chains=chains, cores=cores, seed=seed, progress_bar=False
    )
    print(ready - began, time.perf_counter() - ready)
    np.save(folder / "draws.npy", trace.posterior["position"].to_numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
