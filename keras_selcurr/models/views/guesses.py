"""The guess view: the class that another model or a rule has guessed, as far as it is trusted."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.views.columns import is_finite, whole

_LEVELS = 16
# Before any label, in log-odds: the trust in the middle guess, its rise for a standard deviation
# of confidence, and each class's own addition.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = (0, 1, 0), (3, 0.5, 0.5)


class GuessCells(NamedTuple):
    """The cells with a guess's code and any confidence, and each code's class or −1."""

    guess: int
    confidence: int | None
    classes: np.ndarray


@dataclass(frozen=True)
class Guesses:
    """A function from cells to logits: the guessed class gets some trust, and the others 0.

    That is the `trust` for as many of the `edges` as the confidence reaches, plus what the table
    `own` adds for the class. A gap reaches no edge.
    """

    cells: GuessCells
    one_hot: np.ndarray
    own: np.ndarray
    edges: np.ndarray
    trust: np.ndarray

    def __call__(self, cells: Tensor, xp: Any) -> Tensor:
        code, last = cells[:, self.cells.guess], float(len(self.cells.classes))
        code = whole(xp.where(xp.logical_and(code >= 0, code < last), code, last), xp)
        trust = xp.take(self.own, code, axis=0)
        if len(self.edges):
            trust = trust + xp.take(self.trust, self.level(cells, xp), axis=0)
        return xp.take(self.one_hot, code, axis=0) * xp.expand_dims(trust, 1)

    def level(self, cells: Tensor, xp: Any) -> Tensor:
        place = self.cells.confidence or 0
        confidence = cells[:, place : place + 1]
        reaches = xp.logical_and(is_finite(confidence, xp), confidence >= self.edges)
        return whole(xp.sum(xp.array(reaches, "float32"), axis=1), xp)


def fit_guesses(cells: np.ndarray, where: GuessCells, labels: np.ndarray, classes: int) -> Guesses:
    """Fit the trust as a straight line in the confidence's normal score, whatever its scale.

    Little is fitted, and under a prior, so the same rows' logits can pass for being out of fold.
    """
    of_code = np.append(where.classes, -1)
    one_hot = (of_code[:, None] == np.arange(classes)).astype(np.float32)
    known = np.empty(0) if where.confidence is None else cells[:, where.confidence]
    known = known[np.isfinite(known)]
    steps = np.linspace(0, 1, _LEVELS + 1)[1:-1]
    edges = np.unique(np.quantile(known, steps, method="nearest")) if len(known) else known
    ones, zeros = np.ones(len(of_code), np.float32), np.zeros(len(edges) + 1, np.float32)
    flat = Guesses(where, one_hot, ones, edges.astype(np.float32), zeros)
    guessed, levels = flat(cells, np), flat.level(cells, np)
    sizes = np.bincount(levels, minlength=len(zeros))
    ranks = ndtri((np.cumsum(sizes) - sizes / 2 + 0.5) / (len(cells) + 1))
    x = np.column_stack([guessed.sum(axis=1), guessed.sum(axis=1) * ranks[levels], guessed])
    is_right, counts = guessed[np.arange(len(labels)), labels], [1, 1, classes]
    means, deviations = np.repeat(_PRIOR_MEANS, counts), np.repeat(_PRIOR_DEVIATIONS, counts)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, off = x @ weights - np.log(classes - 1), (weights - means) / deviations
        value = np.sum(np.logaddexp(odds, 0) - is_right * odds) + off @ off / 2
        return float(value), x.T @ (expit(odds) - is_right) + off / deviations

    best = minimize(loss, means.astype(float), jac=True, method="L-BFGS-B").x.astype(np.float32)
    own, trust = best[0] + best[2:][of_code], best[1] * ranks.astype(np.float32)
    return replace(flat, own=own, trust=trust)
