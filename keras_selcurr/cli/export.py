from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.export import FORMATS, SAVED_MODEL


@click.command("export")
@click.argument("run", type=shared.PATH)
@click.option("--out", required=True, type=shared.PATH, metavar="FOLDER")
@click.option("--version", type=int, metavar="N", help="Write FOLDER/N, for TensorFlow Serving.")
@click.option(
    "--format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    default=SAVED_MODEL,
    show_default=True,
)
@shared.trust_option
def command(run: Path, out: Path, version: int | None, format: str, body: str | None) -> None:
    """Write a run's model to where it is served."""
    from keras_selcurr.commands.export import export_run
    from keras_selcurr.runs.folder import RunFolder

    click.echo(f"Exported {export_run(RunFolder.finished(run), out, version, format, body)}")
