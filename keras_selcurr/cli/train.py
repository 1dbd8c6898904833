from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.config.bodies import BUILT_IN, PRETRAINED
from keras_selcurr.config.presets import METHODS


@click.command("train")
@shared.config_argument
@click.option("--data", metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.PATH, metavar="RUN", help="The run's folder.")
@click.option("--test-data", metavar="SOURCE", help="A second source, all of it the test split.")
@click.option(
    "--extra-data",
    multiple=True,
    metavar="SOURCE",
    help="Examples that only train, such as reviewed abstentions; repeatable.",
)
@shared.label_column_option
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
@click.option("--delta", type=float, help="The chance that the certificate fails.  [default: 0.05]")
@click.option("--selector", help=f"{shared.SELECTOR_NAMES}  [default: auto]")
@click.option("--epochs", type=int, help="[default: suits the body and the data]")
@click.option("--batch-size", type=int, help="Over all devices.  [default: suits the body]")
@click.option("--seed", type=int, help="Of weights and batches, not of the splits.  [default: 0]")
@shared.encoding_setting
@shared.set_option
@click.option("--resume", is_flag=True, help="Go on with an interrupted run.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run.")
def command(
    config: Path | None,
    out: Path,
    assignments: tuple[str, ...],
    resume: bool,
    overwrite: bool,
    fine_tune: bool | None,
    **flags: Any,
) -> None:
    """Train, calibrate, evaluate and export a selective classifier."""
    from keras_selcurr.commands.train import start_training
    from keras_selcurr.config.cluster import cluster
    from keras_selcurr.config.load import parse_assignments
    from keras_selcurr.selection.rules.class_risks import parse_risks

    advice = "with --resume in place of --overwrite" if overwrite else "with --resume"
    shared.on_interruption(f"To go on, run the same command {advice}.")
    flags["model.frozen"] = None if fine_tune is None else not fine_tune
    flags["class_risk"] = parse_risks(flags["class_risk"]) or None
    flags["extra_data"] = flags["extra_data"] or None
    start_training(config, flags, parse_assignments(assignments), out, resume, overwrite)
    if cluster().is_chief:
        shared.echo_finished(out)
