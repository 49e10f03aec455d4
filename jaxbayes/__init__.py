"""Fast, exact Bayesian samplers in JAX for health research."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxbayes.errors import FitWarning, InputError, SamplingError
from jaxbayes.models import MODELS
from jaxbayes.version import __version__ as __version__

if TYPE_CHECKING:
    from jaxbayes.data.reading import read_table as read_table
    from jaxbayes.models.base.comparison import compare as compare
    from jaxbayes.models.base.fit import Fit as Fit
    from jaxbayes.models.base.loading import load as load
    from jaxbayes.models.base.model import fit_many as fit_many
    from jaxbayes.models.custom import NumPyroModel as NumPyroModel
    from jaxbayes.models.cycles import PoissonSkipTrack as PoissonSkipTrack
    from jaxbayes.models.cycles import SkipTrack as SkipTrack
    from jaxbayes.models.graph import CopulaGraph as CopulaGraph
    from jaxbayes.models.graph import GaussianGraph as GaussianGraph
    from jaxbayes.models.regression import BinaryRegression as BinaryRegression
    from jaxbayes.models.regression import BivariateLogistic as BivariateLogistic
    from jaxbayes.models.survival import DiscreteSurvival as DiscreteSurvival
    from jaxbayes.models.var import HierarchicalVAR as HierarchicalVAR
    from jaxbayes.run.hosts import join_cluster as join_cluster

# Imported on first use, so that the command line can answer --help without JAX.
_HOMES = {
    "Fit": "jaxbayes.models.base.fit",
    "compare": "jaxbayes.models.base.comparison",
    "fit_many": "jaxbayes.models.base.model",
    "join_cluster": "jaxbayes.run.hosts",
    "load": "jaxbayes.models.base.loading",
    "read_table": "jaxbayes.data.reading",
    **MODELS,
}

__all__ = ["FitWarning", "InputError", "SamplingError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxbayes' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
