"""Kernels of the Bayesian graphical lasso and its copula form."""

from jaxbayes_kernels.graph.completion import complete
from jaxbayes_kernels.graph.copula import CopulaData, CopulaState, copula_kernel
from jaxbayes_kernels.graph.gaussian import GaussianData, GaussianState, gaussian_kernel
from jaxbayes_kernels.graph.packing import copula_data, gaussian_data

__all__ = [
    "CopulaData",
    "CopulaState",
    "GaussianData",
    "GaussianState",
    "complete",
    "copula_data",
    "copula_kernel",
    "gaussian_data",
    "gaussian_kernel",
]
