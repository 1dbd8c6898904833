"""How often the promise is false on data with repeats, through `SelectiveClassifier`.

An input has four features, and its class is the sign of the first plus noise. The model is a
logistic regression that also knows its training rows by heart. Each draw makes a data set, fits it,
and measures the accepted answers' error on fresh inputs as they would come in use.
"""

from collections.abc import Callable
from typing import Self

import click
import numpy as np
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from keras_selcurr import InputError, NotCertifiedError
from keras_selcurr.sklearn import SelectiveClassifier

RISK = 0.05
DELTA = 0.1
# The inputs, their labels, and each one's chance of the label True.
Data = tuple[np.ndarray, np.ndarray, np.ndarray]
# From a generator, the rows wanted, and whether they are for use rather than for training.
World = Callable[[np.random.Generator, int, bool], Data]


class Memorising(LogisticRegression):
    """It is sure of an input that it has all but seen, and gives that one's label."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.memory_ = KNeighborsClassifier(1).fit(x, y)
        return super().fit(x, y)

    def decision_function(self, x: np.ndarray) -> np.ndarray:
        is_known = self.memory_.kneighbors(x)[0][:, 0] < 0.01
        return np.where(is_known, 40 * self.memory_.predict(x) - 20, super().decision_function(x))


def labelled(random: np.random.Generator, x: np.ndarray, chances: np.ndarray) -> Data:
    return x, random.random(len(x)) < chances, chances


def plain(random: np.random.Generator, rows: int, in_use: bool = False) -> Data:
    x = random.normal(size=(rows, 4))
    return labelled(random, x, ndtr(x[:, 0] / 0.4))


def stock(agreement: float) -> World:
    """A quarter of the rows are one input that looks easy, with that share of one label."""

    def world(random: np.random.Generator, rows: int, in_use: bool) -> Data:
        (x, _, chances), is_stock = plain(random, rows), random.random(rows) < 0.25
        x[is_stock], chances[is_stock] = [2.5, 0, 0, 0], agreement
        return labelled(random, x, chances)

    return world


def zipf(random: np.random.Generator, rows: int, in_use: bool) -> Data:
    """Half of the rows are 1,000 inputs of Zipf frequencies, with 3% of their labels changed."""
    known, labels, _ = plain(np.random.default_rng(1), 1000)
    (x, _, chances), repeats = plain(random, rows), random.random(rows) < 0.5
    shares = 1 / np.arange(1, 1001)
    which = random.choice(1000, repeats.sum(), p=shares / shares.sum())
    x[repeats], chances[repeats] = known[which], np.where(labels[which], 0.97, 0.03)
    return labelled(random, x, chances)


def copied(noise: float) -> World:
    """Five copies of each input, moved by that noise, which do not recur in use."""

    def world(random: np.random.Generator, rows: int, in_use: bool) -> Data:
        x, y, chances = plain(random, rows)
        which = np.arange(rows) if in_use else np.arange(rows) // 5
        return x[which] + noise * random.uniform(-1, 1, x.shape), y[which], chances[which]

    return world


WORLDS: dict[str, World] = {
    "no copies": plain,
    "a noisy stock input, which recurs": stock(0.75),
    "a clean stock input, likewise": stock(1),
    "Zipf inputs, which recur": zipf,
    "five copies, which do not recur": copied(0),
    "five near copies, likewise": copied(0.001),
}


def outcome(world: World, rows: int, seed: int) -> tuple[float, bool]:
    """The share accepted in use, and whether the promise is broken."""
    random = np.random.default_rng(seed)
    model = SelectiveClassifier(Memorising(), max_risk=RISK, delta=DELTA, random_state=seed)
    try:
        model.fit(*world(random, rows, False)[:2])
    except (NotCertifiedError, InputError):
        return 0, False
    x, _, chances = world(random, 4 * rows, True)
    accept, errors = model.accept(x), np.where(model.predict(x), 1 - chances, chances)
    return accept.mean(), errors[accept].sum() > RISK * accept.sum()


@click.command(help=__doc__)
@click.option("--rows", default=5000, show_default=True)
@click.option("--draws", default=200, show_default=True)
def main(rows: int, draws: int) -> None:
    print(f"{'world':34} certified  accepted  broken")
    for name, world in WORLDS.items():
        shares, broken = np.transpose([outcome(world, rows, seed) for seed in range(draws)])
        print(f"{name:34} {np.mean(shares > 0):9.1%} {shares.mean():9.1%} {broken.mean():7.1%}")


if __name__ == "__main__":
    main()
