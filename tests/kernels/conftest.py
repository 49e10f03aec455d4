import jax
import pytest


@pytest.fixture
def plant(monkeypatch):
    """Plant an error, which no code traced before or after the test may hide or keep."""
    jax.clear_caches()
    yield monkeypatch.setattr
    jax.clear_caches()
