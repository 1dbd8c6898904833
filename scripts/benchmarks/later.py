"""Is the promise kept on later rows? Real streams are replayed, and segments are simulated.

Usage: later FOLDER [PICTURE.svg]

FOLDER has any of hotel_rates.csv, elec.csv, credit_data.csv, banking77-train.csv and
banking77-test.csv. Each model comes from the plain command on a stream's first rows. It answers
the rest in order, a coin marks a tenth for checking, and the threshold is steered every 250 rows.
The picture shows the stream of electricity prices.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

import keras_selcurr
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.progress import quietly
from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.steering import steer

COINS = 20
CHECK_SHARE = 0.1
STEERED_EVERY = 250
DRAWS = 2000
# Each simulated segment's share of the inputs, and its error at a score of 0. At 1 that is 0.
SEGMENTS = {"large": (0.6, 0.12), "small": (0.2, 0.12), "hard": (0.2, 0.4)}


class Source(NamedTuple):
    name: str
    files: list[str]
    label: str
    risk: float
    first: int
    is_shuffled: bool = False


SOURCES = [
    Source("hotel_rates, meal", ["hotel_rates.csv"], "meal", 0.1, 8000),
    Source("hotel_rates, customer_type", ["hotel_rates.csv"], "customer_type", 0.1, 8000),
    Source("elec", ["elec.csv"], "class", 0.15, 8000),
    Source(
        "Banking77", ["banking77-train.csv", "banking77-test.csv"], "category", 0.02, 8000, True
    ),
    Source("credit_data", ["credit_data.csv"], "Status", 0.1, 3000, True),
]


@dataclass(frozen=True)
class Later:
    """A model's scores and mistakes on the later rows, and its certified threshold."""

    scores: np.ndarray
    wrong: np.ndarray
    threshold: float
    risk: float

    def first(self, rows: int) -> "Later":
        return Later(self.scores[:rows], self.wrong[:rows], self.threshold, self.risk)

    def steered(self, coin: int) -> np.ndarray:
        """Return which rows are accepted, where each steering sees the checks before it."""
        count, certified = len(self.scores), self.scores >= self.threshold
        marked, accepted = np.random.default_rng(coin).random(count) < CHECK_SHARE, certified.copy()
        stream = Stream(np.zeros(count), accepted, np.zeros(count, bool), marked, self.wrong)
        for row in range(STEERED_EVERY, count, STEERED_EVERY):
            past, coming = np.arange(row), slice(row, row + STEERED_EVERY)
            lowest, _ = steer(stream.take(past), self.scores[past], certified[past], self.risk, [])
            accepted[coming] &= self.scores[coming] >= lowest
        return accepted

    def cell(self, accepted: np.ndarray) -> str:
        errors = [self.wrong[own].mean() for own in np.atleast_2d(accepted)]
        worst = f" (worst {100 * max(errors):.1f})" if errors[1:] else ""
        return f"{100 * accepted.mean():.1f} at {100 * np.mean(errors):.1f}{worst}"

    def row(self, name: str) -> str:
        curve = Curve.of(self.scores, self.wrong)
        best = curve.coverage[curve.risk <= self.risk].max(initial=0)
        steered = np.array([self.steered(coin) for coin in range(COINS)])
        cells = [self.cell(self.scores >= self.threshold), self.cell(steered), f"{100 * best:.1f}"]
        return f"| {name} | {len(self.scores):,} | {self.risk:.0%} | {' | '.join(cells)} |"


def answered(folder: Path, source: Source) -> Later:
    table = pd.concat([pd.read_csv(folder / name, dtype=str) for name in source.files])
    table = table.sample(frac=1, random_state=0) if source.is_shuffled else table
    with tempfile.TemporaryDirectory() as out, quietly():
        known, later = table[: source.first], table[source.first :]
        run = keras_selcurr.train(
            data=known, label_column=source.label, max_risk=source.risk, out=out
        )
        answers, threshold = run.predict(later), run.metrics["threshold"]
    wrong = answers.label != later[source.label].to_numpy()
    return Later(answers.confidence, wrong, threshold, source.risk)


def draw_picture(later: Later, path: Path) -> None:
    """Plot the error so far and the share accepted lately, as the mean of the coins."""
    figure, rows = Figure((8, 3.2), layout="constrained"), np.arange(len(later.scores))
    errors, shares = figure.subplots(1, 2)
    ways = {
        "certified threshold": ((later.scores >= later.threshold)[None], "#D55E00"),
        "steered": (np.array([later.steered(coin) for coin in range(COINS)]), "#0072B2"),
    }
    shown = slice(1000, None, STEERED_EVERY)
    for name, (accepted, colour) in ways.items():
        so_far = np.mean(
            (accepted & later.wrong).cumsum(1)[:, shown] / accepted.cumsum(1)[:, shown], 0
        )
        errors.plot(rows[shown], so_far, color=colour, label=name)
        lately = pd.Series(accepted.mean(0)).rolling(1000).mean()
        shares.plot(rows[shown], lately[shown], color=colour)
    errors.axhline(later.risk, color="black", linestyle=":", label="the promise")
    titles = "Error among all accepted so far", "Share accepted of the last 1,000"
    for axes, title in zip((errors, shares), titles, strict=True):
        axes.set(xlabel="Rows after training", title=title, ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def broken_segments(is_told: bool, examples: int, risk: float) -> Iterator[tuple[bool, float]]:
    """Yield, for each draw, whether some segment's true risk is too high, and the coverage."""
    shares, heights = np.array(list(SEGMENTS.values())).T
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        parts, scores = random.choice(len(shares), examples, p=shares), random.random(examples)
        wrong = random.random(examples) < heights[parts] * (1 - scores)
        held_out = Predictions.from_logits(
            ["right", "wrong"],
            wrong.astype(int),
            np.tile([1.0, 0], (examples, 1)),
            scores,
            segments=np.array(list(SEGMENTS))[parts] if is_told else None,
        )
        try:
            coverage = 1 - max(0, fit_rule(held_out, Goal(max_risk=risk)).threshold or 0)
        except NotCertifiedError:
            coverage = 0
        yield heights.max() * coverage / 2 > risk, coverage


def main(folder: str, picture: str | None = None) -> None:
    print("| Stream | Rows | Target | Certified threshold | Steered | Best fixed threshold |")
    for source in SOURCES:
        if all(Path(folder, name).exists() for name in source.files):
            print((later := answered(Path(folder), source)).row(source.name), flush=True)
            if source.name == "elec":
                print(later.first(12_000).row("elec, the first of those"))
                if picture:
                    draw_picture(later, Path(picture))
    for is_told in (False, True):
        broken, coverage = np.mean(list(broken_segments(is_told, 3000, 0.1)), axis=0)
        print(
            f"{'With' if is_told else 'Without'} segments: some segment's promise is broken in "
            f"{broken:.1%} of {DRAWS:,} draws, at a mean coverage of {coverage:.1%}."
        )


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
