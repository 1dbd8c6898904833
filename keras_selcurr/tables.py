"""CSV and TSV files as people save them, and as spreadsheets can safely open them."""

import csv
import itertools
import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np

from keras_selcurr import limits
from keras_selcurr.errors import InputError, listed

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_CHUNK_CELLS = 20_000
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def plain(header: str) -> str:
    """One spelling, of the same length, for "Votes Cat", "votes-cat" and "votes_cat"."""
    return re.sub(r"[\s-]", "_", header.lower())


@dataclass(frozen=True)
class Table:
    """Columns under their headers as typed, less outer spaces, and each row's line in the file."""

    path: Path
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    lines: list[int]

    def header(self, name: str) -> str | None:
        """The header that is `name` in any spelling."""
        found = [h for h in (*self.texts, *self.numbers) if plain(h) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has the columns {listed(found)}. Keep one of them.")
        return found[0] if found else None

    def filled(self, name: str) -> list[str] | None:
        """A column without outer spaces, in which every row must have a value."""
        header = self.header(name)
        if header is None:
            return None
        cells = [cell.strip() for cell in self.texts[header]]
        if "" in cells:
            self.refuse(cells.index(""), f"{header} is empty. Fill it in, or delete the row.")
        return cells

    def class_columns(self, prefix: str, labels: Iterable[str]) -> tuple[list[str], np.ndarray]:
        """The classes that headers such as `votes_cat` name, spelt as `labels` spells them."""
        headers = [header for header in self.numbers if plain(header).startswith(prefix)]
        if not headers:
            return [], np.empty((len(self.lines), 0))
        typed = [header[len(prefix) :].strip() for header in headers]
        if len(set(map(plain, typed))) == len(typed):
            used = dict.fromkeys(labels)
            spelling = {plain(label): label for label in used}
            typed = [name if name in used else spelling.get(plain(name), name) for name in typed]
        if len(set(typed)) < len(typed):
            raise InputError(f"{self.path} has two columns for one class among {listed(headers)}.")
        return typed, np.column_stack([self.numbers[header] for header in headers])

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.lines[row]}: {problem}")


def read_table(
    path: Path,
    needs: str,
    is_header: Callable[[set[str]], bool],
    is_numeric: Callable[[str], bool] = lambda _: False,
) -> Table:
    """Read the table below the first row that `is_header` accepts.

    Both tests see `plain` names. `needs` describes the header for the error message.
    An empty numeric cell becomes NaN.
    """
    csv.field_size_limit(limits.LINE_CHARACTERS)
    stream_lines = read_lines(path)
    top = list(itertools.islice(stream_lines, _TITLE_LINES))
    start, separator, header = _find_header(path, top, needs, is_header)
    rows = _rows(
        path, itertools.chain(top[start + 1 :], stream_lines), separator, header, start + 1
    )
    numeric = [i for i, name in enumerate(header) if name and is_numeric(plain(name))]
    texts: dict[int, list[str]] = {i: [] for i, h in enumerate(header) if h and i not in numeric}
    lines: list[int] = []
    blocks = []
    while chunk := list(itertools.islice(rows, max(1, _CHUNK_CELLS // len(header)))):
        at, cells = zip(*chunk, strict=True)
        columns = list(zip(*cells, strict=True))
        lines += at
        for i, column in texts.items():
            column += columns[i]
        blocks.append(_numbers(path, {header[i]: columns[i] for i in numeric}, at, separator))
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    numbers = np.concatenate(blocks, axis=1)
    return Table(
        path,
        {header[i]: column for i, column in texts.items()},
        {header[i]: column for i, column in zip(numeric, numbers, strict=True)},
        lines,
    )


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file with their endings, refusing one that would fill the memory."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            yield from _bounded_lines(path, stream)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _bounded_lines(path: Path, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(limits.LINE_CHARACTERS):
        if len(line) == limits.LINE_CHARACTERS:
            raise InputError(
                f"A line may have {limits.LINE_CHARACTERS:,} characters, but {path} has a longer "
                "one. Put one example on each line."
            )
        yield line


def _find_header(
    path: Path, top: list[str], needs: str, is_header: Callable[[set[str]], bool]
) -> tuple[int, str, list[str]]:
    for start, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            if is_header(set(map(plain, header))):
                twice = {name for name in header if name and header.count(name) > 1}
                if twice:
                    raise InputError(f"{path} has two columns {listed(twice)}. Keep one of them.")
                # With one column there is no separator, and a comma is part of the text.
                return start, separator if len(header) > 1 else "\x1f", header
    first = next((line.strip() for line in top if line.strip()), "")
    raise InputError(f"{path} needs a header with {needs}, but it begins {first[:120]!r}.")


def _rows(
    path: Path, lines: Iterable[str], separator: str, header: list[str], offset: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width, line = len(header), offset + 1
    try:
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()):
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise InputError(
                            f"{path}, line {line}: {len(row)} cells stand under {width} headers. "
                            f"Put double quotes around a cell that contains {separator!r}."
                        )
                    row = (row + [""] * width)[:width]
                yield line, row
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. A cell that begins with a double quote must end with "
            "one, and have those inside it doubled."
        ) from error


def _numbers(
    path: Path, columns: dict[str, tuple[str, ...]], lines: Sequence[int], separator: str
) -> np.ndarray:
    try:
        return np.array(list(columns.values()), float).reshape(len(columns), len(lines))
    except ValueError:
        pass
    commas = [cell.strip() for column in columns.values() for cell in column if "," in cell]
    # Semicolons separate cells where the comma is the decimal mark. Elsewhere, a number such as
    # 0,25 has to show it.
    decimal = separator == ";" or not all(map(_MAYBE_THOUSANDS.fullmatch, commas))

    def number(cell: str, name: str, line: int) -> float:
        where = f"{path}, line {line}: {name}"
        if "," in cell and not decimal:
            raise InputError(
                f"{where} is {cell}, where the comma may mark thousands or decimals. "
                f"Write {cell.replace(',', '')} or {cell.replace(',', '.')}."
            )
        try:
            value = float(cell.replace(",", ".").replace("−", "-").removesuffix("%") or "nan")
        except ValueError:
            raise InputError(f"{where} must be a number, got {cell[:40]!r}.") from None
        return value / 100 if cell.endswith("%") else value

    return np.array(
        [
            [number(cell.strip(), name, line) for cell, line in zip(column, lines, strict=True)]
            for name, column in columns.items()
        ]
    )


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV text in which no string can become a formula. `unescape` restores a cell."""
    lines: list[str] = []
    # The writer quotes a cell with a lone CR only if its own lines end in CRLF, as here.
    writer = csv.writer(types.SimpleNamespace(write=lines.append))
    writer.writerow(header)
    writer.writerows([_escape(c) if isinstance(c, str) else c for c in row] for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _escape(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
