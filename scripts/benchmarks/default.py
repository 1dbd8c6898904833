"""The plain command on a table of texts, beside ONNX Runtime's MiniLM and a logistic regression.

Usage: default TRAIN.csv TEST.csv [LABEL_COLUMN]

Each turn is a fresh process, and its clock starts once it has imported its libraries. The first run
has an empty cache, the second repeats it, and the third has a hundred more examples.
"""

import contextlib
import io
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common.rounds import show

ROUNDS, ADDED, BATCH = 3, 100, 32
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def bare(train: Path, test: Path, label: str) -> tuple[float, float]:
    """Its seconds and its test error. It sorts the texts by length too."""
    import onnxruntime
    import tokenizers
    from huggingface_hub import hf_hub_download
    from sklearn.linear_model import LogisticRegression

    began, known, new = time.perf_counter(), pd.read_csv(train), pd.read_csv(test)
    vocabulary = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()
    model = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )
    texts = [[i for i in tokenizer.encode(text).ids if i] for text in [*known.text, *new.text]]
    order, x = np.argsort([len(ids) for ids in texts]), np.empty((len(texts), 384), np.float32)
    for rows in np.array_split(order, len(order) // BATCH):
        ids = np.array([texts[r] + [0] * (len(texts[rows[-1]]) - len(texts[r])) for r in rows])
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        x[rows] = (model.run(None, inputs)[0] * np.sign(ids)[..., None]).sum(axis=1)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    classifier = LogisticRegression(C=100, max_iter=1000).fit(x[: len(known)], known[label])
    error = 1 - classifier.score(x[len(known) :], new[label])
    return time.perf_counter() - began, error


def ours(train: Path, test: Path, label: str, folder: Path) -> tuple[float, float, float]:
    """Its seconds, its test error, and the seconds that it forecast."""
    os.environ["SELCURR_CACHE"] = str(folder / "cache")
    from keras_selcurr.environment import collect_garbage_rarely, start_tensorflow

    collect_garbage_rarely()
    start_tensorflow()
    import keras_hub  # noqa: F401
    import sklearn.linear_model  # noqa: F401

    import keras_selcurr.api
    import keras_selcurr.report.pages

    began = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()) as log:
        run = keras_selcurr.api.train(
            data=train, test_data=test, label_column=label, out=folder / "run", overwrite=True
        )
    seconds, said = time.perf_counter() - began, re.search(r"about (\S+) (\w+)", log.getvalue())
    assert said
    return seconds, 1 - run.metrics["test"]["accuracy"], float(said[1]) * _UNITS[said[2]]


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result = pool.apply(work, arguments)
        pool.close()
        pool.join()
    return result


def main(train: str, test: str, label: str = "label") -> None:
    turns: dict[str, list[Any]] = {"Bare script": [], "First": [], "Second": [], "More": []}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as name:
            table, more = pd.read_csv(train), Path(name, "more.csv")
            added = table.sample(ADDED, random_state=0)
            pd.concat([table, added.assign(text="Hello. " + added.text)]).to_csv(more, index=False)
            turns["Bare script"].append(alone(bare, train, test, label))
            for turn, data in (("First", train), ("Second", train), ("More", more)):
                turns[turn].append(alone(ours, data, test, label, Path(name)))
    seconds = {turn: np.array(figures)[:, 0] for turn, figures in turns.items()}
    for turn, figures in turns.items():
        show(f"{turn}, at {figures[0][1]:.2%} error: seconds", seconds[turn], 1)
        if turn != "Bare script":
            base = "Bare script" if turn == "First" else "First"
            show(f"  over those of: {base}", seconds[turn] / seconds[base])
            show("  its forecast over them", np.array(figures)[:, 2] / seconds[turn])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
