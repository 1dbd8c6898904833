"""The files that people write for a project: its classes, and tables of questions and answers."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_selcurr import names
from keras_selcurr.data import tables
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.tables.table import TRUTH, checked_labels
from keras_selcurr.errors import InputError
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.labelling.project import Project
from keras_selcurr.labelling.store import CHECK, Question
from keras_selcurr.names import plain

EXAMPLE = "example"
_SUGGESTED = 3


def read_classes(given: Any, encoding: str | None) -> dict[str, str]:
    """Return each class with the text that describes it to a model.

    They are `given` as a file, as names, or as a mapping from names to descriptions.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(given, os.PathLike | str):
        lines = (line.partition("\t") for line in tables.read_lines(Path(given), encoding))
        pairs = [(name, description) for name, _, description in lines if name.strip()]
    elif isinstance(given, Iterable):
        pairs = given.items() if isinstance(given, Mapping) else [(name, "") for name in given]
    else:
        raise InputError(f"The classes must be a file or a list of names, got {given!r:.60}.")
    source = given if isinstance(given, os.PathLike | str) else "classes"
    typed = [name for name, _ in pairs]
    classes, places = names.name_classes(source, typed, sort=False)
    if len(classes) < 2:
        raise InputError(
            f"A classifier needs at least 2 classes, but {source} has {len(classes)}. Write one "
            "name on each line."
        )
    names.warn_of_lookalikes(classes)
    described = {classes[p]: str(d or "").strip() for p, (_, d) in zip(places, pairs, strict=True)}
    return {
        name: ": ".join(filter(None, [name.replace("_", " "), description]))
        for name, description in described.items()
    }


def question_columns(pool: Pool, questions: Sequence[Question]) -> dict[str, list[str]]:
    """Return a table with each example, an empty `truth`, the input, and any suggestions."""
    own = {
        EXAMPLE: [q.example for q in questions],
        TRUTH: [""] * len(questions),
        "kind": [q.kind for q in questions],
        "suggestions": [
            "" if q.kind == CHECK else " | ".join(q.likeliest[:_SUGGESTED]) for q in questions
        ],
    }
    cells = [pool.cells(q.row) for q in questions]
    inputs = {
        f"input_{header}" if plain(header) in own else header: [row[header] for row in cells]
        for header in pool.cells(0)
    }
    return {EXAMPLE: own[EXAMPLE], **inputs} | own


def given_answers(source: Any, project: Project, encoding: str | None = None) -> dict[Any, Any]:
    """Return the answers in a mapping or a table. An empty one is left out, and None is a skip."""
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        table = source if hasattr(source, "columns") else Path(source)
        encoding = encoding or project.pool.config(1, 2).data.encoding
        return _read_answers(table, project.standing.terms.classes, encoding)
    if not hasattr(source, "items"):
        raise InputError(
            "The answers must be a mapping from examples to classes, a data frame or a path, got "
            f"a {type(source).__name__}."
        )
    import pandas as pd  # slow to import

    def is_empty(answer: Any) -> bool:
        return answer == "" if isinstance(answer, str) else pd.isna(answer) is True

    return {example: v for example, v in source.items() if v is None or not is_empty(v)}


def _read_answers(source: Any, classes: Sequence[str], encoding: str | None) -> dict[str, str]:
    """Return the filled-in `truth` of each example, from a table's file or a data frame."""
    layout = Layout(
        f"the columns {EXAMPLE} and {TRUTH}",
        lambda columns: math.inf if {EXAMPLE, TRUTH} <= columns else 0,
        encoding=encoding,
    )
    if isinstance(source, Path):
        table: Table = tables.read_table(source, layout)
    else:
        table = tables.frame_table("The answers", source, layout)
    examples, found = table.texts[table.header(EXAMPLE) or ""], dict[str, str]()
    for row, truth in enumerate(checked_labels(table, TRUTH, classes)):
        if not truth:
            continue
        if not (example := tables.unescape(examples[row].strip())):
            table.refuse(row, f"{EXAMPLE} is empty. Put back the one that was there.")
        if plain(found.setdefault(example, truth)) != plain(truth):
            table.refuse(row, f"example {example} has two answers. Keep one of them.")
    return found


def check_replaceable(file: Path, project: Project) -> None:
    """Refuse to write questions over a file, unless all its answers are stored."""
    try:
        with file.open("rb") as stream:
            is_bare = len(stream.readlines(2**16)) < 2
        typed = {} if is_bare else given_answers(file, project)
    except InputError:
        raise InputError(f"{file} exists, and holds no questions. Choose another --out.") from None
    if not project.has_stored(typed):
        raise InputError(
            f"{file} has answers that are not stored yet. Take them in with --answers first, or "
            "choose another --out."
        )
