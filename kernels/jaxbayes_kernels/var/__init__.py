"""A hierarchical sparse vector autoregression, with person means and missing values."""

from jaxbayes_kernels.var.kernel import var_kernel
from jaxbayes_kernels.var.model import Diary, Moments, Priors, Units, VarData, VarState

__all__ = ["Diary", "Moments", "Priors", "Units", "VarData", "VarState", "var_kernel"]
