"""The wrapper around a user's model function."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
import xarray as xr

from jaxbayes.models.base import Model, Problem, Simulation
from jaxbayes.models.custom import binding, drawing, problem
from jaxbayes.models.custom.fit import NumPyroFit
from jaxbayes.models.custom.sites import label_sites
from jaxbayes.models.custom.spec import NumPyroSpec
from jaxbayes.run import program
from jaxbayes.run.settings import DEFAULTS, Settings
from jaxbayes_kernels.numpyro_samplers import is_observed, stored_name, trace_sites


@dataclass(frozen=True)
class NumPyroModel(NumPyroSpec, Model[NumPyroFit]):
    """Any NumPyro model function, with the runner's stopping rule, report and saving.

    `fit` takes a mapping of the function's arguments, a tuple of them, or a table whose columns
    are named like them. It runs NUTS, within `DiscreteHMCGibbs` if there are discrete sites.

    Attributes:
        function: The model, which calls `numpyro.sample`.
        dense_mass: Whether NUTS learns the correlations between parameters.
        target_accept: NUTS's acceptance rate. Raise it if trajectories diverge.

    Example:
        def infections(days, count=None):
            rate = numpyro.sample("rate", dist.Gamma(2, 100))
            numpyro.sample("count", dist.Poisson(rate * days), obs=count)

        fit = jb.NumPyroModel(infections).fit("wards.csv", seed=1)
    """

    fit_type: ClassVar = NumPyroFit

    def prepare(self, arguments: Any, settings: Settings = DEFAULTS) -> Problem:
        return problem.build(self, arguments, settings)

    def simulate(self, inputs: object = None, *, seed: int = 0) -> Simulation:
        """Draw from the prior. The table holds the sites that are observed, given these inputs.

        Args:
            inputs: The data, as for `fit`. The observed values are used for their shapes alone.
            seed: That of the draw.
        """
        call, arrays = binding.bind(self.function, self.read(inputs))
        with program.on_host("float64"):
            given = trace_sites(call, arrays)
            drawn = drawing.draw(drawing.Plan(call), jax.random.key(seed), {}, arrays)
        sites = {name: site for name, site in drawn.items() if site["type"] != "plate"}
        values = {stored_name(name): np.asarray(site["value"]) for name, site in sites.items()}
        outcomes = (stored_name(name) for name, site in given.items() if is_observed(site))
        table = pd.DataFrame({name: pd.Series(values[name].ravel()) for name in outcomes})
        truth = {name: (each.dims, values[name]) for name, each in label_sites(given)[1].items()}
        return Simulation(table, xr.Dataset(truth))
