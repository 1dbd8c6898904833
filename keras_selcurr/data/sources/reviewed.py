"""A labelled table, which may be a model's own answers that people have reviewed.

A person's `truth` stands above the label, unless the user has named the label's column. The `label`
of a table of answers is the model's own, so it is never learnt, and measures nothing.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from keras_selcurr.data import tables
from keras_selcurr.data.answers_file import is_log, seconds_of, with_logged_columns
from keras_selcurr.data.columns.fitting import holds_numbers
from keras_selcurr.data.columns.roles import (
    TARGET,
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
    check_named_columns,
    column_inputs,
    found_roles,
    labelled,
    name_unread,
    row_context,
    table_inputs,
)
from keras_selcurr.data.tables import Cells, Layout, Table
from keras_selcurr.data.tables.table import (
    ANSWER_SIGNS,
    TRUTH,
    checked_labels,
    is_answers,
    spot_checks,
)
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import group_identity, plain
from keras_selcurr.progress import say
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import NUMBER, TEXT, DataSettings
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.answers import CHECK, LOG_COLUMNS, UNPROVEN
from keras_selcurr.selection.decisions.levels import LEVEL

Use = Literal["split", "measured", "learnt"]

# The columns that `predict` and the server's log write.
_OURS = re.compile(
    "|".join([*LOG_COLUMNS, CHECK, UNPROVEN, "input_label", r"(label|probability)(_\d+)?"])
)
_OF_LABELS = {"votes_prefix", "tags", "tag_separator", "tolerance", "hierarchy"}
_KEEP_EACH = " Give predict a --keep for each."


@dataclass(frozen=True)
class Purpose:
    """What a source is read for, and what is known beforehand of the model that will read it.

    It is `split` into training and held-out examples, only `measured`, or only `learnt`.
    """

    use: Use = "split"
    kind: Kind | None = None
    columns: Sequence[Column] = ()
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
    if purpose.is_new:
        settings = _with_numeric_inputs(table, settings)
    columns = _review_columns(settings, purpose)(set(map(plain, table.named)))
    has_answers, has_truth = is_answers(columns), TRUTH in columns
    is_reviewed, found = has_answers or has_truth or purpose.use == "learnt", {}
    if has_answers and purpose.kind != TEXT:
        table = with_logged_columns(table)
    if purpose.is_new:
        found = found_roles(table, settings, _review_headers(table, settings, has_answers))
        settings = settings.with_columns(found)

    def of_columns(table: Table, settings: DataSettings) -> Inputs:
        if purpose.columns:
            return column_inputs(table, purpose.columns, _KEEP_EACH if has_answers else "")
        return table_inputs(table, settings, purpose.is_new)

    if not is_reviewed:
        check_named_columns(table, settings, purpose.is_new)
        listing = labelled(table, settings, lambda: of_columns(table, settings), purpose.is_new)
        return replace(listing, found=found)
    kind = purpose.kind or ("table" if purpose.columns else _kind(table, settings))
    given = table
    if has_answers:
        table = _as_given_to_predict(table, purpose.columns, settings)
    labels, is_picked = _labels(table, settings, purpose, has_answers, has_truth)
    is_feature = CHECK in (plain(c.name) for c in purpose.columns) and table.order == given.order
    marks = spot_checks(given) if has_answers and not is_feature else None
    if is_marked := bool(labels and marks is not None and purpose.use == "measured"):
        labels, is_picked = _marked_labels(given, labels, marks), False
    elif labels and marks is not None and purpose.use == "learnt":
        labels = _unmarked_labels(table, labels, marks, settings)
    prefix = plain(settings.votes_prefix)
    roles = {h: table.cells(h) for h in table.named if plain(h).startswith(prefix)}
    roles |= {"label": Cells(labels)} if labels else {}
    if purpose.use != "learnt" and (header := table.header(settings.split_column)):
        roles["split"] = table.cells(header)
    rows = _labelled_rows(table, labels, is_silent=marks is not None)
    if KINDS[kind].in_column and not (purpose.is_new and settings.guess_column):
        inputs = _single_input(table.take(rows), settings, kind, has_answers)
        if purpose.is_new and (header := table.header(kind_columns(settings)[kind])):
            name_unread(
                table, settings, kind, header, _review_headers(table, settings, has_answers)
            )
    else:
        inputs = of_columns(table.take(rows), _without_review(table, settings, has_answers))
    usual = DataSettings(**settings.model_dump(include=_OF_LABELS))
    listing = labelled(table.having(roles).take(rows), usual, lambda: inputs, purpose.is_new)
    names = listing.names if kind == "image" else list(map(str, rows))
    context = row_context(table.take(rows), settings, purpose.is_new)
    return replace(listing, names=names, picked=is_picked, marked=is_marked, found=found, **context)


def _marked_labels(table: Table, labels: Any, marks: Any) -> list[str]:
    """Keep the labels of the marked rows alone, which are a random sample only if all have one.

    In a log, those that came after the last checked one are still to come, and can wait.
    """
    is_labelled = np.array(list(map(bool, labels)))
    if is_log(table) and (marks & is_labelled).any():
        seconds = seconds_of(table, np.arange(len(table)))
        marks = marks & (seconds <= seconds[marks & is_labelled].max())
    if len(lacking := table.lines[marks & ~is_labelled]):
        raise InputError(
            f"{len(lacking):,} of the {marks.sum():,} rows that are marked {CHECK} in "
            f"{table.source} have no {TRUTH} ({table.unit} {listed(lacking, 5)}). They may be the "
            "hard ones, so the others would flatter the model. Have them checked, accepted or not."
        )
    if not marks.any():
        raise InputError(f"No row of {table.source} is marked {CHECK}. Raise --check-share.")
    say(f"Only the {marks.sum():,} rows of {table.source} that are marked {CHECK} are used.")
    return [label if is_marked else "" for label, is_marked in zip(labels, marks, strict=True)]


def _unmarked_labels(
    table: Table, labels: list[str], marks: np.ndarray, settings: DataSettings
) -> list[str]:
    """Drop the labels of the marked rows and of their groups, so that those can still certify."""
    if groups := row_context(table, settings, is_new=False)["groups"]:
        members = np.array(list(map(group_identity, groups)))
        marks = np.isin(members, members[marks])
    kept = ["" if is_marked else label for label, is_marked in zip(labels, marks, strict=True)]
    if not any(kept):
        raise InputError(
            f"{table.source} has a {TRUTH} only for rows that are marked {CHECK}, and those are "
            "kept to measure and certify. Fill it in for the abstentions too, or leave it out."
        )
    say(
        f"{sum(map(bool, kept)):,} rows of {table.source} are learnt. Those with no {TRUTH} are "
        f"left out, and so are those marked {CHECK}, which can still certify."
    )
    return kept


def _with_numeric_inputs(table: Table, settings: DataSettings) -> DataSettings:
    """Take columns that are called `text` or `image`, but hold numbers, for features."""
    unsaid = (input_columns(settings) & KINDS.keys()) - settings.given_kinds.keys()
    numeric = (h for h in table.named if plain(h) in unsaid and holds_numbers(table.cells(h)))
    kinds = (*settings.column_kinds, *(f"{name}={NUMBER}" for name in numeric))
    return settings.model_copy(update={"column_kinds": kinds})


def _review_columns(settings: DataSettings, purpose: Purpose) -> Callable[[set[str]], set[str]]:
    """Return a function that picks, from a header, the columns that show it to be reviewed.

    Those that the user has given another meaning do not count.
    """
    own = {*(plain(column.name) for column in purpose.columns), *input_columns(settings)}
    free = ({"label", TRUTH, *ANSWER_SIGNS} - own) if purpose.may_be_reviewed else set()
    unreserved = free - (reserved_columns(settings) - {"label"})

    def picked(columns: set[str]) -> set[str]:
        found = unreserved & columns
        return found | ({TRUTH} & free & columns) if is_answers(found) else found

    return picked


def _layout(settings: DataSettings, purpose: Purpose) -> Layout:
    usual, is_extra = labelled_layout(settings), purpose.use == "learnt"
    review_columns = _review_columns(settings, purpose)

    def is_header(columns: set[str]) -> float:
        review = review_columns(columns)
        is_labelled = TRUTH in review or (is_extra and "label" in columns)
        label = {plain(settings.label_column)} if is_labelled else set()
        return math.inf if is_answers(review) else usual.is_header(columns | label)

    return replace(usual, is_header=is_header)


def _kind(table: Table, settings: DataSettings) -> Kind:
    """Tell what a reviewed table holds, where no model says so. Any columns count as vectors."""
    present = input_columns(settings) & set(map(plain, table.named))
    if kinds := [kind for kind, name in kind_columns(settings).items() if plain(name) in present]:
        return kinds[-1]
    inputs = table.texts("input") if table.header("input") else []
    if settings.columns or all(cell.strip().isdigit() for cell in inputs):
        return "vector"
    return "image" if all(is_picture(cell.strip()) for cell in inputs) else "text"


def _review_headers(table: Table, settings: DataSettings, has_answers: bool) -> list[str]:
    own = (TRUTH, "label", *[LEVEL] * bool(has_answers and settings.hierarchy))
    return [
        name
        for name in table.named
        if plain(name) in own or (has_answers and _OURS.fullmatch(plain(name)))
    ]


def _without_review(table: Table, settings: DataSettings, has_answers: bool) -> DataSettings:
    """Return the settings by which the columns of the review itself are not read."""
    ours = [
        h
        for h in _review_headers(table, settings, has_answers)
        if plain(h) not in reserved_columns(settings)
    ]
    return settings.model_copy(update={"ignore_columns": (*settings.ignore_columns, *ours)})


def _as_given_to_predict(table: Table, wanted: Sequence[Column], settings: DataSettings) -> Table:
    """Undo what `predict` did to its input: escaping texts, and renaming kept columns."""
    columns, known = {h: table.cells(h) for h in table.named}, {plain(c.name) for c in wanted}
    known |= set(map(plain, settings.context_columns))
    for header, cells in columns.items():
        if any(text.startswith("'") for text in cells.texts):
            columns[header] = Cells(list(map(tables.unescape, cells.texts)))
    for name in [name for name in columns if plain(name).startswith("input_")]:
        if (own := table.header(name[len("input_") :])) and plain(own) in known:
            columns[own] = columns.pop(name)
    return table.having(columns)


def _labels(
    table: Table, settings: DataSettings, purpose: Purpose, has_answers: bool, has_truth: bool
) -> tuple[list[str] | None, bool]:
    """Return each row's label or "", and whether people picked the rows to check.

    The labels are None if no column has any.
    """
    own, features = settings.label_column, {plain(column.name) for column in purpose.columns}
    named = (table.texts(name) for name in {own, "label"} - {TRUTH})
    classes = purpose.classes or [name for cells in named for name in set(cells) if name.strip()]
    truth = checked_labels(table, TRUTH, classes) if has_truth else []
    if has_truth and not (has_answers or settings.prefer_truth) and _has_labels(table, own):
        say(f"In {table.source}, the label is {table.header(own)}, and {TRUTH} is not read.")
        truth = []
    if has_answers or (purpose.use == "measured" and any(truth)):
        given = [name for name in (f"input_{own}", own) if plain(name) not in ("label", TRUTH)]
    else:
        given = [own, "label", TARGET]
    header = next(filter(None, (table.header(n) for n in given if plain(n) not in features)), None)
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
    return plain(column) != TRUTH and any(map(str.strip, table.texts(column)))


def _single_input(table: Table, settings: DataSettings, kind: Kind, has_answers: bool) -> Inputs:
    """Take the column of texts or pictures. In `predict`'s answers, it may name their files."""
    column = kind_columns(settings)[kind]
    header = table.header(column) or table.header(kind) or (has_answers and table.header("input"))
    if not header:
        raise InputError(f"The model reads {kind}s, so {table.source} needs the column {column}.")
    cells = table.cells(header).texts
    if has_answers and kind == "image":
        cells = [_found(picture_path(name), table.folder) for name in cells]
    elif has_answers and all(map(is_document, cells)):
        paths = (table.folder / _found(picture_path(name), table.folder) for name in cells)
        cells = [read_document(path, settings.encoding) for path in paths]
    found = reader_class(kind).from_column(table.having({kind: Cells(cells)}), kind)
    return Inputs(kind, *found, table=table)


def _labelled_rows(table: Table, labels: list[str] | None, is_silent: bool) -> np.ndarray:
    """Return the rows that have a label. Where the labels come from votes, all do."""
    rows = np.flatnonzero([bool(label) for label in labels or ["votes"] * len(table)])
    if not len(rows):
        raise InputError(f"No row of {table.source} has a label. Fill in the true classes first.")
    if (missing := len(table) - len(rows)) and not is_silent:
        say(f"{missing:,} rows of {table.source} have no label yet, and are left out.")
    return rows


def _found(name: str, folder: Path) -> str:
    """Find a file that `predict` named, from the table's folder or from where it ran."""
    return (
        name if (folder / name).exists() or not Path(name).exists() else str(Path(name).absolute())
    )
