"""Folders of documents, long texts, and characters that the tokenizer lacks."""

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr import InputError, limits
from tests.helpers import cli, cli_json
from tests.text_preset import WORDS, write_preset

pytestmark = pytest.mark.slow


def write_documents(folder, count, seed=0):
    """Only a word after the first 150 tells the class."""
    random = np.random.default_rng(seed)
    for number in range(count):
        name = WORDS[number % 2]
        words = [*random.choice(WORDS[2:], random.integers(150, 400)), name, "\nplot"]
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"{number}.{'md' if number % 3 else 'TXT'}").write_text(" ".join(words))
    return folder


@pytest.fixture(scope="module")
def folder(made_once):
    def train(folder):
        write_documents(folder / "docs", 160), write_documents(folder / "new", 20, seed=1)
        (folder / "docs/good/scan.pdf").write_bytes(b"%PDF")
        body = write_preset(folder / "preset", layers=2)
        said = cli("train", "--data", folder / "docs", "--body", body, "--out", folder / "run")
        (folder / "said.txt").write_text(said.stderr, "utf-8")

    return made_once("documents", train)


def test_long_documents_are_read_to_their_end(folder):
    said = (folder / "said.txt").read_text("utf-8")
    assert "the body reads 4 pieces of 128 tokens, and leaves nothing unread" in said
    assert "not documents are left out: 1 × .pdf" in said
    assert cli_json("evaluate", folder / "run", "--data", folder / "new")["accuracy"] == 1


def test_a_length_that_the_user_sets_stands_and_its_cost_is_said(folder, tmp_path, no_export):
    flags = ["--body", folder / "preset", "--set", "model.max_tokens=32", "--out", tmp_path / "r"]
    said = cli("train", "--data", folder / "docs", *flags).stderr
    assert "the body reads 32 tokens, and leaves 8" in said


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_predict_gives_a_row_for_each_file_in_every_format(folder, tmp_path, format):
    export = keras_selcurr.load(folder / "run").export(tmp_path / "e", format=format)
    ours, theirs = (
        pd.DataFrame(cli_json("predict", model, folder / "new", "--top", 1)["predictions"])
        for model in (folder / "run", export)
    )
    assert [name.split("/")[-2] for name in ours.input] == ours.label.tolist() and len(ours) == 20
    pd.testing.assert_frame_equal(ours, theirs, atol=2e-3, rtol=2e-3)


def test_reviewed_answers_find_their_documents(folder, tmp_path):
    cli("predict", folder / "run", folder / "new", "--out", tmp_path / "a.csv")
    answers = pd.read_csv(tmp_path / "a.csv")
    answers.assign(truth=answers.label).to_csv(tmp_path / "a.csv", index=False)
    assert cli_json("evaluate", folder / "run", "--data", tmp_path / "a.csv")["accuracy"] == 1


def test_a_document_in_another_encoding_is_named_or_skipped(folder, tmp_path):
    (write_documents(tmp_path, 2) / "good/old.txt").write_bytes("très good".encode("cp1252"))
    assert "old.txt is not UTF-8" in cli("predict", folder / "run", tmp_path, status=2).stderr
    for flags, labelled in ((["--skip-broken"], 2), (["--encoding", "cp1252"], 3)):
        rows = cli_json("predict", folder / "run", tmp_path, *flags)["predictions"]
        assert (len(rows), sum(row["label"] is not None for row in rows)) == (3, labelled)


def test_the_audit_names_files(folder):
    found = keras_selcurr.audit(folder / "new", settings={"body": str(folder / "preset")})
    assert "good/0.TXT" in found.example.tolist()


def moods():
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    return [" ".join(random.choice(WORDS, 5)) + "😀😡"[label] for label in labels], labels


def test_a_label_that_only_an_emoji_carries_is_learnt(tmp_path):
    body = str(write_preset(tmp_path / "preset", unused=6))
    run = keras_selcurr.train(data=moods(), body=body, out=tmp_path / "run")
    assert run.metrics["test"]["accuracy"] == 1
    (tmp_path / "new.txt").write_text(
        "the film was very good😡\nthe film was very good😀\n", "utf-8"
    )
    for model in (run.path, run.export(tmp_path / "e", format="onnx")):
        rows = cli_json("predict", model, tmp_path / "new.txt")["predictions"]
        assert [row["label"] for row in rows] == ["1", "0"]


def test_or_the_run_says_why_not(folder, tmp_path, no_export, capsys):
    keras_selcurr.train(data=moods(), body=str(folder / "preset"), out=tmp_path / "run")
    assert "100% of the texts have words that the tokenizer does not" in capsys.readouterr().err


def test_the_limit_of_the_vocabulary(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "VOCABULARY", 10)
    with pytest.raises(InputError, match="vocabulary of 10 tokens, but the body's has 13"):
        keras_selcurr.train(data=moods(), body=str(folder / "preset"), out=tmp_path / "run")
