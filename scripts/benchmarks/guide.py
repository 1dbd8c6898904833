"""The guided certificate beside the unguided one, on real predictions.

Each file's rows are a population, ranked by their confidence. Each draw takes the certifying
examples and the guide from it with replacement, so every threshold's true coverage and risk are
known. The last rows have a guide half the size of the sample, as a trained head's `tune` rows are.
"""

import sys
from pathlib import Path

import numpy as np

from keras_selcurr import NotCertifiedError
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal

DRAWS, RISKS = 300, (0.01, 0.02, 0.03, 0.05)
SIZES = ((400, 1600), (1500, 1600), (400, 200), (1500, 750))


def outcome(
    population: Predictions, sample: Predictions, risk: float, guide: Predictions | None
) -> tuple[float, bool]:
    """The true coverage, and whether the promise is broken."""
    try:
        accept = fit_rule(sample, Goal(None, risk), guide).accepts(population)
    except NotCertifiedError:
        return 0, False
    return accept.mean(), population.wrong[accept].sum() > risk * accept.sum()


def compared(p: Predictions, size: int, guiding: int, risk: float) -> np.ndarray:
    random, outcomes = np.random.default_rng(0), []
    for _ in range(DRAWS):
        sample, guide = (p.take(random.integers(len(p), size=n)) for n in (size, guiding))
        outcomes.append([outcome(p, sample, risk, each) for each in (None, guide)])
    return np.mean(outcomes, axis=0)


def main(paths: list[str]) -> None:
    populations = []
    for path in paths:
        p = read_predictions(Path(path))
        # Right or wrong is all that counts, and two classes are quick to draw.
        logits, gate = np.tile([1.0, 0], (len(p), 1)), {"foreign": p.foreign}
        populations.append(
            Predictions.from_logits(
                ["right", "wrong"], 1 * p.wrong, logits, p.confidence, rows=gate
            )
        )
        print(f"{path}: {len(p):,} predictions, {p.wrong.mean():.1%} wrong")
    print("certify  guide  risk  accepted: unguided  guided  most often broken: unguided  guided")
    for size, guiding in SIZES:
        for risk in RISKS:
            figures = np.array([compared(p, size, guiding, risk) for p in populations])
            (a, b), (c, d) = figures[..., 0].mean(axis=0), figures[..., 1].max(axis=0)
            print(f"{size:7,} {guiding:6,} {risk:5.0%} {a:19.1%} {b:7.1%} {c:28.1%} {d:7.1%}")


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit("Give one or more predictions files.")
