"""A frozen body's features, each computed once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr import forecast
from keras_selcurr.data.feature_cache import feature_cache
from keras_selcurr.predictors.encoder import Encoder
from keras_selcurr.progress import Progress


@dataclass(frozen=True)
class Encoded:
    """`seconds` is the time that the features took when they were first computed."""

    features: np.ndarray
    seconds: float = 0.0


def frozen_features(encoder: Encoder, parts: Sequence[Any], stage: str) -> list[Encoded]:
    """Of several sets of prepared inputs."""
    if not encoder.is_cached:
        return [Encoded(encoder.features(part, stage)) for part in parts]
    keys = [_keys(encoder, part) for part in parts]
    features = [np.empty((len(part), encoder.width), np.float32) for part in parts]
    seconds = [np.zeros(len(part)) for part in parts]
    with feature_cache(encoder.identity) as cache:
        missing = list(map(cache.fill, keys, features, seconds))
        # Where an input comes again, its first place, as a part and a row.
        first: dict[bytes, tuple[int, int]] = {}
        new = [
            np.array([r for r in rows if first.setdefault(keys[p][r], (p, r)) == (p, r)], int)
            for p, rows in enumerate(missing)
        ]
        forecast.spare(sum(map(len, parts)) - len(first))
        with Progress(stage, len(first)) as progress:
            for p, part in enumerate(parts):
                for batch in encoder.batches(part, new[p]):
                    rows, took = batch.rows, batch.seconds / len(batch.rows)
                    features[p][rows], seconds[p][rows] = batch.features, took
                    for row in rows:
                        cache.add(keys[p][row], features[p][row], took)
                    forecast.observe(batch.passes, batch.seconds)
                    progress.advance(len(rows))
    for p, rows in enumerate(missing):
        for row in np.setdiff1d(rows, new[p]):
            part, place = first[keys[p][row]]
            features[p][row] = features[part][place]
    return [Encoded(each, float(took.sum())) for each, took in zip(features, seconds, strict=True)]


def _keys(encoder: Encoder, prepared: Any) -> list[bytes]:
    """From the very pixels or tokens that the body reads."""
    keys = []
    for start in range(0, len(prepared), encoder.reader.batch_size):
        batch = prepared[np.arange(start, min(start + encoder.reader.batch_size, len(prepared)))]
        for one in batch[:, None]:
            keys.append(hashlib.sha256(encoder.reader.trimmed(one).tobytes()).digest()[:16])
    return keys
