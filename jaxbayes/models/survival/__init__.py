"""Survival in intervals, with selection among many features."""

from jaxbayes.models.survival.fit import SurvivalFit
from jaxbayes.models.survival.model import DiscreteSurvival

__all__ = ["DiscreteSurvival", "SurvivalFit"]
