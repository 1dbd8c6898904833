"""Finished runs as they would be under another selector or coverage, from their stored scores."""

import dataclasses
from collections.abc import Iterator, Sequence

from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.experiments.arms import Trial
from keras_selcurr.pipeline.calibrate import selector_for
from keras_selcurr.progress import warn
from keras_selcurr.runs import held_out
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import AUTO


def restated(
    trials: list[Trial], split: str, selectors: Sequence[str], coverages: Sequence[float]
) -> list[Trial]:
    """With no selectors or no coverages, a trial keeps its own. It is cut as `calibrate` would."""
    if split == "test" and not selectors and not coverages:
        return trials
    found = [view for trial in trials for view in _views(trial, split, selectors, coverages)]
    if trials and not found:
        raise InputError(f"None of the runs has results by {' or '.join(selectors)}.")
    return found


def _views(
    trial: Trial, split: str, selectors: Sequence[str], coverages: Sequence[float]
) -> Iterator[Trial]:
    validation, latest = held_out.validation(trial.run), held_out.latest(trial.run)
    assert validation is not None and latest is not None  # a run with test results has both
    shown = dataclasses.replace(trial, split=split).predictions()
    own = trial.metrics
    goals: list[Goal | None] = [Goal(coverage) for coverage in coverages]
    for wanted in selectors or [own["selector"]]:
        if wanted not in (AUTO, *validation.scores):
            continue
        selector = selector_for(wanted, validation, trial.run.out_of_fold())
        settings = trial.settings | ({"selector": wanted} if selectors else {})
        for goal in goals or [Rule.restore(own).goal]:
            metrics = dict(own)
            if goal and (coverages or selector != own["selector"]):
                try:
                    rule = fit_rule(latest.by(selector), goal)
                except NotCertifiedError:
                    warn(f"{trial.run.path} certifies nothing by {selector}, and is left out.")
                    continue
                metrics |= {"selector": selector, **dataclasses.asdict(rule)}
            metrics[split] = evaluate(shown.by(selector), Rule.restore(metrics))
            yield dataclasses.replace(trial, settings=settings, metrics=metrics, split=split)
