"""Metrics and a report for a run's test split, new data, or a predictions file."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.config.schema import Config, check_rate
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.report.view import View
from keras_selcurr.runs import held_out
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.stats import metrics as stats
from keras_selcurr.stats.decision import Decision, coverage_threshold
from keras_selcurr.stats.eligibility import Marks
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.workflows.calibrate_file import GIVEN
from keras_selcurr.workflows.views import predictions_view, run_view


@dataclass(frozen=True)
class Evaluation:
    about: dict[str, Any]
    figures: dict[str, Any]


def evaluate_file(path: Path, coverage: float | None, report: Path | None) -> Evaluation:
    coverage = Config().coverage if coverage is None else check_rate(coverage, "--coverage", True)
    predictions = read_predictions(path)
    decision = Decision(GIVEN, coverage_threshold(predictions.confidence, coverage), coverage)
    result = _evaluation(dataclasses.asdict(decision), predictions)
    if report:
        _write_report(
            report, predictions_view(path.name, result.about, predictions, result.figures)
        )
    return result


def evaluate_run(
    run: RunFolder,
    source: str | os.PathLike[str] | None,
    coverage: float | None,
    report: Path | None,
    body: str | None = None,
) -> Evaluation:
    about = run.metrics()
    if report and report.resolve() == run.report_file.resolve():
        raise InputError(f"evaluate never changes a run, so --report cannot be {report}.")
    expected = about["calibration"] or about["validation"]
    if coverage is not None:
        about, expected = _at_coverage(run, about, check_rate(coverage, "--coverage", True))
    predictions, previews = (_own_test(run), None) if source is None else _new(run, source, body)
    predictions = predictions.ranked_by(predictions.scores[about["selector"]])
    result = _evaluation(about, predictions)
    comparable = source and expected and about["threshold"] is not None
    if comparable and stats.coverage_drifted(expected, result.figures):
        warn(
            f"The model accepts {result.figures['coverage']:.1%} of this data, where calibration "
            f"predicts {expected['coverage']:.1%}. The data seems to differ, so the threshold and "
            "any certificate may not hold for it. Calibrate on data like this."
        )
    if report:
        _write_report(report, run_view(run, about, predictions, result.figures, previews))
    return result


def _evaluation(about: dict[str, Any], predictions: Predictions) -> Evaluation:
    figures = stats.evaluate(predictions, about["threshold"])
    return Evaluation(about, figures | {key: about[key] for key in ("selector", "threshold")})


def _at_coverage(
    run: RunFolder, about: dict[str, Any], coverage: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    validation = held_out.latest(run)
    if validation is None:
        raise InputError(
            f"--coverage takes its threshold from validation, and {run.path} was imported without "
            "data. Run calibrate with --data first, and leave --coverage out here."
        )
    threshold = coverage_threshold(validation.confidence, coverage)
    decision = Decision(about["selector"], threshold, coverage)
    return about | dataclasses.asdict(decision), stats.evaluate(validation, threshold)


def _own_test(run: RunFolder) -> Predictions:
    test = run.predictions("test")
    if test is None or not len(test := test.unspent()):
        raise InputError(f"{run.path} has no test examples of its own. Give --data SOURCE.")
    return test


def _new(
    run: RunFolder, source: str | os.PathLike[str], body: str | None
) -> tuple[Predictions, dict[str, Any]]:
    from keras_selcurr.workflows import gallery, new_data

    trained, examples = run.trained(), new_data.read_new_data(run, source, "test")
    if seen := trained.include(Marks.of(vars(examples)), examples.groups).sum():
        warn(
            f"The model trained on {seen:,} of these examples, or on their groups, which flatters "
            "the figures."
        )
    predictions = new_data.predict_new_data(run, new_data.load_network(run, body), examples)
    return predictions, gallery.collect_gallery(examples, predictions)["mistakes"]


def _write_report(path: Path, view: View) -> None:
    from keras_selcurr.report.pages import run_page  # Matplotlib is slow to import

    files.write_text(path, run_page(view))
