"""Images decoded once, into a file that is read by index."""

import contextlib
import math
import os
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import filelock
import numpy as np
import platformdirs

from keras_selcurr import files
from keras_selcurr.data.examples import content_hash
from keras_selcurr.data.listing import Broken, Images, Shape
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.progress import Progress, warn

# Raise this when decoding or resizing changes, so that no stale pixels are read.
_VERSION = 3
_FILES = ("pixels", "hashes.npy", "broken.json")
_CHECKED_BYTES = 2**20


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    hashes: np.ndarray
    broken: dict[int, str]


def cache_folder() -> Path:
    return Path(os.environ.get("SELCURR_CACHE") or platformdirs.user_cache_dir("keras-selcurr"))


def decoded(source: str, images: Images, count: int, shape: Shape) -> Decoded:
    """A source has one entry for each image shape, which is replaced when the source changes."""
    if images.stamp is None:
        return _uncached(images, count, shape)
    slot = cache_folder() / files.digest([source, shape])
    entry = slot / files.digest([_VERSION, images.stamp, count])
    with contextlib.ExitStack() as stack:
        try:
            slot.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(slot.with_suffix(".lock")))
            if _is_sound(entry):
                return _read(entry, count, shape)
            for stale in slot.iterdir():
                files.remove(stale)
            tempfile.TemporaryFile(dir=slot).close()
        except OSError as error:
            if _is_sound(entry):
                return _read(entry, count, shape)
            warn(
                f"The cache {cache_folder()} cannot be used ({error.strerror}), so pictures are "
                "read again in every run. Set SELCURR_CACHE to a folder that you can write to."
            )
            return _uncached(images, count, shape)
        with files.atomic(entry) as partial:
            partial.mkdir()
            with (partial / "pixels").open("wb") as stream:
                hashes, broken = _fill(stream, images, count, shape)
            np.save(partial / "hashes.npy", hashes)
            (partial / "broken.json").write_text(files.to_json(broken))
            (partial / "checksum").write_bytes(_checksum(partial))
        return _read(entry, count, shape)


def _checksum(entry: Path) -> bytes:
    checksum = 0
    for name in _FILES:
        with (entry / name).open("rb") as stream:
            while block := stream.read(_CHECKED_BYTES):
                checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum


def _is_sound(entry: Path) -> bool:
    """Say whether the entry exists and has the very bytes that were written."""
    try:
        return (entry / "checksum").read_bytes() == _checksum(entry)
    except OSError:
        return False


def _read(entry: Path, count: int, shape: Shape) -> Decoded:
    return Decoded(
        np.memmap(entry / "pixels", np.uint8, "r", shape=(count, *shape)),
        np.load(entry / "hashes.npy"),
        {int(row): reason for row, reason in files.read_json(entry / "broken.json").items()},
    )


def _uncached(images: Images, count: int, shape: Shape) -> Decoded:
    """In a file with no name, which goes when the pixels do."""
    with _nameless_file() as stream:
        hashes, broken = _fill(stream, images, count, shape)
        stream.flush()
        return Decoded(np.memmap(stream, np.uint8, "r", shape=(count, *shape)), hashes, broken)


def _nameless_file() -> IO[bytes]:
    """Open a file in the cache if possible, since the system's temporary folder may be memory."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    except OSError:
        return tempfile.TemporaryFile()


def _fill(
    stream: IO[bytes], images: Images, count: int, shape: Shape
) -> tuple[np.ndarray, dict[int, str]]:
    start_tensorflow()
    from keras_selcurr.data.pixels import fit_image

    def prepare(image: np.ndarray) -> tuple[int, bytes]:
        # Hashed before the resize, so that an example is the same one to every body.
        return content_hash(np.ascontiguousarray(image).data), fit_image(image, shape).tobytes()

    hashes, broken = np.zeros(count, np.uint64), {}
    with Progress("Reading images", count) as progress:
        for row, result in enumerate(images.read(prepare)):
            if isinstance(result, Broken):
                broken[row], pixels = result.reason, bytes(math.prod(shape))
            else:
                hashes[row], pixels = result
            stream.write(pixels)
            progress.advance()
    return hashes, broken
