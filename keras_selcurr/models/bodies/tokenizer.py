"""Turn strings into token ids, with TensorFlow operations that training and the export share."""

import collections
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras
import keras_hub
import numpy as np
import tensorflow as tf
import tensorflow_text

from keras_selcurr import files, limits
from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.presets import loading, preset_file

PADDING = -1
_CHUNK = 1024
# Otherwise a byte-pair tokenizer also builds a twin with `tokenizers`, which fails from its 1.0 on.
_IN_TENSORFLOW = {"_allow_python_workflow": False}


class Tokenizer(tf.Module):
    """A preset's tokenizer with its start and end tokens, padding a batch to its longest text."""

    def __init__(self, pieces: Any, max_tokens: int) -> None:
        super().__init__()
        self.pieces, self.max_tokens = pieces, max_tokens
        self._as_given = files.to_json(keras.saving.serialize_keras_object(pieces))
        self._is_bert = isinstance(pieces, keras_hub.tokenizers.WordPieceTokenizer)
        self.is_uncased = self._is_bert and pieces.lowercase
        if self.is_uncased:
            pieces.lowercase = False

    @classmethod
    def of_body(cls, body: str, max_tokens: int) -> Self:
        with loading(body) as preset:
            try:
                pieces = keras_hub.tokenizers.Tokenizer.from_preset(preset, **_IN_TENSORFLOW)
            except FileNotFoundError:
                # A multilingual BERT can have XLM-R's vocabulary in place of a vocab.txt.
                if not (proto := preset_file(preset, "sentencepiece.bpe.model")):
                    raise
                pieces = keras_hub.tokenizers.XLMRobertaTokenizer(proto, **_IN_TENSORFLOW)
            return cls(pieces, max_tokens)

    @classmethod
    def load(cls, folder: Path, max_tokens: int) -> Self:
        stored = files.read_json(folder / "tokenizer.json")
        stored["config"] |= _IN_TENSORFLOW
        pieces = keras.saving.deserialize_keras_object(stored, safe_mode=True)
        pieces.load_assets(str(folder))
        return cls(pieces, max_tokens)

    def save(self, folder: Path) -> None:
        files.write_text(folder / "tokenizer.json", self._as_given)
        self.pieces.save_assets(str(folder))

    def for_words(self, texts: Sequence[str], min_rows: int) -> Self:
        """Return a tokenizer for the words view, which knows the texts' frequent characters.

        BERT's vocabulary has no emoji, but it has places that were never used. Characters that it
        lacks get two of them each, for the start of a word and for its inside, if at least
        `min_rows` distinct texts have them.
        """
        if (size := self.pieces.vocabulary_size()) > limits.VOCABULARY:
            raise InputError(
                f"The words view takes a vocabulary of {limits.VOCABULARY:,} tokens, but the "
                f"body's has {size:,}. Use --method solved."
            )
        unusual = [text for text in texts if not text.isascii()]
        if not (self._is_bert and unusual):
            return self
        vocabulary = self.pieces.get_vocabulary()
        normal = self._normalised(tf.constant(["".join(set(text)) for text in unusual])).numpy()
        counts = collections.Counter(c for text in normal for c in sorted(set(text.decode())))
        known = {*map(chr, range(128)), *vocabulary}
        distinct = collections.Counter(
            c
            for text in dict(zip(unusual, normal, strict=True)).values()
            for c in set(text.decode())
        )
        new = [c for c, count in counts.most_common() if count > 1 and c not in known]
        pieces = [form for c in new for form in (c, self.pieces.suffix_indicator + c)]
        free = [place for place, word in enumerate(vocabulary) if word.startswith("[unused")]
        placed = zip(free, (piece for piece in pieces if piece not in known), strict=False)
        if not (changes := {at: piece for at, piece in placed if distinct[piece[-1]] >= min_rows}):
            return self
        self.pieces.set_vocabulary([changes.get(i, word) for i, word in enumerate(vocabulary)])
        return self

    def coverage(self, texts: Sequence[str]) -> tuple[np.ndarray, collections.Counter[str]]:
        """Return the whole length of each text in tokens, and the words that it does not know."""
        words = sorted({word for text in texts for word in text.split()})
        ids = tf.function(self._ids, [tf.TensorSpec([None], tf.string)], autograph=False)
        names = ("oov_token", "unk_token")
        unknown = next((getattr(self.pieces, n) for n in names if hasattr(self.pieces, n)), None)
        own = self.pieces.token_to_id(unknown) if unknown else None
        found = zip(words, ids(tf.constant(words, tf.string)).to_list(), strict=True)
        misses = {word: each.count(own) for word, each in found}
        missed = (word for text in texts for word in text.split() for _ in range(misses[word]))
        return ids(tf.constant(list(texts))).row_lengths().numpy(), collections.Counter(missed)

    def unused(self) -> Self:
        """Return a tokenizer that has seen no text.

        A byte-pair tokenizer remembers every word that it has seen, and an export must not.
        """
        if not isinstance(self.pieces, keras_hub.tokenizers.BytePairTokenizer):
            return self
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder))
            return self.load(Path(folder), self.max_tokens)

    def _normalised(self, texts: Any) -> Any:
        # KerasHub keeps accents, folds case where BERT lowers it (ß becomes ss), and knows only
        # ASCII spaces. The weights were trained with the rules below.
        texts = tf.strings.regex_replace(texts, r"[\t\n\r\p{Z}]", " ")
        texts = tf.strings.regex_replace(texts, r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]", "")
        if not self.is_uncased:
            return texts
        texts = tf.strings.regex_replace(
            tensorflow_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", ""
        )
        return tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"), encoding="utf-8")

    def _ids(self, texts: Any) -> Any:
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        return self.pieces(self._normalised(texts) if self._is_bert else texts)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, texts: Any) -> Any:
        ids = self._ids(texts)
        ends = [getattr(self.pieces, f"{end}_token_id", None) for end in ("start", "end")]
        start, end = (
            tf.fill([tf.size(texts), int(token is not None)], token or 0) for token in ends
        )
        ids = tf.cast(ids[:, : self.max_tokens - 2], tf.int32)
        return tf.concat([start, ids, end], axis=1).to_tensor(PADDING)

    @property
    def end(self) -> int:
        """The id of the token that ends a text, or the padding if there is none."""
        token = getattr(self.pieces, "end_token_id", None)
        return PADDING if token is None else token

    @property
    def traced(self) -> Any:
        """Saving a model does not trace this a second time."""
        return self.__call__.get_concrete_function()

    @property
    def has_tables(self) -> bool:
        return any(tensor.dtype == tf.resource for tensor in self.traced.captured_inputs)

    def encode(self, texts: Any) -> np.ndarray:
        """Return all the texts' ids in one array, as wide as the longest needs."""
        blocks = [
            self(tf.constant(list(texts[start : start + _CHUNK]), tf.string)).numpy()
            for start in range(0, len(texts), _CHUNK)
        ]
        width = max(block.shape[1] for block in blocks)
        return np.concatenate(
            [np.pad(b, [(0, 0), (0, width - b.shape[1])], constant_values=PADDING) for b in blocks]
        )
