"""A run's tokenizer in the format of Hugging Face's `tokenizers`, which needs no TensorFlow."""

import base64
import importlib
from typing import Any

import keras_hub

from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.tokenizer import Tokenizer

Json = dict[str, Any]


def as_hugging_face(tokenizer: Tokenizer) -> Json:
    """Describe the tokenizer as a tokenizer.json does.

    It adds the start and end tokens, and cuts a text as the run does. It does not pad.
    """
    pieces, kinds = tokenizer.pieces, keras_hub.tokenizers
    if isinstance(pieces, kinds.WordPieceTokenizer):
        own = _word_pieces(pieces, tokenizer.is_uncased)
    elif isinstance(pieces, kinds.RobertaTokenizer):
        own = _byte_pairs(pieces)
    elif isinstance(pieces, kinds.XLMRobertaTokenizer):
        own = _sentence_pieces(pieces)
    else:
        raise InputError(
            f"A {type(pieces).__name__} cannot be written as tokenizer.json. Those of BERT, "
            "DistilBERT, RoBERTa and XLM-R can. Export this run as a saved-model."
        )
    start, end = (
        [pieces.start_token, pieces.start_token_id],
        [pieces.end_token, pieces.end_token_id],
    )
    cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
    return {
        "version": "1.0",
        "truncation": {"max_length": tokenizer.max_tokens, **cut},
        "padding": None,
        "added_tokens": [],
        "post_processor": {"type": "BertProcessing", "cls": start, "sep": end},
        "decoder": None,
    } | own


def _word_pieces(pieces: Any, uncased: bool) -> Json:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": pieces.split_on_cjk,
            "strip_accents": uncased or pieces.strip_accents,
            "lowercase": uncased,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": pieces.oov_token,
            "continuing_subword_prefix": pieces.suffix_indicator,
            "max_input_chars_per_word": 100,
            "vocab": {word: place for place, word in enumerate(pieces.get_vocabulary())},
        },
    }


def _byte_pairs(pieces: Any) -> Json:
    merges = [line for line in pieces.merges if not line.startswith("#version")]
    # KerasHub keeps an empty line as one token, where RoBERTa's own code makes two.
    pattern = {"Regex": r"\s+\n(?=\S)"}
    breaks = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
    in_bytes = {
        "type": "ByteLevel",
        "add_prefix_space": pieces.add_prefix_space,
        "trim_offsets": True,
    }
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "added_tokens": [
            {"id": pieces.vocabulary[token], "content": token, "special": True, **flags}
            for token in sorted(set(pieces.unsplittable_tokens), key=pieces.vocabulary.get)
        ],
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [breaks, in_bytes]},
        "model": {"type": "BPE", "vocab": pieces.vocabulary, "merges": merges},
    }


def _sentence_pieces(pieces: Any) -> Json:
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
    proto = schema.ModelProto.FromString(pieces.proto)
    # XLM-R puts four tokens of its own in place of SentencePiece's first three. With a space in
    # their names no text can spell them, as none can in the run.
    words = [[f" {word}", 0.0] for word in pieces.special_tokens]
    words += [[each.piece, each.score] for each in proto.pieces[3:]]
    table = base64.b64encode(proto.normalizer_spec.precompiled_charsmap).decode()
    marked = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": table},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, marked],
        },
        "model": {"type": "Unigram", "unk_id": pieces.unk_token_id, "vocab": words},
    }
