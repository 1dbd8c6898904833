"""Whether a new run should replace an old one, by their answers to recent labelled examples."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources import declared_or_all, list_with_new_classes
from keras_selcurr.errors import InputError
from keras_selcurr.models.network import load_selective
from keras_selcurr.report.decision import broken
from keras_selcurr.research.differences import differences, influences
from keras_selcurr.runs.config.load import source_name
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.rates import interval
from keras_selcurr.selection.roles import one_of_each_group
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.checks import check_sample
from keras_selcurr.workflows.thresholds import predicted

BETTER = "better"
WORSE = "worse"
UNCLEAR = "unclear"
# What decides where no measure does: that only one of the two keeps its promise.
PROMISE = "promise"
_LOWER_IS_BETTER = ("selective_risk", "aurc")


@dataclass(frozen=True)
class _Side:
    """One run's `terms` for each measure, and the reasons why its promise is `broken`, if it is."""

    run: RunFolder
    goal: Goal
    terms: dict[str, tuple[float, np.ndarray]]
    broken: list[str]

    def as_json(self) -> dict[str, Any]:
        values = {name: float(value) for name, (value, _) in self.terms.items()}
        own = {"run": str(self.run.path), "max_risk": self.goal.max_risk, "broken": self.broken}
        return own | {"selective_risk": None} | values


def compare_on(old: Path, new: Path, source: str) -> dict[str, Any]:
    """Return the `verdict` on the new run, with what decided it and the figures of both."""
    runs = [RunFolder.finished(path) for path in (old, new)]
    if len({run.record().decision.target for run in runs}) > 1:
        raise InputError(
            f"{old} and {new} give different kinds of answer, so they cannot be paired."
        )
    read = [_read(run, source) for run in runs]
    shared = set.intersection(*map(_unseen_names, runs, read))
    if not shared:
        raise InputError(
            f"One of the runs trained on each of the {len(read[0]):,} examples of {source}, or on "
            "its group. Give examples that came later."
        )
    kept = [own.take(np.array([name in shared for name in own.names])) for own in read]
    groups = min((own.groups for own in kept), key=lambda own: len(np.unique(own)))
    groups = np.unique(groups, return_inverse=True)[1]
    before, after = (_side(run, own, groups) for run, own in zip(runs, kept, strict=True))
    changes = differences(after.terms, before.terms, groups)
    verdict, decided_by = _verdict(before, after, changes)
    return {
        "verdict": verdict,
        "decided_by": decided_by,
        "examples": len(groups),
        "left_out": len(read[0]) - len(groups),
        "set_threshold": max(map(_count_certifying, runs, kept)),
        "old": before.as_json(),
        "new": after.as_json(),
        "differences": changes,
    }


def _read(run: RunFolder, source: str) -> Examples:
    facts, segments = run.facts(), {"segment": run.record().segment_column}
    settings = run.config().data.with_columns(segments)
    listing = list_with_new_classes(source_name(source), settings, facts)
    examples = declared_or_all(reader_of(facts).read(listing, settings.skip_broken), "test")
    check_sample(examples, source, "judge between two models")
    return examples


def _unseen_names(run: RunFolder, examples: Examples) -> set[str]:
    return set(examples.names[~run.trained().give_away(examples.all_hashes, examples.groups)])


def _count_certifying(run: RunFolder, examples: Examples) -> int:
    held_out = run.held_out()
    return int(np.isin(examples.hashes, held_out.hashes.content).sum()) if held_out else 0


def _side(run: RunFolder, examples: Examples, groups: np.ndarray) -> _Side:
    """Measure a run at its certified threshold. An example of a class that it lacks is an error."""
    model = load_selective(run)
    target, rule, count = model.target, model.rule, len(model.predictor.classes)
    width = len(target.sizes(examples.labels, count))
    is_new = target.indicators(examples.labels, width)[:, count:].any(axis=1)
    places = np.minimum(np.arange(width), count - 1)  # any class can stand in for a new one
    labels = target.renumbered(examples.labels, places, count)
    p = model.ranked(predicted(model, replace(examples, labels=labels)))
    outputs = rule.outputs(p)
    accept, bad = outputs["accept"], model.decision.errors(outputs[target.output], labels, is_new)
    reasons = []
    if promise := rule.certificate:
        judged = one_of_each_group(groups)
        figures, spans = evaluate(p.take(judged), rule), None
        if is_new.any():
            parts = model.decision.parts(outputs[target.output], labels, is_new)
            counted = (part.bad[judged & accept & part.counted] for part in parts)
            spans = [interval(own.sum(), len(own)) for own in counted]
        reasons = broken(promise, model.decision, figures, spans)
    terms = influences(p.confidence, p.wrong | is_new, accept, bad)
    return _Side(run, rule.goal or run.config().goal, terms, reasons)


def _verdict(old: _Side, new: _Side, changes: dict[str, Any]) -> tuple[str, str | None]:
    """Go by the promises, and then by the first measure that differs beyond chance."""
    if bool(old.broken) != bool(new.broken) and new.terms["coverage"][0]:
        return WORSE if new.broken else BETTER, PROMISE
    measures = ["aurc"]
    if old.goal.max_risk and old.goal.max_risk == new.goal.max_risk:
        # More coverage is no gain where it is bought with more errors than were promised.
        risk = new.terms.get("selective_risk", (0,))[0]
        is_over = old.broken or risk > old.goal.max_risk
        measures = [*(["selective_risk"] if is_over else []), "coverage", "aurc"]
    elif old.goal.coverage and old.goal.coverage == new.goal.coverage:
        measures = ["selective_risk", "aurc"]
    for name in filter(changes.get, measures):
        low, high = changes[name]["interval"]
        if not low <= 0 <= high:
            return BETTER if (high < 0) == (name in _LOWER_IS_BETTER) else WORSE, name
    return UNCLEAR, None
