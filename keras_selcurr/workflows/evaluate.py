"""Metrics and a report for a run's test split, a model on new data, or a predictions file."""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.data.outputs import Output
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.score_files import read_predictions
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.quick import quick_runtime
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.models.network import load_selective
from keras_selcurr.progress import say, warn
from keras_selcurr.report.commands import Commands, calibrate_command
from keras_selcurr.report.decision import broken
from keras_selcurr.report.views import (
    View,
    collect_gallery,
    predictions_view,
    previews_in,
    run_view,
)
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.metrics import coverage_drifted, evaluate, interval
from keras_selcurr.selection.predictions import GIVEN, Predictions
from keras_selcurr.selection.rates import rates_by
from keras_selcurr.selection.records import ForeignRates, Metrics, Rates
from keras_selcurr.selection.risk_options import risk_options, with_coverage
from keras_selcurr.selection.roles import one_of_each_group
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.targets import Numbers, Paths
from keras_selcurr.workflows.checks import warn_of_picked
from keras_selcurr.workflows.new_data import name_of, picked_to_train, read_labelled
from keras_selcurr.workflows.thresholds import of_examples, predicted, rule_for


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on some examples, and the `reasons` why they break its promise, if any."""

    about: RunRecord
    figures: Metrics
    reasons: list[str]

    @classmethod
    def of(cls, about: RunRecord, predictions: Predictions) -> Self:
        about = about.updated(targets=with_coverage(about.targets, predictions))
        figures = judged = evaluate(predictions, about.rule)
        if about.certificate and (groups := predictions.hashes.groups).any():
            judged = evaluate(predictions.take(one_of_each_group(groups)), about.rule)
        return cls(
            about,
            figures,
            broken(about.certificate, about.decision, judged) if about.certificate else [],
        )

    def as_json(self) -> dict[str, Any]:
        about = self.about.as_json()
        own = {key: about[key] for key in ("selector", "threshold", "targets")}
        return self.figures.as_json() | own | {"alarm": bool(self.reasons), "reasons": self.reasons}


def evaluate_file(
    path: Path, coverage: float | None, report: Path | None, overwrite: bool = False
) -> Evaluation:
    page = _page(report, overwrite)
    coverage = Config().coverage if coverage is None else check_rate(coverage, "--coverage", True)
    predictions, goal = read_predictions(path), Goal(coverage)
    rule = rule_for(predictions, goal)
    about = RunRecord(
        classes=predictions.classes,
        selector=GIVEN,
        calibration=None,
        targets=risk_options(predictions, goal, rule),
        **rule.stored(),
        **predictions.target.stored(),
    )
    result = Evaluation.of(about, predictions)
    if page:
        view = predictions_view(path.name, result.about, predictions, result.figures)
        calibrate = calibrate_command(result.about, "--predictions", path.resolve())
        needs_run = isinstance(predictions.target, Numbers | Paths)
        _write_report(page, view if needs_run else replace(view, commands=Commands(calibrate)))
    return result


def evaluate_model(
    place: Location,
    source: Any,
    coverage: float | None,
    report: Path | None,
    body: str | None = None,
    foreign: Sequence[Any] | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Measure a model on `source`, or a run on its test split. `foreign` has inputs of no class."""
    run, load = place.run, functools.cache(place.load)
    if run and report and report.resolve() == run.report_file.resolve():
        raise InputError(f"evaluate never changes a run, so --report cannot be {report}.")
    page = _page(report, overwrite)
    expected: Rates | None
    if run:
        about, expected = (record := run.record()), record.held_out
        if coverage is not None:
            rule, expected = _at_coverage(run, check_rate(coverage, "--coverage", True))
            about = about.with_rule(rule)
    else:
        about, expected = _of_export(place, source, coverage)
    if run and source is None:
        predictions, previews = _own_test(run), None
    else:
        facts = place.facts() or load().reader.facts
        examples = _unseen(place, facts, source)
        predictions = _predicted(place, load, examples, body, every_selector=bool(page))
        previews = previews_in(collect_gallery(reader_of(facts).shown, examples, predictions))
    predictions = predictions.by(about.selector)
    result = Evaluation.of(about, predictions)
    if foreign is not None:
        rates = _foreign(load(), about, foreign)
        result = replace(result, figures=result.figures.updated(foreign=rates))
    is_drifted = source is not None and expected and coverage_drifted(expected, result.figures)
    if expected and is_drifted and not result.reasons:
        warn(
            f"The model accepts {result.figures.coverage:.1%} of this data, where calibration "
            f"predicts {expected.coverage:.1%}. The data seems to differ, so the threshold and "
            "any certificate may not hold for it. Calibrate on data like this."
        )
    if page:
        shown = result.about, predictions, result.figures, previews
        if run:
            view = run_view(run, *shown, None if source is None else name_of(source))
        else:
            view = predictions_view(place.folder.resolve().name, *shown)
        _write_report(page, view)
    return result


def _of_export(
    place: Location, source: Any, coverage: float | None
) -> tuple[RunRecord, Rates | None]:
    """Return an export's record, and the rates that it had on the examples that calibrated it."""
    if source is None or coverage is not None:
        raise InputError(
            f"{place.folder} is an export, which has one threshold and no examples. Give --data "
            "SOURCE and no --coverage, or evaluate the run."
        )
    about = RunRecord(**place.record().as_json(), calibration=None)
    if (own := about.expected) is None:
        return about, None
    accepts = np.arange(own.examples) < own.accepted
    return about, rates_by(np.zeros(own.examples, int), 1, np.zeros_like(accepts), accepts)[0]


def _foreign(model: Runtime, about: RunRecord, inputs: Sequence[Any]) -> ForeignRates:
    answers = model.answer(inputs)
    accepted = int(about.passes(answers.confidence, answers.label).sum())
    return ForeignRates(
        examples=len(inputs),
        accepted=accepted,
        coverage=accepted / len(inputs),
        coverage_interval=interval(accepted, len(inputs)),
        foreign_share=float(answers.foreign.mean()) if about.gate else None,
    )


def _at_coverage(run: RunFolder, coverage: float) -> tuple[Rule, Metrics]:
    """Return the rule for another coverage, and its metrics on the examples that set it."""
    if (held_out := run.held_out()) is None:
        raise InputError(
            f"--coverage takes its threshold from validation, and {run.path} was imported without "
            "data. Run calibrate with --data first, and leave --coverage out here."
        )
    rule = rule_for(held_out, Goal(coverage))
    return rule, evaluate(held_out.sample(), rule)


def _own_test(run: RunFolder) -> Predictions:
    test = run.predictions("test")
    if test is None or not len(test := test.unspent()):
        raise InputError(f"{run.path} has no test examples of its own. Give --data SOURCE.")
    return test


def _unseen(place: Location, facts: Facts, source: Any) -> Examples:
    """Read labelled examples, less those that a run is known to have trained on."""
    settings = place.settings().with_columns({"segment": place.record().segment_column})
    examples = read_labelled(facts, settings, source, "test")
    warn_of_picked(examples)
    if (run := place.run) is None:
        say(
            "Note: An export does not know its training examples. Any of them here flatter the "
            "figures."
        )
        return examples
    trained = run.trained()
    hashes = examples.all_hashes
    seen = trained.give_away(hashes, examples.groups)
    if seen.all():
        raise InputError(
            f"The model trained on all {len(examples):,} examples of {name_of(source)}, or on "
            "their groups, so they cannot measure it. Give other examples, or leave --data out for "
            "the run's test split."
        )
    if seen.any():
        say(
            f"{seen.sum():,} of these {len(examples):,} examples are left out, as the model "
            "trained on them or on their groups."
        )
        if not examples.marked and picked_to_train(run, trained, hashes).any():
            warn("Those were picked to train, so the rest is no random sample. Use later inputs.")
        examples = examples.take(~seen)
    return examples


def _predicted(
    place: Location,
    load: Callable[[], Runtime],
    examples: Examples,
    body: str | None,
    every_selector: bool,
) -> Predictions:
    """Predict with an export, or with a run's quick form. Only its network has `every_selector`."""
    if (run := place.run) is None:
        model = load()
    elif quick := not every_selector and _quick(run):
        model = quick
    else:
        return predicted(load_selective(run, body), examples)
    return of_examples(model.predictions(examples.inputs, examples.labels), examples)


def _quick(run: RunFolder) -> Runtime | None:
    with contextlib.suppress(InputError):  # a run without a whole SavedModel can still be measured
        return quick_runtime(run)
    return None


def _page(report: Path | None, overwrite: bool) -> Output | None:
    if report and not all(map(importlib.util.find_spec, ("jinja2", "matplotlib"))):
        raise InputError("A report needs two more packages. Run pip install jinja2 matplotlib.")
    return Output(report, "evaluate", overwrite) if report else None


def _write_report(page: Output, view: View) -> None:
    from keras_selcurr.report.pages import run_page  # Matplotlib is slow to import

    page.write([run_page(view)])
