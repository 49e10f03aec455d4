"""Menstrual cycles with skipped logging: SkipTrack and its Poisson forerunner."""
