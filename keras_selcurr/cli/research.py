"""The commands for research: import-original, sweep and compare."""

from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError
from keras_selcurr.selection.selectors import AUTO, SELECTORS


@click.command("import-original")
@click.argument("checkpoint", type=shared.PATH, metavar="CHECKPOINT.h5")
@click.option("--out", required=True, type=shared.PATH, metavar="RUN")
@click.option("--data", metavar="SOURCE", help="The data that it was trained and tested on.")
@click.option("--pixel-mean", type=float, help="Of its training pixels, from 0 to 255.")
@click.option("--pixel-std", type=float, help="Of its training pixels.")
@click.option(
    "--dataset",
    type=click.Choice(["cifar_10", "SVHN", "catsdogs"], case_sensitive=False),
    help="Names and orders the classes.  [default: from the shapes and --data]",
)
@click.option("--coverage", type=float, help="[default: from the file's name, or 0.8]")
@click.option(
    "--baseline/--no-baseline",
    default=None,
    help="Use only the auxiliary head.  [default: if the other heads are untrained]",
)
@click.option("--name", help="Of its arm in compare.  [default: its method's]")
@click.option("--seed", type=int, help="By which compare pairs it with other runs.  [default: 0]")
@click.option("--overwrite", is_flag=True, help="Replace an existing run.")
def import_original_command(out: Path, overwrite: bool, **options: Any) -> None:
    """Make a run from the original SelectiveNet code's weights."""
    from keras_selcurr.research.import_original import Request, import_original
    from keras_selcurr.runs.folder import RunFolder

    import_original(Request(**options), RunFolder(out), overwrite)
    shared.echo_finished(out)


@click.command("sweep")
@click.argument("file", type=shared.PATH, metavar="SWEEP.yaml")
@click.option("--out", required=True, type=shared.PATH, metavar="FOLDER")
@click.option("--data", metavar="SOURCE", help="In place of the file's.")
@click.option("--body", help="In place of the file's.")
@shared.encoding_setting
@shared.set_option
@click.option("--no-export", is_flag=True, help="Write no SavedModels; calibrate can add one.")
def sweep_command(
    file: Path, out: Path, assignments: tuple[str, ...], no_export: bool, **flags: str | None
) -> None:
    """Train a grid of runs. Run it again to go on."""
    from keras_selcurr.research.sweep import load_sweep
    from keras_selcurr.runs.config.cluster import require_one_machine
    from keras_selcurr.runs.config.load import parse_assignments

    require_one_machine("sweep")
    given = {key: value for key, value in flags.items() if value is not None}
    runs = load_sweep(file, given | parse_assignments(assignments))
    shared.on_interruption("To go on, run the same command.")
    from keras_selcurr.research.sweep import sweep

    sweep(runs, out, export=not no_export)
    click.echo(f"Finished {len(runs):,} runs.\nNext: selcurr-keras compare {shared.quoted(out)}")


@click.command("compare")
@click.argument("paths", type=shared.PATH, nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--data", metavar="SOURCE", help="Recent examples, on which to judge the runs OLD and NEW."
)
@click.option("--baseline", metavar="ARM", help="[default: selectivenet, or plain, or the first]")
@click.option(
    "--split",
    type=click.Choice(["test", "validation"], case_sensitive=False),
    default="test",
    show_default=True,
    help="Use validation while you are still choosing.",
)
@click.option(
    "--selector",
    "selectors",
    type=click.Choice([AUTO, *SELECTORS], case_sensitive=False),
    multiple=True,
    help="In place of each run's own. May be repeated.",
)
@click.option(
    "--coverage", "coverages", type=float, multiple=True, help="Likewise, with no new training."
)
@shared.report_option
@shared.overwrite_option
@shared.encoding_option
@shared.json_option
def compare_command(
    paths: tuple[Path, ...],
    data: str | None,
    baseline: str | None,
    report: Path | None,
    overwrite: bool,
    as_json: bool,
    **view: Any,
) -> None:
    """Tabulate runs, sweeps and the original code's results/*.json.

    compare OLD NEW --data RECENT gives a verdict on the new run, and exits with 4 if it is worse.
    """
    from keras_selcurr.report.comparison import comparison_text
    from keras_selcurr.research.compare import compare

    if data is not None:
        is_viewed = baseline or report or view["selectors"] or view["coverages"]
        if len(paths) != 2 or is_viewed or view["split"] != "test":
            raise InputError(
                "--data judges two runs as they are: compare OLD NEW --data RECENT, with no other "
                "option but --json and --encoding."
            )
        _echo_replacement(paths[0], paths[1], data, as_json)
        return
    comparison = compare(paths, baseline, shared.report_output(report, overwrite), **view)
    if as_json:
        shared.echo_json(comparison)
    else:
        click.echo(comparison_text(comparison))


def _echo_replacement(old: Path, new: Path, data: str, as_json: bool) -> None:
    from keras_selcurr.report.comparison import replacement_lines, replacement_rows
    from keras_selcurr.report.text import table
    from keras_selcurr.research.replacement import WORSE, compare_on

    result = compare_on(old, new, data)
    if as_json:
        shared.echo_json(result)
    else:
        click.echo("\n".join([*replacement_lines(result), "", table(replacement_rows(result))]))
    if result["verdict"] == WORSE:
        raise click.exceptions.Exit(shared.ALARM_STATUS)
