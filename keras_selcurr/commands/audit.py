"""An audit's findings, as a table and a page."""

import itertools
from pathlib import Path

from keras_selcurr import files, tables
from keras_selcurr.report.findings import Findings


def write_findings(findings: Findings, title: str, out: Path, report: Path | None) -> None:
    cells = (row.values() for row in findings.rows())
    files.write_lines(out, tables.csv_lines(itertools.chain([next(findings.rows())], cells)))
    if report:
        from keras_selcurr.report.pages import render  # Matplotlib is slow to import

        files.write_text(report, render("audit.html", findings=findings, title=title))
