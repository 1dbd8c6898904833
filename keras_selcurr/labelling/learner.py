"""Models of a pool's answers so far, and the questions that would teach them most.

All of it is NumPy on stored features, and none of it reads the part that is set aside.
"""

import contextlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from keras_selcurr import files
from keras_selcurr.arrays import group_folds
from keras_selcurr.errors import InputError
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.models.solving.heads import Solved
from keras_selcurr.models.solving.ridge import Problem, chunks, unit
from keras_selcurr.models.solving.solution import Solution, is_predictable, solve
from keras_selcurr.models.views.blend import FeatureParts, fit_blend
from keras_selcurr.models.views.guesses import GuessCells
from keras_selcurr.progress import quietly
from keras_selcurr.tag_sets import are_tags

# Questions are chosen among so many inputs, by a model of no more than so many labels.
_CANDIDATES, _MOST_LABELS = 16_000, 4000
# A question teaches about so many neighbours, and probabilities spread to the nearest few.
_COVERED, _LINKED = 64, 6
_KERNEL_WIDTH, _SPREAD, _SPREADING_STEPS = 1.5, 0.7, 10
# Spreading must lower the Brier score of held-out answers by this share.
_LEAST_GAIN, _FOLDS = 0.05, 4
_SUREST_SHARE, _MOST_GUESSED = 0.8, 5000
_LEAST_FOR_VIEWS, _KEYS = 30, 9
# The share that can be accepted is taken to grow by this factor, and to be at least this.
_GROWTH, _LEAST_REACH = 1.15, 0.1
_LEAST_SLOPE, _MOST_SLOPE, _MOST_RANDOM = 0.05, 1.0, 0.3


class Labels(NamedTuple):
    """Rows of a pool's features with their labels, oldest first, among so many `classes`."""

    rows: np.ndarray
    labels: np.ndarray
    classes: int

    def take(self, which: np.ndarray | slice) -> "Labels":
        return Labels(self.rows[which], self.labels[which], self.classes)

    def plus(self, rows: np.ndarray, labels: np.ndarray) -> "Labels":
        """Add rows with one class or tag each."""
        if are_tags(self.labels):
            labels = labels[:, None] == np.arange(self.classes)
        return Labels(
            np.append(self.rows, rows), np.concatenate([self.labels, labels]), self.classes
        )


@dataclass(frozen=True)
class Assessment:
    """What a model of the `known` labels makes of the candidates.

    Doubling the labels lowers the log-odds of a mistake by `slope` · log 2. `gain` is how much
    self-training would lower them, and is 0 if it does not help.
    """

    known: Labels
    probabilities: np.ndarray
    slope: float
    gain: float


class Learner:
    """Works on the pool's `candidates`: one of each set of copies, which `counts` for them all."""

    def __init__(self, pool: Pool, seed: int, max_risk: float) -> None:
        self.pool, self._seed, self._max_risk = pool, seed, max_risk
        rest = np.random.default_rng([seed, 4]).permutation(np.flatnonzero(~pool.aside))
        _, firsts, sizes = np.unique(pool.hashes.copies[rest], True, return_counts=True)
        kept = np.argsort(firsts)[:_CANDIDATES]
        self.candidates, self.counts = rest[firsts[kept]], sizes[kept]

    def fit(self, learnt: Labels, people: int) -> Solved:
        """Fit the model that a run would ship. The first so many labels are from `people`.

        Where it reads guesses, only those say how far to trust each view.
        """
        parts = self.pool.parts
        trusted = people if parts and parts.guess else None
        return self._fit(self.pool.features[learnt.rows], learnt, parts, trusted)

    def with_names(self, known: Labels) -> Labels:
        """Add each class's name as an example, if the model reads texts."""
        named = np.arange(len(self.pool.features) - len(self.pool))
        return known.plus(len(self.pool) + named, named)

    def assess(self, known: Labels) -> Assessment | None:
        """Fit a model, and judge how it is learning. Return None until it has two classes."""
        known = known.take(slice(-_MOST_LABELS, None))
        if (probabilities := self._probabilities(known)) is None:
            return None
        if len(known.rows) < _LEAST_FOR_VIEWS:
            return Assessment(known, probabilities, _MOST_SLOPE, 0)
        earlier, slope = self._probabilities(known.take(slice(len(known.rows) // 2))), _MOST_SLOPE
        if earlier is not None:  # both models' mistakes, as the later one expects them
            right = [self.sureness(p, probabilities).mean() for p in (earlier, probabilities)]
            slope = float(np.diff(logit(np.clip(right, 1e-4, 1 - 1e-4)))[0]) / math.log(2)
        slope = min(max(slope, _LEAST_SLOPE), _MOST_SLOPE)
        return Assessment(known, probabilities, slope, self._gain_of_spreading(known))

    def sureness(self, probabilities: np.ndarray, judge: np.ndarray | None = None) -> np.ndarray:
        """Return the chance that each answer is right, by its own probabilities or a `judge`'s."""
        task = self.pool.task
        answers = task.answers(task.logits(probabilities))
        return task.chance(probabilities if judge is None else judge, answers)

    def choose(self, now: Assessment | None, taken: np.ndarray, count: int) -> list[int]:
        """Choose candidates, by their places, one by one: each covers most of the doubt left.

        An input is covered as far as it is like one that was `taken` or chosen. With no model,
        all are equally in doubt, and the questions spread over the pool. This is uncertainty
        herding (Bae et al., arXiv 2412.20644).

        Where more labels hardly help, doubt is mostly noise, and chasing it makes a model too sure
        of the rest. Then some are chosen at random.
        """
        x, (neighbours, cosines) = self._directions, self._neighbours
        gamma = _KERNEL_WIDTH / max(1 - float(np.sum(x.mean(axis=0) ** 2)), 1e-4)
        doubt = self._doubts(now.probabilities) if now else np.ones(len(x))
        doubt = (doubt * self.counts).astype(np.float32)[neighbours]
        nearest, likeness = np.full(len(x), -1, np.float32), np.exp(gamma * (cosines - 1))
        for rows in chunks(taken[-_MOST_LABELS:]):
            nearest = np.maximum(nearest, (x @ unit(self.pool.dense(rows)).T).max(axis=1))
        is_free, chosen = ~self.among(taken), []
        at_random = _MOST_RANDOM * (_MOST_SLOPE - now.slope) if now else 0
        for turn in range(min(count, is_free.sum())):
            if int((turn + 1) * at_random) > int(turn * at_random):
                best = int(is_free.argmax())  # the candidates stand in random order
            else:
                uncovered = np.maximum(likeness - np.exp(gamma * (nearest - 1))[neighbours], 0)
                best = int(np.where(is_free, np.einsum("ij,ij->i", doubt, uncovered), -1).argmax())
            chosen.append(best)
            is_free[best], nearest = False, np.maximum(nearest, x @ x[best])
        return chosen

    def _doubts(self, probabilities: np.ndarray) -> np.ndarray:
        """Weigh inputs by their doubt, up to that of the least sure which may yet be accepted.

        Beyond that, more doubt would draw all questions to inputs that stay with people anyway.
        """
        mistakes = np.sort(1 - (right := self.sureness(probabilities)))
        within = np.mean(np.cumsum(mistakes) <= self._max_risk * np.arange(1, len(mistakes) + 1))
        doubts = np.sqrt(1 - (right if self.pool.task.has_tags else _margins(probabilities)))
        return np.minimum(doubts, np.quantile(doubts, np.clip(_GROWTH * within, _LEAST_REACH, 1)))

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Return which candidates are among these rows, or are copies of them."""
        return np.isin(self.pool.hashes.copies[self.candidates], self.pool.hashes.copies[rows])

    def self_taught(self, now: Assessment) -> tuple[np.ndarray, np.ndarray]:
        """Return the surest candidates and their likeliest classes, where learning those helps.

        With guesses it always does, as those labels bring what the model could not know.
        """
        probabilities, free = now.probabilities, np.flatnonzero(~self.among(now.known.rows))
        if now.gain:
            probabilities = self._spread(probabilities, now.known)
        elif self.pool.guesses is None:
            free = free[:0]
        surest = free[np.argsort(-_margins(probabilities[free]), kind="stable")]
        places = np.sort(surest[: int(_SUREST_SHARE * len(free))])[:_MOST_GUESSED]
        return self.candidates[places], probabilities[places].argmax(axis=1)

    @property
    def _has_unread_guesses(self) -> bool:
        return self.pool.guesses is not None and self.pool.parts is None

    def _fit(
        self,
        features: np.ndarray,
        known: Labels,
        parts: FeatureParts | None,
        trusted: int | None = None,
    ) -> Solved:
        settings = self.pool.config(len(known.rows), known.classes).objective
        related, weights = self.pool.related[known.rows], np.ones(known.classes)

        def solver(problem: Problem) -> Solution:
            return solve(problem, settings, self._seed)

        problem = Problem.of(features, known.labels, related, weights)
        if problem.has_tags:  # only a blend gives their scores an offset
            parts = parts or FeatureParts(features.shape[1], None, 0, 0)
        with quietly(warns=False):
            return (
                fit_blend(problem, parts, solver, self._seed, trusted) if parts else solver(problem)
            )

    def _probabilities(self, known: Labels, has_views: bool = True) -> np.ndarray | None:
        """Fit a model, with any guesses as a view, and predict the candidates out of fold."""
        learnt, pool, parts = self.with_names(known), self.pool, self.pool.parts
        if len(np.unique(learnt.labels)) < 2:
            return None
        groups = Problem.of(
            learnt.rows, learnt.labels, pool.related[learnt.rows], np.ones(known.classes)
        )
        rows = np.append(learnt.rows, self.candidates)
        if not (has_views and is_predictable(groups).sum() >= _LEAST_FOR_VIEWS):
            features, parts = self.pool.dense(rows), None
        elif self._has_unread_guesses and pool.guesses is not None:
            features = np.column_stack([pool.features[rows], pool.guesses[rows]])
            guess = GuessCells(0, 1, np.arange(len(pool.record.facts.classes)))
            parts = FeatureParts(pool.features.shape[1], None, 2, 0, guess)
        else:
            features = pool.features[rows]
        model = self._fit(features[: len(learnt.rows)], learnt, parts)
        logits = model.predict(features[len(learnt.rows) :])[0]
        _, places, own = np.intersect1d(
            self.candidates, learnt.rows[model.kept], return_indices=True
        )
        logits[places] = model.logits[own]
        return pool.task.probabilities(logits)

    def _gain_of_spreading(self, known: Labels) -> float:
        """Hold answers out in turn, and see whether their neighbours help to predict them.

        A model that reads guesses is left alone, as its neighbours have other guesses. So is one
        of tags, whose neighbours seldom have the very same set.
        """
        if self.pool.task.has_tags:
            return 0
        places = {row: place for place, row in enumerate(self.candidates.tolist())}
        at = np.array([places.get(row, -1) for row in known.rows.tolist()])
        if (self.pool.parts and self.pool.parts.guess) or np.sum(at >= 0) < _LEAST_FOR_VIEWS:
            return 0
        folds = group_folds(self.pool.related[known.rows], _FOLDS, np.random.default_rng(0))
        brier, errors = np.zeros(2), np.zeros(2)
        for fold in range(_FOLDS):
            others, held = known.take(folds != fold), (folds == fold) & (at >= 0)
            if (own := self._probabilities(others, has_views=False)) is None:
                return 0
            truth = known.labels[held, None] == np.arange(known.classes)
            both = np.array([own[at[held]], self._spread(own, others)[at[held]]])
            brier += np.sum((both - truth) ** 2, axis=(1, 2))
            errors += np.sum(both.argmax(axis=2) != known.labels[held], axis=1)
        plain, spread = logit((errors + 0.5) / (np.sum(at >= 0) + 1))
        return max(float(plain - spread), 0) if brier[1] < (1 - _LEAST_GAIN) * brier[0] else 0

    def _spread(self, probabilities: np.ndarray, known: Labels) -> np.ndarray:
        """Mix each candidate's probabilities with its neighbours', and hold the known labels."""
        _, places, own = np.intersect1d(self.candidates, known.rows, return_indices=True)
        spread, links = probabilities.copy(), self._links
        truth = known.labels[own, None] == np.arange(known.classes)
        for _ in range(_SPREADING_STEPS):
            spread[places] = truth
            spread = (1 - _SPREAD) * probabilities + _SPREAD * (links @ spread)
        return spread

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit(self.pool.dense(self.candidates))

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of each candidate's nearest candidates, itself first, and their cosines."""
        file, x = self.pool.folder / "neighbours.npz", self._directions
        with contextlib.suppress(InputError, KeyError):  # absent or damaged
            stored = files.read_arrays(file)
            if np.array_equal(stored["candidates"], self.candidates):
                return stored["places"], stored["cosines"]
        count, parts = min(_COVERED, len(x)), []
        for rows in chunks(np.arange(len(x))):
            cosines = x[rows] @ x.T
            best = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
            best = np.take_along_axis(best, np.argsort(-np.take_along_axis(cosines, best, 1)), 1)
            parts.append((best.astype(np.int32), np.take_along_axis(cosines, best, 1)))
        places, cosines = map(np.concatenate, zip(*parts, strict=True))
        files.write_arrays(
            file, {"candidates": self.candidates, "places": places, "cosines": cosines}
        )
        return places, cosines

    @cached_property
    def _links(self) -> csr_array:
        """The matrix that averages over a candidate's nearest, and those to which it is nearest."""
        near = self._neighbours[0][:, 1 : 1 + _LINKED]
        own, ones = np.repeat(np.arange(len(near)), near.shape[1]), np.ones(near.size, np.float32)
        links = csr_array((ones, (own, near.ravel())), (len(near), len(near)))
        links = links + links.T
        return csr_array(links / np.maximum(links.sum(axis=1), 1)[:, None])


def likeliest(scores: np.ndarray) -> np.ndarray:
    """Return each row's likeliest classes, as many as there are number keys."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :_KEYS]


def _margins(probabilities: np.ndarray) -> np.ndarray:
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.clip(first - second, 0, 1)
