"""A sequence that is kept on disk, so that memory does not grow with it."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Generic, Self, TypeVar

_Item = TypeVar("_Item")
_AT_ONCE = 256


class Spool(Generic[_Item]):
    """It can be gone through many times, even at once. No one else can open its nameless file."""

    def __init__(self, items: Iterable[_Item]) -> None:
        self._file, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        rest = iter(items)
        try:
            while some := list(itertools.islice(rest, _AT_ONCE)):
                pickle.dump(some, self._file)
                self._count += len(some)
        except BaseException:
            self._file.close()
            raise

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_Item]:
        position = 0
        for _ in range(0, self._count, _AT_ONCE):
            self._file.seek(position)
            some, position = pickle.load(self._file), self._file.tell()
            yield from some

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
