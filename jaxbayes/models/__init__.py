"""The model families, one folder each."""

from importlib import import_module
from typing import Any

from jaxbayes.errors import require_known

MODELS = {
    **dict.fromkeys(["CopulaGraph", "GaussianGraph"], "jaxbayes.models.graph"),
    **dict.fromkeys(["BinaryRegression", "BivariateLogistic"], "jaxbayes.models.regression"),
    **dict.fromkeys(["SkipTrack", "PoissonSkipTrack"], "jaxbayes.models.cycles"),
    "DiscreteSurvival": "jaxbayes.models.survival",
    "HierarchicalVAR": "jaxbayes.models.var",
    "NumPyroModel": "jaxbayes.models.custom",
}


def model_type(name: str) -> Any:
    """Find a model's class by the name that configs and saved fits use."""
    return getattr(import_module(MODELS[require_known(name, MODELS, "model")]), name)
