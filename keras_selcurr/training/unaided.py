"""The same blend without the guesses, which is never shipped, but shows what they add."""

from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.data.columns.words import GAP_CODE
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.selection_head import signals
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.runs.config.objectives import SolvedSettings
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import HeadOutputs, Predictor
from keras_selcurr.selection.selectors import AUTO


def unaided_outputs(
    problem: Problem, layout: Layout, settings: SolvedSettings, held_out: Arrays
) -> Arrays:
    """Fit that blend, and return `NAME_logits` and `NAME_confidence` for each split's features."""
    features, own = _without_guesses(problem.features, layout)
    blend = fit_blend(replace(problem, features=features), own, settings)
    classes = [""] * problem.classes
    out_of_fold = blend.predictions(classes, np.arange(len(problem)), len(problem))
    model = SelectiveModel(Predictor(blend, classes), decision=Decision(problem.target))
    model = model.tuned(HeadOutputs(out_of_fold.logits), out_of_fold.labels, scale=False)
    name, found = out_of_fold.by(AUTO).selector, Arrays()
    for split, rows in held_out.items():
        logits, of_views = blend.blended(_without_guesses(rows, layout)[0])
        if name == "head" and blend.selection_head:
            scores = blend.selection_head(signals(problem.target, logits, of_views, np), np)[:, 0]
        else:
            scores = model.selectors[name].score(HeadOutputs(logits))
        found |= {f"{split}_logits": logits, f"{split}_confidence": scores}
    return found


def _without_guesses(features: np.ndarray, layout: Layout) -> tuple[np.ndarray, Layout]:
    """Empty the guesses' cells or, if there are no others, leave all cells out."""
    assert layout.guess and layout.space
    if not layout.has_columns:
        kept = np.column_stack([features[:, layout.body], features[:, layout.tokens]])
        return kept, Layout(layout.body_width, token_count=layout.token_count)
    features = features.copy()
    cells = features[:, layout.cells]
    cells[:, layout.guess.guess] = GAP_CODE
    if layout.guess.confidence is not None:
        cells[:, layout.guess.confidence] = np.nan
    features[:, layout.smooth] = layout.space.smooth(cells)
    return features, replace(layout, guess=None)
