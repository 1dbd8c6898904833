"""Times as programs write them, and as spreadsheets save them again."""

import contextlib
import datetime
import re
from collections.abc import Iterable, Sequence

import numpy as np

_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d")
_YEAR = re.compile(r"\d{4}\D+\d|\d\D+\d{4}|[A-Za-z]{3}-\d\d")
# A cell that has lost its format shows the days since 30 December 1899.
_SERIAL, _SERIAL_OF_1970, _DAY_SECONDS = re.compile(r"[4-9]\d{4}(?:[.,]\d+)?"), 25_569, 86_400


def time_readings(cells: Sequence[str], serials: bool) -> list[np.ndarray]:
    """Read a column as seconds since 1970, with NaN for a cell that has no date.

    There are two readings if no cell shows whether 01/02 has the day or the month first. A time
    with no zone is UTC. With `serials`, a bare number is a spreadsheet's count of days.
    """
    seconds = {cell: _exact(cell.strip(), serials) for cell in set(cells)}
    rest = [cell for cell, value in seconds.items() if value is None]
    dates = [cell for cell in rest if _YEAR_LAST.match(cell.strip())]
    seconds |= _parsed([c for c in set(rest) - set(dates) if _YEAR.search(c)], day_first=False)
    readings = (seconds | _parsed(dates, day_first) for day_first in day_orders(dates) or [False])
    return [np.array([reading[cell] for cell in cells], float) for reading in readings]


def day_orders(cells: Iterable[str]) -> list[bool]:
    """Return whether the day may stand first in dates such as 01/02/2024, if there are any."""
    dates = [date for cell in cells if (date := _YEAR_LAST.match(cell.strip()))]
    if any(int(date[3]) > 12 for date in dates):
        return [False]
    if any(int(date[1]) > 12 or date[2] == "." for date in dates):
        return [True]
    return [False, True] if dates else []


def _exact(cell: str, serials: bool) -> float | None:
    if serials and _SERIAL.fullmatch(cell):
        return (float(cell.replace(",", ".")) - _SERIAL_OF_1970) * _DAY_SECONDS
    if cell[4:5] == "-":
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(cell)
            return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return None if re.search(r"\d[ :/-]|\d\.\d+\.", cell) else np.nan


def _parsed(cells: list[str], day_first: bool) -> dict[str, float]:
    if not cells:
        return {}
    import pandas as pd  # slow to import

    times = pd.to_datetime(cells, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    return dict(zip(cells, (times - pd.Timestamp(0, tz="UTC")).total_seconds(), strict=True))
