"""A row that someone has pasted, as the cells of a model's columns."""

import ast
import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from keras_selcurr import limits, names, tag_sets
from keras_selcurr.data.columns.kinds import kind_of
from keras_selcurr.data.columns.numbers import list_column
from keras_selcurr.data.columns.reading import find_headers, is_item, read_records
from keras_selcurr.data.readers.rows import RowReader
from keras_selcurr.errors import InputError, listed
from keras_selcurr.runs.config.schema import TEXT

# The headers of a row's cells: "" where the model does not read one, and None for the label.
Header = Sequence[str | None]
_SEPARATORS = "\t;,|"
_RULE = re.compile(r"(?m)^(?=.*---)[-+=|: ]++$\n?")  # below the header of a printed table
_TIGHT = re.compile(r"[,;|](?!\s)|\t")  # as programs write a separator, and people do not
_SOURCE = "The row"


class Pasted(NamedTuple):
    """The `cells` under the model's names, and those that were `left_out`."""

    cells: dict[str, Any]
    left_out: list[str]


class _HeaderError(InputError):
    """The text names the model's columns, so it is surely meant for a row."""


def pasted_row(reader: RowReader, text: str, into: str | None = None) -> Pasted | None:
    """Read a row of a table, with or without its header, or a printed object, list or series.

    Where it was pasted `into` the field of one column, it may be only that cell, which gives None.
    """
    if len(text) > limits.PASTED_CHARACTERS:
        raise InputError(f"A pasted row may have {limits.PASTED_CHARACTERS:,} characters.")
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff")).strip("\n ")
    column = next((own for own in reader.record_columns if own.name == into), None)
    if column is None:
        return _row(reader, text)
    is_prose = not _TIGHT.search(text)
    if kind_of(column).parser and "\t" not in text:
        with contextlib.suppress(InputError):  # 1,200.50 and Jan 5, 2024 are one cell
            read_records(_SOURCE, [{into: text}], [column])
            return None
    try:
        row = _row(reader, text)
    except _HeaderError:
        raise
    except InputError:
        # A line with a row's separators is a faulty row, and must not pass for one cell.
        least = max(3, len(reader.record_columns) - 1) if column.kind == TEXT else 2
        if "\n" not in text and len(_TIGHT.findall(text)) >= least:
            raise
        return None
    # A sentence has commas too, so it passes for a row only if it has numbers in the right places.
    with contextlib.suppress(InputError):
        reader.from_records(_SOURCE, [row.cells])
        is_prose &= not any(kind_of(own).parser for own in reader.record_columns)
    return None if is_prose and column.kind == TEXT and not _names_columns(reader, text) else row


def _names_columns(reader: RowReader, text: str) -> bool:
    return all(names.plain(own.name) in names.plain(text) for own in reader.record_columns)


def _row(reader: RowReader, text: str) -> Pasted:
    if (named := _literal(text)) is None:
        named = _one_to_a_line(reader, text)
    if isinstance(named, dict):
        return _by_name(reader, list(named), list(named.values()))
    refusals = []
    for rows in [[named]] if named else _tables(text):
        try:
            return _of_table(reader, rows)
        except _HeaderError:
            raise
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _literal(text: str) -> dict[Any, Any] | list[Any] | None:
    """Read an object or a list, as JSON or Python write it, which may stand alone in a list."""
    for parse in (json.loads, _python_literal) if text[:1] in ("{", "[", "(") else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = parse(text)
            if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | dict):
                value = value[0]
            if isinstance(value, dict | list | tuple) and value:
                return value if isinstance(value, dict) else list(value)
    return None


def _python_literal(text: str) -> Any:
    return ast.literal_eval(re.sub(r"(?<=[ \[(])nan(?=[,\])}])", "None", text))


def _one_to_a_line(reader: RowReader, text: str) -> dict[str, str] | None:
    """Read lines that each have a column's name and its cell, as pandas prints one row."""
    pairs = (
        re.split(r" *[:|]\s+|\s{2,}|\t", line.strip(), maxsplit=1) for line in text.split("\n")
    )
    cells = {name: "".join(cell) for name, *cell in pairs}
    wanted = [column.name for column in reader.record_columns]
    return cells if len(find_headers(cells, wanted)) == len(wanted) > 1 else None


def _tables(text: str) -> Iterator[list[list[str]]]:
    """Split a text at each separator that it has outside quotes, or else at its spaces."""
    text = _RULE.sub("", text)
    if "|" in text[:1]:
        text = re.sub(r"(?m)^ *\||\| *$", "", text)
    elif text[:1] + text[-1:] == "[]" and not re.search(r'["\t]', text):  # as NumPy prints a row
        text = text.strip("[]")
    csv.field_size_limit(limits.LINE_CHARACTERS)
    unquoted = re.sub(r'"[^"]*"', "", text)
    for separator in [each for each in _SEPARATORS if each in unquoted] or " ":
        lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in lines if "".join(row).strip()]
        if separator == " ":
            rows = [list(filter(None, row)) for row in rows]
            if len(rows) == 2 and len(rows[1]) == len(rows[0]) + 1 and rows[1][0].isdecimal():
                del rows[1][0]  # pandas prints a frame's index with no header
        yield rows


def _of_table(reader: RowReader, rows: list[list[Any]]) -> Pasted:
    wanted = [column.name for column in reader.record_columns]
    if rows and 2 * len(find_headers(rows[0], wanted)) > len(wanted) - (len(rows) > 1):
        if len(rows) != 2:
            raise _HeaderError("Paste the header with one row. For a whole table, use predict.")
        return _by_name(reader, *rows)
    if len(rows) > 1 and len(rows[0]) >= len(wanted) > 1:
        raise InputError("Give one row at a time. For a whole table, use predict.")
    # A long row may be wrapped, and then its lines can end in a separator.
    wrapped = [row[:-1] if row[-1] == "" else row for row in rows[:-1]]
    return _by_place(reader, [cell for row in wrapped + rows[-1:] for cell in row])


def _by_name(reader: RowReader, header: list[Any], cells: list[Any]) -> Pasted:
    wanted = [column.name for column in reader.record_columns]
    found = find_headers(header, wanted)
    if lacking := [name for name in wanted if name not in found]:
        raise _HeaderError(f"The header lacks the column {listed(lacking)}.")
    if any(cells[len(header) :]):
        raise _HeaderError(f"The header has {len(header)} columns, but the row has {len(cells)}.")
    given = dict(zip(header, [*cells, *[""] * len(header)], strict=False))
    # A column of lists keeps its own name, as it has the cells of several.
    own = {
        list_column(name) or name if is_item(name, key) else name: given[key]
        for name, key in found.items()
    }
    return Pasted(own, [str(cell) for key, cell in given.items() if key not in found.values()])


def _by_place(reader: RowReader, cells: list[Any]) -> Pasted:
    """Match a row that has no header to the one table that it can have come from."""

    def label_under(header: Header) -> str:
        cell = cells[header.index(None)] if None in header else None
        return "" if cell is None else names.spelling(cell)

    classes, headers = reader.facts.classes, _headers(reader, len(cells))
    fitting = [own for own in headers if _is_label(label_under(own), classes)]
    # A class that is a word is surely the label, but a number could be any cell.
    fitting = [own for own in fitting if re.search(r"[^\W\d]", label_under(own))] or fitting
    if len({tuple(name or "" for name in own) for own in fitting}) == 1:
        pairs = list(zip(fitting[0], cells, strict=True))
        return Pasted({n: cell for n, cell in pairs if n}, [str(c) for n, c in pairs if not n])
    read, whole = len(reader.record_columns), len(reader.facts.header)
    if not fitting and len(cells) > read and cells[-1] == "":
        with contextlib.suppress(InputError):  # the line ends in a separator
            return _by_place(reader, cells[:-1])
    table = f" and its table had {whole}," if whole > read else ""
    cause = f"The model reads {read} values,{table} but the row has {len(cells)}."
    if fitting or len(cells) == whole:
        cause = "It is not plain which cell is the label."
    fix = "Look for a missing value" if len(cells) < read else "Remove any label or other column"
    raise InputError(f"{cause} {fix}, or paste the table's header above the row.")


def _headers(reader: RowReader, width: int) -> list[Header]:
    """List the headers of this width: the training table's, or else those of its usual parts."""
    columns, features = [column.name for column in reader.record_columns], reader.facts.features
    whole: Header = reader.facts.header
    if width == len(whole):
        return [whole]
    # A vector may be given feature by feature, also where its table had one cell with a list.
    own: list[Header] = [columns]
    if features and features.names and features.unread:
        own.append([name if name in columns else "" for name in features.names])
    if whole:
        if len(whole) > len(columns):  # the table's own order replaces the model's
            del own[0]
        own = [[name for name in whole if name], *own, [n for n in whole if n is not None]]
    labelled = [*([None, *each] for each in own), *([*each, None] for each in own)]
    without_unread = [name for name in whole if name != ""]
    return [each for each in (*own, *labelled, without_unread) if len(each) == width and any(each)]


def _is_label(cell: str, classes: list[str]) -> bool:
    is_blank = cell.lower() in (*names.BLANKS, tag_sets.NO_TAG)
    readings = [cell], tag_sets.split(cell)
    return is_blank or any((names.find_classes(own, classes) >= 0).all() for own in readings)
