"""Discrete survival under the cloglog link, with a Bayesian lasso and inclusion indicators."""

from jaxbayes_kernels.survival.kernel import capacity_for, survival_kernel
from jaxbayes_kernels.survival.model import Adjustment, Priors, SurvivalData, SurvivalState
from jaxbayes_kernels.survival.packing import survival_data

__all__ = [
    "Adjustment",
    "Priors",
    "SurvivalData",
    "SurvivalState",
    "capacity_for",
    "survival_data",
    "survival_kernel",
]
