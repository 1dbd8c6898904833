"""Awkward columns go through a run and its exports, and people are shown them as typed."""

import contextlib
import html
import json
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr import InputError, LabellingProject, NotCertifiedError
from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy.checking import ROUNDING
from keras_selcurr.labelling.sheets import read_classes
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from tests.awkward import awkward, frame_of
from tests.deploy.test_server import serving
from tests.helpers import cli, cli_json

pytestmark = pytest.mark.usefixtures("few_trees")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@pytest.mark.slow
def test_one_answer_by_every_route_and_in_every_export():
    columns = awkward(0, 700)
    typed, own = frame_of(columns, "typed"), frame_of(columns, "own")[600:]
    labels = np.where([code[-1:] in "13" for code in columns["shop_id"].values], "late", "prompt")
    typed.assign(label=labels)[:600].to_csv("t.csv", index=False)
    cli("train", "--data", "t.csv", "--max-risk", 0.05, "--out", "run")
    run, fresh = keras_selcurr.load("run"), typed[600:]
    expected = run.predict(fresh)
    assert expected.accept.mean() > 0.8
    assert (expected.label != labels[600:])[expected.accept].mean() < 0.05
    assert "it trained on" in cli("calibrate", "run", "--data", "t.csv", status=2).stderr

    def check(answers, rows=slice(None)):
        answers = pd.DataFrame(answers)
        assert answers.accept.tolist() == expected.accept[rows].tolist()
        np.testing.assert_allclose(
            answers.confidence, expected.confidence[rows], ROUNDING, ROUNDING
        )

    check(run.predict(own).to_frame())
    check(run.predict(fresh.iloc[7].to_dict()).to_frame(), [7])
    order = np.random.default_rng(0).permutation(len(fresh))
    fresh.iloc[order].to_excel("new.xlsx", index=False)
    for model in ("run", *(run.export(format, format=format) for format in ("onnx", "litert"))):
        check(cli_json("predict", model, "new.xlsx")["predictions"], order)
    inputs = json.loads(Path("run/saved_model/assets.extra/selcurr.json").read_text("utf-8"))[
        "inputs"
    ]
    raw = {
        c["input"]: getattr(columns[c["name"]], "values" if c["kind"] == "number" else "typed")[
            600:
        ]
        for c in inputs
    }
    signature = tf.saved_model.load("run/saved_model").signatures["serving_default"]
    outputs = signature(**{name: tf.constant(cells) for name, cells in raw.items()})
    check({name: outputs[name].numpy() for name in ("accept", "confidence")})
    with serving("onnx") as server:
        for request in (fresh.to_dict("records"), pd.DataFrame(raw).to_dict("records")):
            check(server.ask("/v1/models/m:predict", {"instances": request})["predictions"])


def invoices(count=300):
    random = np.random.default_rng(0)
    amounts = random.integers(1000, 9000, count)
    frame = pd.DataFrame(
        {
            "invoice": [f"INV-{row:05}" for row in range(count)],
            "amount": [f"${amount:,}.00" for amount in amounts],
            "account": random.choice(["555000111", "987654321"], count),
            "zip": random.choice(["00501", "10115"], count),
            "country": random.choice(["NA", "DE", "<b>FR"], count),
            "sent": [f"Tue Sep {1 + row % 28:02} 2024 09:38:00 GMT-0500" for row in range(count)],
            "source": random.choice(["mail", "web"], count),
            **{f"x{place}": random.integers(3, size=count).astype(str) for place in range(8)},
        }
    )
    return frame, np.where(amounts > 5000, "high", "low")


def save_with_title(frame, path):
    """Write a title and an empty line above each row, so that row i stands on line 2i + 4."""
    header, *rows = frame.to_csv(index=False).splitlines()
    Path(path).write_text("\n\n".join(["Invoices\n" + header, *rows]))


def test_the_report_and_the_audit_show_the_whole_row_and_its_line(no_export):
    frame, labels = invoices()
    labels[(wrong := int(frame.amount.argmax()))] = "low"
    save_with_title(frame.assign(label=labels), "t.csv")
    cli("audit", "--data", "t.csv", "--out", "a.csv", "--report", "a.html")
    found = read("a.csv")
    rows = found.example.astype(int)
    assert found.line.astype(int).tolist() == (2 * rows + 4).tolist()
    assert found[frame.columns].equals(frame.iloc[rows].reset_index(drop=True))
    cli("train", "--data", "t.csv", "--out", "run", "--set", "data.ignore_columns=account")
    assert "555000111" not in Path("run/report.html").read_text("utf-8")
    gallery = json.loads(Path("run/gallery.json").read_text("utf-8"))
    name, shown = next(iter((gallery["mistakes"] | gallery["foreign"]).items()))
    given = frame.assign(label=labels).drop(columns="account").iloc[int(name)]
    assert dict(shown["cells"]) == given.to_dict()
    assert shown["place"] == f"t.csv, line {2 * int(name) + 4}"
    page = Path("a.html").read_text("utf-8")
    assert f"t.csv, line {2 * wrong + 4}<" in page and "<b>FR" not in page
    assert all(f">{html.escape(cell)}</dd>" in page for cell in frame.iloc[wrong])


def begin(data):
    return LabellingProject.create("p", data=data, classes=["high", "low"], max_risk=0.2)


@pytest.mark.parametrize("in_memory", [False, True])
def test_questions_and_labels_have_the_pools_own_cells(in_memory):
    frame = invoices()[0]
    save_with_title(frame, "pool.csv")
    project = begin(frame if in_memory else "pool.csv")
    cli("label", "p", "--ask", 10, "--out", "q.csv")
    rows = (asked := read("q.csv")).example.astype(int)
    assert asked[frame.columns].equals(frame.iloc[rows].reset_index(drop=True))
    assert "line" not in asked if in_memory else asked.line.astype(int).equals(2 * rows + 4)
    with pytest.raises(NotCertifiedError):
        project.finish()
    labels = read("p/labels.csv")
    assert list(labels)[:3] == ["example", "label", "source"]
    assert labels.iloc[:, 3:].equals(frame.rename(columns={"source": "input_source"}))


def test_what_people_type_into_an_empty_column_of_the_pool_is_not_replaced():
    begin(invoices()[0].assign(note=""))
    ask = "label", "p", "--ask", 5, "--out", "q.csv"
    cli(*ask)
    cli(*ask)
    read("q.csv").assign(note="ask Finance").to_csv("q.csv", index=False)
    assert "has entries under note" in cli(*ask, status=2).stderr


def test_an_embedding_is_shown_but_not_copied_for_every_row():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 128))).add_prefix("e")
    project = begin(frame.assign(key=[f"k{row}" for row in range(300)]))
    assert {"key", "e127"} <= set(project.ask(1))
    with pytest.raises(NotCertifiedError):
        project.finish()
    assert list(read("p/labels.csv")) == ["example", "label", "source", "key"]


def test_a_pool_whose_zones_a_release_misread_still_opens():
    frame = invoices()[0]
    frame.assign(sent=frame.sent.str.replace("GMT-", "+")).to_csv("pool.csv", index=False)
    begin("pool.csv")  # with the times that the release made of the real pool
    frame.to_csv("pool.csv", index=False)
    with pytest.raises(InputError, match="has changed"):
        LabellingProject("p")
    with contextlib.closing(sqlite3.connect("p/answers.sqlite")) as database, database:
        [(pool,)] = database.execute("SELECT value FROM records WHERE name = 'pool'")
        pool = pool.replace('"semicolons": false', '"semicolons": null')
        database.execute("UPDATE records SET value = ? WHERE name = 'pool'", [pool])
    assert len(LabellingProject("p").ask(5)) == 5


def test_a_releases_columns_read_later_rows_as_they_read_the_training_data():
    columns = [
        {"name": "shop_id", "kind": "category", "categories": ["1", "9100000000000004"]},
        {"name": "uv_index", "kind": "category", "categories": ["26.699999999999999"]},
        {"name": "zip", "kind": "category", "categories": ["00501", "501"]},
        {"name": "bay", "kind": "number"},
        {"name": "born", "kind": "date", "day_first": False},
    ]
    reader = reader_of(Facts(kind="table", classes=["a"], columns=columns))
    rows = [["001", "26.7", "00501", "1_12", "8/14/62"], [2**53 + 1, 3, 501, "1.200,5", "8/14/76"]]
    records = [dict(zip(reader.places(), row, strict=True)) for row in rows]
    assert reader.from_python(records, DataSettings).tolist() == [
        ["1", "26.699999999999999", "00501", 112, "2062-08-14T00:00"],
        [str(2**53), "3", "501", 1200.5, "1976-08-14T00:00"],
    ]


@pytest.mark.parametrize(
    "text, classes",
    [
        ("class,description\nrefund,Wants money back\nfees,Charges\n", None),
        ("refund,Wants money back\nfees,Charges\n", None),
        ('Name;Description\r\n"refund";Wants money back\r\nfees; Charges', None),
        ("class\tdescription\nrefund\tWants money back\nfees\tCharges\n", None),
        ("Paris, France\nRome, Italy\n", ["Paris, France", "Rome, Italy"]),
        ("under 1,000\nover 1,000\n", ["under 1,000", "over 1,000"]),
    ],
)
def test_classes_with_descriptions_as_people_save_them(text, classes):
    Path("classes.txt").write_text(text)
    described = {"refund": "Wants money back", "fees": "Charges"}
    assert read_classes("classes.txt", None) == (
        dict.fromkeys(classes, "") if classes else described
    )
