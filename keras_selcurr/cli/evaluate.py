from pathlib import Path

import click

from keras_selcurr.cli import shared


@click.command("evaluate")
@click.argument("run", type=shared.PATH, required=False)
@click.option("--data", metavar="SOURCE", help="New examples, in place of the run's test split.")
@shared.predictions_option
@click.option("--coverage", type=float, help="[default: the run's threshold; 0.8 for a file]")
@shared.report_option
@shared.trust_option
@shared.json_option
def command(
    run: Path | None,
    data: str | None,
    predictions: Path | None,
    coverage: float | None,
    report: Path | None,
    body: str | None,
    as_json: bool,
) -> None:
    """Measure a run, or any model's predictions. Nothing is changed."""
    from keras_selcurr.commands.evaluate import evaluate_file, evaluate_run
    from keras_selcurr.report import text
    from keras_selcurr.runs.folder import RunFolder

    shared.check_run_or_file(run, predictions, data)
    shared.check_output(report, "--report", ".html", ".htm")
    if run is None:
        assert predictions is not None
        result = evaluate_file(predictions, coverage, report)
    else:
        result = evaluate_run(RunFolder.finished(run), data, coverage, report, body)
    if as_json:
        shared.echo_json(result.figures)
        return
    shared.echo_summary(result.about, result.figures, "examples")
    click.echo(f"\n{text.table([row[:2] for row in text.overall_rows(result.figures)])}")
    click.echo(f"\n{text.table(text.class_rows(result.figures))}")
