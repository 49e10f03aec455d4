"""Draws that several kernels share, where JAX's own are missing, inaccurate or slow."""

from jaxbayes_kernels.draws.matrix import (
    bartlett_factors,
    cholesky,
    inverse,
    inverse_wishart_root,
    normal_from_precision,
    overrelax,
    scan_normal,
)
from jaxbayes_kernels.draws.positive import gamma, inverse_gaussian, open_uniform, standard_normal
from jaxbayes_kernels.draws.truncated import antithetic_truncated_normal, truncated_normal

__all__ = [
    "antithetic_truncated_normal",
    "bartlett_factors",
    "cholesky",
    "gamma",
    "inverse",
    "inverse_gaussian",
    "inverse_wishart_root",
    "normal_from_precision",
    "open_uniform",
    "overrelax",
    "scan_normal",
    "standard_normal",
    "truncated_normal",
]
