"""The risks that a user asks for single classes."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from keras_selcurr import names
from keras_selcurr.errors import InputError, check_rate, suggestion
from keras_selcurr.tables.numbers import typed_rate

ClassRisks = dict[str, float]


def parse_risks(assignments: Iterable[str]) -> ClassRisks:
    """From flags of the form CLASS=R. A class's name may have an = of its own."""
    risks: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.rpartition("="))
        if not name:
            raise InputError(
                f"--class-risk takes CLASS=R, got {assignment}. Example: --class-risk fraud=0.005."
            )
        if name in risks:
            raise _twice(name)
        risks[name] = value
    return checked_risks(risks, "--class-risk")


def checked_risks(given: Any, option: str) -> ClassRisks:
    if not isinstance(given, Mapping | None):
        raise InputError(
            f"{option} must map classes to risks, as {{'a': 0.01}}, got {given!r:.60}."
        )
    risks = {}
    for name, typed in (given or {}).items():
        risk = typed_rate(typed) if isinstance(typed, str) else typed
        if not isinstance(risk, numbers.Real):
            raise InputError(f"{option} of {name} must be a number such as 0.01, got {typed!r}.")
        risks[names.spelling(name)] = check_rate(float(risk), f"{option} of {name}") if risk else 0
    return risks


def spelt_as(risks: ClassRisks, classes: Sequence[str]) -> ClassRisks:
    """Under the model's own names, and in its order."""
    found: dict[int, float] = {}
    for name, place in zip(risks, names.find_classes(risks, classes).tolist(), strict=True):
        if place < 0:
            raise InputError(
                f"A class risk names {name}, which is no class. {suggestion(name, classes)}"
            )
        if place in found:
            raise _twice(classes[place])
        found[place] = risks[name]
    if len(found) == len(classes) and not any(found.values()):
        raise InputError("A risk of 0 for every class leaves nothing to automate. Leave some out.")
    return {classes[place]: found[place] for place in sorted(found)}


def _twice(name: str) -> InputError:
    return InputError(f"The class {name} is given two risks. Keep one.")
