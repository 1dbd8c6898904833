"""From strings to token ids, as TensorFlow operations that training and the export share."""

from pathlib import Path
from typing import Any

import keras_hub
import numpy as np
import tensorflow as tf
import tensorflow_text

from keras_selcurr.models.pretrained import loading

PADDING = -1
_CHUNK = 1024


class Tokenizer(tf.Module):
    """A preset's tokenizer with its start and end tokens, padding a batch to its longest text."""

    def __init__(self, body: str, max_tokens: int) -> None:
        super().__init__()
        with loading(body) as preset:
            self.pieces = keras_hub.tokenizers.Tokenizer.from_preset(preset)
        self.max_tokens = max_tokens
        self._is_bert = isinstance(self.pieces, keras_hub.tokenizers.WordPieceTokenizer)
        self._uncased = self._is_bert and self.pieces.lowercase
        if self._uncased:
            self.pieces.lowercase = False

    def save(self, folder: Path) -> None:
        """Write a preset folder, which can be given as `body` to get the same tokenizer back."""
        if self._is_bert:
            self.pieces.lowercase = self._uncased
        self.pieces.save_to_preset(str(folder))
        if self._is_bert:
            self.pieces.lowercase = False

    def _normalised(self, texts: Any) -> Any:
        # KerasHub keeps accents, folds case where BERT lowers it (ß becomes ss), and knows only
        # ASCII spaces. The weights were trained with the rules below.
        texts = tf.strings.regex_replace(texts, r"[\t\n\r\p{Z}]", " ")
        texts = tf.strings.regex_replace(texts, r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]", "")
        if not self._uncased:
            return texts
        texts = tf.strings.regex_replace(
            tensorflow_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", ""
        )
        return tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"), encoding="utf-8")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, texts: Any) -> Any:
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        ids = self.pieces(self._normalised(texts) if self._is_bert else texts)
        ends = [getattr(self.pieces, f"{end}_token_id", None) for end in ("start", "end")]
        start, end = (
            tf.fill([tf.size(texts), int(token is not None)], token or 0) for token in ends
        )
        ids = tf.cast(ids[:, : self.max_tokens - 2], tf.int32)
        return tf.concat([start, ids, end], axis=1).to_tensor(PADDING)

    def encode(self, texts: Any) -> np.ndarray:
        """All the texts' ids in one array, as wide as the longest needs."""
        blocks = [
            self(tf.constant(list(texts[start : start + _CHUNK]), tf.string)).numpy()
            for start in range(0, len(texts), _CHUNK)
        ]
        width = max(block.shape[1] for block in blocks)
        return np.concatenate(
            [np.pad(b, [(0, 0), (0, width - b.shape[1])], constant_values=PADDING) for b in blocks]
        )
