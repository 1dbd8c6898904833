from pathlib import Path

import click

from keras_selcurr.cli import shared


@click.command("export")
@click.argument("run", type=shared.PATH)
@click.option("--out", required=True, type=shared.PATH, metavar="FOLDER")
@click.option("--version", type=int, metavar="N", help="Write FOLDER/N, for TensorFlow Serving.")
def command(run: Path, out: Path, version: int | None) -> None:
    """Copy a run's SavedModel to where it is served."""
    from keras_selcurr.runs.folder import RunFolder
    from keras_selcurr.workflows.export import export_run

    click.echo(f"Exported {export_run(RunFolder.finished(run), out, version)}")
