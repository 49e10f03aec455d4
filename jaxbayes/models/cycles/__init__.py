"""Menstrual cycles from tracking apps, where a forgotten period joins cycles into one length."""

from jaxbayes.models.cycles.fit import CycleFit
from jaxbayes.models.cycles.model import PoissonSkipTrack, SkipTrack

__all__ = ["CycleFit", "PoissonSkipTrack", "SkipTrack"]
