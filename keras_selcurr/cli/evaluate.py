from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("evaluate")
@click.argument("run", type=shared.PATH, required=False)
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
@shared.trust_option
@shared.encoding_option
@shared.json_option
def command(
    run: Path | None,
    data: str | None,
    foreign: tuple[Path, ...],
    predictions: Path | None,
    coverage: float | None,
    report: Path | None,
    body: str | None,
    as_json: bool,
) -> None:
    """Measure a run, or any model's predictions. Nothing is changed."""
    from keras_selcurr.commands.evaluate import evaluate_file, evaluate_run
    from keras_selcurr.report import decision, text
    from keras_selcurr.runs.folder import RunFolder

    shared.check_run_or_file(run, predictions, data)
    shared.check_output(report, "--report", ".html", ".htm")
    if run is None:
        assert predictions is not None
        if foreign:
            raise InputError("--foreign needs a run to predict with. Leave it out.")
        result = evaluate_file(predictions, coverage, report)
    else:
        from keras_selcurr.commands.predict import read_inputs

        folder = RunFolder.finished(run)
        named = read_inputs(folder.facts(), folder.config().data, foreign)
        inputs = [item for _, item in named] if foreign else None
        result = evaluate_run(folder, data, coverage, report, body, inputs)
    if as_json:
        shared.echo_json(result.figures)
        return
    shared.echo_summary(result.about, result.figures, "examples")
    if foreign:
        click.echo(text.foreign_answer(result.figures["foreign"]))
    figures = result.figures
    parts = [
        "\n".join(decision.target_lines(result.about)).rstrip(),
        text.table(text.class_rows(figures, "per_predicted_class")),
        text.table(text.confusion_rows(figures)) if figures["confusions"] else "",
        text.table(text.class_rows(figures)),
        f"{text.cut(result.about)}\n{text.table([row[:2] for row in text.overall_rows(figures)])}",
    ]
    for part in filter(None, parts):
        click.echo(f"\n{part}")
