"""Dates and times as programs write them, and as spreadsheets save them again.

Babel has the names of months, and pandas parses the days. The SavedModel applies the same patterns
and formats, which are RE2's and for text in lower case.
"""

import collections
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns.words import GAPS, matches
from keras_selcurr.data.tables.cells import Cells
from keras_selcurr.runs.config.schema import DATE
from keras_selcurr.runs.facts import Column

# How a cell is written. With `EITHER` or `DOTTED`, its day or its month may be first.
CLEAR, GAP, WORD, CLOCK, SERIAL, MONTH_FIRST, DAY_FIRST, EITHER, DOTTED = range(FORMS := 9)
DATE_PARTS = ("days since 1970", "month", "day of the month", "weekday from 0", "minute of the day")

_HOURS_OF_ZONES: dict[Any, str] = {
    **{0: "z utc gmt wet", 1: "cet mez bst west", 2: "cest mesz eet sast", 3: "eest msk"},
    **{8: "sgt hkt awst", 9: "jst kst", 10: "aest", 11: "aedt", 12: "nzst", 13: "nzdt"},
    **{-4: "edt", -5: "est cdt", -6: "cst mdt", -7: "mst pdt", -8: "pst akdt", -9: "akst"},
    **{-10: "hst", 5.5: "ist"},
}
ZONES = {name: int(60 * h) for h, names in _HOURS_OF_ZONES.items() for name in names.split()}
_ZONE = "|".join(ZONES)
TIME = (
    r"(?:^|[t ,:_])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.? ?m\b\.?)?"
    rf" ?(?:(?P<zone>{_ZONE})\b)? ?(?:(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
    rf"(?: (?:{_ZONE})\b| ?\(.*\)|\[.*\])?(?:[ ,]|$)"
)
# The orders of a day's parts after `day_rewrites`, where @3 is March.
FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y @%m %d", "%Y %m", "%m %Y", "@%m %Y"),
    *("%d @%m %Y", "%d @%m %y", "@%m %d %Y", "@%m %d %y"),
)
YEAR_LAST = {False: ("%m %d %Y", "%m %d %y"), True: ("%d %m %Y", "%d %m %y")}  # by day_first
HAS_DOTS = r"^\D*\d\d?\."
_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs sk tr ru uk ro hu el id ca"
_FILLERS = "st nd rd th of at er à de del às um uhr om kl г о в"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?$"
# A cell that has lost its format shows the days since 30 December 1899.
_SERIAL = re.compile(r"[4-9]\d{4}(?:[.,]\d+)?")
_SERIAL_OF_1970 = 25_569
SECONDS_PER_DAY = 86_400
_LONGEST = 100
# A year outside these stands for never or for always. Without centuries, data ends about then.
_USUAL_YEARS = range(1901, 2200)
_LATEST_MIDDLE = 2040
# From 1901 to 2099, the calendar repeats after four years.
_CYCLE = np.arange("1970-01-01", "1974-01-01", dtype="datetime64[D]")
_MONTHS = _CYCLE.astype("datetime64[M]")
_CALENDAR = 1 + np.array([_MONTHS.astype(int) % 12, (_CYCLE - _MONTHS).astype(int)], np.int32)


@dataclass(frozen=True)
class Dates:
    """Each cell's form, and its `days` with the month first and with the day first, `[2, cells]`.

    The time of day is in `seconds`, and `zones` is in minutes east of UTC, or NaN for none. A year
    that `is_short` has two digits, and any century so far.
    """

    forms: np.ndarray
    days: np.ndarray
    is_short: np.ndarray
    seconds: np.ndarray
    zones: np.ndarray

    def take(self, places: Any) -> "Dates":
        return Dates(*(field[..., np.asarray(places)] for field in vars(self).values()))

    @property
    def years(self) -> np.ndarray:
        """Each cell's year, or 0 if it has none."""
        days = np.fmax(*self.days)
        return np.where(np.isnat(days), 0, days.astype("datetime64[Y]").astype(int) + 1970)

    def read(self, column: Column) -> np.ndarray:
        """Return seconds since 1970 in UTC, with NaN for a gap and for what is refused."""
        days = self.days[int(column.day_first is not False)]
        days = np.where(np.isnat(days), self.days[0], days)
        if self.is_short.any():
            months, years = days.astype("datetime64[M]"), self.years
            shift = (column.first_year + (years - column.first_year) % 100 - years) * self.is_short
            days = (months + 12 * shift.astype("timedelta64[M]")) + (days - months)
        zones = np.where(np.isnan(self.zones), column.zone, self.zones)
        seconds = (
            np.where(np.isnat(days), 0, days.astype(int)) * SECONDS_PER_DAY
            + self.seconds
            - 60 * zones
        )
        return np.where((self.forms == GAP) | self.refused(column), np.nan, seconds)

    def refused(self, column: Column) -> np.ndarray:
        """Return which cells are not of the column's kind, or not in its order."""
        if column.kind != DATE:
            return ~np.isin(self.forms, (GAP, CLOCK))
        against = [DAY_FIRST] if column.dotted else [DAY_FIRST, DOTTED]
        order = {None: [EITHER], True: [MONTH_FIRST], False: against}[column.day_first]
        return np.isin(self.forms, [WORD, CLOCK, *order])

    def problem(self, column: Column, row: int, cell: str) -> str:
        if column.kind != DATE:
            return f"must be a time of day such as 14:30, or empty, got {cell[:40]!r}."
        if self.forms[row] in (WORD, CLOCK):
            return f"must be a date such as 2024-01-31, or empty, got {cell[:40]!r}."
        cause = f"but the column is read {self.described(column)}"
        if column.day_first is None:
            cause = "and nothing shows whether the day or the month is first"
        return f"is {cell[:40]}, {cause}. Write dates as 2024-01-31."

    @staticmethod
    def shown(counts: np.ndarray) -> set[Any]:
        """Return whether a column shows its day first or not, from its count of each form."""
        return {form == DAY_FIRST for form in (MONTH_FIRST, DAY_FIRST) if counts[form]}

    @staticmethod
    def learnt(column: Column) -> set[Any]:
        return {column.day_first} - {None}

    @staticmethod
    def settled(column: Column, counts: np.ndarray, others: set[Any], separator: str) -> Column:
        """Choose a column's order in a file: by most of its cells, by `others`, or as stored."""
        day_first, is_dotted = column.day_first, column.dotted
        if counts[DAY_FIRST] != counts[MONTH_FIRST]:
            day_first = bool(counts[DAY_FIRST] > counts[MONTH_FIRST])
            is_dotted = not day_first and bool(counts[DOTTED])
        elif counts[DAY_FIRST]:
            day_first = day_first is not False
        elif counts[DOTTED]:
            day_first = not is_dotted
        elif counts[EITHER] and len(others) == 1:
            day_first = min(others)
        elif day_first is False and separator == ";" and column.semicolons is False:
            day_first = None if counts[EITHER] else False  # Europe saves so, with the day first
        return column.with_(day_first=day_first, dotted=is_dotted)

    @staticmethod
    def described(column: Column) -> str:
        return f"with the {'day' if column.day_first else 'month'} first"

    def fitted(self, column: Column) -> Column:
        """Give a column the century that holds its years, and any zone that its times share."""
        years, first_year = self.years, column.first_year
        full = years[~self.is_short & np.isin(years, _USUAL_YEARS)]
        if len(short := np.unique(years[self.is_short] % 100)) > len(full):
            begin = np.roll(short, -1)[np.diff(short, append=short[0] + 100).argmax()]
            span = ((short - begin) % 100).max()
            begin += (_LATEST_MIDDLE - span // 2 - begin) // 100 * 100
            full = np.array([begin, begin + span])
        if len(full):  # later data is likelier to run past the end than to begin earlier
            first_year = max(full.min() - (99 - np.ptp(full)) // 3, full.max() - 99)
        zones, sizes = np.unique(self.zones[~np.isnan(self.zones)], return_counts=True)
        zone = zones[sizes.argmax()] if len(zones) and np.ptp(zones) <= 60 else 0
        return column.with_(first_year=int(first_year), zone=int(zone))


def parse_dates(cells: Cells) -> Dates:
    coded = cells.strings.combine_chunks().dictionary_encode()
    return (_iso(coded.dictionary) or _any(coded.dictionary)).take(coded.indices)


def _iso(text: Any) -> Dates | None:
    """Parse cells that are all empty or ISO 8601 with no offset, which Arrow does at once."""
    if not matches(text, f"{_ISO}|^$").all():
        return None
    try:
        local = pc.if_else(pc.equal(text, ""), None, pc.utf8_rtrim(text, "Z"))
        times = np.array(local.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None
    days, zones = times.astype("datetime64[D]"), np.where(pc.ends_with(text, "Z"), 0, np.nan)
    seconds, forms = (times - days) / np.timedelta64(1, "s"), np.uint8(GAP) * np.isnat(days)
    return Dates(forms, np.stack([days] * 2), np.zeros(len(text), bool), seconds, zones)


def _any(typed: Any) -> Dates:
    """Take the time and the zone out of each cell, and parse the days that are left."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(typed, 0, _LONGEST)))
    text = pc.replace_substring_regex(text, r"[\s\p{Z}]{2,}|[^ \PZ]|[\t\r\n]", " ")
    found = pc.extract_regex(text, TIME)
    parts = dict(zip(found.type.names, (p.fill_null("") for p in found.flatten()), strict=True))

    def each(name: str, meaning: Callable[[str], float]) -> np.ndarray:
        coded = parts[name].dictionary_encode()
        return np.array(list(map(meaning, coded.dictionary.to_pylist())), float)[coded.indices]

    hour, minute, second, hours, minutes = (
        each(name, lambda digits: float(digits.replace(",", ".") or 0))
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    second = np.minimum(second, 59.999_999)  # so that no rounding carries it into the next minute
    half = each("half", {"a": 0, "p": 12, "": np.nan}.__getitem__)
    seconds = 3600 * np.where(np.isnan(half), hour, hour % 12 + half) + 60 * minute + second
    zones = each("sign", {"+": 1, "-": -1, "": np.nan}.__getitem__) * (60 * hours + minutes)
    zones = np.where(np.isnan(zones), each("zone", lambda name: ZONES.get(name, np.nan)), zones)
    rest = pc.replace_substring_regex(text, TIME, " ", max_replacements=1).dictionary_encode()
    own = _days(rest.dictionary).take(rest.indices)
    has_time = np.array(found.is_valid())
    own.forms[has_time & (own.forms == GAP)] = CLOCK
    return replace(own, seconds=own.seconds + seconds, zones=np.fmin(zones, own.zones))


def _days(typed: Any) -> Dates:
    import pandas as pd  # slow to import

    text, count = typed, len(typed)
    for pattern, replacement in day_rewrites(matches(typed, r"\pL").any()):
        text = pc.replace_substring_regex(text, pattern, replacement)
    days, is_short = np.full((2, count), "NaT", "datetime64[D]"), np.zeros(count, bool)
    for orders, formats in (([0, 1], FORMATS), ([0], YEAR_LAST[False]), ([1], YEAR_LAST[True])):
        for format in formats:
            if len(rows := np.flatnonzero(matches(text, format_pattern(format)))):
                found = pd.to_datetime(text.take(rows).to_pylist(), format=format, errors="coerce")
                days[np.ix_(np.array(orders), rows)] = found.to_numpy()
                is_short[rows] = "%y" in format
    (no_month, no_day), is_dotted = np.isnat(days), matches(typed, HAS_DOTS)
    forms = np.select(
        [no_month & no_day, no_month, no_day, days[0] == days[1], is_dotted],
        [WORD, DAY_FIRST, MONTH_FIRST, CLEAR, DOTTED],
        EITHER,
    ).astype(np.uint8)
    seconds, zones = np.zeros(count), np.full(count, np.nan)
    is_numeric = matches(text, r"^[\d@]+( [\d@]+){1,2}$")
    for row in np.flatnonzero(forms == WORD):
        if (cell := typed[row].as_py().strip()) in GAPS:
            forms[row] = GAP
        elif _SERIAL.fullmatch(cell):
            day, share = divmod(float(cell.replace(",", ".")) - _SERIAL_OF_1970, 1)
            forms[row], days[:, row] = SERIAL, int(day)
            seconds[row] = round(share * SECONDS_PER_DAY)
        elif re.match(r"\d{4}(-q|-\d\d-\d\d[t ])", cell) and not is_numeric[row]:
            time = pd.to_datetime(cell.upper(), errors="coerce")  # the rarer forms of ISO 8601
            if not pd.isna(time):
                forms[row], days[:, row] = CLEAR, time.date()
                seconds[row] = (time - time.normalize()).total_seconds()
                zones[row] = time.utcoffset().total_seconds() / 60 if time.tz else np.nan
    return Dates(forms, days, is_short, seconds, zones)


@functools.cache
def format_pattern(format: str) -> str:
    """Return the pattern of a day in this format, with a group for each of its parts."""
    years, short = {"%Y": r"(\d{4})", "%y": r"(\d\d)"}, r"(\d\d?)" if " " in format else r"(\d\d)"
    return "^" + re.sub("%.", lambda code: years.get(code[0], short), format) + "$"


@functools.cache
def day_rewrites(has_words: bool = True) -> list[tuple[str, str]]:
    """Return the replacements that leave of a day its numbers, with single spaces between them."""
    steps = [(r"[ ./,'年月日-]+", " "), (r"^ | $", "")]
    if not has_words:
        return steps
    from babel.dates import get_day_names, get_month_names  # slow to import

    months, weekdays = collections.defaultdict(set), set(_FILLERS.split())
    for language in _LANGUAGES.split():
        for form in ((w, c) for w in ("wide", "abbreviated") for c in ("format", "stand-alone")):
            for month, name in get_month_names(*form, language).items():
                months[_last_word(name)].add(month)
            weekdays |= set(
                re.findall(r"[^\W\d]+", " ".join(get_day_names(*form, language).values()).lower())
            )
    months |= {"sept": {9}, "mrz": {3}}

    def words(names: Any) -> str:
        return " (?:" + "|".join(sorted(names)) + ") "

    # Each word gets spaces of its own on both sides, so that no match uses up those of the next.
    return [
        steps[0],
        (r"\pL+", r"  \0  "),
        (rf"^ *{words(weekdays & months.keys())}(.*\pL|.*\d +\d+ +\d)", r"\1"),  # mar. 5 mars
        (words(weekdays - months.keys()), " "),
        *((words(n for n in months if months[n] == {m}), f" @{m} ") for m in range(1, 13)),
        *steps,
    ]


def _last_word(name: str) -> str:
    return re.findall(r"[^\W\d]+", name.lower())[-1]


def iso_minutes(seconds: np.ndarray) -> np.ndarray:
    """Write times as 2024-01-31T12:00, and gaps as ""."""
    minutes, places = np.unique(
        np.where(np.isfinite(seconds), seconds // 60, 0), return_inverse=True
    )
    times = np.datetime_as_string(minutes.astype(int).astype("datetime64[m]")).astype(object)
    return np.where(np.isfinite(seconds), times[places], "")


def date_numbers(dates: np.ndarray) -> np.ndarray:
    """Return the `DATE_PARTS` of dates as `iso_minutes` writes them, with NaN for a gap."""
    times = dates.astype("datetime64[m]")
    minutes = np.where(np.isnat(times), 0, times.astype(np.int64))
    parts = np.stack(date_parts(*np.divmod(minutes, 24 * 60), np.take), axis=1)
    return np.where(np.isnat(times)[:, None], np.nan, parts)


def date_parts(day: Tensor, minute: Tensor, take: Callable[..., Tensor]) -> list[Tensor]:
    """Return the `DATE_PARTS`, from whole numbers of NumPy or TensorFlow. Monday is weekday 0."""
    month, day_of_month = (take(values, day % len(_CYCLE)) for values in _CALENDAR)
    return [day, month, day_of_month, (day + 3) % 7, minute]
