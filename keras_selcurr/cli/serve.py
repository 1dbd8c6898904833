from pathlib import Path

import click

from keras_selcurr.cli import shared


@click.command("serve")
@shared.model_argument
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8501,
    show_default=True,
    help="0 finds a free one.",
)
@click.option("--name", help="The model's name in the routes.  [default: the folder's]")
@click.option("--log", type=shared.FILE, metavar="FILE.csv", help="Add each answer, for monitor.")
def command(model: Path, host: str, port: int, name: str | None, log: Path | None) -> None:
    """Answer over HTTP, as TensorFlow Serving does.

    Of a folder of numbered versions it serves the highest, and changes to a new one as it appears.
    """
    shared.check_output(log, "--log", ".csv")
    from keras_selcurr.commands.serve import serve

    serve(model, host, port, name, log, click.echo)
