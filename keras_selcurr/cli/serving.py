"""The commands that put a model to use: predict, export and serve."""

import collections
import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.deploy import FORMATS, SAVED_MODEL
from keras_selcurr.errors import InputError

_LINES_AT_ONCE = 1024


@click.command("predict")
@shared.model_argument
@click.argument("inputs", type=shared.PATH, nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--out",
    type=shared.FILE,
    metavar="FILE",
    help="A .csv, .parquet, .xlsx or .jsonl.  [default: CSV on standard output]",
)
@click.option("--append", is_flag=True, help="Add the rows to --out, under the header that it has.")
@shared.overwrite_option
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Add the K likeliest classes' probabilities."
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN|all", help="Copy it from the table; repeatable."
)
@shared.check_share_option
@click.option("--skip-broken", is_flag=True, help="Give no label to inputs that cannot be read.")
@shared.encoding_option
@shared.json_option
def predict_command(
    model: Path,
    inputs: tuple[Path, ...],
    out: Path | None,
    append: bool,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Label pictures, texts or rows of numbers, or abstain.

    An INPUT is a picture, a folder, a table with the columns that the model reads, a .txt with one
    text a line, or an .npy of numbers.
    """
    from keras_selcurr import files
    from keras_selcurr.data.outputs import Output
    from keras_selcurr.data.tables import appended, writing
    from keras_selcurr.deploy.location import Location
    from keras_selcurr.progress import say

    place = Location.of(model)
    shared.check_output(out, "--out", *writing.WRITERS)
    if out and out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"--out would replace the input {out}. Choose another name.")
    if append and not (out and out.suffix.lower() == ".csv"):
        raise InputError("--append adds rows to a CSV file. Name it with --out FILE.csv.")
    if append and overwrite:
        raise InputError("--append keeps a file and --overwrite replaces it. Give one of them.")
    output = Output(out, "predict", overwrite) if out and not append else None
    has_rows = append and out and out.exists() and out.stat().st_size
    form = appended.last_form(out) if out and has_rows else None
    from keras_selcurr.workflows.predict import predict_files

    def check(header: list[str], copied: Iterable[writing.Part]) -> None:
        if out and form:
            appended.check_continues(out, form, header)
        elif out:
            writing.check_fits(out, header, copied)

    # Nothing is written or shown until all the answers are there.
    with files.Spool(predict_files(place, inputs, check, **options), at_once=1) as parts:
        if output:
            with output.writing() as file:
                writing.write_table(file, parts)
        elif out and form:
            files.append_lines(out, appended.continuing_lines(form, writing.records(parts)))
        elif out:
            files.append_lines(out, writing.as_csv(parts))
        if as_json or not out:
            lines = _as_json(writing.records(parts)) if as_json else writing.as_csv(parts)
            while text := "".join(itertools.islice(lines, _LINES_AT_ONCE)):
                click.echo(text.encode(errors="backslashreplace").decode(), nl=False)
        tally = collections.Counter(x for part in parts for x in writing.values(part["accept"]))
    say(f"Accepted {tally[True]:,} of {tally.total():,}.")


def _as_json(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for number, row in enumerate(rows):
        text = textwrap.indent(json.dumps(row, indent=2, allow_nan=False), "    ")
        yield (",\n" if number else '{\n  "predictions": [\n') + text
    yield "\n  ]\n}\n"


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
def export_command(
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
    from keras_selcurr.deploy.folder import read_about
    from keras_selcurr.labelling.own_run import checked_inputs
    from keras_selcurr.report.text import int8_cost
    from keras_selcurr.runs.folder import RunFolder
    from keras_selcurr.workflows.export import export_run

    stored = RunFolder.finished(run)
    source = checked_inputs(stored) if int8 and data is None else data
    folder = export_run(stored, out, version, format, body, int8, source)
    if int8:
        click.echo(int8_cost(read_about(folder)))
    click.echo(f"Exported {folder}")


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
@shared.check_share_option
def serve_command(
    model: Path, host: str, port: int, name: str | None, log: Path | None, check_share: float | None
) -> None:
    """Answer over HTTP, as TensorFlow Serving does.

    Of a folder of numbered versions it serves the highest, and changes to a new one as it appears.
    """
    shared.check_output(log, "--log", ".csv")
    from keras_selcurr.workflows.serve import serve

    serve(model, host, port, name, log, click.echo, check_share)
