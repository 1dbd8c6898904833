from pathlib import Path

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("predict")
@shared.model_argument
@click.argument("inputs", type=shared.PATH, nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", type=shared.FILE, metavar="FILE.csv", help="[default: standard output]")
@click.option("--skip-broken", is_flag=True, help="Give no label to pictures that cannot be read.")
@shared.json_option
def command(
    model: Path, inputs: tuple[Path, ...], out: Path | None, skip_broken: bool, as_json: bool
) -> None:
    """Label pictures, texts or rows of numbers, or abstain.

    An INPUT is a picture, a folder, a CSV with the columns that the model reads, a .txt with one
    text a line, or an .npy of numbers.
    """
    from keras_selcurr import files, tables
    from keras_selcurr.export.location import Location
    from keras_selcurr.progress import say

    place = Location.of(model)
    shared.check_output(out, "--out", ".csv")
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"--out would replace the input {out}. Choose another name.")
    from keras_selcurr.commands.predict import predict_files

    rows = predict_files(place, inputs, skip_broken)
    table = tables.to_csv(list(rows[0]), (list(row.values()) for row in rows))
    if out:
        files.write_text(out, table)
    if as_json:
        shared.echo_json({"predictions": rows})
    elif not out:
        click.echo(table, nl=False)
    say(f"Accepted {sum(row['accept'] for row in rows):,} of {len(rows):,}.")
