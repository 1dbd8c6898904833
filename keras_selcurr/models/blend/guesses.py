"""The guess view: the class that another model or a rule has guessed, as far as it is trusted."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.blend.columns import is_finite, whole
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.view import View
from keras_selcurr.privacy import bin_edges, first_of_each

_CONFIDENCE_LEVELS = 16
# The prior, in log-odds, of three things: the trust in a guess of median confidence, its rise for
# one standard deviation of confidence, and each class's own addition.
_PRIOR_MEANS = (0, 1, 0)
_PRIOR_DEVIATIONS = (3, 0.5, 0.5)


class GuessView(View):
    """Gives the guessed class a logit by its confidence and its class, and the others 0.

    Little is fitted, and under a prior, so the training rows' logits pass for being out of fold.
    """

    is_calibrated = True

    def columns(self, problem: Problem) -> slice | None:
        return self.layout.cells if self.layout.guess else None

    def fit(self, problem: Problem) -> None:
        """Fit the trust as a straight line in the confidence's normal score, whatever its scale."""
        assert self.layout.guess
        self._where, self._cells = self.layout.guess, problem.features
        classes, cells = problem.classes, problem.features[problem.judged]
        self._class_of_code = class_of_code = np.append(self._where.classes, -1)
        self._classes = np.arange(classes, dtype=np.float32)
        self._edges = np.empty(0, np.float32)
        if self._where.confidence is not None:
            confidence = self._cells[first_of_each(problem.distinct), self._where.confidence]
            self._edges = bin_edges(confidence, _CONFIDENCE_LEVELS)

        guessed, levels = self._one_hot(self._codes(cells, np), np), self._levels(cells, np)
        # The scale needs no labels, and people's few were chosen for being doubtful.
        sizes = np.bincount(self._levels(self._cells, np), minlength=len(self._edges) + 1)
        normal_scores = ndtri((np.cumsum(sizes) - sizes / 2 + 0.5) / (len(self._cells) + 1))
        has_guess = guessed.sum(axis=1)
        x = np.column_stack([has_guess, has_guess * normal_scores[levels], guessed])
        is_right = np.sum(guessed * problem.indicators(problem.judged), axis=1)
        means = np.repeat(_PRIOR_MEANS, [1, 1, classes]).astype(float)
        deviations = np.repeat(_PRIOR_DEVIATIONS, [1, 1, classes])

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            odds, moved = x @ weights - np.log(classes - 1), (weights - means) / deviations
            value = np.sum(np.logaddexp(odds, 0) - is_right * odds) + moved @ moved / 2
            return float(value), x.T @ (expit(odds) - is_right) + moved / deviations

        best = minimize(loss, means, jac=True, method="L-BFGS-B").x.astype(np.float32)
        self._trust_by_code = best[0] + best[2:][class_of_code]
        self._trust_by_level = best[1] * normal_scores.astype(np.float32)

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        return self.scores(self._cells[rows])

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        codes = self._codes(x, xp)
        trust = xp.take(self._trust_by_code, codes, axis=0)
        if len(self._edges):
            trust = trust + xp.take(self._trust_by_level, self._levels(x, xp), axis=0)
        return self._one_hot(codes, xp) * xp.expand_dims(trust, 1)

    def _one_hot(self, codes: Tensor, xp: Any) -> Tensor:
        guessed = xp.expand_dims(xp.take(self._class_of_code, codes, axis=0), 1)
        return xp.array(xp.equal(guessed, self._classes), "float32")

    def _codes(self, cells: Tensor, xp: Any) -> Tensor:
        """Return each guess's code. One that no category has gets the last, which is no class."""
        code, last = cells[:, self._where.guess], float(len(self._where.classes))
        return whole(xp.where(xp.logical_and(code >= 0, code < last), code, last), xp)

    def _levels(self, cells: Tensor, xp: Any) -> Tensor:
        """Count the edges that each confidence is above. A gap is above none."""
        place = self._where.confidence or 0
        confidence = cells[:, place : place + 1]
        is_above = xp.logical_and(is_finite(confidence, xp), confidence > self._edges)
        return whole(xp.sum(xp.array(is_above, "float32"), axis=1), xp)
