"""Read what a review and each mistake cost, as users give them."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from keras_selcurr import names
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.records import Costs

# Among mistake costs, the key of every mistake that has no other.
ANY = "*"
# Within this range, float32 still holds the ratio of a cost to the smallest chance of a mistake.
_MIN_COST = 1e-12
_MAX_COST = 1e12


def pair_named(key: str, classes: Sequence[str]) -> tuple[int, int]:
    """Return the places of the classes in TRUTH:ANSWER. A name may have a colon of its own."""
    cuts = [(key[:at], key[at + 1 :]) for at, mark in enumerate(key) if mark == ":"]
    found = [places for cut in cuts if (places := names.find_classes(cut, classes)).min() >= 0]
    if len(found) != 1:
        raise InputError(
            f"A mistake's cost names {key}, which must be TRUTH:ANSWER, the true class and then "
            f"the wrong answer. The classes are {listed(classes, 20)}."
        )
    truth, answer = found[0].tolist()
    if truth == answer:
        raise InputError(f"{key} is a right answer, which costs nothing. Name two classes.")
    return truth, answer


def costs_among(costs: Costs, classes: Sequence[str]) -> Costs:
    """Put the named mistakes under the model's own class names."""
    pairs: dict[str, float] = {}
    for key, cost in costs.pairs.items():
        name = ":".join(classes[place] for place in pair_named(key, classes))
        if name in pairs:
            raise InputError(f"The mistake {name} is given two costs. Keep one.")
        pairs[name] = cost
    return costs.updated(pairs=pairs)


def checked_mistakes(given: Any, option: str) -> dict[str, float]:
    """Read one cost for all mistakes, or a mapping from (truth, answer) or "truth:answer"."""
    if not isinstance(given, Mapping):
        return {} if given is None else {ANY: checked_cost(given, option)}
    mistakes = {}
    for key, typed in given.items():
        name = ":".join(map(names.spelling, key if isinstance(key, tuple) else [key]))
        mistakes[name] = checked_cost(typed, option if name == ANY else f"{option} of {name}")
    return mistakes


def checked_cost(typed: Any, option: str) -> float:
    cost: Any = names.typed_rate(typed) if isinstance(typed, str) and "%" not in typed else typed
    if not (
        isinstance(cost, numbers.Real) and (cost == 0 or _MIN_COST <= float(cost) <= _MAX_COST)
    ):
        rule = f"must be a number from 0 to {_MAX_COST:g}, such as 2.5"
        raise InputError(f"{option} {rule}, got {typed!r:.40}.".lstrip())
    return float(cost)


def parse_costs(review: Any, mistakes: Any, options: tuple[str, str]) -> Costs | None:
    """Make Costs of a user's values. Errors name the `options` for a review and for mistakes."""
    pairs = checked_mistakes(mistakes, options[1])
    if review is None:
        if pairs:
            raise InputError(
                f"{options[1]} is weighed against what a review costs, so it needs {options[0]}."
            )
        return None
    return Costs(review=checked_cost(review, options[0]), mistake=pairs.pop(ANY, 1), pairs=pairs)
