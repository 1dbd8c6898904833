"""Files of answers, to which `predict` or the server may add after a person has saved them anew.

Such a file has sections that differ in their separator and their columns. `predict` begins one
with a header. The server writes none, so its rows are known by their form.
"""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_selcurr.data.tables.cells import STRING, Cells
from keras_selcurr.data.tables.lines import csv_lines, not_text, read_lines
from keras_selcurr.data.tables.separated import (
    END,
    QUOTED,
    SEPARATORS,
    find_header,
    row_pattern,
    separated_parts,
    split_line,
)
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn
from keras_selcurr.selection.answers import CHECK, LOG_COLUMNS

# How a row of the server begins: with its time and its version.
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(?:\+00:00|Z)?,\d+,")
_SERVER_ROW = re.compile(
    rf'{_STAMP.pattern}(?:(?:{QUOTED}|[^",\r\n]*+),){{3}}[\w.+-]++(?:,(?:True|False)){{2,3}}'
    rf"(?:{END}|(?={_STAMP.pattern}))"
)
# A row that was torn within its stamp, or the zeros that a crash leaves in place of a row.
_STUMP = re.compile(rf"(?:2[\d:.T+-]{{0,28}}?(?:00:00,\d*?)?\0*|\0+)(?:{END}|(?={_STAMP.pattern}))")
_LINE = re.compile(rf"[^\r\n]*+{END}")
_UNDECODED = re.compile("[\udc80-\udcff]")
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

    @property
    def of_server(self) -> "RowFormat":
        """The form in which the server writes the rows of this log."""
        return _MARKING_SERVER if CHECK in self.names else _SERVER


_SERVER = RowFormat(",", LOG_COLUMNS)
_MARKING_SERVER = RowFormat(",", (*LOG_COLUMNS, CHECK))
_Section = tuple[RowFormat, int, list[str]]  # with the number of its first line, and its lines


def is_appendable(header: Iterable[str]) -> bool:
    return {"label", "accept"} <= set(map(plain, header))


def appended_parts(
    path: Path, encoding: str | None, separator: str, header: list[str], header_line: int
) -> Iterator[Table]:
    """Yield the rows of all sections, each with the columns of them all."""
    first = RowFormat(separator, tuple(header))
    # A torn row may end in the middle of a character.
    sections = _sections(path, read_lines(path, encoding, "surrogateescape"), first, header_line)
    others = (form for form, *_ in sections if form is not first.of_server)
    added = {plain(h): h for form in others for h in form.header if plain(h) not in first.names}
    header = [*header, *added.values()]
    for form, line, lines in sections:
        if _UNDECODED.search("".join(lines)):
            raise not_text(path, encoding)
        for part in separated_parts(path, lines, form.separator, list(form.header), line):
            _check_separator(part)
            own, empty = dict(zip(form.names, part.columns, strict=True)), [""] * len(part)
            missing = Cells(pa.array(empty, STRING))
            columns = part.columns + [missing] * len(added)
            if form.names != first.names:
                columns = [own.get(plain(name), missing) for name in header]
            yield Table(path, header, columns, part.lines, separator)


def last_form(path: Path) -> RowFormat:
    """Return the form that rows must have to continue a file of answers."""
    lines = list(read_lines(path, None))  # we add UTF-8, so the rest must be that too
    layout = Layout("label and accept, as predict writes them", is_appendable, None)
    line, separator, header = find_header(path, layout)
    first = RowFormat(separator, tuple(header))
    if first.is_log:
        raise InputError(
            f"{path} is the server's log, which only it adds to. Choose another --out."
        )
    return _sections(path, lines, first, line)[-1][0]


def check_continues(path: Path, form: RowFormat, header: Iterable[str]) -> None:
    """Refuse new rows if the `last_form` of a file lacks any of their columns."""
    if lacking := [name for name in map(plain, header) if name not in form.names]:
        raise InputError(
            f"--append needs a column in {path} for each of the answers', but it lacks "
            f"{listed(lacking)}. Add the missing ones, or choose another --out."
        )


def continuing_lines(form: RowFormat, rows: Iterable[Mapping[str, object]]) -> Iterator[str]:
    """Write rows in the `last_form` of a file. Columns that only the file has stay empty."""
    named = ({plain(name): cell for name, cell in row.items()} for row in rows)
    return csv_lines((map(row.get, form.names) for row in named), form.separator)


def _sections(path: Path, whole: Iterable[str], form: RowFormat, above: int) -> list[_Section]:
    """Split the text below the first header wherever its form changes. Torn rows are left out."""
    text, line = "".join(itertools.islice(whole, above, None)), above + 1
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
    record = row_pattern(form.separator).match(text, start)
    record = None if record and record["open"] else record
    if form.is_log:
        if whole := _SERVER_ROW.match(text, start):
            is_own = form.separator == "," and set(form.names) == set(form.of_server.names)
            return whole.end(), form if is_own else form.of_server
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
    if form.separator != "," or _STAMP.search(re.sub(QUOTED, "", row), 1):
        return False
    try:
        cells = next(csv.reader([row], skipinitialspace=True))
    except csv.Error:
        return False
    width = len(form.of_server.header)
    ends_early = len(cells) == width and cells[-1] in _TORN_WORDS
    return len(cells) >= min(len(form.header), width) and not ends_early


def _header(line: str, needed: set[str]) -> RowFormat | None:
    if all(name in line.lower() for name in needed):
        for separator in SEPARATORS:
            form = RowFormat(separator, tuple(split_line(line, separator)))
            if needed <= set(form.names):
                return form
    return None


def _check_separator(table: Table) -> None:
    """Refuse a whole row in one cell, which would pass for an input that has no answer."""
    first, *others = (cells.strings for cells in table.columns)
    is_alone = ~np.any([pc.binary_length(cells).to_numpy() for cells in others], axis=0)
    for other in SEPARATORS.replace(table.separator, ""):
        if (is_row := is_alone & (pc.count_substring(first, other).to_numpy() >= 2)).any():
            table.refuse(
                is_row.argmax(),
                f"cells must be separated by {table.separator!r}, as in the header, but this row "
                f"has {other!r}. Put its own header above it, and add further answers with "
                "predict --out FILE --append.",
            )
