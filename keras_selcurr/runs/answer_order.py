"""Which rows of a file of answers count, and in what order."""

import collections
import math
from dataclasses import dataclass

import numpy as np

from keras_selcurr import names
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn
from keras_selcurr.tables import Table
from keras_selcurr.tables.times import time_readings

# A batch of another size rounds the same input's confidence differently, within these bounds.
_RELATIVE, _ABSOLUTE = 1e-3, 1e-4


@dataclass(frozen=True)
class Counted:
    """The `rows` that count, oldest first, and the `version` that gave them, if it is a log.

    `times` has the table's column of that name, where the file has the rows in another order.
    """

    rows: np.ndarray
    version: int | None
    times: list[str] | None


def column(table: Table, name: str) -> list[str]:
    """Return a column of text, or empty cells if the table has none of that name."""
    header = table.header(name)
    return table.texts[header] if header else [""] * len(table.lines)


def counted_rows(
    table: Table, rows: np.ndarray, confidence: np.ndarray, version: int | None
) -> Counted:
    """Put the `rows` in time order, and keep one version of a log: by default the last in use."""
    seconds = _seconds(table, rows)
    if _is_log(table):
        own, version = _of_version(table, rows, seconds, version)
        rows, seconds = rows[own], seconds[own]
    else:
        version = None
    steps = np.diff(confidence[rows])
    is_by_confidence = steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    if not seconds.any() or ((np.diff(seconds) >= 0).all() and not is_by_confidence):
        return Counted(rows, version, None)
    # Rows of one time would keep the order that the file was sorted in, which looks like a change.
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), seconds))
    return Counted(rows[order], version, column(table, "time"))


def without_retries(
    table: Table, rows: np.ndarray, confidence: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """Keep one copy of each answer to a request that was sent again: a checked one, or the first.

    An answer that differs is no copy, since a client may use one name for several requests.
    """
    if not _is_log(table):
        return rows
    requests, times, inputs, labels = (
        [cell.strip() for cell in column(table, name)]
        for name in ("request", "time", "input", "label")
    )
    attempts = collections.defaultdict(list)
    for row in rows.tolist():
        if requests[row]:
            attempts[requests[row], times[row]].append(row)
    kept, dropped = dict[tuple[str, str, int], int](), []
    for (request, _), own in attempts.items():
        # A request may hold a text twice, and attempts share a time once it has been rounded.
        counts, seen = collections.Counter(inputs[row] for row in own), collections.Counter[str]()
        tries = math.gcd(*counts.values())
        for row in own:
            text = inputs[row]
            key = request, text, seen[text] % (counts[text] // tries)
            seen[text] += 1
            first = kept.setdefault(key, row)
            gap = abs(confidence[row] - confidence[first])
            differs = gap > _ABSOLUTE + _RELATIVE * abs(confidence[first])
            if first == row or differs or labels[row].casefold() != labels[first].casefold():
                continue
            if checked[row] and not checked[first]:
                kept[key], row = row, first
            dropped.append(row)
    if dropped:
        say(f"{len(dropped):,} answers repeat those of an earlier request, and are left out.")
    return rows[~np.isin(rows, dropped)]


def _is_log(table: Table) -> bool:
    return bool(table.header("version") and table.header("request"))


def _seconds(table: Table, rows: np.ndarray) -> np.ndarray:
    """Return the times of the `rows`, or zeros if the file's own order has to serve."""
    every, unknown = column(table, "time"), np.zeros(len(rows))
    cells = [every[row] for row in rows]
    # A column that `predict --keep` copied may be any number.
    readings = time_readings(cells, serials=_is_log(table))
    if (unread := np.isnan(readings[0])).any():
        if table.header("time") and (_is_log(table) or not unread.all()):
            warn(
                f"{table.place(rows[unread.argmax()])}: time has no date, got "
                f"{cells[unread.argmax()][:40]!r}, so the rows are taken in the file's order. "
                "Save times as in 2026-03-01 14:30:00."
            )
        return unknown
    readings = [seconds for seconds in readings if (np.diff(seconds) >= 0).all()] or readings
    first, last = (np.argsort(seconds, kind="stable") for seconds in (readings[0], readings[-1]))
    if (first != last).any():
        row = int(np.argmax(readings[0] != readings[-1]))
        table.refuse(
            rows[row],
            f"time is {cells[row][:40]}, where the day or the month may come first. Save times as "
            "in 2026-03-01 14:30:00, or sort the rows by time.",
        )
    return readings[0]


def _of_version(
    table: Table, rows: np.ndarray, seconds: np.ndarray, version: int | None
) -> tuple[np.ndarray, int]:
    cells = column(table, "version")
    spelt = {cell: names.identity(cell) for cell in set(cells)}
    for row in rows:
        if not spelt[cells[row]].isdecimal():
            problem = f"version must be a whole number, got {cells[row][:40]!r}."
            table.refuse(row, f"{problem} Mend or delete the row.")
    numbers = np.array([int(spelt[cells[row]]) for row in rows])
    if version is None:
        version = int(numbers[seconds == seconds.max()].max())
    own = numbers == version
    others = listed(np.unique(numbers[~own]))
    if not own.any():
        raise InputError(
            f"{table.source} has no answers of version {version}, only of {others}. Give the "
            "folder of the version that answered."
        )
    if others:
        say(
            f"Only version {version} counts: {np.sum(~own):,} other answers are left out. To "
            f"monitor version {others}, give the folder of that version."
        )
    return own, version
