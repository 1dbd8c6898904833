import pytest

from tests.helpers import ROOT, unpack_release

ARCHIVES = {p.name[:-7]: p for p in sorted(ROOT.glob("tests/released/*.tar.xz"))}


@pytest.fixture(params=ARCHIVES)
def release(request, tmp_path, monkeypatch):
    """Work in a fresh copy of what a release stored. Gives the interface that it recorded."""
    monkeypatch.chdir(tmp_path)
    return unpack_release(ARCHIVES[request.param], tmp_path)


@pytest.fixture(params=[name for name in ARCHIVES if name != "777e5f5"])
def later_release(request, tmp_path, monkeypatch):
    """The same for the releases that had solved heads, vectors, ONNX, a server and estimators."""
    monkeypatch.chdir(tmp_path)
    return unpack_release(ARCHIVES[request.param], tmp_path)
