"""Commands, configs, batch jobs and the output folder."""

from jaxbayes.cli.main import app

__all__ = ["app"]
