"""The commands that set and check a promise: calibrate, evaluate and monitor."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.selection.selectors import selector_named

if TYPE_CHECKING:
    from keras_selcurr.workflows.evaluate import Evaluation


class _FloatOrNone(click.types.FloatParamType):
    def convert(self, value: Any, *place: Any) -> Any:
        return value if str(value).lower() == "none" else super().convert(value, *place)


@click.command("calibrate")
@click.argument("run", type=shared.PATH, required=False)
@click.option("--data", metavar="SOURCE", help="Held-out examples, for this and later thresholds.")
@click.option("--use-validation", is_flag=True, help="Go back to the run's own validation split.")
@shared.predictions_option
@click.option("--coverage", type=float, help="Accept this share of the inputs.")
@click.option(
    "--max-risk", type=_FloatOrNone(), help="Accept as much as can be certified at this error."
)
@shared.class_risk_option
@shared.max_miss_option
@shared.review_cost_option
@shared.mistake_cost_option
@shared.accept_option
@shared.segment_column_option
@click.option("--delta", type=float, help="The chance that the certificate fails.  [default: 0.05]")
@click.option("--selector", help=f"{shared.SELECTOR_NAMES}  [default: the one in use]")
@click.option("--skip-trained", is_flag=True, help="Leave out --data that the run trained on.")
@shared.trust_option
@shared.encoding_option
@shared.json_option
def calibrate_command(
    run: Path | None,
    data: str | None,
    use_validation: bool,
    predictions: Path | None,
    coverage: float | None,
    max_risk: float | str | None,
    class_risk: tuple[str, ...],
    max_miss: tuple[str, ...],
    review_cost: str | None,
    mistake_cost: tuple[str, ...],
    accept: str | None,
    segment_column: str | None,
    delta: float | None,
    selector: str | None,
    skip_trained: bool,
    body: str | None,
    as_json: bool,
) -> None:
    """Set a new coverage, promise, costs or selector, with no retraining.

    What you do not name stays. The value none removes it, as in --class-risk refund=none.
    """
    from keras_selcurr.data.score_files import read_predictions
    from keras_selcurr.report import decision, text
    from keras_selcurr.runs.folder import RunFolder
    from keras_selcurr.selection.rules.goal_change import GoalChange
    from keras_selcurr.selection.rules.rule import typed_flags
    from keras_selcurr.workflows.certify import calibrate_given

    shared.check_run_or_file(run, predictions, data)
    if predictions and segment_column:
        raise InputError("--segment-column needs a run. Leave it out with --predictions.")
    by_class = typed_flags(class_risk, max_miss, mistake_cost)
    change = GoalChange(coverage, max_risk, delta, review_cost=review_cost, **by_class)
    try:
        if run is None:
            assert predictions is not None
            selector = None if selector is None else selector_named(selector)
            given = read_predictions(predictions, bool(accept))
            goal = replace(change.applied(None, given.classes), accept=accept)
            result, lines = calibrate_given(given, goal, selector)
        else:
            from keras_selcurr.labelling.own_run import follow_calibration
            from keras_selcurr.workflows.calibrate import CalibrationSource, calibrate_run

            source = CalibrationSource(data, skip_trained, use_validation, segment_column)
            result = calibrate_run(RunFolder.finished(run), change, selector, source, body, accept)
            follow_calibration(RunFolder(run))
    except NotCertifiedError as error:
        if as_json:
            nothing = dict.fromkeys(("threshold", "coverage", "selective_risk", "certificate"))
            shared.echo_json(nothing | {"reason": str(error)})
        raise
    if as_json:
        shared.echo_json(result.as_json())
    elif run is None:
        click.echo("\n".join(lines))
    else:
        shared.echo_run(record := RunFolder(run).record())
        details = [text.cut(record), text.calibration(result, record.decision)]
        click.echo("\n".join(decision.labelled("Details", details)))


@click.command("evaluate")
@click.argument("run", type=shared.PATH, required=False, metavar="[RUN | EXPORT]")
@click.option("--data", metavar="SOURCE", help="New examples, in place of the run's test split.")
@click.option(
    "--foreign",
    type=shared.PATH,
    multiple=True,
    metavar="INPUT",
    help="Inputs of no class, as predict takes them: say how many get through. Repeatable.",
)
@shared.predictions_option
@click.option("--coverage", type=float, help="[default: the run's threshold; 0.8 for a file]")
@shared.report_option
@shared.overwrite_option
@shared.trust_option
@shared.encoding_option
@shared.json_option
def evaluate_command(
    run: Path | None,
    data: str | None,
    foreign: tuple[Path, ...],
    predictions: Path | None,
    coverage: float | None,
    report: Path | None,
    overwrite: bool,
    body: str | None,
    as_json: bool,
) -> None:
    """Measure a run, an export, or any model's predictions. Nothing is changed.

    If the examples break the run's promise beyond chance, it exits with status 4.
    """
    from keras_selcurr.deploy.location import Location
    from keras_selcurr.workflows.evaluate import evaluate_file, evaluate_model

    shared.check_run_or_file(run, predictions, data)
    shared.check_output(report, "--report", ".html", ".htm")
    if run is None:
        assert predictions is not None
        if foreign:
            raise InputError("--foreign needs a run to predict with. Leave it out.")
        result = evaluate_file(predictions, coverage, report, overwrite)
    else:
        from keras_selcurr.workflows.predict import read_inputs

        place = Location.of(run)
        inputs = read_inputs(place, foreign) if foreign else None
        result = evaluate_model(place, data, coverage, report, body, inputs, overwrite)
    if as_json:
        shared.echo_json(result.as_json())
    else:
        _echo_evaluation(result)
    if result.reasons:
        raise click.exceptions.Exit(shared.ALARM_STATUS)


def _echo_evaluation(result: "Evaluation") -> None:
    from keras_selcurr.report import decision, text

    shared.echo_summary(result.about, result.figures, "examples")
    for line in decision.alarm(result.reasons):
        click.echo(line)
    if result.figures.foreign:
        click.echo(text.foreign_answer(result.figures.foreign))
    figures = result.figures
    parts = [
        "\n".join(decision.target_lines(result.about, result.figures)).rstrip(),
        text.table(text.tag_rows(figures)) if figures.per_tag else "",
        text.table(text.class_rows(figures, "per_predicted_class")) if figures.per_class else "",
        text.table(text.period_rows(figures.over_time)) if figures.over_time[1:] else "",
        text.table(text.confusion_rows(figures)) if figures.confusions else "",
        text.table(text.class_rows(figures)) if figures.per_class else "",
        f"{text.cut(result.about)}\n{text.table([row[:2] for row in text.overall_rows(figures)])}",
    ]
    for part in filter(None, parts):
        click.echo(f"\n{part}")


@click.command("monitor")
@shared.model_argument
@click.argument("answers", type=shared.PATH, metavar="ANSWERS.csv")
@click.option(
    "--steer", is_flag=True, help="Tighten the threshold while the checks show too many mistakes."
)
@shared.encoding_option
@shared.json_option
def monitor_command(model: Path, answers: Path, steer: bool, as_json: bool) -> None:
    """Say whether the promise still holds. An alarm exits with status 4.

    ANSWERS.csv is what predict wrote, in time order, or the server's log. A column named truth
    holds the true class of the rows that --check-share marked. Run it as often as you like.
    """
    from keras_selcurr.workflows.monitor import monitor

    findings = monitor(model, answers, steer)
    if as_json:
        shared.echo_json(findings.as_json())
    else:
        click.echo("\n".join(findings.lines))
    if findings.reasons:
        raise click.exceptions.Exit(shared.ALARM_STATUS)
