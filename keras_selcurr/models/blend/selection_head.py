"""A blend's selection head: a linear correction to the log-odds of its answer.

It helps where a sure answer is still wrong for some kinds of input, as when the labels of one class
are noisy. On most data its gain is no more than chance, and the blend then has none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.blend.problem import FOLDS, Problem
from keras_selcurr.models.blend.weighing import is_beyond_chance
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.selectors import Softmax
from keras_selcurr.selection.targets import Target

_PRIOR_DEVIATION = 0.25  # of the change in log-odds for one standard deviation of a signal


@dataclass(frozen=True)
class SelectionHead:
    """The `weights` of the signals with the bias last, and the judged rows' scores out of fold."""

    weights: np.ndarray
    out_of_fold: np.ndarray

    def __call__(self, x: Tensor, xp: Any) -> Tensor:
        return xp.matmul(x, self.weights[:-1, None]) + self.weights[-1:]


def signals(target: Target, logits: Tensor, of_views: Iterable[Tensor], xp: Any) -> Tensor:
    """Return what the head reads, as `[batch, signals]`.

    These are the answer's log-odds, the two largest logits, and each view's support of the answer.
    """
    rivals = target.for_selectors(HeadOutputs(logits, xp=xp))
    ranked, probabilities = xp.sort(rivals.logits, axis=-1), target.probabilities(logits, xp)
    support = [xp.sum(probabilities * own, axis=-1) for own in of_views]
    return xp.stack([Softmax().score(rivals), ranked[:, -1], ranked[:, -2], *support], axis=-1)


def fit_selection_head(
    x: np.ndarray, is_right: np.ndarray, problem: Problem
) -> SelectionHead | None:
    """Fit the head on the judged rows' out-of-fold signals `x`.

    Return None unless it beats the log-odds alone, out of fold and beyond chance.
    """
    log_odds, folds = x[:, 0].astype(float), problem.folds[problem.judged]
    means, deviations = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-3)
    standardised = np.column_stack([(x - means) / deviations, np.ones(len(x))])
    precisions = np.append(np.full(x.shape[1], _PRIOR_DEVIATION**-2), 1)

    def losses(scores: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        return np.logaddexp(0, scores) - is_right[rows] * scores

    def fitted(rows: np.ndarray) -> np.ndarray:
        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scores = log_odds[rows] + standardised[rows] @ weights
            gradient = (expit(scores) - is_right[rows]) @ standardised[rows] + precisions * weights
            return losses(scores, rows).sum() + precisions @ weights**2 / 2, gradient

        return minimize(objective, np.zeros(len(precisions)), jac=True, method="L-BFGS-B").x

    out_of_fold = log_odds.copy()
    for fold in range(FOLDS):
        out_of_fold[folds == fold] += standardised[folds == fold] @ fitted(folds != fold)
    if not is_beyond_chance(losses(log_odds) - losses(out_of_fold), problem.groups[problem.judged]):
        return None
    *slopes, bias = fitted(np.ones(len(x), bool))
    correction = slopes / deviations
    weights = np.append(correction + np.eye(len(correction))[0], bias - means @ correction)
    return SelectionHead(weights.astype(np.float32), out_of_fold.astype(np.float32))
