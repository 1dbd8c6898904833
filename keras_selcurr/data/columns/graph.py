"""Cells inside the SavedModel, read by their stored columns with the patterns of `data.columns`."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns import dates, words
from keras_selcurr.names import INVISIBLE
from keras_selcurr.runs.facts import Column

# As `names.identity` makes 2 of 2.0.
_WHOLE = r"^(-?(?:0|[1-9]\d{0,14}))(?:\.0+(?:e[+-]00)?|,00?)$", r"\1"
# A year, a month and a day, after a mark that no cell holds once it is folded.
_MARKED_DAY = r"^\t(\d+) (\d+) (\d+)$"


def codes(column: Column, cells: Tensor, table: Any) -> Tensor:
    """Look up the code of each category in the column's `code_table`."""
    folded = _folded(cells)
    keys = _rewritten(folded, [_WHOLE, *(words.BY_VALUE if column.match != "text" else ())])
    return tf.cast(table.lookup(tf.where(_is_gap(folded), "", keys)), tf.float32)[:, None]


def code_table(known: dict[str, int]) -> Any:
    """Make a table of categories, with decomposed accents too, as no operation composes them."""
    spelt = {unicodedata.normalize("NFD", key): code for key, code in known.items()} | known
    with tf.init_scope():
        source = tf.lookup.KeyValueTensorInitializer(list(spelt), list(spelt.values()))
        return tf.lookup.StaticHashTable(source, words.UNKNOWN_CODE)


def no_numbers(cells: Tensor) -> Tensor:
    return tf.zeros((tf.shape(cells)[0], 0))


def date_numbers(column: Column, cells: Tensor) -> Tensor:
    minutes, _ = _minutes(folded := _folded(cells), column)
    days, is_read = _days(_without_time(folded), column)
    parts = dates.date_parts(days + minutes // 1440, minutes % 1440, tf.gather)
    return _where_read(is_read, parts, folded)


def time_numbers(column: Column, cells: Tensor) -> Tensor:
    minutes, has_time = _minutes(folded := _folded(cells), column)
    return _where_read(has_time & (_without_time(folded) == " "), [minutes % 1440], folded)


def text(cells: Tensor) -> Tensor:
    """Return the cells, with the empty string for each way to write a gap."""
    return tf.where(_is_gap(_folded(cells)), "", cells)


def _without_time(folded: Tensor) -> Tensor:
    return tf.strings.regex_replace(folded, dates.TIME, " ", replace_global=False)


def _where_read(is_read: Tensor, parts: Sequence[Tensor], folded: Tensor) -> Tensor:
    """Stack the parts of the cells that were read. A gap gives NaN, and any other cell infinity."""
    otherwise = tf.where(_is_gap(folded), math.nan, math.inf)[:, None]
    return tf.where(is_read[:, None], tf.cast(tf.stack(parts, axis=1), tf.float32), otherwise)


def _rewritten(strings: Tensor, steps: Iterable[tuple[str, str]]) -> Tensor:
    for pattern, replacement in steps:
        strings = tf.strings.regex_replace(strings, pattern, replacement)
    return strings


def _folded(strings: Tensor) -> Tensor:
    """Return strings in lower case, with single spaces inside and none outside."""
    valid = tf.strings.unicode_transcode(strings, "UTF-8", "UTF-8")
    spaced = _rewritten(valid, [(f"[{INVISIBLE}]", ""), (r"[\s\p{Z}\x0b\x1c-\x1f\x85]+", " ")])
    return tf.strings.lower(tf.strings.strip(spaced), encoding="utf-8")


def _is_gap(folded: Tensor) -> Tensor:
    return tf.reduce_any(folded[:, None] == sorted(words.GAPS), axis=1)


def _integer(digits: Tensor) -> Tensor:
    return tf.strings.to_number("0" + digits, tf.int32)


def _minutes(folded: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    """Return the minutes from a day's beginning in UTC, and which cells have a time."""
    whole = f"^.*?{dates.TIME}.*$"
    has_time = tf.strings.regex_full_match(folded, whole)
    hour, minute, half, zone, sign, hours, minutes = (
        tf.where(has_time, tf.strings.regex_replace(folded, whole, f"\\{group}"), "")
        for group in (1, 2, 4, 5, 6, 7, 8)
    )
    hour = _integer(hour)
    hour = tf.where(half == "", hour, hour % 12 + tf.where(half == "p", 12, 0))
    zones = {"": column.zone} | dates.ZONES
    named = tf.reduce_sum(tf.where(zone[:, None] == list(zones), list(zones.values()), 0), axis=1)
    offset = tf.where(sign == "-", -1, 1) * (60 * _integer(hours) + _integer(minutes))
    return 60 * hour + _integer(minute) - tf.where(sign == "", named, offset), has_time


def _days(rest: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    """Return the days since 1970, and which cells have one that the column accepts."""
    text = _rewritten(rest, dates.day_rewrites())
    (by_month, fits_month), (by_day, fits_day) = (
        _days_in(text, (*dates.FORMATS, *dates.YEAR_LAST[order]), column) for order in (False, True)
    )
    is_dotted = tf.strings.regex_full_match(rest, f"{dates.HAS_DOTS}.*")
    is_clear = (fits_month != fits_day) | (by_month == by_day)
    if column.day_first is None:
        return tf.where(fits_day, by_day, by_month), (fits_day | fits_month) & (
            is_clear | is_dotted
        )
    if column.day_first:
        return by_day, fits_day
    return by_month, fits_month if column.dotted else fits_month & (is_clear | ~is_dotted)


def _days_in(text: Tensor, formats: Sequence[str], column: Column) -> tuple[Tensor, Tensor]:
    marked = _rewritten(text, ((dates.format_pattern(f), _in_order(f)) for f in formats))
    fits = tf.strings.regex_full_match(marked, _MARKED_DAY)
    marked = tf.where(fits, marked, "\t1970 1 1")
    digits, month, day = (tf.strings.regex_replace(marked, _MARKED_DAY, f"\\{n}") for n in "123")
    year, month, day = map(_integer, (digits, month, day))
    in_century = column.first_year + (year - column.first_year) % 100
    year = tf.where(tf.strings.length(digits) == 2, in_century, year)
    first, following = (_first_day(year + m // 12, m % 12) for m in (month - 1, month))
    is_day = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return first + day - 1, fits & is_day


def _in_order(format: str) -> str:
    """Return the replacement that writes a day of this format as `_MARKED_DAY` has it."""
    groups = {
        code: f"\\{place}" for place, code in enumerate(re.findall("%(.)", format.lower()), 1)
    }
    return f"\t{groups['y']} {groups['m']} {groups.get('d', 1)}"


def _first_day(year: Tensor, month: Tensor) -> Tensor:
    """Return the days from 1970 to the first of a month, which is counted from 0."""
    # Counted from March, a year has its leap day last.
    year, month = year - tf.cast(month < 2, tf.int32), (month + 10) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468
