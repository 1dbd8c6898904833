from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.export import FORMATS, SAVED_MODEL


@click.command("export")
@click.argument("run", type=shared.PATH)
@click.option("--out", required=True, type=shared.PATH, metavar="FOLDER")
@click.option("--version", type=int, metavar="N", help="Write FOLDER/N, for a server.")
@click.option(
    "--format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    default=SAVED_MODEL,
    show_default=True,
)
@click.option("--int8", is_flag=True, help="Smaller and quicker, with a threshold of its own.")
@click.option(
    "--data",
    metavar="SOURCE",
    help="Labelled examples to check the export on, or to set int8's threshold.",
)
@shared.trust_option
@shared.encoding_option
def command(
    run: Path,
    out: Path,
    version: int | None,
    format: str,
    int8: bool,
    data: str | None,
    body: str | None,
) -> None:
    """Write a run's model to where it is served.

    The formats onnx and litert run without TensorFlow.
    """
    from keras_selcurr.commands.export import export_run
    from keras_selcurr.export.location import read_about
    from keras_selcurr.report.text import int8_cost
    from keras_selcurr.runs.folder import RunFolder

    folder = export_run(RunFolder.finished(run), out, version, format, body, int8, data)
    if int8:
        click.echo(int8_cost(read_about(folder)))
    click.echo(f"Exported {folder}")
