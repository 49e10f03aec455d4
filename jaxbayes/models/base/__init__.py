"""What a family builds on. docs/kernels.md adds a model with these names."""

from jaxbayes.data.columns import Kind
from jaxbayes.models.base.fit import Fit
from jaxbayes.models.base.model import Model, Simulation
from jaxbayes.models.base.specification import Facts, Problem, Specification
from jaxbayes.models.base.tabular import TableSpecification
from jaxbayes.report.exhibits import Plot, Table
from jaxbayes.results.checking import observed_first
from jaxbayes.run.variables import Variable

__all__ = [
    "Facts",
    "Fit",
    "Kind",
    "Model",
    "Plot",
    "Problem",
    "Simulation",
    "Specification",
    "Table",
    "TableSpecification",
    "Variable",
    "observed_first",
]
