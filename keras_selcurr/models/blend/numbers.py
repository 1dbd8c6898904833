"""The default model for numbers: one blend for the answer, and one for how far off it will be.

The second learns the root of the first's out-of-fold error. A small regression adds to that what
the answer itself and the views' disagreement say, and gives the log-odds of being right.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.fitting import Blend, blend_views
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.runs.config.objectives import SolvedSettings
from keras_selcurr.selection.targets import Numbers
from keras_selcurr.selection.targets.numbers import Scale

# An error counts up to this many tolerances, or as far as the usual ones reach.
_MAX_MISS = 4
_RIDGE = 10.0  # in examples, for the regression on standardised signals
# The prior of the log-odds' slope, for each standard deviation of an error's root.
_SLOPE = 2.0


@dataclass(frozen=True)
class NumberBlend(Blend):
    """A blend of standardised numbers, whose logits are the answer and its log-odds of being right.

    Those are the `signals` times `odds`, whose last row is the bias.
    """

    scale: Scale
    errors: Blend
    odds: np.ndarray

    def blended(self, features: Tensor, xp: Any = np) -> tuple[Tensor, list[Tensor]]:
        values, of_views = super().blended(features, xp)
        read = signals(values, of_views, self.errors.blended(features, xp)[0], xp)
        log_odds = xp.matmul(read, self.odds[:-1]) + self.odds[-1]
        return xp.concatenate([self.scale.answers(values, xp), log_odds], 1), []

    @property
    def suspects(self) -> dict[str, np.ndarray]:
        """No label is judged, so only the judged rows are ever predicted out of fold."""
        return {}


def signals(values: Tensor, of_views: list[Tensor], errors: Tensor, xp: Any) -> Tensor:
    """Return what tells how far off an answer is, as `[batch, signals]`."""
    pairs = zip(of_views, of_views[1:], strict=False)
    disagreements = [xp.sqrt(xp.abs(a - b) + 0.01) for a, b in pairs]
    within = xp.clip(values, -3.0, 3.0)
    return xp.concatenate([errors, within, xp.abs(within), *disagreements], axis=1)


def fit_numbers(problem: Problem, layout: Layout, settings: SolvedSettings) -> NumberBlend:
    target = problem.target
    assert isinstance(target, Numbers)
    if not problem.is_predictable.any():
        raise InputError("Numbers are learnt from at least two groups, and training has one.")
    scale = target.scale(problem.labels)
    first, logits = blend_views(_regression(problem, problem.labels, scale), layout, settings)
    values, labels = first.judged_logits, problem.labels[judged := problem.judged]
    answers = scale.answers(values)
    misses = target.misses(scale.numbers(values[:, 0]), labels)
    roots = np.sqrt(np.minimum(misses, max(_MAX_MISS, np.median(misses))))
    spread = float(roots.std()) or 1
    own = Scale(0, float(roots.mean()), spread, -np.inf, np.inf, tolerance=2)
    second, _ = blend_views(
        _regression(problem.take(judged), roots, own), replace(layout, stage="_2"), settings
    )
    read = signals(values, [logits[name] for name in first.members], second.judged_logits, np)
    odds = _fit_odds(read, own.standardised(roots), ~target.wrong(answers[:, 0], labels))
    both = np.column_stack([answers, read @ odds[:-1] + odds[-1]])
    chosen = first.chosen | {"errors": second.chosen}
    return NumberBlend(
        problem, first.members, first.weights, both, None, chosen, (), scale, second, odds
    )


def _regression(problem: Problem, labels: np.ndarray, scale: Scale) -> Problem:
    target = Numbers(tolerance=repr(scale.tolerance))
    return replace(problem, labels=scale.standardised(labels), classes=1, target=target)


def _fit_odds(x: np.ndarray, roots: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Regress the errors' roots on the signals, and scale that estimate to log-odds.

    Every example has an error, so this still ranks the answers where few of them are wrong.
    """
    means, deviations = x.mean(axis=0, dtype=float), np.maximum(x.std(axis=0), 1e-3)
    z = (x - means) / deviations
    slopes = np.linalg.solve(z.T @ z + _RIDGE * np.eye(len(means)), z.T @ roots)
    wanted = (is_right * len(z) + 1) / (len(z) + 2)

    def loss(point: np.ndarray) -> float:
        log_odds = point[1] - point[0] * (z @ slopes)
        return np.sum(np.logaddexp(0, log_odds) - wanted * log_odds) + (point[0] - _SLOPE) ** 2 / 2

    slope, bias = minimize(loss, [_SLOPE, 0], bounds=[(0.1, None), (None, None)]).x
    weights = -slope * slopes / deviations
    return np.append(weights, bias - means @ weights).astype(np.float32)[:, None]
