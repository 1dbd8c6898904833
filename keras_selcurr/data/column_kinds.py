"""The kind of each column of a new table, and which columns a model had better not read."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_selcurr.data.columns import chosen_columns, kind_columns
from keras_selcurr.data.pictures import is_picture
from keras_selcurr.data.tables.numbers import is_gap, list_column
from keras_selcurr.data.tables.table import Table, is_named
from keras_selcurr.data.tables.times import time_readings
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import say
from keras_selcurr.runs.config.schema import (
    CATEGORY,
    COLUMN_KINDS,
    DATE,
    NUMBER,
    TEXT,
    DataSettings,
)

IDENTIFIER, CONSTANT, PICTURES = "an identifier", "constant", "names pictures"
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|idx|index|uuid|rownames))|.*[a-z](Id|ID)")
# Chinese and Japanese have no spaces, so there two characters count as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}|\S+")
_SAMPLED, _DATE_CHARACTERS, _LEAST_DATES = 500, 40, 0.9
_FEW_ROWS, _FEW_CATEGORIES = 10, 20
_LISTED = 60


class Kinds(NamedTuple):
    """The kind of each column that is `read`, and the reason for each that is `left_out`."""

    read: dict[str, str]
    left_out: dict[str, str]


def find_kinds(table: Table, headers: Sequence[str], settings: DataSettings) -> Kinds:
    """Tell the kinds of these columns. What the user has said of a column stands."""
    given, kinds, left_out = settings.given_kinds, dict[str, str](), dict[str, str]()
    wanted = given.keys() | (chosen_columns(settings) or ())
    for header in headers:
        name, is_wanted = plain(header), plain(header) in wanted
        if header in table.numbers:
            found = _of_numbers(header, table.numbers[header], is_wanted)
        else:
            is_text = name == plain(kind_columns(settings)[TEXT])
            kind = given.get(name, TEXT if is_text else None)
            found = _of_words(header, table.texts[header], kind, is_wanted)
        if found == PICTURES and is_wanted:
            raise InputError(
                f"{header} names pictures, and a model reads those only alone. Leave it out of "
                "--columns, or leave out --columns."
            )
        (kinds if found in COLUMN_KINDS else left_out)[header] = found
    if not kinds:  # a lone feature may count the rows
        kinds = {h: NUMBER for h in table.numbers if left_out.get(h) == IDENTIFIER}
    if set(kinds.values()) != {NUMBER}:  # the numbers of products or shops have no order
        for header in filter(_ID_NAME.fullmatch, kinds):
            if kinds[header] == NUMBER and plain(header) not in given:
                kinds[header] = CATEGORY
    return Kinds(kinds, {header: why for header, why in left_out.items() if header not in kinds})


def _of_numbers(header: str, values: np.ndarray, is_wanted: bool) -> str:
    if list_column(header):
        return NUMBER
    if (values == values[0]).all() or np.isnan(values).all():
        return CONSTANT
    if is_wanted or (values % 1 > 0).any():
        return NUMBER
    different = len(np.unique(values))
    counts_rows = _FEW_ROWS < len(values) == different == np.ptp(values) + 1
    is_id = counts_rows or (_ID_NAME.fullmatch(header) and different > len(values) / 2)
    return IDENTIFIER if is_id else NUMBER


def _of_words(header: str, cells: Sequence[str], kind: str | None, is_wanted: bool) -> str:
    spellings = set(cells)
    gaps = set(filter(is_gap, spellings))
    filled = [cell for cell in cells if cell not in gaps]
    different = len({cell.strip().lower() for cell in spellings - gaps})
    if different + bool(gaps) < 2:
        return CONSTANT
    if kind:
        return kind
    sample = [cell.strip() for cell in filled[:: 1 + len(filled) // _SAMPLED]]
    if _are_dates(sample):
        return DATE
    if all(map(is_picture, sample)):
        return PICTURES
    words, share = np.mean([len(_WORD.findall(cell)) for cell in sample]), different / len(filled)
    is_varied = different > _FEW_CATEGORIES
    if (words >= 2 and share > 0.3 and (is_varied or words >= 3)) or (words >= 6 and is_varied):
        return TEXT
    is_id = share > (0.5 if _ID_NAME.fullmatch(header) else 0.9) and different > _FEW_ROWS
    return IDENTIFIER if is_id and not is_wanted else CATEGORY


def _are_dates(cells: Sequence[str]) -> bool:
    short = [cell for cell in cells if len(cell) <= _DATE_CHARACTERS]
    return np.isfinite(time_readings(short, serials=False)[0]).sum() >= _LEAST_DATES * len(cells)


def announce(table: Table, kinds: Kinds, settings: DataSettings) -> None:
    """List the columns by kind, and name each that is left out."""
    for kind in COLUMN_KINDS:
        headers = [list_column(h) or h for h, own in kinds.read.items() if own == kind]
        if headers:
            say(f"Columns of kind {kind}: {listed(dict.fromkeys(headers), _LISTED)}.")
    if reasons := unread(table, kinds.left_out, settings):
        line = f"Left out: {listed((f'{name} ({why})' for name, why in reasons.items()), _LISTED)}."
        if first := next((name for name, why in reasons.items() if why == IDENTIFIER), None):
            kind = NUMBER if first in table.numbers else CATEGORY
            line += f" To read one, add --column-kind {shlex.quote(f'{first}={kind}')}."
        say(line)


def unread(table: Table, known: Mapping[str, str], settings: DataSettings) -> dict[str, str]:
    """Add to the `known` reasons the columns that are ignored, or have no name."""
    ignored, reasons = {plain(name.strip()) for name in settings.ignore_columns}, dict(known)
    for place, header in enumerate(table.order):
        if not is_named(header):
            reasons[f"column {place + 1}"] = "no name"
        elif plain(header) in ignored:
            reasons[header] = "in data.ignore_columns"
    return reasons
