"""Dependence graphs of survey items: the Bayesian graphical lasso and its copula form."""

from jaxbayes.models.graph.fit import GraphFit
from jaxbayes.models.graph.model import CopulaGraph, GaussianGraph

__all__ = ["CopulaGraph", "GaussianGraph", "GraphFit"]
