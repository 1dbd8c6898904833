"""The figures behind a report, which itself only draws."""

import dataclasses
from typing import Any

import numpy as np

from keras_selcurr.report.view import SelectorLine, View
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection import metrics as stats
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Rule

SHOWN, FOREIGN_SHOWN = 20, 8
COVERAGES = np.linspace(0.05, 1, 191)


def surest_mistakes(predictions: Predictions) -> list[int]:
    wrong = np.flatnonzero(predictions.wrong)
    return wrong[np.argsort(-predictions.confidence[wrong], kind="stable")[:SHOWN]].tolist()


def first_foreign(predictions: Predictions) -> list[int]:
    return np.flatnonzero(predictions.foreign)[:FOREIGN_SHOWN].tolist()


def previews_in(gallery: dict[str, Any]) -> dict[str, Any]:
    """Of test examples, by name."""
    return {**gallery.get("mistakes", {}), **gallery.get("foreign", {})}


def predictions_view(
    title: str,
    about: dict[str, Any],
    predictions: Predictions | None,
    figures: dict[str, Any] | None,
    previews: dict[str, Any] | None = None,
) -> View:
    """`about` has a selector, and the keys of a Rule."""
    if predictions is None or figures is None:
        return View(title, about)
    p, accepted = predictions, Rule.restore(about).accepts(predictions)
    scores = p.scores if about["selector"] in p.scores else {about["selector"]: p.confidence}
    curves = {name: Curve.of(score, p.wrong) for name, score in scores.items()}
    at = np.array([figures["coverage"] or 1])

    def shown(rows: list[int], answered: bool) -> list[dict[str, str]]:
        return [
            {"name": name, "label": p.classes[p.labels[row]], **previews[name]}
            | ({"answer": p.classes[p.predicted[row]]} if answered else {})
            for row in rows
            if previews and (name := str(p.rows["examples"][row])) in previews
        ]

    mistakes = [row for row in surest_mistakes(p) if accepted[row] or about["threshold"] is None]
    lines = [
        SelectorLine(name, COVERAGES, curve.risk_at(COVERAGES), curve.aurc, curve.risk_at(at)[0])
        for name, curve in curves.items()
    ]
    return View(
        title,
        about,
        figures,
        stats.worst_class(figures),
        sorted(lines, key=lambda line: line.aurc),
        stats.reliability(p.probabilities.max(axis=1), p.wrong),
        {"mistakes": shown(mistakes, True), "foreign": shown(first_foreign(p), False)},
    )


def run_view(
    run: RunFolder,
    about: dict[str, Any],
    predictions: Predictions | None,
    figures: dict[str, Any] | None,
    previews: dict[str, Any] | None = None,
) -> View:
    gallery = run.gallery()
    previews = previews_in(gallery) if previews is None else previews
    view = predictions_view(run.home.resolve().name, about, predictions, figures, previews)
    galleries = {
        end: gallery.get(end, []) for end in ("easiest", "hardest", "doubtful")
    } | view.galleries
    return dataclasses.replace(view, galleries=galleries, history=run.history())
