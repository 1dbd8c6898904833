"""Seeded tables of awkward columns, each with the values that its cells stand for."""

import datetime
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd
from babel.dates import format_date


class Awkward(NamedTuple):
    """A column as it is `typed`, in a program's `own` types, and as the `values` that are meant."""

    kind: str
    typed: list
    own: list
    values: list


def _swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


# Each has its number of decimals. Half of the numbers are whole, and so show no mark for sure.
NUMBERS = [
    (3, lambda x: f"{x / 1000:.3f}", 1 / 1000),
    (3, lambda x: f"{x / 1000:.3f}".replace(".", ","), 1 / 1000),
    (2, lambda x: f"{x:,.2f}".removesuffix(".00"), 1),
    (2, lambda x: _swapped(f"{x:,.2f}".removesuffix(".00")), 1),
    (2, lambda x: f"${x:,.2f}".removesuffix(".00"), 1),
    (2, lambda x: f"({x:,.2f})", -1),
    (2, lambda x: f"{x:,.2f} €".replace(",", "\u202f").replace(".", ","), 1),
    (2, lambda x: f"{x:.2f}%", 1 / 100),
]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%a %d/%m/%Y", "%d-%b-%y"]
DAYS += ["%A, %B %d, %Y", "fr", "de", "es", "pl", "ru"]
# With the minutes by which each is ahead of UTC.
TIMES = [("", 0), (" %H:%M", 0), (" %I:%M:%S %p", 0), (" %H:%M EDT", -240), (" %H:%M +0530", 330)]
TIMES += [(" %H:%M:%S GMT-0500 (Central Daylight Time)", -300)]


def numbers(random, count):
    _, written, scale = NUMBERS[random.integers(len(NUMBERS))]
    amounts = random.integers(200, 9000, count) + (scale != 1 / 1000) * random.choice(
        [0, 0.25], count
    )
    amounts[0] = 950 if scale == 1 / 1000 else 1200.5  # the one cell that is sure to show the marks
    values = (amounts * scale).round(6).tolist()
    return Awkward("number", list(map(written, amounts)), list(values), values)


def durations(random, count):
    own = list(pd.to_timedelta(random.integers(0, 4 * 86_400, count), "s"))
    return Awkward("number", list(map(str, own)), own, [x.total_seconds() for x in own])


def dates(random, count):
    day, (time, ahead) = DAYS[random.integers(len(DAYS))], TIMES[random.integers(len(TIMES))]
    first = datetime.datetime(random.choice([1955, 2021]), 1, 25)
    minutes = random.integers(0, 20 * 365, count) * 1440 + bool(time) * random.integers(
        0, 1440, count
    )
    local = [first + datetime.timedelta(minutes=int(m)) for m in [0, *minutes[1:]]]
    typed = [
        (t.strftime(day) if "%" in day else format_date(t, "long", day)) + t.strftime(time)
        for t in local
    ]
    own = [t.replace(tzinfo=datetime.timezone(datetime.timedelta(minutes=ahead))) for t in local]
    values = [t.astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M") for t in own]
    return Awkward("date", typed, local, values)  # with no zone, they are in the column's


def clocks(random, count):
    own = [datetime.time(*divmod(int(m), 60)) for m in random.integers(0, 1440, count)]
    written = random.choice(["%H:%M:%S", "%I:%M %p"])
    typed, values = ([t.strftime(f) for t in own] for f in (written, "1970-01-01T%H:%M"))
    return Awkward("time", typed, own, values)


def codes(random, count):
    first = random.choice([1, 9_100_000_000_000_001])
    own = (first + random.integers(0, 8, count)).tolist()
    # A workbook would round the long ones.
    typed = [f"{code:03}" for code in own]
    return Awkward("category", typed, own if first == 1 else list(typed), list(map(str, own)))


def words(random, count):
    known = [  # as typed, as a program has it, and its key
        ("Zürich", unicodedata.normalize("NFD", "ZÜRICH"), "zürich"),
        (unicodedata.normalize("NFD", "Genève"), "genève ", "genève"),
        ("İZMİR", "İZMİR", "i̇zmi̇r"),
        ("ΟΔΟΣ", "οδος", "οδος"),
        ("1.50", 1.5, "1.5"),
        ("2.0", 2, "2"),
        ("3.10.12", "3.10.12", "3.10.12"),
        ("1_12", "1_12", "1_12"),
        ("11_2", "11_2", "11_2"),
        ('a "b", c', 'A  "b",\u00a0c\u200b', 'a "b", c'),
    ]
    drawn = (known[place] for place in random.integers(0, len(known), count))
    return Awkward("category", *map(list, zip(*drawn, strict=True)))


MAKERS = {
    "unit price": numbers,
    "unit_price": numbers,
    "wait": durations,
    "booked": dates,
    "born": dates,
    "called": clocks,
    "shop_id": codes,
    "place": words,
}


def awkward(seed, count):
    """Return the columns by name. After the first row, any cell may be a gap."""
    random = np.random.default_rng(seed)
    columns = {name: make(random, count) for name, make in MAKERS.items()}
    for column in columns.values():
        for row in 1 + np.flatnonzero(random.random(count - 1) < 0.05):
            column.typed[row], column.own[row] = str(random.choice(["", "NA", "-"])), None
            column.values[row] = np.nan if column.kind == "number" else ""
    return columns


def frame_of(columns, form):
    return pd.DataFrame(
        {name: getattr(column, form) for name, column in columns.items()}, dtype=object
    )
