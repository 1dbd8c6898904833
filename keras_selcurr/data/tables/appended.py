"""Files of answers, to which `predict` or the server may add after a person has saved them anew.

Such a file has sections that differ in their separator and their columns. `predict` begins one
with a header. The server writes none, so its rows are known by their form.
"""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from keras_selcurr.data.tables.lines import checked_lines, csv_lines, read_lines
from keras_selcurr.data.tables.rows import (
    SEPARATORS,
    TITLE_LINES,
    Row,
    find_header,
    read_rows,
    split_line,
)
from keras_selcurr.data.tables.table import Layout
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn
from keras_selcurr.selection.answers import LOG_COLUMNS

_END = r"(?:\r\n?|\n|\Z)"
_QUOTED = r'"(?:[^"]++|"")*+"'
# How a row of the server begins: with its time and its version.
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(?:\+00:00|Z)?,\d+,")
_SERVER_ROW = re.compile(
    rf'{_STAMP.pattern}(?:(?:{_QUOTED}|[^",\r\n]*+),){{3}}[\w.+-]++(?:,(?:True|False)){{2}}'
    rf"(?:{_END}|(?={_STAMP.pattern}))"
)
# A row that was torn within its stamp, or the zeros that a crash leaves in place of a row.
_STUMP = re.compile(
    rf"(?:2[\d:.T+-]{{0,28}}?(?:00:00,\d*?)?\0*|\0+)(?:{_END}|(?={_STAMP.pattern}))"
)
_LINE = re.compile(rf"[^\r\n]*+{_END}")
_TORN_WORDS = ("T", "Tr", "Tru", "F", "Fa", "Fal", "Fals")


@dataclass(frozen=True)
class RowFormat:
    """The separator and the header under which some rows are written."""

    separator: str
    header: tuple[str, ...]

    @functools.cached_property
    def names(self) -> list[str]:
        return [plain(name) for name in self.header]

    @functools.cached_property
    def is_log(self) -> bool:
        return {"version", "request"} <= set(self.names)

    @functools.cached_property
    def record(self) -> re.Pattern[str]:
        """The pattern of one row whose quotes are in order. It may span lines."""
        separator = re.escape(self.separator)
        cell = rf'(?: *{_QUOTED}|(?!")[^{separator}\r\n]*+)'
        return re.compile(rf"{cell}(?:{separator}{cell})*+{_END}")


_SERVER = RowFormat(",", LOG_COLUMNS)
_Section = tuple[RowFormat, int, list[str]]  # with the number of its first line, and its lines


def is_appendable(header: Iterable[str]) -> bool:
    return {"label", "accept"} <= set(map(plain, header))


def appended_rows(
    path: Path,
    lines: Iterable[str],
    separator: str,
    header: list[str],
    first_line: int,
    encoding: str | None,
) -> tuple[list[str], Iterator[Row]]:
    """Return the columns of all sections, and the rows of the `unchecked_lines` under them."""
    first = RowFormat(separator, tuple(header))
    sections = _sections(path, "".join(lines), first, first_line)
    header, names = list(header), list(first.names)
    for form in (form for form, *_ in sections if form is not _SERVER):
        for typed, name in zip(form.header, form.names, strict=True):
            if name not in names:
                header.append(typed)
                names.append(name)

    def rows() -> Iterator[Row]:
        for form, start, own in sections:
            places = [form.names.index(name) if name in form.names else None for name in names]
            text = checked_lines(path, own, encoding)
            for line, cells in read_rows(path, text, form.separator, list(form.header), start):
                _check_separator(path, line, cells, form)
                if form.names != names:
                    cells = ["" if place is None else cells[place] for place in places]
                yield line, cells

    return header, rows()


def last_form(path: Path) -> RowFormat:
    """Return the form that rows must have to continue a file of answers."""
    lines = list(read_lines(path, None))
    layout = Layout("label and accept, as predict writes them", is_appendable)
    start, separator, header = find_header(path, lines[:TITLE_LINES], layout)
    first = RowFormat(separator, tuple(header))
    if first.is_log:
        raise InputError(
            f"{path} is the server's log, which only it adds to. Choose another --out."
        )
    return _sections(path, "".join(lines[start + 1 :]), first, start + 2)[-1][0]


def continuing_lines(
    path: Path, form: RowFormat, rows: Iterable[Mapping[str, object]]
) -> Iterator[str]:
    """Write rows in the `last_form` of a file. Columns that only the file has stay empty."""

    def cells(row: Mapping[str, object]) -> list[object]:
        named = {plain(name): cell for name, cell in row.items()}
        if lacking := [name for name in named if name not in form.names]:
            raise InputError(
                f"--append needs a column in {path} for each of the answers', but it lacks "
                f"{listed(lacking)}. Add the missing ones, or choose another --out."
            )
        return [named.get(name) for name in form.names]

    return csv_lines(map(cells, rows), form.separator)


def _sections(path: Path, text: str, form: RowFormat, line: int) -> list[_Section]:
    """Split the text below the first header wherever its form changes. Torn rows are left out."""
    sections: list[_Section] = [(form, line, [])]
    needed, start, torn = {"label", "confidence", "accept"} & set(form.names), 0, []
    is_broken_off = False
    while start < len(text):
        end, own = _next_row(text, start, form)
        row = text[start:end]
        lines = io.StringIO(row, newline="").readlines()
        if own is None:
            torn.append(line)
        elif own is form and (new := _header(lines[0], needed)):
            form = new
            sections.append((form, line + len(lines), []))
        elif own is sections[-1][0] and not is_broken_off:
            sections[-1][2].extend(lines)
        else:
            sections.append((own, line, lines))
        is_ended = row.endswith(("\r", "\n"))
        start, is_broken_off = end, own is None or not is_ended
        line += len(lines) if is_ended else len(lines) - 1
    if torn:
        warn(
            f"{path}, line {listed(dict.fromkeys(torn), 5)}: a row breaks off, as after a full "
            "disk. That row is left out, and the others are read."
        )
    return sections


def _next_row(text: str, start: int, form: RowFormat) -> tuple[int, RowFormat | None]:
    """Return where the row at `start` ends, and its form, or None if it is torn."""
    record = form.record.match(text, start)
    if form.is_log:
        if whole := _SERVER_ROW.match(text, start):
            is_own = form.separator == "," and set(form.names) == set(LOG_COLUMNS)
            return whole.end(), form if is_own else _SERVER
        if stump := _STUMP.match(text, start):
            return stump.end(), None
        if _STAMP.match(text, start) and not (record and _is_whole(record[0], form)):
            following = _STAMP.search(text, start + 1)
            return following.start() if following else len(text), None
    found = record or _LINE.match(text, start)
    assert found
    return found.end(), form


def _is_whole(row: str, form: RowFormat) -> bool:
    """Say whether a row that begins like the server's is one that a person has saved anew."""
    if form.separator != "," or _STAMP.search(re.sub(_QUOTED, "", row), 1):
        return False
    try:
        cells = next(csv.reader([row], skipinitialspace=True))
    except csv.Error:
        return False
    ends_early = len(cells) == len(LOG_COLUMNS) and cells[-1] in _TORN_WORDS
    return len(cells) >= min(len(form.header), len(LOG_COLUMNS)) and not ends_early


def _header(line: str, needed: set[str]) -> RowFormat | None:
    if all(name in line.lower() for name in needed):
        for separator in SEPARATORS:
            form = RowFormat(separator, tuple(split_line(line, separator)))
            if needed <= set(form.names):
                return form
    return None


def _check_separator(path: Path, line: int, cells: list[str], form: RowFormat) -> None:
    """Refuse a whole row in one cell, which would pass for an input that has no answer."""
    if not any(cells[1:]):
        for other in SEPARATORS.replace(form.separator, ""):
            if cells[0].count(other) >= 2:
                raise InputError(
                    f"{path}, line {line}: cells must be separated by {form.separator!r}, as in "
                    f"the header, but this row has {other!r}. Put its own header above it, and "
                    "add further answers with predict --out FILE --append."
                )
