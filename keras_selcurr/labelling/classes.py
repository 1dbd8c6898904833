"""A project's classes: reading an answer as one, and adding, renaming, merging or removing them."""

from collections.abc import Callable
from typing import Any

from keras_selcurr import names
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.labelling.standing import Standing, Terms
from keras_selcurr.labelling.store import CHECK, OPEN
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, Outcome
from keras_selcurr.tag_sets import as_cell, find_tags

_SKIP = "skip"
_OTHER_ANSWERS = {_SKIP: None, "none": NONE_OF_THESE, NONE_OF_THESE: NONE_OF_THESE}


class ModelLostError(InputError):
    """A change of the classes would set a fixed model aside, and no one has agreed to that."""


def label_of(standing: Standing, terms: Terms, typed: Any, example: Any) -> str | None:
    """Return the class or tags that were typed, in any spelling or by an earlier name.

    None is a skip.
    """
    if typed is None:
        return None
    target, separator = standing.pool.target, standing.pool.settings.data.tag_separator
    name = as_cell(typed) if target.blank_is_answer else names.spelling(typed)
    known = {own: own for own in terms.classes}
    earlier = {old: new for old, _ in terms.changes if (new := terms.became(old))}
    for meanings in (known, earlier, _OTHER_ANSWERS):
        if (place := names.find_classes([name], list(meanings))[0]) >= 0:
            return list(meanings.values())[place]
    if target.blank_is_answer:
        meanings = earlier | known
        tags, unknown = find_tags(name, list(meanings), separator)
        if not unknown:
            return terms.respelt(tags, target, meanings.get)
        raise InputError(
            f"The answer for example {example} has {unknown[0]!r:.100}, which is no tag. "
            f"{suggestion(unknown[0], terms.classes)} Join tags by {separator}, and add a new one "
            "first. No answer was stored."
        )
    raise InputError(
        f"The answer for example {example} must be a class, {_SKIP} or {NONE_OF_THESE}, got "
        f"{name!r:.100}. {suggestion(name, terms.classes)} If it is a new class, add it first. No "
        "answer was stored."
    )


def add_class(standing: Standing, name: str, description: str | None = None) -> str:
    """Add a class unless there is one of that name, and return how it is spelt.

    Any `description` replaces the one that it has.
    """
    with standing.store.transaction():
        terms = standing.terms
        classes, descriptions = terms.classes, terms.descriptions
        if (own := _found(name, [*classes, NONE_OF_THESE])) is None:
            own = _checked_name(standing, name, classes)
            names.check_class_count("the project", len(classes := [*classes, own]))
        if description is not None and own in classes:
            descriptions = descriptions | {own: description.strip()}
        standing.change_terms(classes=classes, descriptions=descriptions)
    return own


def change_class(standing: Standing, name: str, new: str | None, again: bool = False) -> None:
    """Rename a class, merge it into the class `new`, or with None remove it.

    A model that is fixed can take new names. If it has learnt classes that no longer exist, it is
    set aside with any certificate, which needs `again`.
    """
    with standing.store.transaction():
        terms = standing.terms
        if (old := _found(name, terms.classes)) is None:
            gone = _found(name, [earlier for earlier, _ in terms.changes])
            wanted = None if new is None else _found(new, [*terms.classes, NONE_OF_THESE]) or new
            if gone and terms.became(gone) == wanted:
                return  # this very change was made before
            raise InputError(f"There is no class {name!r:.100}. {suggestion(name, terms.classes)}")
        others = [own for own in terms.classes if own != old]
        if new is not None:
            new = _found(new, [*others, NONE_OF_THESE]) or _checked_name(standing, new, others)
        if new == old:
            return
        is_renamed = new not in (*others, NONE_OF_THESE, None)
        if not is_renamed and len(others) < 2:
            raise InputError(f"A classifier needs at least 2 classes, so {old} must stay.")

        def new_name(own: str) -> str | None:
            return new if own == old else own

        for attempt in standing.attempts:
            if attempt.locked:
                standing.locked_answers(attempt)
            if old in attempt.classes:
                _change_model(standing, attempt, old, new, again)
        classes = list(map(new_name, terms.classes)) if is_renamed else others
        described = terms.descriptions.items()
        standing.change_terms(
            classes=classes,
            descriptions={new_name(n): text for n, text in described if is_renamed or n != old},
            changes=[*terms.changes, (old, new)],
        )
        _change_answers(standing, old, new_name)


def _change_answers(standing: Standing, old: str, new_name: Callable[[str], str | None]) -> None:
    """Spell the answers with a class anew, or ask for them again. What they were is stored."""
    store, terms, unfinished = standing.store, standing.terms, standing.unfinished
    own = [(q, q.label) for q in store.answers() if q.label and old in q.label]
    store.put(f"before-change-{len(terms.changes)}", {q.example: label for q, label in own})
    for question, earlier in own:
        if label := terms.respelt(earlier, standing.pool.target, new_name):
            store.relabel(question, label)
            continue
        is_due = unfinished and not unfinished.locked and question.attempt == unfinished.number
        is_spent = question.kind == CHECK and not is_due
        store.take_back(question._replace(kind=OPEN) if is_spent else question)


def _change_model(
    standing: Standing, attempt: Attempt, old: str, new: str | None, again: bool
) -> None:
    """Rename a class of an attempt's model, or where that cannot be done, set the model aside."""
    store, outcome = standing.store, attempt.outcome
    is_calibrated = outcome is not None and outcome.calibrated is not None
    if new not in (*attempt.classes, NONE_OF_THESE, None) and not is_calibrated:
        standing.keep(attempt.updated(classes=[new if n == old else n for n in attempt.classes]))
        return
    if not again and (outcome is None or attempt == standing.best):
        loss = "its certificate and its labels" if outcome else "its checks"
        raise ModelLostError(
            f"The model is fixed, and has learnt the class {old}. This change sets it aside, with "
            f"{loss}. Your answers teach a new one, which needs fresh checks."
        )
    if attempt == standing.published:
        store.put("published", None)
    if outcome is None and not attempt.locked:
        store.drop_checks(attempt.number)
        # Checks are asked in the order of their draw, so the inputs after the last are fresh.
        drawn = standing.pool.order[attempt.start : attempt.end].tolist()
        seen = set(store.rows_given_out().tolist())
        end = max((place + 1 for place, row in enumerate(drawn) if row in seen), default=0)
        attempt = attempt.updated(end=attempt.start + end, answers=store.answered())
    outcome = Outcome(reason="The classes have changed.")
    standing.keep(attempt.updated(classes=[], passed=None, outcome=outcome))


def _found(name: str, classes: list[str]) -> str | None:
    place = names.find_classes([names.spelling(name)], classes)[0]
    return classes[place] if place >= 0 else None


def _checked_name(standing: Standing, name: str, others: list[str]) -> str:
    names.check_class_names("the project", [name])
    pool = standing.pool
    pool.target.check_classes("the project", [*others, names.spelling(name)], len(pool))
    return names.spelling(name)
