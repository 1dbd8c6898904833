"""The column that says when each row arose, and what a model may read of it.

A row's position in time is new in every later row, so nothing that is learnt from it carries over.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns import fitting
from keras_selcurr.data.columns.dates import DATE_PARTS, SECONDS_PER_DAY
from keras_selcurr.data.columns.fitting import Kinds
from keras_selcurr.data.columns.reading import Parsed
from keras_selcurr.data.tables import Table
from keras_selcurr.errors import InputError
from keras_selcurr.names import words_of
from keras_selcurr.runs.config.schema import CATEGORY, DATE, NUMBER
from keras_selcurr.runs.facts import Column

DAYS, MONTH, DAY_OF_MONTH, WEEKDAY, MINUTE = range(len(DATE_PARTS))
# A part of a date may be read once the data spans this many days, about two of its cycles.
_TWO_CYCLES = {MONTH: 700, WEEKDAY: 14, MINUTE: 2}
# The time's own parts are read only if the labels depend on them at this level of significance.
_SIGNIFICANCE = 0.01

# Words in a header. The first kind describes a person or a plan, and never dates the row itself.
_NOT_ARISING = re.compile(
    r"\b(\w*birth\w*|born|dob|b ?day|geb(urt|oor)\w*|naissance|nac(imiento)?|nascita|nascimento"
    r"|due|deadline|expir\w*|ends?|renew\w*|until|since|last|next|previous|prev|founded|built)\b"
)
_ARISING = re.compile(
    r"^(date|time|date ?time|day|ts|dt)$|\b(time ?stamp|creat\w+|submi\w+|receiv\w+|open\w*|sent"
    r"|post\w*|report\w*|order\w*|event|transaction|visit|appli\w+|logged|recorded)\b"
)
_OF_ANOTHER_EVENT = re.compile(
    r"\b(sign\w*|join\w*|regist\w+|hire\w*|account|customer|user|member|first|updat\w+|modif\w+"
    r"|clos\w+|resol\w+|ship\w*|deliver\w*)\b"
)
_OF_A_CLOCK = re.compile(r"\b(time|time ?stamp|date|date ?time|ts|epoch|created|at)\b")
# Numbers that are times: seconds or milliseconds from 1970 to after 1995, and days as 20240131.
_EPOCHS = {"s": (8e8, 4e9), "ms": (8e11, 4e12)}
_DAY_NUMBERS = 1900_01_01, 2199_12_31
# Dates over more years than this are taken for births, unless their name or their order says no.
_MAX_YEARS = 25
_MAX_GAP_SHARE = 0.1
# A column tracks time if its order agrees with time's by this much, as Goodman and Kruskal's gamma.
_TRACKING = 0.9
_PAIRS = 20_000
_MIN_UNUSUAL_ROWS = 10  # with fewer off its most frequent value, a column could agree by chance
_MIN_CATEGORY_ROWS = 20
_WHY_TIME = "the time"
_WHY_TRACKER = "tracks the time"


def find_time_column(table: Table, headers: Sequence[str]) -> str | None:
    """Choose among the dates: by name, then by the order of the rows, and then the latest."""
    ranks = {}
    for header in _candidates(table, headers):
        times, name = read_times(table, header), words_of(header)
        if np.isnat(times).mean() > _MAX_GAP_SHARE or not np.ptp(known := times[~np.isnat(times)]):
            continue
        is_sorted = abs(_agreement(as_numbers(times), np.arange(len(times)))) >= _TRACKING
        is_named = bool(_ARISING.search(name))
        if is_named or is_sorted or _days(known) <= 365 * _MAX_YEARS:
            is_own = not _OF_ANOTHER_EVENT.search(name)
            ranks[header] = is_own, is_named, is_sorted, np.median(as_numbers(known))
    return max(ranks, key=ranks.__getitem__, default=None)


def _candidates(table: Table, headers: Sequence[str]) -> list[str]:
    headers = [header for header in headers if not _NOT_ARISING.search(words_of(header))]
    clocks = [header for header in headers if _OF_A_CLOCK.search(words_of(header))]
    dated = [h for h, cells in fitting.sampled_words(table, headers) if fitting.are_dates(cells)]
    numeric = (h for h in clocks if h not in dated and fitting.holds_numbers(table.cells(h)))
    return dated + [header for header in numeric if read_times(table, header).dtype.kind == "M"]


def read_times(table: Table, header: str, strict: bool = True) -> np.ndarray:
    """Return a column as `datetime64`, or as floats if it only counts, as a week's number does.

    A few cells that cannot be read are gaps. Many are refused if `strict`.
    """
    problems: dict[int, str] = {}

    def read(kind: str) -> np.ndarray:
        parsed = fitting.fit(table, Kinds({header: kind}, {}, {}))
        return parsed.read_as(parsed.columns[0], problems.setdefault)

    if fitting.holds_numbers(table.cells(header)):
        low, high = np.nanquantile(numbers := read(NUMBER), [0.01, 0.99])
        for unit, (least, most) in _EPOCHS.items():
            if least <= low and high <= most:
                return numbers.astype(f"datetime64[{unit}]").astype("datetime64[s]")
        if not (_DAY_NUMBERS[0] <= low and high <= _DAY_NUMBERS[1]):
            return numbers
        times = read(DATE).astype("datetime64[s]")
        return numbers if len(problems) > _MAX_GAP_SHARE * len(table) else times
    times = read(DATE).astype("datetime64[s]")
    if strict and len(problems) > _MAX_GAP_SHARE * len(table):
        row, problem = min(problems.items())
        raise InputError(
            f"{table.place(row)}: {problem} If {header} does not say when each row arose, name "
            "another --time-column, or none."
        )
    return times


def as_numbers(times: np.ndarray) -> np.ndarray:
    """Return times as floats, with NaN for a gap. Dates become seconds."""
    return np.where(np.isnan(times), np.nan, times.astype(float))


def _days(times: np.ndarray) -> float:
    """Return the days that some dates span, but for a few stray ones."""
    if times.dtype.kind != "M":
        return 0
    return np.ptp(np.nanquantile(as_numbers(times), [0.001, 0.999])) / SECONDS_PER_DAY + 1


def _agreement(values: np.ndarray, clock: np.ndarray) -> float:
    """Return from −1 to 1 how far two orders agree, among the pairs of rows that neither ties."""
    a, b = np.random.default_rng(0).integers(len(clock), size=(2, _PAIRS))
    with np.errstate(invalid="ignore"):
        signs = np.nan_to_num(np.sign(values[a] - values[b]) * np.sign(clock[a] - clock[b]))
    return float(signs.sum() / max(1, np.abs(signs).sum()))


def without_trackers(table: Table, kinds: Kinds, header: str, wanted: set[str]) -> Kinds:
    """Leave out the columns that merely follow the time `header`, but for the `wanted` ones."""
    times = read_times(table, header)
    clocks, left_out = [seconds := as_numbers(times)], {}
    if 0 < _days(times) < _TWO_CYCLES[MONTH]:  # a month's number then tells the position too
        clocks.append(as_numbers(times - times.astype("datetime64[Y]")))
    if kinds.read.get(header, DATE) != DATE and header not in wanted:
        left_out[header] = _WHY_TIME
    judged = kinds.read if len(kinds.read) <= limits.MIXED_COLUMNS else {}
    for name in judged.keys() & table.named.keys() - wanted - {header}:
        if kinds.read[name] == NUMBER and (parsed := kinds.numeric.get(name)):
            values = parsed.values
        elif kinds.read[name] == CATEGORY:
            values = _mean_time_of_category(table.cells(name).distinct()[1], seconds)
        elif kinds.read[name] == DATE:
            values = as_numbers(read_times(table, name, strict=False))
            values = values - seconds if kinds.read.get(header) == DATE else values
        else:
            continue
        sizes = np.unique(values[np.isfinite(values)], return_counts=True)[1]
        own = clocks if kinds.read[name] == NUMBER else clocks[:1]
        is_varied = sizes.sum() - sizes.max(initial=0) >= _MIN_UNUSUAL_ROWS
        if is_varied and any(abs(_agreement(values, clock)) >= _TRACKING for clock in own):
            left_out[name] = _WHY_TRACKER
    read = {name: kind for name, kind in kinds.read.items() if name not in left_out}
    if not read:
        raise InputError(
            f"{table.source} has no column to learn from but {header} and those that track it, "
            "and those say nothing about later rows. To read them anyway, add --time-column none."
        )
    left_out = {name: left_out[name] for name in kinds.read if name in left_out}
    return replace(kinds, read=read, left_out=kinds.left_out | left_out)


def _mean_time_of_category(codes: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Give each row its category's mean time, or NaN if the category is too rare to have one."""
    sizes = np.bincount(codes, np.isfinite(seconds))
    means = np.bincount(codes, np.nan_to_num(seconds)) / np.maximum(sizes, 1)
    is_known = sizes[codes] >= _MIN_CATEGORY_ROWS
    return np.where(is_known & (is_known.mean() > 0.5), means[codes], np.nan)


def anchor_dates(parsed: Parsed, header: str) -> None:
    """Have the other dates count from the time `header`, and mark the parts that are not read."""
    span = _days(read_times(parsed.table, header))
    unread = [DAY_OF_MONTH, *(part for part, days in _TWO_CYCLES.items() if span < days)]
    is_read = any(column.name == header and column.kind == DATE for column in parsed.columns)
    for place, column in enumerate(parsed.columns):
        if column.kind == DATE and column.name == header:
            parsed.columns[place] = column.with_(unread_parts=sorted([DAYS, *unread]))
        elif column.kind == DATE and is_read:
            parsed.columns[place] = column.with_(since=header, unread_parts=sorted(unread))


def without_idle_parts(column: Column, parts: np.ndarray, labels: np.ndarray) -> Column:
    """Stop reading those of the time's `parts` on which the training `labels` do not depend."""
    from scipy.stats import chi2_contingency, contingency  # slow to import

    known, idle = np.isfinite(parts[:, 0]), []
    for part in sorted(_TWO_CYCLES.keys() - set(column.unread_parts)):
        bins = parts[known, part] // (120 if part == MINUTE else 1)
        counts = contingency.crosstab(bins, labels[known]).count
        if not counts.size or chi2_contingency(counts).pvalue > _SIGNIFICANCE:
            idle.append(part)
    return column.with_(unread_parts=sorted([*column.unread_parts, *idle]))


def relative_to_time(columns: Sequence[Column], numbers: Sequence[Tensor], xp: Any) -> list[Tensor]:
    """Apply `since` and `unread_parts` to each column's numbers. `xp` is NumPy or TensorFlow."""
    by_name = {column.name: own for column, own in zip(columns, numbers, strict=True)}
    found = []
    for column, own in zip(columns, numbers, strict=True):
        if column.since:
            own = xp.where(np.arange(len(DATE_PARTS)) == DAYS, own - by_name[column.since], own)
        if column.unread_parts:
            is_unread = np.isin(np.arange(len(DATE_PARTS)), column.unread_parts)
            own = xp.where((xp.abs(own) < np.inf) & is_unread, xp.zeros_like(own), own)
        found.append(own)
    return found
