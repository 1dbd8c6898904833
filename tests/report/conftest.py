import pytest


@pytest.fixture
def no_plots():
    """Here the plots are drawn."""
