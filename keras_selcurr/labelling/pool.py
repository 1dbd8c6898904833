"""A project's pool: its inputs and their features, and the part that is set aside for checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_selcurr import files, limits, names
from keras_selcurr.arrays import sharing
from keras_selcurr.data.columns.kinds import kind_of
from keras_selcurr.data.columns.roles import label_among
from keras_selcurr.data.examples import Examples, Listing, unread_examples
from keras_selcurr.data.pictures import file_stamp, read_picture
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import Reader
from keras_selcurr.data.readers.mixed import text_order
from keras_selcurr.data.sources.pool import list_pool
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.blend.view import GuessCells, Layout
from keras_selcurr.names import plain
from keras_selcurr.progress import quietly, warn
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config import bodies, recipes
from keras_selcurr.runs.config.load import IN_MEMORY, validate
from keras_selcurr.runs.config.resolved import BlendConfig, Resolved
from keras_selcurr.runs.config.schema import TEXT, Config
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.projects import NONE_OF_THESE
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.roles import ExampleHashes, Roles
from keras_selcurr.selection.targets import (
    Target,
)

if TYPE_CHECKING:
    from keras_selcurr.models.encoder import BodyEncoder

ARRAYS = "pool.npz"
FEATURES = "features.npy"
NUMBERS = "inputs.npy"
CELLS = "inputs.json"
GIVEN = "given.json"
_RESTORE = "restore it from a copy. The answers are in answers.sqlite."
_PROBES = 4
# A stock input, such as an automatic reply, has at least this number and share of copies.
_MIN_STOCK_COPIES = 20
_MIN_STOCK_SHARE = 0.01
_MAX_STOCK_SHARE = 0.3  # If they make up more of the pool than this, none counts as stock.


class PoolRecord(Record):
    """How a pool is read. `body_width` and `tokens` size the parts of its features.

    Where it came with tags, its given labels are places among the `sets`.
    """

    source: str
    guess_column: str | None = None
    confidence_column: str | None = None
    settings: dict[str, Any]
    facts: Facts
    descriptions: list[str]
    body_width: int = 0
    tokens: int = 0
    sets: list[str] | None = None


class Pool:
    """The inputs of a project, by their rows.

    The rows `aside` teach nothing. Checks are taken from them in the random `order`, and `roles`
    says how each may certify. After the pool's own rows, `features` has one for each class's name,
    if the model reads texts.
    """

    def __init__(self, folder: Path, record: PoolRecord) -> None:
        self.folder, self.record, self.reader = folder, record, reader_of(record.facts)
        with reading(folder / ARRAYS, _RESTORE):
            arrays = files.read_arrays(folder / ARRAYS)
            self.names, self.given = arrays["names"], arrays["labels"]
            self.aside, self.order = arrays["aside"], arrays["order"]
            self.groups, self.guesses = arrays["groups"], arrays.get("guesses")
            self.hashes = ExampleHashes.from_arrays(arrays)
            self.roles = Roles.from_arrays(arrays, len(self))
        with reading(folder / FEATURES, _RESTORE):
            self.features = files.map_array(folder / FEATURES)
        self._stamp: tuple[int, ...] | None = None
        self.verify()

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names.tolist())}

    def row_of(self, example: object) -> int | None:
        """Find an example by its name, also where a spreadsheet has made 12.0 of 12."""
        return self._rows.get(str(example), self._rows.get(names.identity(example)))

    @cached_property
    def related(self) -> np.ndarray:
        """One number for all rows of the features that a group, or being copies, links together."""
        own = sharing(self.groups, self.hashes.copies)
        return np.append(own, own.max() + 1 + np.arange(len(self.features) - len(self)))

    @cached_property
    def copies(self) -> np.ndarray:
        """A hash for each row of the features, which near copies share."""
        of_names = np.arange(len(self.features) - len(self), dtype=np.uint64)
        return np.append(self.hashes.copies, of_names)

    @cached_property
    def stock(self) -> np.ndarray:
        return stock_inputs(self.hashes.copies)

    @cached_property
    def settings(self) -> Config:
        """The settings with which the project began."""
        return validate(Config, self.record.settings)

    @cached_property
    def target(self) -> Target:
        return self.settings.target

    @property
    def no_class(self) -> str:
        """The label for "None of these": an empty one if the target has that, or else a class."""
        return "" if self.target.blank_is_answer else NONE_OF_THESE

    @cached_property
    def given_labels(self) -> list[str]:
        """The labels that `given` counts, as they were spelt when the project began."""
        known = self.record.facts.classes if self.record.sets is None else self.record.sets
        return [name or NONE_OF_THESE for name in known]

    @cached_property
    def config(self) -> BlendConfig:
        """The settings of the project's model."""
        return resolved(self.settings, self.record.facts)

    @cached_property
    def layout(self) -> Layout:
        """The parts of the features."""
        facts, record = self.record.facts, self.record
        if not self.config.objective.reads_input:
            return Layout(self.features.shape[1])
        space, cells = None, 0
        if facts.features:
            space, cells = ColumnSpace.of_features(facts.features), facts.features.count
        elif cells := sum(kind_of(column).width for column in facts.columns):
            space = ColumnSpace.of_columns(facts.columns)
        guess = GuessCells.among(facts, record.guess_column, record.confidence_column)
        return Layout(record.body_width, space, cells, record.tokens, guess)

    def dense(self, rows: np.ndarray) -> np.ndarray:
        """Return the features by which rows are compared, without any cells and tokens."""
        return self.features[rows, : self.layout.dense_width]

    def verify(self, thoroughly: bool = False) -> None:
        """Read the inputs, and refuse a pool that has changed since the project began.

        Unless it is done `thoroughly`, a file or folder with the same stamp is taken on trust.
        """
        source = self.record.source
        stamp = () if source == IN_MEMORY else file_stamp(Path(source))
        if stamp == self._stamp and not (thoroughly and stamp):
            return
        if source == IN_MEMORY:
            self.examples = self._stored_examples()
        else:
            self.examples = self._read_again()
        self._stamp = stamp

    def _stored_examples(self) -> Examples:
        with reading(self.folder / CELLS, _RESTORE):
            if (self.folder / NUMBERS).exists():
                inputs = files.map_array(self.folder / NUMBERS)
            else:
                inputs = np.array(files.read_json(self.folder / CELLS), object)
        names = self.names.tolist()
        listing = Listing(IN_MEMORY, self.record.facts.kind, None, names, [], self.given)
        if (self.folder / GIVEN).exists():
            with reading(self.folder / GIVEN, _RESTORE):
                given = files.read_json(self.folder / GIVEN)
            columns, rows = list(map(Cells, given.values())), np.arange(len(self))
            listing = replace(listing, table=Table(IN_MEMORY, list(given), columns, rows))
        examples = unread_examples(listing).holding(inputs, self.hashes.content)
        return replace(examples, normalise=self.reader.normalised)

    def _read_again(self) -> Examples:
        record, data = self.record, self.settings.data
        fix = (
            "Its answers belong to the pool as it was, and are kept. Put that pool back, or name "
            "a copy of it with --data."
        )
        try:
            with quietly(warns=False):
                guessing = record.guess_column, record.confidence_column
                columns = record.facts.read_columns
                listing = list_pool(record.source, data, record.facts.classes, *guessing, columns)
                if listing.kind != record.facts.kind:
                    raise InputError(f"It holds {listing.kind}s now.")
                now = read_once(self.reader, listing, data.skip_broken)[0]
        except InputError as error:
            raise InputError(f"The pool of {self.folder} has changed. {error} {fix}") from None
        if len(now) != len(self):
            change = f"It had {len(self):,} inputs, and has {len(now):,}."
        elif (differ := self._differing(now)).any():
            change = f"These examples differ: {listed(self.names[differ], 5)}."
        else:
            if (now.labels != self.given).any():
                warn(f"Labels in {record.source} were edited, but only --answers brings new ones.")
            return replace(now, hashes=self.hashes.content)
        raise InputError(f"The pool {record.source} has changed. {change} {fix}")

    def _differing(self, now: Examples) -> np.ndarray:
        differ = now.hashes != self.hashes.content
        rows = np.flatnonzero(differ).tolist()
        columns = self.record.facts.columns
        differ[rows] = ~migrations.were_misread(columns, now.cells(rows), len(rows))
        return differ | (now.names != self.names)

    def training_examples(self, rows: np.ndarray, labels: np.ndarray) -> Examples:
        """Return rows of the features as labelled examples. Those of class names must come last."""
        own, named = rows[rows < len(self)], rows[rows >= len(self)] - len(self)
        examples = replace(self.examples, groups=self.groups, copies=self.hashes.copies).take(own)
        if len(named):
            inputs = name_inputs(self.reader, self.record.descriptions)[named]
            titles = [f"name:{self.record.facts.classes[place]}" for place in named]
            listing = Listing("", self.record.facts.kind, None, titles, [], named)
            more = unread_examples(listing).holding(inputs, np.zeros(len(named), np.uint64))
            examples = Examples.joined([examples, more], 0)
        return replace(examples, labels=labels, group_hashes=self._padded(self.hashes.groups)[rows])

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, len(self.features) - len(self)))

    def encoder(self, config: Resolved, reader: Reader) -> "BodyEncoder":
        """Build the encoder that made the features, and refuse one that now gives others."""
        encoder = body_encoder(config, reader, self.examples.take(~self.aside))
        again = encoder.encode(encoder.encoding.prepared(self.examples.inputs[:_PROBES]), "")
        if not np.allclose(again, self.features[:_PROBES], 0.01, 0.01, equal_nan=True):
            raise InputError(
                f"The body {config.body} no longer gives the features on which {self.folder} was "
                "built, so the checks would not hold for it. Put it back as it was."
            )
        return encoder

    def picture(self, row: int) -> np.ndarray:
        """Return a row's pixels, from its own file if it has one."""
        source = Path(self.record.source)
        if source.is_dir() or files.is_table(source):
            pixels = read_picture((source if source.is_dir() else source.parent) / self.names[row])
            if isinstance(pixels, np.ndarray):
                return pixels
        return self.examples.inputs[row]

    def cells(self, rows: Sequence[int]) -> dict[str, list[str]]:
        """Return what a person reads of some rows, by column: no label, and no guess at one."""
        hidden = {plain(n or "") for n in (self.record.guess_column, self.record.confidence_column)}
        own = self.given_cells(rows)
        if not own or (self.record.source == IN_MEMORY and self.reader.embedding_columns):
            own |= self._values(rows)
        return {header: cells for header, cells in own.items() if plain(header) not in hidden}

    def given_cells(self, rows: Sequence[int], without: Sequence[str] = ()) -> dict[str, list[str]]:
        """Return the rows of a table as they were given, but for labels and a picture's name."""
        data, facts = self.settings.data, self.record.facts
        cells = self.examples.cells(rows, without)
        label = label_among(data, cells)
        hidden = {plain(label), plain(data.image_column) if facts.kind == "image" else ""}
        hidden -= {plain(self.record.guess_column or "")}
        return {header: own for header, own in cells.items() if plain(header) not in hidden}

    def _values(self, rows: Sequence[int]) -> dict[str, list[str]]:
        """Write the inputs of a pool that is no table, or whose cells were not stored."""
        facts = self.record.facts
        if facts.kind == "image":
            return {}
        raw = self.examples.inputs[np.array(rows, int)]
        if facts.kind == TEXT:
            return {facts.columns[0].name if facts.columns else TEXT: raw.tolist()}
        headers = [column.name for column in facts.columns]
        if known := facts.features:
            headers = known.names or [f"feature {place}" for place in range(known.count)]
        shown = zip(headers[: limits.MIXED_COLUMNS], raw.T, strict=False)
        return {header: list(map(_written, values)) for header, values in shown}


def _written(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.removesuffix("T00:00")
    return "" if np.isnan(cell) else np.format_float_positional(np.float32(cell), trim="-")


def resolved(config: Config, facts: Facts) -> BlendConfig:
    """Resolve a project's settings, which for a blend do not depend on the number of examples."""
    blend = recipes.resolve(config, facts.summary(examples=0))
    assert isinstance(blend, BlendConfig)
    return blend


def read_once(reader: Reader, listing: Listing, skip_broken: bool) -> tuple[Examples, np.ndarray]:
    """Read each file once, however often a table names it. Return the listing's rows too."""
    examples = reader.read(listing, skip_broken)
    examples = examples.take(np.sort(np.unique(examples.names, return_index=True)[1]))
    first = {name: row for row, name in reversed(list(enumerate(listing.names)))}
    return examples, np.array([first[name] for name in examples.names])


def stock_inputs(copies: np.ndarray) -> np.ndarray:
    """Return which rows are of a few very frequent inputs, which a promise takes to recur.

    They count with all their repeats in both of a certificate's samples. Where they make up much
    of the pool, it has more likely been multiplied by accident, and none count.
    """
    _, sets, sizes = np.unique(copies, return_inverse=True, return_counts=True)
    is_frequent = sizes[sets] >= max(_MIN_STOCK_COPIES, _MIN_STOCK_SHARE * len(copies))
    return is_frequent & (is_frequent.mean() <= _MAX_STOCK_SHARE)


def body_encoder(config: Resolved, reader: Reader, rest: Examples) -> "BodyEncoder":
    """Build the frozen body. Only the `rest`, which is not set aside, may shape its tokenizer."""
    if bodies.is_custom(config.body):  # a project's folder must not be able to run code
        raise InputError(f"label takes a pretrained body, and no code of your own: {config.body}.")
    start_tensorflow()
    from keras_selcurr.models.encoder import pretrained_encoder
    from keras_selcurr.models.encodings import encoding_of

    return pretrained_encoder(config, encoding_of(reader.facts).fetched(config, rest.inputs))


def name_inputs(reader: Reader, descriptions: list[str]) -> np.ndarray:
    """Return each class's description as a raw input, or nothing if the model reads no text."""
    columns = reader.facts.columns
    if reader.facts.kind != "text-table":
        return np.array(descriptions if reader.facts.kind == TEXT else [], object)
    empty = [kind_of(column).gap for column in columns]
    rows = np.array([empty] * len(descriptions), object)
    rows[:, text_order(columns)[0]] = descriptions
    return rows
