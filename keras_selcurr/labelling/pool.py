"""A project's pool: its inputs and their features, and the part that is set aside for checks."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_selcurr import files, limits, names
from keras_selcurr.arrays import sharing
from keras_selcurr.data.cells import FIRST_CODE, number_count, text_order
from keras_selcurr.data.copies import with_copies
from keras_selcurr.data.examples import Examples, LazyRows, Listing, unread_examples
from keras_selcurr.data.pictures import file_stamp, read_picture
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import Reader
from keras_selcurr.data.sources.pool import NO_LABEL, PoolListing, list_pool
from keras_selcurr.data.splitting import VALIDATION, hold_out
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.models.views.blend import FeatureParts
from keras_selcurr.models.views.columns import ColumnSpace
from keras_selcurr.models.views.guesses import GuessCells
from keras_selcurr.names import plain
from keras_selcurr.progress import quietly, say, warn
from keras_selcurr.runs.config import bodies, recipes
from keras_selcurr.runs.config.load import IN_MEMORY, validate
from keras_selcurr.runs.config.resolved import Resolved
from keras_selcurr.runs.config.schema import NUMBER, TEXT, Config, flatten
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.roles import ExampleHashes, Roles
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.workflows.choose import chosen, suits_pretrained, with_revisions

if TYPE_CHECKING:
    from keras_selcurr.models.encoder import BodyEncoder

# So many inputs are set aside for each answer of a budget, within these shares of the pool.
_ASIDE_AN_ANSWER, _ASIDE_SHARES, _MOST_ASIDE = 2, (0.4, 0.6), 20_000
_ARRAYS, _FEATURES, _NUMBERS, _CELLS = "pool.npz", "features.npy", "inputs.npy", "inputs.json"
_RESTORE = "restore it from a copy. The answers are in answers.sqlite."
_CHUNK = 4096
_LEAST_STOCK, _STOCK_SHARE, _MOST_STOCK = 20, 0.01, 0.3


class PoolRecord(Record):
    """How a pool is read. `body_width` and `tokens` size the parts of its features."""

    source: str
    guess_column: str | None = None
    confidence_column: str | None = None
    settings: dict[str, Any]
    facts: Facts
    descriptions: list[str]
    body_width: int = 0
    tokens: int = 0


class Pool:
    """The inputs of a project, by their rows.

    The rows `aside` teach nothing. Checks are taken from them in the random `order`, and `roles`
    says how each may certify. After the pool's own rows, `features` has one for each class's name,
    if the model reads texts.
    """

    def __init__(self, folder: Path, record: PoolRecord) -> None:
        self.folder, self.record, self.reader = folder, record, reader_of(record.facts)
        with reading(folder / _ARRAYS, _RESTORE):
            arrays = files.read_arrays(folder / _ARRAYS)
            self.names, self.given = arrays["names"], arrays["labels"]
            self.aside, self.order = arrays["aside"], arrays["order"]
            self.groups, self.guesses = arrays["groups"], arrays.get("guesses")
            self.hashes = ExampleHashes.from_arrays(arrays)
            self.roles = Roles.from_arrays(arrays, len(self))
        with reading(folder / _FEATURES, _RESTORE):
            self.features = files.map_array(folder / _FEATURES)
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
    def stock(self) -> np.ndarray:
        return stock_inputs(self.hashes.copies)

    def config(self, examples: int, classes: int) -> Resolved:
        """Return the settings of a model of so many examples."""
        return _resolved(
            validate(Config, self.record.settings), self.record.facts, examples, classes
        )

    @cached_property
    def parts(self) -> FeatureParts | None:
        """What the features hold, if the model is a blend."""
        facts, record = self.record.facts, self.record
        if not self.config(len(self), 2).objective.traits.has_views:
            return None
        space, cells = None, 0
        if facts.features:
            space, cells = ColumnSpace.of_features(facts.features), facts.features.count
        elif cells := sum(map(number_count, facts.columns)):
            space = ColumnSpace.of_columns(facts.columns)
        return FeatureParts(record.body_width, space, cells, record.tokens, self._guess_cells())

    def dense(self, rows: np.ndarray) -> np.ndarray:
        """Return the features by which rows are compared, without any cells and tokens."""
        return self.features[rows, : self.parts.dense if self.parts else None]

    def _guess_cells(self) -> GuessCells | None:
        columns, record = self.record.facts.columns, self.record
        starts = np.cumsum([0, *map(number_count, columns)]).tolist()
        found = {plain(c.name): (c, start) for c, start in zip(columns, starts, strict=False)}
        if (guess := found.get(plain(record.guess_column or ""))) is None:
            return None
        classes = names.find_classes(guess[0].categories, record.facts.classes)
        confidence = found.get(plain(record.confidence_column or ""), (None, None))[1]
        return GuessCells(guess[1], confidence, np.append([NO_LABEL] * FIRST_CODE, classes))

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
        with reading(self.folder / _CELLS, _RESTORE):
            if (self.folder / _NUMBERS).exists():
                inputs = files.map_array(self.folder / _NUMBERS)
            else:
                inputs = np.array(files.read_json(self.folder / _CELLS), object)
        listing = Listing(
            IN_MEMORY, self.record.facts.kind, None, self.names.tolist(), [], self.given
        )
        examples = unread_examples(listing).holding(inputs, self.hashes.content)
        return replace(examples, normalise=self.reader.normalised)

    def _read_again(self) -> Examples:
        record, data = self.record, validate(Config, self.record.settings).data
        fix = (
            "Its answers belong to the pool as it was, and are kept. Put that pool back, or name "
            "a copy of it with --data."
        )
        try:
            with quietly(warns=False):
                guessing = record.guess_column, record.confidence_column
                listing = list_pool(record.source, data, record.facts.classes, *guessing)
                if listing.kind != record.facts.kind:
                    raise InputError(f"It holds {listing.kind}s now.")
                now = _read(self.reader, listing, data.skip_broken)[0]
        except InputError as error:
            raise InputError(f"The pool of {self.folder} has changed. {error} {fix}") from None
        if len(now) != len(self):
            change = f"It had {len(self):,} inputs, and has {len(now):,}."
        elif (differ := (now.hashes != self.hashes.content) | (now.names != self.names)).any():
            change = f"These examples differ: {listed(self.names[differ], 5)}."
        else:
            if (now.labels != self.given).any():
                warn(f"Labels in {record.source} were edited, but only --answers brings new ones.")
            return now
        raise InputError(f"The pool {record.source} has changed. {change} {fix}")

    def training_examples(self, rows: np.ndarray, labels: np.ndarray) -> Examples:
        """Return rows of the features as labelled examples. Those of class names must come last."""
        own, named = rows[rows < len(self)], rows[rows >= len(self)] - len(self)
        examples = replace(self.examples, groups=self.groups, copies=self.hashes.copies).take(own)
        if len(named):
            inputs = _name_inputs(self.reader, self.record.descriptions)[named]
            titles = [f"name:{self.record.facts.classes[place]}" for place in named]
            listing = Listing("", self.record.facts.kind, None, titles, [], named)
            more = unread_examples(listing).holding(inputs, np.zeros(len(named), np.uint64))
            examples = Examples.joined([examples, more], 0)
        return replace(examples, labels=labels, group_hashes=self._padded(self.hashes.groups)[rows])

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, len(self.features) - len(self)))

    def encoder(self, config: Resolved, reader: Reader) -> "BodyEncoder":
        """Build the encoder that made the features."""
        return _encoder(config, reader, self.examples.take(~self.aside))

    def picture(self, row: int) -> np.ndarray:
        """Return a row's pixels, from its own file if it has one."""
        source = Path(self.record.source)
        if source.is_dir() or files.is_table(source):
            pixels = read_picture((source if source.is_dir() else source.parent) / self.names[row])
            if isinstance(pixels, np.ndarray):
                return pixels
        return self.examples.inputs[row]

    def cells(self, row: int) -> dict[str, str]:
        """Return what a person reads of a row, by column. A picture has nothing, nor a guess."""
        facts, raw = self.record.facts, self.examples.inputs[row]
        if facts.kind == "image":
            return {}
        if facts.kind == TEXT:
            return {facts.columns[0].name if facts.columns else TEXT: str(raw)}
        headers = [column.name for column in facts.columns]
        if facts.features:
            headers = facts.features.names or [f"feature {place}" for place in range(len(raw))]
        hidden = {plain(n or "") for n in (self.record.guess_column, self.record.confidence_column)}
        shown = [(h, cell) for h, cell in zip(headers, raw, strict=True) if plain(h) not in hidden]
        return {header: _written(cell) for header, cell in shown[: limits.MIXED_COLUMNS]}


def _written(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.removesuffix("T00:00")
    return "" if np.isnan(cell) else np.format_float_positional(np.float32(cell), trim="-")


def create_pool(
    folder: Path, config: Config, listing: PoolListing, budget: int | None, record: dict[str, Any]
) -> PoolRecord:
    """Set a part of a pool aside, encode all of it, and store that in the folder.

    `record` has those fields of the result that the user gave.
    """
    if (count := len(listing.labels)) > limits.POOL:
        raise InputError(
            f"A pool may have {limits.POOL:,} inputs, but {listing.source} has {count:,}. Label a "
            "random part of it, and give the rest to predict."
        )
    config = _with_body(config, listing)
    reader = reader_of(Facts(kind=listing.kind, classes=listing.classes))
    reader.check_supported()
    bodies.check_name(body := recipes.choose_body(config, listing.kind))
    reader = reader.measured(listing, config, body)
    examples, kept = _read(reader, listing, config.data.skip_broken)
    examples = with_copies([examples], reader.similarity)[0]
    arrays = _set_aside(examples, config, budget)
    rest = examples.take(~arrays["aside"])
    reader = reader.standardised(rest, body)
    resolved = with_revisions(_resolved(config, reader.facts, len(rest), len(listing.classes)))
    say(
        f"Pool: {len(examples):,} {reader.describe()}, of which {arrays['aside'].sum():,} are set "
        "aside for checks."
    )
    if (stock := stock_inputs(examples.copies)).any():
        firsts = np.unique(examples.copies[stock], return_index=True)[1]
        warn(
            f"{stock.mean():.0%} of the pool are repeats of the examples "
            f"{listed(examples.names[stock][np.sort(firsts)])}. The promise will count them as "
            "often as they come. If they will not recur, remove the repeats and begin anew."
        )
    encoder = _encoder(resolved, reader, rest)
    features = encoder.features(examples.inputs, "Encoding the pool")
    if len(named := _name_inputs(reader, record["descriptions"])):
        features = np.concatenate([features, encoder.features(named, "Encoding the classes")])
    np.save(folder / _FEATURES, features)
    if listing.guesses is not None:
        arrays["guesses"] = listing.guesses[kept]
    own = {
        "names": examples.names.astype(str),
        "labels": examples.labels,
        "groups": examples.groups,
    }
    files.write_arrays(folder / _ARRAYS, arrays | own | examples.all_hashes.arrays())
    if record["source"] == IN_MEMORY:
        _store_inputs(folder, examples.inputs)
    text, settings = encoder.text_part, flatten(config.model_dump(mode="json", exclude_unset=True))
    return PoolRecord(
        **record,
        settings=settings | {"revisions": list(resolved.revisions)},
        facts=reader.facts,
        body_width=text.width if text else 0,
        tokens=resolved.model.tokens if text else 0,
    )


def _with_body(config: Config, listing: Listing) -> Config:
    if listing.kind == "image" and not (config.body or suits_pretrained(config, listing)):
        config = config.updated({"body": "identity"}, only_set=True)
    config = chosen(config, listing)
    if not config.objective.traits.is_solved or config.augmentation.is_on:
        raise InputError(
            "label solves heads on a frozen body's features, so it takes no body that must be "
            "trained, no augmentation and no setting of training by steps. Leave those out."
        )
    return config


def _resolved(config: Config, facts: Facts, examples: int, classes: int) -> Resolved:
    return recipes.apply_recipe(config, facts.kind, examples, classes, facts.image_shape)


def _read(reader: Reader, listing: Listing, skip_broken: bool) -> tuple[Examples, np.ndarray]:
    """Read each file once, however often a table names it. Return the listing's rows too."""
    examples = reader.read(listing, skip_broken)
    examples = examples.take(np.sort(np.unique(examples.names, return_index=True)[1]))
    first = {name: row for row, name in reversed(list(enumerate(listing.names)))}
    return examples, np.array([first[name] for name in examples.names])


def _set_aside(examples: Examples, config: Config, budget: int | None) -> dict[str, np.ndarray]:
    """Draw the part that is set aside, as `train` draws validation, from the unlabelled rows."""
    assert config.max_risk is not None
    needed = examples_needed(config.max_risk, config.delta)
    free = examples.labels == NO_LABEL

    def size(inputs: int) -> int:
        share = np.clip(_ASIDE_AN_ANSWER * (budget or 0) / max(1, inputs), *_ASIDE_SHARES)
        return min(_MOST_ASIDE, int(share * inputs))

    if size(free.sum()) < needed <= size(len(examples)):
        say("Few inputs lack a label, so the checks are drawn from all, and are answered anew.")
        free[:] = True
    count, rows = size(free.sum()), np.flatnonzero(free)
    aside, draws = np.zeros(len(examples), bool), np.zeros(len(examples), int)
    if count >= needed:
        own = np.zeros(len(rows), int), examples.groups[rows], examples.copies[rows]
        places, draws[rows] = hold_out(*own, 0, count, config.seed)
        aside[rows] = places == VALIDATION
    masks = {name: np.zeros(len(examples), bool) for name in ("certify", "drawn", "grouped")}
    if aside.any():
        held_out = replace(examples, draws=draws).take(aside)
        roles = held_out.roles(examples.all_hashes.take(~aside), config.seed)
        for name, mask in masks.items():
            mask[aside] = getattr(roles, name)
        masks["certify"] |= masks["drawn"] & stock_inputs(examples.copies)
    if (have := masks["certify"].sum() if aside.any() else count) < needed:
        raise InputError(
            f"An error target of {100 * config.max_risk:g}% takes at least {needed:,} checks, even "
            f"with no mistake, but this pool can set aside {have:,} distinct inputs. Add inputs, "
            "or allow a higher --max-risk."
        )
    order = np.random.default_rng([config.seed, 3]).permutation(len(examples))
    return masks | {"aside": aside, "order": order[(masks["drawn"] | masks["certify"])[order]]}


def stock_inputs(copies: np.ndarray) -> np.ndarray:
    """Return which rows are of a few very frequent inputs, which a promise takes to recur.

    They count with all their repeats in both of a certificate's samples. Where they make up much
    of the pool, it has more likely been multiplied by accident, and none count.
    """
    _, sets, sizes = np.unique(copies, return_inverse=True, return_counts=True)
    is_frequent = sizes[sets] >= max(_LEAST_STOCK, _STOCK_SHARE * len(copies))
    return is_frequent & (is_frequent.mean() <= _MOST_STOCK)


def _encoder(config: Resolved, reader: Reader, rest: Examples) -> "BodyEncoder":
    start_tensorflow()
    from keras_selcurr.models.encoder import pretrained_encoder
    from keras_selcurr.models.encodings import encoding_of

    return pretrained_encoder(config, encoding_of(reader.facts).fetched(config, rest.inputs))


def _name_inputs(reader: Reader, descriptions: list[str]) -> np.ndarray:
    """Return each class's description as a raw input, or nothing if the model reads no text."""
    columns = reader.facts.columns
    if reader.facts.kind != "text-table":
        return np.array(descriptions if reader.facts.kind == TEXT else [], object)
    empty = [np.nan if column.kind == NUMBER else "" for column in columns]
    rows = np.array([empty] * len(descriptions), object)
    rows[:, text_order(columns)[0]] = descriptions
    return rows


def _store_inputs(folder: Path, inputs: LazyRows) -> None:
    """Keep a copy of a pool that was in memory."""
    like = inputs[:1]
    if like.dtype == object:
        (folder / _CELLS).write_text(json.dumps(inputs[:].tolist(), default=float))
        return
    shape = len(inputs), *like.shape[1:]
    copy = np.lib.format.open_memmap(folder / _NUMBERS, "w+", like.dtype, shape)
    for start in range(0, len(inputs), _CHUNK):
        copy[start : start + _CHUNK] = inputs[start : start + _CHUNK]
    copy.flush()
