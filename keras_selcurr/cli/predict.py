import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("predict")
@shared.model_argument
@click.argument("inputs", type=shared.PATH, nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", type=shared.FILE, metavar="FILE.csv", help="[default: standard output]")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Add the K likeliest classes' probabilities."
)
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it from the table; repeatable.")
@click.option("--skip-broken", is_flag=True, help="Give no label to inputs that cannot be read.")
@shared.encoding_option
@shared.json_option
def command(
    model: Path, inputs: tuple[Path, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Label pictures, texts or rows of numbers, or abstain.

    An INPUT is a picture, a folder, a table with the columns that the model reads, a .txt with one
    text a line, or an .npy of numbers.
    """
    from keras_selcurr import files
    from keras_selcurr.export.location import Location
    from keras_selcurr.progress import say

    place = Location.of(model)
    shared.check_output(out, "--out", ".csv")
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"--out would replace the input {out}. Choose another name.")
    from keras_selcurr.commands.predict import predict_files

    with files.scratch_text() as table, files.scratch_text() as objects:
        rows = predict_files(place, inputs, **options)
        accepted, count = _write(rows, table, objects if as_json else None)
        table.seek(0)
        if out:
            files.write_lines(out, table)
        if as_json or not out:
            shown = objects if as_json else table
            shown.seek(0)
            while lines := shown.readlines(2**16):
                click.echo("".join(lines), nl=False)
    say(f"Accepted {accepted:,} of {count:,}.")


def _write(
    rows: Iterable[dict[str, Any]], table: IO[str], objects: IO[str] | None
) -> tuple[int, int]:
    """Returns how many rows were accepted, and how many there are."""
    from keras_selcurr.tables import csv_lines

    accepted = count = 0
    for row in rows:
        table.writelines(csv_lines([row.values()] if count else [row, row.values()]))
        if objects:
            text = textwrap.indent(json.dumps(row, indent=2, allow_nan=False), "    ")
            objects.write((",\n" if count else '{\n  "predictions": [\n') + text)
        accepted, count = accepted + row["accept"], count + 1
    if objects:
        objects.write("\n  ]\n}\n")
    return accepted, count
