"""A tiny BERT with random weights, as a local KerasHub preset, and a task that it can learn."""

import keras
import keras_hub
import numpy as np

WORDS = ["good", "bad", "the", "film", "was", "very", "and", "plot"]


def write_preset(folder, layers=1, unused=0):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary += [f"[unused{number}]" for number in range(unused)]
    keras.utils.set_random_seed(0)
    keras_hub.models.BertBackbone(len(vocabulary), layers, 2, 32, 32, dropout=0).save_to_preset(
        str(folder)
    )
    keras_hub.tokenizers.BertTokenizer(vocabulary, lowercase=True).save_to_preset(str(folder))
    return folder


def sentences(count):
    """Label 1 where the text says good, and 0 where it says bad."""
    random = np.random.default_rng(0)
    return [
        (" ".join([*random.choice(WORDS[2:], random.integers(0, 5)), WORDS[1 - i % 2]]), i % 2)
        for i in range(count)
    ]


def write_reviews(file, count):
    """Write distinct texts, labelled by whether they say good more often than bad."""
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, random.integers(12, 20))) for _ in range(count)]
    rows = [f"{text},{int(text.count('good') > text.count('bad'))}\n" for text in texts]
    file.write_text("text,label\n" + "".join(rows))
    return texts
