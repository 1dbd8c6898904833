import pytest

from tests.helpers import ROOT, unpack_release

RELEASES = ["777e5f5", "39711f9", "ac11558"]


def unpacked(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return unpack_release(ROOT / f"tests/released/{name}.tar.xz", folder)


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """Work in a fresh copy of what a release stored. Gives the interface that it recorded."""
    return unpacked(request.param, tmp_path, monkeypatch)


@pytest.fixture(params=RELEASES[1:])
def later_release(request, tmp_path, monkeypatch):
    """The same for the releases that had solved heads, vectors, ONNX, a server and estimators."""
    return unpacked(request.param, tmp_path, monkeypatch)


@pytest.fixture
def latest(tmp_path, monkeypatch):
    """The same for the latest release, which also had mixed tables, tags, costs and projects."""
    return unpacked(RELEASES[-1], tmp_path, monkeypatch)
