"""Fit a new table's columns: their kinds, how they are written, and which are better not read."""

import collections
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.data.columns import dates, numbers
from keras_selcurr.data.columns.numbers import Numbers, list_column, parse_lists, parse_numbers
from keras_selcurr.data.columns.reading import Parsed, settled
from keras_selcurr.data.columns.roles import asked_for_columns, kind_columns
from keras_selcurr.data.columns.words import is_gap, with_match
from keras_selcurr.data.pictures import is_picture
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.data.tables.table import is_named
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import say
from keras_selcurr.runs.config.schema import (
    CATEGORY,
    COLUMN_KINDS,
    DATE,
    NUMBER,
    TEXT,
    TIME,
    DataSettings,
)
from keras_selcurr.runs.facts import Column

# Why a column is left out.
IDENTIFIER = "an identifier"
CONSTANT = "constant"
PICTURES = "names pictures"
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|idx|index|rownames)|.*[a-z](Id|ID)")
_INDEX_NAME = re.compile(r"(?i).*[\W_](idx|index)")  # of a row, or of body mass
# Chinese and Japanese have no spaces, so there two characters count as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}|\S+")
_VERSION = re.compile(r"([1-9]\d?)\.\d\d?\.\d\d")
_SAMPLED_CELLS = 500
_GLANCED_CELLS = 100
_MIN_DATE_SHARE = 0.9
# With no more distinct first numbers than this, cells like 1.2.10 are versions, not dates.
_MAX_VERSIONS = 7
# Other years are parts of codes such as 1234-5, but for those that stand for always and never.
_YEARS = [1, *range(1500, 2200), 2999, 9999]
# An identifier has more distinct values than this.
_FEW_ROWS = 10
_FEW_CATEGORIES = 20
# A column is numeric in spite of stray words if it has more distinct numbers than this.
_MANY_NUMBERS = 20
# Words with this few spellings are stray as long as the numbers outnumber them.
_MAX_STRAY_SPELLINGS = 3
_MAX_STRAY_SHARE = 0.05  # Other words are stray up to this share of the numbers.
_LISTED = 60


@dataclass(frozen=True)
class Kinds:
    """The kind of each column that is `read`, and the reason for each that is `left_out`.

    `numeric` has the parsed cells of all that hold numbers, read or not. A column of lists stands
    as its items throughout.
    """

    read: dict[str, str]
    left_out: dict[str, str]
    numeric: dict[str, Numbers | None]


def find_kinds(table: Table, headers: Sequence[str], settings: DataSettings) -> Kinds:
    """Tell the kinds of these columns. What the user has said of a column stands."""
    named = {plain(name): kind for kind, name in kind_columns(settings).items() if name != kind}
    given = named | settings.given_kinds
    found, numeric = dict[str, str](), dict[str, Numbers | None]()
    wanted = asked_for_columns(settings)
    columns = {header: table.named[header][0] for header in headers}
    rows = np.unique(np.linspace(0, len(table) - 1, _SAMPLED_CELLS).astype(int))
    samples = {h: c.take(rows) for h, c in columns.items() if given.get(plain(h), NUMBER) == NUMBER}
    likely = [
        header
        for header, own in zip(samples, parse_numbers(list(samples.values())), strict=True)
        if plain(header) in given or np.mean(own.forms == numbers.WORD) < 0.75
    ]
    parsed = dict(zip(likely, parse_numbers([columns[h] for h in likely]), strict=True))
    for header, cells in columns.items():
        kind, is_wanted, own = given.get(plain(header)), plain(header) in wanted, parsed.get(header)
        has_words = own is None or (own.forms == numbers.WORD).any()
        if has_words and header in samples and (names := _items(header, samples[header], cells)):
            if twice := next((name for name in names if name in columns), None):
                raise InputError(f"{table.source} has both {header} and {twice}. Rename one.")
            found |= dict.fromkeys(names, NUMBER)
            numeric |= dict.fromkeys(names)
        elif own is not None and (kind or _are_numbers(cells, own)):
            found[header], numeric[header] = _of_numbers(header, cells, own, is_wanted), own
        else:
            is_text = plain(header) == plain(kind_columns(settings)[TEXT])
            found[header] = _of_words(header, cells, kind or (TEXT if is_text else None), is_wanted)
        if found.get(header) == PICTURES and is_wanted:
            raise InputError(
                f"{header} names pictures, and a model reads those only alone. Leave it out of "
                "--columns, or leave out --columns."
            )
    kinds = {header: kind for header, kind in found.items() if kind in COLUMN_KINDS}
    if not kinds:  # a lone feature may count the rows
        kinds = {header: NUMBER for header in numeric if found[header] == IDENTIFIER}
    is_mixed = bool(set(kinds.values()) - {NUMBER})
    for header, own in numeric.items():
        if own and header in kinds and plain(header) not in given:
            kinds[header] = CATEGORY if _is_code(header, columns[header], own, is_mixed) else NUMBER
    return Kinds(kinds, {h: why for h, why in found.items() if h not in kinds}, numeric)


def sampled_words(table: Table, headers: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each column that mostly holds words and not numbers, with some of its filled cells."""
    rows = np.unique(np.linspace(0, len(table) - 1, _GLANCED_CELLS).astype(int))
    samples = [table.named[header][0].take(rows) for header in headers]
    for header, cells, parsed in zip(headers, samples, parse_numbers(samples), strict=True):
        if 2 * np.sum(parsed.forms == numbers.WORD) > np.sum(parsed.forms != numbers.GAP):
            yield header, [cell.strip() for cell in cells.texts if not is_gap(cell)]


def number_columns(table: Table, headers: Sequence[str]) -> list[Column]:
    """Take all these columns for numbers, with a column for each item of any lists."""
    names = []
    for header in headers:
        cells = table.cells(header)
        sample = cells.take(range(min(len(cells), _SAMPLED_CELLS)))
        names += _items(header, sample, cells) or [header]
    return [Column(name=name, kind=NUMBER) for name in names]


def _items(header: str, sample: Cells, cells: Cells) -> list[str]:
    """Name the items of a column's lists of numbers, or nothing if most cells hold no list."""
    lengths = [-1 if own is None else len(own) for own in parse_lists(sample)]
    lengths = list(filter(None, lengths)) or [len(x) for x in parse_lists(cells) if x is not None]
    counts = collections.Counter(length for length in lengths if length > 0)
    length = counts.most_common(1)[0][0] if 2 * counts.total() >= max(1, len(lengths)) else 0
    return [f"{header}[{place}]" for place in range(length)]


def holds_numbers(cells: Cells) -> bool:
    """Return whether a column has numbers, and nothing else but gaps."""
    for some in (cells.take(range(min(len(cells), _SAMPLED_CELLS))), cells):
        if ((forms := next(parse_numbers([some])).forms) == numbers.WORD).any():
            return False
    return bool((forms != numbers.GAP).any())


def _are_numbers(cells: Cells, parsed: Numbers) -> bool:
    """Return whether a column holds numbers, perhaps with a few slips among them."""
    counts = np.bincount(parsed.forms, minlength=numbers.FORMS)
    if _are_durations(counts):
        return not counts[numbers.WORD] and (cells.has_timedeltas or not _are_clocks(cells))
    is_word = np.isin(parsed.forms, (numbers.WORD, numbers.DURATION))
    is_number = ~is_word & (parsed.forms != numbers.GAP)
    if not is_word.any():
        return True
    spellings = len(cells.take(np.flatnonzero(is_word)).distinct()[0])
    are_slips = is_word.sum() < is_number.sum() * (
        1 if spellings <= _MAX_STRAY_SPELLINGS else _MAX_STRAY_SHARE
    )
    return bool(are_slips and len(np.unique(parsed.values[is_number])) > _MANY_NUMBERS)


def _are_durations(counts: np.ndarray) -> bool:
    return bool(2 * counts[numbers.DURATION] > counts.sum() - counts[numbers.GAP])


def _of_numbers(header: str, cells: Cells, parsed: Numbers, is_wanted: bool) -> str:
    if list_column(header) or (parsed.forms == numbers.WORD).any():
        return NUMBER
    if not _are_whole(parsed):
        return CONSTANT if (parsed.values == parsed.values[0]).all() else NUMBER
    different, count = _different(cells, parsed), len(cells)
    if different == 1:
        return CONSTANT
    counts_rows = count == different and count > _FEW_ROWS
    counts_rows &= bool(count == np.ptp(parsed.values) + 1 or _INDEX_NAME.fullmatch(header))
    is_id = counts_rows or (ID_NAME.fullmatch(header) and different > count / 2)
    return IDENTIFIER if is_id and not is_wanted else NUMBER


def _are_whole(parsed: Numbers) -> bool:
    return not (np.floor(parsed.values) < parsed.values).any()


def _different(cells: Cells, parsed: Numbers) -> int:
    """Count different whole numbers, by their digits where a float would round them."""
    is_long = (np.abs(parsed.values) >= 2**53).any()
    return len(cells.distinct()[0] if is_long else np.unique(parsed.values))


def _is_code(header: str, cells: Cells, parsed: Numbers, is_mixed: bool) -> bool:
    """Return whether whole numbers name things, such as shops, and so have no order.

    Among numbers alone they stay in the vector, unless float32 cannot tell them apart.
    """
    if (parsed.forms == numbers.WORD).any() or not _are_whole(parsed):
        return False
    largest = np.abs(parsed.values[np.isfinite(parsed.values)]).max(initial=0)
    if ID_NAME.fullmatch(header):
        return is_mixed or (largest > 2**24 and _different(cells, parsed) <= len(cells) / 2)
    return bool(largest >= 2**53 and _different(cells, parsed) <= len(cells) / 2)


def _of_words(header: str, cells: Cells, kind: str | None, is_wanted: bool) -> str:
    texts, places = cells.distinct()
    keys = [text.strip().lower() for text in texts]
    gaps = np.array(list(map(is_gap, keys)))
    filled, different = places[~gaps[places]], len(set(keys)) - len(set(filter(is_gap, keys)))
    if different + gaps.any() < 2:
        return CONSTANT
    sample = [texts[place].strip() for place in filled[:: 1 + len(filled) // _SAMPLED_CELLS]]
    if kind or are_dates(sample):
        return kind or DATE
    if all(":" in cell for cell in sample) and _are_clocks(cells):
        return TIME
    if all(map(is_picture, sample)):
        return PICTURES
    words, share = np.mean([len(_WORD.findall(cell)) for cell in sample]), different / len(filled)
    is_varied = different > _FEW_CATEGORIES
    if (words >= 2 and share > 0.3 and (is_varied or words >= 3)) or (words >= 6 and is_varied):
        return TEXT
    is_named_so = ID_NAME.fullmatch(header) or _INDEX_NAME.fullmatch(header)
    is_id = share > (0.5 if is_named_so else 0.9) and different > _FEW_ROWS
    return IDENTIFIER if is_id and not is_wanted else CATEGORY


def are_dates(cells: list[str]) -> bool:
    """Return whether a sample of a column's filled cells is of dates."""
    least = _MIN_DATE_SHARE * len(cells)
    if sum(bool(re.search(r"\d\D+\d|\D\d{4}", cell)) for cell in cells) < least:
        return False
    versions = [found[1] for cell in cells if (found := _VERSION.fullmatch(cell))]
    if len(versions) >= least and len(set(versions)) <= _MAX_VERSIONS:
        return False  # such as 3.10.12: the days of dates would vary more
    parsed = dates.parse_dates(Cells(cells))
    is_usual = np.isin(parsed.years, _YEARS) & (parsed.forms != dates.SERIAL)
    return bool(is_usual.sum() >= least)


def _are_clocks(cells: Cells) -> bool:
    """Return whether every cell is a time of day. Minutes and seconds look alike, up to 24:00."""
    return bool(np.isin(dates.parse_dates(cells).forms, (dates.GAP, dates.CLOCK)).all())


def fit(table: Table, kinds: Kinds) -> Parsed:
    """Parse the columns of these kinds, and give each the reading that it keeps from then on."""
    cells = {h: own for h, own in kinds.numeric.items() if own and kinds.read.get(h) == NUMBER}
    known: dict[str, Any] = {"semicolons": table.separator == ";"}
    new = [
        Column(name=name, kind=kind, **(known if kind in (NUMBER, DATE, TIME) else {}))
        for name, kind in kinds.read.items()
    ]
    parsed = Parsed(table, new, cells=cells)
    columns, counts = [], parsed.counts()
    for column, own in zip(settled(table, new, counts), counts, strict=True):
        if column.kind == CATEGORY:
            column = with_match(column, table.cells(parsed.headers[column.name]).distinct()[0])
        elif column.kind in (DATE, TIME):
            column = parsed.cells[column.name].fitted(column)
        elif column.kind == NUMBER and not list_column(column.name):
            decimal = "." * bool(own[numbers.STORED]) if column.decimal is None else column.decimal
            column = column.with_(decimal=decimal, is_duration=_are_durations(own))
        columns.append(column)
    parsed.columns = columns
    return parsed


def read_values(table: Table, name: str, cells: Sequence[str]) -> np.ndarray:
    """Read one cell for each of a table's rows as its column of numbers would be. A gap is NaN."""
    own = table.having({name: Cells(list(cells))})
    parsed = fit(own, Kinds({name: NUMBER}, {}, {}))
    return parsed.values(parsed.columns)[0].astype(float)


def announce(table: Table, kinds: Kinds, settings: DataSettings) -> None:
    """List the columns by kind, and name each that is left out."""
    for kind in COLUMN_KINDS:
        headers = [list_column(h) or h for h, own in kinds.read.items() if own == kind]
        if headers:
            say(f"Columns of kind {kind}: {listed(dict.fromkeys(headers), _LISTED)}.")
    ignored = {plain(name.strip()) for name in settings.ignore_columns}
    reasons = dict(kinds.left_out)
    for place, header in enumerate(table.order):
        if not is_named(header):
            reasons[f"column {place + 1}"] = "no name"
        elif plain(header) in ignored:
            reasons[header] = "in data.ignore_columns"
    if reasons:
        line = f"Left out: {listed((f'{name} ({why})' for name, why in reasons.items()), _LISTED)}."
        if first := next((name for name, why in reasons.items() if why == IDENTIFIER), None):
            kind = NUMBER if first in kinds.numeric else CATEGORY
            line += f" To read one, add --column-kind {shlex.quote(f'{first}={kind}')}."
        say(line)
