"""Our certificate beside SGR (Geifman and El-Yaniv 2017), on real predictions.

The files' rows together are the population, ranked by the largest probability. Each draw takes a
calibration set from it with replacement, so every threshold's true coverage and risk are known.
"""

import math
import sys
from pathlib import Path

import numpy as np
from scipy.special import bdtr

from keras_selcurr import NotCertifiedError
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.fallback import certified_threshold

DRAWS, DELTA = 500, 0.05


def ours(scores: np.ndarray, wrong: np.ndarray, risk: float) -> float:
    try:
        return certified_threshold(Curve.of(scores, wrong), risk, DELTA)
    except NotCertifiedError:
        return math.inf


def sgr(scores: np.ndarray, wrong: np.ndarray, risk: float) -> float:
    """A binary search, each step at δ/⌈log₂ m⌉, which keeps the loosest threshold that passed."""
    rising, steps = np.sort(scores), math.ceil(math.log2(len(scores)))
    low, high, loosest = 0, len(scores) - 1, math.inf
    for _ in range(steps):
        middle = (low + high) // 2
        accept = scores >= rising[middle]
        if bdtr(wrong[accept].sum(), accept.sum(), risk) <= DELTA / steps:
            high, loosest = middle, min(loosest, rising[middle])
        else:
            low = middle
    return loosest


def main(paths: list[str]) -> None:
    parts = [read_predictions(Path(path)) for path in paths]
    scores = np.concatenate([part.probabilities.max(axis=1) for part in parts])
    wrong = np.concatenate([part.wrong for part in parts])
    print(f"{len(scores):,} predictions, {wrong.mean():.1%} wrong; {DRAWS} draws, δ = {DELTA}")
    print("examples  risk  accepted: ours    SGR  promise broken: ours    SGR")
    for size in (1_000, 10_000):
        for risk in (0.01, 0.02, 0.05, 0.1, 0.15):
            random, outcomes = np.random.default_rng(0), []
            for _ in range(DRAWS):
                rows = random.integers(len(scores), size=size)
                accepts = [scores >= rule(scores[rows], wrong[rows], risk) for rule in (ours, sgr)]
                broken = [wrong[accept].sum() > risk * accept.sum() for accept in accepts]
                outcomes.append([*(accept.mean() for accept in accepts), *broken])
            a, b, c, d = np.mean(outcomes, axis=0)
            print(f"{size:8,} {risk:5.0%} {a:15.1%} {b:6.1%} {c:21.1%} {d:6.1%}")


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit("Give one or more predictions files.")
