"""Where a project's labels and its run are written, so that nothing a user changed is replaced.

The database has the checksums of what the project wrote, so they travel with the folder. Once
labels.csv or the run differs from them, it stays, and labels-2.csv or run-2 takes its place.
Whoever writes holds the project's lock.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.labelling.store import Store
from keras_selcurr.progress import warn
from keras_selcurr.runs.changes import is_vacant
from keras_selcurr.runs.folder import RunFolder

LABELS = "labels.csv"
RUN = "run"


class Results:
    """The labels and the run of the project in `folder`."""

    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store
        self._announced = folder / LABELS

    @property
    def labels_file(self) -> Path:
        return self._folder / self._store.get(f"current:{LABELS}", LABELS)

    @property
    def run(self) -> RunFolder:
        return RunFolder(self._folder / self._store.get(f"current:{RUN}", RUN))

    def adopt_labels(self, table: Callable[[], str]) -> None:
        """Take a labels.csv with no checksum for ours, if it has just the current labels."""
        file, key = self._folder / LABELS, f"written:{LABELS}"
        if file.is_file() and self._store.get(key) is None:
            current = files.text_checksum(table())
            self._store.put(key, [current] if current == files.checksum(file) else [])

    def write_labels(self, table: str) -> None:
        file = next(filter(self._may_take_labels, self._places(LABELS)))
        new, old = files.text_checksum(table), files.checksum(file) if file.exists() else None
        if new != old:
            # Both are ours, as a crash may come before the file is replaced, or after.
            self._store.put(f"written:{file.name}", [new, old])
            files.write_text(files.followed(file), table)
        if file != self.labels_file:
            self._store.put(f"current:{LABELS}", file.name)
        if file not in (self._announced, self._folder / LABELS):
            warn(
                f"{self._folder / LABELS} may hold your changes, so it stays as it is. The current "
                f"labels are in {file}. To store corrections, give --answers a table with the "
                "columns example and truth."
            )
        self._announced = file

    @contextlib.contextmanager
    def writing_run(self) -> Iterator[RunFolder]:
        """Yield the run to write, and afterwards record its files, except any that a user added."""
        folder = next(filter(self._may_take_run, self._places(RUN)))
        key, before = f"written:{folder.name}", _checksums(folder)
        ours = self._store.get(key) if before else {}
        self._store.put(key, ours)  # a first run that is interrupted is ours too
        yield RunFolder(folder)
        added = before.items() - ours.items()
        with self._store.transaction():
            self._store.put(key, dict(_checksums(folder).items() - added))
            self._store.put(f"current:{RUN}", folder.name)
        if folder.name != RUN:
            warn(
                f"{self._folder / RUN} may hold your changes, such as a calibration, so it stays "
                f"as it is. The new run is {folder}."
            )

    def _places(self, name: str) -> Iterator[Path]:
        yield (first := self._folder / name)
        yield from (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))

    def _may_take_labels(self, file: Path) -> bool:
        ours = self._store.get(f"written:{file.name}", [])
        return not file.exists() or (file.is_file() and files.checksum(file) in ours)

    def _may_take_run(self, folder: Path) -> bool:
        if is_vacant(folder):
            return True
        ours, now = self._store.get(f"written:{folder.name}"), _checksums(folder)
        is_known = ours is not None and RunFolder(folder).is_run
        return is_known and all(now[name] == ours[name] for name in now.keys() & ours.keys())


def _checksums(folder: Path) -> dict[str, str]:
    """Return the checksum of each file below a folder. A vacant one has none."""
    if is_vacant(folder):
        return {}
    found = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): files.checksum(path) for path in found}
