"""A labelled table, which may be a model's own answers that people have reviewed.

A person's `truth` stands above the label, unless the user has named the label's column. The `label`
of a table of answers is the model's own, so it is never learnt, and measures nothing.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from keras_selcurr.data import tables
from keras_selcurr.data.cells import headers_of
from keras_selcurr.data.columns import (
    TARGET,
    Wanted,
    holds_numbers,
    input_columns,
    kind_columns,
    labelled_layout,
    reserved_columns,
)
from keras_selcurr.data.documents import is_document, read_document
from keras_selcurr.data.examples import Listing
from keras_selcurr.data.pictures import is_picture, picture_path
from keras_selcurr.data.readers import reader_class
from keras_selcurr.data.sources.table import (
    Inputs,
    labelled,
    name_unread,
    table_inputs,
    table_listing,
)
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.tables.numbers import is_gap, is_number
from keras_selcurr.data.tables.table import ANSWER_SIGNS, TRUTH, checked_labels, is_answers
from keras_selcurr.errors import InputError
from keras_selcurr.names import plain
from keras_selcurr.progress import say
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import NUMBER, DataSettings
from keras_selcurr.selection.answers import LOG_COLUMNS

Use = Literal["split", "measured", "learnt"]

# The columns that `predict` and the server's log write.
_OURS = re.compile("|".join([*LOG_COLUMNS, "input_label", r"(label|probability)(_\d+)?"]))
_KEEP_EACH = " Give predict a --keep for each."


@dataclass(frozen=True)
class Purpose:
    """What a source is read for, and what is known beforehand of the model that will read it.

    It is `split` into training and held-out examples, only `measured`, or only `learnt`.
    """

    use: Use = "split"
    kind: Kind | None = None
    columns: Wanted = field(default_factory=dict)
    classes: Sequence[str] = ()
    may_be_reviewed: bool = True

    @property
    def is_new(self) -> bool:
        """Whether no model has settled yet what is read."""
        return self.kind is None and not self.columns


def list_table(
    read: Callable[[Layout], Table], settings: DataSettings, purpose: Purpose
) -> Listing:
    """List a table's labelled examples.

    Rows that no one has labelled are left out of a reviewed table, and of extra data.
    """
    table = read(_layout(settings, purpose))
    if purpose.is_new and (numeric := _numeric_inputs(table, settings)):
        kinds = (*settings.column_kinds, *(f"{name}={NUMBER}" for name in numeric))
        return list_table(read, settings.model_copy(update={"column_kinds": kinds}), purpose)
    columns = _review_columns(settings, purpose)(set(map(plain, table.texts | table.numbers)))
    has_answers, has_truth = is_answers(columns), TRUTH in columns
    if not (has_answers or has_truth or purpose.use == "learnt"):
        return table_listing(table, settings, purpose.columns, purpose.is_new)
    kind, reading = purpose.kind or _kind(table, settings), settings
    if not (KINDS[kind].in_column or purpose.columns) and (has_answers or has_truth):
        reading = _without_review(table, settings, has_answers)
        is_numeric = labelled_layout(reading, {}, purpose.is_new).is_numeric
        table = read(replace(_layout(settings, purpose), is_numeric=is_numeric))
    if has_answers:
        table = _as_given_to_predict(table, purpose.columns)
    labels, is_picked = _labels(table, settings, purpose, has_answers, has_truth)
    roles = {"label": labels} if labels else {}
    for role in ("group",) if purpose.use == "learnt" else ("group", "split"):
        if header := table.header(getattr(settings, f"{role}_column")):
            roles[role] = table.texts[header]
    rows = _labelled_rows(table, labels)
    if KINDS[kind].in_column:
        inputs = _single_input(table.take(rows), settings, kind, has_answers)
        if purpose.is_new and (header := table.header(kind_columns(settings)[kind])):
            name_unread(table, settings, kind, header, _review_headers(table, has_answers))
    else:
        headers_of(table, list(purpose.columns), _KEEP_EACH if has_answers else "")
        inputs = table_inputs(table.take(rows), reading, purpose.columns, purpose.is_new)
    only_roles, usual = (
        replace(table, texts=roles),
        DataSettings(**settings.model_dump(include={"votes_prefix", "tags", "tag_separator"})),
    )
    listing = labelled(only_roles.take(rows), usual, lambda: inputs)
    names = listing.names if kind == "image" else list(map(str, rows))
    return replace(listing, names=names, picked=is_picked)


def _numeric_inputs(table: Table, settings: DataSettings) -> list[str]:
    """Return the columns that are called `text` or `image`, but hold numbers."""
    unsaid = (input_columns(settings) & KINDS.keys()) - settings.given_kinds.keys()
    return [
        header
        for header, cells in table.texts.items()
        if plain(header) in unsaid
        and all(is_number(cell) or is_gap(cell) for cell in cells)
        and not all(map(is_gap, cells))
    ]


def _review_columns(settings: DataSettings, purpose: Purpose) -> Callable[[set[str]], set[str]]:
    """Return a function that picks, from a header, the columns that show it to be reviewed.

    Those that the user has given another meaning do not count.
    """
    own = {*map(plain, purpose.columns), *input_columns(settings)}
    free = ({"label", TRUTH, *ANSWER_SIGNS} - own) if purpose.may_be_reviewed else set()
    unreserved = free - (reserved_columns(settings) - {"label"})

    def picked(columns: set[str]) -> set[str]:
        found = unreserved & columns
        return found | ({TRUTH} & free & columns) if is_answers(found) else found

    return picked


def _layout(settings: DataSettings, purpose: Purpose) -> Layout:
    usual = labelled_layout(settings, purpose.columns, purpose.is_new)
    is_feature, is_extra = holds_numbers(purpose.columns), purpose.use == "learnt"
    review_columns = _review_columns(settings, purpose)

    def is_header(columns: set[str]) -> float:
        review = review_columns(columns)
        is_labelled = TRUTH in review or (is_extra and "label" in columns)
        label = {plain(settings.label_column)} if is_labelled else set()
        return math.inf if is_answers(review) else usual.is_header(columns | label)

    def is_numeric(name: str, columns: set[str]) -> bool:
        review = review_columns(columns)
        if is_answers(review):
            own = name.removeprefix("input_")
            return is_feature(name, columns) or (own in columns and is_feature(own, columns))
        if TRUTH in review or (is_extra and purpose.kind != "vector"):
            return is_feature(name, columns)
        return usual.is_numeric(name, columns) and not (is_extra and name == "label")

    return replace(usual, is_header=is_header, is_numeric=is_numeric)


def _kind(table: Table, settings: DataSettings) -> Kind:
    """Tell what a reviewed table holds, where no model says so. Any columns count as vectors."""
    present = input_columns(settings) & set(map(plain, table.texts))
    if kinds := [kind for kind, name in kind_columns(settings).items() if plain(name) in present]:
        return kinds[-1]
    inputs = table.texts.get(table.header("input") or "", [])
    if settings.columns or all(cell.strip().isdigit() for cell in inputs):
        return "vector"
    return "image" if all(is_picture(cell.strip()) for cell in inputs) else "text"


def _review_headers(table: Table, has_answers: bool) -> list[str]:
    return [
        name
        for name in table.texts
        if plain(name) in (TRUTH, "label") or (has_answers and _OURS.fullmatch(plain(name)))
    ]


def _without_review(table: Table, settings: DataSettings, has_answers: bool) -> DataSettings:
    """Return the settings by which the columns of the review itself are not read."""
    ours = [
        h for h in _review_headers(table, has_answers) if plain(h) not in reserved_columns(settings)
    ]
    return settings.model_copy(update={"ignore_columns": (*settings.ignore_columns, *ours)})


def _as_given_to_predict(table: Table, wanted: Wanted) -> Table:
    """Undo what `predict` did to its input: escaping texts, and renaming kept columns."""
    texts = {name: list(map(tables.unescape, cells)) for name, cells in table.texts.items()}
    numbers, known = dict(table.numbers), set(map(plain, wanted))
    for name in [name for name in table.texts | table.numbers if plain(name).startswith("input_")]:
        if own := table.header(name[len("input_") :]):
            if name in numbers:
                numbers[own] = numbers.pop(name)
            elif plain(own) in known:
                texts[own] = texts.pop(name)
    return replace(table, texts=texts, numbers=numbers)


def _labels(
    table: Table, settings: DataSettings, purpose: Purpose, has_answers: bool, has_truth: bool
) -> tuple[list[str] | None, bool]:
    """Return each row's label or "", and whether people picked the rows to check.

    The labels are None if no column has any.
    """
    own = settings.label_column
    named = (table.texts.get(table.header(name) or "", []) for name in {own, "label"} - {TRUTH})
    classes = purpose.classes or [name for cells in named for name in set(cells) if name.strip()]
    truth = checked_labels(table, TRUTH, classes) if has_truth else []
    if has_truth and not (has_answers or settings.prefer_truth) and _has_labels(table, own):
        say(f"In {table.source}, the label is {table.header(own)}, and {TRUTH} is not read.")
        truth = []
    if has_answers or (purpose.use == "measured" and any(truth)):
        given = [name for name in (f"input_{own}", own) if plain(name) not in ("label", TRUTH)]
    else:
        given = [own, "label", TARGET]
    header = next((found for name in given if (found := table.header(name)) in table.texts), None)
    if has_answers and not (header or has_truth):
        raise InputError(
            f"{table.source} has a model's own answers under label, and no column {TRUTH}. They "
            f"cannot teach, measure or certify a model. Put the true classes in a column {TRUTH}, "
            "or, if people have checked every row in place, give label that name."
        )
    if header is None:
        return truth or None, not all(truth)
    labels = checked_labels(table, header, classes)
    if settings.tags:  # only under truth does an empty cell mean that no one has looked
        labels = [label or "[]" for label in labels]
    if any(truth):
        say(f"In {table.source}, {TRUTH} stands above {header} where it is filled in.")
        return [t or label for t, label in zip(truth, labels, strict=True)], not all(truth)
    return labels, not all(labels)


def _has_labels(table: Table, column: str) -> bool:
    cells = table.texts.get(table.header(column) or "", [])
    return plain(column) != TRUTH and any(map(str.strip, cells))


def _single_input(table: Table, settings: DataSettings, kind: Kind, has_answers: bool) -> Inputs:
    """Take the column of texts or pictures. In `predict`'s answers, it may name their files."""
    column = kind_columns(settings)[kind]
    header = table.header(column) or table.header(kind) or (has_answers and table.header("input"))
    if not header:
        raise InputError(f"The model reads {kind}s, so {table.source} needs the column {column}.")
    cells = table.texts[header]
    if has_answers and kind == "image":
        cells = [_found(picture_path(name), table.folder) for name in cells]
    elif has_answers and all(map(is_document, cells)):
        paths = (table.folder / _found(picture_path(name), table.folder) for name in cells)
        cells = [read_document(path, settings.encoding) for path in paths]
    return Inputs(kind, *reader_class(kind).from_column(replace(table, texts={kind: cells}), kind))


def _labelled_rows(table: Table, labels: list[str] | None) -> np.ndarray:
    """Return the rows that have a label. Where the labels come from votes, all do."""
    rows = np.flatnonzero([bool(label) for label in labels or ["votes"] * len(table.lines)])
    if not len(rows):
        raise InputError(f"No row of {table.source} has a label. Fill in the true classes first.")
    if missing := len(table.lines) - len(rows):
        say(f"{missing:,} rows of {table.source} have no label yet, and are left out.")
    return rows


def _found(name: str, folder: Path) -> str:
    """Find a file that `predict` named, from the table's folder or from where it ran."""
    return (
        name if (folder / name).exists() or not Path(name).exists() else str(Path(name).absolute())
    )
