"""Lagged effects among the series of patients' diaries."""

from jaxbayes.models.var.fit import VarFit
from jaxbayes.models.var.model import HierarchicalVAR

__all__ = ["HierarchicalVAR", "VarFit"]
