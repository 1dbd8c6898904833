"""The files that people write for a project: its classes, and tables of questions and answers."""

import math
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_selcurr import files, names
from keras_selcurr.data import tables
from keras_selcurr.data.examples import beside
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.tables.separated import find_header, separated_parts, split_line
from keras_selcurr.data.tables.table import TRUTH, NoRowsError, checked_labels, is_named
from keras_selcurr.errors import InputError, listed
from keras_selcurr.labelling.answering import asked, not_stored, store_answers
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.labelling.project import Project
from keras_selcurr.labelling.store import CHECK, OPEN, TEACH, Question
from keras_selcurr.names import plain

EXAMPLE = "example"
_KIND = "kind"
_SUGGESTIONS = "suggestions"
_LINE = "line"
_OWN = EXAMPLE, _LINE, TRUTH, _KIND, _SUGGESTIONS
_SUGGESTED = 3
_CLASSES_HEADER = re.compile(r'(?i)"?(class|label|name|category|tag)"? *[,;\t] *"?description"?')


def read_classes(given: Any, encoding: str | None) -> dict[str, str]:
    """Return each class with its description, which may be empty.

    They are `given` as a file, as names, or as a mapping from names to descriptions.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(given, os.PathLike | str):
        pairs = _described(list(filter(str.strip, tables.read_lines(Path(given), encoding))))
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
    return {classes[p]: str(d or "").strip() for p, (_, d) in zip(places, pairs, strict=True)}


def _described(lines: list[str]) -> list[tuple[str, str]]:
    """Split lines into classes and descriptions: at a tab, or as a spreadsheet saves two columns.

    A comma belongs to a name, as in "Paris, France", unless there is a header or no space after it.
    """
    has_header = bool(lines and _CLASSES_HEADER.fullmatch(lines[0].strip()))
    for mark in "" if any("\t" in line for line in lines) else ",;":
        is_tight = any(re.search(rf"{mark}[^\s\d]", line) for line in lines)
        is_table = mark in lines[0] if has_header else is_tight and all(mark in x for x in lines)
        if is_table:
            rows = [split_line(line, mark) for line in lines[has_header:]]
            if has_header or len({name for name, *_ in rows}) == len(rows):
                return [(name, f"{mark} ".join(rest)) for name, *rest in rows if name]
    parts = (line.partition("\t") for line in lines[has_header:])
    return [(name, description) for name, _, description in parts if name.strip()]


def question_columns(pool: Pool, questions: Sequence[Question]) -> dict[str, list[str]]:
    """Return a table with each example, an empty `truth`, the input, and any suggestions."""
    own = {
        EXAMPLE: [q.example for q in questions],
        TRUTH: [""] * len(questions),
        _KIND: [q.kind for q in questions],
        _SUGGESTIONS: list(map(_suggestions, questions)),
    }
    rows, first = [q.row for q in questions], {EXAMPLE: own[EXAMPLE]}
    if pool.examples.place(0):
        first[_LINE] = list(map(str, pool.examples.lines(rows)))
    cells = pool.cells([0, *rows])  # so that a table with no rows has its headers
    return first | {name: column[1:] for name, column in beside(_OWN, cells).items()} | own


def _suggestions(question: Question) -> str:
    return "" if question.kind == CHECK else " | ".join(question.likeliest[:_SUGGESTED])


def take_answers(source: Any, project: Project, encoding: str | None = None) -> int:
    """Store the answers in a mapping or a table, and return how many are new or changed.

    A table of questions was written when they were open, so it corrects no answer from the page.
    """
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        try:
            table = _table(source, _encoding(project, encoding))
        except NoRowsError:  # as the last table of questions is written
            return 0
        return store_answers(project.standing, _answers_in(table, project), not table.header(_KIND))
    if not hasattr(source, "items"):
        raise InputError(
            "The answers must be a mapping from examples to classes, a data frame or a path, got "
            f"a {type(source).__name__}."
        )
    import pandas as pd  # slow to import

    def is_empty(answer: Any) -> bool:
        return answer == "" if isinstance(answer, str) else pd.isna(answer) is True

    return store_answers(
        project.standing, {e: v for e, v in source.items() if v is None or not is_empty(v)}
    )


def _encoding(project: Project, given: str | None) -> str:
    return given or project.pool.settings.data.encoding


def _layout(encoding: str) -> Layout:
    return Layout(
        f"the columns {EXAMPLE} and {TRUTH}",
        lambda columns: math.inf if {EXAMPLE, TRUTH} <= columns else 0,
        encoding=encoding,
    )


def _table(source: Any, encoding: str) -> Table:
    if hasattr(source, "columns"):
        return tables.frame_table("The answers", source, _layout(encoding))
    return tables.read_table(Path(source), _layout(encoding))


def _answers_in(table: Table, project: Project) -> dict[str, str]:
    """Return the filled-in `truth` of each example."""
    classes = project.standing.terms.classes
    examples, found = table.texts(EXAMPLE), dict[str, str]()
    for row, truth in enumerate(checked_labels(table, TRUTH, classes)):
        if not truth:
            continue
        if not (example := tables.unescape(examples[row].strip())):
            table.refuse(row, f"{EXAMPLE} is empty. Put back the one that was there.")
        if plain(found.setdefault(example, truth)) != plain(truth):
            table.refuse(row, f"example {example} has two answers. Keep one of them.")
    return found


def check_replaceable(file: Path, project: Project, encoding: str | None) -> None:
    """Refuse to write questions over a file, unless all that people put into it is stored."""
    if not file.exists() or not file.stat().st_size:
        return
    refusals = []
    # We write UTF-8, and people may save it again in the encoding of their data.
    for each in dict.fromkeys([files.UTF8, _encoding(project, encoding)]):
        try:
            unsaved = _unsaved_work(file, project, each)
        except InputError as error:
            refusals.append(f"{file} exists, and holds no questions that can be read. {error}")
        else:
            if unsaved is None:
                return
            refusals.insert(0, unsaved)
    raise InputError(f"{refusals[0]} You can also choose another --out, or add --overwrite.")


def _unsaved_work(file: Path, project: Project, encoding: str) -> str | None:
    """Say what replacing a table of questions would lose, and how to keep it, or return None."""
    lines = list(tables.read_lines(file, encoding))
    line, separator, header = find_header(file, _layout(encoding))
    # Readers take the lines above a header for a title, but a sort can move rows there.
    if any(sum(map(bool, split_line(text, separator))) > 2 for text in lines[: line - 1]):
        return f"{file} has rows above its header. Move the header back to the top."
    parts = separated_parts(file, lines[line:], separator, header, line + 1)
    if not any("".join(cells.texts).strip() for part in parts for cells in part.columns):
        return None
    table = _table(file, encoding)
    if examples := not_stored(project.standing, _answers_in(table, project)):
        return (
            f"{file} has answers or corrections that are not stored yet, for the examples "
            f"{listed(examples, 5)}. Take them in with --answers {shlex.quote(str(file))}."
        )
    if columns := _columns_written_in(table, project):
        return (
            f"{file} has entries under {listed(columns)} that the project does not store, as it "
            f"takes only {TRUTH}. Rename the file to keep them."
        )
    return None


def _columns_written_in(table: Table, project: Project) -> list[str]:
    """Name the columns that people added and filled, and those of ours that they typed in.

    The pool's cells count only where they were empty, as a spreadsheet writes numbers anew.
    """
    header = table.order
    plain_names = [plain(tables.unescape(name)) for name in header]
    ours, found = {plain(name.strip()) for name in question_columns(project.pool, [])}, []
    columns = [[tables.unescape(c).strip() for c in cells.texts] for cells in table.columns]
    examples = columns[plain_names.index(EXAMPLE)]

    rows = {e: row for e in examples if (row := project.pool.row_of(e)) is not None}
    given = beside(_OWN, project.pool.cells(list(rows.values())))
    gaps = {
        (plain(name), example)
        for name, cells in given.items()
        for example, cell in zip(rows, cells, strict=True)
        if not cell.strip()
    }

    def is_ours(place: int, example: str, cell: str) -> bool:
        if plain_names[place] == _KIND:
            return cell.lower() in (TEACH, CHECK, OPEN)
        if plain_names[place] == _SUGGESTIONS:
            question = asked(project.standing, example)
            return question is not None and cell == _suggestions(question)
        is_index = place == 0 and not is_named(header[0]) and cell.isdecimal()  # as pandas saves it
        name = plain_names[place]
        return is_index or (name in ours and (name, example) not in gaps)

    for place, cells in enumerate(columns):
        if not all(is_ours(place, *pair) for pair in zip(examples, cells, strict=True) if pair[1]):
            found.append(header[place] or f"column {place + 1}")
    return found
