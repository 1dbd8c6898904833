"""Previews of the examples that a report may show, kept so that a new report needs no data."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from keras_selcurr.data.examples import Examples
from keras_selcurr.stats.pacing import easiest_first
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.workflows.views import SHOWN, surest_mistakes

_SIDE, _CHARACTERS = 96, 240


def collect_gallery(
    tested: Examples,
    predictions: Predictions,
    train: Examples | None = None,
    difficulty: np.ndarray | None = None,
) -> dict[str, Any]:
    """The surest mistakes by any selector, under their names, and the ends of the difficulty."""
    rows = {
        r for s in predictions.scores.values() for r in surest_mistakes(predictions.ranked_by(s))
    }
    gallery: dict[str, Any] = {
        "mistakes": {tested.names[row]: _preview(tested.inputs[row]) for row in sorted(rows)}
    }
    if train is not None and difficulty is not None:
        order = easiest_first(difficulty)
        for end, ranked in (("easiest", order), ("hardest", order[::-1])):
            gallery[end] = [
                {
                    "name": train.names[row],
                    "label": predictions.classes[train.labels[row]],
                    **_preview(train.inputs[row]),
                }
                for row in ranked[:SHOWN]
            ]
    return gallery


def _preview(example: np.ndarray | str) -> dict[str, str]:
    if isinstance(example, str):
        return {"text": example[:_CHARACTERS] + ("…" if len(example) > _CHARACTERS else "")}
    picture = Image.fromarray(example[..., 0] if example.shape[2] == 1 else example)
    picture.thumbnail((_SIDE, _SIDE))
    encoded = io.BytesIO()
    picture.save(encoded, "PNG")
    return {"png": base64.b64encode(encoded.getvalue()).decode()}
