from pathlib import Path

import click

from keras_selcurr.cli import shared


@click.command("sweep")
@click.argument("file", type=shared.PATH, metavar="SWEEP.yaml")
@click.option("--out", required=True, type=shared.PATH, metavar="FOLDER")
@click.option("--data", metavar="SOURCE", help="In place of the file's.")
@click.option("--body", help="In place of the file's.")
@shared.encoding_setting
@shared.set_option
@click.option("--no-export", is_flag=True, help="Write no SavedModels; calibrate can add one.")
def command(
    file: Path, out: Path, assignments: tuple[str, ...], no_export: bool, **flags: str | None
) -> None:
    """Train a grid of runs. Run it again to go on."""
    from keras_selcurr.config.cluster import require_one_machine
    from keras_selcurr.config.load import parse_assignments
    from keras_selcurr.config.sweep import load_sweep

    require_one_machine("sweep")
    given = {key: value for key, value in flags.items() if value is not None}
    runs = load_sweep(file, given | parse_assignments(assignments))
    shared.on_interruption("To go on, run the same command.")
    from keras_selcurr.experiments.sweep import sweep

    sweep(runs, out, export=not no_export)
    click.echo(f"Finished {len(runs):,} runs.\nNext: selcurr-keras compare {shared.quoted(out)}")
