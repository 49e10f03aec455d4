"""Labelled draws and what follows from them alone: intervals, LOO, checks and saving."""
