import pytest

from tests.helpers import ROOT, unpack_release


@pytest.fixture(params=sorted(ROOT.glob("tests/released/*.tar.xz")), ids=lambda p: p.name[:-7])
def release(request, tmp_path, monkeypatch):
    """Work in a fresh copy of what a release stored. Gives the interface that it recorded."""
    monkeypatch.chdir(tmp_path)
    return unpack_release(request.param, tmp_path)
