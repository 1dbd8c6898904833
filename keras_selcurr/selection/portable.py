"""Thresholds for other people's models, which may apply them in float32 or in float64."""

import numpy as np

from keras_selcurr.selection.ranking import between

_FLOAT32 = np.finfo(np.float32)
# Two float32 softmaxes of the same logits differ by a few units in the last place.
_ROUNDING = 4 * float(_FLOAT32.eps)


def as_float32(scores: np.ndarray) -> np.ndarray:
    """Rounded to float32, but held as float64, so that a threshold fits between any two."""
    return np.clip(scores, _FLOAT32.min, _FLOAT32.max).astype(np.float32).astype(np.float64)


def tied_within_rounding(scores: np.ndarray) -> np.ndarray:
    """Scores that another implementation could put in another order all become their lowest."""
    values, places = np.unique(scores, return_inverse=True)
    apart = np.append(True, np.diff(values) > _ROUNDING * np.maximum(1, np.abs(values[1:])))
    return values[apart][np.cumsum(apart) - 1][places]


def centred(threshold: float, scores: np.ndarray, accepted: np.ndarray) -> float:
    """The threshold moved to the middle of the gap between accepted and other scores."""
    if accepted.all():
        return threshold
    return between(scores[~accepted].max(), scores[accepted].min())
