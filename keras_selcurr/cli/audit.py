from pathlib import Path
from typing import Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.errors import InputError


@click.command("audit")
@click.option("--data", required=True, metavar="SOURCE", help=shared.SOURCES)
@click.option("--out", required=True, type=shared.FILE, metavar="FINDINGS.csv")
@shared.report_option
@click.option("--test-data", metavar="SOURCE", help="A second source, audited with the first.")
@shared.label_column_option
@shared.effort_option
@click.option("--body", help="A pretrained body, for its features.  [default: suits the data]")
@shared.encoding_setting
@shared.set_option
@shared.json_option
def command(
    out: Path, report: Path | None, assignments: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Find wrong labels, duplicates and outliers. The data is not changed."""
    from keras_selcurr.config.load import load_config, parse_assignments

    shared.check_output(out, "--out", ".csv")
    shared.check_output(report, "--report", ".html", ".htm")
    config = load_config(None, flags | {"method": "plain"}, parse_assignments(assignments))
    sources = config.data.source, config.data.test_source
    if out.exists() and any(s and Path(s).exists() and out.samefile(s) for s in sources):
        raise InputError(f"--out would replace the data, {out}. Choose another name.")
    from keras_selcurr.commands.audit import write_findings
    from keras_selcurr.pipeline.auditing import audit

    findings = audit(config, *sources)
    write_findings(findings, Path(sources[0] or "").name, out, report)
    if as_json:
        shared.echo_json(findings.counts())
    else:
        click.echo(
            f"{findings.summary()}\nFindings: {out}" + f"\nReport:   {report}" * bool(report)
        )
