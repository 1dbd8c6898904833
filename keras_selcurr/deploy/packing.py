"""A model's files as bytes, in which a pickle carries them."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_selcurr.data.readers.tokens import TOKENIZER_FILE
from keras_selcurr.deploy import ABOUT_FILE, MODEL_FILES
from keras_selcurr.deploy.folder import verify_export
from keras_selcurr.deploy.location import Location
from keras_selcurr.runs.damage import CHECKSUMS
from keras_selcurr.runs.folder import OUR_FILES

Packed = dict[str, bytes]  # by each file's path in the folder

_OF_EXPORTS = (
    *OUR_FILES["saved_model"],
    *MODEL_FILES.values(),
    *(ABOUT_FILE, TOKENIZER_FILE, CHECKSUMS, "assets/*"),
)


def packed(place: Location) -> Packed:
    """Read the files of a run or an export. Those that a user has added, such as logs, stay out."""
    if place.run:
        paths = place.run.files_without_examples()
    else:
        verify_export(place.folder)
        paths = [path for pattern in _OF_EXPORTS for path in place.folder.glob(pattern)]
    return {path.relative_to(place.folder).as_posix(): path.read_bytes() for path in sorted(paths)}


@contextlib.contextmanager
def unpacked(content: Packed, name: str) -> Iterator[Path]:
    """Yield a private folder of this name, which holds the files until the block ends."""
    with tempfile.TemporaryDirectory() as holder:
        folder = Path(holder, name.strip(".") or "model")
        for relative, own in content.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(own)
        yield folder
