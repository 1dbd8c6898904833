from pathlib import Path

import click

from keras_selcurr.cli import shared


@click.command("compare")
@click.argument("paths", type=shared.PATH, nargs=-1, required=True, metavar="PATH...")
@click.option("--baseline", metavar="ARM", help="[default: selectivenet, or plain, or the first]")
@shared.report_option
@shared.json_option
def command(
    paths: tuple[Path, ...], baseline: str | None, report: Path | None, as_json: bool
) -> None:
    """Tabulate runs, sweeps and the original code's results/*.json."""
    from keras_selcurr.report.comparison import comparison_text
    from keras_selcurr.workflows.compare import compare

    shared.check_suffix(report, "--report", ".html", ".htm")
    comparison = compare(paths, baseline, report)
    if as_json:
        shared.echo_json(comparison)
    else:
        click.echo(comparison_text(comparison))
