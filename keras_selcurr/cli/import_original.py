from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared


@click.command("import-original")
@click.argument("checkpoint", type=shared.PATH, metavar="CHECKPOINT.h5")
@click.option("--out", required=True, type=shared.PATH, metavar="RUN")
@click.option("--data", metavar="SOURCE", help="The data that it was trained and tested on.")
@click.option("--pixel-mean", type=float, help="Of its training pixels, from 0 to 255.")
@click.option("--pixel-std", type=float, help="Of its training pixels.")
@click.option(
    "--dataset",
    type=click.Choice(["cifar_10", "SVHN", "catsdogs"], case_sensitive=False),
    help="Names and orders the classes.  [default: from the shapes and --data]",
)
@click.option("--coverage", type=float, help="[default: from the file's name, or 0.8]")
@click.option(
    "--baseline/--no-baseline",
    default=None,
    help="Use only the auxiliary head.  [default: if the other heads are untrained]",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing run.")
def command(out: Path, overwrite: bool, **options: Any) -> None:
    """Make a run from the original SelectiveNet code's weights."""
    from keras_selcurr.original.importing import Request, import_original
    from keras_selcurr.runs.folder import RunFolder

    import_original(Request(**options), RunFolder(out), overwrite)
    shared.echo_finished(out)
