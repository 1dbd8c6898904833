"""A cache that is damaged or cannot be written costs only time."""

import errno
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

from keras_selcurr.data import cache
from keras_selcurr.data.cache import FeatureCache
from keras_selcurr.data.examples import Images

PIXELS = np.random.default_rng(0).integers(1, 256, (5, 4, 4, 3), np.uint8)
VECTORS = np.random.default_rng(0).normal(size=(6, 1536)).astype(np.float32)
KEYS = [b"key %d" % row for row in range(len(VECTORS))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def decoded(stamp="stamp", read=lambda use: map(use, PIXELS)):
    return cache.decoded("source", Images(stamp, list, read), len(PIXELS), PIXELS.shape[1:])


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :]


def test_a_slow_write_holds_back_the_next_for_seconds_at_most(monkeypatch):
    """The first write takes a minute, as when another run has the lock."""
    clock = iter([0, 0, 60, 61, 64, 64, 64])
    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    writer, missing = FeatureCache.of("body"), []
    for row in range(3):
        writer.add(KEYS[row : row + 1], VECTORS[row : row + 1], np.ones(1))
        missing.append(len(FeatureCache.of("body").fill(KEYS[:3], VECTORS[:3].copy(), np.ones(3))))
    assert missing == [2, 2, 0]


def test_a_damaged_vector_is_never_used(folder):
    FeatureCache.of("body").add(KEYS, VECTORS, np.full(len(KEYS), 0.25))
    file = folder / "features/body.sqlite"
    sound = file.read_bytes()

    def missing(content):
        file.write_bytes(content)
        values, seconds = np.zeros_like(VECTORS), np.zeros(len(KEYS))
        rows = FeatureCache.of("body").fill(KEYS, values, seconds)
        values[rows], seconds[rows] = VECTORS[rows], 0.25
        assert np.array_equal(values, VECTORS) and (seconds == 0.25).all()
        return rows.tolist()

    assert missing(sound) == []
    assert missing(sound[:-2000])
    assert missing(flipped(sound, sound.index(VECTORS[2, :2].tobytes()))) == [2]
    for place in range(0, len(sound), 197):
        missing(flipped(sound, place))


@pytest.mark.parametrize("name", ["pixels", "hashes.npy"])
def test_damaged_pixels_are_decoded_again(folder, name):
    hashes = decoded().hashes
    file = next(folder.glob(f"*/*/{name}"))
    file.write_bytes(flipped(file.read_bytes(), file.stat().st_size - 1))
    again = decoded()
    assert np.array_equal(again.pixels, PIXELS) and np.array_equal(again.hashes, hashes)


@pytest.mark.parametrize("stamp", ["of files", None])
def test_pictures_are_read_where_no_cache_can_be_made(folder, capsys, stamp):
    folder.write_text("a file in the way")
    assert np.array_equal(decoded(stamp).pixels, PIXELS)
    assert ("cannot be used" in capsys.readouterr().err) == bool(stamp)


def test_a_read_only_cache_gives_what_it_has(monkeypatch, capsys):
    def refuse(*_):  # root may write to any folder
        raise PermissionError(errno.EACCES, "Permission denied")

    decoded()
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert np.array_equal(decoded(read=None).pixels, PIXELS)
    assert not capsys.readouterr().err
    assert np.array_equal(decoded("changed", lambda use: map(use, ~PIXELS)).pixels, ~PIXELS)
    assert "cannot be used (Permission denied)" in capsys.readouterr().err
