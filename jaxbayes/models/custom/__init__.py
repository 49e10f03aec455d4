"""A user's own NumPyro model, under the same runner as the built-in ones."""

from jaxbayes.models.custom.fit import NumPyroFit
from jaxbayes.models.custom.model import NumPyroModel

__all__ = ["NumPyroFit", "NumPyroModel"]
