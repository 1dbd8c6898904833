from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError


@click.command("predict")
@click.argument("run", type=shared.PATH)
@click.argument("inputs", type=shared.PATH, nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", type=shared.FILE, metavar="FILE.csv", help="[default: standard output]")
@shared.json_option
def command(run: Path, inputs: tuple[Path, ...], out: Path | None, as_json: bool) -> None:
    """Label pictures or texts, or abstain.

    An INPUT is a picture, a folder, a CSV with an image or text column, or a .txt with one text a
    line.
    """
    from keras_selcurr import files, tables
    from keras_selcurr.progress import say
    from keras_selcurr.runs.folder import RunFolder

    folder = RunFolder.finished(run)
    shared.check_suffix(out, "--out", ".csv")
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"--out would replace the input {out}. Choose another name.")
    start_tensorflow()
    from keras_selcurr.workflows.predict import predict_files

    rows = predict_files(folder, inputs)
    table = tables.to_csv(list(rows[0]), (list(row.values()) for row in rows))
    if out:
        files.write_text(out, table)
    if as_json:
        shared.echo_json({"predictions": rows})
    elif not out:
        click.echo(table, nl=False)
    say(f"Accepted {sum(row['accept'] for row in rows):,} of {len(rows):,}.")
