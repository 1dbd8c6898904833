"""The commands that read labelled data: train, score and audit."""

import shlex
from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.bodies import BUILT_IN, PRETRAINED
from keras_selcurr.runs.config.presets import METHODS


@click.command("train")
@shared.config_argument
@click.option("--data", metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.PATH, metavar="RUN", help="The run's folder.")
@click.option("--validation-data", metavar="SOURCE", help="A source that is all of validation.")
@click.option("--test-data", metavar="SOURCE", help="A second source, all of it the test split.")
@click.option(
    "--extra-data",
    multiple=True,
    metavar="SOURCE",
    help="Examples that only train, such as reviewed abstentions; repeatable.",
)
@shared.label_column_option
@click.option(
    "--time-column",
    metavar="NAME|none",
    help="When each example arose. The latest are held out.  [default: looks for one]",
)
@click.option(
    "--group-column",
    metavar="NAME|none",
    help="Whose each example is. Groups stay in one split.  [default: looks for one]",
)
@shared.segment_column_option
@shared.tags_option
@shared.accept_option
@click.option(
    "--tolerance",
    metavar="T|P%",
    help="The label is a number, and an answer is wrong if it is further off than this.",
)
@click.option(
    "--hierarchy",
    metavar="SEPARATOR",
    help='Each label is a path, as in "cards > lost", and an answer may stop at a parent.',
)
@click.option("--guess-column", metavar="NAME", help="An LLM's or a rule's guess at the class.")
@click.option("--confidence-column", metavar="NAME", help="How sure each guess is, on any scale.")
@shared.columns_option
@shared.column_kind_option
@shared.effort_option
@click.option(
    "--fine-tune/--frozen",
    default=None,
    help="Train a pretrained body too, or only the heads on its cached features.",
)
@click.option("--method", help=f"auto, {', '.join(METHODS)}.  [default: auto]")
@click.option(
    "--body",
    help=f"{', '.join([*BUILT_IN, *PRETRAINED])}, "
    "a KerasHub preset, hf://NAME, a preset folder, or module:function.  [default: suits the data]",
)
@click.option("--coverage", type=float, help="The share of inputs to accept.  [default: 0.8]")
@click.option("--max-risk", type=float, help="Cut where this error rate can be certified.")
@shared.class_risk_option
@shared.max_miss_option
@shared.review_cost_option
@shared.mistake_cost_option
@click.option("--delta", type=float, help="The chance that the certificate fails.  [default: 0.05]")
@click.option("--selector", help=f"{shared.SELECTOR_NAMES}  [default: auto]")
@click.option("--epochs", type=int, help="For a method that trains by steps.  [default: suits it]")
@click.option("--batch-size", type=int, help="Over all devices.  [default: suits the body]")
@click.option("--seed", type=int, help="Of weights and batches, not of the splits.  [default: 0]")
@shared.encoding_setting
@shared.set_option
@click.option("--resume", is_flag=True, help="Go on with an interrupted run.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run.")
def train_command(
    config: Path | None,
    out: Path,
    assignments: tuple[str, ...],
    resume: bool,
    overwrite: bool,
    fine_tune: bool | None,
    **flags: Any,
) -> None:
    """Train, calibrate, evaluate and export a selective classifier."""
    from keras_selcurr.runs.config.cluster import cluster
    from keras_selcurr.runs.config.load import parse_assignments
    from keras_selcurr.selection.rules.rule import parse_flags
    from keras_selcurr.workflows.train import start_training

    advice = "with --resume in place of --overwrite" if overwrite else "with --resume"
    shared.on_interruption(f"To go on, run the same command {advice}.")
    flags["model.frozen"] = None if fine_tune is None else not fine_tune
    flags |= parse_flags(flags["class_risk"], flags["max_miss"], flags["mistake_cost"])
    flags["extra_data"] = flags["extra_data"] or None
    start_training(config, flags, parse_assignments(assignments), out, resume, overwrite)
    if cluster().is_chief:
        shared.echo_finished(out)


@click.command("score")
@shared.config_argument
@click.option("--data", metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.FILE, metavar="FILE.csv")
@shared.overwrite_option
@click.option(
    "--difficulty",
    help="mcd, transfer, out-of-fold, model-confidence or human-confidence.  [default: mcd]",
)
@click.option("--body", help="As for train.")
@click.option("--epochs", type=int, help="As for train; the reference model takes half.")
@click.option("--seed", type=int, help="As for train.")
@shared.encoding_setting
@shared.set_option
def score_command(
    config: Path | None, out: Path, overwrite: bool, assignments: tuple[str, ...], **flags: Any
) -> None:
    """Write the difficulty of each training example."""
    from keras_selcurr.runs.config.load import load_config, parse_assignments

    if flags["difficulty"]:  # which is then read, whatever the file's method
        flags["curriculum"] = "easy-first"
    settings = load_config(config, flags, parse_assignments(assignments))
    if Path(settings.data.source or "").resolve() == out.resolve():
        raise InputError(f"--out would replace the data, {out}. Choose another name.")
    output = shared.table_output(out, overwrite)
    shared.on_interruption("To go on, run the same command.")
    from keras_selcurr.workflows.score import score

    count = score(settings, output)
    option = shlex.quote(f"difficulty.file={out}")
    step = f"add --method curriculum --set {option}"
    click.echo(f"Scored {count:,} training examples. To train with them, {step}")


@click.command("audit")
@click.option("--data", required=True, metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.FILE, metavar="FINDINGS.csv")
@shared.report_option
@shared.overwrite_option
@click.option("--test-data", metavar="SOURCE", help="A second source, audited with the first.")
@shared.label_column_option
@shared.columns_option
@shared.column_kind_option
@shared.effort_option
@click.option("--body", help="A pretrained body, for its features.  [default: suits the data]")
@shared.encoding_setting
@shared.set_option
@shared.json_option
def audit_command(
    out: Path,
    report: Path | None,
    overwrite: bool,
    assignments: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Find wrong labels, duplicates and outliers. The data is not changed."""
    from keras_selcurr.runs.config.cluster import cluster
    from keras_selcurr.runs.config.load import load_config, parse_assignments

    config = load_config(None, flags, parse_assignments(assignments))
    sources = config.data.source, config.data.test_source
    if out.exists() and any(s and Path(s).exists() and out.samefile(s) for s in sources):
        raise InputError(f"--out would replace the data, {out}. Choose another name.")
    overwrite |= not cluster().is_chief  # other workers write nothing, and have their own caches
    outputs = shared.table_output(out, overwrite), shared.report_output(report, overwrite)
    from keras_selcurr.workflows.audit import audit, write_findings
    from keras_selcurr.workflows.together import encoding_together

    with encoding_together():
        findings = audit(config, *sources)
    if not cluster().is_chief:
        return
    write_findings(findings, Path(sources[0] or "").name, *outputs)
    if as_json:
        shared.echo_json(findings.counts())
    else:
        click.echo(f"{findings.summary()}\nFindings: {out}")
        if report:
            click.echo(f"Report:   {report}")
