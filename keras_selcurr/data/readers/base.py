"""What a reader of one kind of input does, and the reading of columns that readers share."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image

from keras_selcurr.arrays import by_position
from keras_selcurr.data import tables
from keras_selcurr.data.columns.reading import find_headers
from keras_selcurr.data.columns.roles import kind_columns
from keras_selcurr.data.copies import Similarity
from keras_selcurr.data.examples import Broken, Examples, LazyRows, Listing, row_names
from keras_selcurr.data.tables.cells import Cells
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Facts

DEFAULT_SIGNATURE = "serving_default"
ALL = "all"
_GATHERED = 256
_SHOWN_CHARACTERS = 20_000
Preparation = Callable[[Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class ReadOptions:
    """How files of inputs are read. The columns to `keep` are copied from a table.

    Of those, a table may lack the `optional` ones. The name `ALL` stands for every column.
    """

    settings: DataSettings
    keep: tuple[str, ...] = ()
    skip_broken: bool = False
    optional: tuple[str, ...] = ()


class Entries(NamedTuple):
    """Some inputs of a file, with their names for the output and their cells in the kept columns.

    `items` is an array of inputs, or a list in which some may be Broken.
    """

    names: list[str]
    items: Any
    kept: Mapping[str, Cells] = {}

    @classmethod
    def gathered(cls, named: Iterable[tuple[str, Any]]) -> Iterator["Entries"]:
        """Put inputs that come one at a time, each after its name, into parts."""
        rest = iter(named)
        while some := list(itertools.islice(rest, _GATHERED)):
            yield cls([name for name, _ in some], [item for _, item in some])

    def split(self, size: int) -> Iterator["Entries"]:
        """Yield the same inputs in parts of at most this size."""
        if len(self.names) <= size:
            yield self
            return
        for start in range(0, len(self.names), size):
            rows = range(len(self.names))[own := slice(start, start + size)]
            kept = {name: cells.take(rows) for name, cells in self.kept.items()}
            yield Entries(self.names[own], self.items[own], kept)

    @property
    def broken(self) -> dict[int, Broken]:
        items = self.items if isinstance(self.items, list) else ()
        return {row: item for row, item in enumerate(items) if isinstance(item, Broken)}


class SignatureInput(NamedTuple):
    """The input of a SavedModel's signature. Its `shape` is that of one example, None for any size.

    `columns` names the numbers of a row, and `takes_gaps` says whether one may be missing.
    """

    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    columns: list[str] | None = None
    takes_gaps: bool = False


class BlankCell(NamedTuple):
    """A `kind` of cell that tells a model nothing: a "gap", or an "unknown" category.

    A raw row has it at the `place` of its `column`, and `value` is one such cell.
    """

    column: str
    kind: str
    place: int
    value: Any


@dataclass(frozen=True)
class Reader(ABC):
    """Reads one kind of input, labelled or not, as the run with these `facts` does."""

    facts: Facts

    # The name and the type of prepared inputs, in the formats that take those.
    prepared_name: ClassVar[str]
    dtype: ClassVar[str]
    # A placeholder for the files that `predict` takes, and their description.
    hint: ClassVar[str]
    files: ClassVar[str]
    # What the server's page asks for: an image, a text, a vector or a table's row.
    on_page: ClassVar[str]
    # The size of a batch outside TensorFlow, in values. It should fit in a core's cache.
    batch_values: ClassVar[int] = 2**15
    is_slow_to_read: ClassVar[bool] = False

    # Labelled examples.

    @staticmethod
    def from_column(table: Table, header: str) -> tuple[Any, list[str]]:
        """Return a Listing's content, and the examples' names, for a column of a table."""
        return table.cells(header).texts, row_names(len(table))

    @staticmethod
    def similarity(inputs: LazyRows) -> Similarity | None:
        """Return the test for near copies among the inputs, or None to find only exact ones."""
        return None

    @staticmethod
    def normalised(raw: Any) -> bytes:
        """Return bytes that are the same for copies of an input that were saved in another way."""
        return raw.tobytes()

    def check_supported(self) -> None:  # noqa: B027
        """Refuse a platform that cannot read this kind."""

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        """Add the facts that say how examples are read, such as their size."""
        return self

    def check_present(self, listing: Listing) -> None:  # noqa: B027
        """Refuse inputs that are known to be missing before any is read."""

    @abstractmethod
    def read(self, listing: Listing, skip_broken: bool = False) -> Examples: ...

    def standardised(self, train: Examples, body: str) -> Self:
        """Add the statistics by which the body normalises its inputs."""
        return self

    def describe(self) -> str:
        return f"{self.facts.kind}s"

    def column_kinds(self, settings: DataSettings) -> dict[str, str]:
        """Return the kind of each column of a table that the model reads."""
        kind, found = self.facts.kind, {column.name: column.kind for column in self.facts.columns}
        return found or {kind_columns(settings)[kind]: kind}

    def places(self) -> dict[str, list[int]]:
        """Return where each named column stands in a raw input, if that is a row."""
        return {}

    @property
    def blanks(self) -> list[BlankCell]:
        """The blanks that a row can have, in the order of the last of a gate's statistics."""
        return []

    def has_blank(self, row: Any, blank: BlankCell) -> bool:
        return bool(np.isnan(row[blank.place]))

    @property
    def embedding_columns(self) -> list[str]:
        """The columns that are too many to copy for every row, and that no person reads."""
        return []

    def texts(self, inputs: Any) -> Sequence[str]:
        """Return what a tokenizer reads of each raw input, or nothing if there is no text."""
        return ()

    @abstractmethod
    def preview(self, example: Any) -> dict[str, str]:
        """Return an example for a report, as `text` or as a `png` in base64."""

    def shown(self, examples: Examples, row: int) -> dict[str, Any]:
        """Return an example's `preview`, with any `place` in a file and `cells` in a table."""
        shown: dict[str, Any] = self.preview(examples.inputs[row])
        if place := examples.place(row):
            shown["place"] = place
        if "text" in shown and (cells := examples.cells([row])):
            shown["cells"] = [[header, shortened(cell)] for header, [cell] in cells.items()]
        return shown

    @property
    def has_own_features(self) -> bool:
        """Whether inputs can be compared well enough as they are, with no body."""
        return False

    def own_features(self, inputs: Any) -> np.ndarray:
        raise TypeError(f"Only a body can compare {self.facts.kind}s.")

    # Inputs to predict.

    @abstractmethod
    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        """Stream a file's inputs in parts. None is Broken, unless those are to be skipped."""

    @abstractmethod
    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Sequence[Any]:
        """Return one item for each input of a Python caller's batch, in order."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The number of inputs in a batch for inference."""

    # Calling an export.

    @property
    @abstractmethod
    def signatures(self) -> dict[str, list[SignatureInput]]:
        """The inputs of each of the SavedModel's signatures, which the server has too."""

    def signature_arguments(self, batch: list[Any]) -> list[Any]:
        """Return each input of the default signature, for items that `for_signature` gave."""
        return [np.stack(batch) if isinstance(batch[0], np.ndarray) else batch]

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        """Give each item as the default signature takes it, or Broken."""
        return items

    def register_operations(self) -> None:  # noqa: B027
        """Import what TensorFlow needs before it can load the SavedModel."""

    def read_preparation(self, folder: Path) -> Preparation:
        """Return a function like `for_signature` that goes on to prepared inputs, in NumPy."""
        return self.for_signature

    @abstractmethod
    def blank(self) -> Any:
        """Return any one input, with which a runtime is warmed up."""

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        """Return inputs on which to check an export: those of the report, and odd ones."""
        return [self.blank()]

    def _with_facts(self, **facts: Any) -> Self:
        return replace(self, facts=self.facts.model_copy(update=facts))


def shortened(cell: str) -> str:
    """Cut a cell that is too long for a page."""
    return cell[:_SHOWN_CHARACTERS] + ("…" if cell[_SHOWN_CHARACTERS:] else "")


def column_parts(
    path: Path, name: str, usual: str, how: ReadOptions
) -> Iterator[tuple[Table, str]]:
    """Yield parts of a table, each with the header of the column `name`, or else `usual`."""
    wanted, kept = {plain(name), usual}, kept_names(how)
    layout = Layout(
        f"the column {name}",
        lambda columns: bool(wanted & columns) and 1 + len(kept & columns),
        encoding=how.settings.encoding,
    )
    for table in tables.read_parts(path, layout):
        yield table, table.header(name) or table.header(usual) or ""


def kept_names(how: ReadOptions) -> frozenset[str]:
    return frozenset(plain(name.strip()) for name in how.keep)


def with_kept(table: Table, names: list[str], items: Any, how: ReadOptions) -> Entries:
    """Make entries of a table's rows, from their names and items and the columns to keep."""
    asked = [name for name in how.keep if name != ALL]
    found = find_headers(table.named, [name.strip() for name in asked])
    headers = {name: found.get(name.strip()) or table.header(name.strip()) for name in asked}
    if lacking := [
        name for name, header in headers.items() if not (header or name in how.optional)
    ]:
        raise InputError(
            f"--keep names {listed(lacking)}, but {table.source} has only "
            f"{listed(table.named, 20)}. Give --keep once for each column, or --keep {ALL}."
        )
    if ALL in how.keep:
        return Entries(names, items, {header: table.cells(header) for header in table.named})
    return Entries(names, items, {n.strip(): table.cells(h) for n, h in headers.items() if h})


def broken_row(table: Table, row: int, problem: str, how: ReadOptions) -> Broken:
    if not how.skip_broken:
        table.refuse(row, problem)
    return Broken(f"{table.place(row)}: {problem.partition('. ')[0]}")


def in_order(inputs: Any, usual: str, name: Callable[[], str]) -> Sequence[Any]:
    """Return one item for each input. A data frame or dictionary gives its column `name()`."""
    if isinstance(inputs, str | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        headers = {plain(str(each).strip()): each for each in getattr(inputs, "columns", inputs)}
        found = next((each for each in (plain(name()), usual) if each in headers), None)
        if found is None:
            raise InputError(
                f"The inputs need the column {name()}, but have {listed(headers.values())}. Pass "
                "the column itself."
            )
        return in_order(inputs[headers[found]], usual, name)
    if isinstance(inputs, Set) or not isinstance(inputs, Iterable):
        raise InputError(f"predict takes {usual}s in order, got a {type(inputs).__name__}.")
    if isinstance(inputs, list | tuple) or not isinstance(inputs, Sized):
        return list(inputs)  # images may differ in size, so they make no array
    return by_position(inputs)
