"""Options and output that several commands have."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keras_selcurr.errors import InputError
from keras_selcurr.selection.selectors import AUTO, SELECTORS

if TYPE_CHECKING:
    from keras_selcurr.data.outputs import Output
    from keras_selcurr.runs.records import RunRecord
    from keras_selcurr.selection.records import Metrics

ALARM_STATUS = 4
PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
SOURCES = (
    "digits, tfds:NAME, a folder of pictures or documents, an .npz, or a table: .csv, .xlsx, "
    ".jsonl, .parquet."
)
SELECTOR_NAMES = f"{', '.join([AUTO, *SELECTORS])}."

config_argument = click.argument("config", type=PATH, required=False, metavar="[CONFIG.yaml]")
model_argument = click.argument("model", type=PATH, metavar="(RUN | EXPORT)")
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any setting; repeatable."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
class_risk_option = click.option(
    "--class-risk",
    multiple=True,
    metavar="CLASS=R",
    help="With --max-risk: the error among inputs accepted as that class. 0 never accepts it.",
)
max_miss_option = click.option(
    "--max-miss",
    multiple=True,
    metavar="CLASS=R",
    help="With --max-risk: the share of that class that may be accepted as another.",
)
review_cost_option = click.option(
    "--review-cost", metavar="C", help="What a review costs: answer and abstain at the least cost."
)
mistake_cost_option = click.option(
    "--mistake-cost",
    multiple=True,
    metavar="[TRUTH:ANSWER=]C",
    help="With --review-cost: what one kind of mistake costs, or any other.  [default: 1]",
)
tags_option = click.option(
    "--tags", is_flag=True, default=None, help="Each label is any number of tags, joined by |."
)
accept_option = click.option(
    "--accept",
    type=click.Choice(["whole", "tags"], case_sensitive=False),
    help="For tags: automate an input's whole set, or give each sure tag.  [default: whole]",
)
label_column_option = click.option(
    "--label-column", metavar="NAME", help="Of a table.  [default: label]"
)
segment_column_option = click.option(
    "--segment-column", metavar="NAME", help="The promise holds within each of its values."
)
check_share_option = click.option(
    "--check-share",
    type=float,
    metavar="S",
    help="Mark this share of the answers at random, for a person to check.",
)
columns_option = click.option(
    "--columns",
    metavar="NAME,NAME,…|all",
    help="The columns to read.  [default: text or image alone, or else all]",
)
column_kind_option = click.option(
    "--column-kind",
    "column_kinds",
    multiple=True,
    metavar="NAME=KIND",
    callback=lambda _context, _option, given: given or None,
    help="Read a column as a number, category, text, date or time; repeatable.",
)
effort_option = click.option(
    "--effort", help="quick, normal or best: what is left open is chosen for that."
)
report_option = click.option("--report", type=FILE, metavar="FILE.html", help="Write a report.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output file even if it holds someone's work."
)
predictions_option = click.option(
    "--predictions", type=PATH, metavar="FILE", help="Any model's predictions, in place of a run."
)
trust_option = click.option(
    "--body", metavar="MODULE:FUNCTION", help="Import the run's own body, if it has custom layers."
)
_ENCODING_HELP = "Of tables and texts that are not UTF-8, such as cp1252."
# For the commands that take settings, where it is data.encoding.
encoding_setting = click.option("--encoding", metavar="NAME", help=_ENCODING_HELP)


def _read_as(context: click.Context, _: click.Parameter, name: str | None) -> None:
    from keras_selcurr.data.tables.lines import reading_as
    from keras_selcurr.files import checked_encoding

    try:
        if name is not None:
            context.with_resource(reading_as(checked_encoding(name)))
    except InputError as error:
        raise InputError(f"--encoding {error}") from None


encoding_option = click.option(
    "--encoding", metavar="NAME", expose_value=False, callback=_read_as, help=_ENCODING_HELP
)


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def on_interruption(advice: str) -> None:
    click.get_current_context().meta["go_on"] = advice


def echo_json(value: Any) -> None:
    from keras_selcurr.files import to_json

    click.echo(to_json(value), nl=False)


def check_run_or_file(run: Path | None, predictions: Path | None, data: str | None) -> None:
    if (run is None) == (predictions is None):
        raise InputError("Give either a run's folder or --predictions FILE.")
    if predictions and data:
        raise InputError("--data needs a run to predict with. Leave it out with --predictions.")


def check_output(path: Path | None, option: str, *suffixes: str) -> None:
    """Refuse an output that cannot be written, or that has another suffix.

    The suffix keeps a slip of the hand from writing over data, a config or a model.
    """
    from keras_selcurr.files import check_writable

    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in {' or '.join(suffixes)}, got {path}.")
    check_writable(path)


def table_output(path: Path, overwrite: bool) -> "Output":
    """Return the running command's --out, or refuse it."""
    check_output(path, "--out", ".csv")
    return _output(path, overwrite)


def report_output(path: Path | None, overwrite: bool) -> "Output | None":
    """Return the running command's --report if it has one, or refuse it."""
    check_output(path, "--report", ".html", ".htm")
    return _output(path, overwrite) if path else None


def _output(path: Path, overwrite: bool) -> "Output":
    from keras_selcurr.data.outputs import Output

    return Output(path, str(click.get_current_context().command.name), overwrite)


def echo_summary(about: "RunRecord", figures: "Metrics | None", noun: str) -> None:
    from keras_selcurr.report.decision import summary
    from keras_selcurr.selection.metrics import worst_class

    click.echo("\n".join(summary(about, figures, worst_class(figures) if figures else None, noun)))


def echo_run(record: "RunRecord") -> None:
    from keras_selcurr.report.decision import target_lines

    for line in target_lines(record):
        click.echo(line)
    echo_summary(record, record.test, "test examples")


def echo_finished(path: Path) -> None:
    from keras_selcurr.data.readers import reader_of
    from keras_selcurr.report.decision import labelled, suggested_risk
    from keras_selcurr.runs.folder import RunFolder

    run = RunFolder(path)
    echo_run(record := run.record())
    inputs = reader_of(run.facts()).hint
    steps = [f"predict {quoted(path)} {inputs}", f"export {quoted(path)} --out FOLDER --version 1"]
    if not (record.certificate or record.decision.weighs_mistakes) and (
        risk := suggested_risk(record)
    ):
        steps.insert(0, f"calibrate {quoted(path)} --max-risk {risk:g}")
    commands = labelled("Next", [f"selcurr-keras {step}" for step in steps])
    click.echo("\n".join([*labelled("Report", [str(run.report_file)]), *commands]))
