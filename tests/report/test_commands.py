"""A report's examples can be found in the user's files, and its commands work as printed."""

import html
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import cli, write_pictures
from tests.mixed import customers

pytestmark = pytest.mark.usefixtures("few_trees", "no_export")


@pytest.fixture(autouse=True)
def drawn(tmp_path, monkeypatch):
    """These tests need no plots."""
    monkeypatch.chdir(tmp_path)


def run_commands(report, elsewhere="elsewhere"):
    """Run each command of a report from another folder, and return their names."""
    page = Path(report).read_text("utf-8")
    lines = [shlex.split(html.unescape(code)) for code in re.findall("<code>(.*?)</code>", page)]
    assert page.count("selcurr-keras") == len(lines)
    Path(elsewhere).mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(elsewhere)
        for line in lines:
            cli(*line[1:])
    return [line[1] for line in lines]


def figures_in(report):
    return re.findall("<figure.*?</figure>", Path(report).read_text("utf-8"), re.S)


def assert_rows_are_found(report, file, encoding="utf-8"):
    lines = Path(file).read_text(encoding).splitlines()
    assert len(figures_in(report)) > 3 and str(Path(file).resolve()) in Path(report).read_text(
        "utf-8"
    )
    for figure in figures_in(report):
        name, line = re.search(r"<small>(.*), line (\d+)</small>", figure).groups()
        if html.unescape(name) == file:
            cells = [html.unescape(cell) for cell in re.findall("<dd[^>]*>(.*?)</dd>", figure)]
            assert lines[int(line) - 1].split(";") == cells


def test_a_table_with_a_title_and_its_own_settings():
    def save(frame, name):
        frame = frame.rename(columns={"Income (€)": "pay", "label": "Gave up?"})
        Path(name).write_text("Customers\n\n" + frame.to_csv(index=False, sep=";"), "latin-1")

    table = customers(700)
    table.loc[::25, "label"] = table.label[::25].map({"yes": "no", "no": "yes"})
    save(table, "my data.csv")
    flags = "--label-column", "Gave up?", "--encoding", "latin-1", "--column-kind", "noise=number"
    cli("train", "--data", "my data.csv", *flags, "--max-risk", 0.3, "--out", "my run")
    assert_rows_are_found("my run/report.html", "my data.csv", "latin-1")
    assert run_commands("my run/report.html") == ["calibrate", "audit"]
    assert len(pd.read_csv("elsewhere/my run-findings.csv")) == 700

    cli("calibrate", "my run", "--coverage", 0.9)
    assert "<td>None (this run)</td>" in Path("my run/report.html").read_text("utf-8")
    cli("evaluate", "--predictions", "my run/predictions/validation.npz", "--report", "file.html")
    assert run_commands("file.html") == ["calibrate"]


def test_a_run_that_is_set_aside_names_its_own_folder():
    customers(500).to_csv("t.csv", index=False)
    cli("train", "--data", "t.csv", "--out", "run")
    threshold = Path("run/metrics.json").read_text("utf-8")
    noisy = customers(500).pipe(lambda t: t.assign(label=t.label.mask(t.index % 6 == 0, "no")))
    noisy.to_csv("t.csv", index=False)
    cli("train", "--data", "t.csv", "--max-risk", 0.03, "--out", "run", "--overwrite", status=3)
    assert "calibrate" in run_commands("run/uncertified-1/report.html")
    assert Path("run/metrics.json").read_text("utf-8") == threshold


def test_pictures_are_named_by_their_files():
    folder = write_pictures(Path("pictures"), count=30)
    (folder / "cat/0.png").rename(folder / "dog/stray.png")
    cli("train", "--data", folder, "--method", "solved", "--body", "identity", "--out", "run")
    names = [re.search("<small>(.*)</small>", f)[1] for f in figures_in("run/report.html")]
    assert names and all((folder / name.replace("<wbr>", "")).is_file() for name in names)
    assert "audit" in run_commands("run/report.html")


def test_the_cost_comes_first_and_two_runs_get_their_verdict_first():
    customers(500).to_csv("t.csv", index=False)
    for name, flags in (("a", ()), ("b", ("--set", "gate.share=0"))):
        cli("train", "--data", "t.csv", "--out", f"runs/{name}", *flags)
    first = cli("compare", "runs/a", "runs/b", "--baseline", "runs/a").stdout.splitlines()[0]
    assert re.match(r"At coverage 0.8, runs/b errs .* runs/a\b", first)
    alone = cli("compare", "runs/a", "--coverage", 0.5, "--coverage", 0.8).stdout
    assert "verdict" not in alone
    cli("calibrate", "runs/b", "--review-cost", 1, "--mistake-cost", 5)
    assert cli("compare", "runs/a", "runs/b").stdout.startswith("No verdict")
    page = Path("runs/b/report.html").read_text("utf-8")
    assert page.index("An input costs") < page.index("<table") < page.index("None (this run)")
