"""A table in which people have labelled some of the rows, which may be `predict`'s own output."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_selcurr import tables
from keras_selcurr.config.bodies import Kind
from keras_selcurr.config.schema import Data
from keras_selcurr.data.columns import TARGET, labelled_layout
from keras_selcurr.data.listing import Listing
from keras_selcurr.data.table_source import picture_path, table_listing
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import is_unanswered, plain
from keras_selcurr.progress import say, warn
from keras_selcurr.tables import Layout, Table

_ANSWERS, _TRUTH = {"input", "label", "confidence", "accept"}, "truth"


def list_reviewed(
    path: Path, settings: Data, kind: Kind, features: Sequence[str] | None
) -> Listing:
    """Rows with no label are left out. `features` are the columns that the model reads."""
    table = tables.read_table(path, _layout(settings, kind, features))
    is_answers = set(map(plain, table.texts | table.numbers)) >= _ANSWERS
    if is_answers:
        texts = {name: list(map(tables.unescape, cells)) for name, cells in table.texts.items()}
        table = replace(table, texts=texts)
    columns = {
        "label": _label_column(table, settings, is_answers),
        "group": table.header(settings.group_column),
    }
    if kind != "vector":
        column = settings.text_column if kind == "text" else settings.image_column
        columns[kind] = table.header("input" if is_answers else column) or table.header(kind)
        if not columns[kind]:
            raise InputError(f"The model reads {kind}s, so {path} needs the column {column}.")
    elif lacking := [name for name in features or () if not table.header(name)]:
        keep = " Give predict a --keep for each." * is_answers
        raise InputError(f"{path} lacks columns that the model reads: {listed(lacking)}.{keep}")
    texts = {role: table.texts[header] for role, header in columns.items() if header}
    if is_answers and kind == "image":
        texts["image"] = [_found(picture_path(name), table.folder) for name in texts["image"]]
    rows = _answered(path, texts["label"]) if "label" in texts else np.arange(len(table.lines))
    answered = Table(
        path,
        {role: [cells[row] for row in rows] for role, cells in texts.items()},
        {name: values[rows] for name, values in table.numbers.items()},
        np.asarray(table.lines)[rows],
    )
    listing = table_listing(answered, Data(votes_prefix=settings.votes_prefix), features)
    return listing if kind == "image" else replace(listing, names=list(map(str, rows)))


def _layout(settings: Data, kind: Kind, features: Sequence[str] | None) -> Layout:
    usual = labelled_layout(settings, features)
    label = plain(settings.label_column)

    def is_header(columns: set[str]) -> float:
        labelled = columns | {label} if {_TRUTH, "label"} & columns else columns
        return math.inf if columns >= _ANSWERS else usual.is_header(labelled)

    def is_numeric(name: str, columns: set[str]) -> bool:
        return (
            kind == "vector" and name not in (_TRUTH, "label") and usual.is_numeric(name, columns)
        )

    return replace(usual, is_header=is_header, is_numeric=is_numeric)


def _label_column(table: Table, settings: Data, is_answers: bool) -> str | None:
    own = settings.label_column
    order = (_TRUTH, f"input_{own}", own, "label") if is_answers else (own, _TRUTH, "label", TARGET)
    header = next((found for name in order if (found := table.header(name)) in table.texts), None)
    if is_answers and header and plain(header) == "label":
        warn(
            f"{table.source} is predict's output and has no column {_TRUTH}, so its label column "
            "is learnt. Any row that no one has corrected teaches the model its own answer."
        )
    return header


def _answered(path: Path, labels: list[str]) -> np.ndarray:
    rows = np.flatnonzero([not is_unanswered(label) for label in labels])
    if not len(rows):
        raise InputError(f"No row of {path} has a label. Fill in the true classes first.")
    if len(rows) < len(labels):
        say(f"{len(labels) - len(rows):,} rows of {path} have no label yet, and are left out.")
    return rows


def _found(name: str, folder: Path) -> str:
    """`predict` names a picture as it was given: from a table's folder, or from where it ran."""
    return (
        name if (folder / name).exists() or not Path(name).exists() else str(Path(name).absolute())
    )
