"""What a family builds on. docs/kernels.md adds a model with these names."""

from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.specification import Facts, Problem, Specification
from jaxbayes.models.base.tabular import TableSpecification

__all__ = ["Facts", "Fit", "Model", "Problem", "Simulation", "Specification", "TableSpecification"]
