"""Images decoded once, into a file that is read by index."""

import contextlib
import math
import os
import tempfile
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
from keras_selcurr.progress import Progress

# Raise this when decoding or resizing changes, so that no stale pixels are read.
_VERSION = 2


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
    slot.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(slot.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError, EOFError):  # absent or damaged
            return _read(entry, count, shape)
        for stale in slot.iterdir():
            files.remove(stale)
        with files.atomic(entry) as partial:
            partial.mkdir()
            with (partial / "pixels").open("wb") as stream:
                hashes, broken = _fill(stream, images, count, shape)
            np.save(partial / "hashes.npy", hashes)
            (partial / "broken.json").write_text(files.to_json(broken))
        return _read(entry, count, shape)


def _read(entry: Path, count: int, shape: Shape) -> Decoded:
    return Decoded(
        np.memmap(entry / "pixels", np.uint8, "r", shape=(count, *shape)),
        np.load(entry / "hashes.npy"),
        {int(row): reason for row, reason in files.read_json(entry / "broken.json").items()},
    )


def _uncached(images: Images, count: int, shape: Shape) -> Decoded:
    """In a file with no name, which goes when the pixels do."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as stream:
        hashes, broken = _fill(stream, images, count, shape)
        stream.flush()
        return Decoded(np.memmap(stream, np.uint8, "r", shape=(count, *shape)), hashes, broken)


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
