"""Examples as a source lists them, and as they are read by index."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import limits, names
from keras_selcurr.data.tables import Table
from keras_selcurr.runs.config.bodies import Kind
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.roles import ExampleHashes, Roles, assign_roles
from keras_selcurr.selection.targets import (
    Target,
    target_of,
)

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Broken:
    """Stands for an input that cannot be read."""

    reason: str


@dataclass(frozen=True)
class Images:
    """A source's images, which are decoded only when they are read.

    `read(use)` yields `use(pixels)`, or Broken, for each uint8 image of 1 or 3 channels.

    `stamp` changes whenever the pixels may have; images in memory have none. `shapes()` is a
    sample of their shapes. `missing` has the reason for each name whose file is not there.
    Those that `are_files` have a file each, unlike those of an array or a published set.
    """

    stamp: str | None
    shapes: Callable[[], list[Shape]]
    read: Callable[[Callable[[np.ndarray], Any]], Iterator[Any]]
    missing: dict[str, str] = field(default_factory=dict)
    are_files: bool = False


class Labelled:
    """What can be told from an array of labels alone."""

    labels: np.ndarray

    @property
    def target(self) -> Target:
        return target_of(self.labels)

    @property
    def present_classes(self) -> np.ndarray:
        """The classes that at least one example has."""
        return np.flatnonzero(self.target.sizes(self.labels))


@dataclass(frozen=True)
class Listing(Labelled):
    """A source's examples with their labels, before any picture is decoded.

    `content` is Images, a list of texts, Vectors or rows of objects, as `kind` says. A `table` has
    the same rows as they were given. Its `columns` are those that are read, unless that is only the
    usual one for texts or pictures.

    `labels` are class indices or, for tags, rows of booleans. It is `picked` if people chose which
    of its rows to check, and `marked` if chance did. `found` names the columns that were taken for
    the time and the group, where the settings left those open.
    """

    source: str
    kind: Kind
    content: Any
    names: Sequence[str]
    classes: list[str]
    labels: np.ndarray
    splits: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    votes: np.ndarray | None = None
    picked: bool = False
    columns: Sequence[Column] = ()
    table: Table | None = None
    times: np.ndarray | None = None
    segments: np.ndarray | None = None
    marked: bool = False
    found: dict[str, str] = field(default_factory=dict)

    @property
    def is_split_by_content(self) -> bool:
        """Whether examples should keep their splits as more come, since their features are dear.

        A table's rows are not, so that runs on different columns share their splits.
        """
        return self.content.are_files if isinstance(self.content, Images) else self.kind == "text"


def beside(own: Iterable[str], cells: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Name a user's columns for a table of ours, with `input_` before any name that is taken."""
    taken, named = set(map(names.plain, own)), {}
    for header, column in cells.items():
        name = header
        while names.plain(name) in taken or (name != header and name in cells):
            name = f"input_{name}"
        named[name] = column
    return named


def row_names(count: int) -> list[str]:
    return [str(row) for row in range(count)]


class StackedRows:
    """Several Rows, one below the other."""

    def __init__(self, parts: Sequence["LazyRows"]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])

    def __getitem__(self, rows: Any) -> Any:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        if not np.ndim(rows):
            return self._parts[owners][rows - self._starts[owners]]
        like = self._parts[0][:0]
        found = np.empty((len(rows), *like.shape[1:]), like.dtype)
        for owner in np.unique(owners):
            found[owners == owner] = self._parts[owner][rows[owners == owner] - self._starts[owner]]
        return found


@dataclass(frozen=True)
class LazyRows:
    """Some rows of an array, which may be on disk. Nothing is read until it is indexed."""

    array: np.ndarray | StackedRows
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice | int) -> np.ndarray:
        return self.array[self.rows[which]]


@dataclass(frozen=True)
class Examples(Labelled):
    """Labelled examples, whose inputs are read by index.

    `inputs` are uint8 images of one shape, strings, vectors or rows of objects. `hashes` identify
    their content.

    `look` gives bytes that are the same for copies of an input that were saved in another way.

    `groups` numbers the groups within this source, and `group_hashes` identify them by name
    across sources. Where the source names no groups, each example is one, with the hash 0.

    `copies` is the same for near copies, once `with_copies` has looked for them. `draws` says how
    each row of a validation split was drawn. Examples that are `picked` are no random sample.

    Those that are `marked` are one for certain. `origins` has each example's Table, or None, and
    its row there. `times` are dates or numbers, and `segments` names.
    """

    inputs: LazyRows
    labels: np.ndarray
    names: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    group_hashes: np.ndarray
    declared: np.ndarray
    copies: np.ndarray
    origins: np.ndarray
    votes: np.ndarray | None = None
    picked: bool = False
    marked: bool = False
    times: np.ndarray | None = None
    segments: np.ndarray | None = None
    draws: np.ndarray | None = None
    normalise: Callable[[Any], bytes] = np.ndarray.tobytes

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, parts: Sequence["Examples"], classes: int) -> "Examples":
        """Join the examples of several sources.

        If the first has votes, an example without any gets one, for its label.
        """
        arrays = ("labels", "names", "hashes", "group_hashes", "declared", "copies", "origins")
        columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in arrays}
        starts = np.cumsum([0, *(p.groups.max(initial=0) + 1 for p in parts[:-1])])
        groups = np.concatenate([p.groups + start for p, start in zip(parts, starts, strict=True)])
        _, first, places = np.unique(
            columns["group_hashes"], return_index=True, return_inverse=True
        )
        groups = np.where(columns["group_hashes"] != 0, groups[first][places], groups)
        votes = (
            None if parts[0].votes is None else np.concatenate([p._votes(classes) for p in parts])
        )
        inputs = LazyRows(StackedRows([p.inputs for p in parts]), np.arange(len(groups)))
        columns |= dict.fromkeys(("times", "segments", "draws"))  # only held-out examples need them
        return replace(parts[0], inputs=inputs, groups=groups, votes=votes, **columns)

    def _votes(self, classes: int) -> np.ndarray:
        if self.votes is None:
            return (self.labels[:, None] == np.arange(classes)).astype(float)
        return np.pad(self.votes, ((0, 0), (0, classes - self.votes.shape[1])))

    def take(self, which: np.ndarray) -> "Examples":
        columns = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, inputs=LazyRows(self.inputs.array, self.inputs.rows[which]), **columns)

    def holding(self, array: np.ndarray, hashes: np.ndarray) -> "Examples":
        """Give each example its row of `array` as its input."""
        return replace(
            self, inputs=LazyRows(array, np.arange(len(self))), hashes=hashes, copies=hashes
        )

    @cached_property
    def all_hashes(self) -> ExampleHashes:
        """Every hash by which the examples are recognised. This reads every input."""
        rows = (self.normalise(self.inputs[row]) for row in range(len(self)))
        normalised = np.array(list(map(content_hash, rows)), np.uint64)
        return ExampleHashes(self.hashes, normalised, self.group_hashes, self.copies)

    def roles(self, used: ExampleHashes, seed: int = 0, tunes: bool = False) -> Roles:
        """Give these held-out examples their roles. The `used` ones trained or tuned the model."""
        roles = assign_roles(self.all_hashes, self.groups, used, seed, tunes, self.draws)
        return roles.certifying_nothing() if self.picked else roles

    def lines(self, rows: Sequence[int]) -> list[int | None]:
        """Return each example's line in its table's file, if it came from one."""
        return [
            int(table.lines[row]) if table and isinstance(table.source, Path) else None
            for table, row in self.origins[list(rows)]
        ]

    def cells(self, rows: Sequence[int], without: Sequence[str] = ()) -> dict[str, list[str]]:
        """Return the cells of these examples as they were given, by column."""
        sources, places = self.origins[list(rows)].T
        found: dict[str, np.ndarray] = {}
        for table in filter(None, dict.fromkeys(sources)):
            own = np.flatnonzero([source is table for source in sources])
            wanted = table.without(without) if without else table
            for header, cells in wanted.shown(places[own], limits.MIXED_COLUMNS).items():
                found.setdefault(header, np.full(len(rows), "", object))[own] = cells
        return {header: cells.tolist() for header, cells in found.items()}

    def place(self, row: int) -> str | None:
        """Name an example's file and line, as in "loans.csv, line 7", if it has those."""
        table, [line] = self.origins[row, 0], self.lines([row])
        return None if line is None else f"{table.source.name}, {table.unit} {line}"

    def label_names(self, classes: list[str]) -> list[str]:
        return self.target.written(self.labels, classes).tolist()

    def fingerprint(self, classes: list[str]) -> str:
        digest = hashlib.sha256("\0".join(self.label_names(classes)).encode())
        for values in (self.hashes, self.groups, self.votes):
            digest.update(b"" if values is None else values.tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Splits:
    train: Examples
    validation: Examples
    test: Examples


def content_hash(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def unread_examples(listing: Listing) -> Examples:
    """Make examples with no content yet, which is enough to split them."""
    count = len(listing.labels)
    everything = np.arange(count)
    groups, group_hashes = everything, np.zeros(count, np.uint64)
    if listing.groups is not None:
        keys = {name: names.group_identity(name) for name in sorted(set(listing.groups))}
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
        groups = np.array([numbers[keys[name]] for name in listing.groups])
        hashes = [content_hash(f"group\0{key}".encode()) for key in numbers]
        group_hashes = np.array(hashes, np.uint64)[groups]
    origins = np.empty((count, 2), object)
    origins[:, 0], origins[:, 1] = listing.table, everything
    return Examples(
        LazyRows(everything, everything),
        listing.labels,
        np.array(listing.names, object),
        everything.astype(np.uint64),
        groups,
        group_hashes,
        np.array(listing.splits or [""] * count, object),
        everything.astype(np.uint64),
        origins,
        listing.votes,
        listing.picked,
        listing.marked,
        listing.times,
        listing.segments,
    )
