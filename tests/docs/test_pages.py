import re
import runpy

import pytest
from scipy.stats import binom

from keras_selcurr.selection.ranking import Curve
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_results_are_those_of_the_stored_runs():
    page = (ROOT / "docs/results.md").read_text("utf-8")
    emptied = re.sub(r"(<!-- \w+ -->\n).*?(<!-- end -->)", r"\1\2", page, flags=re.DOTALL)
    assert emptied != page
    assert runpy.run_path(ROOT / "scripts/study/page.py")["filled"](emptied) == page


@pytest.mark.parametrize("arm", ["plain", "selectivenet", "curriculum"])
@pytest.mark.parametrize("table", ["cifar10-full", "full-length"])
def test_the_stored_answers_give_the_stored_figures(arm, table):
    trials = runpy.run_path(ROOT / "scripts/study/page.py")["Trials"](table)
    assert (runs := trials.details(arm))
    for seed, run in runs.items():
        for selector in ("softmax",) if arm == "plain" else ("softmax", "head"):
            risk = run["wrong"][run[f"{selector}_accepts"]].mean()
            aurc = Curve.of(run[f"{selector}_rank"], run["wrong"]).aurc
            stored = [trials.by_seed(arm, f"{selector}_{key}")[seed] for key in ("risk_80", "aurc")]
            assert [100 * risk, 100 * aurc] == pytest.approx(stored, rel=1e-4)


def test_the_table_of_examples_needed():
    text = prose(ROOT / "docs/thresholds.md").split("# How many examples it takes")[1]
    rows = re.findall(r"^\| ([\d.]+)% \| (.*) \|$", text.split("\n#")[0], re.MULTILINE)
    assert len(rows) == 6
    for percent, cells in rows:
        risk, counts = float(percent) / 100, [int(c.replace(",", "")) for c in cells.split("|")]
        for errors, count in zip((0, 1, 5, 20), counts, strict=True):
            assert binom.cdf(errors, count, risk) <= 0.05 < binom.cdf(errors, count - 1, risk)
