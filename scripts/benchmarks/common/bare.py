"""What one would write without us: ONNX Runtime in float32, and a logistic regression.

Usage: bare.py MODEL.onnx LABEL_COLUMN SOURCE [TEST.csv]

It prints its test error. Without a test file it holds out a fifth. Texts are sorted by length.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from sklearn.linear_model import LogisticRegression

TEXTS_AT_ONCE = 32
PICTURES_AT_ONCE = 4


def of_texts(model: onnxruntime.InferenceSession, texts: list[str]) -> np.ndarray:
    import tokenizers
    from huggingface_hub import hf_hub_download

    vocabulary = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()
    tokens = [[i for i in tokenizer.encode(text).ids if i] for text in texts]
    order, x = np.argsort([len(ids) for ids in tokens]), np.empty((len(texts), 384), np.float32)
    for rows in np.array_split(order, len(order) // TEXTS_AT_ONCE):
        ids = np.array([tokens[r] + [0] * (len(tokens[rows[-1]]) - len(tokens[r])) for r in rows])
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        x[rows] = (model.run(None, inputs)[0] * np.sign(ids)[..., None]).sum(axis=1)
    return x


def of_pictures(model: onnxruntime.InferenceSession, paths: list[Path]) -> np.ndarray:
    from PIL import Image

    (given,) = model.get_inputs()

    def read(path: Path) -> np.ndarray:
        picture = Image.open(path).convert("RGB")
        return np.asarray(picture.resize(given.shape[2:0:-1], Image.Resampling.BILINEAR))

    with ThreadPoolExecutor() as pool:
        pixels = np.array(list(pool.map(read, paths)))
    batches = np.array_split(pixels, len(pixels) // PICTURES_AT_ONCE)
    return np.concatenate([model.run(None, {given.name: batch})[0] for batch in batches])


def main(file: str, label: str, source: str, test: str | None = None) -> None:
    model = onnxruntime.InferenceSession(file)
    if Path(source).is_dir():
        paths = sorted(Path(source).glob("*/*"))
        x, y = of_pictures(model, paths), np.array([path.parent.name for path in paths])
    else:
        import pandas as pd

        table = pd.concat(
            [pd.read_csv(name) for name in (source, test) if name], keys=range(1 + bool(test))
        )
        x, y = of_texts(model, table.text.tolist()), table[label].to_numpy()
    held = np.random.default_rng(0).random(len(y)) < 0.2
    if test:
        held = table.index.get_level_values(0) == 1
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    classifier = LogisticRegression(C=100, max_iter=1000).fit(x[~held], y[~held])
    print(1 - classifier.score(x[held], y[held]))


if __name__ == "__main__":
    main(*sys.argv[1:])
