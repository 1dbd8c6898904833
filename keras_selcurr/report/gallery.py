"""Previews of the examples that a report may show, kept so that a new report needs no data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_selcurr.arrays import easiest_first
from keras_selcurr.data.examples import Examples
from keras_selcurr.report.views import SHOWN, first_foreign, surest_mistakes
from keras_selcurr.selection.predictions import Predictions


def collect_gallery(
    preview: Callable[[Any], dict[str, str]],
    tested: Examples,
    predictions: Predictions,
    train: Examples | None = None,
    difficulty: np.ndarray | None = None,
) -> dict[str, Any]:
    """The surest mistakes by any selector, foreign examples, and the ends of the difficulty."""
    rows = {
        r for s in predictions.scores.values() for r in surest_mistakes(predictions.ranked_by(s))
    }
    gallery: dict[str, Any] = {
        key: {tested.names[row]: preview(tested.inputs[row]) for row in shown}
        for key, shown in (("mistakes", sorted(rows)), ("foreign", first_foreign(predictions)))
    }
    if train is not None and difficulty is not None:
        order = easiest_first(difficulty)
        for end, ranked in (("easiest", order), ("hardest", order[::-1])):
            gallery[end] = [
                {
                    "name": train.names[row],
                    "label": predictions.classes[train.labels[row]],
                    **preview(train.inputs[row]),
                }
                for row in ranked[:SHOWN]
            ]
    return gallery


def doubtful_labels(
    preview: Callable[[Any], dict[str, str]],
    train: Examples,
    classes: list[str],
    rows: np.ndarray,
    doubt: np.ndarray,
    suggested: np.ndarray,
) -> list[dict[str, str]]:
    """The first of the `rows` by the audit's ranking, as long as another class is likelier."""
    return [
        {
            "name": train.names[rows[place]],
            "label": classes[train.labels[rows[place]]],
            "suggested": classes[suggested[place]],
            **preview(train.inputs[rows[place]]),
        }
        for place in np.argsort(-doubt, kind="stable")[:SHOWN]
        if suggested[place] != train.labels[rows[place]]
    ]
