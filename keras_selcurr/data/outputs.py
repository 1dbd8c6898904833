"""Files that a user names as a command's output. Only our own, unchanged, are replaced."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.data.cache import cache_folder
from keras_selcurr.errors import InputError


@dataclass(frozen=True)
class Output:
    """A file that `command` is to write. Make it before the work, as that refuses a wrong path.

    Without `overwrite`, an existing file must be empty, or be byte for byte an output of the same
    command. The cache has a mark for the checksum of each output, so nothing is put beside the
    user's files, an output is recognised after a move, and a lost mark only leads to a refusal.
    """

    path: Path
    command: str
    overwrite: bool = False

    def __post_init__(self) -> None:
        files.check_writable(files.followed(self.path))
        self._check()

    def write(self, lines: Iterable[str]) -> None:
        with self.writing() as partial, files.open_text(partial, "w") as stream:
            stream.writelines(lines)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a name to write the file under. It becomes the output once the block has ended."""
        with files.atomic(files.followed(self.path)) as partial:
            yield partial
            mark = self._mark(partial)
            with contextlib.suppress(OSError):  # replacing the file will then take --overwrite
                files.make_private(mark.parent)
                mark.touch()
            self._check()  # someone may have saved the file while the command worked

    def _check(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise InputError(f"{self.path} is no ordinary file. Choose another name.")
        with contextlib.suppress(OSError):  # what cannot be read is not known to be ours
            if self.overwrite or not self.path.stat().st_size or self._mark(self.path).exists():
                return
        raise InputError(
            f"{self.path} exists and is not known as an unchanged output of {self.command}, so "
            "replacing it could lose someone's work. Choose another name, or add --overwrite."
        )

    def _mark(self, file: Path) -> Path:
        return cache_folder() / "written" / f"{self.command}-{files.checksum(file)}"
