"""Our certificate beside SGR (Geifman and El-Yaniv 2017), on real predictions.

Each file's rows are a population, ranked by their confidence. Each draw takes its certifying
examples from it with replacement, so every threshold's true coverage and risk are known. The
targets are those from a sixth of the population's error up to that error.
"""

import collections
import math
from pathlib import Path

import click
import numpy as np
from scipy.special import bdtr

from keras_selcurr.data.score_files import read_predictions
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import DELTA, Goal, Rule

SIZES = (200, 400, 750, 1500)
RISKS = (0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2)


def sgr(p: Predictions, risk: float) -> Rule:
    """A binary search, each step at δ/⌈log₂ m⌉, which keeps the loosest threshold that passed."""
    rising, steps = np.sort(p.confidence), math.ceil(math.log2(len(p)))
    low, high, loosest = 0, len(p) - 1, math.inf
    for _ in range(steps):
        middle = (low + high) // 2
        accept = p.confidence >= rising[middle]
        if bdtr(p.wrong[accept].sum(), accept.sum(), risk) <= DELTA / steps:
            high, loosest = middle, min(loosest, rising[middle])
        else:
            low = middle
    return Rule(loosest)


def population(path: Path) -> Predictions:
    """Right or wrong is all that counts, and two classes are quick to draw."""
    p = read_predictions(path)
    logits = np.tile([1.0, 0], (len(p), 1))
    return Predictions.from_logits(
        ["right", "wrong"], 1 * p.wrong, logits, p.confidence, refused=p.foreign
    )


def simulated(p: Predictions, size: int, risks: list[float], draws: int) -> dict[str, np.ndarray]:
    """Each figure for each draw and risk. A forecast is tried on a new sample of its size."""
    random, figures = np.random.default_rng(0), collections.defaultdict(list)

    def drawn(count: int) -> ThresholdCounts:
        return ThresholdCounts.of(p.take(random.integers(len(p), size=count)), Goal())

    for _ in range(draws):
        tallies = drawn(size)
        for risk in risks:
            rule = tallies.certified(risk)
            accept = (rule or Rule()).accepts(p)
            figures["ours"].append(accept.mean())
            figures["sgr"].append(sgr(tallies.held_out, risk).accepts(p).mean())
            figures["broken"].append(p.wrong[accept].sum() > risk * accept.sum())
            forecast = bought = np.nan
            if more := tallies.projection(risk, rule):
                grown = drawn(more.examples).held_out
                both = np.append(*(each.confidence for each in (tallies.held_out, grown)))
                labels = np.append(tallies.held_out.labels, grown.labels)
                logits = np.tile([1.0, 0], (len(both), 1))
                joined = ThresholdCounts.of(
                    Predictions.from_logits(p.classes, labels, logits, both), Goal()
                )
                forecast, bought = (
                    more.coverage or 0,
                    (joined.certified(risk) or Rule()).accepts(p).mean(),
                )
            figures["forecast"].append(forecast)
            figures["bought"].append(bought)
    return {name: np.reshape(values, (draws, len(risks))) for name, values in figures.items()}


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--draws", default=400, show_default=True)
def main(files: tuple[Path, ...], draws: int) -> None:
    for path in files:
        p = population(path)
        risks = [risk for risk in RISKS if p.wrong.mean() / 6 < risk < p.wrong.mean()]
        print(f"{path}: {len(p):,} predictions, {p.wrong.mean():.1%} wrong; risks {risks}")
        print(
            "examples  accepted    SGR  refused  most broken  looser gives less  forecast  bought"
        )
        for size in SIZES:
            f = simulated(p, size, risks, draws)
            reversed_ = (np.maximum.accumulate(f["ours"], axis=1) > f["ours"]).any(axis=1).mean()
            print(
                f"{size:8,} {f['ours'].mean():9.1%} {f['sgr'].mean():6.1%} "
                f"{np.mean(f['ours'] == 0):8.1%} {f['broken'].mean(axis=0).max():12.1%} "
                f"{reversed_:18.1%} {np.nanmean(f['forecast']):9.1%} {np.nanmean(f['bought']):7.1%}"
            )


if __name__ == "__main__":
    main()
