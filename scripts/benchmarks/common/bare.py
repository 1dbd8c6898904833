"""What one would write without us: ONNX Runtime in float32, and a logistic regression.

Usage: bare.py MODEL.onnx THREADS LABEL_COLUMN SOURCE [TEST.csv]

Each batch has THREADS threads, and as many batches run at once as keep the cores busy. It prints
its test error, and the seconds of encoding and of fitting. With no test file it holds out a fifth.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

CORES = len(os.sched_getaffinity(0))
TEXTS_A_THREAD = 16
PICTURES_A_THREAD = 2


def read(label: str, source: str, test: str | None) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """Return the texts or the pictures' paths, their labels, and which of them are held out."""
    if Path(source).is_dir():
        inputs = sorted(Path(source).glob("*/*"))
        labels = np.array([path.parent.name for path in inputs])
    else:
        import pandas as pd

        table = pd.concat([first := pd.read_csv(source), *([pd.read_csv(test)] if test else [])])
        inputs, labels = table.text.tolist(), table[label].to_numpy()
    if test:
        return inputs, labels, np.arange(len(labels)) >= len(first)
    return inputs, labels, np.random.default_rng(0).random(len(labels)) < 0.2


def encode(file: str, threads: int, inputs: list[Any]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    model = onnxruntime.InferenceSession(file, options)
    are_texts = isinstance(inputs[0], str)
    order, features = (of_texts if are_texts else of_pictures)(model, inputs)
    size = threads * (TEXTS_A_THREAD if are_texts else PICTURES_A_THREAD)
    with ThreadPoolExecutor(CORES // threads) as pool:
        parts = list(pool.map(features, np.array_split(order, len(order) // size)))
    return np.concatenate(parts)[np.argsort(order)]


def of_texts(model: Any, texts: list[str]) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """Return the order of the texts' lengths, and a function from some rows to their features."""
    import tokenizers
    from huggingface_hub import hf_hub_download

    vocabulary = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()
    tokens = [[i for i in tokenizer.encode(text).ids if i] for text in texts]

    def features(rows: np.ndarray) -> np.ndarray:
        ids = np.array([tokens[r] + [0] * (len(tokens[rows[-1]]) - len(tokens[r])) for r in rows])
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        return np.einsum("btw,bt->bw", model.run(None, inputs)[0], np.float32(ids > 0))

    return np.argsort([len(ids) for ids in tokens]), features


def of_pictures(model: Any, paths: list[Path]) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    from PIL import Image

    (given,) = model.get_inputs()

    def features(rows: np.ndarray) -> np.ndarray:
        pictures = (Image.open(paths[row]).convert("RGB") for row in rows)
        pixels = [each.resize(given.shape[2:0:-1], Image.Resampling.BILINEAR) for each in pictures]
        return model.run(None, {given.name: np.array(pixels)})[0]

    return np.arange(len(paths)), features


def main(file: str, threads: str, label: str, source: str, test: str | None = None) -> None:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    inputs, y, held = read(label, source, test)
    began = time.perf_counter()
    x = encode(file, int(threads), inputs)
    encoded = time.perf_counter()
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    with threadpool_limits(1):  # on products this small, more threads only wait for each other
        classifier = LogisticRegression(C=100, tol=1e-3).fit(x[~held], y[~held])
    print(1 - classifier.score(x[held], y[held]), encoded - began, time.perf_counter() - encoded)


if __name__ == "__main__":
    main(*sys.argv[1:])
