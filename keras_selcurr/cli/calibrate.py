from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.selectors import selector_named


@click.command("calibrate")
@click.argument("run", type=shared.PATH, required=False)
@click.option("--data", metavar="SOURCE", help="Held-out examples, for this and later thresholds.")
@click.option("--use-validation", is_flag=True, help="Go back to the run's own validation split.")
@shared.predictions_option
@click.option("--coverage", type=float, help="Accept this share of the inputs.")
@click.option("--max-risk", type=float, help="Accept as much as can be certified at this error.")
@shared.class_risk_option
@click.option("--delta", type=float, help="The chance that the certificate fails.  [default: 0.05]")
@click.option("--selector", help=f"{shared.SELECTOR_NAMES}  [default: the one in use]")
@click.option("--skip-trained", is_flag=True, help="Leave out --data that the run trained on.")
@shared.trust_option
@shared.encoding_option
@shared.json_option
def command(
    run: Path | None,
    data: str | None,
    use_validation: bool,
    predictions: Path | None,
    coverage: float | None,
    max_risk: float | None,
    class_risk: tuple[str, ...],
    delta: float | None,
    selector: str | None,
    skip_trained: bool,
    body: str | None,
    as_json: bool,
) -> None:
    """Set a new coverage, certified risk or selector, with no retraining."""
    from keras_selcurr.pipeline.given import calibrate_given
    from keras_selcurr.report import decision, text
    from keras_selcurr.runs.folder import RunFolder
    from keras_selcurr.runs.predictions_file import read_predictions
    from keras_selcurr.selection.rules.class_risks import parse_risks
    from keras_selcurr.selection.rules.rule import parse_goal, require_goal

    shared.check_run_or_file(run, predictions, data)
    goal = parse_goal(coverage, max_risk, delta, parse_risks(class_risk))
    try:
        if run is None:
            assert predictions is not None
            goal, selector = (
                require_goal(goal),
                None if selector is None else selector_named(selector),
            )
            result = calibrate_given(read_predictions(predictions), goal, selector)
        else:
            from keras_selcurr.commands.calibrate import Basis, calibrate_run

            basis = Basis(data, skip_trained, use_validation)
            result = calibrate_run(RunFolder.finished(run), goal, selector, basis, body)
    except NotCertifiedError as error:
        if as_json:
            nothing = dict.fromkeys(("threshold", "coverage", "selective_risk", "certificate"))
            shared.echo_json(nothing | {"reason": str(error)})
        raise
    if as_json:
        shared.echo_json(result)
        return
    seen = (
        f"Accepts {text.percent(result['coverage'])} of {result['examples']:,} calibration "
        f"examples at {text.percent(result['selective_risk'], 2)} error."
    )
    if run is not None:
        shared.echo_run(metrics := RunFolder(run).metrics())
        click.echo("\n".join(decision.labelled("Details", [text.cut(metrics), seen])))
        return
    click.echo(seen)
    if result["certificate"]:
        click.echo("\n".join(text.promises(result)))
    power = f" with p = {result['pnorm_power']}" if result["selector"] == "pnorm" else ""
    click.echo(f"Accept where {result['selector']}{power} is at least {result['threshold']!r}.")
    for name, threshold in result["class_thresholds"].items():
        if threshold is not None:
            click.echo(f"For the answer {name}, the threshold is {threshold!r}.")
