from pathlib import Path

import click

from keras_selcurr.cli import shared

_ALARM_STATUS = 4


@click.command("monitor")
@shared.model_argument
@click.argument("answers", type=shared.PATH, metavar="ANSWERS.csv")
@shared.encoding_option
@shared.json_option
def command(model: Path, answers: Path, as_json: bool) -> None:
    """Say whether the promise still holds. An alarm exits with status 4.

    ANSWERS.csv is what predict wrote, in time order, or the server's log. A column named truth may
    hold the true class of a random sample of the accepted rows. Run it as often as you like.
    """
    from keras_selcurr.commands.monitor import monitor

    findings = monitor(model, answers)
    if as_json:
        shared.echo_json(findings.as_json())
    else:
        click.echo("\n".join(findings.lines))
    if findings.reasons:
        raise click.exceptions.Exit(_ALARM_STATUS)
