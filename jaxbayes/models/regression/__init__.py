"""Regression for one binary outcome, and for two jointly."""

from jaxbayes.models.regression.fit import RegressionFit
from jaxbayes.models.regression.model import BinaryRegression, BivariateLogistic

__all__ = ["BinaryRegression", "BivariateLogistic", "RegressionFit"]
