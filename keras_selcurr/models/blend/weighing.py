"""Weigh the out-of-fold logits of several models, and keep those whose gain is beyond chance."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.blend.columns import asinh
from keras_selcurr.models.blend.problem import Problem

# Below this, a ridge's score is mostly noise, so its logarithm is not taken.
SMALL_SCORE = 0.05
# A model stays if it lowers the loss by this many standard errors. A small gain grows with the
# square of the model's weight, so this asks for a weight 2.4 standard errors above 0: a 1% test.
_MIN_STANDARD_ERRORS = 1.2
# Beside a calibrated model, which comes with few labels, the others start from this weight, and it
# takes some dozens of examples to move a weight or an offset.
_BESIDE_CALIBRATED = 0.1
_WEIGHT_PRECISION = 50
_OFFSET_PRECISION = 10


@dataclass(frozen=True)
class Weights:
    """A weight for each model, an offset for each class, and the loss of each judged example."""

    of_models: dict[str, float]
    offsets: np.ndarray
    losses: np.ndarray

    def combine(self, logits: Mapping[str, Tensor]) -> Tensor:
        weighted = [logits[name] * weight for name, weight in self.of_models.items()]
        return sum(weighted[1:], weighted[0]) + self.offsets


def logarithm(scores: Tensor, xp: Any) -> Tensor:
    """Return about the logarithm of a ridge's scores, which may be 0 or negative."""
    return asinh(scores * (1 / SMALL_SCORE), xp)


def fit_weights(
    logits: Mapping[str, np.ndarray],
    problem: Problem,
    calibrated: Collection[str] = (),
    trust: Any = 1,
) -> Weights:
    """Find the weights, of at least 0, and the offsets with the lowest cross-entropy.

    `logits` has each model's out-of-fold logits for the problem's judged rows, and `trust` may
    give each of those a weight. `calibrated` names any models whose logits need no scaling.
    """
    rows, count = problem.judged, len(logits)
    stacked = np.array(list(logits.values()), np.float32)
    wanted, weights = _smoothed_labels(problem), np.float32(trust) * problem.weights[rows]
    if calibrated:
        # The prior is about calibrated logits, so each other model is first scaled by itself.
        scales = np.ones(count, np.float32)
        for place, (name, own) in enumerate(logits.items()):
            if name not in calibrated:
                scales[place] = fit_weights({name: own}, problem).of_models[name]
        start = np.array([1 if name in calibrated else _BESIDE_CALIBRATED for name in logits])
        precisions = np.repeat([_WEIGHT_PRECISION, _OFFSET_PRECISION], [count, problem.classes])
    else:
        # The search is quicker on logits of a like size.
        scales = 1 / np.maximum(stacked.std(axis=(1, 2)), 1e-3)
        start = np.full(count, 1 / count)
        precisions = np.repeat([0, 1], [count, problem.classes])
    start = np.append(start, np.zeros(problem.classes))

    def losses_at(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = (point[:count] * scales).astype(np.float32)
        blended = np.tensordot(factors, stacked, 1) + point[count:].astype(np.float32)
        return problem.target.cross_entropy(blended, wanted)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = losses_at(point)
        gradients *= weights[:, None]
        # The prior keeps the offset of a class with no example finite. All may move together.
        moved = point - start
        moved[count:] -= moved[count:].mean()
        value = np.sum(weights * losses, dtype=float) + precisions @ moved**2 / 2
        slopes = np.append(np.tensordot(stacked, gradients) * scales, gradients.sum(axis=0))
        return value / len(rows), (slopes + precisions * moved) / len(rows)

    bounds = [(0, None)] * count + [(None, None)] * problem.classes
    best = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    of_models = dict(zip(logits, (best[:count] * scales).tolist(), strict=True))
    return Weights(of_models, best[count:].astype(np.float32), weights * losses_at(best)[0])


def scaled_loss(scores: np.ndarray, problem: Problem) -> float:
    """Return the loss of one model's out-of-fold scores for the judged rows, at their best scale.

    Settings are chosen by this. An offset for each class would hide the harm of too strong a
    penalty, which shrinks small classes most.
    """
    rows = problem.judged
    wanted, weights = _smoothed_labels(problem), problem.weights[rows]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scale, offset = np.float32(10 * point[0]), np.float32(point[1])
        losses, gradients = problem.target.cross_entropy(scale * centred + offset, wanted)
        slopes = 10 * np.einsum("ij,ij->i", gradients, centred), gradients.sum(axis=1)
        return float(weights @ losses.astype(float)) / len(rows), slopes @ weights / len(rows)

    centred, bounds = scores - np.float32(0.5), [(0.1, 10), (None, None)]
    return float(minimize(objective, [1, 0], jac=True, bounds=bounds, tol=1e-5).fun)


def _smoothed_labels(problem: Problem) -> np.ndarray:
    return problem.target.smoothed(problem.indicators(problem.judged))


def prefers_logarithm(scores: np.ndarray, problem: Problem) -> bool:
    """Return whether a ridge's out-of-fold scores, alone, give a lower loss as logarithms."""
    plain, logged = (fit_weights({"": x}, problem) for x in (scores, logarithm(scores, np)))
    return bool(logged.losses.sum() < plain.losses.sum())


def choose_models(
    logits: Mapping[str, np.ndarray], problem: Problem, calibrated: Collection[str] = ()
) -> Weights:
    """Drop the weakest model while its gain could be chance, and return the others' weights."""
    weights = fit_weights(logits, problem, calibrated)
    while len(logits) > 1:
        shares = influence(weights, logits)
        weakest = min(shares, key=shares.__getitem__)
        logits = {name: own for name, own in logits.items() if name != weakest}
        if calibrated and shares[weakest]:
            break  # the prior, and not a test, protects these few labels from chance
        without = fit_weights(logits, problem, calibrated)
        if is_beyond_chance(without.losses - weights.losses, problem.groups[problem.judged]):
            break
        weights = without
    return weights


def is_beyond_chance(gains: np.ndarray, groups: np.ndarray) -> bool:
    """Test whether the examples' mean gain is above 0. Only groups count as independent."""
    places = np.unique(groups, return_inverse=True)[1]
    standard_error = np.linalg.norm(np.bincount(places, gains - gains.mean()))
    # A useless model gains about half a nat through its one fitted weight.
    return bool(gains.sum() > max(2, _MIN_STANDARD_ERRORS * standard_error))


def influence(weights: Weights, logits: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Return each model's share of how much the blended logits vary between inputs."""

    def spread(own: np.ndarray) -> float:
        own = own - own.mean(axis=1, keepdims=True) if own.shape[1] > 1 else own
        return float(np.sqrt(np.mean(np.var(own, axis=0))))

    spreads = {name: weight * spread(logits[name]) for name, weight in weights.of_models.items()}
    total = sum(spreads.values())
    return {name: own / total if total else 1 / len(spreads) for name, own in spreads.items()}
