from html.parser import HTMLParser

import numpy as np

from keras_selcurr.report.pages import run_page
from keras_selcurr.report.views import predictions_view
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Rule

HOSTILE = '"><script>alert(1)</script>$\\x$'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_and_nothing_is_fetched():
    labels = np.arange(100).repeat(20)
    logits = np.linspace(6, 4, 2000)[:, None] * np.eye(100)[np.where(labels == 0, 1, labels)]
    classes = [HOSTILE, *map(str, range(1, 100))]
    p = Predictions.from_logits(classes, labels, logits).with_arrays(
        {"examples": np.array([HOSTILE] * 2000)}
    )
    about = RunRecord(
        classes=[], selector="softmax", threshold=0.1, certificate=None, calibration=None
    )
    page = Page(
        run_page(
            predictions_view(
                HOSTILE, about, p, evaluate(p, Rule(0.1)), {HOSTILE: {"text": HOSTILE}}
            )
        )
    )
    assert "script" not in page.tags
    assert f"The class {HOSTILE} is much worse: 20 of its 20" in page.text
    assert page.tags.count("q") == 20
    assert "The other 80 classes" in page.text
    assert len(page.sources) == 2
    assert all(source.startswith("data:") for source in page.sources)
