"""An export's tokenizer.json, which turns texts into the run's own token ids without TensorFlow."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np

from keras_selcurr import files
from keras_selcurr.runs.damage import reading

TOKENIZER_FILE = "tokenizer.json"
# To a run's WordPiece tokenizer a longer word is unknown. The file can only limit its characters.
_WORD_BYTES = 100


class ExportedTokenizer:
    """A function from a text to its ids, cut to the model's length."""

    def __init__(self, folder: Path) -> None:
        import tokenizers

        with reading(folder / TOKENIZER_FILE, "export the run again."):
            stored = files.read_json(folder / TOKENIZER_FILE)
            uncut = json.dumps(stored | {"truncation": None})
            self._tokenizer = tokenizers.Tokenizer.from_str(uncut).compile()
            self._model, self._max_tokens = stored["model"], stored["truncation"]["max_length"]

    def __call__(self, text: str) -> np.ndarray:
        ids = np.array(self._tokenizer.encode(text).ids, np.int32)
        if self._model["type"] == "WordPiece" and not text.isascii():
            ids = self._without_long_words(ids)
        if len(ids) > self._max_tokens:
            return np.append(ids[: self._max_tokens - 1], ids[-1])
        return ids

    def _without_long_words(self, ids: np.ndarray) -> np.ndarray:
        sizes, begins = self._pieces[:, ids]
        words = np.cumsum(begins)
        is_long = np.bincount(words, sizes)[words] > _WORD_BYTES
        unknown = np.int32(self._model["vocab"][self._model["unk_token"]])
        return np.where(is_long, unknown, ids)[(begins > 0) | ~is_long]

    @cached_property
    def _pieces(self) -> np.ndarray:
        """Two rows with a value for each id: its size in bytes, and whether it begins a word."""
        vocabulary, prefix = self._model["vocab"], self._model["continuing_subword_prefix"]
        table = np.zeros((2, max(vocabulary.values()) + 1), int)
        table[:, list(vocabulary.values())] = [
            [len(piece.removeprefix(prefix).encode()) for piece in vocabulary],
            [not piece.startswith(prefix) for piece in vocabulary],
        ]
        return table
