"""An input that comes so often, and is so often wrong, that it decides what can be certified."""

from typing import Any

import numpy as np

from keras_selcurr.selection.predictions import Predictions

# It is named if it has at least so many of the held-out mistakes, and this share of them.
_LEAST_MISTAKES, _LEAST_SHARE = 8, 0.1


def repeated_input(held_out: Predictions) -> dict[str, Any] | None:
    """The name of the input whose copies hold the most mistakes, and their counts."""
    if not {"copies", "drawn", "examples"} <= held_out.rows.keys():
        return None
    p = held_out.take(held_out.rows["drawn"])
    _, firsts, sets = np.unique(p.rows["copies"], return_index=True, return_inverse=True)
    mistakes = np.bincount(sets, p.wrong)
    if mistakes.max(initial=0) < max(_LEAST_MISTAKES, _LEAST_SHARE * mistakes.sum()):
        return None
    worst = mistakes.argmax()
    return {
        "example": str(p.rows["examples"][firsts[worst]]),
        "copies": int(np.sum(sets == worst)),
        "wrong": int(mistakes[worst]),
        "examples": len(p),
    }


def describe_repeated(found: dict[str, Any]) -> str:
    return (
        f"One input, example {found['example']}, stands {found['copies']:,} times among "
        f"{found['examples']:,} held-out examples, and the model is wrong on {found['wrong']:,} of "
        "those. If it has no one right label, send it to a person and leave it out of the data."
    )
