"""What the held-out rows that tune a trained network buy, and what they cost.

Each file has a run's predictions, and is a population. Each draw takes a validation split from it.
Some of its rows fit the temperature and choose the selector, and the others certify half of the
population's error. The figures are those of the whole population.
"""

from pathlib import Path

import click
import numpy as np

from keras_selcurr.arrays import softmax
from keras_selcurr.data.score_files import read_predictions
from keras_selcurr.selection.metrics import calibration_error, fit_temperature
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import SELECTORS, best_selector, fit_selectors

SIZES = (450, 1500)
TUNING = (0, 25, 50, 150, 500)


def outcome(p: Predictions, tune: np.ndarray, certify: np.ndarray) -> tuple[float, float]:
    """The share accepted and the ECE."""
    logits = p.logits * p.temperature
    if len(tune):
        logits = logits / fit_temperature(logits[tune], p.labels[tune], p.target)
        selectors = fit_selectors(HeadOutputs(logits[tune]), p.wrong[tune])
        own = HeadOutputs(logits[tune])
        scores = {name: each.score(own) for name, each in selectors.items() if each.suits(own)}
        heads = {name: score[tune] for name, score in p.scores.items() if name == "head"}
        name = best_selector(scores | heads, p.wrong[tune])
        confidence = p.scores[name] if name in heads else selectors[name].score(HeadOutputs(logits))
    else:
        confidence = SELECTORS["softmax"]().score(HeadOutputs(logits))
    ranked = Predictions(p.classes, p.labels, p.logits, p.probabilities, confidence)
    rule = ThresholdCounts.of(ranked.take(certify), Goal()).certified(p.wrong.mean() / 2) or Rule()
    ece = calibration_error(softmax(logits, np).max(axis=1), p.wrong)
    return float(rule.accepts(ranked).mean()), ece


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--draws", default=100, show_default=True)
def main(files: tuple[Path, ...], draws: int) -> None:
    for path in files:
        p = read_predictions(path)
        print(f"{path}: {len(p):,} predictions, {p.wrong.mean():.1%} wrong")
        print("validation  tuning  accepted    ECE")
        for size in SIZES:
            samples = np.random.default_rng(0).integers(len(p), size=(draws, size))
            for count in (count for count in TUNING if count <= size / 3):
                share, ece = np.mean([outcome(p, s[:count], s[count:]) for s in samples], axis=0)
                print(f"{size:10,} {count:7,} {share:9.1%} {ece:6.1%}")


if __name__ == "__main__":
    main()
