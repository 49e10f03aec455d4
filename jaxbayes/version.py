"""The release, apart from the package so that any module may import it."""

__version__ = "0.4.0"
