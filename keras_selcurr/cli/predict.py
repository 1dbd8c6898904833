import collections
import json
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("predict")
@shared.model_argument
@click.argument("inputs", type=shared.PATH, nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", type=shared.FILE, metavar="FILE.csv", help="[default: standard output]")
@click.option("--append", is_flag=True, help="Add the rows to --out, under the header that it has.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Add the K likeliest classes' probabilities."
)
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it from the table; repeatable.")
@click.option("--skip-broken", is_flag=True, help="Give no label to inputs that cannot be read.")
@shared.encoding_option
@shared.json_option
def command(
    model: Path,
    inputs: tuple[Path, ...],
    out: Path | None,
    append: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Label pictures, texts or rows of numbers, or abstain.

    An INPUT is a picture, a folder, a table with the columns that the model reads, a .txt with one
    text a line, or an .npy of numbers.
    """
    from keras_selcurr import files
    from keras_selcurr.export.location import Location
    from keras_selcurr.progress import say
    from keras_selcurr.tables.appended import continuing_lines, last_form

    place = Location.of(model)
    shared.check_output(out, "--out", ".csv")
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"--out would replace the input {out}. Choose another name.")
    if append and not out:
        raise InputError("--append adds rows to a file. Name it with --out FILE.csv.")
    form = last_form(out) if append and out and out.exists() and out.stat().st_size else None
    from keras_selcurr.commands.predict import predict_files

    with files.scratch_text() as table, files.scratch_text() as objects:
        tally = collections.Counter[bool]()
        rows = _noted(predict_files(place, inputs, **options), tally, objects if as_json else None)
        table.writelines(continuing_lines(out, form, rows) if out and form else _with_header(rows))
        table.seek(0)
        if out:
            (files.append_lines if form else files.write_lines)(out, table)
        if as_json or not out:
            shown = objects if as_json else table
            shown.seek(0)
            while lines := shown.readlines(2**16):
                click.echo("".join(lines), nl=False)
    say(f"Accepted {tally[True]:,} of {tally.total():,}.")


def _with_header(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    from keras_selcurr.tables import csv_lines

    for number, row in enumerate(rows):
        yield from csv_lines([row.values()] if number else [row, row.values()])


def _noted(
    rows: Iterable[dict[str, Any]], tally: collections.Counter[bool], objects: IO[str] | None
) -> Iterator[dict[str, Any]]:
    """Pass the rows on, count them by `accept`, and write them to any `objects` as JSON."""
    for row in rows:
        if objects:
            text = textwrap.indent(json.dumps(row, indent=2, allow_nan=False), "    ")
            objects.write((",\n" if tally else '{\n  "predictions": [\n') + text)
        tally[row["accept"]] += 1
        yield row
    if objects:
        objects.write("\n  ]\n}\n")
