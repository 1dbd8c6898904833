import shlex
from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("score")
@shared.config_argument
@click.option("--data", metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.FILE, metavar="FILE.csv")
@click.option(
    "--difficulty",
    help="mcd, transfer, out-of-fold, model-confidence or human-confidence.  [default: mcd]",
)
@click.option("--body", help="As for train.")
@click.option("--epochs", type=int, help="As for train; the reference model takes half.")
@click.option("--seed", type=int, help="As for train.")
@shared.encoding_setting
@shared.set_option
def command(config: Path | None, out: Path, assignments: tuple[str, ...], **flags: Any) -> None:
    """Write the difficulty of each training example."""
    from keras_selcurr.config.load import load_config, parse_assignments

    shared.check_output(out, "--out", ".csv")
    settings = load_config(config, flags, parse_assignments(assignments))
    if Path(settings.data.source or "").resolve() == out.resolve():
        raise InputError(f"--out would replace the data, {out}. Choose another name.")
    shared.on_interruption("To go on, run the same command.")
    from keras_selcurr.commands.score import score

    count = score(settings, out)
    option = shlex.quote(f"difficulty.file={out}")
    click.echo(f"Scored {count:,} training examples. To train with them, add --set {option}")
