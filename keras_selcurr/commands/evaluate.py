"""Metrics and a report for a run's test split, new data, or a predictions file."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.config.schema import Config
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.names import find_classes
from keras_selcurr.progress import warn
from keras_selcurr.report.view import View
from keras_selcurr.report.views import predictions_view, previews_in, run_view
from keras_selcurr.runs import held_out
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.selection import metrics as stats
from keras_selcurr.selection.eligibility import Marks, stored_roles
from keras_selcurr.selection.predictions import GIVEN, Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.targets import targets, with_coverage


@dataclass(frozen=True)
class Evaluation:
    about: dict[str, Any]
    figures: dict[str, Any]


def evaluate_file(path: Path, coverage: float | None, report: Path | None) -> Evaluation:
    coverage = Config().coverage if coverage is None else check_rate(coverage, "--coverage", True)
    predictions = read_predictions(path)
    rule = fit_rule(predictions, Goal(coverage))
    held_out = predictions.with_rows(**stored_roles(predictions.rows, len(predictions)))
    about = {"selector": GIVEN, **dataclasses.asdict(rule)}
    result = _evaluation(about | {"targets": targets(held_out, Goal(coverage), rule)}, predictions)
    if report:
        _write_report(
            report, predictions_view(path.name, result.about, predictions, result.figures)
        )
    return result


def evaluate_run(
    run: RunFolder,
    source: Any,
    coverage: float | None,
    report: Path | None,
    body: str | None = None,
    foreign: Sequence[Any] | None = None,
) -> Evaluation:
    """`foreign` holds inputs that belong to no class, as `Served` takes them."""
    about = run.metrics()
    if report and report.resolve() == run.report_file.resolve():
        raise InputError(f"evaluate never changes a run, so --report cannot be {report}.")
    expected = about["calibration"] or about["validation"]
    if coverage is not None:
        about, expected = _at_coverage(run, about, check_rate(coverage, "--coverage", True))
    predictions, previews = (_own_test(run), None) if source is None else _new(run, source, body)
    predictions = predictions.by(about["selector"])
    result = _evaluation(about, predictions)
    if foreign is not None:
        result.figures["foreign"] = _foreign(run, Rule.restore(about), foreign)
    comparable = source is not None and expected and about["threshold"] is not None
    if comparable and stats.coverage_drifted(expected, result.figures):
        warn(
            f"The model accepts {result.figures['coverage']:.1%} of this data, where calibration "
            f"predicts {expected['coverage']:.1%}. The data seems to differ, so the threshold and "
            "any certificate may not hold for it. Calibrate on data like this."
        )
    if report:
        _write_report(report, run_view(run, result.about, predictions, result.figures, previews))
    return result


def _evaluation(about: dict[str, Any], predictions: Predictions) -> Evaluation:
    figures = stats.evaluate(predictions, Rule.restore(about))
    about = about | {"targets": with_coverage(about.get("targets", []), predictions)}
    keys = ("selector", "threshold", "targets")
    return Evaluation(about, figures | {key: about[key] for key in keys})


def _foreign(run: RunFolder, rule: Rule, inputs: Sequence[Any]) -> dict[str, Any]:
    start_tensorflow()
    from keras_selcurr.export.served import Served

    answers, classes = Served(run).answer(inputs), run.facts().classes
    places = find_classes(answers.label, classes)
    accepted = int(rule.passes(answers.confidence, places, classes).sum())
    return {
        "examples": len(inputs),
        "accepted": accepted,
        "coverage": accepted / len(inputs),
        "coverage_interval": stats.interval(accepted, len(inputs)),
        "foreign_share": float(answers.foreign.mean()) if run.metrics().get("gate") else None,
    }


def _at_coverage(
    run: RunFolder, about: dict[str, Any], coverage: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    validation = held_out.latest(run)
    if validation is None:
        raise InputError(
            f"--coverage takes its threshold from validation, and {run.path} was imported without "
            "data. Run calibrate with --data first, and leave --coverage out here."
        )
    rule = fit_rule(validation, Goal(coverage))
    return about | dataclasses.asdict(rule), stats.evaluate(validation.sample(), rule)


def _own_test(run: RunFolder) -> Predictions:
    test = run.predictions("test")
    if test is None or not len(test := test.unspent()):
        raise InputError(f"{run.path} has no test examples of its own. Give --data SOURCE.")
    return test


def _new(run: RunFolder, source: Any, body: str | None) -> tuple[Predictions, dict[str, Any]]:
    # Slow to import, and a predictions file needs none of them.
    from keras_selcurr.commands.new_data import read_new_data
    from keras_selcurr.commands.opening import open_model
    from keras_selcurr.inputs import input_of
    from keras_selcurr.pipeline.calibrate import predicted
    from keras_selcurr.pipeline.checks import warn_of_picked
    from keras_selcurr.report.gallery import collect_gallery

    trained, examples = run.trained(), read_new_data(run, source, "test")
    warn_of_picked(examples)
    if seen := trained.include(Marks.of(vars(examples)), examples.groups).sum():
        warn(
            f"The model trained on {seen:,} of these examples, or on their groups, which flatters "
            "the figures."
        )
    predictions = predicted(open_model(run, body), examples)
    gallery = collect_gallery(input_of(run.facts()).preview, examples, predictions)
    return predictions, previews_in(gallery)


def _write_report(path: Path, view: View) -> None:
    from keras_selcurr.report.pages import run_page  # Matplotlib is slow to import

    files.write_text(path, run_page(view))
