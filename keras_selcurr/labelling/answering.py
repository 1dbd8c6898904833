"""Store people's answers, so that none is lost and none replaces another unawares."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from keras_selcurr.errors import InputError, listed
from keras_selcurr.labelling.classes import label_of
from keras_selcurr.labelling.standing import Standing
from keras_selcurr.labelling.store import CHECK, OPEN, Question
from keras_selcurr.runs.projects import Attempt


class ChangedMeanwhileError(InputError):
    """An answer was meant for a question as it no longer stands."""


def store_answers(
    standing: Standing, answers: Mapping[Any, Any], are_corrections: bool = True
) -> int:
    """Store answers, all or none, and return how many are new or changed. None skips.

    Unless they `are_corrections`, they are for open questions, and replace no page's answer.
    """
    changed, late = 0, []
    with _storing(standing):
        terms, attempts = standing.terms, standing.attempts
        for example, typed in answers.items():
            question = _question(standing, example)
            label = label_of(standing, terms, typed, example)
            if question.answered is None or label != question.label:
                _check_unlocked(question, attempts)
                late += [example] if question.is_from_page and not are_corrections else []
                standing.store.answer(question, label)
                changed += 1
        if late:
            raise ChangedMeanwhileError(
                f"The examples {listed(late, 20)} have got other answers on the page. To keep "
                "those, empty their cells. To replace them, give a table with only the columns "
                "example and truth. No answer was stored."
            )
    return changed


@contextlib.contextmanager
def replacing(
    standing: Standing, number: int, replaces: str, stamp: str
) -> Iterator[Question | None]:
    """Yield a question to change, if it still has the stamp that a page `replaces`.

    It is None if the change, which the new `stamp` names, has been made before.
    """
    with _storing(standing):
        if (question := standing.store.question(number)) is None:
            raise ChangedMeanwhileError("That question is no longer asked.")
        if question.stamp not in (replaces, stamp):
            now = f"as {question.label or 'skipped'}" if question.answered else "and reopened"
            raise ChangedMeanwhileError(
                f"Someone else has answered example {question.example} meanwhile, {now}. That "
                "stays, and yours was not stored."
            )
        if question.stamp != stamp:
            _check_unlocked(question, standing.attempts)
        yield None if question.stamp == stamp else question


@contextlib.contextmanager
def _storing(standing: Standing) -> Iterator[None]:
    try:
        with standing.store.transaction():
            yield
    except OSError as error:
        raise OSError(f"{error}. No answer was stored") from error


def not_stored(standing: Standing, answers: Mapping[str, str]) -> list[str]:
    """Return the examples whose answers here are new, or differ from the stored ones."""
    terms = standing.terms

    def is_stored(example: str, typed: str) -> bool:
        if (question := asked(standing, example)) and question.answered:
            with contextlib.suppress(InputError):  # it is no class
                return label_of(standing, terms, typed, example) == question.label
        return False

    return [example for example, typed in answers.items() if not is_stored(example, typed)]


def asked(standing: Standing, example: str) -> Question | None:
    """Return the last question about an example, if there has been one."""
    row = standing.pool.row_of(example)
    return None if row is None else standing.store.latest(row)


def _question(standing: Standing, example: Any) -> Question:
    """Find the question about an example. After the certificate, any input may be answered."""
    if (row := standing.pool.row_of(example)) is None:
        raise InputError(
            f"The pool has no example {str(example)[:200]}. Keep that column as it is."
        )
    if not standing.store.latest(row) and standing.phase == "certified":
        standing.store.add(OPEN, row, str(standing.pool.names[row]), [])
    if (question := standing.store.latest(row)) is None:
        raise InputError(
            f"Example {example} has not been asked about. Are these the questions of "
            f"{standing.pool.folder}?"
        )
    return question


def _check_unlocked(question: Question, attempts: Sequence[Attempt]) -> None:
    if question.kind == CHECK and attempts[question.attempt - 1].locked:
        raise InputError(
            f"Example {question.example} is a check whose result has been shown, so it is locked "
            f"as {question.label or 'skipped'}. No answer was stored."
        )
