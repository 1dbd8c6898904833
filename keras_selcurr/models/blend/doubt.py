"""Judge how likely each label is to be wrong, by evidence that has not seen its example."""

import numpy as np

from keras_selcurr.arrays import Arrays, concatenated, rank_in_class, unit
from keras_selcurr.models.blend.fitting import Blend
from keras_selcurr.models.blend.problem import Problem, chunks
from keras_selcurr.models.blend.weighing import fit_weights

_ROUNDS = 4
_MAX_COMPARED = 16_000


def judge_labels(blend: Blend) -> Arrays:
    """Return what `Target.suspects` does, for every example of a blend on a body's features.

    This is sharper than the blend's own judgement. An audit ships nothing, so it can also go by
    each class's nearest example. And wrong labels would flatten the probabilities, so the evidence
    is weighed again and again, each time with less trust in the labels that seem wrong.
    """
    problem = blend.problem
    target, judged = problem.target, problem.judged
    if not problem.is_predictable.any():
        return blend.suspects
    if not target.suspects(blend.judged_logits, problem.labels[judged]):
        return {}
    nearest = _NearestExamples(problem)

    def evidence(rows: np.ndarray) -> Arrays:
        return {"blend": blend.out_of_fold(rows), "nearest": nearest.cosines(rows)}

    known, trust = evidence(judged), np.ones(len(judged))
    for _ in range(_ROUNDS):
        weights = fit_weights(known, problem, trust=trust)
        found = target.suspects(weights.combine(known), problem.labels[judged])
        trust = 1 - found["doubt"]
    others = np.setdiff1d(np.arange(len(problem)), judged)
    rest = (
        target.suspects(weights.combine(evidence(rows)), problem.labels[rows])
        for rows in chunks(others)
    )
    places = np.argsort(np.append(judged, others))
    return {name: values[places] for name, values in concatenated([found, *rest]).items()}


class _NearestExamples:
    """A sample of the examples, which takes the classes in turns, to compare other rows with."""

    def __init__(self, problem: Problem) -> None:
        order = np.random.default_rng(problem.seed).permutation(len(problem))
        rows = order[np.argsort(rank_in_class(problem.strata[order]), kind="stable")]
        rows = rows[:_MAX_COMPARED]
        rows = rows[np.argsort(problem.labels[rows], kind="stable")]
        self._problem, self._groups = problem, problem.groups[rows]
        self._classes, self._starts = np.unique(problem.labels[rows], return_index=True)
        self._directions = unit(problem.features[rows])

    def cosines(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's largest cosine with each class, among the examples of other groups."""
        problem = self._problem
        nearest = np.full((len(rows), problem.classes), -1, np.float32)
        for places in chunks(np.arange(len(rows))):
            cosines = unit(problem.features[rows[places]]) @ self._directions.T
            cosines[problem.groups[rows[places], None] == self._groups] = -1
            largest = np.maximum.reduceat(cosines, self._starts, axis=1)
            nearest[places[:, None], self._classes] = largest
        return nearest - nearest.mean(axis=1, keepdims=True)
