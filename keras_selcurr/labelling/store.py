"""A project's questions, answers and attempts, in SQLite. A commit survives a power loss."""

import contextlib
import io
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import InputError

FILE = "answers.sqlite"
# Why a question is asked: to teach, to certify, or because the model leaves its input open.
TEACH = "teach"
CHECK = "check"
OPEN = "open"
_SCHEMA = """
CREATE TABLE records (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE arrays (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    row INTEGER NOT NULL,
    example TEXT NOT NULL,
    kind TEXT NOT NULL,
    attempt INTEGER NOT NULL,  -- of a check, or else 0
    likeliest TEXT NOT NULL,   -- classes, as a JSON list
    label TEXT,                -- NULL once answered means skipped
    answered REAL,             -- when it was first answered, in seconds since 1970
    sent INTEGER NOT NULL DEFAULT 0,  -- it has gone out in a spreadsheet or a data frame
    holder TEXT,               -- the page that shows it, until it is due
    due REAL NOT NULL DEFAULT 0,
    stamp TEXT NOT NULL DEFAULT '',   -- names the last change of its answer
    UNIQUE (row, attempt)
);
CREATE INDEX unanswered ON questions (answered);
"""
# EXTRA also waits until the journal's removal, which commits, is on the disk. On macOS only
# fullfsync empties the drive's own cache.
_DURABLE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;"
_SEEN = "(answered NOT NULL OR sent OR holder NOT NULL)"
_FIELDS = "id, row, example, kind, attempt, likeliest, label, answered, stamp"
# A page makes its own stamps, and those of all other changes begin with this.
_NO_PAGE = "."


class Question(NamedTuple):
    id: int
    row: int
    example: str
    kind: str
    attempt: int
    likeliest: list[str]
    label: str | None
    answered: float | None
    stamp: str

    @property
    def is_from_page(self) -> bool:
        """Whether its answer was given on a page."""
        return bool(self.answered and self.stamp and not self.stamp.startswith(_NO_PAGE))


class Store:
    """The database. Each thread has its own connection, and several processes may share it."""

    def __init__(self, folder: Path, is_new: bool = False) -> None:
        self._file, self._own = (folder / FILE).absolute(), threading.local()
        if is_new:
            with self._naming_failures():
                self._connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._own, "connection"):
            with self._naming_failures():
                connection = sqlite3.connect(self._file, timeout=60, isolation_level=None)
                connection.executescript(_DURABLE)
            self._own.connection = connection
        return self._own.connection

    def close(self) -> None:
        if connection := vars(self._own).pop("connection", None):
            connection.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._naming_failures():
            return self._connection.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"{self._file} cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._file} is damaged: {error}. Restore a copy.") from error

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Be the only writer, and keep all of the block's changes or none."""
        if self._connection.in_transaction:
            yield
            return
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._connection.rollback()

    def add_stamps(self) -> None:
        """Give the questions of a format-1 project their column of stamps."""
        if not self._run("SELECT 1 FROM pragma_table_info('questions') WHERE name = 'stamp'"):
            self._run("ALTER TABLE questions ADD COLUMN stamp TEXT NOT NULL DEFAULT ''")

    def get(self, name: str, default: Any = None) -> Any:
        found = self._run("SELECT value FROM records WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def put(self, name: str, value: Any) -> None:
        self._run("REPLACE INTO records VALUES (?, ?)", name, json.dumps(value))

    def arrays(self, name: str) -> Arrays:
        found = self._run("SELECT value FROM arrays WHERE name = ?", name)
        return dict(np.load(io.BytesIO(found[0][0])))

    def put_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        np.savez_compressed(stream := io.BytesIO(), allow_pickle=False, **arrays)
        self._run("REPLACE INTO arrays VALUES (?, ?)", name, stream.getvalue())

    def _questions(self, condition: str, *values: Any) -> list[Question]:
        found = self._run(f"SELECT {_FIELDS} FROM questions WHERE {condition}", *values)
        questions = map(Question._make, found)
        return [q._replace(likeliest=json.loads(str(q.likeliest))) for q in questions]

    def question(self, number: int) -> Question | None:
        return next(iter(self._questions("id = ?", number)), None)

    def is_taken(self, number: int, holder: str) -> bool:
        """Return whether a question has been answered, dropped, or lent to another page."""
        free = "id = ? AND answered IS NULL AND (holder IS NULL OR holder = ? OR due <= ?)"
        return not self._questions(free, number, holder, time.time())

    def answers(self, newest: int = -1, skipping: int = 0) -> list[Question]:
        """Return the answered questions, oldest first. `newest` limits them to the latest few."""
        order = "ORDER BY answered DESC, id DESC LIMIT ? OFFSET ?"
        return self._questions(f"answered NOT NULL {order}", newest, skipping)[::-1]

    def checks(self, attempt: int) -> list[Question]:
        return self._questions("attempt = ? AND kind = ? ORDER BY id", attempt, CHECK)

    def latest(self, row: int) -> Question | None:
        """Return the last question about a row."""
        return next(iter(self._questions("row = ? ORDER BY attempt DESC", row)), None)

    def labels(self) -> dict[int, str]:
        """Return the last label that each row was given."""
        return dict(
            self._run("SELECT row, label FROM questions WHERE label NOT NULL ORDER BY attempt")
        )

    def rows_given_out(self) -> np.ndarray:
        """Return the rows of the questions that anyone may have seen, answered or not."""
        return np.array(
            [row for (row,) in self._run(f"SELECT row FROM questions WHERE {_SEEN}")], int
        )

    def answered(self) -> int:
        return self._run("SELECT count(answered) FROM questions")[0][0]

    def unanswered(self, kind: str) -> tuple[int, int]:
        """Count the questions of a kind that are waiting, and those that someone has."""
        count, out = self._run(
            "SELECT count(*), total(sent OR due > ?) FROM questions "
            "WHERE answered IS NULL AND kind = ?",
            time.time(),
            kind,
        )[0]
        return count - int(out), int(out)

    def add(
        self, kind: str, row: int, example: str, likeliest: Sequence[str], attempt: int = 0
    ) -> None:
        self._run(
            "INSERT OR IGNORE INTO questions (row, example, kind, attempt, likeliest) "
            "VALUES (?, ?, ?, ?, ?)",
            *(row, example, kind, attempt, json.dumps(likeliest)),
        )

    def drop_waiting(self) -> None:
        """Forget the questions that no one has seen, but never a check."""
        self._run(f"DELETE FROM questions WHERE kind != ? AND NOT {_SEEN}", CHECK)

    def drop_checks(self, attempt: int) -> None:
        """Stop asking for an attempt's checks. Those that people have can still be answered."""
        self._run(f"DELETE FROM questions WHERE attempt = ? AND NOT {_SEEN}", attempt)
        self._run("UPDATE questions SET kind = ? WHERE attempt = ?", OPEN, attempt)

    def reopen(self) -> None:
        """Ask about open inputs in place of the teaching questions that were never answered."""
        self._run("UPDATE questions SET kind = ? WHERE answered IS NULL AND kind = ?", OPEN, TEACH)

    def hand_out(self, kind: str, count: int, holder: str | None, seconds: float) -> list[Question]:
        """Lend a page its questions for `seconds`, or with no `holder` send some out for good.

        Those that were sent out before are given again only when no others are left.
        """
        now = time.time()
        with self.transaction():
            free = "answered IS NULL AND kind = ? AND sent = ? AND (due <= ? OR holder = ?)"
            order = "ORDER BY holder IS NOT ? OR holder IS NULL, id LIMIT ?"
            given: list[Question] = []
            for sent in (False, True):
                values = kind, sent, now, holder, holder, count
                given = given or self._questions(f"{free} {order}", *values)
            for question in given:
                self._run(
                    "UPDATE questions SET holder = ?, due = ?, sent = sent OR ? WHERE id = ?",
                    *(holder, now + seconds, holder is None, question.id),
                )
        return given

    def release(self, holder: str) -> None:
        self._run("UPDATE questions SET due = 0 WHERE holder = ? AND answered IS NULL", holder)

    def answer(self, question: Question, label: str | None, stamp: str | None = None) -> None:
        self._run(
            "UPDATE questions SET label = ?, answered = coalesce(answered, ?), stamp = ? "
            "WHERE id = ?",
            *(label, time.time(), stamp or _new_stamp(), question.id),
        )

    def relabel(self, question: Question, label: str) -> None:
        """Spell an answer anew, after its class has changed. It is still the same answer."""
        self._run("UPDATE questions SET label = ? WHERE id = ?", label, question.id)

    def take_back(
        self, question: Question, stamp: str | None = None, holder: str = "", seconds: float = 0
    ) -> None:
        """Ask a question again, as its `kind`, and lend it to any page that is its `holder`."""
        self._run(
            "UPDATE questions SET label = NULL, answered = NULL, sent = 0, kind = ?, stamp = ?, "
            "holder = ?, due = ? WHERE id = ?",
            *(question.kind, stamp or _new_stamp(), holder, time.time() + seconds, question.id),
        )


def is_project(folder: Path) -> bool:
    return (folder / FILE).is_file()


def _new_stamp() -> str:
    return _NO_PAGE + secrets.token_hex(8)
