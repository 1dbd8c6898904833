"""The figures and previews behind a report."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_selcurr.arrays import easiest_first
from keras_selcurr.data.examples import Examples
from keras_selcurr.report.commands import Commands, run_commands
from keras_selcurr.runs.folder import History, RunFolder
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection import metrics as stats
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.records import Metrics, Period

SHOWN = 20
FOREIGN_SHOWN = 8
_PLOTTED = 1000
COVERAGES = np.linspace(0.05, 1, 191)


@dataclass(frozen=True)
class SelectorLine:
    name: str
    coverage: np.ndarray
    risk: np.ndarray
    aurc: float
    risk_at_chosen_coverage: float


@dataclass(frozen=True)
class View:
    """All that the report of a run or a predictions file shows. The page itself only draws."""

    title: str
    about: RunRecord
    figures: Metrics | None = None
    worst_class: str | None = None
    selectors: list[SelectorLine] = field(default_factory=list)
    reliability: tuple[np.ndarray, ...] = ()
    galleries: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    # Of numbers, some examples' truths and answers, and which of those are accepted.
    numbers: tuple[np.ndarray, ...] = ()
    history: History = field(default_factory=list)
    importances: list[dict[str, Any]] = field(default_factory=list)
    commands: Commands = field(default_factory=Commands)

    @property
    def periods(self) -> dict[str, list[Period]]:
        """The periods of the examples that set the threshold, and then of those that measure it."""
        about, figures = self.about, self.figures
        if not figures or figures.coverage is None or not figures.over_time:
            return {}
        if figures != about.test:
            return {"these examples": figures.over_time}
        before = about.validation.over_time if about.validation else []
        return ({"validation": before} if before else {}) | {"test": figures.over_time}

    @property
    def is_ranked(self) -> bool:
        """Whether the error changes with the coverage, so that a plot of it says something."""
        return any(np.ptp(line.risk) for line in self.selectors)


def surest_mistakes(predictions: Predictions) -> list[int]:
    p = predictions
    scores = p.decision.mistake_scores(p.logits, p.confidence, p.labels)
    wrong = np.flatnonzero(~np.isnan(scores))
    return wrong[np.argsort(-scores[wrong], kind="stable")[:SHOWN]].tolist()


def first_foreign(predictions: Predictions) -> list[int]:
    return np.flatnonzero(predictions.foreign)[:FOREIGN_SHOWN].tolist()


def previews_in(gallery: dict[str, Any]) -> dict[str, Any]:
    """Return the gallery's previews of test examples, by name."""
    return {**gallery.get("mistakes", {}), **gallery.get("foreign", {})}


def predictions_view(
    title: str,
    about: RunRecord,
    predictions: Predictions | None,
    figures: Metrics | None,
    previews: dict[str, Any] | None = None,
) -> View:
    """Work out what a report shows of some predictions."""
    if predictions is None or figures is None:
        return View(title, about)
    p, accepted = predictions, about.rule.accepts(predictions)
    is_selected = about.selector in p.scores and not p.decision.has_own_score
    scores = p.scores if is_selected else {about.selector: p.confidence}
    curves = {name: Curve.of(score, p.wrong) for name, score in scores.items()}
    at, answers, chance = np.array([figures.coverage or 1]), p.predicted, p.chance
    if about.threshold is not None:
        answers = about.rule.outputs(p)[p.target.output]
        accepted &= stats.mistakes(p, about.rule) > 0

    names = p.target.answer_names(p.classes)

    def shown(rows: list[int], answered: bool) -> list[dict[str, str]]:
        return [
            {"name": name, **previews[name]}
            | p.target.caption(names, p.labels[row], answers[row] if answered else None)
            for row in rows
            if previews and p.names is not None and (name := str(p.names[row])) in previews
        ]

    mistakes = [row for row in surest_mistakes(p) if accepted[row] or about.threshold is None]
    lines = [
        SelectorLine(name, COVERAGES, curve.risk_at(COVERAGES), curve.aurc, curve.risk_at(at)[0])
        for name, curve in curves.items()
    ]
    if (own := p.decision.risk_curve(p.logits, p.confidence, p.labels, COVERAGES)) is not None:
        shares, risks = own
        lines = [SelectorLine(about.selector, shares, risks, float(risks.mean()), float(risks[-1]))]
    return View(
        title,
        about,
        figures,
        stats.worst_class(figures),
        sorted(lines, key=lambda line: line.aurc),
        () if chance is None else stats.reliability(chance, p.wrong),
        {"mistakes": shown(mistakes, True), "foreign": shown(first_foreign(p), False)},
        _numbers(p, about) if figures.mse is not None else (),
    )


def _numbers(p: Predictions, about: RunRecord) -> tuple[np.ndarray, ...]:
    rows = np.random.default_rng(0).permutation(len(p))[:_PLOTTED]
    return p.labels[rows], p.predicted[rows], about.rule.accepts(p)[rows]


def run_view(
    run: RunFolder,
    about: RunRecord,
    predictions: Predictions | None,
    figures: Metrics | None,
    previews: dict[str, Any] | None = None,
    source: str | None = None,
) -> View:
    """Work out a run's report. Examples that are not its test's bring `previews` and a `source`."""
    gallery = run.gallery()
    previews = previews_in(gallery) if previews is None else previews
    view = predictions_view(run.home.resolve().name, about, predictions, figures, previews)
    galleries = {
        end: gallery.get(end, []) for end in ("easiest", "hardest", "doubtful")
    } | view.galleries
    return dataclasses.replace(
        view,
        galleries=galleries,
        history=run.history(),
        importances=gallery.get("columns", []),
        commands=run_commands(run, about, source),
    )


def collect_gallery(
    preview: Callable[[Examples, int], dict[str, Any]],
    tested: Examples,
    predictions: Predictions,
    train: Examples | None = None,
    difficulty: np.ndarray | None = None,
) -> dict[str, Any]:
    """Collect previews of the examples that a report may show, so that it needs no data.

    They are the surest mistakes by any selector, foreign examples, and the easiest and hardest.
    """
    rows = {
        r for s in predictions.scores.values() for r in surest_mistakes(predictions.ranked_by(s))
    }
    if predictions.decision.has_own_score:
        rows.update(surest_mistakes(predictions.under(predictions.decision)))
    gallery: dict[str, Any] = {
        key: {tested.names[row]: preview(tested, row) for row in shown}
        for key, shown in (("mistakes", sorted(rows)), ("foreign", first_foreign(predictions)))
    }
    if train is not None and difficulty is not None:
        order = easiest_first(difficulty)
        for end, ranked in (("easiest", order), ("hardest", order[::-1])):
            gallery[end] = [
                {
                    "name": train.names[row],
                    "label": predictions.target.caption(predictions.classes, train.labels[row])[
                        "label"
                    ],
                    **preview(train, row),
                }
                for row in ranked[:SHOWN]
            ]
    return gallery


def doubtful_labels(
    preview: Callable[[Examples, int], dict[str, Any]],
    train: Examples,
    classes: list[str],
    rows: np.ndarray,
    doubt: np.ndarray,
    suggested: np.ndarray,
) -> list[dict[str, str]]:
    """Preview the most doubtful of the `rows`, where another class is likelier."""
    return [
        {
            "name": train.names[rows[place]],
            "label": classes[train.labels[rows[place]]],
            "suggested": classes[suggested[place]],
            **preview(train, rows[place]),
        }
        for place in np.argsort(-doubt, kind="stable")[:SHOWN]
        if suggested[place] != train.labels[rows[place]]
    ]
