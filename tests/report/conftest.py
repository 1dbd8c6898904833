import pytest


@pytest.fixture(autouse=True)
def drawn(with_plots):
    with with_plots():
        yield
