from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.selection.selectors import AUTO, SELECTORS


@click.command("compare")
@click.argument("paths", type=shared.PATH, nargs=-1, required=True, metavar="PATH...")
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
@shared.json_option
def command(
    paths: tuple[Path, ...], baseline: str | None, report: Path | None, as_json: bool, **view: Any
) -> None:
    """Tabulate runs, sweeps and the original code's results/*.json."""
    from keras_selcurr.experiments.compare import compare
    from keras_selcurr.report.comparison import comparison_text

    shared.check_output(report, "--report", ".html", ".htm")
    comparison = compare(paths, baseline, report, **view)
    if as_json:
        shared.echo_json(comparison)
    else:
        click.echo(comparison_text(comparison))
